"""Cutting an image into overlapping windowed tiles, and adding them up again."""

from dataclasses import dataclass

import numpy as np

from ..runtime import compiled
from .base import LinearOperator


@dataclass(frozen=True)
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

    @property
    def tile_shape(self) -> tuple[int, int]:
        return self.windows[0].shape[1], self.windows[1].shape[1]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        tiles = np.zeros((len(x), len(self.starts[0]) * len(self.starts[1]), *self.tile_shape), x.dtype)
        _transfer(np.ascontiguousarray(x), tiles, *self.starts, *self.windows, True)
        return tiles

    def adjoint(self, y: np.ndarray) -> np.ndarray:
        image = np.zeros((len(y), *self.shape), y.dtype)
        _transfer(image, np.ascontiguousarray(y), *self.starts, *self.windows, False)
        return image


@compiled
def _transfer(
    image: np.ndarray,
    tiles: np.ndarray,
    tops: np.ndarray,
    lefts: np.ndarray,
    row_windows: np.ndarray,
    column_windows: np.ndarray,
    cut: bool,
) -> None:
    channels, count, rows, columns = tiles.shape
    for channel in range(channels):
        for tile in range(count):
            down, across = divmod(tile, len(lefts))
            top, left = tops[down], lefts[across]
            first, last = max(0, -left), min(columns, image.shape[2] - left)
            window = column_windows[across, first:last]
            for row in range(max(0, -top), min(rows, image.shape[1] - top)):
                weight = row_windows[down, row]
                if weight == 0:
                    continue
                whole, part = image[channel, top + row, left + first :], tiles[channel, tile, row, first:]
                if cut:
                    for i in range(len(window)):
                        part[i] = weight * window[i] * whole[i]
                else:
                    for i in range(len(window)):
                        whole[i] += weight * window[i] * part[i]
