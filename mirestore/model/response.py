"""The camera's response: between a frame's values and the linear light in which blur is a sum."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..burst import Burst, Encoding

# The primaries and the curve of IEC 61966-2-1.
SRGB_TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
SRGB_KNEE, SRGB_TOE_SLOPE, SRGB_OFFSET, SRGB_POWER = 0.04045, 12.92, 0.055, 2.4
MID_GREY = 0.18  # the light at which noise is stated
FARTHEST = 1e4  # times the range; float32 FFTs would lose the rest of a picture beside a larger value

Knots = tuple[float, ...] | np.ndarray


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
    curve : tuple of float
        A camera's tone curve after the encoding: the rising values, from 0 to 1, to which it takes evenly spaced
        ones. Empty if there is none.
    """

    encoding: Encoding = "linear"
    black: float = 0.0
    white: float = 1.0
    ceiling: float = np.inf
    curve: tuple[float, ...] = ()

    def to_light(self, values: np.ndarray) -> np.ndarray:
        unit = (values - self.black) / (self.white - self.black)
        if self.curve:
            unit = _bent(unit, self.curve, self._knots)
        return srgb_to_linear(unit) if self.encoding == "srgb" else unit

    def to_values(self, light: np.ndarray) -> np.ndarray:
        unit = self._encoded(light)
        return self.black + (self.white - self.black) * (_bent(unit, self._knots, self.curve) if self.curve else unit)

    def slope(self, light: np.ndarray) -> np.ndarray:
        """The derivative of `to_values`."""
        slope = np.full_like(light, self.white - self.black)
        if self.encoding == "srgb":
            knee = SRGB_KNEE / SRGB_TOE_SLOPE
            power = (1 + SRGB_OFFSET) / SRGB_POWER * np.maximum(light, knee) ** (1 / SRGB_POWER - 1)
            slope *= np.where(light > knee, power, SRGB_TOE_SLOPE)
        if self.curve:
            slope *= np.r_[1, np.diff(self.curve) / np.diff(self._knots), 1][
                np.digitize(self._encoded(light), self._knots)
            ]
        return slope

    @property
    def ceiling_light(self) -> float:
        """The light from which samples are clipped."""
        return float(self.to_light(np.array(self.ceiling)))

    @property
    def _knots(self) -> np.ndarray:
        return np.linspace(0, 1, len(self.curve))

    def _encoded(self, light: np.ndarray) -> np.ndarray:
        return linear_to_srgb(light) if self.encoding == "srgb" else light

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
        farthest = FARTHEST * (self.white - self.black)
        return self.to_light(values.clip(self.black - farthest, self.black + farthest)), values >= self.ceiling


def _bent(values: np.ndarray, before: Knots, after: Knots) -> np.ndarray:
    """The piecewise linear map of 0..1 onto itself that takes `before` to `after`. Values beyond stay as they are."""
    return values + np.interp(values, before, np.subtract(after, before)).astype(values.dtype)


def channels_first(image: np.ndarray) -> np.ndarray:
    """A user's (rows, columns[, channels]) image in the operators' (channels, rows, columns) layout."""
    return np.ascontiguousarray(np.moveaxis(np.atleast_3d(image), 2, 0))


def channels_last(planes: np.ndarray, ndim: int) -> np.ndarray:
    """The inverse of `channels_first`, for an image that had `ndim` axes."""
    return planes[0] if ndim == 2 else np.ascontiguousarray(np.moveaxis(planes, 0, 2))
