"""What LibRaw misreads in a DNG, does not report, or cannot decode: JPEG XL, and floats, which it cuts to 14 bits."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile

from mirestore._input.mosaic import parse_pattern, shift_pattern, tile_pattern
from mirestore.io.frame import Frame, Header, RefusedError, exif_flips
from mirestore.io.metadata import dng_colour
from mirestore.io.metadata.dng_colour import numbers
from mirestore.io.raw import opcodes, shading
from mirestore.io.raw.sensor import STAGGERED, Sensor

INTERLEAVE_FACTORS = 50975, 52547  # tags, for rows and for columns
RECTANGULAR = 1  # a CFALayout
WHITE_TOLERANCE = 1.02  # white levels this close are measurements of one; further apart, they are gains


def probe(path: Path) -> Header:
    with TiffFile(path) as file:
        page = _sensor_page(file)
        return Header((page.imagelength, page.imagewidth, page.samplesperpixel), software=file.pages.first.software)


def read(path: Path, by_libraw: Callable[[Path], Sensor]) -> tuple[Sensor, Frame]:
    """The sensor and its frame, which is not yet upright."""
    with TiffFile(path) as file:
        first, page = file.pages.first, _sensor_page(file)
        _check_layout(page)
        corrections = opcodes.of_page(page)
        beyond_libraw = page.compression == COMPRESSION.JPEGXL_DNG or page.dtype.kind == "f"
        interleaved = any(page.tags.valueof(code, 1) > 1 for code in INTERLEAVE_FACTORS)
        sensor = _decoded(first, page) if beyond_libraw or interleaved else by_libraw(path)
        # Tags count from the active area, and LibRaw leaves out its first row or column to make a margin even.
        top, left, bottom, right = _active_area(page)
        start = (sensor.margins[0] - top, sensor.margins[1] - left)
        area = shading.Area((bottom - top, right - left), start, sensor.counts.shape)

        # LibRaw misreads quad Bayer, and keeps only one black level for X-Trans.
        if (pattern := _pattern(page)) is not None:
            sensor.pattern = shift_pattern(pattern, *start)
        sensor.valid = _valid(file, page, sensor, corrections)
        sensor.metadata |= _facts(first, page, sensor)
        if (gains := shading.gain_grid(corrections, area, sensor.pattern)) is not None:
            sensor.metadata["shading"] = gains
        if page.compression == COMPRESSION.JPEG_LOSSY:  # LibRaw has applied its levels and its curve
            return sensor, sensor.levelled()
        sensor.black = _black(page, sensor, start)
        frame = sensor.levelled()
        opcodes.apply_polynomials(corrections, frame, start)
        return sensor, frame


def _pages(file: TiffFile) -> list[Any]:
    return [page for page in (file.pages.first, *(file.pages.first.pages or ())) if not page.is_reduced]


def _sensor_page(file: TiffFile) -> Any:
    for page in _pages(file):
        if page.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW):
            return page
    raise RefusedError("it holds no sensor data")


def _check_layout(page: Any) -> None:
    if page.tags.valueof("CFALayout", RECTANGULAR) != RECTANGULAR:
        raise RefusedError(STAGGERED)
    whites = _whites(page)
    if whites.max() > WHITE_TOLERANCE * whites.min():
        raise RefusedError(f"its channels have white levels of their own, {whites.tolist()}, which is not supported")


def _whites(page: Any) -> np.ndarray:
    if "WhiteLevel" in page.tags:
        return numbers(page.tags["WhiteLevel"])
    return np.array([1.0 if page.dtype.kind == "f" else 2.0**page.bitspersample - 1])


def _active_area(page: Any) -> tuple[int, int, int, int]:
    return page.tags.valueof("ActiveArea", (0, 0, page.imagelength, page.imagewidth))


def _decoded(first: Any, page: Any) -> Sensor:
    if page.samplesperpixel not in (1, 3) or (page.samplesperpixel == 3 and page.photometric == PHOTOMETRIC.CFA):
        raise RefusedError(f"it has {page.samplesperpixel} samples to a pixel, which is not supported")
    counts = page.asarray()
    counts = np.moveaxis(counts, page.axes.index("S"), -1) if "S" in page.axes else counts
    for axis, code in enumerate(INTERLEAVE_FACTORS):
        if (factor := page.tags.valueof(code, 1)) > 1:
            stored_order = np.argsort(np.arange(counts.shape[axis]) % factor, kind="stable")
            counts = counts.take(np.argsort(stored_order), axis)
    top, left, bottom, right = _active_area(page)
    counts = counts[top:bottom, left:right].astype(np.float32 if page.dtype.kind == "f" else np.uint16, order="C")
    if "LinearizationTable" in page.tags and page.dtype.kind != "f":
        counts = numbers(page.tags["LinearizationTable"]).astype(np.uint16).take(counts, mode="clip")
    black, flips = np.zeros((1,) * counts.ndim), exif_flips(first.tags.valueof("Orientation"))
    in_colour = counts.ndim == 3 or page.photometric == PHOTOMETRIC.CFA
    colour = dng_colour.facts(first) if in_colour else {}
    return Sensor(counts, None, black, float(_whites(page).min()), (top, left), flips, colour)


def _pattern(page: Any) -> np.ndarray | None:
    if page.photometric != PHOTOMETRIC.CFA:
        return None
    plane_colours = numbers(page.tags["CFAPlaneColor"]) if "CFAPlaneColor" in page.tags else np.arange(3)
    if sorted(plane_colours) != [0, 1, 2]:
        raise RefusedError("its sensor has four colours; only RGB and monochrome sensors are supported")
    planes = numbers(page.tags["CFAPattern"]).astype(int).reshape(page.tags["CFARepeatPatternDim"].value)
    return parse_pattern(plane_colours.astype(int)[planes], (0, 0))


def _black(page: Any, sensor: Sensor, start: tuple[int, int]) -> np.ndarray:
    """One period of the black levels, or all of them if rows or columns have their own."""
    shape = (*page.tags.valueof("BlackLevelRepeatDim", (1, 1)), *sensor.counts.shape[2:])
    levels = numbers(page.tags["BlackLevel"]) if "BlackLevel" in page.tags else None
    deltas = {axis: page.tags.get(f"BlackLevelDelta{letter}") for axis, letter in enumerate("VH")}
    if levels is not None and levels.size in (1, np.prod(shape)):
        black = shift_pattern(np.resize(levels, shape), *start)
    elif levels is None and any(tag is not None for tag in deltas.values()):
        black = np.zeros(shape)
    else:
        return sensor.black
    for axis, tag in deltas.items():
        if tag is not None:
            offsets = numbers(tag)[start[axis] : start[axis] + sensor.counts.shape[axis]]
            black = tile_pattern(black, sensor.counts.shape) + offsets.reshape(-1, *[1] * (black.ndim - 1 - axis))
    return black


def _valid(file: TiffFile, page: Any, sensor: Sensor, corrections: list[opcodes.Opcode]) -> np.ndarray | None:
    """The pixels that are neither dead nor transparent."""
    valid = ~opcodes.bad_pixels(corrections, sensor.counts, sensor.margins)
    for mask in (other for other in _pages(file) if other.is_mask and other.photometric == PHOTOMETRIC.MASK):
        # A mask may have another resolution than the picture.
        whole = page.imagelength, page.imagewidth
        rows, columns = (
            (sensor.margins[axis] + np.arange(valid.shape[axis])) * mask.shape[axis] // whole[axis] for axis in (0, 1)
        )
        valid &= mask.asarray()[np.ix_(rows, columns)] != 0
    return None if valid.all() else valid


def _facts(first: Any, page: Any, sensor: Sensor) -> dict[str, Any]:
    facts: dict[str, Any] = {"dng_profile": dng_colour.profile(first)}
    if "AsShotWhiteXY" in first.tags and "white_balance" in sensor.metadata:
        facts["white_balance"] = dng_colour.facts(first)["white_balance"]
    across, down = numbers(page.tags["DefaultScale"]) if "DefaultScale" in page.tags else (1, 1)
    return facts | ({} if across == down else {"pixel_aspect": float(across / down)})
