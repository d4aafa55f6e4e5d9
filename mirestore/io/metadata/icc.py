"""ICC profiles: made from primaries and a curve, and known by what they do to colours, whatever their names."""

from functools import cache
from typing import Any, NamedTuple

import imagecodecs
import numpy as np

from mirestore.model.response import srgb_to_linear

Chromaticity = tuple[float, float]

D65 = (0.3127, 0.329)
SRGB_PRIMARIES = ((0.64, 0.33), (0.3, 0.6), (0.15, 0.06))
ADOBE_PRIMARIES, ADOBE_GAMMA = ((0.64, 0.33), (0.21, 0.71), (0.15, 0.06)), 563 / 256
GREYS = np.linspace(0, 1, 1024, dtype=np.float32)
SPACES = {b"GRAY": "gray", b"RGB ": "rgb"}
RELATIVE_COLORIMETRIC = 1
# In linear light. A plain gamma of 2.2 passes for sRGB's curve, and one of 1.8 does not.
CURVE_TOLERANCE, MATRIX_TOLERANCE = 0.012, 0.02


class Space(NamedTuple):
    """What a profile means: the light of each of `GREYS`, and the matrix from that light to linear sRGB."""

    curve: np.ndarray
    to_srgb: np.ndarray

    @property
    def is_linear(self) -> bool:
        return bool(np.abs(self.curve - GREYS).max() < CURVE_TOLERANCE)

    @property
    def has_srgb_curve(self) -> bool:
        return bool(np.abs(self.curve - srgb_to_linear(GREYS)).max() < CURVE_TOLERANCE)

    @property
    def has_srgb_primaries(self) -> bool:
        return bool(np.abs(self.to_srgb - np.eye(3)).max() < MATRIX_TOLERANCE)

    def to_light(self, values: np.ndarray) -> np.ndarray:
        """The light of values. Beyond 0..1, where a profile says nothing, results follow sRGB's curve."""
        return np.where((values < 0) | (values > 1), srgb_to_linear(values), np.interp(values, GREYS, self.curve))


def trimmed(profile: bytes) -> bytes:
    """The profile without the padding that some cameras put after the size in its header."""
    return profile[: int.from_bytes(profile[:4])]


def space_name(profile: bytes) -> str | None:
    """Either "gray" or "rgb"; None for a profile of another space, such as CMYK."""
    return SPACES.get(profile[16:20])


@cache
def measured(profile: bytes) -> Space | None:
    """What a grey or RGB profile means; None if it is damaged."""
    name = space_name(profile)

    def light(values: np.ndarray) -> np.ndarray:
        spaces: dict[str, Any] = {"colorspace": name, "outcolorspace": "rgb", "intent": RELATIVE_COLORIMETRIC}
        return imagecodecs.cms_transform(values[None], profile, made(gamma=1.0), **spaces)[0].astype(float)

    try:
        if name == "gray":
            return Space(light(GREYS)[:, 1], np.eye(3))
        primaries = light(np.eye(3, dtype=np.float32)).T
        return Space(light(GREYS[:, None].repeat(3, axis=1))[:, 1], primaries)
    except imagecodecs.CmsError:
        return None


@cache
def made(
    primaries: tuple[Chromaticity, ...] = SRGB_PRIMARIES,
    white: Chromaticity = D65,
    *,
    gamma: float | None = None,
    grey: bool = False,
) -> bytes:
    """A profile with this gamma, or with sRGB's curve if there is none."""
    curve = {"gamma": gamma} if gamma else {"transferfunction": srgb_to_linear(GREYS)}
    corners = None if grey else [value for primary in primaries for value in (*primary, 1)]
    profile = imagecodecs.cms_profile("gray" if grey else "rgb", whitepoint=(*white, 1), primaries=corners, **curve)
    # A fixed date of creation, so that the same input gives the same bytes.
    return profile[:24] + np.array([2000, 1, 1, 0, 0, 0], ">u2").tobytes() + profile[36:]
