"""A burst in grey linear light, at any resolution. NaN marks what is masked, clipped or beyond the frame."""

import cv2
import numpy as np

from ..burst import Burst
from ..operators.sensor import colour_indices
from ..response import Response
from ..runtime import parallel_map

OVERVIEW_PIXELS = 1_000_000  # larger frames are held reduced, and read in full only where a patch needs it
STRIP_PIXELS = 250_000
LEAST_KNOWN = 0.7  # share of a reduced pixel that has to be known


class Luminance:
    """The mean of the channels of each frame.

    Attributes
    ----------
    overviews : list of ndarray
        Each whole frame, reduced by the integer factor `reduction`.
    blur : ndarray
        The kernel by which mosaics were smoothed to merge their colours.
    """

    def __init__(self, burst: Burst, response: Response) -> None:
        self.burst, self.response, self.size = burst, response, burst.size
        self.reduction = min(int(np.ceil(np.sqrt(np.prod(self.size) / OVERVIEW_PIXELS))), max(1, min(self.size) // 16))
        self.blur = np.ones((1, 1), np.float32) if burst.cfa is None else _colour_merging_kernel(burst.cfa)
        self.overviews = parallel_map(self._overview, range(len(burst)))

    def achievable_step(self, step: float, length: int) -> float:
        """The pixel width nearest to `step` at which `length` pixels cover whole stored pixels."""
        unit = self._unit(step)
        return round(step * length / unit) * unit / length

    def patch(self, frame: int, corner: np.ndarray, length: int, step: float) -> tuple[np.ndarray, np.ndarray]:
        """A square of `length` pixels, each an `achievable_step` wide, and its corner, which is near `corner`."""
        unit = self._unit(step)
        start, extent = np.rint(corner / unit).astype(int), round(step * length / unit)
        stored = unit == self.reduction
        first, last = (np.clip(at, 0, self.overviews[frame].shape if stored else self.size) for at in (start, start + extent))
        square = np.full((extent, extent), np.nan, np.float32)
        if (last > first).all():
            rows, columns = slice(first[0], last[0]), slice(first[1], last[1])
            known = self.overviews[frame][rows, columns] if stored else self._read(frame, rows, columns)
            square[tuple(map(slice, first - start, last - start))] = known
        return shrink(square, (length, length)), start * unit

    def reduced(self, frame: int, step: int) -> np.ndarray:
        """A whole frame with pixels `step` times as wide as the overview's; a last partial pixel is dropped."""
        return reduce(self.overviews[frame], step)

    def _unit(self, step: float) -> int:
        return self.reduction if step >= self.reduction else 1

    def _overview(self, frame: int) -> np.ndarray:
        rows, columns = self.size
        height = self.reduction * max(1, STRIP_PIXELS // (columns * self.reduction))
        strips = (slice(top, min(top + height, rows)) for top in range(0, rows - self.reduction + 1, height))
        return np.vstack([reduce(self._read(frame, strip, slice(0, columns)), self.reduction) for strip in strips])

    def _read(self, frame: int, rows: slice, columns: slice) -> np.ndarray:
        reach = len(self.blur) // 2
        wider = tuple(
            slice(max(0, part.start - reach), min(limit, part.stop + reach))
            for part, limit in zip((rows, columns), self.size, strict=True)
        )
        light, clipped = self.response.read(self.burst, frame, *wider)
        grey = light.mean(axis=0)
        if (cfa := self.burst.cfa) is not None:
            grey = interpolate_colours(grey, colour_indices(cfa, *wider), self.blur).mean(axis=0)
        unknown, valid = clipped.any(axis=0), self.burst.valid[frame]
        grey[unknown if valid is None else unknown | ~valid[wider]] = np.nan
        return grey[rows.start - wider[0].start :, columns.start - wider[1].start :][
            : rows.stop - rows.start, : columns.stop - columns.start
        ]


def interpolate_colours(mosaic: np.ndarray, colours: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """(3, rows, columns) planes, each the local mean of one colour's samples."""
    masks = [(colours == colour).astype(np.float32) for colour in range(3)]
    sums, counts = (
        np.array([cv2.filter2D(plane, -1, kernel) for plane in planes]) for planes in ([m * mosaic for m in masks], masks)
    )
    return sums / np.maximum(counts, 1e-6)


def _colour_merging_kernel(cfa: np.ndarray) -> np.ndarray:
    """The narrowest tent that covers every colour wherever it is put."""
    radius = 1
    while True:
        tent = radius + 1 - np.abs(np.arange(-radius, radius + 1, dtype=np.float32))
        pattern = np.pad(cfa, radius, "wrap")
        windows = np.lib.stride_tricks.sliding_window_view(pattern, (len(tent), len(tent)))
        if all((windows == colour).any(axis=(2, 3)).all() for colour in np.unique(cfa)):
            return np.outer(tent, tent) / tent.sum() ** 2
        radius += 1


def shrink(image: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Area averaging that passes over NaN."""
    if image.shape == shape:
        return image
    unknown = np.isnan(image)
    if not unknown.any():
        return cv2.resize(image, shape[::-1], interpolation=cv2.INTER_AREA)
    total, share = (
        cv2.resize(plane, shape[::-1], interpolation=cv2.INTER_AREA)
        for plane in (np.where(unknown, np.float32(0), image), (~unknown).astype(np.float32))
    )
    return np.divide(total, share, out=np.full_like(total, np.nan), where=share > LEAST_KNOWN)


def reduce(image: np.ndarray, step: int) -> np.ndarray:
    """`shrink` by a whole factor."""
    rows, columns = image.shape[0] // step, image.shape[1] // step
    return shrink(image[: rows * step, : columns * step], (rows, columns))


def filled(image: np.ndarray) -> np.ndarray:
    """The image with each NaN replaced by a mean of its surroundings."""
    unknown = np.isnan(image)
    if not unknown.any():
        return image
    if unknown.all():
        return np.zeros_like(image)
    half = (-(-image.shape[1] // 2), -(-image.shape[0] // 2))
    total, share = (
        cv2.resize(plane, half, interpolation=cv2.INTER_AREA)
        for plane in (np.where(unknown, np.float32(0), image), (~unknown).astype(np.float32))
    )
    coarse = filled(np.divide(total, share, out=np.full_like(total, np.nan), where=share > 0))
    return np.where(unknown, cv2.resize(coarse, image.shape[::-1]), image)
