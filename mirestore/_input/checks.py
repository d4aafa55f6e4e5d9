"""Checks of frames and options. Each raises InputError with the culprit and the cause."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mirestore.errors import InputError

# No measurement is this large. GDAL marks missing data with float32's limit, 3.4e38, and netCDF with 9.97e36.
LARGEST_SAMPLE = np.float32(1e36)
# A picture has no more channels than this, and no side as short as that.
USUAL_CHANNELS, USUAL_SIDE = 4, 16


def image(candidate: Any, name: str) -> np.ndarray:
    """`candidate` as a plain array of real numbers, with rows, columns and perhaps channels."""
    try:
        frame = np.asarray(candidate)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{name} is not an array: {error}") from error
    if frame.dtype.kind not in "buif":
        raise InputError(f"{name} holds {frame.dtype} values, not real numbers")
    if frame.ndim not in (2, 3):
        raise InputError(f"{name} has shape {frame.shape}, not (rows, columns) or (rows, columns, channels)")
    if frame.size == 0:
        raise InputError(f"{name} is empty: its shape is {frame.shape}")
    return frame


def alike(frames: Sequence[np.ndarray], names: Sequence[str]) -> None:
    """There are frames, and they have one size, one number of channels and one type."""
    if not frames:
        raise InputError("there are no frames")
    first = frames[0]
    for frame, name in zip(frames, names, strict=True):
        if frame.shape[:2] != first.shape[:2]:
            raise InputError(f"{name} has size {frame.shape[:2]}, but {names[0]} has size {first.shape[:2]}")
        if frame.shape != first.shape:
            raise InputError(f"{name} has {_channels(frame)}, but {names[0]} has {_channels(first)}")
        # Floats of any width share their units; integers do not.
        if frame.dtype.name != first.dtype.name and not frame.dtype.kind == first.dtype.kind == "f":
            raise InputError(f"{name} has type {frame.dtype.name}, but {names[0]} has type {first.dtype.name}")


def channels_last(shape: tuple[int, ...], name: str) -> None:
    """A frame of this shape is not laid out as PyTorch and rasterio lay theirs out."""
    if len(shape) == 3 and shape[0] <= USUAL_CHANNELS and min(shape[1:]) >= USUAL_SIDE:
        raise InputError(
            f"{name} has shape {shape}, which has its channels first; put them last with numpy.moveaxis(frames, -3, -1)"
        )


def measured(frame: np.ndarray) -> np.ndarray | None:
    """The pixels with no NaN, infinity or no-data sentinel in any channel; None if that is all of them."""
    if frame.dtype.kind != "f" or (frame.min() > -LARGEST_SAMPLE and frame.max() < LARGEST_SAMPLE):
        return None
    return np.asarray(np.atleast_3d(np.abs(frame) < LARGEST_SAMPLE).all(axis=2))


def finite(picture: np.ndarray, name: str) -> None:
    """Every pixel is `measured`."""
    if (sound := measured(picture)) is not None:
        row, column = np.unravel_index(sound.argmin(), sound.shape)
        raise InputError(f"{name} has NaN, an infinite or a huge value at row {row}, column {column}")


def masks(valid: Any, names: Sequence[str], size: tuple[int, int]) -> list[np.ndarray | None]:
    """One boolean mask, or None, for each frame."""
    if not one_each(valid):
        return [_mask(valid, "valid", size)] * len(names)
    if len(valid) != len(names):
        raise InputError(f"valid has {len(valid)} masks for {len(names)} frames")
    return [
        None if mask is None else _mask(mask, f"the valid mask of {name}", size)
        for mask, name in zip(valid, names, strict=True)
    ]


def one_each(valid: Any) -> bool:
    """Whether `valid` is a sequence of masks, and not a single one."""
    listed = isinstance(valid, list | tuple) and all(mask is None or np.ndim(mask) >= 2 for mask in valid)
    return listed or np.ndim(valid) == 3


def levels(given: Any) -> tuple[float, float]:
    """Black and white as two floats."""
    try:
        black, white = np.asarray(given, dtype=float).reshape(2).tolist()
    except (TypeError, ValueError):
        raise InputError(f"levels must be two numbers, black and white, not {given!r}") from None
    if not -np.inf < black < white < np.inf:
        raise InputError(f"levels must be finite, with black below white, not {given!r}")
    return black, white


def encoding(given: Any, *, mosaic: bool) -> None:
    """The encoding is a known one, and linear for mosaics."""
    if not isinstance(given, str) or given not in ("linear", "srgb"):
        raise InputError(f'encoding must be "linear" or "srgb", not {given!r}')
    if mosaic and given != "linear":
        raise InputError(f"mosaics are linear, so their encoding cannot be {given!r}")


def region(rows: slice, columns: slice, size: tuple[int, int]) -> tuple[slice, slice]:
    """A rectangle inside a frame, as slices with both ends spelled out."""
    spans = []
    for span, length, axis in zip((rows, columns), size, ("rows", "columns"), strict=True):
        start, stop, step = span.indices(length)
        if step != 1:
            raise InputError(f"a crop cannot skip {axis}")
        if start >= stop or any(end is not None and abs(end) > length for end in (span.start, span.stop)):
            asked = ":".join("" if end is None else str(end) for end in (span.start, span.stop))
            raise InputError(f"cannot crop {axis} {asked} from frames of {length} {axis}")
        spans.append(slice(start, stop))
    return spans[0], spans[1]


def _mask(given: Any, name: str, size: tuple[int, int]) -> np.ndarray:
    mask = np.asarray(given)
    if mask.shape != size:
        raise InputError(f"{name} has shape {mask.shape}, but the frames have size {size}")
    if mask.dtype != bool and not (mask.dtype.kind in "uif" and ((mask == 0) | (mask == 1)).all()):
        raise InputError(f"{name} must be boolean, but holds other {mask.dtype} values than 0 and 1")
    return mask.astype(bool, copy=False)


def _channels(frame: np.ndarray) -> str:
    return "no channels (it is grey)" if frame.ndim == 2 else f"{frame.shape[2]} channels"
