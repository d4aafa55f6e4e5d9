"""Networks in files as methods: published weights, ONNX graphs and this package's own."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np

from ..errors import InputError
from ..networks.adapter import Network, Takes, on_arrays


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
    return Network(on_arrays(network, like=torch.zeros(0)), "image", network.input_channels)


def from_onnx(path: Path) -> Network:
    """An ONNX network on the CPU. It takes a burst if its input has five axes, and else an image.

    A second input gets the shifts.
    """
    runtime = _extra("onnxruntime", path)
    try:
        session = runtime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    except Exception as error:  # its errors share no base class
        raise InputError(f"cannot load {path}: {error}") from error
    source, names = session.get_inputs()[0], [each.name for each in session.get_inputs()]
    channels = source.shape[1] if len(source.shape) == 4 and isinstance(source.shape[1], int) else None
    takes: Takes = "burst" if len(source.shape) == 5 else "image"

    def forward(*batches: np.ndarray) -> np.ndarray:
        return session.run(None, dict(zip(names, batches, strict=False)))[0]

    return Network(forward, takes, channels, with_shifts=len(names) == 2)


def from_saved(path: Path) -> Callable[..., np.ndarray]:
    """The package's own small `BurstNetwork`, as its `save` wrote it."""
    _extra("torch", path, "torch")
    from ..torch.network import BurstNetwork

    return BurstNetwork.load(path).restore


def _extra(module: str, path: Path, extra: str = "models") -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f'{path} needs the "{extra}" extra; install mirestore[{extra}]') from error
