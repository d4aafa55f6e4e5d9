"""Which frames are shaken, and whether their shake changes over the frame, as it does under a rolling shutter."""

import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..errors import RestorationWarning
from ..model.forward import ForwardModel
from ..motion.blur_order import power_deficits
from ..motion.luminance import Luminance
from ..solvers.blind import pyramid
from ..solvers.blind.level import Freedom, Level, Stage
from ..solvers.blind.single_check import looks_sharp, shows_its_shake
from . import rule

SHAKEN = 0.7  # a deficit of power by half. Steady frames stay under 0.6, and a shake of two pixels gives over 0.9.
STILL = 0.1
SINGLE_ITERATIONS = 15
SINGLE_SPREADS = (1.3, 0.4)  # the second is for fine textures, in which the first lets the kernel run away
SINGLE_STILL = 2.2  # input pixels; a cartoon finds up to about this much blur in any photograph
SINGLE_FAILED = "no shake was found that the lone frame bears out, so it is restored without deblurring"
ZONES = 8
ZONE_COARSEST = 1.25


def searched(
    luminance: Luminance, model: ForwardModel, freedom: Freedom, advance: Callable[[float], None]
) -> tuple[ForwardModel, Freedom]:
    """The model with rough shakes and motion, and what may change in refining them."""
    if len(model.used) == 1:
        return _single_image(luminance, model, freedom, advance), freedom
    deficits = power_deficits(luminance, model)
    sharpest = model.used[int(deficits.argmin())]
    if deficits.min() < STILL and SHAKEN < np.median(deficits) and model.frames[sharpest].shake.still:
        freedom = replace(freedom, anchor=sharpest)
        rule.LOG.append(("anchor", freedom.anchor))
    # A shake that no deficit shows is too short for the coarse levels. The refinement may yet find it.
    unfound = [deficit > SHAKEN and model.frames[index].shake.still for index, deficit in zip(model.used, deficits)]
    return pyramid.search(
        luminance, model, freedom if any(unfound) else replace(freedom, longest_shift=0), advance
    ), freedom


def _single_image(
    luminance: Luminance, model: ForwardModel, freedom: Freedom, advance: Callable[[float], None]
) -> ForwardModel:
    if not freedom.longest_shift or looks_sharp(luminance, model):
        return model
    for spread in SINGLE_SPREADS:
        stage, coarsest = (
            Stage(1, pyramid.FINAL_BUDGET, SINGLE_ITERATIONS, spread=spread),
            np.sqrt(np.prod(model.size)) / pyramid.COARSEST_SIDE,
        )
        found = pyramid.descend(luminance, model, stage, freedom, coarsest, 1, advance)
        if found.shake_extents.max() < SINGLE_STILL:
            return model
        if shows_its_shake(luminance, found):
            return found
    warnings.warn(SINGLE_FAILED, RestorationWarning, stacklevel=5)
    return model


def with_readout(luminance: Luminance, model: ForwardModel, freedom: Freedom) -> tuple[ForwardModel, Freedom]:
    """The model searched again in bands along the sensor's readout, if their own shakes earn their place.

    A rolling shutter first shows in the flow, which is then about the same along each of the sensor's rows.
    """
    stated = luminance.burst.metadata[model.used[0]].get("readout")
    flows = [frame.flow.values for frame in model.frames if frame.flow is not None]
    gains = {axis: _gain_of_lines(flows, axis) for axis in ((0, 1) if stated is None else [int(stated)])}
    axis = max(gains, key=gains.__getitem__)
    rule.LOG.append(("lines", gains[axis]))
    if gains[axis] < LINE_GAIN or np.median(model.shake_extents[model.used]) < ZONE_EXTENT:
        return model, freedom
    banded = replace(freedom, zones=(1, ZONES) if axis else (ZONES, 1))
    level = Level(
        luminance, model, replace(pyramid.final_stage(model), iterations=ZONE_TRIAL, budget=TRIAL_BUDGET), banded
    )
    held = level.hold_out_patches()
    before = level.run(steps=False).misfits()[:, held]
    if not rule.earns_its_place(before.ravel(), level.run().misfits()[:, held].ravel(), "zones"):
        return model, freedom
    # What the shared shakes made of the frames would only mislead the bands.
    start = replace(model, frames=tuple(replace(frame, flow=None, agreement=None) for frame in model.at_rest().frames))
    return pyramid.search(
        luminance, start, banded, lambda share: None, ZONE_COARSEST * model.shake_extents.max()
    ), banded


def _gain_of_lines(flows: list[np.ndarray], axis: int) -> float:
    """How well the flow in one half of each line across an axis predicts that in the other half."""
    lines = np.concatenate([flow.swapaxes(0, axis) for flow in flows])
    fitted, held = np.array_split(lines, 2, axis=1)
    return rule.gain(
        *(
            np.square(held - guess).sum(axis=2).mean(axis=1) + 0.01
            for guess in (0, np.median(fitted, axis=1, keepdims=True))
        )
    )


ZONE_TRIAL, LINE_GAIN, ZONE_EXTENT, TRIAL_BUDGET = 4, 0.1, 0.7, 130_000
