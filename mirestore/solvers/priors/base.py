"""What a prior is, and the values that it works on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..._runtime.compilation import compiled

Denoiser = Callable[[np.ndarray, float], np.ndarray]

TOE = 0.05  # of the scene's brightness; below it the root turns linear, so that noise in the black is not magnified


class Prior(Protocol):
    """One is made for each tile, and called once a round."""

    def __call__(self, image: np.ndarray, variance: np.ndarray, settling: bool) -> np.ndarray:
        """Denoise (channels, rows, columns) stabilised values with this noise variance at each pixel.

        Unless the solver is `settling`, a rough answer will do.
        """


@dataclass(frozen=True)
class Stabiliser:
    """The root of light, in which shadows and highlights have about the same texture, and the same shot noise."""

    brightness: float

    @property
    def toe(self) -> float:
        return TOE * self.brightness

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
