"""A burst in grey linear light, at any resolution. NaN marks what is masked or beyond the frame."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from .._runtime.threads import parallel_map
from ..burst import Burst
from ..model.frame import CoarseMap
from ..model.response import Response
from ..operators.sensor import colour_indices

OVERVIEW_PIXELS = 500_000  # larger frames are held reduced, and read in full only where a patch needs it
STRIP_PIXELS = 250_000
BRIGHTEST = 4.0  # times white; a brighter sample counts as clipped, since it would outweigh all texture
LEAST_KNOWN = 0.7  # share of a reduced pixel that has to be known


@dataclass(eq=False)
class Luminance:
    """The mean of the channels of each frame.

    Attributes
    ----------
    overlay : CoarseMap or None
        Where it is above ½, every frame is unknown.
    balances : tuple
        Each frame's `balance`, which is taken out.
    most_pixels : int
        In an overview.
    reduction : int
        The factor by which `overviews` are reduced.
    glare : CoarseMap or None
        The `distance_from_glare`, once the frames are aligned.
    blur : ndarray
        The kernel by which mosaics were smoothed to merge their colours.
    """

    burst: Burst
    response: Response
    overlay: CoarseMap | None = None
    balances: tuple[np.ndarray | None, ...] = ()
    most_pixels: int = OVERVIEW_PIXELS

    def __post_init__(self) -> None:
        self.size, cfa = self.burst.size, self.burst.cfa
        self.reduction = min(int(np.ceil(np.sqrt(np.prod(self.size) / self.most_pixels))), max(1, min(self.size) // 16))
        self.blur = np.ones((1, 1), np.float32) if cfa is None else _colour_merging_kernel(cfa)
        self.samples_per_pixel = self.burst.channels if cfa is None else 4  # about so many are averaged in a pixel
        self.glare: CoarseMap | None = None
        self._whole: list[tuple] = []

    @property
    def overviews(self) -> tuple[np.ndarray, ...]:
        """Each whole frame."""
        return self._read_whole()[0]

    @property
    def clipped(self) -> tuple[np.ndarray, ...]:
        """Which pixels of the `overviews` hold a clipped sample, or one beyond `BRIGHTEST`."""
        return self._read_whole()[1]

    @property
    def beyond_range(self) -> tuple[bool, ...]:
        """Which frames have a sample beyond `BRIGHTEST`."""
        return self._read_whole()[2]

    def through(self, response: Response) -> "Luminance":
        """The same frames under another response."""
        return replace(self, response=response)

    def prepare(self, step: float) -> None:
        """Read what patches with pixels `step` wide need, before threads ask for it all at once."""
        if self._stored(step):
            self._read_whole()

    def _read_whole(self) -> list[tuple]:
        if not self._whole:
            self._whole = list(zip(*parallel_map(self._overview, range(len(self.burst))), strict=True))
        return self._whole

    def _stored(self, step: float) -> bool:
        return step >= self.reduction and (self.reduction > 1 or bool(self._whole) or step > 1)

    def achievable_step(self, step: float, length: int) -> float:
        """The pixel width nearest to `step` at which `length` pixels cover whole stored pixels."""
        unit = self._unit(step)
        return round(step * length / unit) * unit / length

    def snapped(self, corners: np.ndarray, step: float) -> np.ndarray:
        """The nearest corners at which a `patch` with pixels `step` wide can start."""
        return np.rint(corners / self._unit(step)).astype(int) * self._unit(step)

    def patch(self, frame: int, corner: np.ndarray, length: int, step: float) -> np.ndarray:
        """(length, length, 2) light and clipped share, from a `snapped` corner, in pixels an `achievable_step` wide."""
        unit = self._unit(step)
        start, extent, stored = corner // unit, round(step * length / unit), self._stored(step)
        limit = self.overviews[frame].shape if stored else self.size
        first, last = np.clip(start, 0, limit), np.clip(start + extent, 0, limit)
        square = np.full((extent, extent, 2), np.nan, np.float32)
        if (last > first).all():
            rows, columns = map(slice, first, last)
            part = square[tuple(map(slice, first - start, last - start))]
            if stored:
                part[..., 0], part[..., 1] = self.overviews[frame][rows, columns], self.clipped[frame][rows, columns]
            else:
                part[..., 0], part[..., 1] = self._read(frame, rows, columns)
        return shrink(square, (length, length))

    def reduced(self, frame: int, step: int) -> np.ndarray:
        """A whole frame with pixels `step` times as wide as the overview's; a last partial pixel is dropped."""
        return reduce(self.overviews[frame], step)

    def variance(self, frame: int) -> float:
        return float(filled(self.overviews[frame]).var())

    def _unit(self, step: float) -> int:
        return self.reduction if step >= self.reduction else 1

    def _overview(self, frame: int) -> tuple[np.ndarray, np.ndarray, bool]:
        rows, columns = self.size
        height = self.reduction * max(1, STRIP_PIXELS // (columns * self.reduction))
        greys, clipped, extreme = [], [], False
        for top in range(0, rows - self.reduction + 1, height):
            grey, unsure = self._read(frame, slice(top, min(top + height, rows)), slice(0, columns))
            extreme |= bool(np.any(np.abs(grey) >= BRIGHTEST / self.burst.channels))
            greys.append(reduce(grey, self.reduction))
            clipped.append(reduce(unsure.astype(np.float32), self.reduction) > 0)
        return np.vstack(greys), np.vstack(clipped), extreme

    def _read(self, frame: int, rows: slice, columns: slice) -> tuple[np.ndarray, np.ndarray]:
        reach = len(self.blur) // 2
        top, left = max(0, rows.start - reach), max(0, columns.start - reach)
        wider = slice(top, min(self.size[0], rows.stop + reach)), slice(left, min(self.size[1], columns.stop + reach))
        light, clipped = self.response.read(self.burst, frame, *wider)
        if self.balances and (balance := self.balances[frame]) is not None:
            light /= balance.astype(np.float32)[:, None, None]
        grey, valid, clipped = light.mean(axis=0), self.burst.valid[frame], clipped.max(axis=0)
        if self.burst[0].dtype != np.uint8:
            clipped |= np.abs(grey) > BRIGHTEST
            grey.clip(-BRIGHTEST, BRIGHTEST, out=grey)
        if self.overlay is not None:
            grey[self.overlay.over(*wider) > 0.5] = np.nan
        if valid is not None:
            grey[~valid[wider]] = np.nan
        if (cfa := self.burst.cfa) is not None:
            grey = _merge_colours(grey, colour_indices(cfa, *wider), self.blur)
        wanted = np.s_[rows.start - top : rows.stop - top, columns.start - left : columns.stop - left]
        return grey[wanted], clipped[wanted]


def _merge_colours(mosaic: np.ndarray, colours: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """The mean over the colours of the local mean of each one's known samples."""
    known, grey = np.isfinite(mosaic), np.zeros_like(mosaic)
    for colour in range(3):
        chosen = known & (colours == colour)
        total, share = (cv2.filter2D(np.where(chosen, x, np.float32(0)), -1, kernel) for x in (mosaic, np.float32(1)))
        grey += np.divide(total, 3 * share, out=np.full_like(grey, np.nan), where=share > 1e-4)
    return grey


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
    if image.shape[:2] == shape:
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


def filled(planes: np.ndarray) -> np.ndarray:
    """A picture, or each of a stack, with each NaN replaced by a mean of its surroundings."""
    unknown = np.isnan(planes)
    if not unknown.any():
        return planes
    if planes.ndim > 2:
        return np.array([filled(plane) for plane in planes])
    if unknown.all():
        return np.zeros_like(planes)
    quarter, picture = (-(-planes.shape[1] // 4), -(-planes.shape[0] // 4)), planes.copy()
    picture[unknown] = 0
    total, share = (
        cv2.resize(each, quarter, interpolation=cv2.INTER_AREA) for each in (picture, (~unknown).astype(np.float32))
    )
    coarse = filled(np.divide(total, share, out=np.full_like(total, np.nan), where=share > 0))
    np.copyto(picture, cv2.resize(coarse, planes.shape[::-1]), where=unknown)
    return picture
