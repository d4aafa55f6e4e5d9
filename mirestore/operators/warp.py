"""Sub-pixel resampling with an exact adjoint, which OpenCV's warps lack."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from .._runtime import memory
from ..errors import InputError
from . import _warp
from .base import LinearOperator, Shape, check_floats, check_shape

SPLINE_REACH = 2  # pixels that a sample may read on either side of its position
_PREFILTER_TAPS = (np.sqrt(8) - 3) ** np.abs(np.arange(-5, 6))
_PREFILTER_TAPS /= _PREFILTER_TAPS.sum()


def spline_prefilter(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The transfer function from pixels to the spline coefficients that `Warp` reads.

    A blur comes before every warp in the model, so this costs nothing there, and nine taps do the work of dozens.
    """
    return 1 / ((0.75 + 0.25 * np.cos(rows)) * (0.75 + 0.25 * np.cos(columns)))


def spline_coefficients(planes: np.ndarray) -> np.ndarray:
    """The same filter on (channels, rows, columns) pixels."""
    return np.array([cv2.sepFilter2D(plane, -1, _PREFILTER_TAPS, _PREFILTER_TAPS) for plane in planes])


@dataclass(frozen=True, eq=False)
class Warp(LinearOperator):
    """Evaluates quadratic B-splines: (images, channels, rows, columns) coefficients to (images, channels, h, w).

    Attributes
    ----------
    shape : (int, int)
        Rows and columns of the coefficients.
    positions : (images, 2, h, w) float32 ndarray
        Where each sample lies, as (row, column). Positions within a pixel of the border are moved inward.
    gain : float
        A factor on the samples.
    colours : (h, w) int ndarray, optional
        Makes three channels one mosaic, in which each sample sees this one of them.
    """

    shape: tuple[int, int]
    positions: np.ndarray
    gain: float = 1.0
    colours: np.ndarray | None = None

    def __post_init__(self) -> None:
        check_floats(self.positions, (None, 2, None, None), "the positions of Warp")
        if len(self.shape) != 2 or min(self.shape) <= SPLINE_REACH:
            raise InputError(f"the shape of Warp must be rows and columns, each above {SPLINE_REACH}, not {self.shape}")
        if self.colours is not None:
            check_shape(self.colours, self.positions.shape[2:], "the colours")
            if self.colours.min() < 0 or self.colours.max() > 2:
                raise InputError("the colours must be 0, 1 or 2")

    @cached_property
    def _colours(self) -> np.ndarray:
        return np.ascontiguousarray(np.empty((0, 0)) if self.colours is None else self.colours, np.uint8)

    @property
    def input_shape(self) -> Shape:
        return len(self.positions), None if self.colours is None else 3, *self.shape

    @property
    def output_shape(self) -> Shape:
        return len(self.positions), None if self.colours is None else 1, *self.positions.shape[2:]

    def __call__(self, x: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        check_floats(x, self.input_shape, "the input of Warp")
        shape = len(x), self.output_shape[1] or x.shape[1], *self.positions.shape[2:]
        samples = memory.empty(shape, x.dtype) if out is None else out
        check_shape(samples, shape, "the output of Warp")
        _warp.transfer(np.ascontiguousarray(x), self.positions, self._colours, samples, self.gain, True)
        return samples

    def adjoint(self, y: np.ndarray, onto: np.ndarray | None = None) -> np.ndarray:
        check_floats(y, self.output_shape, "the input of Warp.adjoint")
        shape = len(y), self.input_shape[1] or y.shape[1], *self.shape
        images = memory.zeros(shape, y.dtype) if onto is None else onto
        check_shape(images, shape, "the output of Warp.adjoint")
        _warp.transfer(images, self.positions, self._colours, np.ascontiguousarray(y), self.gain, False)
        return images

    def slopes(self, x: np.ndarray) -> np.ndarray:
        """The derivatives of the samples by their row and column: (2, images, channels, h, w)."""
        check_floats(x, self.input_shape, "the input of Warp.slopes")
        slopes = memory.empty((2, *x.shape[:2], *self.positions.shape[2:]), x.dtype)
        _warp.gather_slopes(np.ascontiguousarray(x), self.positions, slopes)
        if self.colours is not None:
            slopes = np.take_along_axis(slopes, self.colours[None, None, None], axis=2)
        return np.multiply(slopes, self.gain, out=slopes)


def project(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Map (..., 2) points (row, column) through a 3×3 homography."""
    mapped = np.asarray(points) @ homography[:, :2].T + homography[:, 2]
    return mapped[..., :2] / mapped[..., 2:]


def project_grid(homography: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Where a homography, or each of a stack, takes each pixel of a grid: (..., 2, rows, columns) float32."""
    positions = memory.empty((*homography.shape[:-2], 2, *shape), np.float32)
    _warp.project_grid(np.ascontiguousarray(homography, float).reshape(-1, 3, 3), positions.reshape(-1, 2, *shape))
    return positions


def rescaling(factor: float, origin: tuple[float, float] | np.ndarray = (0, 0)) -> np.ndarray:
    """The homography into an image from a copy that starts at its pixel `origin`, with pixels `factor` times as big."""
    return np.array([[factor, 0, origin[0] + (factor - 1) / 2], [0, factor, origin[1] + (factor - 1) / 2], [0, 0, 1]])
