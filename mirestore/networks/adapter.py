"""A network as a method: a function that takes a burst and gives an image."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from inspect import signature
from typing import Any, Literal

import numpy as np

from ..burst import Burst
from ..enlarging import enlarged
from ..errors import InputError
from ..model.response import channels_first, channels_last, linear_to_srgb, srgb_to_linear
from ..pipeline import fit
from .layout import cell_padding, network_frames, network_shifts

Takes = Literal["image", "burst"]


@dataclass(frozen=True)
class Network:
    """A method that lays a burst out as a network expects it.

    Attributes
    ----------
    forward : callable
        From a float32 batch of one to a (1, channels, rows, columns) array.
    takes : {"image", "burst", None}
        An "image" is the reference frame as (1, channels, h, w), demosaicked and sRGB-encoded. A "burst" is
        (1, frames, channels, h, w) in the frames' own encoding, with Bayer mosaics packed as R, G, G, B at half size.
        None means a burst for mosaics, and an image otherwise.
    channels : int or None
        What an image network expects. Grey frames are repeated to match.
    with_shifts : bool
        Whether `forward` takes a burst and then its fitted shifts, as in training. Unrelated frames are left out.
    """

    forward: Callable[..., np.ndarray]
    takes: Takes | None = None
    channels: int | None = None
    with_shifts: bool = False

    def __call__(self, burst: Burst, scale: int = 1) -> np.ndarray:
        if self.takes == "image" or (self.takes is None and burst.cfa is None and not self.with_shifts):
            planes = self._on_reference(burst, scale)
        else:
            planes = self._on_burst(burst, scale)
        return channels_last(planes, burst[0].ndim if burst.cfa is None else 3)

    def _on_reference(self, burst: Burst, scale: int) -> np.ndarray:
        planes, linear = channels_first(enlarged(burst, 0, 1)), burst.encoding == "linear"
        if linear:
            planes = linear_to_srgb(planes)
        size = scale * burst.size[0], scale * burst.size[1]
        if len(planes) == 1:
            planes = self._run([planes.repeat(self.channels or 1, axis=0)], size).mean(axis=0, keepdims=True)
        else:
            planes = self._run([planes], size)
        return srgb_to_linear(planes) if linear else planes

    def _on_burst(self, burst: Burst, scale: int) -> np.ndarray:
        if self.with_shifts:
            model = fit(burst, max_blur=0, lens=np.ones((1, 1)))
            inputs = [network_frames(burst, model.used), network_shifts(burst, model, model.used)]
        else:
            inputs = [network_frames(burst, range(len(burst)))]
        (top, bottom), (left, right) = scale * np.array(cell_padding(burst))
        rows, columns = scale * np.array(burst.size)
        planes = self._run(inputs, (top + rows + bottom, left + columns + right))
        return planes[:, top : top + rows, left : left + columns]

    def _run(self, inputs: list[np.ndarray], size: tuple[int, int]) -> np.ndarray:
        output = self.forward(*(np.ascontiguousarray(each[None], np.float32) for each in inputs))
        rows, columns = size
        if output.ndim != 4 or output.shape[2:] != (rows, columns):
            raise InputError(
                f"the network gave shape {output.shape}, but this scale needs (1, channels, {rows}, {columns})"
            )
        return output[0]


def from_module(module: Any, takes: Takes | None = None) -> Network:
    """A copy of a PyTorch module, in evaluation mode on the device of its parameters.

    Parameters
    ----------
    module : torch.nn.Module
        If it returns a tuple, the first item is the image. If it requires two arguments, it gets the frames and their
        shifts, as in training.
    takes : {"image", "burst"}, optional
        As in `Network`. By default, the module's own attribute `takes`, if it has one.
    """
    import torch

    takes = takes or getattr(module, "takes", None)
    if takes not in (None, "image", "burst"):
        raise InputError(f'a network takes an "image" or a "burst", not {takes!r}')
    module = deepcopy(module).eval()
    forward = on_arrays(module, like=next(module.parameters(), torch.zeros(0)))
    return Network(forward, takes, with_shifts=_required_arguments(module.forward) == 2)


def _required_arguments(forward: Any) -> int:
    if hasattr(forward, "schema"):  # TorchScript's methods have no Python signature, and list `self`
        return sum(not argument.has_default_value() for argument in forward.schema.arguments) - 1
    parameters = signature(forward).parameters.values()
    return sum(each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD for each in parameters)


def on_arrays(network: Any, like: Any) -> Callable[..., np.ndarray]:
    """A network on tensors with the type and device of `like`, as a function on arrays."""
    import torch

    def forward(*batches: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            output = network(*(torch.from_numpy(batch).to(like) for batch in batches))
        return (output[0] if isinstance(output, tuple | list) else output).float().cpu().numpy()

    return forward
