"""A few squares of the picture as every frame shows them, at full resolution. Noise and blur are measured on these."""

from math import lcm

import cv2
import numpy as np

from ..burst import Burst
from ..model.parameters import Parameters
from ..operators import Warp, fft
from ..operators.filters import dilated, smooth
from ..operators.poses import CUBIC_REACH
from ..operators.sensor import colour_indices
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

    def light(self, index: int) -> np.ndarray:
        """A frame's (squares, channels, n, n) light at the reference's exposure; NaN where unknown or clipped."""
        sources = self.model.frames[index].sources(self._grids, (self._length,) * 2)[0]
        return np.array([self._square(index, each) for each in sources])

    def phases(self, index: int) -> np.ndarray:
        """The mean of sin² (π × position) down and across: 0 if a frame's samples are taken as they are."""
        sources = self.model.frames[index].sources(self._grids @ np.diag([self._length // 2] * 2 + [1]), (2, 2))[0]
        return np.mean(np.sin(np.pi * sources / self.stride) ** 2, axis=(0, 2, 3))

    def balanced(self, model: Parameters, pair: tuple[int, int], lights: np.ndarray) -> np.ndarray:
        """Two frames' `light`, each blurred by the other's shake, without the margin and the lowest frequencies.

        They then differ by noise alone. The filters are scaled so that their difference has the spectrum of one
        frame's noise: it is what the least-squares estimate of the scene from the pair leaves unexplained.
        """
        unknown = np.isnan(lights.sum(axis=(0, 2)))
        known = (~unknown[:, None]).astype(np.float32)
        planes = np.where(known, lights, np.float32(0))
        planes -= known * smooth(planes, HIGH_PASS) / smooth(known, HIGH_PASS).clip(1e-3)
        shakes = [model.frames[index].shake for index in pair]
        if all(shake.still for shake in shakes):
            planes *= np.float32(np.sqrt(0.5))
        else:
            kernels = [shake.kernels(model.camera, self._centres, self.stride, self._radius) for shake in shakes]
            transfer = fft.kernel_spectra(np.array(kernels[::-1]), planes.shape)
            transfer /= np.sqrt(np.sum(np.abs(transfer) ** 2, axis=0) + LEAST_PASSED)
            planes = fft.irfft2(fft.rfft2(planes), transfer[:, :, None])
            spread = int(np.ceil(model.shake_extents[list(pair)].max() / self.stride))
            unknown = np.array([dilated(each, spread) for each in unknown])
        return np.where(unknown[:, None], np.float32(np.nan), planes)[self.inner]

    def _square(self, index: int, sources: np.ndarray) -> np.ndarray:
        model, frame, stride = self.model, self.model.frames[index], self.stride
        size, slack = np.array(model.size), SLACK * stride
        first = np.clip(sources.min(axis=(1, 2)) - slack, 0, (size - stride).clip(0)).astype(int) // stride * stride
        last = np.clip(sources.max(axis=(1, 2)) + slack + 1, first + stride, size).astype(int)
        rows, columns = map(slice, first, last)
        light, clipped = model.response.read(self.burst, index, rows, columns)
        unknown = clipped | (np.abs(light) > BRIGHTEST) | ~frame.validity(rows, columns) | model.covered(rows, columns)
        colours = None if model.cfa is None else colour_indices(model.cfa, rows, columns)
        gains = frame.local_gains(rows, columns, colours)
        light = (light - frame.offset) / (frame.gain * (1 if gains is None else gains))

        def moved(site: tuple[int, int]) -> np.ndarray:
            at = np.s_[:, site[0] :: stride, site[1] :: stride]
            planes, holes = light[at], unknown[at].any(axis=0)
            positions = (sources - (first + site).astype(np.float32)[:, None, None]) / np.float32(stride)
            if holes.any():
                planes = np.array([filled(np.where(holes, np.float32(np.nan), plane)) for plane in planes])
            coefficients = spline_coefficients(planes)
            values = Warp(coefficients.shape[1:], positions[None] + 1)(coefficients[None])[0]
            hidden = (
                cv2.remap(holes.astype(np.float32), positions[1], positions[0], cv2.INTER_LINEAR, borderValue=1) > 0.05
            )
            values[:, hidden] = np.nan
            return values

        return np.concatenate([moved(site) for site in self._sites])
