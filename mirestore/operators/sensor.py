"""The sensor: where a frame's samples lie in the scene, and which colour each one sees."""

import numpy as np

from .base import LinearOperator, Shape, check_floats
from .warp import Warp


def block_centre(scale: int) -> tuple[np.ndarray, float]:
    """The operator D as a kernel, and the offset in output pixels from a block's centre at which to read the result.

    D takes the centre of each block of `scale`² output pixels: at even scales, the mean of the middle four.
    """
    taps = np.array([0.5, 0.5, 0] if scale % 2 == 0 else [1.0])
    return np.outer(taps, taps), -0.5 * (scale % 2 == 0)


def colour_indices(cfa: np.ndarray, rows: slice, columns: slice) -> np.ndarray:
    """The colour of each pixel in part of a mosaic."""
    period, shape = (
        np.roll(cfa, (-rows.start, -columns.start), (0, 1)),
        (rows.stop - rows.start, columns.stop - columns.start),
    )
    return np.tile(period.astype(np.uint8), np.floor_divide(shape, cfa.shape) + 1)[: shape[0], : shape[1]]


class Sensor(LinearOperator):
    """g M D T: the spline coefficients of (channels, rows, columns) light to one frame's (channels or 1, h, w) samples.

    Parameters
    ----------
    shape : (int, int)
        Rows and columns of the light.
    positions : (2, h, w) float32 ndarray
        Where each sample lies in it.
    colours : (h, w) int ndarray, optional
        For a mosaic, which of three channels each sample sees.
    gain : float
    shading : float32 ndarray, optional
        A further factor on each sample, in a shape that broadcasts to theirs.
    """

    def __init__(
        self,
        shape: tuple[int, int],
        positions: np.ndarray,
        colours: np.ndarray | None = None,
        gain: float = 1.0,
        shading: np.ndarray | None = None,
    ) -> None:
        self.shape, self.positions, self.colours, self.gain, self.shading = shape, positions, colours, gain, shading
        check_floats(positions, (2, None, None), "the positions of Sensor")
        self._warp = Warp(shape, positions[None], gain, colours)

    @property
    def input_shape(self) -> Shape:
        return self._warp.input_shape[1:]

    @property
    def output_shape(self) -> Shape:
        return self._warp.output_shape[1:]

    def __call__(self, x: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        samples = self._warp(x[None], None if out is None else out[None])[0]
        return samples if self.shading is None else np.multiply(samples, self.shading, out=samples)

    def adjoint(self, y: np.ndarray, onto: np.ndarray | None = None) -> np.ndarray:
        check_floats(y, self.output_shape, "the input of Sensor.adjoint")
        if self.shading is not None:  # one plane stands for all colours
            y = y * (self.shading if len(y) > 1 else self.shading.mean(axis=0))
        return self._warp.adjoint(y[None], None if onto is None else onto[None])[0]

    def spread(self, weights: np.ndarray, onto: np.ndarray) -> None:
        """Add the sum of each row of Aᵀ W A for (h, w) weights to one plane, or to each colour's of a mosaic."""
        exposure = self.gain if self.shading is None else self.gain * np.mean(self.shading**2, axis=0)
        self._warp.adjoint((weights * exposure)[None, None], onto[None])

    def slopes(self, x: np.ndarray) -> np.ndarray:
        """The derivatives of the samples by their row and column: (2, channels or 1, h, w)."""
        slopes = self._warp.slopes(x[None])[:, 0]
        return slopes if self.shading is None else slopes * self.shading
