"""Capture data: what is kept of a frame's EXIF, and what a result says of itself."""

import math
from contextlib import suppress
from datetime import datetime, timedelta
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np
from PIL.ExifTags import GPS, IFD
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import IFDRational
from PIL.TiffTags import ASCII, BYTE, LONG, RATIONAL, SHORT, UNDEFINED

from mirestore.io.frame import Result, Shot
from mirestore.io.metadata import icc
from mirestore.io.metadata.exif_block import MALFORMED, Block, Tags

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
    Tag.CompressedBitsPerPixel,
    Tag.ComponentsConfiguration,
    Tag.FocalPlaneXResolution,
    Tag.FocalPlaneYResolution,
    Tag.FocalPlaneResolutionUnit,
    Tag.SubjectLocation,
    0x9214,  # SubjectArea
    0xA302,  # CFAPattern
    0xEA1C,  # Windows' padding
    0xEA1D,  # and its offset of the maker note
}
# These name a person, a camera or a shot. Apps put any of that, and the place, in the comment.
PRIVATE_TAGS = {Tag.CameraOwnerName, Tag.BodySerialNumber, Tag.LensSerialNumber, Tag.ImageUniqueID, Tag.UserComment}
# Only the standard's tags are known to be harmless, and of those only the ones up to its version 2.32.
PUBLIC_TAGS = {tag for tag in Tag if Tag.ExposureTime <= tag <= Tag.LensModel or tag == Tag.Gamma} - PRIVATE_TAGS
# Each with its fraction of a second. The last is when the file was written, which is all that instruments state.
TIME_TAGS = (
    (Tag.DateTimeOriginal, Tag.SubsecTimeOriginal),
    (Tag.DateTimeDigitized, Tag.SubsecTimeDigitized),
    (Tag.DateTime, Tag.SubsecTime),
)
UNCALIBRATED, SRGB, ADOBE_RGB = 0xFFFF, 1, 2  # values of ColorSpace
INCH = 2

FULL_FRAME_DIAGONAL = math.hypot(36, 24)  # in millimetres; it defines the "35 mm equivalent"
MILLIMETRES_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0}


def capture_data(block: Block, size: tuple[int, ...], known: Tags | None = None) -> dict[str, Any]:
    """The metadata that `block` gives of a frame of `size`.

    Parameters
    ----------
    block : Block
    size : tuple of int
    known : dict, optional
        Tags of the EXIF directory that are known some other way.

    Returns
    -------
    dict
        "exif" is a block of the tags that stay true of a result, and "focal_length" is in pixels. Either may be absent.
    """
    exposure = {tag: value for tag, value in block.main.items() if tag in EXPOSURE_TAGS}
    details = (known or {}) | exposure | block.linked.get(IFD.Exif, {})
    fresh = {tag: value for tag, value in details.items() if tag not in STALE_TAGS and _is_sound(tag, value[1])}
    linked = block.linked | {IFD.Exif: fresh}
    texts = {tag: value for tag, value in block.main.items() if value[0] == ASCII}
    kept = Block(
        {tag: value for tag, value in texts.items() if tag in MAIN_TAGS and _is_sound(tag, value[1])},
        {pointer: tags for pointer, tags in linked.items() if tags},
    )
    try:
        # Packed now, so that a tag that cannot be written does not fail after the long work.
        facts = {
            "exif": bytes(kept) if kept.main or kept.linked else None,
            "focal_length": _focal_length({tag: value for tag, (_, value) in details.items()}, size),
        }
    except MALFORMED:
        return {}
    return {key: value for key, value in facts.items() if value}


def implied_profile(block: Block, pixels: np.ndarray) -> bytes | None:
    """Adobe RGB, if the tags say so. Cameras embed no profile for it."""
    space = block.value(Tag.ColorSpace, IFD.Exif)
    is_adobe = space == ADOBE_RGB or (space != SRGB and block.interoperability == b"R03")
    return icc.made(icc.ADOBE_PRIMARIES, gamma=icc.ADOBE_GAMMA) if is_adobe and pixels.ndim == 3 else None


def of_result(result: Result, *, standalone: bool) -> Block:
    """The tags of a result. A `standalone` block is for a JPEG or PNG, where the standard requires more of them."""
    block = Block.parse(result.metadata.get("exif"))
    block.main |= {Tag.Orientation: (SHORT, 1), Tag.Software: (ASCII, result.software.encode())}
    details = block.linked.pop(IFD.Exif, {})
    if not result.keep_location:
        block.linked.pop(IFD.GPSInfo, None)
        details = {tag: value for tag, value in details.items() if tag in PUBLIC_TAGS}
    elif IFD.GPSInfo in block.linked:
        block.linked[IFD.GPSInfo].setdefault(GPS.GPSVersionID, (BYTE, bytes([2, 3, 0, 0])))
    if standalone:
        rows, columns = result.pixels.shape[:2]
        block.main |= dict.fromkeys((Tag.XResolution, Tag.YResolution), (RATIONAL, 72))
        block.main |= {Tag.ResolutionUnit: (SHORT, INCH), Tag.YCbCrPositioning: (SHORT, 1)}
        details[Tag.ComponentsConfiguration] = UNDEFINED, bytes([1, 2, 3, 0] if result.channels > 1 else [1, 0, 0, 0])
        details |= {Tag.ExifImageWidth: (LONG, columns), Tag.ExifImageHeight: (LONG, rows)}
    if details:
        details[Tag.ExifVersion] = UNDEFINED, b"0232"  # phones use tags that are newer than the version they state
        details.setdefault(Tag.FlashPixVersion, (UNDEFINED, b"0100"))
        # A RAW file states the space of the camera's own JPEG, and is developed to sRGB whatever that was.
        if "raw" in result.metadata:
            details.pop(Tag.ColorSpace, None)
            details.pop(Tag.Gamma, None)
        details.setdefault(Tag.ColorSpace, (SHORT, UNCALIBRATED if "icc_profile" in result.metadata else SRGB))
        block.linked[IFD.Exif] = details
    return block


def shot(block: Block, known: Tags | None = None) -> Shot | None:
    """When and with what the picture was taken, if the tags say. `known` is as for `capture_data`."""
    tags = (known or {}) | block.main | block.linked.get(IFD.Exif, {})
    texts = {tag: value.decode("latin-1").strip() for tag, (_, value) in tags.items() if isinstance(value, bytes)}
    camera = " ".join(texts.get(tag, "") for tag in (Tag.Make, Tag.Model, Tag.BodySerialNumber))
    for whole, fraction in TIME_TAGS:
        with suppress(KeyError, ValueError):
            time, digits = datetime.strptime(texts[whole][:19], "%Y:%m:%d %H:%M:%S"), texts.get(fraction, "")
            return Shot(time + timedelta(seconds=float(f"0.{digits}") if digits.isdecimal() else 0), camera)
    return None


def software(block: Block) -> str:
    """The program that wrote the file."""
    text = block.value(Tag.Software)
    return text.decode("latin-1") if isinstance(text, bytes) else ""


def rational(value: float) -> tuple[int, IFDRational]:
    """A measurement as the tag that a camera would state."""
    # The shortest exposures are 1/32,000 s.
    return RATIONAL, IFDRational(Fraction(value).limit_denominator(32_000))


def _is_sound(tag: int, value: Any) -> bool:
    """Cameras with no clock leave a date blank."""
    is_date = tag in (Tag.DateTime, Tag.DateTimeOriginal, Tag.DateTimeDigitized)
    return not is_date or (isinstance(value, bytes) and value[:4].isdigit() and int(value[:4]) > 0)


def _focal_length(details: dict[int, Any], size: tuple[int, ...]) -> float | None:
    def number(tag: int) -> float:
        value = details.get(tag)
        return float(value) if isinstance(value, Real) and 0 < float(value) < math.inf else 0.0

    if equivalent := number(Tag.FocalLengthIn35mmFilm):
        return equivalent * math.hypot(*size[:2]) / FULL_FRAME_DIAGONAL
    unit = MILLIMETRES_PER_UNIT.get(details.get(Tag.FocalPlaneResolutionUnit, INCH), math.inf)
    # The focal plane's resolution counts the camera's pixels, and the picture may have been resized since. With
    # no record of the camera's size, there is no telling.
    recorded = max(number(Tag.ExifImageWidth), number(Tag.ExifImageHeight))
    resized = max(size[:2]) / recorded if recorded else 0.0
    return number(Tag.FocalLength) * number(Tag.FocalPlaneXResolution) / unit * resized or None
