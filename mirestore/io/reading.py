"""From files to a burst."""

import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mirestore._input import checks
from mirestore._input.mosaic import parse_pattern, shift_pattern
from mirestore.burst import Burst, as_burst, natural_levels
from mirestore.errors import InputError
from mirestore.io.exif import generation
from mirestore.io.formats import Frame, Header, PathLike, blaming, lift_counts, reader_of
from mirestore.io.listing import list_inputs

# Checked against headers, so that a wrong file cannot exhaust the memory.
MAX_PIXELS = 250_000_000  # in a frame; the largest cameras give 200 million
MAX_FRAMES = 256  # about ten seconds of video
MAX_SAMPLES = 8_000_000_000  # in a burst; 16 GB at 16 bits
# A camera measures its levels anew for each shot. Ranges further apart than this are of different depths.
LEVEL_TOLERANCE = 1.25


def load(images: Any, *, cfa: Any = None, valid: Any = None, levels: Any = None, encoding: Any = None) -> Burst:
    """A checked burst from anything that `restore` accepts.

    Parameters
    ----------
    images : Burst, array, path, or iterable of arrays or of paths
    cfa, valid, levels, encoding : optional
        As for `mirestore.burst.as_burst`. They override what files say.

    Returns
    -------
    Burst
    """
    options = {"cfa": cfa, "valid": valid, "levels": levels, "encoding": encoding}
    if isinstance(images, Iterator):
        images = list(images)
    items = images if isinstance(images, list | tuple) else [images]
    are_paths = [isinstance(item, str | os.PathLike) for item in items]
    if not any(are_paths):
        return as_burst(images, **options)
    if not all(are_paths):
        raise InputError(f"frame {are_paths.index(False)} is not a path, but frame {are_paths.index(True)} is")
    return read(items, **options)


def read(
    paths: PathLike | Iterable[PathLike],
    *,
    frames: slice | None = None,
    crop: tuple[slice, slice] | None = None,
    cfa: Any = None,
    valid: Any = None,
    levels: Any = None,
    encoding: Any = None,
) -> Burst:
    """Read a burst from pictures, RAW files, a folder, a multi-page TIFF or a video.

    Frames keep their depth and are turned upright. Alpha becomes a mask. A folder is read in natural order, past
    hidden files, sidecars and earlier results, and a RAW file and its JPEG count once.

    Parameters
    ----------
    paths : path or iterable of paths
    frames : slice, optional
        The frames to keep, counted from 0 through all the files.
    crop : (slice, slice), optional
        The rows and columns to keep, of the upright frame.
    cfa, valid, levels, encoding : optional
        As for `restore`. `cfa` starts at the whole frame's first pixel; `valid` is for what is kept.

    Returns
    -------
    Burst

    Raises
    ------
    InputError
        If a file cannot be read or is past the limits, or if the frames differ in size or kind.
    """
    given = [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not given:
        raise InputError("there are no frames")
    files, originals = list_inputs(given)
    chosen = _choose(files, slice(None) if frames is None else frames)
    _check_limits(chosen, crop)

    bursts: list[Burst] = []
    for path, header, indices in chosen:
        with blaming(path):
            for index, frame in zip(indices, reader_of(path).decode(path, indices), strict=True):
                size = frame.pixels.shape[:2]
                facts = {"path": path, "size": size, "generation": generation(header.software), "originals": originals}
                burst = _single(frame, str(path) if header.count == 1 else f"frame {index} of {path}", facts)
                _check_same_kind(burst, bursts[0] if bursts else burst)
                bursts.append(burst if crop is None else _cut_out(burst, crop))

    burst = _join(bursts)
    if cfa is not None:
        facts = burst.metadata[0]
        cfa = shift_pattern(parse_pattern(cfa, facts["size"]), *facts.get("origin", (0, 0)))
    return as_burst(burst, cfa=cfa, valid=valid, levels=levels, encoding=encoding)


def _choose(files: list[tuple[Path, Header]], frames: slice) -> list[tuple[Path, Header, range]]:
    """Each file that holds chosen frames, with their indices in it."""
    total = sum(header.count for _, header in files)
    source = str(files[0][0]) if len(files) == 1 else f"the burst that starts with {files[0][0]}"
    if not isinstance(frames, slice) or (frames.step is not None and frames.step < 1):
        raise InputError(f"frames must be a rising slice, such as slice(10, 40), not {frames!r}")
    wanted = range(total)[frames]
    if not wanted:
        raise InputError(f"none of the {total} frames of {source} is among those chosen")
    if len(wanted) > MAX_FRAMES:
        raise InputError(
            f"{source} has {total} frames; choose at most {MAX_FRAMES} with --frames START:STOP, or read(frames=...)"
        )
    chosen, start = [], 0
    for path, header in files:
        if here := [index - start for index in wanted if start <= index < start + header.count]:
            chosen.append((path, header, range(here[0], here[-1] + 1, wanted.step)))
        start += header.count
    return chosen


def _check_limits(chosen: list[tuple[Path, Header, range]], crop: tuple[slice, slice] | None) -> None:
    samples = 0
    for path, header, indices in chosen:
        rows, columns, channels = header.shape
        if rows * columns > MAX_PIXELS or math.prod(header.shape) > MAX_SAMPLES:
            raise InputError(
                f"{path} is too large: {rows} × {columns} pixels, {channels} deep; the limit is {MAX_PIXELS:,} pixels"
            )
        kept = rows * columns
        if crop is not None:
            # The header does not say which way up the frame is.
            kept = min(kept, math.prod(len(range(max(rows, columns))[span]) for span in crop))
        samples += len(indices) * kept * channels
        if samples > MAX_SAMPLES:
            raise InputError(f"{path} takes the burst past {MAX_SAMPLES:,} samples; use --frames or --crop")


def _single(frame: Frame, name: str, facts: dict[str, Any]) -> Burst:
    levels = frame.levels or natural_levels(frame.pixels.dtype)
    metadata = {key: value for key, value in frame.metadata.items() if value is not None} | facts
    return Burst((frame.pixels,), (name,), levels, frame.cfa, (frame.valid,), frame.encoding, (metadata,))


def _cut_out(burst: Burst, crop: tuple[slice, slice]) -> Burst:
    """A crop that does not keep the whole frame in memory."""
    part = burst.crop(*crop)
    return replace(part, frames=(part[0].copy(),))


def _check_same_kind(burst: Burst, first: Burst) -> None:
    """What the arrays alone do not show: the size before cropping, RAW or not, the pattern and the depth."""
    name, other = burst.names[0], first.names[0]
    facts, other_facts = burst.metadata[0], first.metadata[0]
    if facts.get("raw") != other_facts.get("raw"):
        raw, developed = (name, other) if facts.get("raw") else (other, name)
        raise InputError(f"{raw} is a RAW file, but {developed} is not")
    if facts["size"] != other_facts["size"]:
        raise InputError(f"{name} has size {facts['size']}, but {other} has size {other_facts['size']}")
    checks.alike([first[0][:1, :1], burst[0][:1, :1]], [other, name])
    ranges = np.ptp([burst.levels, first.levels], axis=1)
    if ranges.max() > LEVEL_TOLERANCE * ranges.min():
        raise InputError(f"{name} has levels {burst.levels}, but {other} has levels {first.levels}")


def _join(bursts: list[Burst]) -> Burst:
    """One burst from single frames, all brought to the highest black level and the lowest white."""
    first = bursts[0]
    black = max(burst.levels[0] for burst in bursts)
    for burst in bursts:
        if np.asarray(burst.cfa).tolist() != np.asarray(first.cfa).tolist():
            raise InputError(f"{burst.names[0]} has another colour pattern or orientation than {first.names[0]}")
        if lift := round(black - burst.levels[0]):
            lift_counts(burst[0], lift)
    return Burst(
        frames=tuple(burst[0] for burst in bursts),
        names=tuple(burst.names[0] for burst in bursts),
        levels=(black, min(burst.levels[1] for burst in bursts)),
        cfa=first.cfa,
        valid=tuple(burst.valid[0] for burst in bursts),
        encoding=first.encoding,
        metadata=tuple(burst.metadata[0] for burst in bursts),
    )
