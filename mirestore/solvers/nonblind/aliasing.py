"""Aliasing as noise. At scale 1, x cannot hold the detail that a sharp lens folds into the frames.

x is then the reference's own view, and predicts any other with an error in proportion to that frame's finest detail.
Without an allowance for it, merging sharp frames leaves halos and is worse than taking one of them.
"""

import cv2
import numpy as np

from ..._runtime import memory
from ..._runtime.compilation import compiled
from ...model.forward import ForwardModel

FOURTH_DIFFERENCE = np.array([[1, -4, 6, -4, 1]], np.float32) / 16  # it passes little below half the sampling limit
DETAIL_BLUR = 0.7
NOISE_IN_DETAIL = 1.0  # variances that `finest_detail` seldom exceeds in white noise; its mean there is 0.55


def may_alias(model: ForwardModel, frame: int) -> bool:
    """Whether a frame has to be resampled from an x that is no finer than it. Mosaics are sampled colour by colour."""
    return model.scale == 1 and model.cfa is None and (frame != model.reference or not model.frames[frame].shake.still)


def finest_detail(light: np.ndarray) -> np.ndarray:
    """The local energy near the sampling limit in each of (planes, rows, columns)."""
    energy = memory.zeros(light.shape)
    for plane, out in zip(light, energy, strict=True):
        for taps in (FOURTH_DIFFERENCE, FOURTH_DIFFERENCE.T):
            cv2.accumulateSquare(cv2.filter2D(plane, -1, taps), out)
        cv2.GaussianBlur(out, (5, 5), DETAIL_BLUR, out)
    return energy


@compiled
def add_aliasing(variance: np.ndarray, detail: np.ndarray, share: float) -> None:
    """Add to the variance a share of the detail that is more than noise."""
    noise, energy = variance.reshape(-1), detail.ravel()
    for i in range(len(noise)):
        noise[i] += np.float32(share) * max(energy[i] - np.float32(NOISE_IN_DETAIL) * noise[i], np.float32(0))
