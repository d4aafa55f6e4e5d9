"""The camera's response: between a frame's values and the linear light in which blur is a sum."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..burst import Burst, Encoding

# The primaries and the curve of IEC 61966-2-1.
SRGB_TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
SRGB_KNEE, SRGB_TOE_SLOPE, SRGB_OFFSET, SRGB_POWER = 0.04045, 12.92, 0.055, 2.4
CLIPPED_SHARE = 0.99  # of the top value; compression scatters clipped pixels a little below it
PILE_UP = 5e-4  # a larger share of samples at exactly the top value means that the sensor clipped there
SURVEYED_ROWS = 256


def srgb_to_linear(values: np.ndarray) -> np.ndarray:
    """The sRGB decoding, continued beyond 0..1."""
    curve = ((np.maximum(values, SRGB_KNEE) + SRGB_OFFSET) / (1 + SRGB_OFFSET)) ** SRGB_POWER
    return np.where(values > SRGB_KNEE, curve, values / SRGB_TOE_SLOPE)


def linear_to_srgb(light: np.ndarray) -> np.ndarray:
    """The sRGB encoding, continued beyond 0..1."""
    knee = SRGB_KNEE / SRGB_TOE_SLOPE
    curve = (1 + SRGB_OFFSET) * np.maximum(light, knee) ** (1 / SRGB_POWER) - SRGB_OFFSET
    return np.where(light > knee, curve, light * SRGB_TOE_SLOPE)


@dataclass(frozen=True)
class Response:
    """How values in the space of `Burst.samples`, which is also that of results, stand for light.

    Attributes
    ----------
    encoding : {"linear", "srgb"}
    black, white : float
        The values of light 0 and 1.
    ceiling : float
        Values from here up are clipped: the light was at least this bright.
    """

    encoding: Encoding = "linear"
    black: float = 0.0
    white: float = 1.0
    ceiling: float = np.inf

    @classmethod
    def survey(cls, burst: Burst, encoding: Encoding) -> "Response":
        """The range and the clipping level that the frames show."""
        rows = slice(None, None, max(1, burst.size[0] // SURVEYED_ROWS) | 1)
        surveyed = []
        for index, valid in enumerate(burst.valid):
            samples = burst.samples(index, rows, rows)
            surveyed.append((samples if valid is None else samples[valid[rows, rows]]).ravel())
        values = np.concatenate(surveyed) if sum(map(len, surveyed)) else np.zeros(1)
        low, top = float(np.quantile(values[::5], 0.01)), float(values.max())
        zero = max(0.0, burst.levels[0] / (burst.levels[0] - burst.levels[1]))  # above 0 for signed integers
        black = low if low - zero < -0.1 * (top - low) else zero  # noise alone does not reach that far below zero
        nominal = black == 0 and (burst[0].dtype == np.uint8 or 0.25 < top < 1.5)
        white = 1.0 if nominal else top if top > black else black + 1
        clipped = CLIPPED_SHARE <= top <= 1 or (top > low and np.mean(values == top) > PILE_UP)
        return cls(encoding, black, white, black + CLIPPED_SHARE * (top - black) if clipped else np.inf)

    def to_light(self, values: np.ndarray) -> np.ndarray:
        unit = (values - self.black) / (self.white - self.black)
        return srgb_to_linear(unit) if self.encoding == "srgb" else unit

    def to_values(self, light: np.ndarray) -> np.ndarray:
        return self.black + (self.white - self.black) * (linear_to_srgb(light) if self.encoding == "srgb" else light)

    def slope(self, light: np.ndarray) -> np.ndarray:
        """The derivative of `to_values`."""
        if self.encoding == "linear":
            return np.full_like(light, self.white - self.black)
        knee = SRGB_KNEE / SRGB_TOE_SLOPE
        curve = (1 + SRGB_OFFSET) / SRGB_POWER * np.maximum(light, knee) ** (1 / SRGB_POWER - 1)
        return (self.white - self.black) * np.where(light > knee, curve, SRGB_TOE_SLOPE).astype(light.dtype)

    def read(self, burst: Burst, index: int, rows: slice, columns: slice) -> tuple[np.ndarray, np.ndarray]:
        """Part of a frame as float32 light, and where it is clipped: both (channels, rows, columns)."""
        counts = burst[index][rows, columns]
        if counts.dtype == np.uint8:  # a table is ten times as fast as the power
            black, white = burst.levels
            table = ((np.arange(256) - black) / (white - black)).astype(np.float32)
            counts = channels_first(counts)
            light = cv2.LUT(counts.reshape(-1, counts.shape[2]), self.to_light(table)).reshape(counts.shape)
            return light, counts >= int(np.searchsorted(table, self.ceiling))
        values = channels_first(burst.samples(index, rows, columns))
        return self.to_light(values), values >= self.ceiling


def channels_first(image: np.ndarray) -> np.ndarray:
    """A user's (rows, columns[, channels]) image in the operators' (channels, rows, columns) layout."""
    return np.ascontiguousarray(np.moveaxis(np.atleast_3d(image), 2, 0))


def channels_last(planes: np.ndarray, ndim: int) -> np.ndarray:
    """The inverse of `channels_first`, for an image that had `ndim` axes."""
    return planes[0] if ndim == 2 else np.ascontiguousarray(np.moveaxis(planes, 0, 2))
