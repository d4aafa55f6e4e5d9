"""The data term of the non-blind step over one region: Σ_l ‖y_l − H_l x‖², each sample weighted by its precision."""

from copy import copy
from itertools import accumulate, pairwise

import numpy as np

from ..._runtime import memory
from ..._runtime.compilation import compiled
from ..._runtime.threads import parallel_map
from ...burst import Burst
from ...model.imaging import Imaging, View
from ...model.parameters import BRACKET_STOPS, Parameters
from ...operators import fft
from ...operators.filters import dilated, smooth
from .aliasing import finest_detail, may_alias

MOST_LEAD = 4  # of a bracket's bright frame over the reference. Weights that leap further ring at strong edges.
LEVEL_BLUR = 3.0  # pixels over which light is averaged to set shot noise; rougher weights slow the solver


class DataTerm:
    """The samples of all used frames that fall in a region of the scene, and the operator that predicts them.

    Every array over the samples is one vector, frame after frame. `by_frame` shows it as pictures.

    Attributes
    ----------
    light : ndarray
        What was recorded.
    precision : ndarray
        One over the sensor's noise variance; 0 for samples that are masked or lie outside the region.
    clipped : ndarray
        Indices of the samples that only say "at least this bright".
    """

    def __init__(self, burst: Burst, model: Parameters, region: tuple[slice, slice] | None = None) -> None:
        self.model, self.imaging = model, Imaging(model, model.used, region)
        planes = model.channels if model.cfa is None else 1
        self._bounds = [0, *accumulate(planes * view.inside.size for view in self.imaging.views)]
        self.light, self.precision, clipped = self.blank(), self.blank(), self.blank(bool)
        parts = map(self.by_frame, (self.light, self.precision, clipped))
        parallel_map(lambda each: _read_samples(burst, model, *each), zip(self.imaging.views, *parts, strict=True))
        self.clipped = np.flatnonzero(clipped)

    def __len__(self) -> int:
        return len(self.imaging.views)

    def moved(self, model: Parameters) -> "DataTerm":
        """The same samples of the whole picture, under a model with slightly other motion or flow."""
        other = copy(self)
        other.model, other.imaging = model, self.imaging.moved(model)
        return other

    def blank(self, dtype: type = np.float32) -> np.ndarray:
        """Room for a value of each sample."""
        return memory.empty((self._bounds[-1],), dtype)

    def by_frame(self, samples: np.ndarray) -> list[np.ndarray]:
        """Each frame's part of a vector, as a (channels or 1, h, w) view."""
        parts = zip(pairwise(self._bounds), self.imaging.views, strict=True)
        return [samples[start:stop].reshape(-1, *view.inside.shape) for (start, stop), view in parts]

    def clipped_mask(self) -> np.ndarray:
        mask = memory.zeros(self.light.shape, bool)
        mask[self.clipped] = True
        return mask

    def predict(self, scene: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """H x"""
        samples = self.blank() if out is None else out
        self.imaging(scene, self.by_frame(samples))
        return samples

    def backproject(self, samples: np.ndarray) -> np.ndarray:
        """Hᵀ y"""
        return self.imaging.adjoint(self.by_frame(samples))

    def spectrum(self, weights: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        """The mean power that the frames' blurs pass at each frequency of a plane of `shape`."""
        imaging = self.imaging
        shares = np.array([each[:, ::4].mean() for each in self.by_frame(weights)]) + 1e-30
        shares *= [view.sensor.gain**2 for view in imaging.views]
        power = sum(
            shares[members].sum() / shares.sum() * np.mean(np.abs(blur.transfer) ** 2, axis=0)
            for blur, members in imaging.blurs.items()
        )
        # The cells are smaller than the plane; their autocorrelation carries over.
        radius = (min(*imaging.cells.tile_shape, *shape) - 1) // 2
        lags = fft.central_lags(fft.irfft2((power / imaging.prefilter**2).astype(np.complex64)), radius)
        taper = np.cos(np.arange(-radius, radius + 1, dtype=np.float32) * np.pi / 2 / (radius + 1))
        return fft.kernel_spectra(lags * np.outer(taper, taper), shape).real.clip(0)


def local_level(light: np.ndarray, cfa: np.ndarray | None) -> np.ndarray:
    """The mean of the samples around each of a frame's, or of those at its own site of a mosaic; never below 0."""
    if cfa is None:
        level = smooth(light, LEVEL_BLUR)
    else:
        level, (down, across) = np.empty_like(light), cfa.shape
        for row, column in np.ndindex(min(down, light.shape[1]), min(across, light.shape[2])):
            site = np.s_[:, row::down, column::across]
            level[site] = smooth(np.ascontiguousarray(light[site]), max(1, LEVEL_BLUR / down))
    return np.maximum(level, 0, out=level)


@compiled
def _set_precision(
    precision: np.ndarray, valid: np.ndarray, level: np.ndarray, detail: np.ndarray, law: tuple[np.float32, ...]
) -> None:
    """1 / variance, where the variance is the sensor's, and a share of the detail that exceeds it."""
    shot, read, aliasing = law
    for channel, row in np.ndindex(precision.shape[:2]):
        out, usable, levels, details = precision[channel, row], valid[row], level[channel, row], detail[channel, row]
        for i in range(len(out)):
            variance = shot * levels[i] + read
            out[i] = np.float32(usable[i]) / (variance + aliasing * max(details[i] - variance, np.float32(0)))


def _read_samples(
    burst: Burst, model: Parameters, view: View, light: np.ndarray, precision: np.ndarray, clipped: np.ndarray
) -> None:
    frame = model.frames[view.frame]
    light[...], clipped[...] = model.response.read(burst, view.frame, view.rows, view.columns)
    valid = view.inside & frame.unmasked(view.rows, view.columns) & ~model.covered(view.rows, view.columns)
    if (mask := burst.valid[view.frame]) is not None:
        valid &= mask[view.rows, view.columns]
    level, aliasing = local_level(light, model.cfa), model.aliasing and model.aliasing * may_alias(model, view.frame)
    detail = finest_detail(light, model.cfa) if aliasing else level
    shot, read = frame.shot, frame.read
    if frame.gain > 2**BRACKET_STOPS and model.reference is not None:
        first = model.frames[model.reference]
        shot, read = max(shot, first.shot * frame.gain / MOST_LEAD), max(read, first.read * frame.gain**2 / MOST_LEAD)
    _set_precision(precision, valid, level, detail, tuple(map(np.float32, (shot, read, aliasing))))
    # Light above white shows only in darker frames, or as streaks. Without those, freedom there would be spent on dots.
    darkest = frame.gain < 1.2 * model.gain[model.used].min()
    clipped &= valid & (not (darkest and model.shake_extents[view.frame] < 1))
    if frame.gain > 2**BRACKET_STOPS:  # such a frame would hold x at its own clipping level, by its great weight
        precision *= ~dilated(clipped.max(axis=0), 1)
    if frame.offset:
        light -= frame.offset
