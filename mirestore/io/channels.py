"""What the channels in a file are: alpha, a band, copies of one grey, or the sites of a packed mosaic."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from mirestore._input.mosaic import GREEN, parse_pattern, unpack, unpack_mask
from mirestore.burst import has_alpha
from mirestore.io.frame import Frame, RefusedError

# A cut-out hides at least this share of a picture. A band is not exactly 0 over so much that the others show lit.
HIDDEN_SHARE = 0.05
NEARLY_OPAQUE = 0.95
OPENCV_ORDER = [2, 1, 0, 3]  # it swaps the first and third channels on their way to a file, and back
GREEN_WINDOW = 5  # packed pixels; wide enough to average noise away, and narrow enough to show a misplaced site
CLEARLY_BETTER = 0.8


def split_alpha(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The other channels, and where the last is not zero (None if that is everywhere)."""
    valid, rest = pixels[..., -1] != 0, np.ascontiguousarray(pixels[..., :-1])
    return rest[..., 0] if rest.shape[2] == 1 else rest, None if valid.all() else valid


def grey_if_equal(pixels: np.ndarray) -> np.ndarray:
    """One channel, if the last axis holds equal ones, as where grey is stored in a colour format or as a palette."""
    return np.ascontiguousarray(pixels[..., 0]) if (pixels == pixels[..., :1]).all() else pixels


def with_alpha_as_mask(frame: Frame) -> Frame:
    """The frame without the channel that is labelled as alpha, unless that is plainly a band."""
    if not frame.labelled_alpha:
        return frame
    if not _may_be_alpha(frame.pixels):
        return replace(frame, labelled_alpha=False)
    pixels, valid = split_alpha(frame.pixels)
    return replace(frame, pixels=pixels, valid=valid, labelled_alpha=False)


def site_order(frame: Frame, cfa: Any) -> list[int]:
    """Which channel of a packed frame holds each site of `cfa`.

    Data sets are written with OpenCV, so their PNG files hold the sites in its order. Others write them as they are,
    which shows in the two greens agreeing.
    """
    pattern, as_stored = parse_pattern(cfa, (0, 0)), [0, 1, 2, 3]
    if pattern.shape != (2, 2):
        raise RefusedError("it has four channels, but only a 2×2 cfa has four sites")
    if not frame.labelled_alpha:
        return as_stored
    if (frame.pixels[..., -1] == np.iinfo(frame.pixels.dtype).max).all():
        raise RefusedError("it is an opaque colour picture, not the four sites of a mosaic; leave out cfa")
    stored, swapped = (_green_mismatch(frame.pixels[..., order], pattern) for order in (as_stored, OPENCV_ORDER))
    return as_stored if stored < CLEARLY_BETTER * swapped else OPENCV_ORDER


def unpacked(frame: Frame, order: list[int]) -> Frame:
    """The mosaic of a packed frame."""
    # The file's calibration is for pixels of twice the width.
    metadata = frame.metadata | {"packed": True, "calibration": None, "no_data": None}
    return Frame(unpack(frame.pixels[..., order]), unpack_mask(frame.valid), frame.levels, metadata=metadata)


def _may_be_alpha(pixels: np.ndarray) -> bool:
    """Alpha is mostly opaque, or cuts something out, or is flat, or ramps up to about opaque. A band has grain."""
    last, opaque = pixels[..., -1], np.iinfo(pixels.dtype).max
    if has_alpha([pixels]) or np.mean((last == 0) & pixels[..., :-1].all(axis=2)) > HIDDEN_SHARE:
        return True
    if ((last == 0) | (last == last.max())).all():
        return True
    bends = np.abs(np.diff(last.astype(np.int32), 2, axis=1))
    return bool(last.max() >= NEARLY_OPAQUE * opaque and bends.size and np.median(bends) <= opaque / 255)


def _green_mismatch(planes: np.ndarray, pattern: np.ndarray) -> float:
    """How far each green sample is from the mean of its four diagonal neighbours, which are green too."""
    mosaic = unpack(planes).astype(np.float32)
    misfit = cv2.filter2D(mosaic, -1, np.array([[1, 0, 1], [0, -4, 0], [1, 0, 1]], np.float32))
    row, column = np.argwhere(pattern == GREEN)[0]
    return float(np.abs(cv2.blur(misfit[row::2, column::2], (GREEN_WINDOW, GREEN_WINDOW))).mean())
