"""From a result to a file: which values each format gets, and at what depth."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mirestore._input import checks
from mirestore._runtime.atomic import check_writable, whole_file
from mirestore.burst import Burst, as_burst, natural_levels
from mirestore.errors import InputError
from mirestore.io.development import by_bands, camera_rows, check_result, develop_rows
from mirestore.io.formats import PathLike
from mirestore.model.response import srgb_to_linear

FORMATS = {".png": "PNG", ".tif": "TIFF", ".tiff": "TIFF", ".jpg": "JPEG", ".jpeg": "JPEG", ".dng": "DNG"}
CHANNELS = {"PNG": (1, 3, 4), "JPEG": (1, 3), "DNG": (1, 3)}  # a TIFF takes any number

# Floats may be in any units. They are taken to be in others than 0..1 if all but a few outliers do not fit these
# bounds, which leave room for noise and overshoot; or if at 8 bits every pixel would be black.
NEAR_UNIT_RANGE, OUTLIERS, DARKEST_PEAK = (-1, 2), 0.005, 1 / 255


def write(path: PathLike, image: np.ndarray, *, like: Burst | None = None, reference: int = 0) -> None:
    """Write a result as PNG, TIFF, JPEG or linear DNG, by the suffix of `path`, whole or not at all.

    A TIFF has the frames' own type and counts, and so does a PNG where it can. Results of RAW files and mosaics are
    developed, except for DNG. Without `like`, floats go to TIFF as they are and to PNG at 16 bits.

    Parameters
    ----------
    path : path
    image : ndarray, shape (rows, columns[, channels])
        With black at 0 and white at 1, as `restore` gives it. Integers are counts, like those of a frame.
    like : Burst, optional
        The frames. They give the depth, the levels, the colour profile and the capture data.
    reference : int
        The frame whose profile and capture data carry over.

    Raises
    ------
    InputError
        If `path` is one of the inputs or cannot be written, or if its format cannot hold the image.
    """
    from mirestore.io import encoders

    path, image = Path(path), checks.image(image, "the image")
    checks.finite(image, "the image")
    if like is not None:
        check_result(image, like, reference)
    if image.shape[2:] == (1,):
        image = image[..., 0]
    kind = _format_of(path, like, np.atleast_3d(image).shape[2])
    if like is None:
        # A lone image stands for its own burst.
        like = as_burst([image])
    if image.dtype.kind != "f":
        black, white = like.levels if image.dtype == like[0].dtype else natural_levels(image.dtype)
        image = (image - black) / (white - black)
    convert, dtype = _conversion(kind, image, like, reference)
    pixels = by_bands(lambda rows: _cast(convert(rows), dtype), image.shape, dtype)
    with whole_file(path) as temporary:
        encoders.ENCODERS[kind](temporary, pixels, like.metadata[reference])


def check_output(path: PathLike, like: Burst | None = None) -> None:
    """Raise InputError now, before the long work, if `write` would refuse `path` for a result of `like`."""
    _format_of(Path(path), like, None if like is None else like.channels)
    check_writable(path)


def check_not_input(path: PathLike, burst: Burst) -> None:
    """Raise InputError if `path` is, under any name, a file of `burst` or one that was passed over in reading it."""
    path = Path(path)
    originals = {original for facts in burst.metadata for original in facts.get("originals", ())}
    if path.exists() and any(original.exists() and path.samefile(original) for original in originals):
        raise InputError(f"cannot write {path}: it is one of the inputs")


def _format_of(path: Path, like: Burst | None, channels: int | None) -> str:
    """The format of `path`, once it is clear that it can hold the result."""
    kind = FORMATS.get(path.suffix.lower())
    if kind is None:
        raise InputError(f"cannot write {path}: the suffix must be one of {', '.join(FORMATS)}")
    # Alpha from a file has become a mask, so a fourth channel is a band, which a PNG would show as transparency.
    four_bands = channels == 4 and like is not None and "path" in like.metadata[0]
    if channels and kind in CHANNELS and (channels not in CHANNELS[kind] or four_bands):
        raise InputError(f"cannot write {path}: {kind} cannot hold {channels} bands; use .tif")
    if kind == "DNG" and channels:
        if like is None:
            raise InputError(f"cannot write {path}: a DNG needs like=, to know what the values mean")
        profile = like.metadata[0].get("icc_profile", b"sRGB")
        if b"sRGB" not in profile.replace(b"\0", b""):
            raise InputError(f"cannot write {path}: a DNG cannot carry the frames' colour profile; use .tif")
    if like is not None:
        check_not_input(path, like)
    return kind


def _conversion(
    kind: str, image: np.ndarray, like: Burst, reference: int
) -> tuple[Callable[[slice], np.ndarray], np.dtype]:
    """A function from rows of `image` to the values that the file stores, before rounding; and their type."""
    own = np.dtype(like[0].dtype.name) if like[0].dtype.kind in "iu" else np.result_type(like[0].dtype, np.float32)
    viewing, top = (np.dtype(np.uint8), 255) if kind == "JPEG" else (np.dtype(np.uint16), 65535)
    if like.cfa is not None or like.metadata[reference].get("raw"):
        brightest = _viewing_range(like, reference)[1]
        light = image if brightest == 1 else image / brightest
        render = camera_rows if kind == "DNG" else develop_rows
        return lambda rows: top * render(light, rows, like, reference), viewing

    black, white = like.levels
    if kind == "TIFF" or (kind == "PNG" and _fits_png(like, reference)):
        stored = own if kind == "TIFF" or own == np.uint8 else viewing
        return lambda rows: black + (white - black) * image[rows].astype(float), stored

    low, high = _viewing_range(like, reference)
    decode = srgb_to_linear if kind == "DNG" and like.encoding != "linear" else np.asarray
    return lambda rows: top * decode(((image[rows].astype(float) - low) / (high - low)).clip(0, 1)), viewing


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
    if dtype.kind == "f":
        return values
    limits = np.iinfo(dtype)
    # As a float, the largest 64-bit integer rounds up past its own range.
    return np.rint(values).clip(limits.min, limits.max if dtype.itemsize < 8 else np.nextafter(float(limits.max), 0))
