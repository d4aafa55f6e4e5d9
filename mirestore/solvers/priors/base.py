"""What a prior is, and the values that it works on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ..._runtime.compilation import compiled
from ...model.noise import NoiseProfile, opponent_colours
from ._shrinkage import DCT, SIDE

Denoiser = Callable[[np.ndarray, float], np.ndarray]

KERNEL_NOISE = 1.2  # of the noise's variance
TEMPER = 0.5  # under blur, a peak of the spectrum counts by its root: in full it costs texture, and gains no PSNR
OCTAVES = 3  # at which blocks are shrunk


class NoiseBands(NamedTuple):
    """The noise in the DCT of blocks, relative to the variance that a prior is given.

    Attributes
    ----------
    variances : (OCTAVES, colours, SIDE²) ndarray
        Of some uncorrelated colours, in the picture and in each `cv2.pyrDown` of it.
    mixing : (channels, colours) ndarray
        From those colours to the picture's channels.
    """

    variances: np.ndarray
    mixing: np.ndarray


def noise_bands(profile: NoiseProfile, scale: int, spreads: np.ndarray, grey_of: int, blurred: float) -> NoiseBands:
    """The bands of a result at `scale`, whose channels have noise in proportion to `spreads`.

    Parameters
    ----------
    grey_of : int
        The number of channels whose mean the result is, or 0.
    blurred : float
        The share of the spectrum that the frames lack. A kernel's own errors fill a spectrum that a codec has emptied.
    """
    frequencies = (np.arange(64) + 0.5) * np.pi / 64
    power = np.maximum(profile.power(scale * frequencies, scale * frequencies), KERNEL_NOISE * blurred)
    power = np.minimum(power, power ** (1 - TEMPER * blurred))
    passed, variances = np.full(len(frequencies), 1 / len(frequencies)), []
    for octave in range(OCTAVES):
        basis = passed * np.abs(DCT @ np.exp(1j * 2**octave * np.outer(np.arange(SIDE), frequencies))) ** 2
        variances.append((basis @ power @ basis.T).reshape(len(power), -1))
        passed = passed * np.cos(2**octave * frequencies / 2) ** 8
    bands = np.broadcast_to(np.array(variances)[:, : len(spreads)], (OCTAVES, len(spreads), SIDE**2))
    return NoiseBands(bands / max(1, grey_of), spreads[:, None] * opponent_colours(len(spreads)).T)


class Prior(Protocol):
    """One is made for each tile, and called once a round."""

    def __call__(self, image: np.ndarray, variance: np.ndarray, settling: bool) -> np.ndarray:
        """Denoise (channels, rows, columns) stabilised values with this noise variance at each pixel.

        Unless the solver is `settling`, a rough answer will do.
        """


PriorMaker = Callable[[NoiseBands, "Stabiliser"], Prior]


@dataclass(frozen=True)
class Stabiliser:
    """The root of light, in which shadows and highlights have about the same texture, and the same shot noise."""

    toe: float  # below this light the root turns linear

    def of(self, light: np.ndarray) -> np.ndarray:
        return _root(light, np.float32(self.toe))

    def to_light(self, stabilised: np.ndarray) -> np.ndarray:
        return _square(stabilised, np.float32(self.toe))

    def stretch(self, light: np.ndarray) -> np.ndarray:
        """The squared derivative of `of`."""
        return 1 / (light.clip(0) + self.toe)


@compiled
def _root(light: np.ndarray, toe: np.float32) -> np.ndarray:
    values, roots, zero = light.ravel(), np.empty(light.size, light.dtype), np.float32(0)
    slope = np.float32(1) / np.sqrt(toe)
    for i in range(len(values)):
        roots[i] = np.float32(2) * np.sqrt(max(values[i], zero) + toe) + min(values[i], zero) * slope
    return roots.reshape(light.shape)


@compiled
def _square(stabilised: np.ndarray, toe: np.float32) -> np.ndarray:
    roots, light, knee = stabilised.ravel(), np.empty(stabilised.size, stabilised.dtype), np.sqrt(toe)
    for i in range(len(roots)):
        half = np.float32(0.5) * roots[i]
        light[i] = np.square(max(half, knee)) - toe + min(half - knee, np.float32(0)) * (knee + knee)
    return light.reshape(stabilised.shape)
