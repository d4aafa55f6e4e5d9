"""Which frames are shaken, and whether their shake changes along the readout, as it does under a rolling shutter."""

from dataclasses import replace

import numpy as np

from .._runtime.progress import Advance
from ..model.forward import ForwardModel
from ..motion.luminance import Luminance
from ..solvers.blind import pyramid
from ..solvers.blind.level import CYCLE, Level
from ..solvers.blind.problem import Freedom
from . import rule

SHAKEN = 0.7  # a power deficit of a half. Steady frames stay under 0.6, and a shake of two pixels gives over 0.9.
STEADY = 0.25  # below this, not even a noisy burst hides a shake
SLIGHT_SHIFT = 2.0  # input pixels that a pose may then reach
TRIAL_REACH = 20  # pixels; longer shakes are tried at a coarser level
ZONES = 8  # fewer miss the path's bends, and more have too little texture each


def searched(
    luminance: Luminance, model: ForwardModel, freedom: Freedom, deficits: np.ndarray, advance: Advance
) -> tuple[ForwardModel, Freedom]:
    """The model with rough shakes and motion, and what may change in refining them.

    A shake that no `power_deficits` show is too short for the coarse levels, though the refinement may yet find it.
    """
    still, deficits = np.array([model.frames[index].shake.still for index in model.used]), deficits.max(axis=0)
    if deficits.min() < SHAKEN / 7 and np.median(deficits) > SHAKEN and still[deficits.argmin()]:
        freedom = replace(freedom, anchor=model.used[int(deficits.argmin())])
    if np.any(still & (deficits > SHAKEN)):
        return pyramid.search(luminance, model, freedom, advance), freedom
    if still.all() and model.is_bracket:  # a slight shake would fit the errors of its tone curve
        freedom = replace(freedom, longest_shift=0)
    elif still.all() and deficits.max() < STEADY:  # only enlarging gains from what shake there may be
        freedom = replace(freedom, longest_shift=min(freedom.longest_shift, SLIGHT_SHIFT * (model.scale > 1)))
    return pyramid.search(luminance, model, replace(freedom, longest_shift=0), advance), freedom


def with_readout(luminance: Luminance, model: ForwardModel, freedom: Freedom) -> tuple[ForwardModel, Freedom]:
    """The model searched again in bands along the sensor's readout, if their own shakes earn their place.

    Any flaw of the model gains a little from bands, whichever way they run. So each way is judged against the other.
    """
    ways = [replace(freedom, zones=zones) for zones in ((ZONES, 1), (1, ZONES))]
    trials = [_trial_of_bands(luminance, model, each) for each in ways]
    least, most = [rule.gain(*each) for each in trials], [-rule.gain(*each[::-1]) for each in trials]
    axis = int(luminance.burst.metadata[model.used[0]].get("readout", np.argmax(least)))
    if most[axis] <= rule.LEAST_GAIN or least[axis] - most[1 - axis] <= rule.LEAST_GAIN:
        return model, freedom
    # What the shared shakes made of the frames would only mislead the bands.
    start = replace(model, frames=tuple(replace(frame, flow=None, agreement=None) for frame in model.at_rest().frames))
    coarsest = max(2, 1.25 * model.shake_extents.max())
    return pyramid.search(luminance, start, ways[axis], lambda share: None, coarsest), ways[axis]


def _trial_of_bands(luminance: Luminance, model: ForwardModel, freedom: Freedom) -> tuple[np.ndarray, np.ndarray]:
    """The held-out misfits under one shake for the whole frame, and after a short fit of one for each zone."""
    stage = pyramid.final_stage(model)
    pixel = stage.pixel * max(1.0, model.reach / model.scale / TRIAL_REACH)
    level = Level(luminance, model, replace(stage, pixel=pixel, budget=0.3 * stage.budget, iterations=CYCLE), freedom)
    held = level.hold_out_patches()
    shared = level.run(hold_shakes=True).misfits()[:, held]
    return shared.ravel(), level.run().misfits()[:, held].ravel()
