"""The x step for a single image: a cartoon of its strong edges, under the L0 prior of Xu, Zheng and Jia (2013).

With no second frame to disagree, the paper's x step explains much of the blur as scene. A cartoon cannot.
"""

from itertools import pairwise

import numpy as np

from ...operators import Differences, fft
from .updates import Estimate

EDGE_PRICE = 0.025  # relative to the frame's variance


def update_cartoon(estimate: Estimate, contrast: float, iteration: int) -> None:
    """x ← argmin ‖y − H x‖² + price ‖∇x‖₀ on intensities, where a wide, blurred edge is worth its price.

    Coarser levels keep fewer edges, and as the kernel improves fainter ones can be trusted. The penalty of the
    half-quadratic splitting grows until the edges are met.
    """
    price = EDGE_PRICE * contrast * estimate.patches.pixel**1.3 * 0.88**iteration
    patches, (frame,), nabla = estimate.patches, estimate.frames, Differences()
    gradient = patches.backproject(frame.observation, frame.residual * frame.observation.trust, frame.transfer)
    anchor = frame.power * estimate.spectra + gradient * patches.common.conj()
    target, penalties = np.zeros_like(anchor), 0.01 * 2.5 ** np.arange(10)
    for penalty, following in pairwise(penalties.tolist()):
        spectra = (anchor + penalty * target) / (frame.power + penalty * patches.difference_power)
        images = fft.irfft2(spectra)
        edges = nabla(images)
        target = fft.rfft2(nabla.adjoint(edges * ((edges**2).sum(axis=0) > price / following)))
    estimate.set_images(images, spectra)
    estimate.refresh(frame)
