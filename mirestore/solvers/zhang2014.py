"""Zhang and Carin (CVPR 2014): Algorithm 1 and its pyramid. `docs/extending.md` lists what differs from the paper.

`fit` runs the same updates on the same operators. `blind.level.Level` is this loop with its departures added.
"""

import numpy as np

from ..model.forward import ForwardModel
from ..motion.luminance import Luminance
from .blind.problem import LEAST_NOISE, FreeParameters, Problem, Stage
from .blind.pyramid import RATIO, REFINEMENT
from .blind.updates import MOTION, WEIGHTS
from .blind.weight_step import Pace

ITERATIONS = 20  # at each level


def algorithm_1(problem: Problem) -> ForwardModel:
    """Joint alignment and deblurring at one resolution."""
    for _ in range(ITERATIONS):
        problem.update_patches(MOTION)  # x, γ and z
        problem.align()  # T
        problem.update_patches(WEIGHTS, image=False)
        problem.update_weights(Pace())  # w
        problem.set_noise(problem.usual_misfits() + LEAST_NOISE * problem.texture)  # λ
    return problem.model()


def coarse_to_fine(luminance: Luminance, model: ForwardModel, max_blur: float) -> ForwardModel:
    """Algorithm 1 at each level, from the one at which the longest shake is three pixels."""
    longest = min(max_blur, min(model.size) / 4)
    coarsest = int(np.log(max(longest / 3, 1)) / np.log(RATIO))
    for pixel in [*RATIO ** np.arange(coarsest, -1, -1), *[0.5] * (model.scale > 1)]:
        model = algorithm_1(Problem(luminance, model, Stage(pixel, REFINEMENT.budget), FreeParameters(longest / 2)))
    return model
