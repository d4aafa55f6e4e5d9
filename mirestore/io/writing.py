"""From a result to a file: which values each format gets, and at what depth."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mirestore._input import checks
from mirestore._runtime.atomic import check_writable, whole_file
from mirestore.burst import Burst, Encoding, as_burst, natural_levels
from mirestore.errors import InputError
from mirestore.io.development import by_bands, camera_rows, check_result, develop_rows, with_square_pixels
from mirestore.io.formats import PathLike, module_of
from mirestore.io.frame import Placement, Result
from mirestore.io.metadata import marks
from mirestore.model.response import srgb_to_linear


class Format(NamedTuple):
    """A format's name, the module and the function that encode it, and its numbers of channels if they are limited."""

    name: str
    module: str
    function: str = "encode"
    channels: tuple[int, ...] | None = None


class Conversion(NamedTuple):
    """A function from rows of a result to the values that a file stores, before rounding; their type and white."""

    rows: Callable[[slice], np.ndarray]
    dtype: np.dtype
    white: float
    encoding: Encoding


FORMATS = {
    ".png": Format("PNG", "encoders", "png", (1, 3, 4)),
    **dict.fromkeys((".tif", ".tiff"), Format("TIFF", "encoders", "tiff")),
    **dict.fromkeys((".jpg", ".jpeg"), Format("JPEG", "encoders", "jpeg", (1, 3))),
    ".dng": Format("DNG", "encoders", "dng", (1, 3)),
    **dict.fromkeys((".fits", ".fit", ".fts"), Format("FITS", "fits")),
    ".npy": Format("NPY", "npy"),
    ".jp2": Format("JPEG 2000", "jpeg2000", channels=(1, 3)),
    ".pgm": Format("PGM", "netpbm", channels=(1,)),
    ".ppm": Format("PPM", "netpbm", channels=(3,)),
    ".ser": Format("SER", "ser", channels=(1, 3)),
}
STATE_THEIR_DEPTH = ("JPEG 2000", "PGM", "PPM", "SER")

# Floats may be in any units. They are taken to be in others than 0..1 if all but a few outliers do not fit these
# bounds, which leave room for noise and overshoot; or if at 8 bits every pixel would be black.
NEAR_UNIT_RANGE, OUTLIERS, DARKEST_PEAK = (-1, 2), 0.005, 1 / 255


def write(
    path: PathLike,
    image: np.ndarray,
    *,
    like: Burst | None = None,
    reference: int = 0,
    encoding: Encoding | None = None,
    keep_location: bool = False,
    recipe: str | None = None,
) -> None:
    """Write a result in the format that the suffix of `path` names, whole or not at all.

    A TIFF has the frames' own type and counts, and so does a PNG where it can. FITS has their counts as floats, and NPY
    has `image` itself. Results of RAW files and mosaics are developed, except for those two and DNG. Without `like`,
    floats go to TIFF as they are and to PNG at 16 bits.

    Parameters
    ----------
    path : path
    image : ndarray, shape (rows, columns[, channels])
        With black at 0 and white at 1, as `restore` gives it. Integers are counts, like those of a frame.
    like : Burst, optional
        The frames. They give the depth, the levels, the colour profile, the capture data and the calibration.
    reference : int
        The frame whose profile and capture data carry over.
    encoding : {"linear", "srgb"}, optional
        That of `image`, such as `model.encoding`, if the frames state none. DNG and FITS need it.
    keep_location : bool
        Whether the GPS position, the owner's name and serial numbers carry over too.
    recipe : str, optional
        Letters and digits to keep in the file's mark, by which a batch knows its finished work.

    Raises
    ------
    InputError
        If `path` is one of the inputs or cannot be written, or if its format cannot hold the image.
    """
    path, image = Path(path), checks.image(image, "the image")
    checks.finite(image, "the image")
    if like is not None:
        check_result(image, like, reference)
    if image.shape[2:] == (1,):
        image = image[..., 0]
    chosen = format_of(path, like, np.atleast_3d(image).shape[2])
    if recipe and not (recipe.isascii() and recipe.isalnum() and len(recipe) <= marks.LONGEST_RECIPE):
        raise InputError(f"recipe must be at most {marks.LONGEST_RECIPE} letters and digits, not {recipe!r}")
    if encoding is not None:
        checks.encoding(encoding, mosaic=False)
    # A lone image stands for its own burst.
    like = as_burst([image]) if like is None else like
    like = replace(like, encoding=like.encoding or encoding)
    facts, is_result = like.metadata[reference], image.dtype.kind == "f"
    mark = marks.Mark(facts.get("generation", 0) + is_result, is_result and beside_frames(path, like), recipe)
    placement = _placement(image, like, reference)

    if not is_result and chosen.name != "NPY":
        black, white = like.levels if image.dtype == like[0].dtype else natural_levels(image.dtype)
        image = (image - black) / (white - black)
    if chosen.name not in ("FITS", "NPY"):
        image = with_square_pixels(image, facts)
    conversion = _conversion(chosen.name, image, like, reference)
    pixels = by_bands(lambda rows: _cast(conversion.rows(rows), conversion.dtype), image.shape, conversion.dtype)
    if chosen.name == "TIFF" and placement:
        facts = _with_holes(pixels, like, reference)
    result = Result(pixels, conversion.white, conversion.encoding, facts, placement, str(mark), keep_location)
    with whole_file(path) as temporary:
        # Encoded in memory, since the libraries' own writers miss a disk that fills on their last block.
        temporary.write_bytes(getattr(module_of(chosen.module, f"cannot write {path}"), chosen.function)(result))


def as_shown(image: np.ndarray, like: Burst) -> np.ndarray:
    """What a JPEG of a result would show, from 0 to 1 and before rounding. Its pixels keep their shape."""
    conversion = _conversion("JPEG", image, like, 0)
    return by_bands(lambda rows: conversion.rows(rows) / conversion.white, image.shape, np.float32)


def check_output(path: PathLike, like: Burst | None = None) -> None:
    """Raise InputError now, before the long work, if `write` would refuse `path` for a result of `like`."""
    format_of(Path(path), like, None if like is None else like.channels)
    check_writable(path)


def check_not_input(path: PathLike, burst: Burst) -> None:
    """Raise InputError if `path` is, under any name, a file of `burst` or one that was passed over in reading it."""
    check_not_inputs([Path(path)], burst)


def check_not_inputs(paths: Iterable[Path], burst: Burst) -> None:
    """`check_not_input` for many paths at once."""
    if existing := {_identity(path): path for path in paths if path.exists()}:
        for original in {original for facts in burst.metadata for original in facts.get("originals", ())}:
            if original.exists() and (path := existing.get(_identity(original))):
                raise InputError(f"cannot write {path}: it is one of the inputs")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def beside_frames(path: Path, burst: Burst) -> bool:
    """Whether `path` is in a folder that `burst` was read from."""
    return path.parent.resolve() in {facts["path"].parent.resolve() for facts in burst.metadata if "path" in facts}


def format_of(path: Path, like: Burst | None, channels: int | None) -> Format:
    """The format of `path`, once it is clear that it can hold the result."""
    chosen = FORMATS.get(path.suffix.lower())
    if chosen is None:
        raise InputError(f"cannot write {path}: the suffix must be one of {', '.join(FORMATS)}")
    module_of(chosen.module, f"cannot write {path}")
    # Alpha from a file has become a mask, so a fourth channel is a band, which a PNG would show as transparency.
    four_bands = channels == 4 and like is not None and "path" in like.metadata[0]
    if channels and chosen.channels and (channels not in chosen.channels or four_bands):
        raise InputError(f"cannot write {path}: {chosen.name} cannot hold {channels} bands; use .tif")
    if chosen.name == "DNG" and channels:
        from mirestore.io.metadata.colour import has_srgb_primaries

        if like is None:
            raise InputError(f"cannot write {path}: a DNG needs like=, to know what the values mean")
        if "icc_profile" in like.metadata[0] and not has_srgb_primaries(like.metadata[0]["icc_profile"]):
            raise InputError(f"cannot write {path}: a DNG cannot carry the frames' colour profile; use .tif")
    if like is not None:
        check_not_input(path, like)
    return chosen


def _placement(image: np.ndarray, like: Burst, reference: int) -> Placement | None:
    (rows, columns), (top, left) = like.size, like.metadata[reference].get("origin", (0, 0))
    return Placement(top, left, image.shape[0] / rows) if image.shape[0] * columns == image.shape[1] * rows else None


def _with_holes(pixels: np.ndarray, like: Burst, reference: int) -> dict[str, Any]:
    """Put a map's no-data value where no frame has data, so that no ground is made up; give the metadata to write."""
    facts = like.metadata[reference]
    if "no_data" not in facts or not facts["calibration"].geo or like.cfa is not None:
        return facts | {"no_data": None}
    no_data = facts["no_data"]
    if pixels.dtype.kind != "f":  # real data that was clipped or rounded to the value would pass for a hole
        pixels[pixels == no_data] = no_data - 1 if no_data == np.iinfo(pixels.dtype).max else no_data + 1
    if all(valid is not None for valid in like.valid):
        rows, columns = (np.arange(pixels.shape[axis]) * like.size[axis] // pixels.shape[axis] for axis in (0, 1))
        pixels[~np.any(np.array(like.valid), axis=0)[np.ix_(rows, columns)]] = no_data
    return facts


def _conversion(name: str, image: np.ndarray, like: Burst, reference: int) -> Conversion:
    facts, (black, white), encoding = like.metadata[reference], like.levels, like.likely_encoding
    own = np.dtype(like[0].dtype.name) if like[0].dtype.kind in "iu" else np.result_type(like[0].dtype, np.float32)
    floats = np.dtype(np.float32)
    viewing, top = (np.dtype(np.uint8), 255) if name == "JPEG" else (np.dtype(np.uint16), 65535)

    def counts(rows: slice) -> np.ndarray:
        return black + (white - black) * image[rows].astype(float)

    if name == "NPY":
        return Conversion(lambda rows: image[rows], image.dtype, 1, encoding)
    if name == "FITS":  # floats, since a sharpened star may peak above the frames' type
        return Conversion(counts, floats, white, encoding)
    if name == "DNG" and (("raw" in facts and own.kind == "f") or "hdr_peak" in facts):
        light = srgb_to_linear(image) if encoding == "srgb" else image
        return Conversion(lambda rows: camera_rows(light, rows, like, reference), floats, 1, "linear")
    if like.cfa is not None or "raw" in facts or ("hdr_peak" in facts and name != "TIFF"):
        brightest = 1 if "raw" in facts or "hdr_peak" in facts else _viewing_range(like, reference)[1]
        light = image if brightest == 1 else image / brightest
        render = camera_rows if name == "DNG" else develop_rows
        return Conversion(lambda rows: top * render(light, rows, like, reference), viewing, top, encoding)

    if name == "TIFF":
        return Conversion(counts, own, white, encoding)
    if name not in ("JPEG", "DNG") and _fits_png(like, reference):
        viewing, top = (own, 255) if own == np.uint8 else (viewing, top)
        # The frames' own depth, such as 12 bits in 16, if the format can say so.
        has_depth = name in STATE_THEIR_DEPTH and black == 0 and top // 256 < white <= top
        limit = int(white) if has_depth and like[reference].max() <= white else top
        return Conversion(lambda rows: counts(rows).clip(0, limit), viewing, limit, encoding)

    low, high = _viewing_range(like, reference)
    decode = srgb_to_linear if name == "DNG" and encoding == "srgb" else np.asarray

    def shown(rows: slice) -> np.ndarray:
        return top * decode(((image[rows].astype(float) - low) / (high - low)).clip(0, 1))

    return Conversion(shown, viewing, top, encoding)


def _fits_png(like: Burst, reference: int) -> bool:
    """Whether the frames hold counts that a PNG can keep as they are."""
    frame = like[reference]
    if frame.dtype.kind not in "iu" or frame.dtype.name in ("int8", "int16"):
        return False
    return bool(frame.min() >= 0 and frame.max() <= np.iinfo(np.uint16).max)


def _viewing_range(like: Burst, reference: int) -> tuple[float, float]:
    """The values to show as black and white: 0 and 1, or the frame's own extremes if it is in other units."""
    dtype = like[0].dtype
    if (dtype.kind != "f" and dtype.itemsize <= 2) or like.levels != natural_levels(dtype):
        return 0.0, 1.0
    samples = like.samples(reference)
    darkest, brightest = min(0.0, float(samples.min())), float(samples.max())
    low, high = np.quantile(samples, [OUTLIERS, 1 - OUTLIERS])
    in_unit_range = NEAR_UNIT_RANGE[0] <= low and high <= NEAR_UNIT_RANGE[1] and brightest - darkest >= DARKEST_PEAK
    return (0.0, 1.0) if in_unit_range or darkest >= brightest else (darkest, brightest)


def _cast(values: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
    if dtype.kind == "f" or values.dtype == dtype:
        return values
    limits = np.iinfo(dtype)
    # As a float, the largest 64-bit integer rounds up past its own range.
    return np.rint(values).clip(limits.min, limits.max if dtype.itemsize < 8 else np.nextafter(float(limits.max), 0))
