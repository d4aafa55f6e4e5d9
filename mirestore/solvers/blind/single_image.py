"""The x step for a single image: a cartoon of its strong edges, under the L0 prior of Xu, Zheng and Jia (2013).

With no second frame to disagree, the paper's x step explains much of the blur as scene. A cartoon cannot.
"""

from itertools import pairwise

import numpy as np

from ..._runtime.compilation import compiled
from ...operators import fft
from .updates import Estimate

EDGE_PRICE = 0.021  # relative to the frame's variance


def update_cartoon(estimate: Estimate, contrast: float, iteration: int) -> None:
    """x ← argmin ‖y − H x‖² + price ‖∇x‖₀ on intensities, where a wide, blurred edge is worth its price.

    Coarser levels keep fewer edges, and as the kernel improves fainter ones can be trusted. The penalty of the
    half-quadratic splitting grows until the edges are met.
    """
    price = EDGE_PRICE * contrast * estimate.patches.pixel**1.3 * 0.88**iteration
    patches, (frame,) = estimate.patches, estimate.frames
    gradient = patches.backproject(frame.observation, frame.residual * frame.observation.trust, frame.transfer)
    anchor = frame.power * estimate.spectra + gradient * patches.common.conj()
    target, penalties = np.zeros_like(anchor), 0.01 * 2.5 ** np.arange(10)
    for penalty, following in pairwise(penalties.tolist()):
        spectra = (anchor + penalty * target) / (frame.power + penalty * patches.difference_power)
        images = fft.irfft2(spectra)
        target = fft.rfft2(_strong_edges(images, np.float32(price / following)))
    estimate.set_images(images, spectra)
    estimate.refresh(frame)


@compiled
def _strong_edges(images: np.ndarray, least: np.float32) -> np.ndarray:
    """∇ᵀ of those differences of the images whose squared length is above `least`. They wrap around."""
    result, (rows, columns) = np.zeros_like(images), images.shape[1:]
    for patch, i, j in np.ndindex(images.shape):
        below, beside = (i + 1) * (i + 1 < rows), (j + 1) * (j + 1 < columns)
        down, across = images[patch, below, j] - images[patch, i, j], images[patch, i, beside] - images[patch, i, j]
        if down * down + across * across > least:
            result[patch, i, j] -= down + across
            result[patch, below, j] += down
            result[patch, i, beside] += across
    return result
