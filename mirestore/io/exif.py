"""Capture data: what is kept of a frame's EXIF, and what a result says of itself."""

import math
import re
import struct
from fractions import Fraction
from numbers import Real
from typing import Any

from PIL import Image
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import IFDRational

from mirestore import __version__

# The rest of the first directory describes the file's own pixels, its orientation among them.
MAIN_TAGS = (Tag.Make, Tag.Model, Tag.DateTime, Tag.Artist, Tag.Copyright)
# RAW files may keep these in the first directory.
EXPOSURE_TAGS = (Tag.ExposureTime, Tag.FNumber, Tag.ISOSpeedRatings, Tag.DateTimeOriginal, Tag.FocalLength)
# These point into the old file, or count its pixels.
STALE_TAGS = {
    Tag.MakerNote,
    Tag.ExifInteroperabilityOffset,
    Tag.ExifImageWidth,
    Tag.ExifImageHeight,
    Tag.FocalPlaneXResolution,
    Tag.FocalPlaneYResolution,
    Tag.FocalPlaneResolutionUnit,
    Tag.SubjectLocation,
    0x9214,  # SubjectArea
    0xA302,  # CFAPattern
}

FULL_FRAME_DIAGONAL = math.hypot(36, 24)  # in millimetres; it defines the "35 mm equivalent"
MILLIMETRES_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0}
# What Pillow raises on malformed tags. They are common, and no reason to refuse sound pixels.
MALFORMED = (SyntaxError, OSError, ValueError, TypeError, AttributeError, struct.error, Warning)


def parse(block: bytes | None) -> Image.Exif:
    """The tags in an EXIF block; none if it is missing or malformed."""
    exif = Image.Exif()
    try:
        exif.load(block or b"")
    except MALFORMED:
        return Image.Exif()
    return exif


def capture_data(exif: Image.Exif, size: tuple[int, ...], known: dict[int, Any] | None = None) -> dict[str, Any]:
    """The metadata that `exif` gives of a frame of `size`.

    Parameters
    ----------
    exif : PIL.Image.Exif
    size : tuple of int
    known : dict, optional
        Tags of the EXIF directory that are known some other way.

    Returns
    -------
    dict
        "exif" is a block of the tags that stay true of a result, and "focal_length" is in pixels. Either may be absent.
    """
    kept = Image.Exif()
    try:
        exposure: dict[int, Any] = {tag: exif[tag] for tag in EXPOSURE_TAGS if tag in exif}
        details = (known or {}) | exposure | exif.get_ifd(IFD.Exif)
        kept.update({tag: exif[tag] for tag in MAIN_TAGS if isinstance(exif.get(tag), str)})
        fresh = {tag: value for tag, value in details.items() if tag not in STALE_TAGS}
        for pointer, directory in (IFD.Exif, fresh), (IFD.GPSInfo, exif.get_ifd(IFD.GPSInfo)):
            if directory:
                kept[pointer] = directory
        # Packed now, so that a tag that cannot be written does not fail after the long work.
        facts = {"exif": kept.tobytes() if kept else None, "focal_length": _focal_length(details, size)}
    except MALFORMED:
        return {}
    return {key: value for key, value in facts.items() if value}


def of_result(metadata: dict[str, Any]) -> Image.Exif:
    """The tags of a result whose reference frame has `metadata`."""
    exif = parse(metadata.get("exif"))
    exif[Tag.Orientation] = 1
    exif[Tag.Software] = f"mirestore {__version__} (generation {metadata.get('generation', 0) + 1})"
    return exif


def generation(software: str) -> int:
    """How often the picture in a file has passed through `write`, going by its Software tag."""
    mark = re.fullmatch(r"mirestore \S+ \(generation (\d+)\)", software)
    return int(mark[1]) if mark else 0


def rational(value: float) -> IFDRational:
    """A measurement as the fraction that a camera would state."""
    # The shortest exposures are 1/32,000 s.
    return IFDRational(Fraction(value).limit_denominator(32_000))


def _focal_length(details: dict[int, Any], size: tuple[int, ...]) -> float | None:
    def number(tag: int) -> float:
        value = details.get(tag)
        return float(value) if isinstance(value, Real) and 0 < float(value) < math.inf else 0.0

    if equivalent := number(Tag.FocalLengthIn35mmFilm):
        return equivalent * math.hypot(*size[:2]) / FULL_FRAME_DIAGONAL
    unit = MILLIMETRES_PER_UNIT.get(details.get(Tag.FocalPlaneResolutionUnit, 2), math.inf)
    # The focal plane's resolution counts the camera's pixels, and the picture may have been resized since. With
    # no record of the camera's size, there is no telling.
    recorded = max(number(Tag.ExifImageWidth), number(Tag.ExifImageHeight))
    resized = max(size[:2]) / recorded if recorded else 0.0
    return number(Tag.FocalLength) * number(Tag.FocalPlaneXResolution) / unit * resized or None
