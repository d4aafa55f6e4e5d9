"""A burst as networks take it. Training and `compare` both lay it out here, so a network meets one layout."""

from collections.abc import Sequence

import numpy as np

from .._input.mosaic import shift_pattern
from ..burst import Burst
from ..model.forward import ForwardModel
from ..model.response import channels_first

RGGB = [[0, 1], [1, 2]]


def red_corner(cfa: np.ndarray | None) -> tuple[int, int] | None:
    """The row and column at which a Bayer mosaic's first RGGB cell starts; None for any other kind of frame."""
    corners = [] if cfa is None else [at for at in np.ndindex(2, 2) if shift_pattern(cfa, *at).tolist() == RGGB]
    return (corners[0][0], corners[0][1]) if corners else None


def cell_padding(burst: Burst) -> list[tuple[int, int]]:
    """The rows and the columns, before and after, that make a Bayer mosaic whole RGGB cells."""
    if (corner := red_corner(burst.cfa)) is None:
        return [(0, 0), (0, 0)]
    return [(start, (start + length) % 2) for start, length in zip(corner, burst.size, strict=True)]


def network_frames(burst: Burst, frames: Sequence[int]) -> np.ndarray:
    """(frames, channels, h, w) samples. Bayer mosaics are padded, and packed at half size as R, G, G, B."""
    samples = np.array([channels_first(burst.samples(index)) for index in frames])
    if red_corner(burst.cfa) is None:
        return samples
    mosaics = np.pad(samples[:, 0], [(0, 0), *cell_padding(burst)], "reflect")  # mirroring keeps the pattern
    return np.stack([mosaics[:, row::2, column::2] for row, column in np.ndindex(2, 2)], axis=1)


def network_shifts(burst: Burst, model: ForwardModel, frames: Sequence[int]) -> np.ndarray:
    """(frames, 2, rows, columns): what to add to a pixel of the reference to find it in each frame.

    A mosaic's are not packed. They are in its own pixels, and padded as its frames are.
    """
    pixels = np.indices(model.size, np.float32)
    shifts = [model.frames[index].sources(np.eye(3), model.size)[0] - pixels for index in frames]
    return np.pad(shifts, [(0, 0), (0, 0), *cell_padding(burst)], "edge")
