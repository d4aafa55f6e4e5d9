"""What `restore` can write beside its result: the aligned frames, and the uncertainty."""

import argparse
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import mirestore

from .. import io
from .._runtime.atomic import check_writable, whole_files
from ..burst import Burst
from ..errors import InputError
from ..io.replacing import warn_of_leftovers
from ..io.writing import beside_frames, count_scale, format_of, rendering_for

if TYPE_CHECKING:  # a bad request is refused before Numba loads
    from ..model.forward import ForwardModel

PLAIN_SUFFIXES = (".npy", ".tif", ".tiff", ".fits", ".fit", ".fts")  # the formats that keep floats as they are
PROVENANCE = ("path", "generation")  # what a file's mark is made from, by which it is never taken for a frame
COORDINATES = ("origin", "fits_header")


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


def write_aligned(paths: list[Path], burst: Burst, model: "ForwardModel", writing: dict[str, Any]) -> None:
    """Write all the frames or none. They are black where `align` masks them."""
    from ..aligning import aligned_frame
    from ..loss import frames_of

    described, reference = frames_of(model, burst), model.reference or 0
    writing = writing | {"tone_map": False}  # it would give each frame tones of its own
    with whole_files(paths[0].parent) as staging:
        for index, path in enumerate(paths):
            # The grid is the reference's, and so is any place on a map; but the exposure is the frame's own.
            own = {name: value for name, value in burst.metadata[index].items() if name == "exif"}
            like = replace(burst.select([reference]), metadata=(burst.metadata[reference] | own,))
            image = aligned_frame(described, model, index).data
            io.write(staging / path.name, image, like=like, encoding=model.encoding, **writing)
    warn_of_leftovers(paths, re.compile(rf"\d{{4}}{re.escape(paths[0].suffix)}").fullmatch)


def check_uncertainty(path: Path, *, tone_map: bool) -> None:
    """Raise InputError now, before the long work, unless the file's format keeps plain numbers."""
    if path.suffix.lower() not in PLAIN_SUFFIXES:
        raise InputError(f"cannot write {path}: the uncertainty is plain numbers, for .npy, .tif or .fits")
    if tone_map:
        raise InputError(f"cannot write {path}: a tone-mapped result has no units for an uncertainty")
    io.check_output(path)


def write_uncertainty(
    path: Path, output: Path, image: np.ndarray, burst: Burst, model: "ForwardModel", writing: dict[str, Any]
) -> None:
    """Write the standard deviations as float32, in the units and on the coordinates of the result's file."""
    chosen, reference, deviations = (
        format_of(output, None, None),
        model.reference or 0,
        mirestore.uncertainty(burst, model=model),
    )
    result, spread = (rendering_for(chosen, each, burst, reference, model.encoding) for each in (image, deviations))
    conversion = result.conversion(chosen.name, writing.get("depth"))
    stored = conversion.deviations(result.image, spread.image.clip(0))

    def placed(facts: dict[str, Any]) -> dict[str, Any]:
        kept = {name: facts[name] for name in PROVENANCE + COORDINATES if name in facts}
        if "calibration" in facts:
            kept["calibration"] = facts["calibration"].for_values(*count_scale(conversion, burst)).for_differences()
        return kept | ({"no_data": np.float32(np.nan)} if "no_data" in facts else {})

    # Frames of plain numbers, with none of the real ones' levels, profile or development.
    blank = np.broadcast_to(np.float32(0), (*burst.size, burst.channels))
    metadata = tuple(map(placed, burst.metadata))
    like = Burst((blank,) * len(burst), burst.names, (0, 1), None, burst.valid, "linear", metadata)
    io.write(path, stored, like=like, reference=reference, keep_location=writing["keep_location"])
