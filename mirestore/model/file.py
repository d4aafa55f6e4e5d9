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
from .noise import NoiseProfile
from .parameters import Iteration, Parameters
from .response import Response

FORMAT_VERSION = 4
# An entry that an older version lacks keeps its field's default, which is what that version meant.
NUMBERS = ("channels", "scale", "brightness", "smoothing", "aliasing")
FRAME_NUMBERS = ("gain", "shot", "read", "noise", "used", "offset")
FRAME_ARRAYS = ("usable", "balance", "signature")
FRAME_MAPS = ("flow", "weight_prior", "shading")
ADDED_IN = {"aliasing": 2, "offset": 3}
# What reading a broken archive raises. MemoryError comes of an entry whose header claims an absurd size.
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, TypeError, RuntimeError, MemoryError)


def save(model: Parameters, path: str | PathLike[str]) -> None:
    """Write the archive. An entry whose value is None is left out."""
    response = model.response
    entries: dict[str, Any] = {
        "mirestore_format": FORMAT_VERSION,
        "frames": len(model),
        **{name: getattr(model, name) for name in (*NUMBERS, "size", "reference", "cfa", "lens", "encoding", "keep")},
        **_map_entries("overlay", model.overlay),
        **{f"noise/{name}": value for name, value in vars(model.noise_profile).items()},
        "curve": response.curve or None,
        "range": (response.black, response.white, response.ceiling),
        "centre": model.camera.centre,
        "focal_length": model.camera.focal_length,
        "history": np.reshape(model.history, (-1, len(Iteration._fields))),
    }
    for index, frame in enumerate(model.frames):
        own = {name: getattr(frame, name) for name in (*FRAME_NUMBERS, *FRAME_ARRAYS, "motion")} | vars(frame.shake)
        for name in FRAME_MAPS:
            own |= _map_entries(name, getattr(frame, name))
        entries |= {f"{index}/{name}": value for name, value in own.items()}
    with whole_file(path) as temporary, temporary.open("wb") as file:
        np.savez_compressed(file, **{name: value for name, value in entries.items() if value is not None})


def load(path: str | PathLike[str]) -> dict[str, Any]:
    """The fields of the `Parameters` in the archive, or raise `InputError`."""
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            version = int(archive["mirestore_format"])
            if version <= FORMAT_VERSION:
                return _model(dict(archive) if version == FORMAT_VERSION else _migrated(dict(archive)))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except DAMAGE as error:
        raise InputError(f"{path} is damaged, or is not a saved model ({error})") from error
    raise InputError(f"{path} has format version {version}, newer than this mirestore's {FORMAT_VERSION}: upgrade it")


def _migrated(entries: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The entries of versions 1 to 3 as those of today's.

    Version 3 knew of correlated noise only its `coherence`: how many times stronger it is at the lowest frequencies.
    Under a shake, the `aliasing` of versions 2 and 3 had the effect of a fifteenth of it now.
    """
    taps = np.array([1, 8, 28, 56, 70, 56, 28, 8, 1]) / 256
    coherence = entries["coherence"].item() if entries["mirestore_format"] == 3 else 1
    correlation = np.pad([[1.0]], 4) + (coherence - 1) * np.outer(taps, taps)
    profile = NoiseProfile() if coherence == 1 else NoiseProfile(correlation=correlation[None])
    renamed = {name.replace("/agreement", "/weight_prior"): value for name, value in entries.items()}
    if (
        "aliasing" in entries
        and entries["scale"] == 1
        and any(entries[f"{at}/poses"].any() for at in range(entries["frames"]))
    ):
        renamed["aliasing"] = entries["aliasing"] / 15
    return renamed | {f"noise/{name}": value for name, value in vars(profile).items()} | {"keep": np.array("reference")}


def _model(entries: dict[str, np.ndarray]) -> dict[str, Any]:
    rows, columns = entries["size"].tolist()
    black, white, ceiling = entries["range"].tolist()
    curve = tuple(entries["curve"].tolist()) if "curve" in entries else ()
    return dict(
        size=(rows, columns),
        frames=tuple(_frame(entries, f"{index}/") for index in range(entries["frames"].item())),
        camera=Camera(tuple(entries["centre"].tolist()), entries["focal_length"].item()),
        reference=entries["reference"].item() if "reference" in entries else None,
        response=Response(entries["encoding"].item(), black, white, ceiling, curve),
        cfa=entries.get("cfa"),
        lens=entries["lens"],
        history=tuple(Iteration(*row) for row in entries["history"].tolist()),
        noise_profile=NoiseProfile(*(entries[f"noise/{name}"] for name in vars(NoiseProfile()))),
        keep=entries["keep"].item(),
        overlay=_map(entries, "overlay"),
        **_numbers(entries, NUMBERS),
    )


def _frame(entries: dict[str, np.ndarray], prefix: str) -> FrameModel:
    weights = entries[prefix + "weights"]
    shake = Shake(entries[prefix + "poses"].reshape(len(weights), 3), weights, entries.get(prefix + "places"))
    fields = _numbers(entries, FRAME_NUMBERS, prefix)
    fields |= {name: entries.get(prefix + name) for name in FRAME_ARRAYS}
    fields |= {name: _map(entries, prefix + name) for name in FRAME_MAPS}
    return FrameModel(entries[prefix + "motion"].reshape(3, 3), shake=shake, **fields)


def _numbers(entries: dict[str, np.ndarray], names: tuple[str, ...], prefix: str = "") -> dict[str, Any]:
    version = int(entries["mirestore_format"])
    numbers = {name: entries[prefix + name].item() for name in names if ADDED_IN.get(name, 1) <= version}
    # Text becomes NaN, which the checks of validity refuse by name.
    return {name: value if isinstance(value, int | float) else np.nan for name, value in numbers.items()}


def _map_entries(name: str, coarse: CoarseMap | None) -> dict[str, Any]:
    return {} if coarse is None else {name: coarse.values, f"{name}_grid": (coarse.step, *coarse.origin)}


def _map(entries: dict[str, np.ndarray], name: str) -> CoarseMap | None:
    if name not in entries:
        return None
    step, top, left = entries[f"{name}_grid"].tolist()
    return CoarseMap(entries[name], step, (top, left))
