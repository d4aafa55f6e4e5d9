"""Which frames restore which: a clip is split at its cuts, and a window slides over each shot."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from .._input import options
from ..burst import Burst
from ..io.reading import joined
from ..model.forward import ForwardModel
from ..model.response import Response
from ..motion.luminance import Luminance
from ..motion.registration import distinctness, register
from ..motion.start import FEATURELESS, RELATED

SAME_COLOUR = 0.02  # of the range: featureless frames whose means differ by more are different cards


class Link(NamedTuple):
    """A frame, the number of its shot, and the homography from it to the frame before it in that shot.

    Once it is fitted, it is frame `at` of the model `block`.
    """

    frame: Burst
    shot: int
    motion: np.ndarray
    block: ForwardModel | None = None
    at: int = 0


class Window(NamedTuple):
    """Consecutive frames of one shot, and the index of the one that is to be restored."""

    burst: Burst
    reference: int
    links: list[Link]

    @classmethod
    def of(cls, links: Iterable[Link], reference: int) -> "Window":
        held = list(links)
        return cls(_together(link.frame for link in held), reference, held)


def shots(frames: Iterable[Burst]) -> Iterator[Iterator[Link]]:
    """The runs of frames between cuts. Each has to be used up before the next is asked for."""
    return (shot for _, shot in groupby(_linked(frames), key=lambda link: link.shot))


def windows(shot: Iterator[Link], length: int) -> Iterator[Window]:
    """A window centred on each frame. At the ends it stops instead of shrinking, so that the noise does not rise."""
    held, reference = deque(islice(shot, length), maxlen=length), 0
    while True:
        if reference > (length - 1) // 2 and (entering := next(shot, None)):
            held.append(entering)
            reference -= 1
        if reference == len(held):
            return
        yield Window.of(held, reference)
        reference += 1


def _linked(frames: Iterable[Burst]) -> Iterator[Link]:
    shot, earlier = 0, None
    for frame in frames:
        options.frame_size(frame)
        motion = None if earlier is None else _motion(_together([earlier, frame]))
        shot += motion is None
        yield Link(frame, shot, np.eye(3) if motion is None else motion)
        earlier = frame


def _motion(pair: Burst) -> np.ndarray | None:
    """The homography from the second frame to the first; None if there is a cut between them."""
    luminance = Luminance(pair, Response(pair.likely_encoding))
    clarity = [distinctness(luminance, index) for index in (0, 1)]
    if max(clarity) < FEATURELESS:
        before, after = (pair.samples(index).mean(axis=(0, 1)) for index in (0, 1))
        return np.eye(3) if np.abs(after - before).max() < SAME_COLOUR * max(1, np.abs(before).max()) else None
    found = register(luminance, 1, 0)
    return found.motion if found.likeness >= RELATED * max(np.sqrt(np.prod(clarity)), FEATURELESS / 2) else None


def _together(frames: Iterable[Burst]) -> Burst:
    """One burst of single frames. Its encoding is not left to a fit, which may decide otherwise in the next window."""
    # Copies, since joining raises black levels in place.
    burst = joined([replace(frame, frames=(frame[0].copy(),)) for frame in frames])
    return replace(burst, encoding=burst.likely_encoding)
