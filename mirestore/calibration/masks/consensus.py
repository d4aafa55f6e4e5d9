"""What most frames show. A passer-by or a satellite's trail agrees with no other frame, even in the reference."""

from dataclasses import replace

import numpy as np

from ..._runtime.threads import parallel_map
from ...burst import Burst
from ...model.forward import ForwardModel
from ...model.frame import FrameModel
from ...motion.fields import coarse_map
from ...motion.pair import Pair
from ...motion.robust import robust_weight
from ..photometry.shading import lighting_of

MOST_PARTNERS = 8  # that a frame is set beside, which bounds the time


def with_consensus(burst: Burst, model: ForwardModel) -> ForwardModel:
    """The model of a grey burst, with each `weight_prior` from the share of the other frames that agree with it."""

    def voted_on(index: int) -> FrameModel:
        others = [other for other in model.used if other != index]
        votes, voters = np.full((2, *model.size), 1e-3, np.float32)
        for partner in others[:: -(-len(others) // MOST_PARTNERS)]:
            pair = Pair(burst, model, index, partner)
            gain, offset, shading = lighting_of(pair)
            pair.ours = (pair.ours - offset) / (gain if shading is None else gain * shading.over(*model.whole))
            votes, voters = votes + pair.known * robust_weight(pair.misfit()), voters + pair.known
        # Half of the votes give the full weight. The cube lets the largest of several minorities win.
        return replace(model.frames[index], weight_prior=coarse_map((2 * votes / voters).clip(0, 1) ** 3, 2))

    return model.with_frames(dict(zip(model.used, parallel_map(voted_on, model.used), strict=True)))
