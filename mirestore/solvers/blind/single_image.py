"""The x step for a single image: a cartoon of its strong edges, under the L0 prior of Xu, Zheng and Jia (2013).

With no second frame to disagree, the paper's x step explains much of the blur as scene. A cartoon cannot.
"""

import numpy as np

from ..._runtime.compilation import compiled
from ._gradients import assign, correlated, give_differences, powers, take_differences
from .estimate import Estimate, Optics, backprojected, one_patch, planes_of, spectra_of
from .updates import refreshed

EDGE_PRICE = 0.027  # relative to the frame's variance


@compiled
def update_cartoons(estimate: Estimate, optics: Optics, patches: np.ndarray, price: float) -> None:
    """x ← argmin ‖y − H x‖² + price ‖∇x‖₀ on intensities, where a wide, blurred edge is worth its price.

    The penalty of the half-quadratic splitting grows until the edges are met.
    """
    for at in patches:
        patch, none = one_patch(estimate, at), optics.common[:0]
        transfer = refreshed(patch, optics)
        power = powers(transfer) * optics.column_power
        anchor = power * patch.spectrum + correlated(
            backprojected(patch, optics, np.bool_(False)), transfer, np.ones(1, np.float32)
        )
        edges, penalty = np.zeros_like(patch.image), np.float32(0.01)
        for _ in range(9):
            spectrum = (anchor + spectra_of(edges, optics.whole, none)) * (
                np.float32(1) / (power + penalty * optics.difference_power)
            )
            image, penalty = planes_of(spectrum, optics.whole, none, len(edges[0])), np.float32(2.5) * penalty
            edges = _strong_edges(image, np.float32(price / penalty), penalty)
        assign(patch.image, image)
        assign(patch.spectrum, spectrum)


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
