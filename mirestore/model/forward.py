"""The forward model y = g M D K (Σ w P) T x + n: what `fit` estimates, `restore` inverts and the loss applies."""

from collections.abc import Iterable
from os import PathLike

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator

from ..burst import Encoding
from ..errors import InputError
from . import file, known, validity
from .parameters import Parameters
from .recording import Recording
from .response import channels_first, channels_last


class ForwardModel(Parameters):
    """How a camera turned one scene into each frame of a burst. `Parameters` lists its attributes."""

    @staticmethod
    def from_kernels(
        kernels: Iterable[ArrayLike],
        size: tuple[int, int],
        channels: int = 1,
        scale: int = 1,
        shifts: ArrayLike | None = None,
        noise: ArrayLike = 0.01,
        cfa: ArrayLike | None = None,
        encoding: Encoding = "linear",
    ) -> "ForwardModel":
        """The model of frames that are the image convolved, shifted and sampled, in linear light.

        Parameters
        ----------
        kernels : 2-D arrays, one for each frame
            In output pixels, and centred as for `scipy.ndimage.convolve`. They are non-negative, may have any size,
            and are scaled to sum 1.
        size : (int, int)
            Rows and columns of a frame.
        channels : int
        scale : {1, 2, 3, 4}
            A frame's pixel takes the centre of its block of output pixels: at even scales, the mean of the middle four.
        shifts : (frames, 2) array, optional
            Where the image's content lies in each frame, as for `scipy.ndimage.shift`, in input pixels.
        noise : float, or one for each frame
            The standard deviation, with white at 1, in the frames' encoding.
        cfa : str or array, optional
            Makes the frames mosaics, of an image with three channels.
        encoding : {"linear", "srgb"}

        Raises
        ------
        InputError
            If an argument cannot be used.
        """
        return ForwardModel(**known.fields(kernels, size, channels, scale, shifts, noise, cfa, encoding))

    def operator(self) -> LinearOperator:
        """H for SciPy and PyLops: the raveled image to all the frames, stacked and raveled, both in linear light.

        Channels come last. It is `predict` without the response and the frames' offsets, and it masks nothing: weight
        the samples by `valid`. A float32 vector stays float32, which is faster.
        """
        return Recording(self, range(len(self))).raveled()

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
