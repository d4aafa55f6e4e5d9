"""`zhang_carin`: the method of the 2014 paper, from frames to a picture."""

from dataclasses import replace
from typing import Any

import numpy as np

from ._input import options
from ._runtime.threads import threads
from .calibration.noise.measurement import noise_of_pairs
from .calibration.photometry.exposure import with_exposures
from .calibration.photometry.levels import surveyed_response
from .io import load
from .model.forward import ForwardModel
from .motion.luminance import Luminance
from .motion.start import first_model
from .solvers.nonblind.tiles import reconstruct
from .solvers.priors import TotalVariation
from .solvers.zhang2014 import coarse_to_fine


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
        model = replace(noise_of_pairs(luminance, model).model, aliasing=0)
        image = reconstruct(burst, model, lambda share: None, TotalVariation)
    return burst.shaped(image)


def at_rest(luminance: Luminance, scale: int) -> ForwardModel:
    """What the paper takes as given: a rough alignment, and equal exposures."""
    return with_exposures(luminance, first_model(luminance, 0, scale))
