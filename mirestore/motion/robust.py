"""The robust weight: how much a sample counts, given how far its surroundings miss what is expected of them."""

import numpy as np

CHANCE = 1.5  # the misfit, in noise variances, up to which a sample has its full weight
GROSS_ERROR = 5.0  # standard deviations; more counts against its own pixel alone, which keeps masks tight
SLIP = 0.1  # pixels by which an edge may be out of place, for want of a better motion or kernel


def robust_weight(misfit: np.ndarray, steepness: np.ndarray | float = 1) -> np.ndarray:
    """From 1 down: what a misfit has beyond chance is added to the noise's variance, `steepness` times."""
    return 1 / (1 + (misfit - CHANCE).clip(0) * steepness)
