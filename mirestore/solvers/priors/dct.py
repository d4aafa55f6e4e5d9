"""The prior of the non-blind step: small blocks of a picture are sparse in the DCT, and its channels agree."""

import cv2
import numpy as np

from ._shrinkage import PERIOD, SIDE, mix_channels, shrink_blocks
from .base import NoiseBands, Stabiliser

CHROMA = 5.0  # differences between channels hold less detail than their mean, and are shrunk this much harder
COARSEST_SHARE = 0.1  # shrinkage at the lowest frequency; it grows with frequency, as natural spectra fall
# One block in this many is shrunk in a round. Denser gains under 0.05 dB, and only the last rounds need that many.
DENSE, SPARSE = 8, 16


class DctShrinkage:
    """Shrinks each frequency and principal colour of sliding blocks by its own noise. Each round takes other blocks."""

    def __init__(self, bands: NoiseBands, stabiliser: Stabiliser) -> None:
        self._bands, self._turn = bands, 0

    def __call__(self, image: np.ndarray, variance: np.ndarray, settling: bool) -> np.ndarray:
        if not self._turn:
            self._axes = principal_colours(image)
            by_frequency = COARSEST_SHARE + (1 - COARSEST_SHARE) * np.hypot(*np.indices((SIDE, SIDE))).ravel() / 5
            noise = (self._axes @ self._bands.mixing) ** 2 @ self._bands.variances
            noise *= np.outer([1] + [CHROMA] * (len(image) - 1), by_frequency)
            self._precisions = (1 / (noise + 1e-9)).astype(np.float32)
        self._turn += 1
        every, planes = DENSE if settling else SPARSE, mix_channels(self._axes, image)
        denoise(planes, variance, self._precisions, block_corners(self._turn % every, every))
        return mix_channels(self._axes.T.copy(), planes)


def principal_colours(image: np.ndarray) -> np.ndarray:
    """The principal axes of an image's detail as rows, the main one first: grey, whatever the white balance."""
    detail = (image[:, 4::4, 4::4] - image[:, :-4:4, :-4:4]).reshape(len(image), -1)
    covariance = np.einsum("in,jn->ij", detail, detail)
    covariance += covariance.trace() / 10 + 1e-20  # so that tiles with little detail agree
    return np.ascontiguousarray(np.linalg.eigh(covariance)[1].T[::-1], np.float32)


def denoise(planes: np.ndarray, variance: np.ndarray, precisions: np.ndarray, corners: np.ndarray) -> None:
    """Shrink (channels, rows, columns) planes in place, given the `precisions` of each octave's bands."""
    # A block keeps its mean, so coarser noise is first taken out at half the resolution.
    if len(precisions) > 1 and min(variance.shape) >= 2 * SIDE:
        coarse = np.array([cv2.pyrDown(plane) for plane in planes])
        shrunk = coarse.copy()
        denoise(shrunk, cv2.pyrDown(variance), precisions[1:], corners)
        for plane, change in zip(planes, shrunk - coarse, strict=True):
            plane += cv2.pyrUp(change, dstsize=variance.shape[::-1])
    shrink_blocks(planes, variance, precisions[0], corners)


def block_corners(turn: int, every: int) -> np.ndarray:
    """A skewed lattice of blocks, which meets every row and column offset: their corners within one period."""
    top, left = np.indices((PERIOD, PERIOD))
    return np.ascontiguousarray(np.argwhere((left + 3 * top) % every == turn))
