"""Lens shading: the gains with which a DNG asks for its dark, tinted corners to be corrected.

The gains go on the result and not on the frames, whose noise and clipping are simplest in the sensor's own counts.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mirestore._input.mosaic import tile_pattern
from mirestore.io.raw.opcodes import FIX_VIGNETTE_RADIAL, GAIN_MAP, Opcode

# Maps have about 17 nodes a side, each on its own grid. They are gathered on one that is fine enough to lose nothing.
NODES = 129
_GAIN_MAP_HEADER = struct.Struct(">10I4dI")


class Area(NamedTuple):
    """The active area's size; and where the visible pixels start in it, and their shape."""

    size: tuple[int, int]
    start: tuple[int, int]
    shape: tuple[int, ...]


def gain_grid(opcodes: Sequence[Opcode], area: Area, pattern: np.ndarray | None) -> np.ndarray | None:
    """The gain of each colour on a grid from edge to edge of the visible pixels, or None if no opcode gives one."""
    channels = 3 if pattern is not None or len(area.shape) == 3 else 1
    rows, columns = (area.start[axis] + np.linspace(0, area.shape[axis], NODES) for axis in (0, 1))
    grid = np.ones((NODES, NODES, channels))
    for code, parameters in opcodes:
        if code == GAIN_MAP:
            gains, share = _gain_map(parameters, rows, columns, area, pattern, channels)
            # Each of a mosaic's two greens has a map, and green gets their geometric mean.
            grid *= gains**share
        elif code == FIX_VIGNETTE_RADIAL:
            grid *= _radial(parameters, rows, columns, area)[..., None]
    return None if (grid == 1).all() else grid.astype(np.float32)


def interpolate(grid: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """A (rows, columns, channels) grid at fractional node indices: bilinear, and constant beyond its edges."""
    for axis, positions in enumerate((rows, columns)):
        last = grid.shape[axis] - 1
        positions = positions.clip(0, last)
        before = positions.astype(np.intp)
        weight = (positions - before).astype(grid.dtype).reshape((-1,) + (1,) * (2 - axis))
        grid = (1 - weight) * grid.take(before, axis) + weight * grid.take(np.minimum(before + 1, last), axis)
    return grid


def _gain_map(
    parameters: bytes, rows: np.ndarray, columns: np.ndarray, area: Area, pattern: np.ndarray | None, channels: int
) -> tuple[np.ndarray, np.ndarray]:
    """A map's gains for each colour at the given positions, and the share of each colour's samples that it is for."""
    fields = _GAIN_MAP_HEADER.unpack_from(parameters)
    top, left, _bottom, _right, plane, planes, row_pitch, column_pitch = fields[:8]
    nodes, spacing, origin, map_planes = fields[8:10], fields[10:12], fields[12:14], fields[14]
    gains = np.frombuffer(parameters, ">f4", offset=_GAIN_MAP_HEADER.size).reshape(*nodes, map_planes).astype(float)
    at = [(along / area.size[axis] - origin[axis]) / (spacing[axis] or 1) for axis, along in enumerate((rows, columns))]
    colours = np.arange(channels)
    gains = interpolate(gains, *at)[..., (colours - plane).clip(0, map_planes - 1)]
    if pattern is None or planes > 1:
        return gains, (plane <= colours) & (colours < plane + planes)
    patch = tile_pattern(pattern, (pattern.shape[0] * row_pitch, pattern.shape[1] * column_pitch))
    first_row, first_column = (top - area.start[0]) % row_pitch, (left - area.start[1]) % column_pitch
    covered = patch[first_row::row_pitch, first_column::column_pitch]
    return gains, np.bincount(covered.ravel(), minlength=channels) / np.bincount(patch.ravel())


def _radial(parameters: bytes, rows: np.ndarray, columns: np.ndarray, area: Area) -> np.ndarray:
    """1 + k₀r² + … + k₄r¹⁰, where r is 1 at the corner farthest from the optical centre."""
    *coefficients, across, down = struct.unpack(">7d", parameters)
    height, width = area.size
    farthest = np.hypot(max(down, 1 - down) * height, max(across, 1 - across) * width)
    radius = np.hypot(rows[:, None] - down * height, columns - across * width) / farthest
    return np.polynomial.polynomial.polyval(radius**2, [1, *coefficients])
