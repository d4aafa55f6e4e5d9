"""What all frames' noise has in common: how it depends on brightness, and how it is correlated."""

from dataclasses import dataclass, field

import numpy as np

LAGS = 7  # the farthest that a correlation is held, in input pixels


@dataclass(frozen=True, eq=False)
class NoiseProfile:
    """How a camera's noise departs from white shot and read noise. The default is not at all.

    Attributes
    ----------
    levels : (knots,) ndarray
        Rising light, at a frame's own exposure.
    factors : (channels or 1, knots) ndarray
        Each channel's variance at those levels, over a frame's `shot` × light + `read`.
    correlation : (channels or 1, rows, columns) ndarray
        The autocovariance of each of the `opponent_colours` of errors that have a variance of 1 in every channel.
        It is odd-sized and centred.
    """

    levels: np.ndarray = field(default_factory=lambda: np.zeros(1))
    factors: np.ndarray = field(default_factory=lambda: np.ones((1, 1)))
    correlation: np.ndarray = field(default_factory=lambda: np.ones((1, 1, 1)))

    def factor(self, light: np.ndarray, channel: int | None = None) -> np.ndarray:
        """The factor on a channel's variance, or the mean of all channels' factors."""
        factors = self.factors.mean(axis=0) if channel is None else self.factors[channel % len(self.factors)]
        return np.interp(light, self.levels, factors).astype(np.float32)

    def power(self, down: np.ndarray, across: np.ndarray) -> np.ndarray:
        """The (colours, n, m) noise power at n and m frequencies, in radians an input pixel. White noise has 1."""
        rows, columns = (
            np.cos(np.outer(axis, np.arange(length) - length // 2))
            for axis, length in zip((down, across), self.correlation.shape[1:], strict=True)
        )
        return (rows @ self.correlation @ columns.T).clip(0)

    def passed(self, sigma: float) -> float:
        """The variance of the channels' mean after a Gaussian blur, over what white noise would leave."""
        frequencies = (np.arange(16) + 0.5) * min(np.pi, 3 / max(sigma, 1e-9)) / 16
        weights = np.exp(-((sigma * frequencies) ** 2))
        return float(weights @ self.power(frequencies, frequencies)[0] @ weights / weights.sum() ** 2)

    @property
    def finest(self) -> float:
        """The `finest_detail` of the channels' mean, over what white noise would have."""
        frequencies = (np.arange(8) + 0.5) * np.pi / 8
        passed = np.add.outer(*[np.sin(frequencies / 2) ** 8] * 2)
        return float(np.average(self.power(frequencies, frequencies)[0], weights=passed))

    def of_grey(self, pixel: float = 1) -> "NoiseProfile":
        """The profile of the channels' mean, in pixels that are `pixel` input pixels wide."""
        coarse = np.full((1, 1, 1), self.passed(pixel / 2))
        return NoiseProfile(
            self.levels, self.factors.mean(axis=0)[None], self.correlation[:1] if pixel == 1 else coarse
        )


def opponent_colours(channels: int) -> np.ndarray:
    """Orthonormal rows: the channels' mean, and then their differences."""
    rows = np.cos(np.pi * np.outer(np.arange(channels), np.arange(channels) + 0.5) / channels)
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)
