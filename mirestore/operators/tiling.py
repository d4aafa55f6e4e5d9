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
    whole, parts, (_, height, width) = image.reshape(-1), tiles.reshape(-1), image.shape
    for channel, tile in np.ndindex(channels, count):
        down, across = divmod(tile, len(lefts))
        top, left, window = tops[down], lefts[across], column_windows[across]
        first, last = max(0, -left), min(columns, width - left)
        while first < last and window[first] == 0:
            first += 1
        while first < last and window[last - 1] == 0:
            last -= 1
        for row in range(max(0, -top), min(rows, height - top)):
            weight = row_windows[down, row]
            if weight == 0 or first >= last:
                continue
            # Unsigned offsets into flat arrays spare each access the check for a negative index.
            in_whole = np.uint64((channel * height + top + row) * width + left + first)
            in_part, in_window = np.uint64(((channel * count + tile) * rows + row) * columns + first), np.uint64(first)
            if cut:
                for i in range(np.uint64(last - first)):
                    parts[in_part + i] = weight * window[in_window + i] * whole[in_whole + i]
            else:
                for i in range(np.uint64(last - first)):
                    whole[in_whole + i] += weight * window[in_window + i] * parts[in_part + i]
