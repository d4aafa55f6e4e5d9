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

    A rolling shutter first shows in the flow, which is then about the same along each of the sensor's rows. Under a
    shake of less than a pixel, that flow is all there is to it.
    """
    stated = luminance.burst.metadata[model.used[0]].get("readout")
    flows = [frame.flow.values for frame in model.frames if frame.flow is not None]
    misfits = {axis: _misfits_of_lines(flows, axis) for axis in ((0, 1) if stated is None else [int(stated)])}
    axis = max(misfits, key=lambda each: rule.gain(*misfits[each]))
    if np.median(model.shake_extents[model.used]) < 1 or rule.gain(*misfits[axis]) < 0:
        return model, freedom
    banded = replace(freedom, zones=(1, ZONES) if axis else (ZONES, 1))
    stage = pyramid.final_stage(model)
    level = Level(luminance, model, replace(stage, budget=stage.budget / 2, iterations=CYCLE + 1), banded)
    held = level.hold_out_patches()
    shared = level.run(hold_shakes=True).misfits()[:, held]
    if not rule.earns_its_place(shared.ravel(), level.run().misfits()[:, held].ravel()):
        return model, freedom
    # What the shared shakes made of the frames would only mislead the bands.
    start = replace(model, frames=tuple(replace(frame, flow=None, agreement=None) for frame in model.at_rest().frames))
    return pyramid.search(luminance, start, banded, lambda share: None, 1.25 * model.shake_extents.max()), banded


def _misfits_of_lines(flows: list[np.ndarray], axis: int) -> tuple[np.ndarray, np.ndarray]:
    """How far the flow in one half of each line across an axis is from none, and from that in the other half."""
    fitted, held = np.array_split(np.concatenate([flow.swapaxes(0, axis) for flow in flows]), 2, axis=1)
    rigid, by_lines = (
        np.square(held - guess).sum(axis=2).mean(axis=1) + 0.01
        for guess in (0, np.median(fitted, axis=1, keepdims=True))
    )
    return rigid, by_lines
