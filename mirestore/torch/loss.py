"""The self-supervised loss for batches: the same H and the same mean as `mirestore.loss`, in PyTorch operations."""

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor, nn
from torch.nn.functional import pad

from ..errors import InputError
from ..loss import Norm, power_of
from .lens import FixedLens
from .response import to_light, to_values
from .targets import Targets


class SelfSupervisedLoss(nn.Module):
    """The mean error with which a batch of images predicts its held-out frames.

    Parameters
    ----------
    lens : SoftmaxLens or 2-D array, optional
        A lens to learn, or a fixed one, in place of each model's own.
    norm : {"l1", "l2"}
    """

    def __init__(self, lens: nn.Module | np.ndarray | None = None, *, norm: Norm = "l1") -> None:
        super().__init__()
        self.lens = lens if lens is None or isinstance(lens, nn.Module) else FixedLens(lens)
        self.power = power_of(norm)

    def forward(self, images: Tensor, targets: Targets) -> Tensor:
        """The loss of (batch, channels, rows, columns) images in the space of `restore`'s results.

        It is the mean over the scored samples of the whole batch, and 0 if there are none.
        """
        expected = (len(targets.values), *targets.image_shape)
        if images.shape != expected or not images.is_floating_point():
            given = f"{images.dtype} of shape {tuple(images.shape)}"
            raise InputError(f"the images are {given}, but the targets take floats of shape {expected}")
        images = images.to(torch.promote_types(images.dtype, torch.float32))  # FFTs need full precision
        targets = targets.to(images.device)
        lens = None if self.lens is None else self.lens().to(images)
        light = torch.stack(
            [to_light(image, each.response) for image, each in zip(images, targets.recorders, strict=True)]
        )
        if lens is not None:
            light = _blurred(light, lens)

        total, count = images.new_zeros(()), torch.zeros((), dtype=torch.int64, device=images.device)
        # Each burst has its own cells, and one layout for the whole batch would be the slowest of them all.
        for scene, values, clearance, recorder in zip(light.split(1), *targets, strict=True):
            samples = recorder.operator(scene, with_lens=lens is None)[0] + recorder.operator.offsets
            residuals = to_values(samples, recorder.response) - values
            scored = (clearance >= (recorder.lens_radius if lens is None else max(lens.shape) // 2))[:, None]
            # A clipped sample is met by any light that is at least as bright.
            errors = residuals * (scored & ((values < recorder.response.ceiling) | (residuals < 0)))
            total = total + (errors.abs() if self.power == 1 else errors.square()).sum()
            count = count + values.shape[1] * scored.sum()
        return total / count.clamp(min=1)


def _blurred(light: Tensor, lens: Tensor) -> Tensor:
    """(batch, channels, rows, columns) light through an odd-sized kernel, with its edge pixels repeated."""
    down, across = (side // 2 for side in lens.shape)
    padded = pad(light, (across, across, down, down), "replicate")
    rows, columns = padded.shape[-2:]
    shape = [next_fast_len(length, real=True) for length in (rows, columns)]
    spectra = torch.fft.rfft2(padded, shape) * torch.fft.rfft2(lens, shape)
    return torch.fft.irfft2(spectra, shape)[..., 2 * down : rows, 2 * across : columns]
