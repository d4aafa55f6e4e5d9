"""From the many ways of naming a method to one kind of thing: a function called as `method(burst, scale=)`."""

import os
import pkgutil
import runpy
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ..baseline import zhang_carin
from ..burst import Burst, as_burst
from ..errors import InputError
from ..io import load
from ..io.formats import kind_of
from ..networks.adapter import from_module
from ..pipeline import restore
from . import baselines, networks

Method = Callable[..., Any]

BUILT_IN: dict[str, Method] = {
    "mirestore": restore,
    "zhang2014": zhang_carin,
    "bicubic": baselines.bicubic,
    "average": baselines.average,
    "fba": baselines.fourier_accumulation,
    "drizzle": baselines.drizzle,
}
NETWORK_LOADERS: dict[str, Callable[[Path], Method]] = {
    **dict.fromkeys((".pth", ".pt", ".ckpt", ".safetensors"), networks.from_weights),
    ".onnx": networks.from_onnx,
    ".npz": networks.from_saved,
}
BURST_NAME = "{burst}"  # in a path, stands for the name of each burst in turn


@dataclass(frozen=True, eq=False)
class MadeElsewhere:
    """A finished image, or its path. Its maker may have seen the held-out frames, so its score is unverified."""

    source: np.ndarray | Path

    def __call__(self, burst: Burst, scale: int = 1) -> np.ndarray:
        return as_result(self.source, burst)


def built_in(**restoring: Any) -> dict[str, Method]:
    """mirestore, with these options of `restore`, and the quick baselines that are installed."""
    methods = BUILT_IN | {"mirestore": partial(restore, **restoring)}
    return {name: method for name, method in methods.items() if name != "zhang2014" and _installed(name)}


def resolve_all(methods: Mapping[str, Any] | Iterable[Any] | None) -> dict[str, Method]:
    """Named functions, from a dictionary of methods or a list of them. None gives `built_in()`."""
    if methods is None:
        return built_in()
    if isinstance(methods, str | os.PathLike | np.ndarray) or callable(methods):
        methods = [methods]
    pairs = list(methods.items()) if isinstance(methods, Mapping) else [_named(method) for method in methods]
    names = [str(name) for name, _ in pairs]
    if not names:
        raise InputError("there are no methods to compare")
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two methods are called {twice[0]}; give each a name, as in NAME=METHOD or a dictionary")
    return {name: resolve(method) for name, (_, method) in zip(names, pairs, strict=True)}


def resolve(method: Any) -> Method:
    """The function for a method.

    Parameters
    ----------
    method : callable, torch.nn.Module, ndarray, str or path
        Text is a built-in name, `module:name`, `script.py:name`, or the path of weights, an ONNX file or a picture.

    Raises
    ------
    InputError
        If it is none of these, or cannot be loaded.
    """
    if isinstance(method, np.ndarray):
        return MadeElsewhere(method)
    if "torch" in sys.modules and isinstance(method, sys.modules["torch"].nn.Module):
        return from_module(method)
    if callable(method):
        return method
    if not isinstance(method, str | os.PathLike):
        raise InputError(f"a method is a function, a network, an image, a name or a path, not {type(method).__name__}")
    if method in BUILT_IN:
        if not _installed(str(method)):
            raise InputError(f"the {method} baseline needs its package; install {method}")
        return BUILT_IN[str(method)]
    return resolve(import_object(str(method))) if _names_object(str(method)) else _from_file(Path(method))


def for_burst(methods: Mapping[str, Method], name: str) -> dict[str, Method]:
    """The methods, with the paths of finished images filled in for one burst."""
    return {
        label: MadeElsewhere(fill_in(method.source, name))
        if isinstance(method, MadeElsewhere) and isinstance(method.source, Path)
        else method
        for label, method in methods.items()
    }


def fill_in(pattern: str | os.PathLike[str], name: str) -> Path:
    """The path that a pattern gives for one burst."""
    return Path(os.fspath(pattern).replace(BURST_NAME, name))


def import_object(reference: str) -> Any:
    """What `module:name` or `script.py:name` stands for."""
    place, _, name = reference.rpartition(":")
    try:
        return runpy.run_path(place)[name] if place.endswith(".py") else pkgutil.resolve_name(reference)
    except Exception as error:  # it runs the user's code
        raise InputError(f"cannot import {reference}: {type(error).__name__}: {error}") from error


def as_result(image: Any, burst: Burst, scale: int | None = None, *, levels_given: bool = False) -> np.ndarray:
    """An array or a picture file as float32 in the space of the burst's results, checked against `scale` if given.

    Integers of the frames' own type are taken as counts like theirs. A RAW file's own levels are only its mosaic's,
    so they apply to no picture unless the user gave them.
    """
    picture = load([image])
    if len(picture) != 1:
        raise InputError(f"it holds {len(picture)} images, not one")
    sensors_own = burst.cfa is not None and burst.metadata[0].get("raw") and not levels_given
    if picture[0].dtype == burst[0].dtype and picture[0].dtype.kind != "f" and not sensors_own:
        picture = as_burst(picture, levels=burst.levels)
    values = picture.samples(0)
    if scale is None:
        return values
    shape = burst.size[0] * scale, burst.size[1] * scale, burst.channels
    if np.atleast_3d(values).shape != shape:
        raise InputError(f"it has shape {values.shape}, but a result at scale {scale} has shape {shape}")
    return values.reshape(shape[:2] if burst.cfa is None and burst[0].ndim == 2 else shape)


def _installed(name: str) -> bool:
    return name != "drizzle" or find_spec("drizzle") is not None


def _names_object(text: str) -> bool:
    _, colon, name = text.rpartition(":")
    return bool(colon) and all(part.isidentifier() for part in name.split(".")) and not Path(text).exists()


def _named(method: Any) -> tuple[str, Any]:
    """A method's name, which text may give as NAME=METHOD, and the method."""
    if not isinstance(method, str | os.PathLike):
        return getattr(method, "__name__", type(method).__name__), method
    text = os.fspath(method)
    name, equals, rest = text.partition("=")
    if equals and not Path(text).exists():
        return name, rest
    if _names_object(text):
        return text.rpartition(":")[2], text
    return text if BURST_NAME in text else Path(text).stem, method


def _from_file(path: Path) -> Method:
    suffix = path.suffix.lower()
    if suffix not in NETWORK_LOADERS and not kind_of(path):
        raise InputError(
            f"{path} is no method: give one of {', '.join(BUILT_IN)}, module:name, weights, an ONNX file or a picture"
        )
    if not path.is_file() and BURST_NAME not in str(path):
        raise InputError(f"cannot read {path}: there is no such file")
    return NETWORK_LOADERS.get(suffix, MadeElsewhere)(path)
