"""Aliasing as noise. At scale 1, x cannot hold the detail that a sharp lens folds into the frames.

x is then one frame's own view, and predicts any other with an error in proportion to that frame's finest detail.
Without an allowance for it, merging sharp frames leaves halos and is worse than taking one of them.
"""

import cv2
import numpy as np

from ..._runtime import memory
from ...model.parameters import Parameters


def may_alias(model: Parameters, frame: int) -> bool:
    """Whether a frame is resampled from an x that is no finer than it. Mosaics are sampled colour by colour.

    x is the view of a still frame if there is one, and the reference is the first choice for it.
    """
    if model.scale > 1 or model.cfa is not None:
        return False
    still = [index for index in model.used if model.frames[index].shake.still]
    return frame != min(still, key=lambda index: index != model.reference, default=None)


def finest_detail(light: np.ndarray, cfa: np.ndarray | None) -> np.ndarray:
    """The local energy near the sampling limit in each of (planes, rows, columns), among samples of one colour.

    It is that of fourth differences, which pass little below half the limit, and 0.55 of the variance of white noise.
    """
    energy = memory.zeros(light.shape)
    for axis, period in enumerate((1, 1) if cfa is None else cfa.shape):
        taps = np.zeros(4 * period + 1, np.float32)
        taps[::period] = np.array([1, -4, 6, -4, 1]) / 16
        for plane, out in zip(light, energy, strict=True):
            cv2.accumulateSquare(cv2.filter2D(plane, -1, np.expand_dims(taps, 1 - axis)), out)
    for out in energy:
        cv2.GaussianBlur(out, (5, 5), 0.7, out)
    return energy
