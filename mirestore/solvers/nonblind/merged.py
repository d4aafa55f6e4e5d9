"""The frames merged once: what stands for HᵀWH in the rounds, at a cost that does not depend on their number.

    HᵀWH  ≈  √D · Σ_l s_l |K_l|² · √D

D is the weight that falls on each pixel. The sum is a convolution within each of some overlapping cells, where s_l is
frame l's share of the weight there.
"""

import cv2
import numpy as np

from ..._runtime import memory
from ..._runtime.compilation import compiled
from ...motion.luminance import filled
from ...operators import Differences, Tiling, fft
from ...operators.filters import smooth
from .data_term import DataTerm

WIDEST_CELL, NARROWEST_CELL = 104, 40  # output pixels from one cell to the next
OVERLAP = 24  # the least; the inverse of a kernel reaches further than the kernel
# Within a kernel's reach of a denser pixel, and beyond the data, D is at least these shares of what it is nearby. Steps
# would otherwise grow without bound there.
BESIDE, BEYOND = 0.15, 0.7
START_BLUR = 0.8  # of the gaps between samples, which it closes
START_REACH = 0.1  # of the kernels' reach: a start that is a little soft leaves clipped streaks out


class Merged:
    """The density D, and each cell's spectrum.

    Attributes
    ----------
    mean : ndarray
        The frames' weighted mean over the scene, still blurred, with its holes filled.
    weight, density : (1 or channels, rows, columns) ndarray
        The weight on each pixel; and D, which is the same with a floor.
    spectra : (cells, rows, columns // 2 + 1) ndarray
        The share of each frequency's power that the frames pass.
    """

    def __init__(self, data: DataTerm) -> None:
        imaging, model = data.imaging, data.model
        self._gaps = model.scale * (1 if model.cfa is None else 2)
        overlap = max(OVERLAP, imaging.radius)
        wanted = max(np.clip(imaging.spacing, NARROWEST_CELL, WIDEST_CELL), 2 * imaging.radius)
        side = fft.fast_length(int(min(wanted, max(imaging.shape[1:]))) + overlap)
        self._tiling, centres = _overlapping_cells(imaging.shape[1:], side, overlap)
        self._counts = [len(starts) for starts in self._tiling.starts]
        self._roughness = (Differences.power(*fft.frequencies((side, side))) ** 2).astype(np.float32)
        self._optics = np.abs(fft.kernel_spectra(imaging.optics.astype(np.float32), (side, side))) ** 2

        # Kernels are short, so their power is summed on a coarser grid of frequencies.
        self._lags, shape = min(2 * imaging.radius, side // 2 - 1), (fft.fast_length(4 * imaging.radius + 2),) * 2
        points = centres + [part.start - imaging.margin for part in imaging.region]

        def power(frame: int) -> np.ndarray:
            if model.frames[frame].shake.still:
                return np.ones((1, shape[0], shape[1] // 2 + 1), np.float32)
            spectra = fft.kernel_spectra(model.shake_kernels(frame, points, imaging.radius), shape)
            return spectra.real**2 + spectra.imag**2

        self._powers = [power(view.frame) for view in imaging.views]
        self.mean = self._weighted_mean(data, self.reweigh(data))

    def reweigh(self, data: DataTerm) -> np.ndarray:
        """Take the data term's present weights. Returns their plain sum on each pixel."""
        imaging, model, margin = data.imaging, data.model, data.imaging.cells.margin
        planes = 1 if model.cfa is None else imaging.shape[0]
        total, sharp, own = (memory.zeros((planes, *imaging.cells.target.shape)) for _ in range(3))
        spectra, shares = np.zeros(1, np.float32), np.zeros(1, np.float32)
        for view, weights, power in zip(imaging.views, data.weights, self._powers, strict=True):
            own.fill(0)
            view.sensor.spread(weights, own)
            total += own
            share = self.by_cell(own[planes // 2]).reshape(-1, 1, 1)
            share += 1e-6 * share.max() + 1e-20
            spectra, shares = spectra + share * power, shares + share
            sharp += np.multiply(own, power.mean(), out=own)
        spectra = spectra / shares
        lags = fft.central_lags(fft.irfft2(spectra.astype(np.complex64)), self._lags)
        # A cell's window blurs its spectrum, and fills in the zeros that a kernel has.
        taper = 1 - np.abs(np.arange(-self._lags, self._lags + 1, dtype=np.float32)) / (2 * len(self._optics))
        self.spectra = fft.kernel_spectra(lags * np.outer(taper, taper), self._tiling.tile_shape).real.clip(0)
        self.spectra *= self._optics

        # Where a sharp frame has more than its share of the cell, the curvature is higher than the spectrum says.
        total, sharp = (np.pad(each, [(0, 0), (margin, margin), (margin, margin)]) for each in (total, sharp))
        spread = model.scale * model.usual_extent / 2
        sigma = np.hypot(self._gaps if self._gaps > 1 else 0.5, spread)
        self.weight = smooth(np.maximum(total, sharp / self.by_pixel(spectra.mean(axis=(1, 2)))), sigma)
        self._extend(data)
        reach = np.ones((2 * int(model.reach) + 1,) * 2, np.uint8)
        nearby = smooth(np.array([cv2.dilate(plane, reach) for plane in self.weight]), 1 + model.reach / 4)
        self.density = np.maximum(self.weight, np.float32(BESIDE) * nearby + np.float32(1e-4 * nearby.max() + 1e-12))
        self._whitening = 1 / np.sqrt(self.density)
        return total

    def by_cell(self, plane: np.ndarray) -> np.ndarray:
        """The mean of a map over the scene in each cell."""
        return cv2.resize(plane[::2, ::2], self._counts[::-1], interpolation=cv2.INTER_AREA)

    def by_pixel(self, values: np.ndarray) -> np.ndarray:
        """A map over the scene from a value for each cell."""
        return cv2.resize(values.astype(np.float32).reshape(self._counts), self._tiling.shape[::-1])

    def solved(self, downhill: np.ndarray, penalty: np.ndarray, curvature: float) -> np.ndarray:
        """The step d with (HᵀWH + ρ + μ Δ²) d ≈ `downhill`, from each cell's `penalty` ρ / D, and `curvature` μ / ρ."""
        spectra = fft.rfft2(
            np.multiply(downhill, self._whitening, out=memory.empty(downhill.shape)), tiling=self._tiling
        )
        _divide(spectra.view(np.float32), self.spectra, penalty, 1 + np.float32(curvature) * self._roughness)
        step = fft.irfft2(spectra, tiling=self._tiling)
        return np.multiply(step, self._whitening, out=step)

    def _extend(self, data: DataTerm) -> None:
        """Beyond the region and the picture, the weight goes on as at their edge."""
        imaging, edge = data.imaging, data.imaging.margin + self._gaps
        unseen = [
            (max(0, -part.start) + edge, max(0, part.stop - length) + edge)
            for part, length in zip(imaging.region, data.model.output_size, strict=True)
        ]
        (top, bottom), (left, right) = unseen
        if (seen := self.weight[:, top:-bottom, left:-right]).size:
            np.maximum(self.weight, np.pad(np.float32(BEYOND) * seen, [(0, 0), *unseen], "edge"), out=self.weight)

    def _weighted_mean(self, data: DataTerm, weight: np.ndarray) -> np.ndarray:
        imaging, margin = data.imaging, data.imaging.cells.margin
        total = memory.zeros((imaging.shape[0], *imaging.cells.target.shape))
        for view, samples, weights in zip(imaging.views, data.samples, data.weights, strict=True):
            view.sensor.adjoint(np.multiply(samples.light, weights, out=memory.empty(samples.light.shape)), total)
        sigma = START_BLUR * (self._gaps - 0.7) + START_REACH * data.model.reach
        total, weight = (
            smooth(np.pad(total, [(0, 0), (margin, margin), (margin, margin)]), sigma),
            smooth(weight, sigma),
        )
        seen = weight > 1e-5 * weight.mean(axis=(1, 2), keepdims=True)
        return filled(np.divide(total, weight, out=np.full_like(total, np.nan), where=seen))


def _overlapping_cells(shape: tuple[int, ...], side: int, overlap: int) -> tuple[Tiling, np.ndarray]:
    """Windows whose squares add up to 1, and the (cells, 2) centres."""
    starts, windows, centres, half = [], [], [], overlap // 2
    for length in shape:
        count = max(1, -(-(length - overlap) // (side - overlap)))
        borders = np.r_[-np.inf, np.linspace(half, length - half, count + 1)[1:-1].round(), np.inf][:, None]
        first = np.maximum(borders[:-1] - half, 0).astype(int)
        entered, left = (
            np.sin(np.pi / 4 * np.clip((first + np.arange(side) + 0.5 - edge) / half + 1, 0, 2)) ** 2
            for edge in (borders[:-1], borders[1:])
        )
        starts.append(first.ravel())
        windows.append(np.sqrt((entered - left).clip(0)).astype(np.float32))
        centres.append((np.arange(count) + 0.5) * length / count)
    tiling = Tiling((shape[0], shape[1]), (starts[0], starts[1]), (windows[0], windows[1]))
    return tiling, np.stack(np.meshgrid(*centres, indexing="ij"), axis=-1).reshape(-1, 2)


@compiled
def _divide(parts: np.ndarray, spectra: np.ndarray, penalties: np.ndarray, prior: np.ndarray) -> None:
    """The real and imaginary parts of (channels, cells) spectra, over `spectra` + `penalties` × `prior`."""
    inverse = np.empty(2 * prior.size, np.float32)
    for cell in range(len(spectra)):
        passed, stiffness = spectra[cell].ravel(), prior.ravel()
        for i in range(len(passed)):
            inverse[2 * i] = inverse[2 * i + 1] = np.float32(1) / (passed[i] + penalties[cell] * stiffness[i])
        for channel in range(len(parts)):
            values = parts[channel, cell].reshape(-1)
            for i in range(len(values)):
                values[i] *= inverse[i]
