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
from ..model.response import Response
from ..motion.luminance import Luminance
from ..motion.registration import distinctness, register
from ..motion.start import FEATURELESS, RELATED

SAME_COLOUR = 0.02  # of the range: featureless frames whose means differ by more are different cards


class Window(NamedTuple):
    """Consecutive frames of one shot, and which of them is to be restored."""

    burst: Burst
    reference: int


def shots(frames: Iterable[Burst]) -> Iterator[Iterator[Burst]]:
    """The runs of frames between cuts. Each has to be used up before the next is asked for."""
    return ((frame for _, frame in shot) for _, shot in groupby(_with_shots(frames), key=lambda pair: pair[0]))


def windows(shot: Iterator[Burst], length: int) -> Iterator[Window]:
    """A window centred on each frame. At the ends it stops instead of shrinking, so that the noise does not rise."""
    held, reference = deque(islice(shot, length), maxlen=length), 0
    while True:
        if reference > (length - 1) // 2 and (entering := next(shot, None)):
            held.append(entering)
            reference -= 1
        if reference == len(held):
            return
        yield Window(_together(held), reference)
        reference += 1


def _with_shots(frames: Iterable[Burst]) -> Iterator[tuple[int, Burst]]:
    shot, earlier = 0, None
    for frame in frames:
        options.frame_size(frame)
        shot += earlier is not None and _is_cut(_together([earlier, frame]))
        yield shot, frame
        earlier = frame


def _is_cut(pair: Burst) -> bool:
    luminance = Luminance(pair, Response(pair.likely_encoding))
    clarity = [distinctness(luminance, index) for index in (0, 1)]
    if max(clarity) < FEATURELESS:
        before, after = (pair.samples(index).mean(axis=(0, 1)) for index in (0, 1))
        return bool(np.abs(after - before).max() >= SAME_COLOUR * max(1, np.abs(before).max()))
    return bool(register(luminance, 1, 0).likeness < RELATED * max(np.sqrt(np.prod(clarity)), FEATURELESS / 2))


def _together(frames: Iterable[Burst]) -> Burst:
    """One burst of single frames. Its encoding is not left to a fit, which may decide otherwise in the next window."""
    # Copies, since joining raises black levels in place.
    burst = joined([replace(frame, frames=(frame[0].copy(),)) for frame in frames])
    return replace(burst, encoding=burst.likely_encoding)
