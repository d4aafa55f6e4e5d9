"""Zhang and Carin (CVPR 2014) as printed: Algorithm 1, its pyramid, and a last step under a sparse-gradient prior.

`fit` runs the same updates on the same operators. `blind.level.Level` is this loop with its departures added.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from .._input import options
from .._runtime.threads import threads
from ..calibration.exposure import with_exposures
from ..calibration.levels import surveyed_response
from ..calibration.noise import with_rough_noise
from ..io import load
from ..model.forward import ForwardModel
from ..motion.luminance import Luminance
from ..motion.start import first_model
from .blind import updates
from .blind.problem import LEAST_NOISE, Freedom, Problem, Stage
from .blind.pyramid import RATIO, REFINEMENT
from .nonblind.tiles import reconstruct
from .priors import TotalVariation

ITERATIONS = 20  # at each level


def zhang_carin(images: Any, scale: int = 1, max_blur: float = 15) -> np.ndarray:
    """The baseline of the 2014 paper: a sharp picture from one or more shaken, misaligned frames.

    Parameters
    ----------
    images, scale
        As for `mirestore.restore`. The first frame is the reference.
    max_blur : float
        The longest shake in input pixels. It sets the depth of the pyramid.

    Returns
    -------
    float32 ndarray
        As `mirestore.restore` gives it.
    """
    burst = load(images)
    options.frame_size(burst)
    with threads(None):
        luminance = Luminance(burst, surveyed_response(burst))
        model = coarse_to_fine(luminance, at_rest(luminance, options.scale(scale)), options.max_blur(max_blur))
        image = reconstruct(burst, model, lambda share: None, TotalVariation)
    return burst.shaped(image)


def algorithm_1(problem: Problem) -> ForwardModel:
    """Joint alignment and deblurring at one resolution."""
    estimate = problem.estimate
    for _ in range(ITERATIONS):
        updates.update_image(estimate)  # x
        variances = updates.update_variances(estimate)  # γ
        problem.align()  # T
        z = updates.posterior_variance(estimate, variances)
        updates.update_weights(estimate, problem.candidates(), z)  # w
        estimate.noise = updates.update_noise(estimate, z) + LEAST_NOISE * problem.texture  # λ
    return problem.model()


def coarse_to_fine(luminance: Luminance, model: ForwardModel, max_blur: float) -> ForwardModel:
    """Algorithm 1 at each level, from the one at which the longest shake is three pixels."""
    longest = min(max_blur, min(model.size) / 4)
    coarsest = int(np.log(max(longest / 3, 1)) / np.log(RATIO))
    for pixel in [*RATIO ** np.arange(coarsest, -1, -1), *[0.5] * (model.scale > 1)]:
        model = algorithm_1(Problem(luminance, model, Stage(pixel, REFINEMENT.budget), Freedom(longest / 2)))
    return model


def at_rest(luminance: Luminance, scale: int) -> ForwardModel:
    """What the paper takes as given: a rough alignment, equal exposures, and the noise for the last step."""
    model = with_exposures(luminance, first_model(luminance, 0, scale))
    return replace(with_rough_noise(luminance.burst, model), aliasing=0.0)
