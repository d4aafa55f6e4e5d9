"""H and its adjoint in PyTorch. The geometry is that of `Imaging`, so it equals `model.operator()`."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import InputError
from ..loss import check_model
from ..model.forward import ForwardModel
from ..model.imaging import Imaging
from ..operators.fft import kernel_spectra
from .factors import Sampling, Tiles

Map = Callable[[Tensor], Tensor]


class Operator(nn.Module):
    """H: (batch, channels, rows, columns) light to the (batch, frames, channels or 1, h, w) light of a burst's frames.

    It is `model.operator()` with the channels first. It leaves out the response and the offsets, and masks nothing.
    Both directions can be differentiated to any order, and keep nothing for the backward pass. They work on their
    input's device, in float64 if that is its type and else in float32.

    Parameters
    ----------
    model : ForwardModel
    frames : sequence of int, optional
        By default all of the model's.

    Attributes
    ----------
    image_shape, samples_shape : tuple of int
        Of the input and the output, without the batch's axis.
    offsets : (frames, 1, 1, 1) Tensor
        The light that the camera adds to each frame.
    """

    offsets: Tensor
    transfer: Tensor
    lens_transfer: Tensor

    def __init__(self, model: ForwardModel, frames: Iterable[int] | None = None) -> None:
        super().__init__()
        check_model(model)
        chosen = _checked_frames(frames, len(model))
        # The lens stays a factor of its own, so that a loss can put another in its place. Its size sets the cells.
        impulse = np.pad([[1.0]], [(side // 2,) * 2 for side in model.lens.shape])
        imaging = Imaging(replace(model, lens=impulse), chosen)
        self.image_shape = model.channels, *model.output_size
        self.samples_shape = len(chosen), model.channels if model.cfa is None else 1, *model.size
        self.source, self.target = Tiles(imaging.cells.source, imaging.margin), Tiles(imaging.cells.target)
        self.sampling = Sampling(imaging)
        spectra = {
            "transfer": np.array([blur.transfer for blur in imaging.blurs]),
            "lens_transfer": kernel_spectra(model.lens.astype(np.float32), imaging.cells.tile_shape),
        }
        for name, values in spectra.items():  # as real pairs, since `to(dtype)` would drop an imaginary part
            self.register_buffer(name, torch.view_as_real(torch.tensor(values)), persistent=False)
        offsets = torch.tensor([model.frames[index].offset for index in chosen], dtype=torch.float32)
        self.register_buffer("offsets", offsets.view(-1, 1, 1, 1), persistent=False)

    def forward(self, images: Tensor, *, with_lens: bool = True) -> Tensor:
        """H x. Without the lens, it is the operator of images that some other lens has already blurred."""
        images = _checked_batch(images, self.image_shape, "the images")
        return _Linear.apply(images, partial(self._record, with_lens), partial(self._project_back, with_lens))

    def adjoint(self, samples: Tensor) -> Tensor:
        """Hᵀ y."""
        samples = _checked_batch(samples, self.samples_shape, "the samples")
        return _Linear.apply(samples, partial(self._project_back, True), partial(self._record, True))

    def extra_repr(self) -> str:
        return f"{self.image_shape} to {self.samples_shape}"

    def _record(self, with_lens: bool, images: Tensor) -> Tensor:
        spectra = torch.fft.rfft2(self.source(images))
        if with_lens:
            spectra *= _complex(self.lens_transfer, images)
        blurred = torch.fft.irfft2(spectra[:, :, None] * _complex(self.transfer, images), self.target.tile_shape)
        return self.sampling(self.target.adjoint(blurred))

    def _project_back(self, with_lens: bool, samples: Tensor) -> Tensor:
        spectra = torch.fft.rfft2(self.target(self.sampling.adjoint(samples)))
        spectra = spectra.mul_(_complex(self.transfer, samples).conj()).sum(dim=2)
        if with_lens:
            spectra *= _complex(self.lens_transfer, samples).conj()
        return self.source.adjoint(torch.fft.irfft2(spectra, self.source.tile_shape))


def _checked_batch(batch: Tensor, shape: tuple[int, ...], name: str) -> Tensor:
    """A batch of this shape in at least float32, which FFTs need; or raise `InputError`."""
    if not isinstance(batch, Tensor):
        raise InputError(f"{name} must be a tensor, not {type(batch).__name__}")
    if batch.shape[1:] != shape or not len(batch) or not batch.is_floating_point():
        wanted = ", ".join(map(str, shape))
        raise InputError(f"{name} are {batch.dtype} of shape {tuple(batch.shape)}, not floats of (batch, {wanted})")
    return batch.to(torch.promote_types(batch.dtype, torch.float32))


class _Linear(torch.autograd.Function):
    """A linear map of batches, whose backward pass is its adjoint."""

    @staticmethod
    def forward(batch: Tensor, apply: Map, adjoint: Map) -> Tensor:
        return apply(batch).detach()  # callers could not write on a view that was made in here

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        context.maps = inputs[1:]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Linear.apply(gradient, *reversed(context.maps)), None, None

    @staticmethod
    def jvp(context: Any, change: Tensor, *_: None) -> Tensor:
        return _Linear.apply(change, *context.maps)

    @staticmethod
    def vmap(_: Any, axes: tuple[Any, ...], batches: Tensor, *maps: Map) -> tuple[Tensor, int]:
        batches = batches.movedim(axes[0], 0)
        return _Linear.apply(batches.flatten(0, 1), *maps).unflatten(0, batches.shape[:2]), 0


def _complex(pairs: Tensor, like: Tensor) -> Tensor:
    return torch.view_as_complex(pairs.to(like))


def _checked_frames(frames: Iterable[int] | None, count: int) -> list[int]:
    if frames is None:
        return list(range(count))
    given = list(frames) if isinstance(frames, Iterable) else []
    if not given or not all(isinstance(index, Integral) and -count <= int(index) < count for index in given):
        raise InputError(f"frames must list the indices of some of the model's {count} frames, not {frames!r}")
    return [int(index) % count for index in given]
