"""The noise of a simulated frame: counted photons, and Gaussian noise that may have a grain and colours."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..model.response import MID_GREY
from .effects import Effects


@dataclass(frozen=True)
class Noise:
    """One frame's noise. `deviation` and `read_share` are `simulate`'s `noise` and `read_share`."""

    deviation: float
    read_share: float
    effects: Effects

    @property
    def shot(self) -> float:
        """The variance for each unit of light, as a mean over the colours."""
        return self._gaussian_shot * self._colour_power + self._photon

    @property
    def read(self) -> float:
        """The variance in the dark, as a mean over the colours."""
        return self._gaussian_read * self._colour_power

    @property
    def at_mid_grey(self) -> float:
        """The standard deviation of all of it."""
        return float(np.sqrt(self.deviation**2 * self._colour_power + self._photon * MID_GREY))

    def __call__(
        self, light: np.ndarray, sampled: Callable[[np.ndarray], np.ndarray], random: np.random.Generator
    ) -> np.ndarray:
        """The noisy samples that a sensor takes of (channels, h, w) light. `sampled` is its colour filter."""
        samples = sampled(light)
        if self.effects.has_coloured_noise:
            deviates = sampled(self._coloured(light.shape, random))
        else:
            deviates = random.standard_normal(samples.shape)
        gaussian = np.sqrt(self._gaussian_shot * samples.clip(0) + self._gaussian_read) * deviates
        if self._photon:
            samples = self._photon * random.poisson(samples.clip(0) / self._photon)
        return samples + gaussian

    def _coloured(self, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
        """Normal deviates with each channel's grain and strength."""
        channels, grey = shape[0], self.effects.grey_noise
        white = np.sqrt(1 - grey) * random.standard_normal(shape) + np.sqrt(grey) * random.standard_normal(shape[1:])
        impulse = np.eye(1, shape[1] * shape[2]).reshape(shape[1:])
        planes = []
        for plane, width in zip(white, np.broadcast_to(self.effects.grain, channels), strict=True):
            smoothed, kernel = ndimage.gaussian_filter([plane, impulse], float(width), mode="wrap", axes=(1, 2))
            planes.append(smoothed / np.linalg.norm(kernel))  # the grain leaves the variance as it was
        return np.reshape(self.effects.channel_noise, (-1, 1, 1)) * np.array(planes)

    @property
    def _gaussian_shot(self) -> float:
        return (1 - self.read_share) * self.deviation**2 / MID_GREY

    @property
    def _gaussian_read(self) -> float:
        return self.read_share * self.deviation**2

    @property
    def _colour_power(self) -> float:
        return float(np.mean(np.square(self.effects.channel_noise)))

    @property
    def _photon(self) -> float:
        """The light of one photon; 0 if they are not counted."""
        return 1 / self.effects.photons if self.effects.photons else 0.0
