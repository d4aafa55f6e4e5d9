"""Which values each format gets of a result, and at what depth."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from mirestore.burst import Burst, Encoding, natural_levels
from mirestore.io import highlights
from mirestore.io.development import by_bands, camera_rows, develop_rows
from mirestore.io.metadata import icc
from mirestore.model.response import linear_to_srgb, srgb_to_linear

Depth = Literal[8, 16, "float"]

FLOATS, BYTES, WORDS = np.dtype(np.float32), np.dtype(np.uint8), np.dtype(np.uint16)
STATE_THEIR_DEPTH = ("JPEG 2000", "PGM", "PPM", "SER")
# The factor takes 8-bit counts to the same share of 16 bits, and keeps zero.
WIDER = {"uint8": (WORDS, 257), "int8": (np.dtype(np.int16), 256)}
MOST_HEADROOM_IN_16_BITS = 8  # three stops; more would cost the shadows their steps, so floats are taken
SURVEYED_ROWS = 256
# Floats may be in any units. They are taken to be in others than 0..1 if all but a few outliers do not fit these
# bounds, which leave room for noise and overshoot; or if at 8 bits every pixel would be black.
NEAR_UNIT_RANGE, OUTLIERS, DARKEST_PEAK = (-1, 2), 0.005, 1 / 255


class Conversion(NamedTuple):
    """How a result becomes the values that a file stores.

    Attributes
    ----------
    rows : callable
        From a result and a slice of its rows to their values, before rounding and clipping.
    dtype : dtype
    white : float
        The white that the file states.
    encoding : {"linear", "srgb"}
    line : (float, float) or None
        The gain and the offset, if that is all that `rows` applies.
    highest : float
        Where values are clipped, if that is below the end of their type.
    facts : dict
        Metadata that replaces the reference frame's.
    """

    rows: Callable[[np.ndarray, slice], np.ndarray]
    dtype: np.dtype
    white: float
    encoding: Encoding
    line: tuple[float, float] | None = None
    highest: float = np.inf
    facts: dict[str, Any] | None = None

    def pixels(self, image: np.ndarray) -> np.ndarray:
        """All of `image` in the file's own type."""
        return by_bands(lambda rows: self._cast(self.rows(image, rows)), image.shape, self.dtype)

    def deviations(self, image: np.ndarray, deviations: np.ndarray) -> np.ndarray:
        """Standard deviations of `image` as those of its stored values; to first order, where there is a curve."""
        if self.line:
            return (self.line[0] * deviations).astype(np.float32)
        above, below = image + deviations, image - deviations
        return by_bands(lambda rows: np.abs(self.rows(above, rows) - self.rows(below, rows)) / 2, image.shape, FLOATS)

    def _cast(self, values: np.ndarray) -> np.ndarray:
        if self.dtype.kind == "f" or values.dtype == self.dtype:
            return values
        limits = np.iinfo(self.dtype)
        # As a float, the largest 64-bit integer rounds up past its own range.
        top = limits.max if self.dtype.itemsize < 8 else np.nextafter(float(limits.max), 0)
        return np.rint(values).clip(limits.min, min(top, self.highest))


@dataclass(frozen=True)
class Rendering:
    """A result with its frames, which say what its values mean."""

    image: np.ndarray
    like: Burst
    reference: int = 0

    @property
    def facts(self) -> dict[str, Any]:
        return self.like.metadata[self.reference]

    @cached_property
    def headroom(self) -> float:
        """The linear light, with white at 1, up to which the result holds more than overshoot."""
        return highlights.headroom(self._light(self.image), self.facts)

    def conversion(self, name: str, depth: Depth | None) -> Conversion:
        """That for the format of this name. With no depth, each format takes its usual one."""
        (black, white), own = self.like.levels, self._own_type
        if name == "NPY":
            return Conversion(lambda image, rows: image[rows], self.image.dtype, 1, self._encoding, (1, 0))
        if name == "FITS":  # floats, since a sharpened star may peak above the frames' type
            return self._line(white - black, black, FLOATS, white)
        if name == "DNG":
            return self._linear_light(depth)
        viewing = BYTES if name == "JPEG" or depth == 8 else WORDS
        keeps_hdr = name == "TIFF" and depth in (None, "float")
        if self._is_from_sensor or ("hdr_peak" in self.facts and not keeps_hdr):
            return self._developed(FLOATS if depth == "float" else viewing)

        own_depth = "float" if own.kind == "f" else 8 * own.itemsize
        if own.name in WIDER and (depth == 16 or (name, depth) == ("TIFF", None)):
            wider, factor = WIDER[own.name]
            if name == "TIFF" or wider == WORDS:
                return self._line(factor * (white - black), factor * black, wider, np.iinfo(wider).max)
        if name == "TIFF" and depth in (None, own_depth):
            return self._line(white - black, black, own, white)
        if depth == "float":
            return self._line(1, 0, FLOATS, 1)._replace(facts=self._profile_for_floats(self._encoding))
        if name != "JPEG" and self._has_plain_counts and (depth != 8 or own == BYTES):
            stored = BYTES if own == BYTES else WORDS
            top = np.iinfo(stored).max
            # The frames' own depth, such as 12 bits in 16, if the format can say so.
            has_depth = name in STATE_THEIR_DEPTH and black == 0 and top // 256 < white <= top
            limit = int(white) if has_depth and self.like[self.reference].max() <= white else top
            return self._line(white - black, black, stored, limit)._replace(highest=limit)
        (low, high), top = self._viewing_range, np.iinfo(viewing).max
        return self._line(top / (high - low), -top * low / (high - low), viewing, top)

    def shown(self) -> np.ndarray:
        """What a JPEG would show, from 0 to 1 and before rounding."""
        chosen = self.conversion("JPEG", None)
        return by_bands(lambda rows: chosen.rows(self.image, rows) / chosen.white, self.image.shape, FLOATS).clip(0, 1)

    def clipped_share(self, conversion: Conversion) -> float:
        """The share of the pixels whose light above white a file would lose."""
        if conversion.dtype.kind == "f":
            return 0.0
        # Counts of fewer bits than their type have room above white.
        gain, offset = conversion.line or (conversion.white, 0)
        highest = (min(conversion.highest, np.iinfo(conversion.dtype).max) - offset) / gain
        lines = _surveyed(len(self.image))
        share = float(np.mean(np.atleast_3d(self.image[lines, lines]).max(axis=2) > highest))
        return share if share and self.headroom > 1 else 0.0

    def tone_mapped(self) -> "Rendering":
        """The result with all its light within white, and the shadows lifted that a bracket's brighter frames show."""
        light, peak, (low, high) = self._light(self.image), self.headroom, self._viewing_range
        lines = _surveyed(self.like.size[0])
        frames = (self._light(self.like.samples(index, lines, lines)) for index in range(len(self.like)))
        lift = max(highlights.exposure_ratio(frame, light[lines, lines]) for frame in frames)
        balance = np.float32(self.facts.get("white_balance", 1))
        # Clipped after the white balance, so that what every frame clipped stays white.
        light = np.minimum(light * balance, peak)
        gains = highlights.tone_gains(np.atleast_3d(light).max(axis=2), peak, lift)
        light *= gains.reshape(gains.shape + (1,) * (light.ndim - 2)) / balance
        values = linear_to_srgb(light) if self._encoding == "srgb" else light * self.facts.get("saturation", 1)
        metadata = tuple(facts | {"hdr_peak": 1.0} if "hdr_peak" in facts else facts for facts in self.like.metadata)
        return replace(self, image=low + (high - low) * values, like=replace(self.like, metadata=metadata))

    @property
    def _encoding(self) -> Encoding:
        return self.like.likely_encoding

    @property
    def _is_from_sensor(self) -> bool:
        return self.like.cfa is not None or "raw" in self.facts

    @property
    def _own_type(self) -> np.dtype:
        dtype = self.like.stored_type
        return np.dtype(dtype.name) if dtype.kind in "iu" else np.result_type(dtype, np.float32)

    @property
    def _has_plain_counts(self) -> bool:
        """Whether the frames hold counts that a PNG can keep as they are."""
        own, frame = self._own_type, self.like[self.reference]
        if own.kind == "f" or own.itemsize <= 2:
            return own.kind == "u"
        return bool(frame.min() >= 0 and frame.max() <= np.iinfo(np.uint16).max)

    @cached_property
    def _viewing_range(self) -> tuple[float, float]:
        """The values to show as black and white: 0 and 1, or the frame's own extremes if it is in other units."""
        dtype = self.like.stored_type
        states_white = "raw" in self.facts or "hdr_peak" in self.facts or self.like.levels != natural_levels(dtype)
        if states_white or (dtype.kind != "f" and dtype.itemsize <= 2):
            return 0.0, 1.0
        samples = self.like.samples(self.reference)
        darkest, brightest = min(0.0, float(samples.min())), float(samples.max())
        low, high = np.quantile(samples, [OUTLIERS, 1 - OUTLIERS])
        in_unit_range = NEAR_UNIT_RANGE[0] <= low and high <= NEAR_UNIT_RANGE[1] and brightest - darkest >= DARKEST_PEAK
        if in_unit_range or darkest >= brightest:
            return 0.0, 1.0
        return 0.0 if self._is_from_sensor else darkest, brightest

    def _unit(self, values: np.ndarray) -> np.ndarray:
        low, high = self._viewing_range
        return values if (low, high) == (0, 1) else (values - low) / (high - low)

    def _light(self, values: np.ndarray) -> np.ndarray:
        """Linear light with white at 1, as a new float32 array."""
        decode = srgb_to_linear if self._encoding == "srgb" else lambda unit: unit / self.facts.get("saturation", 1)
        return by_bands(lambda rows: decode(self._unit(values[rows])), values.shape, FLOATS)

    def _line(self, gain: float, offset: float, dtype: np.dtype, white: float) -> Conversion:
        def values(image: np.ndarray, rows: slice) -> np.ndarray:
            return offset + gain * image[rows].astype(float)

        return Conversion(values, dtype, white, self._encoding, (gain, offset))

    def _profile_for_floats(self, encoding: Encoding) -> dict[str, Any]:
        """Editors take floats with no profile for linear light."""
        if encoding == "linear" or "icc_profile" in self.facts or self.like.channels not in (1, 3):
            return {}
        return {"icc_profile": icc.made(grey=self.like.channels == 1)}

    def _developed(self, dtype: np.dtype) -> Conversion:
        top, ceiling = (1, self.headroom) if dtype == FLOATS else (np.iinfo(dtype).max, 1.0)

        def values(image: np.ndarray, rows: slice) -> np.ndarray:
            return top * develop_rows(image, rows, self.like, self.reference, self._viewing_range[1], ceiling)

        facts = self._profile_for_floats("srgb") if dtype == FLOATS else {}
        return Conversion(values, dtype, top, self._encoding, facts=facts)

    def _linear_light(self, depth: Depth | None) -> Conversion:
        """For DNG. Editors clip at its white level, so that is raised, and its exposure is raised to make up for it."""
        space = icc.measured(self.facts["icc_profile"]) if "icc_profile" in self.facts else None
        decode = np.asarray if self._encoding == "linear" else space.to_light if space else srgb_to_linear

        def light(image: np.ndarray, rows: slice) -> np.ndarray:
            if self._is_from_sensor:
                return camera_rows(image, rows, self.like, self.reference) / self._viewing_range[1]
            return decode(self._unit(image[rows].astype(float)))

        holds_hdr = "hdr_peak" in self.facts or ("raw" in self.facts and self._own_type.kind == "f")
        if holds_hdr and depth != 16:  # such frames have light above their white level too
            return Conversion(light, FLOATS, 1, "linear")
        facts: dict[str, Any] = {"colour_matrix": space.to_srgb} if space and not space.has_srgb_primaries else {}
        if depth == "float" or (depth is None and self.headroom > MOST_HEADROOM_IN_16_BITS):
            white = np.ceil(self.headroom)  # the tag is a whole number
            return Conversion(light, FLOATS, white, "linear", facts=facts | {"headroom": white})
        top = np.iinfo(WORDS).max
        facts |= {"headroom": self.headroom}
        return Conversion(lambda *part: top / self.headroom * light(*part), WORDS, top, "linear", facts=facts)


def _surveyed(rows: int) -> slice:
    """A few hundred rows or columns, at an odd step that meets every colour of a mosaic."""
    return slice(None, None, max(1, rows // SURVEYED_ROWS) | 1)
