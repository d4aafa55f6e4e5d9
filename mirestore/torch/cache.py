"""A folder of bursts, each decoded and fitted once."""

import hashlib
import json
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from .. import __version__
from .._runtime.atomic import whole_file
from ..burst import Burst
from ..errors import InputError
from ..io import load
from ..io.listing import visible_entries
from ..model.forward import ForwardModel
from ..pipeline import fit

READING_OPTIONS = ("cfa", "valid", "levels", "encoding")
RUNNING_OPTIONS = ("workers", "progress")  # they do not change a model


class FittedBursts(Sequence[tuple[Burst, ForwardModel]]):
    """The burst in each subfolder of `folder`, with its model.

    Frames are kept as `.npy` files and mapped when asked for, so a crop reads little of them. All fitting is done
    here, and no file stays open: a DataLoader's workers only read, whether they are forked or spawned.

    Parameters
    ----------
    folder : path
    cache : path, optional
        By default the hidden subfolder `.mirestore`. A burst is fitted anew when its files or the options change.
    **options
        Those of `fit`.
    """

    def __init__(self, folder: str | PathLike[str], cache: str | PathLike[str] | None = None, **options: Any) -> None:
        folder = Path(folder)
        cache = (folder / ".mirestore" if cache is None else Path(cache)).resolve()
        self.folders = [path for path in visible_entries(folder) if path.is_dir() and path.resolve() != cache]
        if not self.folders:
            raise InputError(f"{folder} has no subfolders; a dataset takes one for each burst")
        try:
            cache.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make the cache {cache}: {error.strerror}; choose another with cache=") from error
        self.files = [cache / f"{path.name}-{_fingerprint(path, options)}.npy" for path in self.folders]
        for path, file in zip(self.folders, self.files, strict=True):
            if not (file.exists() and file.with_suffix(".npz").exists()):
                _fit_and_store(path, file, options)
        self.models = [ForwardModel.load(file.with_suffix(".npz")) for file in self.files]

    def __len__(self) -> int:
        return len(self.models)

    def __getitem__(self, index: Any) -> Any:
        model, frames = self.models[index], tuple(np.load(self.files[index], mmap_mode="r"))
        names = tuple(f"frame {frame} of {self.folders[index]}" for frame in range(len(frames)))
        # The masks that the files brought are in the model.
        burst = Burst(
            frames, names, (0, 1), model.cfa, (None,) * len(frames), model.encoding, tuple({} for _ in frames)
        )
        return burst, model


def _fingerprint(folder: Path, options: dict[str, Any]) -> str:
    """A digest of all that a model depends on."""
    files = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in visible_entries(folder)]
    settings = {name: value for name, value in options.items() if name not in RUNNING_OPTIONS}
    text = json.dumps([__version__, files, settings], sort_keys=True, default=lambda array: np.asarray(array).tolist())
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _fit_and_store(folder: Path, file: Path, options: dict[str, Any]) -> None:
    burst = load(folder, **{name: options[name] for name in READING_OPTIONS if name in options})
    model = fit(burst, **{name: value for name, value in options.items() if name not in READING_OPTIONS})
    with whole_file(file) as temporary:
        np.save(temporary, [burst.samples(index) for index in range(len(burst))])
    model.save(file.with_suffix(".npz"))
