"""What `restore` can write beside its result: the aligned frames, and the uncertainty."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import mirestore

from .. import io
from .._runtime.atomic import check_writable, whole_files
from ..burst import Burst, as_burst
from ..errors import InputError
from ..io.writing import beside_frames

if TYPE_CHECKING:  # a bad request is refused before Numba loads
    from ..model.forward import ForwardModel

PLAIN_SUFFIXES = (".npy", ".tif", ".tiff", ".fits", ".fit", ".fts")  # the formats that keep floats as they are
PROVENANCE = ("path", "generation")  # what a file's mark is made from, by which it is never taken for a frame


def aligned_paths(arguments: argparse.Namespace, burst: Burst) -> list[Path]:
    """Each frame's file in the folder of `--aligned`, in the result's format; or raise InputError before the work."""
    folder = arguments.aligned
    paths = [folder / f"{index:04d}{arguments.output.suffix}" for index in range(len(burst))]
    if beside_frames(paths[0], burst):
        raise InputError(f"cannot write aligned frames to {folder}: it holds the inputs; name another folder")
    nearest = next(each for each in (folder.absolute(), *folder.absolute().parents) if each.exists())
    if not nearest.is_dir():
        raise InputError(f"cannot write aligned frames to {folder}: {nearest} is not a folder")
    if not folder.exists():
        check_writable(nearest / folder.absolute().relative_to(nearest).parts[0])
    return paths


def write_aligned(paths: list[Path], burst: Burst, model: "ForwardModel", *, keep_location: bool) -> None:
    """Write all the frames or none. They are black where `align` masks them."""
    from ..aligning import aligned_frame
    from ..loss import frames_of

    described, reference = frames_of(model, burst), model.reference or 0
    with whole_files(paths[0].parent) as staging:
        for index, path in enumerate(paths):
            # The grid is the reference's, and so is any place on a map; but the exposure is the frame's own.
            own = {name: value for name, value in burst.metadata[index].items() if name == "exif"}
            like = replace(burst.select([reference]), metadata=(burst.metadata[reference] | own,))
            image = aligned_frame(described, model, index).data
            io.write(staging / path.name, image, like=like, encoding=model.encoding, keep_location=keep_location)


def check_uncertainty(path: Path) -> None:
    """Raise InputError now, before the long work, unless the file's format keeps plain numbers."""
    if path.suffix.lower() not in PLAIN_SUFFIXES:
        raise InputError(f"cannot write {path}: the uncertainty is plain numbers, for .npy, .tif or .fits")
    io.check_output(path)


def write_uncertainty(path: Path, burst: Burst, model: "ForwardModel") -> None:
    """Write the standard deviations as float32, with none of the frames' levels, profile or development."""
    deviations = mirestore.uncertainty(burst, model=model)
    facts = tuple({name: each[name] for name in PROVENANCE if name in each} for each in burst.metadata)
    blank = as_burst([np.zeros((1, 1, burst.channels), np.float32)]).select([0] * len(burst))
    io.write(path, deviations, like=replace(blank, encoding="linear", metadata=facts))
