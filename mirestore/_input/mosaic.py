"""Colour filter patterns: one period, as indices 0, 1, 2 for red, green, blue."""

from math import isqrt
from typing import Any

import numpy as np

from mirestore.errors import InputError

COLOURS = "RGB"
GREEN = 1
SECOND_GREEN = 3  # LibRaw's index for the green on a Bayer sensor's blue rows


def parse_pattern(cfa: Any, size: tuple[int, int]) -> np.ndarray:
    """The shortest period of the pattern that `cfa` lays over frames of `size`.

    Parameters
    ----------
    cfa : str or array
        A square period row by row, such as "RGGB"; or colour indices, of one period or of the whole frame.
    size : (int, int)

    Returns
    -------
    ndarray of int, shape (rows, columns)
    """
    pattern = _from_letters(cfa) if isinstance(cfa, str) else _from_indices(cfa)
    pattern = _shortest_period(pattern, covers_frame=pattern.shape == size)
    # A Bayer sensor's greens lie on a diagonal. Any other fourth index is a fourth colour.
    if pattern.shape == (2, 2) and np.array_equal(pattern == SECOND_GREEN, pattern[::-1, ::-1] == GREEN):
        pattern = np.where(pattern == SECOND_GREEN, GREEN, pattern)
    if set(pattern.flat) != {0, 1, 2}:
        found = np.unique(pattern).tolist()
        raise InputError(f"cfa must hold red, green and blue (0, 1 and 2) and nothing else, but holds {found}")
    return pattern.astype(np.intp)


def shift_pattern(pattern: np.ndarray, row: int, column: int) -> np.ndarray:
    """The period that starts at (row, column)."""
    return np.roll(pattern, (-row, -column), axis=(0, 1))


def tile_pattern(pattern: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """A period repeated over the rows and columns of `size`."""
    rows, columns = size[:2]
    repeats = (-(-rows // pattern.shape[0]), -(-columns // pattern.shape[1])) + (1,) * (pattern.ndim - 2)
    return np.tile(pattern, repeats)[:rows, :columns]


def unpack(planes: np.ndarray) -> np.ndarray:
    """The mosaic whose 2×2 sites, row by row, are the four channels of `planes`."""
    rows, columns = planes.shape[:2]
    return planes.reshape(rows, columns, 2, 2).swapaxes(1, 2).reshape(2 * rows, 2 * columns)


def unpack_mask(mask: np.ndarray | None) -> np.ndarray | None:
    """A mask of packed pixels as one of their mosaic."""
    return None if mask is None else mask.repeat(2, axis=0).repeat(2, axis=1)


def _from_letters(letters: str) -> np.ndarray:
    side = isqrt(len(letters))
    if not letters or side * side != len(letters) or not set(letters.upper()) <= set(COLOURS):
        raise InputError(f'cfa must spell a square pattern of R, G and B, such as "RGGB", not {letters!r}')
    return np.array([COLOURS.index(letter) for letter in letters.upper()]).reshape(side, side)


def _from_indices(indices: Any) -> np.ndarray:
    problem = 'cfa must be a string such as "RGGB", or a 2-D array of integer colour indices'
    try:
        pattern = np.asarray(indices)
    except ValueError:
        raise InputError(problem) from None
    if pattern.ndim != 2 or pattern.size == 0 or pattern.dtype.kind not in "iu":
        raise InputError(problem)
    return pattern


def _shortest_period(pattern: np.ndarray, *, covers_frame: bool) -> np.ndarray:
    for _ in range(2):
        length = len(pattern)
        # A frame may end in mid-period. A pattern that is to be tiled may not.
        candidates = (period for period in range(1, length) if covers_frame or length % period == 0)
        period = next((period for period in candidates if np.array_equal(pattern[period:], pattern[:-period])), length)
        pattern = pattern[:period].T
    return pattern
