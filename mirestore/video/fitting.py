"""The models of a shot. Each frame's noise, shake and motion are fitted once, in blocks that share a frame.

A window then only sets its frames beside its own reference, for their exposure, flow and weights.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from ..calibration.masks.copies import copied_frames
from ..calibration.photometry.levels import surveyed_response
from ..fitting import seen_from_reference
from ..model.forward import ForwardModel
from ..model.frame import FrameModel
from ..pipeline import fit
from .windows import Link, Window


def fitted(shot: Iterator[Link], length: int, **settings: Any) -> Iterator[Link]:
    """The links of one shot with their `block`, and its finer motion. `settings` are keywords for `fit`."""
    held: deque[Link] = deque(maxlen=length)
    while new := list(islice(shot, max(1, length - bool(held)))):
        known = held[-1].block if held else None
        held.extend(new)
        block = Window.of(held, len(held) // 2)
        start: dict[str, Any] = (
            {"initial": assembled(block, known), "fixed": ["response", "lens"], "lens": None} if known else {}
        )
        model = fit(block.burst, reference=block.reference, progress=False, **settings | start)
        for at in range(len(held) - len(new), len(held)):
            is_fitted = {at - 1, at} <= set(model.used)
            step = np.linalg.solve(model.motion[at - 1], model.motion[at]) if is_fitted else held[at].motion
            held[at] = held[at]._replace(motion=step, block=model, at=at)
            yield held[at]


def window_model(window: Window) -> ForwardModel:
    """For a window of `fitted` links."""
    own = window.links[window.reference]
    assert own.block is not None
    if own.at == own.block.reference and all(link.block is own.block for link in window.links):
        return own.block
    return seen_from_reference(window.burst, assembled(window, own.block))


def assembled(window: Window, block: ForwardModel) -> ForwardModel:
    """The camera of a block, with the motion and the shakes that the window's links have so far.

    Shakes lie along their own block's axes, which turn too little within two blocks to matter.
    """
    motions, frames = [np.eye(3)], []
    for link in window.links[1:]:
        motions.append(motions[-1] @ link.motion)
    copies, usual = copied_frames(window.burst, window.reference), block.frames[block.typical_frame]
    for index, motion in enumerate(np.linalg.inv(motions[window.reference]) @ motions):
        link = window.links[index]
        own = link.block.frames[link.at] if link.block else FrameModel()
        noise = own if link.block is block and own.used else usual
        frame = FrameModel(motion / motion[2, 2], shake=own.shake, usable=own.usable, used=index not in copies)
        frames.append(frame.with_noise_of(noise))
    # Where values clip is a fact of these frames: after a fade, the block's level may lie amid the picture's.
    response = replace(block.response, ceiling=surveyed_response(window.burst).ceiling)
    return replace(block, frames=tuple(frames), reference=window.reference, response=response)
