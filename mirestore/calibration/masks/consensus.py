"""What most frames show. A passer-by or a satellite's trail agrees with no other frame, even in the reference."""

from dataclasses import replace

import numpy as np

from ..._runtime.threads import parallel_map
from ...burst import Burst
from ...model.forward import ForwardModel
from ...model.frame import CoarseMap
from ...motion.fields import coarse_map
from ...motion.pair import Pair
from ...motion.robust import robust_weight
from ...operators.warp import rescaling
from ..photometry.shading import lighting_of

MOST_PARTNERS = 8  # that a frame is set beside, which bounds the time


def with_consensus(burst: Burst, model: ForwardModel) -> ForwardModel:
    """The model of a grey burst, with each `weight_prior` from the share of the other frames that agree with it."""

    def support(index: int) -> CoarseMap:
        others = [other for other in model.used if other != index]
        votes, voters = np.full((2, *model.size), 1e-3, np.float32)
        for partner in others[:: -(-len(others) // MOST_PARTNERS)]:
            pair = Pair(burst, model, index, partner)
            gain, offset, shading = lighting_of(pair)
            pair.ours = (pair.ours - offset) / (gain if shading is None else gain * shading.over(*model.whole))
            votes, voters = votes + pair.known * robust_weight(pair.misfit()), voters + pair.known
        return coarse_map((2 * votes / voters).clip(0, 1), 2)  # half of the votes give the full weight

    assert model.reference is not None
    supports = dict(zip(model.used, parallel_map(support, model.used), strict=True))
    shape = supports[model.reference].values.shape[:2]
    best = np.max(
        [each.on_grid(np.linalg.inv(model.motion[at]) @ rescaling(2), shape) for at, each in supports.items()], 0
    )
    # Where no view has a majority, as under parallax, a blend would only be smeared. There the reference stands.
    undecided, frames = CoarseMap(np.clip(4 * (0.95 - best), 0, 1), 2), {}
    for index, each in supports.items():
        share = undecided.on_grid(model.motion[index] @ rescaling(2), shape)
        prior = (1 - share) * each.values**3 + share * (index == model.reference)
        frames[index] = replace(model.frames[index], weight_prior=CoarseMap(prior, 2))
    return model.with_frames(frames)
