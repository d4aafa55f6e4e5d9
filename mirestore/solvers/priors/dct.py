"""The prior of the non-blind step: small blocks of a picture are sparse in the DCT, and its channels agree."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..._runtime.compilation import compiled
from ._shrinkage import PERIOD, SIDE, mix_channels, shrink_blocks

TOE = 0.05  # of the scene's brightness; below it the root turns linear, so that noise in the black is not magnified
CHROMA = 2.0  # differences between channels hold less detail than their mean, and are shrunk this much harder
GREY_BIAS = 0.1
COARSEST_SHARE = 0.18  # shrinkage at the lowest frequency; it grows with frequency, as natural spectra fall
OCTAVES = 2  # a third gains nothing
COARSE_NOISE = 0.1  # what is left of the variance at half the resolution
# One block in this many is shrunk in a round. Denser gains under 0.05 dB, and only the last rounds need that many.
DENSE, SPARSE = 8, 16
ZERO, HALF, ONE, TWO = np.array([0, 0.5, 1, 2], np.float32)


@dataclass(frozen=True)
class Lightness:
    """The root of light, in which shadows and highlights have about the same texture, and the same shot noise."""

    brightness: float

    @property
    def toe(self) -> float:
        return TOE * self.brightness

    def of(self, light: np.ndarray) -> np.ndarray:
        return _root(light, np.float32(self.toe))

    def to_light(self, lightness: np.ndarray) -> np.ndarray:
        return _square(lightness, np.float32(self.toe))

    def stretch(self, light: np.ndarray) -> np.ndarray:
        """The squared derivative of `of`."""
        return 1 / (light.clip(0) + self.toe)


@compiled
def _root(light: np.ndarray, toe: np.float32) -> np.ndarray:
    values, roots, slope = light.ravel(), np.empty(light.size, light.dtype), ONE / np.sqrt(toe)
    for i in range(len(values)):
        roots[i] = TWO * np.sqrt(max(values[i], ZERO) + toe) + min(values[i], ZERO) * slope
    return roots.reshape(light.shape)


@compiled
def _square(lightness: np.ndarray, toe: np.float32) -> np.ndarray:
    roots, light, knee = lightness.ravel(), np.empty(lightness.size, lightness.dtype), np.sqrt(toe)
    for i in range(len(roots)):
        light[i] = np.square(max(HALF * roots[i], knee)) - toe + min(roots[i] - TWO * knee, ZERO) * knee
    return light.reshape(lightness.shape)


def opponent_colours(image: np.ndarray) -> np.ndarray:
    """The principal axes of an image's detail as rows, the main one first: grey, whatever the white balance."""
    detail = (image[:, 4::4, 4::4] - image[:, :-4:4, :-4:4]).reshape(len(image), -1)
    covariance = np.einsum("in,jn->ij", detail, detail)
    covariance += GREY_BIAS * covariance.trace() + 1e-20  # so that tiles with little detail agree
    return np.ascontiguousarray(np.linalg.eigh(covariance)[1].T[::-1], np.float32)


def denoise(image: np.ndarray, opponent: np.ndarray, noise: np.ndarray, turn: int, every: int) -> np.ndarray:
    """Shrink a (channels, rows, columns) image in `opponent_colours`, given each pixel's noise variance.

    It takes one block in `every`, and each `turn` other ones.
    """
    by_frequency = COARSEST_SHARE + (1 - COARSEST_SHARE) * np.hypot(*np.indices((SIDE, SIDE))).ravel() / 5
    factors = np.outer([1] + [CHROMA] * (len(image) - 1), by_frequency).astype(np.float32)
    shrunk = _shrink(mix_channels(opponent, image), noise, factors, (turn % every, every), OCTAVES)
    return mix_channels(opponent.T.copy(), shrunk)


def _shrink(
    planes: np.ndarray, noise: np.ndarray, factors: np.ndarray, lattice: tuple[int, int], octaves: int
) -> np.ndarray:
    """In place. A block keeps its mean, so noise coarser than a block is first taken out at half the resolution."""
    if octaves > 1 and min(noise.shape) >= 2 * SIDE:
        coarse = np.array([cv2.pyrDown(plane) for plane in planes])
        changes = _shrink(coarse.copy(), cv2.pyrDown(noise) * COARSE_NOISE, factors, lattice, octaves - 1) - coarse
        for plane, change in zip(planes, changes, strict=True):
            plane += cv2.pyrUp(change, dstsize=noise.shape[::-1])
    shrink_blocks(planes, noise, factors, _corners(*lattice))
    return planes


def _corners(turn: int, every: int) -> np.ndarray:
    """A skewed lattice of blocks, which meets every row and column offset: their corners within one period."""
    top, left = np.indices((PERIOD, PERIOD))
    return np.ascontiguousarray(np.argwhere((left + 3 * top) % every == turn))
