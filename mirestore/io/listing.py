"""Which files hold the frames: in what order, and without sidecars, twins and earlier results."""

import re
import stat
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mirestore.errors import RestorationWarning
from mirestore.io.formats import blaming, kind_of, reader_of
from mirestore.io.frame import Header, RefusedError
from mirestore.io.metadata.marks import Mark

# A RAW file goes before the JPEG beside it, and any picture before the clip of a live photo.
_RANKS: dict[str | None, int] = {"raw": 0, "video": 2}
# Pictures that a folder's owner may well expect to be frames.
UNREAD_SUFFIXES = {".avif", ".exr", ".gif", ".hdr", ".jfif", ".jxl", ".psd", ".tga", ".x3f", ".xisf"}


def natural_order(path: Path) -> tuple[list[int | str], str]:
    """A sort key that puts 2 before 10 and ignores letter case."""
    parts = re.split(r"(\d+)", path.stem.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def series_of(path: Path) -> str:
    """What the names of files have in common if they differ only in their numbers."""
    return re.sub(r"\d+", "0", path.name.casefold())


def visible_entries(folder: Path) -> list[Path]:
    """What a folder holds, in natural order, hidden entries aside."""
    with blaming(folder):
        return sorted((path for path in folder.iterdir() if not path.name.startswith(".")), key=natural_order)


def list_inputs(paths: Sequence[Path]) -> tuple[list[tuple[Path, Header]], tuple[Path, ...]]:
    """The files to decode, with their headers; and all the originals, which include the twins that are passed over."""
    files = [file for path in paths for file in _expand(path)]
    results = earlier_results(files)
    _pass_over(results, "is an earlier result")
    originals = [file for file in files if file not in results]
    frames = [(file, probe(file)) for file in without_twins(originals)]
    return _with_planes_settled(frames), tuple(file.resolve() for file in originals)


def _pass_over(files: Sequence[Path], cause: str) -> None:
    for file in files:
        warnings.warn(f"{file} {cause}, and is not used as a frame", RestorationWarning, stacklevel=4)


def _expand(path: Path) -> list[Path]:
    with blaming(path):
        if not path.exists():
            raise RefusedError("there is no such file or folder")
        if not path.is_dir():
            return [path]
        entries = [entry for entry in visible_entries(path) if not entry.is_dir()]
        files = [entry for entry in entries if kind_of(entry)]
        unread = [entry for entry in entries if entry.suffix.lower() in UNREAD_SUFFIXES]
        if not files:
            others = f" of a supported type, which {unread[0].name} is not" if unread else ""
            raise RefusedError(f"the folder has no pictures, RAW files or videos{others}")
    _pass_over(unread, "is of a type that is not supported")
    # Beside pictures, an array is a lens or a result.
    pictures = [file for file in files if kind_of(file) != "npy"] or files
    _pass_over([file for file in files if file not in pictures], "is an array among pictures")
    return pictures


def earlier_results(files: Sequence[Path]) -> list[Path]:
    """The files that are results of the others.

    A result is one generation past its frames, even when those were written by this package too.
    So is a frame that a program has processed and saved, but that is numbered as one of a series.
    """
    stems = Counter((file.parent, file.stem.casefold()) for file in files)
    marks = {file: _mark(file, is_twin=stems[file.parent, file.stem.casefold()] > 1) for file in files}
    oldest = min(mark.generation for mark in marks.values())
    first = [file for file in files if marks[file].generation == oldest]
    unsure = Counter(
        series_of(file) for file, mark in marks.items() if mark.generation > oldest and not mark.with_frames
    )
    series = {*map(series_of, first), *(name for name, count in unsure.items() if count > len(first))}
    return [
        file
        for file, mark in marks.items()
        if mark.generation > oldest and (mark.with_frames or series_of(file) not in series)
    ]


def _mark(path: Path, *, is_twin: bool) -> Mark:
    # HEIC is never a result, and a file that is only a twin should not need its extra.
    if kind_of(path) == "heic" or (kind_of(path) == "video" and is_twin):
        return Mark(0)
    with blaming(path):
        is_video = kind_of(path) == "video" and path.is_file() and path.stat().st_size
        return Mark.parse(reader_of(path).software(path) if is_video else probe(path).software) or Mark(0)


def _with_planes_settled(files: list[tuple[Path, Header]]) -> list[tuple[Path, Header]]:
    """Unlabelled planes are channels if each of several files has them, and else frames."""
    if len(files) > 1 and all(header.may_be_channels for _, header in files):
        return [(file, replace(header, shape=(*header.shape[:2], header.count), count=1)) for file, header in files]
    for file, header in files:
        if header.may_be_channels and kind_of(file) == "fits":
            cause = "has three unlabelled planes, which are taken as frames; if they are colours, set CTYPE3 to 'RGB'"
            warnings.warn(f"{file} {cause}", RestorationWarning, stacklevel=4)
    return [(file, replace(header, may_be_channels=False)) for file, header in files]


def probe(path: Path) -> Header:
    """The header of a file that holds frames."""
    reader = reader_of(path)
    with blaming(path):
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise RefusedError("it is not a regular file")
        if status.st_size == 0:
            raise RefusedError("the file is empty")
        header: Header = reader.probe(path)
        if header.count == 0:
            raise RefusedError("it holds no frames")
        return header


def without_twins(files: Sequence[Path]) -> list[Path]:
    """The files, less those that differ only in their suffix from one of a better kind."""

    def rank(file: Path) -> int:
        return _RANKS.get(kind_of(file), 1)

    best: dict[tuple[Path, str], int] = {}
    for file in sorted(files, key=rank):
        best.setdefault((file.parent, file.stem.casefold()), rank(file))
    return [file for file in files if rank(file) == best[file.parent, file.stem.casefold()]]
