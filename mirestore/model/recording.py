"""H over the whole picture as one operator: what `predict` and the loss apply, and what other solvers are given."""

from collections.abc import Sequence
from math import prod

import numpy as np
from scipy.sparse import linalg

from ..operators import LinearOperator
from ..operators.base import check_floats
from .imaging import Imaging
from .parameters import Parameters
from .response import channels_first, channels_last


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

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self._imaging.model.channels, *self._imaging.model.output_size

    @property
    def output_shape(self) -> tuple[int, ...]:
        model = self._imaging.model
        return len(self.offsets), model.channels if model.cfa is None else 1, *model.size

    def __call__(self, x: np.ndarray) -> np.ndarray:
        check_floats(x, self.input_shape, "the input of Recording")
        return np.array(self._imaging(np.pad(x, [(0, 0), *[(self._imaging.margin,) * 2] * 2], "edge")))

    def adjoint(self, y: np.ndarray) -> np.ndarray:
        check_floats(y, self.output_shape, "the input of Recording.adjoint")
        light, margin = self._imaging.adjoint(list(y)), self._imaging.margin
        for axis in (1, 2):  # the margin goes back to the edge pixels that it repeats
            light = np.add.reduceat(light, np.r_[0, margin + 1 : light.shape[axis] - margin], axis)
        return light

    def raveled(self) -> linalg.LinearOperator:
        """The same map for SciPy, between raveled arrays that have their channels last."""
        channels, *size = self.input_shape
        frames, planes, *frame_size = self.output_shape

        def floats(vector: np.ndarray, *shape: int) -> np.ndarray:
            return np.asarray(vector, np.result_type(vector.dtype, np.float32)).reshape(shape)

        def forward(image: np.ndarray) -> np.ndarray:
            return np.moveaxis(self(channels_first(floats(image, *size, channels))), 1, 3).ravel()

        def adjoint(samples: np.ndarray) -> np.ndarray:
            return channels_last(
                self.adjoint(np.moveaxis(floats(samples, frames, *frame_size, planes), 3, 1)), 3
            ).ravel()

        return linalg.LinearOperator((prod(self.output_shape), prod(self.input_shape)), forward, adjoint, dtype=float)
