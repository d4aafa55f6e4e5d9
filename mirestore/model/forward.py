"""The forward model y = g M D K (Σ w P) T x + n: what `fit` estimates, `restore` inverts and the loss applies."""

from os import PathLike

import numpy as np

from ..errors import InputError
from . import file, validity
from .parameters import Parameters
from .recording import Recording
from .response import channels_first, channels_last


class ForwardModel(Parameters):
    """How a camera turned one scene into each frame of a burst. `Parameters` lists its attributes."""

    def predict(self, image: np.ndarray, frame: int) -> np.ndarray:
        """A frame as the camera would have recorded `image`, but for noise and clipping.

        Both are in the space of `restore`'s result. Beyond its borders, the image's edge pixels are repeated.
        """
        image = np.asarray(image)
        planes = channels_first(image.astype(np.result_type(image.dtype, np.float32), copy=False))
        if image.dtype.kind != "f" or planes.shape != (self.channels, *self.output_size):
            expected = f"floats of {self.output_size[0]}×{self.output_size[1]} with {self.channels} channel(s)"
            raise InputError(f"the image is {image.dtype} of shape {image.shape}, but the model takes {expected}")
        recording = Recording(self, [frame])
        (samples,) = self.response.to_values(recording(self.response.to_light(planes)) + recording.offsets)
        return channels_last(samples, 2 if self.cfa is not None else image.ndim)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as an `.npz` file, whole or not at all."""
        file.save(self, path)

    @staticmethod
    def load(path: str | PathLike[str]) -> "ForwardModel":
        """Read a model that `save` wrote."""
        return validity.checked(ForwardModel(**file.load(path)), path)
