"""The data term of the non-blind step over one region: Σ_l ‖y_l − H_l x‖², each sample weighted by its precision."""

from copy import copy
from dataclasses import dataclass, replace

import cv2
import numpy as np

from ..burst import Burst
from ..imaging import Imaging, View
from ..model import ForwardModel
from ..operators import fft
from ..operators.warp import rescaling

MANY_FRAMES = 8  # shaken ones, from which rough evidence leaves some out
ROUGH_FRAMES = 3  # the fewest that it keeps at scale 1
LEVEL_BLUR = 3.0  # pixels over which light is averaged to set shot noise; rougher weights slow the solver
DARKEST = 0.025  # of the scene's brightness: no sample counts as darker, since errors of the model reach there too
STRAIN_ERROR = 2.0  # variance for each unit of squared strain and of detail
MISFIT_BLUR = 1.5  # pixels
MISFIT_TOLERANCE = 5.0  # samples whose surroundings miss by more than this many variances count for less


@dataclass(eq=False)
class Samples:
    """One frame's part of the evidence. All arrays are (channels or 1, h, w).

    Attributes
    ----------
    light : ndarray
        What was recorded.
    level : ndarray
        The local mean of the light.
    precision : ndarray
        One over the noise variance; 0 for samples that are masked or lie outside the region.
    weight : ndarray
        The precision, less where the model does not fit.
    clipped : ndarray
        Flat indices of the samples that only say "at least this bright".
    """

    light: np.ndarray
    level: np.ndarray
    precision: np.ndarray
    weight: np.ndarray
    clipped: np.ndarray

    def active_weight(self, residual: np.ndarray) -> np.ndarray:
        """The weight, but 0 for the clipped samples that the estimate is bright enough for."""
        if not len(self.clipped):
            return self.weight
        weight = self.weight.copy()
        weight.flat[self.clipped[residual.flat[self.clipped] < 0]] = 0
        return weight

    def distrust_misfits(self, residual: np.ndarray) -> None:
        """Take the local misfit for the variance wherever it far exceeds the noise."""
        self.weight = self.precision
        misfit = (self.active_weight(residual) * residual * residual).mean(axis=0, keepdims=True)
        self.weight = self.precision / np.maximum(1, smooth(misfit, MISFIT_BLUR) / MISFIT_TOLERANCE)


class Evidence:
    """The samples of all used frames that fall in a region of the scene, and the operator that predicts them."""

    def __init__(self, burst: Burst, model: ForwardModel, region: tuple[slice, slice]) -> None:
        self.model, self.imaging = model, Imaging(model, model.used, region)
        self.frames = [_samples(burst, model, view) for view in self.imaging.views]

    def rough(self) -> "Evidence":
        """A quicker stand-in for early rounds: with wider cells, and a few shaken frames weighted as all of them."""
        if not self.model.reach:
            return self
        chosen = list(range(len(self.frames)))
        enough = max(ROUGH_FRAMES + self.model.scale - 1, len(chosen) // 3)
        # Frames that differ in what they see or clip cannot stand for each other.
        weights = np.array(
            [np.mean(frame.weight > 0) - len(frame.clipped) / frame.weight.size for frame in self.frames]
        )
        if len(self.imaging.blurs) >= MANY_FRAMES and weights.min() > 0.7 * weights.max():
            chosen = np.linspace(0, len(chosen) - 1, enough).round().astype(int).tolist()
        other, factor = copy(self), len(self.frames) / len(chosen)
        other.imaging = self.imaging.rough(chosen)
        other.frames = [replace(self.frames[index], weight=factor * self.frames[index].weight) for index in chosen]
        return other

    def residuals(self, scene: np.ndarray) -> list[np.ndarray]:
        return [frame.light - predicted for frame, predicted in zip(self.frames, self.imaging(scene), strict=True)]

    def spectrum(self, shape: tuple[int, int]) -> np.ndarray:
        """The mean power that the frames' blurs pass at each frequency of a plane of `shape`."""
        imaging = self.imaging
        shares = np.array([frame.weight.mean() for frame in self.frames]) + 1e-30
        shares *= [view.gain**2 for view in imaging.views]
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
    side = 2 * int(np.ceil(2.5 * sigma)) + 1
    return np.array([cv2.GaussianBlur(plane, (side, side), sigma) for plane in planes])


def _samples(burst: Burst, model: ForwardModel, view: View) -> Samples:
    frame = model.frames[view.frame]
    light, clipped = model.response.read(burst, view.frame, view.rows, view.columns)
    valid = view.inside & frame.validity(view.rows, view.columns)
    if (colours := view.sensor.colours) is None:
        level = smooth(light, LEVEL_BLUR)
    else:
        masks = (colours == np.arange(3)[:, None, None]).astype(np.float32)
        level = smooth(masks * light, LEVEL_BLUR) / smooth(masks, LEVEL_BLUR).clip(1e-6)
        level = np.take_along_axis(level, colours[None], axis=0)
    if (mask := burst.valid[view.frame]) is not None:
        valid &= mask[view.rows, view.columns]
    np.maximum(level, 0, out=level)
    variance = frame.shot * (level + DARKEST * model.brightness * frame.gain) + frame.read
    if frame.flow is not None and min(valid.shape) > 1:
        # Where the flow tears or stretches, a sample may be out of place, and is as uncertain as it is detailed.
        flow = frame.flow.on_grid(rescaling(1, (view.rows.start, view.columns.start)), valid.shape)
        strain = np.sum(np.square(np.gradient(flow, axis=(0, 1))), axis=(0, 3))
        detail = light - (smooth(light, 1.0) if colours is None else level)
        variance += STRAIN_ERROR * strain * smooth(detail**2, 1.0)
    precision = valid / variance
    return Samples(light, level, precision, precision, np.flatnonzero(clipped & valid))
