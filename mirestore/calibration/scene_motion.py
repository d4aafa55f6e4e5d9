"""What differs between frames besides the camera's pose: lighting, flow, and where a frame cannot be trusted.

Each frame is first set beside the reference alone. If the scene seems to move, all are then refined together.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._runtime.threads import parallel_map
from ..model.forward import ForwardModel
from ..model.frame import CoarseMap, FrameModel
from ..motion.fields import FLOW_BLOCK, coarse_map, flow_nodes
from ..motion.luminance import Luminance
from ..motion.pair import LOW_PASSED_NOISE, Pair
from ..operators.filters import smooth
from .flow import hints_at_flow, refined_jointly
from .noise import plausible, scaled
from .overviews import overview_burst, rescaled_maps
from .shading import lighting_of

GROSS, GROSS_AREA = 6.0, 0.002  # a mismatch, and the share of the picture with it, that ask for dense flow


class Comparison(NamedTuple):
    """What a frame shows beside the reference."""

    frame: FrameModel
    noise: float  # over what the model expects
    moving: bool  # whether it has flow, or may need it


def with_scene_motion(luminance: Luminance, model: ForwardModel, flow: str | None, afresh: bool = True) -> ForwardModel:
    """The model with each frame's lighting, `flow` and `agreement`, and a first `coherence`.

    `flow` is as for `refined_jointly`, or None to leave it be. Unless `afresh`, the model's own is only refined.
    """
    burst, small = overview_burst(luminance, model)
    if model.is_bracket and flow == "chosen":  # it would follow the errors of the tone curve
        flow = None
    most = float(np.median([plausible(model, index) for index in model.used]))
    others = [index for index in model.used if index != model.reference]

    def compare(index: int) -> Comparison:
        # A camera's errors are alike in its colours, so grey has more of them than white noise would leave.
        return _beside_reference(Pair(burst, small, index), small, index, 2 * most, afresh and flow is not None)

    frames, noises, moving = zip(*parallel_map(compare, others), strict=True)
    noise = min(float(np.median(noises)), 2 * most)
    small = small.with_frames(dict(zip(others, frames, strict=True)))
    if flow == "flow" or (flow and np.mean(moving) >= 0.4):
        small = refined_jointly(burst, replace(small, frames=tuple(scaled(each, noise) for each in small.frames)), flow)
    found = {
        index: replace(
            model.frames[index], gain=frame.gain, offset=frame.offset, **rescaled_maps(frame, 1 / luminance.reduction)
        )
        for index, frame in enumerate(small.frames)
    }
    return replace(model.with_frames(found), coherence=min(noise, most))


def _beside_reference(pair: Pair, model: ForwardModel, index: int, most_noise: float, seek_flow: bool) -> Comparison:
    frame, (gain, offset, shading) = model.frames[index], lighting_of(pair)
    frame = replace(frame, gain=frame.gain * gain, offset=frame.offset + frame.gain * offset, shading=shading)
    pair.ours = (pair.ours - offset) / (
        gain if shading is None else gain * shading.over(*(slice(0, n) for n in model.size))
    )
    mismatch = pair.mismatch()
    allowance = pair.allowance(noise := min(pair.noise(mismatch), most_noise))
    gross = seek_flow and np.mean(mismatch > GROSS * allowance) > GROSS_AREA
    if gross and (flow := pair.follow(mismatch, allowance)) is not None:
        nodes = coarse_map(flow @ frame.motion[:2, :2].T.astype(np.float32), FLOW_BLOCK).values
        frame, mismatch = (
            replace(frame, flow=CoarseMap(nodes + flow_nodes(frame, model.size), FLOW_BLOCK)),
            pair.mismatch(),
        )
        allowance = pair.allowance(noise := min(pair.noise(mismatch), most_noise))
    assert model.reference is not None
    # The cross-blur took some of the noise away.
    kernels = (np.pad(replace(model, scale=1).kernel(each), 4).astype(np.float32) for each in (index, model.reference))
    passed = np.mean([np.sum(smooth(kernel, 1) ** 2) for kernel in kernels]) / LOW_PASSED_NOISE
    agreement = pair.agreement(mismatch / allowance)
    moving = frame.flow is not None or hints_at_flow(pair.misfit(allowance, agreement))
    return Comparison(replace(frame, agreement=coarse_map(agreement, 2)), noise / passed, moving)
