"""Neural networks as methods: PyTorch modules, published weights and ONNX files."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, Literal

import numpy as np

from .._input.mosaic import shift_pattern
from ..burst import Burst
from ..errors import InputError
from ..model.response import channels_first, channels_last, linear_to_srgb, srgb_to_linear
from .baselines import bicubic

Takes = Literal["image", "burst"]
RGGB = [[0, 1], [1, 2]]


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
    """

    forward: Callable[[np.ndarray], np.ndarray]
    takes: Takes | None = None
    channels: int | None = None

    def __call__(self, burst: Burst, scale: int = 1) -> np.ndarray:
        if self.takes == "image" or (self.takes is None and burst.cfa is None):
            planes = self._on_reference(burst, scale)
        elif burst.cfa is None:
            planes = self._run(np.array([channels_first(burst.samples(index)) for index in range(len(burst))]), scale)
        else:
            planes = self._on_mosaics(burst, burst.cfa, scale)
        return channels_last(planes, burst[0].ndim if burst.cfa is None else 3)

    def _on_reference(self, burst: Burst, scale: int) -> np.ndarray:
        planes, linear = channels_first(bicubic(burst)), burst.encoding == "linear"
        if linear:
            planes = linear_to_srgb(planes)
        if len(planes) == 1:
            planes = self._run(planes.repeat(self.channels or 1, axis=0), scale).mean(axis=0, keepdims=True)
        else:
            planes = self._run(planes, scale)
        return srgb_to_linear(planes) if linear else planes

    def _on_mosaics(self, burst: Burst, cfa: np.ndarray, scale: int) -> np.ndarray:
        starts = [start for start in np.ndindex(2, 2) if shift_pattern(cfa, *start).tolist() == RGGB]
        if not starts:
            raise InputError(f"only Bayer mosaics can be packed into four planes, not {cfa.tolist()}")
        # Mirroring keeps the pattern, so a row or a column more turns any Bayer order into whole RGGB cells.
        (top, left), (rows, columns) = starts[0], burst.size
        padding = (top, (top + rows) % 2), (left, (left + columns) % 2)
        mosaics = np.array([np.pad(burst.samples(index), padding, "reflect") for index in range(len(burst))])
        packed = np.stack([mosaics[:, row::2, column::2] for row, column in np.ndindex(2, 2)], axis=1)
        planes = self._run(packed, 2 * scale)
        return planes[:, top * scale : (top + rows) * scale, left * scale : (left + columns) * scale]

    def _run(self, sample: np.ndarray, factor: int) -> np.ndarray:
        output = self.forward(np.ascontiguousarray(sample[None], np.float32))
        rows, columns = factor * sample.shape[-2], factor * sample.shape[-1]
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
        If it returns a tuple, the first item is the image.
    takes : {"image", "burst"}, optional
        As in `Network`. By default, the module's own attribute `takes`, if it has one.
    """
    import torch

    takes = takes or getattr(module, "takes", None)
    if takes not in (None, "image", "burst"):
        raise InputError(f'a network takes an "image" or a "burst", not {takes!r}')
    module = deepcopy(module).eval()
    return Network(_on_arrays(module, like=next(module.parameters(), torch.zeros(0))), takes)


def from_weights(path: Path) -> Network:
    """A single-image network whose architecture spandrel recognises from its weights. They cannot run code."""
    torch = _extra("torch", path)
    try:
        if path.suffix.lower() == ".safetensors":
            state = _extra("safetensors.torch", path).load_file(path)
        else:
            state = torch.load(path, map_location="cpu", weights_only=True)
    except UnpicklingError as error:
        raise InputError(
            f"cannot load {path}: it is not plain weights, and loading anything else could run code"
        ) from error
    except InputError:
        raise
    except Exception as error:  # a damaged file fails in many ways
        raise InputError(f"cannot load {path}: {error}") from error
    spandrel = _extra("spandrel", path)
    try:
        network = spandrel.ModelLoader().load_from_state_dict(spandrel.canonicalize_state_dict(state)).eval()
    except Exception as error:
        raise InputError(f"spandrel knows no network with the weights in {path}; give it as module:name") from error
    return Network(_on_arrays(network, like=torch.zeros(0)), "image", network.input_channels)


def from_onnx(path: Path) -> Network:
    """An ONNX network on the CPU. It takes a burst if its input has five axes, and else an image."""
    runtime = _extra("onnxruntime", path)
    try:
        session = runtime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    except Exception as error:  # its errors share no base class
        raise InputError(f"cannot load {path}: {error}") from error
    source = session.get_inputs()[0]
    channels = source.shape[1] if len(source.shape) == 4 and isinstance(source.shape[1], int) else None
    takes: Takes = "burst" if len(source.shape) == 5 else "image"
    return Network(lambda batch: session.run(None, {source.name: batch})[0], takes, channels)


def from_saved(path: Path) -> Callable[..., np.ndarray]:
    """The package's own small `BurstNetwork`, as its `save` wrote it."""
    _extra("torch", path, "torch")
    from ..torch.network import BurstNetwork

    return BurstNetwork.load(path).restore


def _on_arrays(network: Any, like: Any) -> Callable[[np.ndarray], np.ndarray]:
    """A network on tensors with the type and device of `like`, as a function on arrays."""
    import torch

    def forward(batch: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            output = network(torch.from_numpy(batch).to(like))
        return (output[0] if isinstance(output, tuple | list) else output).float().cpu().numpy()

    return forward


def _extra(module: str, path: Path, extra: str = "models") -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f'{path} needs the "{extra}" extra; install mirestore[{extra}]') from error
