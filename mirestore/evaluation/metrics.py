"""Scores against a ground truth, and the rule for borders and alignment that comes before them."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from ..errors import InputError
from .alignment import Alignment, fit_alignment

Metric = Callable[[np.ndarray, np.ndarray], float]  # of an image and its truth

BORDER = 12  # output pixels: the rim of a hand-held burst is seen by only some frames
SSIM_WINDOW = 11
MOST_DECIBELS = 100.0  # what identical images score, since means and JSON have no use for infinity


class Aligned(NamedTuple):
    """An image and its truth, ready for any metric."""

    image: np.ndarray
    truth: np.ndarray
    alignment: Alignment


def psnr(image: np.ndarray, truth: np.ndarray) -> float:
    """The peak signal-to-noise ratio in dB, over all channels, with the peak at 1."""
    error = np.mean(np.square(image - truth), dtype=float)
    return float(-10 * np.log10(max(error, 10 ** (-MOST_DECIBELS / 10))))


def ssim(image: np.ndarray, truth: np.ndarray) -> float:
    """The structural similarity of Wang et al. 2004, with their Gaussian window, as a mean over the channels."""
    from skimage.metrics import structural_similarity

    options = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 1, "channel_axis": 2}
    return float(structural_similarity(np.atleast_3d(image), np.atleast_3d(truth), **options))


def align_to_truth(image: np.ndarray, truth: np.ndarray, border: int = BORDER) -> Aligned:
    """Give an image the shift and gain of least squared error, clip it to 0..1, and cut the border off both.

    Parameters
    ----------
    image, truth : ndarray
        Floats of one shape. A truth that reaches beyond 0..1 widens the clipping to its own range.
    border : int
        In pixels. It is also how far the shift is searched, by whole pixels, before it is refined.

    Returns
    -------
    Aligned
    """
    check_border(truth.shape, border)
    if image.shape != truth.shape:
        raise InputError(f"the image has shape {image.shape}, but the truth has shape {truth.shape}")
    inner = without_border(truth, border)
    start = whole_pixel_shift(image, truth, border)
    alignment = fit_alignment(image, lambda moved: without_border(moved, border) - inner, reach=1, start=start)
    clipped = without_border(alignment(image), border).clip(min(0, inner.min()), max(1, inner.max()))
    return Aligned(clipped, inner, alignment)


def aligned_psnr(image: np.ndarray, truth: np.ndarray, border: int = BORDER) -> float:
    """`psnr` after `align_to_truth`."""
    return psnr(*align_to_truth(image, truth, border)[:2])


def whole_pixel_shift(image: np.ndarray, truth: np.ndarray, reach: int) -> tuple[int, int]:
    """The move of `image`, of up to `reach` rows and columns, that correlates best with the truth."""
    grey, wanted = (np.atleast_3d(each).mean(axis=2, dtype=np.float32) for each in (image, truth))
    likeness = cv2.matchTemplate(grey, without_border(wanted, reach), cv2.TM_CCOEFF_NORMED)
    if likeness.max() <= likeness[reach, reach]:  # flat pictures match anywhere
        return 0, 0
    row, column = np.unravel_index(likeness.argmax(), likeness.shape)
    return reach - int(row), reach - int(column)


def without_border(image: np.ndarray, border: int) -> np.ndarray:
    """A view of all but the outer `border` pixels."""
    return image[border : image.shape[0] - border, border : image.shape[1] - border]


def check_border(shape: tuple[int, ...], border: int) -> None:
    """Raise `InputError` unless the border leaves enough of an image for SSIM's window."""
    if not 0 <= border <= (min(shape[:2]) - SSIM_WINDOW) / 2:
        raise InputError(f"a border of {border} pixels cannot be cut from an image of {shape[0]}×{shape[1]}")
