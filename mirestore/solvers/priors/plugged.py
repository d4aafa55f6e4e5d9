"""A user's denoiser as the prior."""

from dataclasses import dataclass

import numpy as np

from ...errors import InputError
from ...model.response import channels_first, channels_last
from .base import Denoiser, NoiseBands, Stabiliser


@dataclass(frozen=True)
class Plugged:
    """Hands `denoise` an image with its channels last, even if it has only one, black at 0 and white at 1.

    It takes one σ, which is that of the most uncertain parts. Where less is called for, less of its change is taken.
    """

    denoise: Denoiser
    bands: NoiseBands
    stabiliser: Stabiliser

    def __call__(self, image: np.ndarray, variance: np.ndarray, settling: bool) -> np.ndarray:
        black, white = self.stabiliser.of(np.array([0, 1], np.float32)).tolist()
        most = float(np.quantile(variance[::4, ::4], 0.75))
        given = channels_last((image - black) / (white - black), 3)
        answer = np.asarray(self.denoise(given.copy(), most**0.5 / (white - black)), np.float32)
        if np.atleast_3d(answer).shape != given.shape or not np.isfinite(answer).all():
            raise InputError(
                f"the prior has to return finite values in its image's shape {given.shape}, and gave {answer.shape}"
            )
        answer, low, high = np.atleast_3d(answer), float(given.min()), float(given.max())
        if answer.min() < low - (room := high - low + 0.5) or answer.max() > high + room:
            raise InputError(
                f"the prior was given values from {low:.2f} to {high:.2f} and returned {answer.min():.3g} to "
                f"{answer.max():.3g}; it has to keep its image's units, with white at 1"
            )
        return image + (white - black) * channels_first(answer - given) * np.sqrt(np.minimum(variance / most, 1))
