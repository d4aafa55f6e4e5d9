"""First differences: the domain in which blind estimation compares images."""

import numpy as np

from .base import LinearOperator, check_floats


class Differences(LinearOperator):
    """Forward differences down and across, (..., rows, columns) to (2, ..., rows, columns). They wrap around."""

    def __call__(self, x: np.ndarray) -> np.ndarray:
        check_floats(x, (None,) * max(2, x.ndim), "the input of Differences")
        result = np.empty((2, *x.shape), x.dtype)
        for image, out in ((x.swapaxes(-1, -2), result[0].swapaxes(-1, -2)), (x, result[1])):
            np.subtract(image[..., 1:], image[..., :-1], out=out[..., :-1])
            np.subtract(image[..., 0], image[..., -1], out=out[..., -1])
        return result

    def adjoint(self, y: np.ndarray) -> np.ndarray:
        check_floats(y, (2, *(None,) * max(2, y.ndim - 1)), "the input of Differences.adjoint")
        return np.roll(y[0], 1, -2) - y[0] + np.roll(y[1], 1, -1) - y[1]

    @staticmethod
    def power(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The spectrum of ∇ᵀ∇ at these frequencies."""
        return 4 - 2 * np.cos(rows) - 2 * np.cos(columns)
