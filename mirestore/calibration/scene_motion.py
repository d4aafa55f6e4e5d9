"""What differs between frames besides the camera's pose: lighting, flow, the readout, and what a frame shows amiss.

Each frame is first set beside the reference alone. If the scene seems to move, all are then refined together.
"""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._runtime.threads import parallel_map
from ..burst import Burst
from ..errors import RestorationWarning
from ..model.forward import ForwardModel
from ..model.frame import TRUSTED, CoarseMap, FrameModel
from ..motion.fields import FLOW_BLOCK, coarse_map, flow_nodes
from ..motion.luminance import Luminance
from ..motion.pair import Pair
from ..solvers.blind import pyramid
from ..solvers.blind.problem import FreeParameters
from .flow import hints_at_flow, refined_jointly
from .masks.consensus import with_consensus
from .masks.focus import favouring_the_sharpest, sharpness_lead
from .optics.readout import readout_zones
from .optics.shakes import SLIGHTEST_EXTENT, borne_out
from .overviews import from_overviews, overview_burst, scaled
from .photometry.shading import lighting_of

MOVING_FRAMES = 0.4  # the share of the frames that have to hint at flow


class _Comparison(NamedTuple):
    """What a frame shows beside the reference."""

    frame: FrameModel
    noise: float  # over what the model expects
    lead: np.ndarray  # the `sharpness_lead`
    moving: bool  # whether it has flow, or may need it


def with_scene_motion(
    luminance: Luminance, model: ForwardModel, free: FreeParameters, flow: str | None, defocus: float
) -> tuple[ForwardModel, FreeParameters]:
    """The model with each frame's lighting, `flow` and `weight_prior`; and the free parameters, with any readout.

    `flow` is "flow" if it is wanted, "chosen" if it has to earn its place, or None to leave it be. As far as there is
    `defocus`, the sharpest frame in each place is favoured.
    """
    if (model.is_bracket or defocus > 0.5) and flow == "chosen":  # it would follow a wrong tone curve, or the blur
        flow = None
    model = compared(luminance, model, flow, defocus)
    flowing = np.mean([model.frames[index].flow is not None for index in model.used])
    if flow and free.longest_shift and flowing > MOVING_FRAMES / 1.5:
        free = readout_zones(luminance, model, free)
    if free.zones != (1, 1):  # the zones' own shifts take the place of the flow
        rigid = tuple(replace(frame, flow=None, weight_prior=None) for frame in model.frames)
        coarsest = max(2, model.shake_extents.max() / 2)
        model = pyramid.search(luminance, replace(model, frames=rigid), free, lambda share: None, coarsest)
        model = compared(luminance, pyramid.refine(luminance, model, free), None, defocus)
    elif flow and model.has_moving_scene and model.reach:
        model = borne_out(luminance, model)
        if model.shake_extents[model.reference] < SLIGHTEST_EXTENT < model.usual_extent - 1:
            free = replace(free, anchor=model.reference)  # what others miss of a sharp reference is no blur of its own
    _warn_if_unmerged(model)
    return model, free


def compared(luminance: Luminance, model: ForwardModel, flow: str | None, defocus: float = 0) -> ForwardModel:
    """One look at the overviews."""
    burst, small = overview_burst(luminance, model)
    others = [index for index in model.used if index != model.reference]
    following = flow is not None and model.keep == "reference"  # a passer-by is not to be followed
    comparisons = parallel_map(lambda index: _beside_reference(burst, small, index, following, defocus), others)
    frames, noises, leads, moving = zip(*comparisons, strict=True)
    small = small.with_frames(dict(zip(others, frames, strict=True)))
    if model.keep == "common":
        small = with_consensus(burst, small)
    if flow == "flow" or (flow and np.mean(moving) >= MOVING_FRAMES):
        noisier = tuple(scaled(frame, float(np.median(noises))) for frame in small.frames)
        small = refined_jointly(burst, replace(small, frames=noisier), flow == "flow")
    return from_overviews(luminance, model, favouring_the_sharpest(small, dict(zip(others, leads, strict=True))))


def _beside_reference(burst: Burst, model: ForwardModel, index: int, following: bool, defocus: float) -> _Comparison:
    assert model.reference is not None
    frame, pair = model.frames[index], Pair(burst, model, index, model.reference)
    gain, offset, shading = lighting_of(pair, shaded=defocus <= 0.5)
    frame = replace(frame, gain=frame.gain * gain, offset=frame.offset + frame.gain * offset, shading=shading)
    pair.ours = (pair.ours - offset) / (gain if shading is None else gain * shading.over(*model.whole))
    misfit = pair.misfit()
    if following and (flow := pair.follow(misfit)) is not None:
        nodes = coarse_map(flow @ frame.motion[:2, :2].T.astype(np.float32), FLOW_BLOCK).values
        frame, misfit = replace(frame, flow=CoarseMap(nodes + flow_nodes(frame, model.size), FLOW_BLOCK)), pair.misfit()
    prior = pair.weight_prior(misfit)
    moving = frame.flow is not None or hints_at_flow(pair.flow_misfit(prior), model)
    lead = np.float32(defocus) * sharpness_lead(pair) if defocus else np.zeros((1, 1))
    return _Comparison(replace(frame, weight_prior=coarse_map(prior, 2)), pair.noise, lead, moving)


def _warn_if_unmerged(model: ForwardModel) -> None:
    shape, alone = (32, 32), np.ones((32, 32), bool)
    grid = np.diag([*np.divide(model.size, shape), 1])
    for index in set(model.used) - {model.reference}:
        frame = model.frames[index]
        prior = frame.weight_prior
        alone &= prior is not None and prior.on_grid(np.linalg.inv(frame.motion) @ grid, shape) <= TRUSTED
    if alone.mean() > 1 / 3:
        message = f"{alone.mean():.0%} of the picture comes from the reference alone, as no other frame agrees with it"
        warnings.warn(message, RestorationWarning, stacklevel=5)
