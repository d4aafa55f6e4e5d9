"""Reads and writes FITS: images, cubes and sequences of extensions. Rows keep the order that they have in the file."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from mirestore._input.mosaic import COLOURS, parse_pattern, shift_pattern
from mirestore.io.formats.fits_layout import check_one_field, is_colour, pattern_name
from mirestore.io.frame import FLIP_ROWS, Frame, Header, RefusedError, Result, Shot, native, orient_pattern
from mirestore.io.metadata import fits_cards

# Starts of CTYPE3 for an axis of spectra or polarisations.
NOT_FRAMES = ("FREQ", "ENER", "WAVN", "WAVE", "AWAV", "VRAD", "VOPT", "VELO", "FELO", "ZOPT", "BETA", "STOKES")


def probe(path: Path) -> Header:
    with _images(path) as images:
        header, cube = images[0].header, _cube(images[0])
        planes, rows, columns = cube.shape
        software = str(header.get("CREATOR", ""))
        if is_colour(header, cube):
            return Header((rows, columns, planes), len(images), software)
        count = sum(len(_cube(image)) for image in images)
        unlabelled = not header.get("CTYPE3") and not pattern_name(header)
        return Header((rows, columns, 1), count, software, may_be_channels=planes == count == 3 and unlabelled)


def shot(path: Path) -> Shot | None:
    with _images(path) as images:
        header = images[0].header
    start = str(header.get("DATE-OBS", header.get("DATE-BEG", "")))
    start += "" if "T" in start else f"T{header.get('TIME-OBS', header.get('UT-OBS', ''))}"
    with suppress(ValueError):
        # Frames through different filters are different pictures.
        camera = " ".join(str(header.get(card, "")) for card in ("INSTRUME", "FILTER"))
        return Shot(datetime.fromisoformat(start).replace(tzinfo=None), camera)
    return None


def decode(path: Path, indices: range) -> Iterator[Frame]:
    with _images(path) as images:
        frames: list[tuple[Any, np.ndarray]] = []
        for image in images:
            cube = _cube(image)
            planes = [np.moveaxis(cube, 0, 2)] if is_colour(image.header, cube) else cube
            frames += [(image.header, plane) for plane in planes]
        for header, stored in (frames[index] for index in indices):
            pixels = _physical(native(stored), header)
            blank = header.get("BLANK") if stored.dtype.kind != "f" else None
            yield Frame(
                pixels,
                valid=np.asarray(np.atleast_3d(stored != blank).all(axis=2)) if isinstance(blank, int) else None,
                # Signed types are FITS's usual ones, and no light is still 0 counts.
                levels=(0.0, float(np.iinfo(pixels.dtype).max)) if pixels.dtype.kind == "i" else None,
                cfa=_pattern(header, pixels.shape) if pixels.ndim == 2 else None,
                encoding="srgb" if header.get("ENCODING") == "srgb" else "linear",
                metadata={"fits_header": header.tostring()},
            )


def encode(result: Result) -> bytes:
    pixels = result.pixels if result.pixels.ndim == 2 else np.moveaxis(result.pixels, 2, 0)
    file = BytesIO()
    with warnings.catch_warnings(action="ignore", category=AstropyWarning):
        fits.PrimaryHDU(np.ascontiguousarray(pixels), fits_cards.of_result(result)).writeto(file, "silentfix")
    return file.getvalue()


@contextmanager
def _images(path: Path) -> Iterator[list[Any]]:
    """The first image and those of the same name, each with the primary header's cards. Others are errors or flags."""
    # Astropy warns of the sloppy cards that most cameras write. A cut file fails when its pixels are mapped.
    with (
        warnings.catch_warnings(action="ignore", category=AstropyWarning),
        path.open("rb") as stream,
        fits.open(stream, do_not_scale_image_data=True, ignore_blank=True) as file,
    ):
        file.verify("silentfix+ignore")
        images = [unit for unit in file if unit.is_image and len(unit.shape) >= 2 and all(unit.shape)]
        if not images:
            raise RefusedError("it holds no image")
        images = [image for image in images if _kind(image) == _kind(images[0])]
        for image in images:
            if image is not file[0]:
                image.header.extend(file[0].header, unique=True)
        check_one_field(images)
        yield images


def _kind(image: Any) -> str:
    return "" if image.name == "PRIMARY" else image.name.rstrip("0123456789_ ")


def _cube(image: Any) -> np.ndarray:
    """The stored values as (planes, rows, columns), not yet read from disk."""
    data: np.ndarray = image.data
    long_axes = [data.ndim - axis for axis, length in enumerate(data.shape[:-2]) if length > 1]
    if len(long_axes) > 1:
        raise RefusedError(f"its image has shape {data.shape}, with more than one axis of planes")
    for axis in long_axes:
        if (kind := str(image.header.get(f"CTYPE{axis}", "")).upper()).startswith(NOT_FRAMES):
            raise RefusedError(f"its planes lie along {kind}, and are not frames in time")
    return data.reshape(-1, *data.shape[-2:])


def _physical(stored: np.ndarray, header: Any) -> np.ndarray:
    """BZERO + BSCALE × stored. Astropy's own scaling would load a whole cube, and hides BLANK in unsigned counts."""
    zero, step = header.get("BZERO", 0), header.get("BSCALE", 1)
    if (zero, step) == (0, 1):
        return stored
    if stored.dtype.kind == "i" and (zero, step) == (-np.iinfo(stored.dtype).min, 1):
        unsigned = np.dtype(f"u{stored.itemsize}")
        return stored.view(unsigned) ^ unsigned.type(zero)
    return (zero + step * stored.astype(float)).astype(np.result_type(stored.dtype, np.float32))


def _pattern(header: Any, size: tuple[int, ...]) -> np.ndarray | None:
    name = pattern_name(header)
    if not name:
        return None
    if len(name) not in (4, 36) or set(name) != set(COLOURS):
        raise RefusedError(f"its BAYERPAT, {name!r}, is not a pattern of red, green and blue")
    offsets = (int(header.get(f"{axis}BAYROFF", 0)) for axis in "YX")
    pattern = shift_pattern(parse_pattern(name, (0, 0)), *offsets)
    # The pattern is spelled from the top of the picture, which in such a file is the last row.
    return orient_pattern(pattern, size, FLIP_ROWS) if header.get("ROWORDER") == "BOTTOM-UP" else pattern
