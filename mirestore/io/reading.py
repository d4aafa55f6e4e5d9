"""From files to a burst."""

import os
import warnings
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mirestore._input import checks
from mirestore._input.mosaic import parse_pattern, shift_pattern, unpack_mask
from mirestore.burst import Burst, as_burst, described, natural_levels
from mirestore.errors import InputError, RestorationWarning
from mirestore.io import channels, choosing
from mirestore.io.correction import corrected
from mirestore.io.formats import PathLike, blaming, reader_of
from mirestore.io.frame import Frame, Header, lift_counts
from mirestore.io.listing import list_inputs
from mirestore.io.masters import LEVEL_TOLERANCE, Series
from mirestore.io.metadata.marks import generation


def load(
    images: Any,
    *,
    cfa: Any = None,
    valid: Any = None,
    levels: Any = None,
    encoding: Any = None,
    dark: Any = None,
    flat: Any = None,
) -> Burst:
    """A checked burst from anything that `restore` accepts.

    Parameters
    ----------
    images : Burst, array, path, or iterable of arrays or of paths
    cfa, valid, levels, encoding : optional
        As for `mirestore.burst.as_burst`. They override what files say.
    dark, flat : optional
        As for `read`.

    Returns
    -------
    Burst
    """
    options = {"cfa": cfa, "valid": valid, "levels": levels, "encoding": encoding}
    images, paths = _arrays_or_paths(images)
    if paths:
        return read(paths, **options, dark=dark, flat=flat)
    return _with_dark_and_flat(as_burst(images, **options), dark, flat, cfa)


def _arrays_or_paths(images: Any) -> tuple[Any, list[PathLike]]:
    """`images`, which may now be gone over again; and their list, if they are paths."""
    if isinstance(images, Iterator):
        images = list(images)
    items = images if isinstance(images, list | tuple) else [images]
    are_paths = [isinstance(item, str | os.PathLike) for item in items]
    if any(are_paths) and not all(are_paths):
        raise InputError(f"frame {are_paths.index(False)} is not a path, but frame {are_paths.index(True)} is")
    return images, list(items) if any(are_paths) else []


def _with_dark_and_flat(lights: Burst, dark: Any, flat: Any, cfa: Any) -> Burst:
    """The corrected burst. The files of the darks and the flats join those that no result may replace."""
    if dark is None and flat is None:
        return lights
    (darks, dark_files), (flats, flat_files) = _series(dark, "dark", cfa), _series(flat, "flat", cfa)
    others = {*dark_files, *flat_files}
    for path in {facts["path"]: None for facts in lights.metadata if "path" in facts}:
        if path.resolve() in others:
            warnings.warn(f"{path} is a dark or a flat, and is among the frames too", RestorationWarning, stacklevel=3)
    burst = corrected(lights, darks, flats)
    metadata = (facts | {"originals": (*facts.get("originals", ()), *others)} for facts in burst.metadata)
    return replace(burst, metadata=tuple(metadata))


def _series(images: Any, role: str, cfa: Any) -> tuple[Series | None, tuple[Path, ...]]:
    """Darks or flats, whole and of any number; and their files."""
    if images is None:
        return None, ()
    images, paths = _arrays_or_paths(images)
    if paths:
        files, originals = list_inputs(paths_of(paths))
        parts, _ = choosing.choose(files, None, None, streamed=True)
        # One file at a time, since they may differ in orientation.
        singles = (single for part in parts for _, single in single_frames([part], originals, None, cfa))
        stated = (described(single, cfa=cfa) for single in singles)
        return Series(stated, sum(len(part.indices) for part in parts)), originals
    try:
        burst = described(images)
        if cfa is not None and burst[0].shape[2:] == (4,):
            burst = described(images, cfa=cfa)
    except InputError as error:
        raise InputError(f"{role}: {error}") from error
    originals = tuple(path for facts in burst.metadata for path in facts.get("originals", ()))
    return Series((burst.select([index]) for index in range(len(burst))), len(burst)), originals


def read(
    paths: PathLike | Iterable[PathLike],
    *,
    frames: slice | str | None = None,
    crop: tuple[slice, slice] | None = None,
    cfa: Any = None,
    valid: Any = None,
    levels: Any = None,
    encoding: Any = None,
    dark: Any = None,
    flat: Any = None,
) -> Burst:
    """Read a burst from pictures, RAW files, a folder, a stack or a video.

    Frames keep their depth and are turned upright. Alpha becomes a mask. A folder is read in natural order, past
    hidden files, sidecars and earlier results, and a RAW file and its JPEG count once.

    Parameters
    ----------
    paths : path or iterable of paths
    frames : slice or str, optional
        The frames to keep, counted from 0 through all the files; or "best:N" for the N sharpest, in their order.
    crop : (slice, slice), optional
        The rows and columns to keep, of the upright frame.
    cfa, valid, levels, encoding : optional
        As for `restore`. `cfa` starts at the whole frame's first pixel; `valid` is for the rectangle that is
        kept, and has one mask for all frames, one for each that is kept, or one for each that the files hold.
    dark, flat : paths, arrays or Burst, optional
        Any number of frames from the same sensor, taken in the dark and of an even light. The dark is taken from the
        frames and from the flat, and the frames are divided by the flat, scaled to a mean of 1 in each colour.

    Returns
    -------
    Burst

    Raises
    ------
    InputError
        If a file cannot be read or is past the limits, or if the frames differ in size or kind.
    """
    files, originals = list_inputs(paths_of(paths))
    chosen, best = choosing.choose(files, frames, crop)
    numbered = single_frames(chosen, originals, crop, cfa)
    numbers, bursts = zip(*(numbered if best is None else choosing.sharpest(numbered, best)), strict=True)

    burst = joined(list(bursts))
    if valid is not None:
        valid = _masks_of_chosen(valid, numbers, sum(header.count for _, header in files), burst)
    burst = as_burst(burst, cfa=pattern_of_crop(cfa, burst), valid=valid, levels=levels, encoding=encoding)
    return _with_dark_and_flat(burst, dark, flat, cfa)


def paths_of(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    """One path or several, as a list that is not empty."""
    given = [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not given:
        raise InputError("there are no frames")
    return given


def pattern_of_crop(cfa: Any, burst: Burst) -> np.ndarray | None:
    """A pattern that starts at the whole frame's first pixel, as it starts at that of `burst`."""
    facts = burst.metadata[0]
    return None if cfa is None else shift_pattern(parse_pattern(cfa, facts["size"]), *facts.get("origin", (0, 0)))


def single_frames(
    chosen: list[choosing.Part], originals: tuple[Path, ...], crop: tuple[slice, slice] | None, cfa: Any
) -> Iterator[tuple[int, Burst]]:
    """Each chosen frame's number among all, and a burst of it alone."""
    first, sites = None, None
    for path, header, indices, start in chosen:
        with blaming(path), closing(_decode(path, header, indices)) as frames:
            for index, frame in zip(indices, frames, strict=True):
                for part in frame.left_out if index == indices[0] else ():
                    warnings.warn(f"{path} has {part}, which is left out", RestorationWarning, stacklevel=2)
                if cfa is not None and frame.pixels.shape[2:] == (3,):
                    frame = replace(frame, pixels=channels.grey_if_equal(frame.pixels))
                if cfa is not None and frame.pixels.shape[2:] == (4,):
                    sites = sites or channels.site_order(frame, cfa)
                    frame = channels.unpacked(frame, sites)
                frame = channels.with_alpha_as_mask(frame)
                size = frame.pixels.shape[:2]
                facts = {"path": path, "size": size, "generation": generation(header.software), "originals": originals}
                burst = _single(frame, str(path) if header.count == 1 else f"frame {index} of {path}", facts)
                first = first or burst
                _check_same_kind(burst, first)
                yield start + index, burst if crop is None else _cut_out(burst, crop)


def _decode(path: Path, header: Header, indices: range) -> Generator[Frame, None, None]:
    if not header.may_be_channels:
        yield from reader_of(path).decode(path, indices, **{"deinterlace": True} if header.deinterlace else {})
        return
    planes = list(reader_of(path).decode(path, range(header.shape[2])))
    masks = [plane.valid for plane in planes if plane.valid is not None]
    valid = np.all(masks, axis=0) if masks else None
    yield replace(planes[0], pixels=np.dstack([plane.pixels for plane in planes]), valid=valid)


def _masks_of_chosen(valid: Any, numbers: tuple[int, ...], total: int, burst: Burst) -> list[np.ndarray | None]:
    """A mask for each frame of `burst`, at its size."""
    if not checks.one_each(valid):
        valid = [valid] * len(burst)
    elif len(valid) == total:
        valid = [valid[number] for number in numbers]
    packed_size = (burst.size[0] / 2, burst.size[1] / 2) if "packed" in burst.metadata[0] else None
    return [unpack_mask(np.asarray(mask)) if np.shape(mask) == packed_size else mask for mask in valid]


def _single(frame: Frame, name: str, facts: dict[str, Any]) -> Burst:
    levels = frame.levels or natural_levels(frame.pixels.dtype)
    metadata = {key: value for key, value in frame.metadata.items() if value is not None} | facts
    return Burst((frame.pixels,), (name,), levels, frame.cfa, (frame.valid,), frame.encoding, (metadata,))


def _cut_out(burst: Burst, crop: tuple[slice, slice]) -> Burst:
    """A crop that does not keep the whole frame in memory."""
    part = burst.crop(*crop)
    return replace(part, frames=(part[0].copy(),), valid=(None if part.valid[0] is None else part.valid[0].copy(),))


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


def joined(bursts: list[Burst]) -> Burst:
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
        encoding=first.encoding if all(burst.encoding == first.encoding for burst in bursts) else None,
        metadata=tuple(burst.metadata[0] for burst in bursts),
    )
