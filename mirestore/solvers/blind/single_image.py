"""The x step for a lone frame: a cartoon of its strong edges, under the L0 prior of Xu, Zheng and Jia (2013).

With no second frame to disagree, the paper's x step explains much of the blur as scene. A cartoon cannot.
"""

import numpy as np

from ...operators import Differences, fft
from .updates import Estimate

FIRST_SPLIT, LAST_SPLIT, PENALTY_GROWTH = 0.01, 30.0, 2.5  # of the half-quadratic splitting


def update_cartoon(estimate: Estimate, price: float) -> None:
    """x ← argmin ‖y − H x‖² + `price` ‖∇x‖₀ on intensities, where a wide, blurred edge is worth its price."""
    patches, (frame,), nabla = estimate.patches, estimate.frames, Differences()
    gradient = patches.backproject(frame.observation, frame.residual * frame.observation.trust, frame.transfer)
    anchor = frame.power * estimate.spectra + gradient * patches.common.conj()
    penalty, pull = FIRST_SPLIT, np.zeros_like(anchor)
    while True:
        spectra = (anchor + penalty * pull) / (frame.power + penalty * patches.difference_power)
        images = fft.irfft2(spectra)
        penalty *= PENALTY_GROWTH
        if penalty > LAST_SPLIT:
            break
        edges = nabla(images)
        pull = fft.rfft2(nabla.adjoint(edges * ((edges**2).sum(axis=0) > price / penalty)))
    estimate.set_images(images, spectra)
    estimate.refresh(frame)
