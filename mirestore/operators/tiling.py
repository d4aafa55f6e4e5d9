"""Cutting an image into overlapping windowed tiles, and adding them up again."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from .base import LinearOperator, Shape, check_floats


@dataclass(frozen=True, eq=False)
class Tiling(LinearOperator):
    """(channels, rows, columns) to (channels, tiles, tile rows, tile columns), with tiles in reading order.

    Attributes
    ----------
    shape : (int, int)
        Of the image, which is zero beyond its borders.
    starts : (ndarray, ndarray)
        The first row of each row of tiles, and the first column of each column of tiles.
    windows : (ndarray, ndarray)
        One window for each of those starts. A tile is multiplied by the outer product of its two.
    """

    shape: tuple[int, int]
    starts: tuple[np.ndarray, np.ndarray]
    windows: tuple[np.ndarray, np.ndarray]

    @classmethod
    def padding(cls, shape: tuple[int, int], tile_shape: tuple[int, int]) -> "Tiling":
        """One tile: the image, with zeros below and to its right."""
        rows, columns = (np.ones((1, length), np.float32) for length in tile_shape)
        return cls(shape, (np.zeros(1, int), np.zeros(1, int)), (rows, columns))

    @property
    def count(self) -> int:
        return len(self.starts[0]) * len(self.starts[1])

    @property
    def tile_shape(self) -> tuple[int, int]:
        return self.windows[0].shape[1], self.windows[1].shape[1]

    @property
    def input_shape(self) -> Shape:
        return None, *self.shape

    @property
    def output_shape(self) -> Shape:
        return None, self.count, *self.tile_shape

    def __call__(self, x: np.ndarray) -> np.ndarray:
        check_floats(x, self.input_shape, "the input of Tiling")
        tiles = np.zeros((len(x), self.count, *self.tile_shape), x.dtype)
        for index, (in_image, in_tile, window) in enumerate(self._overlaps()):
            tiles[:, index, *in_tile] = x[:, *in_image] * window
        return tiles

    def adjoint(self, y: np.ndarray) -> np.ndarray:
        check_floats(y, self.output_shape, "the input of Tiling.adjoint")
        image = np.zeros((len(y), *self.shape), y.dtype)
        for index, (in_image, in_tile, window) in enumerate(self._overlaps()):
            image[:, *in_image] += y[:, index, *in_tile] * window
        return image

    def _overlaps(self) -> Iterator[tuple[tuple[slice, slice], tuple[slice, slice], np.ndarray]]:
        """What each tile shares with the image: as an index of either, and its window there."""

        def along(starts: np.ndarray, windows: np.ndarray, length: int) -> Iterator[tuple[slice, slice, np.ndarray]]:
            for start, window in zip(starts, windows, strict=True):
                first, last = max(0, start), min(length, start + len(window))
                yield slice(first, last), slice(first - start, last - start), window[first - start : last - start]

        for down, across in product(*map(along, self.starts, self.windows, self.shape)):
            yield (down[0], across[0]), (down[1], across[1]), np.outer(down[2], across[2])
