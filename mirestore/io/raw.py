"""Reads camera RAW files: the sensor's own counts, upright, and what `develop` needs to show them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import rawpy
import tifffile
from PIL.ExifTags import Base as Tag

from mirestore._input.mosaic import COLOURS, parse_pattern, tile_pattern
from mirestore.io import dng, exif, shading, tiff
from mirestore.io.formats import Frame, Header, RefusedError, lift_counts, orient
from mirestore.model.response import SRGB_TO_XYZ

COMMON_PERIOD = 48  # a multiple of the period of every pattern that LibRaw knows: 2, 6, 8 and 16
# Some sensors saturate below their stated white. LibRaw looks for that in the top quarter of the range, too.
LOWEST_SATURATION = 0.75
PLATEAU_SAMPLES = 4  # noise does not put this many samples of each of two colours at the very top count
KODAK_MATRIX = 37400  # a TIFF tag


def probe(path: Path) -> Header:
    with rawpy.imread(str(path)) as raw:
        sizes = raw.sizes
    return Header((sizes.raw_height, sizes.raw_width, 1), software=dng.software(path) if _is_dng(path) else "")


def decode(path: Path, indices: range) -> Iterator[Frame]:
    with rawpy.imread(str(path)) as raw:
        pixels, pattern, black = _sensor(raw)
        metadata: dict[str, Any] = {"raw": True} | (_colour(raw) if raw.num_colors == 3 else {})
        white, sizes, exposure = _white(raw), raw.sizes, _exposure(raw)
    if path.suffix.lower() == ".kdc":
        metadata |= _kodak_matrix(path)
    if _is_dng(path):
        tags = dng.Tags.of(path, (sizes.top_margin, sizes.left_margin), pixels.shape)
        # LibRaw misreads quad Bayer, and keeps only one black level for X-Trans.
        if pattern is not None:
            pattern = pattern if tags.pattern is None else tags.pattern
            black = black if tags.black is None else tags.black
        metadata["dng_profile"] = tags.profile
        if (gains := shading.gain_grid(tags.opcodes, tags.area, pattern)) is not None:
            metadata["shading"] = orient(gains, sizes.flip)

    # One black level for all: the highest, so that nothing is subtracted and noise below black survives.
    levels = float(black.max()), white
    if levels[0] >= white:
        raise RefusedError(f"its black level, {levels[0]:g}, is not below its white level, {white:g}")
    metadata["saturation"] = _saturation(pixels, pattern, levels)
    lift_counts(pixels, tile_pattern(np.rint(levels[0] - black).astype(np.uint16), pixels.shape))
    pixels = orient(pixels, sizes.flip)
    metadata |= tiff.capture_data(path, pixels.shape, exposure)
    cfa = None if pattern is None else _upright_pattern(pattern, (sizes.height, sizes.width), sizes.flip)
    yield Frame(pixels, levels=levels, cfa=cfa, encoding="linear", metadata=metadata)


def _is_dng(path: Path) -> bool:
    return path.suffix.lower() == ".dng"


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
    # Unlike `raw_pattern`, these start at the first visible pixel.
    indices = raw.raw_colors_visible[:COMMON_PERIOD, :COMMON_PERIOD]
    colours = np.array([COLOURS.index(name) for name in names])[indices]
    return counts.copy(), parse_pattern(colours, colours.shape), black[indices]


def _white(raw: rawpy.RawPy) -> float:
    """The count at which the first colour stops responding."""
    # Where makers state a level, it is nearer the truth than LibRaw's. Some state one in other units.
    stated = raw.camera_white_level_per_channel or []
    return float(min([raw.white_level, *(level for level in stated if level > raw.white_level / 2)]))


def _saturation(pixels: np.ndarray, pattern: np.ndarray | None, levels: tuple[float, float]) -> float:
    """Where highlights really clip, from 0 at black to 1 at the stated white."""
    black, white = levels
    top = pixels.max()
    level = float(top - black) / (white - black)
    if not LOWEST_SATURATION < level < 1 or (pattern is None and pixels.ndim == 2):
        return 1.0
    at = np.nonzero(pixels == top)
    colours = at[2] if pattern is None else pattern[at[0] % pattern.shape[0], at[1] % pattern.shape[1]]
    return level if np.count_nonzero(np.bincount(colours) >= PLATEAU_SAMPLES) >= 2 else 1.0


def _colour(raw: rawpy.RawPy) -> dict[str, np.ndarray]:
    """Gains that make the scene's light and daylight neutral, and the matrix from balanced camera RGB to sRGB."""
    daylight, as_shot = np.array(raw.daylight_whitebalance[:3]), np.array(raw.camera_whitebalance[:3])
    daylight = daylight if (daylight > 0).all() else np.ones(3)
    as_shot = as_shot if (as_shot > 0).all() else daylight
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
                return {"colour_matrix": dng.numbers(page.tags[KODAK_MATRIX]).reshape(3, 4)[:, 1:]}
    return {}


def _exposure(raw: rawpy.RawPy) -> dict[int, Any]:
    """LibRaw's capture data as EXIF tags. For files that are not laid out as TIFF, there is no other."""
    shot = raw.other
    tags: dict[int, Any] = {
        Tag.ExposureTime: exif.rational(shot.shutter_speed),
        Tag.FNumber: exif.rational(shot.aperture),
        Tag.FocalLength: exif.rational(shot.focal_length),
        Tag.ISOSpeedRatings: min(round(shot.iso_speed), np.iinfo(np.uint16).max),
        Tag.LensModel: raw.lens.model,
    }
    if shot.timestamp and shot.timestamp.year > 1970:
        tags[Tag.DateTimeOriginal] = f"{shot.timestamp:%Y:%m:%d %H:%M:%S}"
    return {tag: value for tag, value in tags.items() if value}


def _upright_pattern(pattern: np.ndarray, size: tuple[int, int], flips: int) -> np.ndarray:
    """The pattern of the upright frame. After a flip it starts where the frame used to end."""
    rows, columns = (2 * period + n % period for n, period in zip(size, pattern.shape, strict=True))
    upright = orient(tile_pattern(pattern, (rows, columns)), flips)
    return parse_pattern(upright, (upright.shape[0], upright.shape[1]))
