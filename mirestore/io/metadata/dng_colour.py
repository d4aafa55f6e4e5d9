"""A DNG's colour: its camera profile, and its white balance where LibRaw cannot give it."""

from typing import Any

import numpy as np
from tifffile import DATATYPE

from mirestore.io.metadata.calibration import TiffTag
from mirestore.io.metadata.colour import D65, xyz
from mirestore.model.response import SRGB_TO_XYZ

# The camera's colour profile. It stays true of a result, which is still in camera RGB.
PROFILE_NAMES = {
    *("UniqueCameraModel", "AnalogBalance", "BaselineExposure", "BaselineExposureOffset", "DefaultBlackRender"),
    *(f"{name}{n}" for n in (1, 2) for name in ("ColorMatrix", "ForwardMatrix", "CameraCalibration")),
    *("CalibrationIlluminant1", "CalibrationIlluminant2", "CameraCalibrationSignature", "ProfileCalibrationSignature"),
    *("ProfileName", "ProfileCopyright", "ProfileEmbedPolicy", "ProfileToneCurve", "ColorimetricReference"),
    *("ProfileHueSatMapDims", "ProfileHueSatMapData1", "ProfileHueSatMapData2", "ProfileHueSatMapEncoding"),
    *("ProfileLookTableDims", "ProfileLookTableData", "ProfileLookTableEncoding"),
}
# Since DNG 1.6: a third illuminant with its matrices and table, and the data of custom illuminants; then the
# profile's dynamic range and group.
LATER_PROFILE_CODES = {*range(52529, 52536), 52537, 52551, 52552}
# The colour temperatures of EXIF's light sources. The others are near daylight.
KELVIN = {2: 4150, 3: 2850, 10: 6500, 11: 7500, 12: 6400, 13: 5050, 14: 4150, 15: 3525, 16: 2925, 17: 2850}
KELVIN |= {18: 4870, 19: 6770, 21: 6500, 22: 7500, 23: 5000, 24: 3200}
DAYLIGHT_KELVIN = 5500


def profile(first: Any) -> tuple[TiffTag, ...]:
    """The profile tags of a file's first page."""
    return tuple(
        (tag.code, tag.dtype, tag.count, tag.value.encode() if isinstance(tag.value, str) else tag.value)
        for tag in first.tags
        if tag.name in PROFILE_NAMES or tag.code in LATER_PROFILE_CODES
        if not (tag.dtype == DATATYPE.SRATIONAL and 0 in tag.value[1::2])  # some write 0/0 for "not known"
    )


def facts(first: Any) -> dict[str, np.ndarray]:
    """The gains as shot and for daylight, and the matrix from balanced camera RGB to sRGB, as LibRaw makes them."""
    from_srgb = _from_xyz(first, D65) @ SRGB_TO_XYZ
    daylight = neutral = from_srgb.sum(axis=1)
    if "AsShotNeutral" in first.tags:
        neutral = numbers(first.tags["AsShotNeutral"])
    elif "AsShotWhiteXY" in first.tags:
        x, y = numbers(first.tags["AsShotWhiteXY"])
        neutral = _from_xyz(first, (x, y)) @ xyz(x, y)
    return {
        "white_balance": neutral.max() / neutral,
        "daylight": daylight.max() / daylight,
        "colour_matrix": np.linalg.inv(from_srgb / daylight[:, None]),
    }


def numbers(tag: Any) -> np.ndarray:
    """The values of a tifffile tag of any numeric type, as floats."""
    values = np.ravel(list(tag.value) if isinstance(tag.value, bytes) else tag.value).astype(float)
    return values[::2] / values[1::2] if tag.dtype in (DATATYPE.RATIONAL, DATATYPE.SRATIONAL) else values


def _from_xyz(first: Any, white: tuple[float, float]) -> np.ndarray:
    """The matrix from XYZ to camera RGB under a light. Calibrations are blended by inverse colour temperature."""

    def stated(name: str, default: np.ndarray) -> np.ndarray:
        return numbers(first.tags[name]).reshape(default.shape) if name in first.tags else default

    calibrations = {}
    for n in (1, 2):
        if f"ColorMatrix{n}" in first.tags:
            matrix = stated(f"CameraCalibration{n}", np.eye(3)) @ stated(f"ColorMatrix{n}", np.eye(3))
            calibrations[1 / KELVIN.get(first.tags.valueof(f"CalibrationIlluminant{n}"), DAYLIGHT_KELVIN)] = matrix
    if not calibrations:
        return np.linalg.inv(SRGB_TO_XYZ)
    cool, warm = min(calibrations), max(calibrations)
    slope = (white[0] - 0.332) / (0.1858 - white[1])
    kelvin = np.polyval([449, 3525, 6823.3, 5520.33], slope)  # McCamy's formula
    share = np.interp(1 / kelvin, [cool, warm], [0, 1])
    return stated("AnalogBalance", np.ones(3))[:, None] * (
        (1 - share) * calibrations[cool] + share * calibrations[warm]
    )
