"""A burst as networks take it. Training and `compare` both lay it out here, so a network meets one layout."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._input.mosaic import shift_pattern
from ..burst import Burst
from ..model.forward import ForwardModel
from ..model.response import channels_first
from ..operators.warp import project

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
    pixels, shifts = np.indices(model.size, np.float32), []
    for index in frames:
        frame = model.frames[index]
        inverse = np.linalg.inv(frame.motion)
        shift = replace(frame, motion=inverse, flow=None).positions(np.eye(3), model.size, np.eye(3)) - pixels
        if frame.flow is not None:  # it is smooth, so its inverse is nearly its negative
            shift -= np.moveaxis(frame.flow.on_grid(_affine_part(inverse, model.size), model.size), 2, 0)
        shifts.append(shift)
    return np.pad(shifts, [(0, 0), (0, 0), *cell_padding(burst)], "edge")


def _affine_part(homography: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The affine map that meets a homography at three corners of a frame."""
    corners = np.array([[0, 0], [size[0], 0], [0, size[1]]])
    return np.linalg.solve(np.c_[corners, np.ones(3)], np.c_[project(homography, corners), np.ones(3)]).T
