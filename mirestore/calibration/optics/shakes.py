"""The shakes of a burst: which to seek, and how far to believe those that were found."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from ..._runtime.progress import Advance
from ..._runtime.threads import parallel_map
from ...model.forward import ForwardModel
from ...motion.luminance import Luminance
from ...motion.squares import SIDE, Squares, colour_sites
from ...motion.texture import textured_squares
from ...operators import Shake
from ...operators.filters import block_means
from ...solvers.blind import pyramid
from ...solvers.blind._gradients import BLOCK
from ...solvers.blind.problem import FreeParameters
from ..evidence import belief, held_out_gain
from ..noise.differences import frame_pairs, measured_frames
from ..noise.measurement import Measurement, noise_of_pairs
from .single_image import common_shake
from .spectra import CHANCE_DEFICIT, Spectra

SHAKEN = 0.7  # a power deficit of a half. Steady frames stay under 0.6, and a shake of two pixels gives over 0.9.
STEADY = 0.25  # below this deficit, not even a noisy burst hides a shake
SLIGHT_SHIFT = 2.0  # input pixels, which need no coarse level
SLIGHTEST_EXTENT = 0.25  # input pixels; the frames of a steady burst are fitted about so much
# The held-out gains at which half of a shake is taken. Both are small, since noise is most of a pair's misfit.
SPECTRAL_GAIN, FITTED_GAIN = 0.01, 0.04
HEAD_START = 0.03  # of fitted shakes, as they are judged against the best of three rivals; twice that if enlarging
DOUBT = 0.3  # of that gain, where pairs differ by nothing like noise under the fitted shakes


def with_shakes(
    luminance: Luminance, model: ForwardModel, free: FreeParameters, spectra: Spectra, advance: Advance
) -> tuple[Measurement, FreeParameters]:
    """The model with its shakes, its exact motion and a rough noise; and what later stages may still change."""
    free, long = _free_shakes(model, free, spectra)
    if free.longest_shift and not long and not model.reach and (panned := common_shake(luminance, model, free)):
        model, free = panned, replace(free, longest_shift=0)
    held = replace(free, longest_shift=0)
    unshaken = pyramid.search(luminance, model, held, lambda share: None)
    if not free.longest_shift:
        return _refined(luminance, unshaken, held), held

    spectral, own = _with_spectral_shakes(unshaken, spectra), 0.0
    searched = _searched(luminance, unshaken, free, spectra, advance) if long else unshaken
    if not searched and model.scale > 1:  # a shake too slight for the coarse levels still matters here
        searched, long, free = unshaken, False, replace(free, longest_shift=min(free.longest_shift, SLIGHT_SHIFT))
    if searched:
        measured = _refined(luminance, searched, free)
        model, doubt = measured.model, long * (1 - measured.purity) ** 3
        if model.shake_extents.max() < SLIGHTEST_EXTENT:
            return measured._replace(model=model.at_rest()), held
        head_start = HEAD_START * (1 if long else min(model.scale, 2) * _variety(model)) - DOUBT * doubt
        gain = _gain(luminance, model, [spectral, unshaken.at_rest()])
        own = (1 - spectra.defocus) * belief(gain + head_start, FITTED_GAIN)
        if own == 1:
            return measured, free
    with_them, without = _misfits(luminance, [spectral, unshaken.at_rest()])
    shown = (1 - spectra.defocus) * belief(held_out_gain(without, with_them), SPECTRAL_GAIN)
    model = _faded(model if own else unshaken, spectral, own, shown)
    return _refined(luminance, model, held), free if long and own else held


def _refined(luminance: Luminance, model: ForwardModel, free: FreeParameters) -> Measurement:
    return noise_of_pairs(luminance, pyramid.refine(luminance, model, free), roughly=True)


def borne_out(luminance: Luminance, model: ForwardModel) -> ForwardModel:
    """The model with as much of its shakes as the frames show once they have flow. Parallax passes for shake."""
    share = belief(_gain(luminance, model, [model.at_rest()]) + HEAD_START, FITTED_GAIN)
    return model if share == 1 else _faded(model, model, share, 0)


def _searched(
    luminance: Luminance, model: ForwardModel, free: FreeParameters, spectra: Spectra, advance: Advance
) -> ForwardModel | None:
    """The model after the coarse levels; None if their shakes explain nothing."""
    found = pyramid.search(luminance, model, free, advance)
    return found if _gain(luminance, found, [model]) >= SPECTRAL_GAIN else None


def _free_shakes(model: ForwardModel, free: FreeParameters, spectra: Spectra) -> tuple[FreeParameters, bool]:
    """What the blind solver may do with the shakes, and whether they may be long enough to need its coarse levels."""
    still, deficits = np.array([model.frames[index].shake.still for index in model.used]), spectra.deficits.max(axis=0)
    if deficits.min() < CHANCE_DEFICIT and np.median(deficits) > SHAKEN and still[deficits.argmin()]:
        free = replace(free, anchor=model.used[int(deficits.argmin())])
    if still.any() and deficits[still].max() + np.median(deficits) > 1.5 * SHAKEN:
        return free, bool(free.longest_shift)
    if still.all() and model.is_bracket:  # a slight shake would fit the errors of its tone curve
        return replace(free, longest_shift=0), False
    if still.all() and deficits.max() < STEADY:  # only enlarging gains from a shake of a pixel or two
        return replace(free, longest_shift=min(free.longest_shift, SLIGHT_SHIFT * (model.scale > 1))), False
    return free, False


def _variety(model: ForwardModel) -> float:
    """From 0 for a blur that all frames share, which they cannot bear out, to 1 for paths that go every way."""
    shakes = (model.frames[index].shake for index in model.used)
    spreads = np.array([np.cov(shake.poses[:, :2].T, aweights=shake.weights, bias=True) for shake in shakes])
    return float(min(1, 3 * spreads.var(axis=0).sum() / (np.sum(spreads.mean(axis=0) ** 2) + 1e-9)))


def _with_spectral_shakes(model: ForwardModel, spectra: Spectra) -> ForwardModel:
    pairs = zip(model.used, spectra.shakes(), strict=True)
    return model.with_frames({index: replace(model.frames[index], shake=shake) for index, shake in pairs})


def _faded(fitted: ForwardModel, spectral: ForwardModel, own: float, shown: float) -> ForwardModel:
    """The share `own` of the fitted shakes; and of the rest, the share `shown` of those that the spectra show."""
    shares, frames = (own, (1 - own) * shown, (1 - own) * (1 - shown)), {}
    for index in fitted.used:
        one, other = fitted.frames[index], spectral.frames[index]
        shake = _mixed([one.shake, other.shake, Shake()], shares)
        frames[index] = replace(one, motion=own * one.motion + (1 - own) * other.motion, shake=shake)
    return fitted.with_frames(frames)


def _mixed(shakes: list[Shake], shares: tuple[float, ...]) -> Shake:
    """A weighted mean, in each zone of the first."""
    zones, parts = shakes[0].zones, []
    for zone in zones:
        chosen = [(shake.at(zone), share) for shake, share in zip(shakes, shares, strict=True) if share]
        weights = np.concatenate([shake.weights * share for shake, share in chosen])
        parts.append(Shake(np.vstack([shake.poses for shake, _ in chosen]), weights))
    return Shake.joined(parts, zones)


def _gain(luminance: Luminance, model: ForwardModel, rivals: list[ForwardModel]) -> float:
    """Of the model's shakes, over the same motion with none and over the best of some rivals that have one motion."""
    groups = [model, model.at_rest()], rivals
    fitted, *others = np.vstack(parallel_map(partial(_misfits, luminance, guide=rivals[-1]), groups))
    return min(held_out_gain(each, fitted) for each in others)


def _misfits(luminance: Luminance, alike: list[ForwardModel], guide: ForwardModel | None = None) -> np.ndarray:
    """Under each of some models with one motion, by how much pairs of frames differ in the blocks that `guide` favours.

    Noise adds the same under all. Blocks that are not known are NaN.
    """
    model = guide or alike[-1]
    stride = colour_sites(model.cfa)[0]
    side = min(SIDE, min(model.size) // stride)
    corners = textured_squares(luminance, model, side * stride, 8, central=True).round()
    squares = Squares(luminance.burst, alike[0], corners, side)
    lights = {index: squares.light(index, grey=True) for index in measured_frames(model)}
    pairs = [(pair, np.array([lights[index] for index in pair])) for pair in frame_pairs(model)]
    differences = (np.array([np.subtract(*squares.balanced(rival, *each)) for each in pairs]) for rival in alike)
    return np.array([block_means(cv2.pyrDown(each.reshape(-1, side)) ** 2, BLOCK).ravel() for each in differences])
