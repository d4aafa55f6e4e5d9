"""The prior of the non-blind step: small blocks of a picture are sparse in the DCT, and its channels agree."""

import cv2
import numpy as np

from ._shrinkage import PERIOD, SIDE, mix_channels, shrink_blocks

CHROMA = 4.0  # differences between channels hold less detail than their mean, and are shrunk this much harder
COARSEST_SHARE = 0.18  # shrinkage at the lowest frequency; it grows with frequency, as natural spectra fall
COARSE_NOISE = 0.1  # what is left of the variance at half the resolution
# One block in this many is shrunk in a round. Denser gains under 0.05 dB, and only the last rounds need that many.
DENSE, SPARSE = 8, 16


class DctShrinkage:
    """Shrinks sliding blocks at two resolutions, along the tile's principal colours. Each round takes other blocks."""

    def __init__(self) -> None:
        self._turn = 0
        self._opponent: np.ndarray | None = None

    def __call__(self, image: np.ndarray, variance: np.ndarray, settling: bool) -> np.ndarray:
        if self._opponent is None:
            self._opponent = opponent_colours(image)
        self._turn += 1
        return denoise(image, self._opponent, variance, self._turn, DENSE if settling else SPARSE)


def opponent_colours(image: np.ndarray) -> np.ndarray:
    """The principal axes of an image's detail as rows, the main one first: grey, whatever the white balance."""
    detail = (image[:, 4::4, 4::4] - image[:, :-4:4, :-4:4]).reshape(len(image), -1)
    covariance = np.einsum("in,jn->ij", detail, detail)
    covariance += covariance.trace() / 10 + 1e-20  # so that tiles with little detail agree
    return np.ascontiguousarray(np.linalg.eigh(covariance)[1].T[::-1], np.float32)


def denoise(image: np.ndarray, opponent: np.ndarray, noise: np.ndarray, turn: int, every: int) -> np.ndarray:
    """Shrink a (channels, rows, columns) image in `opponent_colours`, given each pixel's noise variance.

    It takes one block in `every`, and each `turn` other ones.
    """
    by_frequency = COARSEST_SHARE + (1 - COARSEST_SHARE) * np.hypot(*np.indices((SIDE, SIDE))).ravel() / 5
    factors = np.outer([1] + [CHROMA] * (len(image) - 1), by_frequency).astype(np.float32)
    planes, corners = mix_channels(opponent, image), _corners(turn % every, every)
    if (
        min(noise.shape) >= 2 * SIDE
    ):  # a block keeps its mean, so coarser noise is first taken out at half the resolution
        coarse = np.array([cv2.pyrDown(plane) for plane in planes])
        shrunk = coarse.copy()
        shrink_blocks(shrunk, cv2.pyrDown(noise) * COARSE_NOISE, factors, corners)
        for plane, change in zip(planes, shrunk - coarse, strict=True):
            plane += cv2.pyrUp(change, dstsize=noise.shape[::-1])
    shrink_blocks(planes, noise, factors, corners)
    return mix_channels(opponent.T.copy(), planes)


def _corners(turn: int, every: int) -> np.ndarray:
    """A skewed lattice of blocks, which meets every row and column offset: their corners within one period."""
    top, left = np.indices((PERIOD, PERIOD))
    return np.ascontiguousarray(np.argwhere((left + 3 * top) % every == turn))
