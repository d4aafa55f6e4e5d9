"""Reads camera RAW files: the sensor's own counts, upright, and what `develop` needs to show them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import rawpy
import tifffile
from PIL.ExifTags import Base as Tag
from PIL.TiffTags import ASCII, SHORT

from mirestore._input.mosaic import COLOURS, parse_pattern
from mirestore.io.frame import Frame, Header, RefusedError, Shot
from mirestore.io.metadata import dng_colour, exif
from mirestore.io.metadata.exif_block import Tags
from mirestore.io.raw import capture, dng
from mirestore.io.raw.sensor import STAGGERED, Sensor
from mirestore.model.response import SRGB_TO_XYZ

COMMON_PERIOD = 48  # a multiple of the period of every pattern that LibRaw knows: 2, 6, 8 and 16
KODAK_MATRIX = 37400  # a TIFF tag
CANON = (".cr2", ".cr3", ".crw")
BALANCED_IF_SMALL = (".nef", ".arw")  # Nikon's and Sony's reduced RAW has all three colours, and is already balanced


def probe(path: Path) -> Header:
    if path.suffix.lower() == ".dng":
        return dng.probe(path)
    with rawpy.imread(str(path)) as raw:
        return Header((raw.sizes.raw_height, raw.sizes.raw_width, 1))


def shot(path: Path) -> Shot | None:
    tags = capture.tags_of(path)
    if (stated := exif.shot(tags)) or path.suffix.lower() == ".dng":
        return stated
    with rawpy.imread(str(path)) as raw:
        return exif.shot(tags, _exposure(raw))


def decode(path: Path, indices: range) -> Iterator[Frame]:
    if path.suffix.lower() == ".dng":
        sensor, frame = dng.read(path, _by_libraw)
    else:
        sensor = _by_libraw(path)
        frame = sensor.levelled()
    frame.metadata |= exif.capture_data(capture.tags_of(path), frame.pixels.shape, sensor.exposure)
    yield frame.upright(sensor.flips)


def _by_libraw(path: Path) -> Sensor:
    suffix = path.suffix.lower()
    with rawpy.imread(str(path)) as raw:
        sizes = raw.sizes
        # For a staggered sensor, LibRaw gives the size of a square grid turned by 45°.
        if sizes.height > sizes.raw_height or (suffix == ".raf" and sizes.width == sizes.height + 1):
            raise RefusedError(STAGGERED)
        counts, pattern, black = _sensor(raw)
        margins = sizes.top_margin, sizes.left_margin
        sensor = Sensor(counts, pattern, black, _white(raw, suffix), margins, sizes.flip, exposure=_exposure(raw))
        if raw.num_colors == 3:
            sensor.metadata = _colour(raw, balanced=suffix in BALANCED_IF_SMALL and counts.ndim == 3)
    if sizes.pixel_aspect != 1:
        sensor.metadata["pixel_aspect"] = sizes.pixel_aspect
    if suffix == ".kdc":
        sensor.metadata |= _kodak_matrix(path)
    return sensor


def _sensor(raw: rawpy.RawPy) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    """The visible counts, and whole periods of their colours (if they are a mosaic) and of their black levels."""
    black = np.array(raw.black_level_per_channel, dtype=float)
    # LibRaw frees its memory when the file closes, hence the copies.
    counts = raw.raw_image_visible
    if raw.num_colors == 1:
        return np.atleast_3d(counts)[..., 0].copy(), None, black[:1].reshape(1, 1)
    names = raw.color_desc.decode()
    if raw.num_colors != 3 or set(names) != set(COLOURS):
        raise RefusedError(f"its sensor has four colours ({names}); only RGB and monochrome sensors are supported")
    if counts.ndim == 3:
        return counts[..., :3].copy(), None, black[:3].reshape(1, 1, 3)
    # Asked for one by one: rawpy's own arrays start in the margin, where LibRaw's X-Trans pattern is wrong.
    top, left, period = raw.sizes.top_margin, raw.sizes.left_margin, range(COMMON_PERIOD)
    indices = np.array([[raw.raw_color(top + row, left + column) for column in period] for row in period])
    colours = np.array([COLOURS.index(name) for name in names])[indices]
    return counts.copy(), parse_pattern(colours, colours.shape), black[indices]


def _white(raw: rawpy.RawPy, suffix: str) -> float:
    """The count at which the first colour stops responding."""
    # Canon states a level that is nearer the truth than LibRaw's. For other makers the same field is a limit of
    # linearity, or a guess, with good data above it.
    stated = (suffix in CANON and raw.camera_white_level_per_channel) or []
    return float(min([raw.white_level, *(level for level in stated if level > raw.white_level / 2)]))


def _colour(raw: rawpy.RawPy, *, balanced: bool) -> dict[str, np.ndarray]:
    """Gains that make the scene's light and daylight neutral, and the matrix from balanced camera RGB to sRGB."""
    daylight, as_shot = np.array(raw.daylight_whitebalance[:3]), np.array(raw.camera_whitebalance[:3])
    daylight = daylight if (daylight > 0).all() else np.ones(3)
    as_shot = as_shot if (as_shot > 0).all() else daylight
    if balanced:
        daylight, as_shot = daylight / as_shot, np.ones(3)
    # DNG files bring their own matrix. For the others LibRaw has a table, from XYZ to camera RGB.
    matrix, from_xyz = raw.color_matrix[:, :3].astype(float), raw.rgb_xyz_matrix[:3]
    if not matrix.any():
        from_srgb = from_xyz @ SRGB_TO_XYZ if from_xyz.any() else np.eye(3)
        matrix = np.linalg.inv(from_srgb / from_srgb.sum(axis=1, keepdims=True))
    return {"white_balance": as_shot / as_shot.min(), "daylight": daylight / daylight.min(), "colour_matrix": matrix}


def _kodak_matrix(path: Path) -> dict[str, np.ndarray]:
    """The colour matrix of an early Kodak camera, which LibRaw uses but does not report."""
    with tifffile.TiffFile(path) as file:
        for page in file.pages.first.pages or ():
            if isinstance(page, tifffile.TiffPage) and KODAK_MATRIX in page.tags:
                # Each row is an offset and three weights.
                return {"colour_matrix": dng_colour.numbers(page.tags[KODAK_MATRIX]).reshape(3, 4)[:, 1:]}
    return {}


def _exposure(raw: rawpy.RawPy) -> Tags:
    """LibRaw's capture data as EXIF tags. For files that are not laid out as TIFF, there is no other."""
    shot = raw.other
    tags: Tags = {
        Tag.ExposureTime: exif.rational(shot.shutter_speed),
        Tag.FNumber: exif.rational(shot.aperture),
        Tag.FocalLength: exif.rational(shot.focal_length),
        Tag.ISOSpeedRatings: (SHORT, min(round(shot.iso_speed), np.iinfo(np.uint16).max)),
        Tag.LensModel: (ASCII, raw.lens.model.encode()),
    }
    if shot.timestamp and shot.timestamp.year > 1970:
        tags[Tag.DateTimeOriginal] = ASCII, f"{shot.timestamp:%Y:%m:%d %H:%M:%S}".encode()
    return {tag: (kind, value) for tag, (kind, value) in tags.items() if value}
