"""A few squares of the picture as every frame shows them, at full resolution. Noise and blur are measured on these."""

from dataclasses import replace
from math import lcm

import cv2
import numpy as np

from ..burst import Burst
from ..model.frame import TRUSTED
from ..model.parameters import Parameters
from ..operators import Warp, fft
from ..operators.filters import dilated, smooth
from ..operators.poses import CUBIC_REACH
from ..operators.warp import rescaling, spline_coefficients
from .luminance import BRIGHTEST, filled

SIDE = 64  # samples along a square, where the frames are large enough
SLACK = 3  # samples around a square that interpolation reads
HIGH_PASS = 5.0  # σ in samples of what is left out: haze, flicker and the insides of moving things
LEAST_PASSED = 1e-5  # of a frequency's power, where both kernels of a pair have a zero


def colour_sites(cfa: np.ndarray | None) -> tuple[int, list[tuple[int, int]]]:
    """The stride at which samples have one colour, and where the first of each colour of a mosaic lies."""
    if cfa is None:
        return 1, [(0, 0)]
    return lcm(*cfa.shape), [tuple(np.argwhere(cfa == colour)[0]) for colour in range(3)]


class Squares:
    """Squares `side` samples wide, each with a margin for the kernels. A mosaic's colours are taken apart.

    Parameters
    ----------
    corners : (n, 2) ndarray
        In the reference's pixels.
    """

    def __init__(self, burst: Burst, model: Parameters, corners: np.ndarray, side: int) -> None:
        self.burst, self.model, (self.stride, self._sites) = burst, model, colour_sites(model.cfa)
        self._radius = int(np.ceil(model.reach / model.scale / self.stride)) + CUBIC_REACH
        self._length = fft.fast_length(side + 2 * self._radius) if model.reach else side
        margin = (self._length - side) // 2
        self.inner = np.s_[..., margin : margin + side, margin : margin + side]
        self._centres, step = corners + side * self.stride / 2, np.diag([self.stride, self.stride, 1])
        self._grids = np.array([rescaling(1, corner - margin * self.stride) @ step for corner in corners])

    def light(self, index: int, grey: bool = False) -> np.ndarray:
        """A frame's (channels or 1, squares, n, n) light at the reference's exposure; NaN where unknown or clipped."""
        model, frame = self.model, self.model.frames[index]
        sources = frame.sources(self._grids, (self._length,) * 2)[0].swapaxes(0, 1)
        boxes, corners = self._boxes(index, sources)
        light, clipped = model.response.read(boxes, 0, slice(None), slice(None))
        light -= np.float32(frame.offset)
        holes = (np.abs(light) > BRIGHTEST).any(axis=0) | (False if boxes.valid[0] is None else ~boxes.valid[0])
        gains = (frame.gain * (np.ones(model.channels) if frame.balance is None else frame.balance)).astype(np.float32)
        parts = []
        for colour, site in enumerate(self._sites):
            at = np.s_[..., site[0] :: self.stride, site[1] :: self.stride]
            planes = light[at] / (gains[:, None, None] if model.cfa is None else gains[colour])
            positions = (sources - (corners + site).T.astype(np.float32)[..., None, None]) / np.float32(self.stride)
            planes = planes.mean(axis=0, keepdims=True) if grey else planes
            parts.append(_interpolated(planes, holes[at], clipped[at].max(axis=0), positions))
        values, tall = np.concatenate(parts), sources.reshape(2, -1, self._length)
        if frame.shading is not None:
            values /= frame.shading.at(tall)
        if frame.weight_prior is not None:
            values[:, frame.weight_prior.at(tall) <= TRUSTED] = np.nan
        if model.overlay is not None:
            values[:, model.overlay.at(tall) > 0] = np.nan
        values = values.reshape(-1, *sources.shape[1:])
        return values.mean(axis=0, keepdims=True) if grey and len(values) > 1 else values

    def phases(self, index: int) -> np.ndarray:
        """The mean of sin² (π × position) down and across: 0 if a frame's samples are taken as they are."""
        sources = self.model.frames[index].sources(self._grids @ np.diag([self._length // 2] * 2 + [1]), (2, 2))[0]
        return np.mean(np.sin(np.pi * sources / self.stride) ** 2, axis=(0, 2, 3))

    def balanced(self, model: Parameters, pair: tuple[int, int], lights: np.ndarray) -> np.ndarray:
        """Two frames' `light`, each blurred by the other's shake, without the margin and the lowest frequencies.

        They then differ by noise alone. The filters are scaled so that their difference has the spectrum of one
        frame's noise: it is what the least-squares estimate of the scene from the pair leaves unexplained.
        """
        unknown, shakes = np.isnan(lights.sum(axis=(0, 1))), [model.frames[index].shake for index in pair]
        holed = np.where(unknown, np.float32(np.nan), lights).reshape(-1, unknown.size // self._length, self._length)
        planes: np.ndarray = filled(holed).reshape(lights.shape)
        if all(shake.still for shake in shakes):
            planes *= np.float32(np.sqrt(0.5))
        else:
            kernels = [shake.kernels(model.camera, self._centres, self.stride, self._radius) for shake in shakes]
            transfer = fft.kernel_spectra(np.array(kernels[::-1]), planes.shape)
            transfer /= np.sqrt(np.sum(np.abs(transfer) ** 2, axis=0) + LEAST_PASSED)
            planes = fft.irfft2(fft.rfft2(planes), transfer[:, None])
            spread = int(np.ceil(model.shake_extents[list(pair)].max() / self.stride))
            unknown = dilated(unknown.reshape(-1, self._length), spread).reshape(unknown.shape)
        planes = planes[self.inner] - planes[self.inner].mean(axis=(0, 3, 4), keepdims=True)
        tall = planes.reshape(*planes.shape[:2], -1, planes.shape[-1])
        tall -= smooth(tall, HIGH_PASS)
        return np.where(unknown[self.inner], np.float32(np.nan), planes)

    def _boxes(self, index: int, sources: np.ndarray) -> tuple[Burst, np.ndarray]:
        """The parts of a frame that hold (2, squares, n, n) positions, one below the other; and their corners."""
        stride, size = self.stride, np.array(self.model.size) // self.stride
        low, high = (each(axis=(2, 3)).T / stride for each in (sources.min, sources.max))
        height, width = extent = np.minimum((high - low).max(axis=0).astype(int) + 2 * SLACK + 2, size)
        corners = stride * np.clip(low - SLACK, 0, size - extent).astype(int)

        def gathered(whole: np.ndarray) -> np.ndarray:
            return np.concatenate([whole[top : top + stride * height, at : at + stride * width] for top, at in corners])

        valid = self.burst.valid[index]
        masks = (None if valid is None else gathered(valid),)
        return replace(self.burst, frames=(gathered(self.burst[index]),), valid=masks), corners


def _interpolated(planes: np.ndarray, holes: np.ndarray, clipped: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Planes of boxes, each at its own (2, boxes, n, n) positions. Boxes and results lie one below the other."""
    count, rim = positions.shape[1], [(0, 0), (SLACK, SLACK), (SLACK, SLACK)]
    shape = np.array([len(holes) // count, holes.shape[1]])
    if holes.any():
        planes = filled(np.where(holes, np.float32(np.nan), planes))
    planes = np.pad(planes.reshape(-1, *shape), rim, "edge").reshape(len(planes), -1, shape[1] + 2 * SLACK)
    unknown = np.pad((holes | clipped).reshape(-1, *shape), rim, constant_values=True).reshape(planes.shape[1:])
    positions = np.minimum(positions.clip(-1), shape.astype(np.float32)[:, None, None, None]) + np.float32(SLACK)
    positions[0] += np.arange(0, len(unknown), len(unknown) // count, dtype=np.float32)[:, None, None]
    positions = np.ascontiguousarray(positions.reshape(2, -1, positions.shape[3]))
    values = Warp(planes.shape[1:], positions[None])(spline_coefficients(planes)[None])[0]
    values[:, cv2.remap(unknown.astype(np.float32), positions[1], positions[0], cv2.INTER_LINEAR) > 0.05] = np.nan
    return values
