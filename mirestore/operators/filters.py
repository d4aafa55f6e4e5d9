"""Plain filters on float32 pictures, for weights and statistics. They are no part of H, and have no adjoints."""

import cv2
import numpy as np
from scipy import ndimage

from .._runtime import memory


def smooth(planes: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur over the last two axes."""
    result = memory.empty(planes.shape, planes.dtype)
    for plane, out in zip(planes.reshape(-1, *planes.shape[-2:]), result.reshape(-1, *planes.shape[-2:]), strict=True):
        if sigma < 2:
            cv2.GaussianBlur(plane, (2 * int(np.ceil(2.5 * sigma)) + 1,) * 2, sigma, out)
        else:  # faster at half the resolution; each step of the pyramid adds a variance of 1
            cv2.pyrUp(smooth(cv2.pyrDown(plane), np.sqrt(sigma**2 - 2) / 2), out, plane.shape[::-1])
    return result


def combined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The kernel of two odd-sized ones in turn. SciPy's `signal` would take a second to import."""
    room = np.pad(first.astype(float), [(length // 2,) * 2 for length in second.shape])
    return ndimage.convolve(room, second, mode="constant")


def slopes(picture: np.ndarray) -> np.ndarray:
    """Central differences down and across: (2, rows, columns)."""
    return np.array([cv2.Sobel(picture, -1, dx, 1 - dx, ksize=1, scale=0.5) for dx in (0, 1)])


def dilated(mask: np.ndarray, radius: int) -> np.ndarray:
    """A boolean mask grown by a square."""
    return cv2.dilate(mask.astype(np.uint8), np.ones((2 * radius + 1,) * 2, np.uint8)) > 0


def block_means(picture: np.ndarray, side: int) -> np.ndarray:
    """The means of square blocks from the first pixel on. The last ones are filled up with zeros."""
    rows, columns = -(-picture.shape[0] // side), -(-picture.shape[1] // side)
    padded = cv2.copyMakeBorder(
        picture, 0, rows * side - picture.shape[0], 0, columns * side - picture.shape[1], cv2.BORDER_CONSTANT
    )
    return cv2.resize(padded, (columns, rows), interpolation=cv2.INTER_AREA)
