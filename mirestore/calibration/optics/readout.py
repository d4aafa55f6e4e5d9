"""Whether the shake changes along the sensor's readout, as it does under a rolling shutter."""

from dataclasses import replace

import numpy as np

from ...model.forward import ForwardModel
from ...motion.luminance import Luminance
from ...solvers.blind import pyramid
from ...solvers.blind.level import CYCLE, Level
from ...solvers.blind.problem import FreeParameters
from ..evidence import held_out_gain

TRIAL_REACH = 20  # pixels; longer shakes are tried at a coarser level
BAND_GAIN = 0.06  # held out; rolling shutters give over 0.07, and other flaws of the model less than 0
ZONES = 8  # fewer miss the path's bends, and more have too little texture each


def readout_zones(luminance: Luminance, model: ForwardModel, free: FreeParameters) -> FreeParameters:
    """The free parameters with bands along the readout, if shakes of their own predict held-out patches better.

    Any flaw of the model gains a little from bands, whichever way they run. So each way is judged against the other.
    """
    ways = [replace(free, zones=zones) for zones in ((ZONES, 1), (1, ZONES))]
    trials = [_trial_of_bands(luminance, model, each) for each in ways]
    least, most = [held_out_gain(*each) for each in trials], [-held_out_gain(*each[::-1]) for each in trials]
    axis = int(luminance.burst.metadata[model.used[0]].get("readout", np.argmax(least)))
    return ways[axis] if min(most[axis], least[axis] - most[1 - axis]) > BAND_GAIN else free


def _trial_of_bands(luminance: Luminance, model: ForwardModel, free: FreeParameters) -> tuple[np.ndarray, np.ndarray]:
    """The held-out misfits under one shake for the whole frame, and after a short fit of one for each zone."""
    stage = pyramid.final_stage(model)
    pixel = stage.pixel * max(1.0, model.reach / model.scale / TRIAL_REACH)
    level = Level(luminance, model, replace(stage, pixel=pixel, budget=pyramid.SEARCH.budget, iterations=CYCLE), free)
    held = level.hold_out_patches()
    shared = level.run(hold_shakes=True).misfits()[:, held]
    return shared.ravel(), level.run().misfits()[:, held].ravel()
