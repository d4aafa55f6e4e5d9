"""A `ForwardModel` on disk: an `.npz` archive of plain arrays, with a format version and no pickle."""

import zipfile
import zlib
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from .._runtime.atomic import whole_file
from ..errors import InputError
from ..operators import Camera, Shake
from .frame import CoarseMap, FrameModel
from .parameters import Iteration, Parameters
from .response import Response

FORMAT_VERSION = 2
ADDED_SINCE = {1: {"aliasing": np.array(0.0)}}  # the entries that an older version lacks, as it meant them
FRAME_NUMBERS = ("gain", "shot", "read", "noise", "used")
FRAME_MAPS = ("flow", "agreement")
# What reading a broken archive raises. MemoryError comes of an entry whose header claims an absurd size.
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, TypeError, RuntimeError, MemoryError)


def save(model: Parameters, path: str | PathLike[str]) -> None:
    """Write the archive. An entry whose value is None is left out."""
    response = model.response
    entries: dict[str, Any] = {
        "mirestore_format": FORMAT_VERSION,
        "frames": len(model),
        **{name: getattr(model, name) for name in ("size", "channels", "scale", "reference", "cfa", "lens")},
        **{name: getattr(model, name) for name in ("brightness", "smoothing", "aliasing", "encoding")},
        "range": (response.black, response.white, response.ceiling),
        "centre": model.camera.centre,
        "focal_length": model.camera.focal_length,
        "history": np.reshape(model.history, (-1, len(Iteration._fields))),
    }
    for index, frame in enumerate(model.frames):
        own = {name: getattr(frame, name) for name in (*FRAME_NUMBERS, "motion", "usable")}
        own |= {"poses": frame.shake.poses, "weights": frame.shake.weights}
        for name in FRAME_MAPS:
            if (coarse := getattr(frame, name)) is not None:
                own |= {name: coarse.values, f"{name}_grid": (coarse.step, *coarse.origin)}
        entries |= {f"{index}/{name}": value for name, value in own.items()}
    with whole_file(path) as temporary, temporary.open("wb") as file:
        np.savez_compressed(file, **{name: value for name, value in entries.items() if value is not None})


def load(path: str | PathLike[str]) -> dict[str, Any]:
    """The fields of the `Parameters` in the archive, or raise `InputError`."""
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            version = int(archive["mirestore_format"])
            if version <= FORMAT_VERSION:
                return _model(ADDED_SINCE.get(version, {}) | dict(archive))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except DAMAGE as error:
        raise InputError(f"{path} is damaged, or is not a saved model ({error})") from error
    raise InputError(f"{path} has format version {version}, newer than this mirestore's {FORMAT_VERSION}: upgrade it")


def _model(entries: dict[str, np.ndarray]) -> dict[str, Any]:
    rows, columns = entries["size"].tolist()
    return dict(
        size=(rows, columns),
        frames=tuple(_frame(entries, f"{index}/") for index in range(entries["frames"].item())),
        camera=Camera(tuple(entries["centre"].tolist()), entries["focal_length"].item()),
        reference=entries["reference"].item() if "reference" in entries else None,
        response=Response(entries["encoding"].item(), *entries["range"].tolist()),
        cfa=entries.get("cfa"),
        lens=entries["lens"],
        history=tuple(Iteration(*row) for row in entries["history"].tolist()),
        **{name: entries[name].item() for name in ("channels", "scale", "brightness", "smoothing", "aliasing")},
    )


def _frame(entries: dict[str, np.ndarray], prefix: str) -> FrameModel:
    fields = {name: entries[prefix + name].item() for name in FRAME_NUMBERS}
    for name in FRAME_MAPS:
        if prefix + name in entries:
            step, top, left = entries[f"{prefix}{name}_grid"].tolist()
            fields[name] = CoarseMap(entries[prefix + name], step, (top, left))
    weights = entries[prefix + "weights"]
    shake = Shake(entries[prefix + "poses"].reshape(len(weights), 3), weights)
    return FrameModel(
        entries[prefix + "motion"].reshape(3, 3), shake=shake, usable=entries.get(prefix + "usable"), **fields
    )
