"""Each window's model, which starts from that of the window before it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..calibration.photometry.levels import surveyed_response
from ..model.forward import ForwardModel
from ..model.frame import FrameModel
from ..operators import Shake
from ..pipeline import fit
from .windows import Window

GLIDE = 1.05  # the most by which the prior's weight changes from one frame to the next; too little to be seen


def fitted(windows: Iterable[Window], **settings: Any) -> Iterator[tuple[Window, ForwardModel]]:
    """The windows of one shot with their models. `settings` are keywords for `fit`."""
    previous, start = None, 0
    for window in windows:
        model = _fit_window(window, previous and carried(previous, window, window.start - start), settings)
        if previous:
            held = previous.smoothing
            model = replace(model, smoothing=float(np.clip(model.smoothing, held / GLIDE, held * GLIDE)))
        yield window, model
        previous, start = model, window.start


def carried(model: ForwardModel, window: Window, moved: int) -> ForwardModel:
    """A first model of `window`, from that of the window `moved` frames before it.

    Shakes lie along the reference's axes, which turn too little between two frames to matter in a first model.
    """
    known = {index: frame for index, frame in enumerate(model.frames[moved:]) if frame.used}
    motions = [np.eye(3)]
    for index, step in enumerate(window.steps[1:], 1):
        is_fitted = index in known and index - 1 in known
        motions.append(
            motions[-1] @ (np.linalg.solve(known[index - 1].motion, known[index].motion) if is_fitted else step)
        )
    newcomer = replace(model.frames[model.used[-1]], shake=Shake())
    frames = []
    for index, motion in enumerate(np.linalg.inv(motions[window.reference]) @ motions):
        old = known.get(index, newcomer)
        frames.append(FrameModel(motion / motion[2, 2], shake=old.shake, shot=old.shot, read=old.read, noise=old.noise))
    # Where values clip is a fact of these frames: after a fade, the last window's level may lie amid the picture's.
    response = replace(model.response, ceiling=surveyed_response(window.burst).ceiling)
    return replace(model, frames=tuple(frames), reference=window.reference, response=response)


def _fit_window(window: Window, initial: ForwardModel | None, settings: dict[str, Any]) -> ForwardModel:
    start: dict[str, Any] = {"initial": initial, "fixed": ["response", "lens"], "lens": None} if initial else {}
    return fit(window.burst, reference=window.reference, progress=False, **settings | start)
