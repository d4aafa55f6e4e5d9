"""The data term of the non-blind step over one region: Σ_l ‖y_l − H_l x‖², each sample weighted by its precision."""

from copy import copy
from itertools import accumulate, pairwise

import cv2
import numpy as np

from ..._runtime import memory
from ...burst import Burst
from ...model.forward import ForwardModel
from ...model.imaging import Imaging, View
from ...operators import fft
from ...operators.warp import rescaling
from .aliasing import add_aliasing, finest_detail, may_alias

MANY_FRAMES = 8  # shaken ones, from which rough evidence leaves some out
ROUGH_FRAMES = 3  # the fewest that it keeps at scale 1
LEVEL_BLUR = 3.0  # pixels over which light is averaged to set shot noise; rougher weights slow the solver
DARKEST = 0.025  # of the scene's brightness: no sample counts as darker, since errors of the model reach there too
WIDE_BLUR = 2.0  # pixels from which a Gaussian is faster at half the resolution
STRAIN_ERROR = 2.0  # variance for each unit of squared strain and of detail


class DataTerm:
    """The samples of all used frames that fall in a region of the scene, and the operator that predicts them.

    Every array over the samples is one vector, frame after frame. `by_frame` shows it as pictures.

    Attributes
    ----------
    light : ndarray
        What was recorded.
    precision : ndarray
        One over the noise variance; 0 for samples that are masked or lie outside the region.
    clipped : ndarray
        Indices of the samples that only say "at least this bright".
    """

    def __init__(self, burst: Burst, model: ForwardModel, region: tuple[slice, slice]) -> None:
        self.model, self.imaging = model, Imaging(model, model.used, region)
        self.light, self.precision, clipped = self.blank(), self.blank(), self.blank(bool)
        for view, *parts in zip(
            self.imaging.views, *map(self.by_frame, (self.light, self.precision, clipped)), strict=True
        ):
            _read_samples(burst, model, view, *parts)
        self.clipped = np.flatnonzero(clipped)

    def __len__(self) -> int:
        return len(self.imaging.views)

    def blank(self, dtype: type = np.float32) -> np.ndarray:
        """Room for a value of each sample."""
        return memory.empty((self._bounds()[-1],), dtype)

    def by_frame(self, samples: np.ndarray) -> list[np.ndarray]:
        """Each frame's part of a vector, as a (channels or 1, h, w) view."""
        parts = zip(pairwise(self._bounds()), self.imaging.views, strict=True)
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

    def rough(self) -> "DataTerm":
        """A quicker stand-in for early rounds: with wider cells, and a few shaken frames weighted as all of them."""
        if not self.model.reach:
            return self
        other, chosen = copy(self), self._representatives()
        other.imaging = self.imaging.rough(chosen)
        if len(chosen) < len(self):
            other.light, other.precision, clipped = (
                np.concatenate(
                    [self.by_frame(samples)[index].ravel() for index in chosen], out=other.blank(samples.dtype.type)
                )
                for samples in (self.light, self.precision, self.clipped_mask())
            )
            other.precision *= len(self) / len(chosen)
            other.clipped = np.flatnonzero(clipped)
        return other

    def _representatives(self) -> list[int]:
        if len(self.imaging.blurs) >= MANY_FRAMES:
            # Frames that differ in what they see or clip cannot stand for each other.
            shares = [
                np.count_nonzero(each) / each.size
                for each in self.by_frame((self.precision > 0) & ~self.clipped_mask())
            ]
            if min(shares) > 0.7 * max(shares):
                enough = max(ROUGH_FRAMES + self.model.scale - 1, len(self) // 3)
                return np.linspace(0, len(self) - 1, enough).round().astype(int).tolist()
        return list(range(len(self)))

    def _bounds(self) -> list[int]:
        planes = self.model.channels if self.model.cfa is None else 1
        return [0, *accumulate(planes * view.inside.size for view in self.imaging.views)]

    def spectrum(self, shape: tuple[int, int]) -> np.ndarray:
        """The mean power that the frames' blurs pass at each frequency of a plane of `shape`."""
        imaging = self.imaging
        shares = np.array([each[:, ::4].mean() for each in self.by_frame(self.precision)]) + 1e-30
        shares *= [view.sensor.gain**2 for view in imaging.views]
        power = sum(
            shares[members].sum() / shares.sum() * np.mean(np.abs(blur.transfer) ** 2, axis=0)
            for blur, members in imaging.blurs.items()
        )
        # The cells are smaller than the plane; their autocorrelation carries over.
        reach = (min(*imaging.cells.tile_shape, *shape) - 1) // 2
        lags = fft.central_lags(fft.irfft2((power / imaging.prefilter**2).astype(np.complex64)), reach)
        taper = np.cos(np.arange(-reach, reach + 1, dtype=np.float32) * np.pi / 2 / (reach + 1))
        return fft.kernel_spectra(lags * np.outer(taper, taper), shape).real.clip(0)


def smooth(planes: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur of each of (planes, rows, columns)."""
    result = memory.empty(planes.shape, planes.dtype)
    for plane, out in zip(planes, result, strict=True):
        if sigma < WIDE_BLUR:
            cv2.GaussianBlur(plane, (2 * int(np.ceil(2.5 * sigma)) + 1,) * 2, sigma, out)
        else:  # each step of the pyramid adds a variance of 1
            cv2.pyrUp(smooth(cv2.pyrDown(plane)[None], np.sqrt(sigma**2 - 2) / 2)[0], out, plane.shape[::-1])
    return result


def local_level(light: np.ndarray, view: View) -> np.ndarray:
    """The mean of the samples of its own colour around each of a frame's, and never below 0."""
    if (colours := view.sensor.colours) is None:
        level = smooth(light, LEVEL_BLUR)
    else:
        masks = (colours == np.arange(3)[:, None, None]).astype(np.float32)
        level = smooth(masks * light, LEVEL_BLUR) / smooth(masks, LEVEL_BLUR).clip(1e-6)
        level = np.take_along_axis(level, colours[None], axis=0)
    return level.clip(0, out=level)


def _read_samples(
    burst: Burst, model: ForwardModel, view: View, light: np.ndarray, precision: np.ndarray, clipped: np.ndarray
) -> None:
    frame = model.frames[view.frame]
    light[...], clipped[...] = model.response.read(burst, view.frame, view.rows, view.columns)
    valid = view.inside & frame.validity(view.rows, view.columns)
    if (mask := burst.valid[view.frame]) is not None:
        valid &= mask[view.rows, view.columns]
    level = local_level(light, view)
    variance = np.multiply(level, frame.shot, out=precision)
    variance += frame.shot * DARKEST * model.brightness * frame.gain + frame.read
    if model.aliasing and may_alias(model, view.frame):
        add_aliasing(variance, finest_detail(light), model.aliasing)
    if frame.flow is not None and min(valid.shape) > 1:
        # Where the flow tears or stretches, a sample may be out of place, and is as uncertain as it is detailed.
        flow = frame.flow.on_grid(rescaling(1, (view.rows.start, view.columns.start)), valid.shape)
        strain = np.sum(np.square(np.gradient(flow, axis=(0, 1))), axis=(0, 3))
        detail = light - (smooth(light, 1.0) if model.cfa is None else level)
        variance += STRAIN_ERROR * strain * smooth(detail**2, 1.0)
    np.divide(valid.astype(np.float32), variance, out=precision)
    clipped &= valid
