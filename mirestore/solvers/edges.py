"""The x step for a lone frame: a cartoon of its strong edges, by the L0 prior of Xu, Zheng and Jia (2013)."""

import numpy as np

from ..operators import Differences, fft
from .updates import Estimate, _each

GROW = 2.5
END = 30
MIX = 0.0

def update_cartoon(estimate: Estimate, price: np.ndarray) -> None:
    patches, (frame,), nabla = estimate.patches, estimate.frames, Differences()
    mix = np.float32(MIX)
    curvature = frame.power * (1 + mix * patches.difference_power)
    gradient = patches.backproject(frame.observation, frame.residual * frame.observation.known + mix * frame.pull)
    anchor = curvature * estimate.spectra + gradient * (frame.transfer * patches.common).conj()
    penalty = np.float32(B0)
    spectra = anchor / (curvature + penalty * patches.difference_power)
    images = fft.irfft2(spectra)
    while penalty < END:
        edges = nabla(images)
        edges *= (edges**2).sum(axis=0) > _each(price) / penalty
        spectra = (anchor + penalty * fft.rfft2(nabla.adjoint(edges))) / (curvature + penalty * patches.difference_power)
        images, penalty = fft.irfft2(spectra), penalty * np.float32(GROW)
    estimate.set_images(images, spectra)
    estimate.refresh(frame)
B0 = 0.01
