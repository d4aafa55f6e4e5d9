"""From linear camera RGB to sRGB, for viewing."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from mirestore.burst import Burst
from mirestore.errors import InputError
from mirestore.io.metadata.colour import rolled_off
from mirestore.io.raw import shading
from mirestore.model.response import linear_to_srgb, srgb_to_linear

BAND_SAMPLES = 1 << 20  # pictures are converted in bands of this size, so that no temporary is as large as they are


def develop(image: np.ndarray, burst: Burst, *, reference: int = 0) -> np.ndarray:
    """Render a linear result as sRGB, as LibRaw would with the camera's white balance and no brightening.

    Lens shading is corrected, white balance applied, highlights clipped to white, and camera RGB turned to sRGB.
    A step of which the files say nothing is left out. The highlights of HLG and PQ are rolled off to white, and
    pixels that are not square are made so.

    Parameters
    ----------
    image : ndarray, shape (rows, columns[, 3])
        What `restore` gave for `burst`, at any scale.
    burst : Burst
    reference : int
        The frame whose white balance and colour matrix to use.

    Returns
    -------
    ndarray of float32, in 0..1
        If `burst` is neither linear nor HDR there is nothing to develop, and `image` is only clipped.
    """
    image = np.asarray(image)
    check_result(image, burst, reference)
    image = with_square_pixels(image, burst.metadata[reference])
    if burst.encoding != "linear" and "hdr_peak" not in burst.metadata[reference]:
        return image.clip(0, 1).astype(np.float32, copy=False)
    return by_bands(lambda rows: develop_rows(image, rows, burst, reference), image.shape, np.float32)


def with_square_pixels(image: np.ndarray, facts: dict[str, Any]) -> np.ndarray:
    """A result stretched along the long side of its frames' pixels, so that no detail is lost."""
    rows, columns = square_size(image.shape, facts)
    if (rows, columns) == image.shape[:2]:
        return image
    return cv2.resize(image.astype(np.float32, copy=False), (columns, rows), interpolation=cv2.INTER_LANCZOS4)


def square_size(shape: tuple[int, ...], facts: dict[str, Any]) -> tuple[int, int]:
    """The rows and columns that `with_square_pixels` gives."""
    aspect = facts.get("pixel_aspect", 1)
    return round(shape[0] * max(1 / aspect, 1)), round(shape[1] * max(aspect, 1))


def develop_rows(
    image: np.ndarray, rows: slice, burst: Burst, reference: int, white: float = 1, ceiling: float = 1
) -> np.ndarray:
    """Some rows of `develop`, with `white` in `image` shown as 1, and light kept up to `ceiling` times that."""
    facts = burst.metadata[reference]
    if "hdr_peak" in facts:
        return linear_to_srgb(rolled_off(srgb_to_linear(image[rows]), facts["hdr_peak"]).clip(0, 1))
    light = camera_rows(image, rows, burst, reference) / np.float32(white)
    if "colour_matrix" in facts:
        # The weakest gain is 1, so clipping here makes a saturated pixel white. After the matrix it would be magenta.
        balanced = np.minimum(light * facts["white_balance"].astype(np.float32), ceiling)
        light = np.einsum("ij,rcj->rci", facts["colour_matrix"].astype(np.float32), balanced)
    return linear_to_srgb(light.clip(0, ceiling))


def camera_rows(image: np.ndarray, rows: slice, burst: Burst, reference: int) -> np.ndarray:
    """Some rows of a linear result, with lens shading corrected and the sensor's saturation at 1."""
    facts = burst.metadata[reference]
    light = image[rows] / np.float32(facts.get("saturation", 1))
    if "shading" not in facts:
        return light
    # Result pixels, as positions in the frame before any crop, and then as nodes of the grid.
    nodes = [
        (start + (np.arange(length) + 0.5) * kept / length) / whole * (shading.NODES - 1)
        for start, length, kept, whole in zip(
            facts.get("origin", (0, 0)), image.shape[:2], burst.size, facts["size"], strict=True
        )
    ]
    return light * shading.interpolate(facts["shading"], nodes[0][rows], nodes[1]).reshape(light.shape)


def check_result(image: np.ndarray, burst: Burst, reference: int) -> None:
    """Raise InputError unless `image` can be a result of `burst`."""
    if not isinstance(burst, Burst):
        raise InputError(f"expected the Burst that `read` gave, not {type(burst).__name__}")
    if not isinstance(reference, int | np.integer) or not -len(burst) <= reference < len(burst):
        raise InputError(f"reference must be the index of one of the {len(burst)} frames, not {reference!r}")
    if image.dtype.kind != "f" and burst.encoding == "linear":
        raise InputError(f"the image has type {image.dtype}, but a result is floating-point, with white at 1")
    if image.ndim not in (2, 3) or np.atleast_3d(image).shape[2] != burst.channels:
        raise InputError(f"the image has shape {image.shape}, but results of this burst have {burst.channels} channels")


def by_bands(convert: Callable[[slice], np.ndarray], shape: tuple[int, ...], dtype: np.typing.DTypeLike) -> np.ndarray:
    """An array whose rows are those that `convert` gives, a band at a time."""
    result = np.empty(shape, dtype)
    step = max(1, BAND_SAMPLES // result[0].size)
    for top in range(0, shape[0], step):
        rows = slice(top, top + step)
        result[rows] = convert(rows)
    return result
