"""Total variation over all channels together, by Chambolle's projection."""

import numpy as np

from ...operators import Differences
from .base import NoiseBands, Stabiliser

TV_WEIGHT = 0.3  # in standard deviations of the noise
DUAL_STEPS = 8  # a round; each round goes on from the last one's dual


class TotalVariation:
    """argmin ½ ‖x − image‖² + Σ_i weight_i ‖∇x‖_i"""

    def __init__(self, bands: NoiseBands, stabiliser: Stabiliser) -> None:
        self._dual: np.ndarray | None = None

    def __call__(self, image: np.ndarray, variance: np.ndarray, settling: bool) -> np.ndarray:
        nabla, weight = Differences(), TV_WEIGHT * np.sqrt(variance * len(image))
        dual = np.zeros((2, *image.shape), image.dtype) if self._dual is None else self._dual
        for _ in range(DUAL_STEPS):
            dual += nabla(image - nabla.adjoint(dual)) / 4.5  # the step has to stay under 2 / ‖∇‖² = ¼
            dual[0, :, -1] = dual[1, :, :, -1] = 0  # the differences that wrap around
            dual /= np.maximum(1, np.sqrt(np.square(dual).sum(axis=(0, 1))) / weight)
        self._dual = dual
        return image - nabla.adjoint(dual)
