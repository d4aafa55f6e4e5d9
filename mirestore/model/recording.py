"""H over the whole picture as one operator: what `predict` and the loss apply, and what other solvers are given."""

from collections.abc import Sequence

import numpy as np

from ..operators import LinearOperator
from .imaging import Imaging
from .parameters import Parameters


class Recording(LinearOperator):
    """The picture's (channels, rows, columns) light to some frames' (frames, channels or 1, h, w) light.

    Beyond its borders, the picture's edge pixels are repeated.

    Attributes
    ----------
    offsets : (frames, 1, 1, 1) ndarray
        What the camera adds to each frame. It is left out, since it is not linear.
    """

    def __init__(self, model: Parameters, frames: Sequence[int]) -> None:
        self._imaging = Imaging(model, frames)
        self.offsets = np.array([model.frames[index].offset for index in frames], np.float32).reshape(-1, 1, 1, 1)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.array(self._imaging(np.pad(x, [(0, 0), *[(self._imaging.margin,) * 2] * 2], "edge")))

    def adjoint(self, y: np.ndarray) -> np.ndarray:
        light, margin = self._imaging.adjoint(list(y)), self._imaging.margin
        for axis in (1, 2):  # the margin goes back to the edge pixels that it repeats
            light = np.add.reduceat(light, np.r_[0, margin + 1 : light.shape[axis] - margin], axis)
        return light
