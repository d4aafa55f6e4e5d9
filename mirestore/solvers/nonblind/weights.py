"""The weight W of every sample. Noise, masks, clipping and whatever the model fails to explain all meet here.

    weight = usable × robust weight / (noise + aliasing)

The robust weight is the paper's λ_l, let vary within a frame. It starts as the frame's `weight_prior`, and then falls
by as much as a sample's surroundings miss the estimate. Only the low frequencies of the residual count. Every frame
sees those, so no frame can hide a misfit there by drawing x to itself; and aliasing is not held against it.
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np

from ..._runtime.compilation import compiled
from ...model.imaging import View
from ...model.parameters import Parameters
from ...motion.robust import GROSS_ERROR, SLIP, robust_weight
from ...operators.filters import dilated, slopes, smooth
from ...operators.warp import rescaling

LEAST_SLIP, MOST_SLIP = 0.02, 0.32  # pixels; `SLIP` is added for each pixel of shake
RECOVERY = 3.0  # a robust weight may rise to this many times its prior: a majority must not erase what it lacks
LEAST_PRIOR = 1e-4  # a frame that disagrees still fills what no other frame sees
CLEAR_SHAKE = 6.0  # input pixels of shake, from which the reference's misfit is as much its own as any frame's
LONG_BLUR = 10.0  # output pixels of shake, from which a residual says less of a sample than of the rest of its kernel
HALVED_NOISE = (70 / 256) ** 2  # what `cv2.pyrDown` leaves of the variance of white noise
EVENING = 0.2  # the power in `evening`


class Samples(NamedTuple):
    """One frame's samples of a region, as (channels or 1, h, w) arrays or as (h, w) maps.

    Attributes
    ----------
    light : ndarray
        Without the frame's offset.
    clipped : ndarray
        Flat indices of the samples that only say "at least this bright".
    precision : ndarray
        One over the variance of noise and aliasing; 0 where a sample is not usable.
    evening : ndarray
        A factor that all frames have in common. See `evening`.
    """

    light: np.ndarray
    clipped: np.ndarray
    precision: np.ndarray
    evening: np.ndarray


def weighed(model: Parameters, view: View, light: np.ndarray, clipped: np.ndarray, usable: np.ndarray) -> Samples:
    """The samples with their precision, from their light and the masks of those that are clipped and usable."""
    frame, grey = model.frames[view.frame], reduce(np.add, light) / len(light) if len(light) > 1 else light[0]

    def laws(level: np.ndarray) -> np.ndarray:
        # Below one photon, the level is itself mostly noise. Weights that followed it would lose light.
        level = np.maximum(level / frame.gain, 0) + frame.shot / frame.gain
        return np.array([model.variance(view.frame, level) * frame.gain**2, evening(model, level)], np.float32)

    variance, common = _of_local_level(grey, model.cfa, laws)
    if model.aliasing and may_alias(model, view.frame):
        # White noise has a finest detail of about half its variance. Only what exceeds twice that is the scene's.
        chance = np.float32(model.noise_profile.finest / (model.channels if model.cfa is None else 1))
        variance += _aliasing(model, view) * (finest_detail(grey, model.cfa) - chance * variance).clip(0)
    precision = np.divide(usable, variance, out=variance)

    if not clipped.any():
        return Samples(light, np.empty(0, np.intp), precision, common)
    # What a frame clips, a darker one shows. Its weight fades before that, or the picture would have a seam there.
    darkness = float(model.gain[model.used].min() / frame.gain)
    near = smooth(dilated(clipped.max(axis=0), 3).astype(np.float32), 1)
    precision *= np.maximum(1 - np.float32(1 - darkness**6) * near, np.float32(1e-6))
    # Light above white shows only in darker frames, or as streaks. Without those, freedom there would be spent on dots.
    bounds = darkness < 0.8 or model.shake_extents[view.frame] >= 1
    return Samples(light, np.flatnonzero(clipped & bounds), precision, common)


def sample_weights(model: Parameters, view: View, samples: Samples, residual: np.ndarray | None = None) -> np.ndarray:
    """The (h, w) weights, before any estimate or from the `residual` of one."""
    weights = samples.precision * samples.evening
    # A reference at rest is right by definition. A shaken one can be misread like any frame.
    is_kept = view.frame == model.reference and model.keep == "reference"
    doubt = min(1, float(model.shake_extents[view.frame]) / CLEAR_SHAKE) if is_kept else 1
    if (robust := robust_weights(model, view, samples, residual if doubt else None, doubt)) is not None:
        # Enlarging has frequencies that few frames see, where even a slight weight would outweigh the prior.
        weights *= robust if model.scale == 1 else np.square(robust)
    return weights


def robust_weights(
    model: Parameters, view: View, samples: Samples, residual: np.ndarray | None, doubt: float = 1
) -> np.ndarray | None:
    """From 0 to 1; None for 1 everywhere."""
    prior, extent = model.frames[view.frame].weight_prior, model.usual_extent
    start = None if prior is None else np.maximum(prior.over(view.rows, view.columns), LEAST_PRIOR)
    power = doubt / (1 + (model.scale * extent / LONG_BLUR) ** 2)
    if residual is None or len(model.used) == 1:
        return start
    correlation = max(1.0, model.noise_profile.passed(1))
    limit = np.float32(GROSS_ERROR * correlation**0.5)
    slip = min(MOST_SLIP, LEAST_SLIP + SLIP * extent)
    steepness = smooth(np.square(slopes(cv2.pyrDown(samples.light[len(samples.light) // 2]))).sum(axis=0), 1)
    slipped = cv2.resize(steepness * np.float32(slip**2 / 4), residual.shape[:0:-1])
    errors, own = _bounded_errors(residual, samples.precision, slipped, limit, np.float32(power))
    robust = robust_weight(_low_misfit(errors) / correlation) ** power
    own *= cv2.resize(robust, None, fx=2, fy=2)[: len(own), : own.shape[1]]
    return own if start is None else np.minimum(own, start * RECOVERY, out=own)


def evening(model: Parameters, level: np.ndarray) -> np.ndarray:
    """A power of the usual frame's variance at some light. All weights are multiplied by it, to narrow their range.

    The merged frames stand for the data term only as far as weights change little within a kernel. The prior is told
    the true variance, so hardly anything is lost.
    """
    return model.variance(model.typical_frame, level) ** np.float32(EVENING)


def _low_misfit(errors: np.ndarray) -> np.ndarray:
    """The local low-frequency energy of (planes, h, w) errors, at half the resolution: 1 for unit white noise."""
    energy = reduce(np.add, (np.square(cv2.pyrDown(plane)) for plane in errors))
    # Averaging the roots keeps a misfit from spreading.
    return 1.2 / (len(errors) * HALVED_NOISE) * smooth(np.sqrt(energy), 0.8) ** 2


def may_alias(model: Parameters, frame: int) -> bool:
    """Whether H may mispredict a frame's finest detail. At scale 1, x is one still frame's own view, if there is any.

    It cannot hold the detail that a sharp lens folds into the others. Without an allowance for that, merging sharp
    frames leaves halos and is worse than taking one of them.
    """
    if model.scale > 1 or model.cfa is not None:  # in a moving scene it is mostly the flow's error
        return frame != model.reference or not model.has_moving_scene
    return frame != model.still_frame


def _aliasing(model: Parameters, view: View) -> np.ndarray | np.float32:
    """The model's, wherever the frame that it protects is the one to be believed."""
    if model.still_frame is None or (prior := model.frames[model.still_frame].weight_prior) is None:
        return np.float32(model.aliasing)
    motion = np.linalg.inv(model.frames[model.still_frame].motion) @ model.frames[view.frame].motion
    trust = prior.on_grid(motion @ rescaling(1, (view.rows.start, view.columns.start)), view.inside.shape)
    return np.float32(model.aliasing) * trust**2


def finest_detail(grey: np.ndarray, cfa: np.ndarray | None) -> np.ndarray:
    """The local energy near the sampling limit, among samples of one colour: that of fourth differences."""
    energy = np.zeros_like(grey)
    for axis, period in enumerate((1, 1) if cfa is None else cfa.shape):
        taps = np.zeros(4 * period + 1, np.float32)
        taps[::period] = np.array([1, -4, 6, -4, 1]) / 16
        cv2.accumulateSquare(cv2.filter2D(grey, -1, np.expand_dims(taps, 1 - axis)), energy)
    return cv2.GaussianBlur(energy, (5, 5), 0.7, energy)


def _of_local_level(light: np.ndarray, cfa: np.ndarray | None, laws: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Functions of the mean around each sample, among those of its own site of a mosaic. They are smooth."""
    period, results = (1, 1) if cfa is None else cfa.shape, np.empty((2, *light.shape), np.float32)
    for row, column in np.ndindex(min(period[0], len(light)), min(period[1], light.shape[1])):
        site = np.s_[row :: period[0], column :: period[1]]
        plane, step = np.ascontiguousarray(light[site]), 4 if cfa is None else 2
        coarse = cv2.resize(plane, [-(-length // step) for length in plane.shape[::-1]], interpolation=cv2.INTER_AREA)
        for result, values in zip(results, laws(smooth(coarse, 1)), strict=True):
            result[site] = cv2.resize(values, plane.shape[::-1])
    return results


@compiled
def _bounded_errors(
    residual: np.ndarray, precision: np.ndarray, slipped: np.ndarray, limit: np.float32, power: np.float32
) -> tuple[np.ndarray, np.ndarray]:
    """A frame's errors in standard deviations, up to `limit`; and the weight that each pixel keeps beyond it."""
    errors, own = np.empty_like(residual), np.zeros(residual.shape[1:], np.float32)
    for row in range(len(own)):
        excess, scales = own[row], np.sqrt(precision[row] / (np.float32(1) + precision[row] * slipped[row]))
        for channel in range(len(residual)):
            out, misses = errors[channel, row], residual[channel, row]
            for i in range(len(out)):
                error = misses[i] * scales[i]
                out[i] = min(max(error, -limit), limit)
                excess[i] += error * error
        gross = np.float32(len(residual)) * limit * limit
        for i in range(len(excess)):
            excess[i] = (gross / excess[i]) ** power if excess[i] > gross else 1
    return errors, own
