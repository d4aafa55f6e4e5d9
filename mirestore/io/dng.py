"""The tags of a DNG file that LibRaw misreads or does not report."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import DATATYPE, PHOTOMETRIC, TiffFile

from mirestore._input.mosaic import parse_pattern, shift_pattern
from mirestore.io import shading
from mirestore.io.formats import RefusedError

# A tag as tifffile writes it: code, type, count, value.
TiffTag = tuple[int | str, Any, int, Any]

# The camera's colour profile. It stays true of a result, which is still in camera RGB.
PROFILE_TAGS = {
    *("UniqueCameraModel", "AnalogBalance", "BaselineExposure", "BaselineExposureOffset"),
    *(f"{name}{n}" for n in (1, 2) for name in ("ColorMatrix", "ForwardMatrix", "CameraCalibration")),
    *("CalibrationIlluminant1", "CalibrationIlluminant2", "CameraCalibrationSignature", "ProfileCalibrationSignature"),
    *("ProfileName", "ProfileCopyright", "ProfileEmbedPolicy", "ProfileToneCurve"),
    *("ProfileHueSatMapDims", "ProfileHueSatMapData1", "ProfileHueSatMapData2", "ProfileHueSatMapEncoding"),
    *("ProfileLookTableDims", "ProfileLookTableData", "ProfileLookTableEncoding"),
}


@dataclass(frozen=True)
class Tags:
    """What a DNG says of the part of its sensor that LibRaw shows, before that is turned upright.

    Attributes
    ----------
    pattern, black : ndarray or None
        One period of a mosaic's colours and of its black levels, from the first visible pixel.
    profile : tuple
        The camera's colour profile, as tags.
    opcodes : tuple of bytes
        The lists of corrections that a developer should apply to linear data.
    area : shading.Area
    """

    pattern: np.ndarray | None
    black: np.ndarray | None
    profile: tuple[TiffTag, ...]
    opcodes: tuple[bytes, ...]
    area: shading.Area

    @classmethod
    def of(cls, path: Path, margins: tuple[int, int], shape: tuple[int, ...]) -> "Tags":
        """Read the tags of `path`, for visible pixels of `shape` that start at `margins`."""
        with TiffFile(path) as file:
            first = file.pages.first
            sensor = _sensor_page(first)
            whole = (0, 0, sensor.imagelength, sensor.imagewidth)
            top, left, bottom, right = sensor.tags.valueof("ActiveArea", whole)
            # Tags count from the active area, and LibRaw leaves out its first row or column to make a margin even.
            skipped = (margins[0] - top, margins[1] - left)
            pattern, black = _period(sensor, "CFAPattern", "CFARepeatPatternDim"), _black(sensor)
            return cls(
                None if pattern is None else shift_pattern(parse_pattern(pattern.astype(int), (0, 0)), *skipped),
                None if black is None else shift_pattern(black, *skipped),
                tuple(_copy(tag) for tag in first.tags if tag.name in PROFILE_TAGS),
                tuple(sensor.tags[name].value for name in ("OpcodeList2", "OpcodeList3") if name in sensor.tags),
                shading.Area((bottom - top, right - left), skipped, shape),
            )


def software(path: Path) -> str:
    """The program that wrote a DNG."""
    with TiffFile(path) as file:
        return file.pages.first.software


def _copy(tag: Any) -> TiffTag:
    return tag.code, tag.dtype, tag.count, tag.value.encode() if isinstance(tag.value, str) else tag.value


def _sensor_page(first: Any) -> Any:
    for page in (first, *(first.pages or ())):
        if page.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW) and not page.is_reduced:
            return page
    raise RefusedError("it holds no sensor data")


def _black(sensor: Any) -> np.ndarray | None:
    # LibRaw rescales floating-point data, and its levels with it.
    if sensor.photometric != PHOTOMETRIC.CFA or sensor.dtype.kind == "f":
        return None
    black = _period(sensor, "BlackLevel", "BlackLevelRepeatDim")
    # Offsets for single rows and columns are rare. Their mean is kept, as LibRaw keeps it.
    deltas = [numbers(sensor.tags[name]) for name in ("BlackLevelDeltaH", "BlackLevelDeltaV") if name in sensor.tags]
    return None if black is None else black + sum(delta.mean() for delta in deltas)


def _period(sensor: Any, name: str, shape_name: str) -> np.ndarray | None:
    """The values of a tag in the shape that another gives, or None if it is missing or they disagree."""
    if name not in sensor.tags:
        return None
    values, (rows, columns) = numbers(sensor.tags[name]), sensor.tags.valueof(shape_name, (1, 1))
    return values.reshape(rows, columns) if values.size == rows * columns else None


def numbers(tag: Any) -> np.ndarray:
    """The values of a tifffile tag of any numeric type, as floats."""
    values = np.ravel(list(tag.value) if isinstance(tag.value, bytes) else tag.value).astype(float)
    return values[::2] / values[1::2] if tag.dtype in (DATATYPE.RATIONAL, DATATYPE.SRATIONAL) else values
