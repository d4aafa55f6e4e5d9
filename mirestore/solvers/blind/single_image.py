"""The x step for a single image: a cartoon of its strong edges, under the L0 prior of Xu, Zheng and Jia (2013).

With no second frame to disagree, the paper's x step explains much of the blur as scene. A cartoon cannot.
"""

import numpy as np

from ..._runtime.compilation import compiled
from ...operators import fft
from ._gradients import give_differences, take_differences, weighted_power
from .estimate import Estimate, patchwise

EDGE_PRICE = 0.018  # relative to the frame's variance


@patchwise
def update_cartoon(estimate: Estimate, *, contrast: float, iteration: int) -> None:
    """x ← argmin ‖y − H x‖² + price ‖∇x‖₀ on intensities, where a wide, blurred edge is worth its price.

    Coarser levels keep fewer edges, and as the kernel improves fainter ones can be trusted. The penalty of the
    half-quadratic splitting grows until the edges are met.
    """
    price = EDGE_PRICE * contrast * estimate.patches.pixel**1.3 * 0.85**iteration
    patches = estimate.patches
    power = weighted_power(estimate.transfer, np.ones(estimate.noise.shape)) * patches.column_power
    gradient = estimate.backproject(estimate.residual * estimate.seen.robust, estimate.transfer)[:, 0]
    anchor, edges = power * estimate.spectra + gradient * patches.common.conj(), np.zeros_like(estimate.images)
    for turn, penalty in enumerate((0.01 * 2.5 ** np.arange(9)).tolist()):
        spectra = fft.rfft2(edges, onto=anchor.copy()) if turn else anchor.copy()
        spectra *= 1 / (power + penalty * patches.difference_power)
        images, following = fft.irfft2(spectra), 2.5 * penalty
        edges = _strong_edges(images, np.float32(price / following), np.float32(following))
    estimate.images[...], estimate.spectra[...] = images, spectra
    estimate.refresh()


@compiled
def _strong_edges(images: np.ndarray, least: np.float32, factor: np.float32) -> np.ndarray:
    """factor × ∇ᵀ of those differences of the images whose squared length is above `least`. They wrap around."""
    result, columns = np.zeros_like(images), images.shape[2]
    down, across = np.empty(columns, images.dtype), np.empty(columns, images.dtype)
    for patch, row in np.ndindex(images.shape[:2]):
        take_differences(images[patch], row, down, across)
        for i in range(columns):
            kept = factor * np.float32(down[i] * down[i] + across[i] * across[i] > least)
            down[i], across[i] = kept * down[i], kept * across[i]
        give_differences(result[patch], row, down, across)
    return result
