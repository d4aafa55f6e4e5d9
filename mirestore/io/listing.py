"""Which files hold the frames: in what order, and without sidecars, twins and earlier results."""

import re
import stat
import warnings
from collections.abc import Sequence
from pathlib import Path

from mirestore.errors import RestorationWarning
from mirestore.io.exif import generation
from mirestore.io.formats import Header, RefusedError, blaming, kind_of, reader_of

# A RAW file goes before the JPEG beside it, and any picture before the clip of a live photo.
_RANKS: dict[str | None, int] = {"raw": 0, "video": 2}


def natural_order(path: Path) -> tuple[list[int | str], str]:
    """A sort key that puts 2 before 10 and ignores letter case."""
    parts = re.split(r"(\d+)", path.stem.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def visible_entries(folder: Path) -> list[Path]:
    """What a folder holds, in natural order, hidden entries aside."""
    with blaming(folder):
        return sorted((path for path in folder.iterdir() if not path.name.startswith(".")), key=natural_order)


def list_inputs(paths: Sequence[Path]) -> tuple[list[tuple[Path, Header]], tuple[Path, ...]]:
    """The files to decode, with their headers; and all the originals, which include the twins that are passed over."""
    files = [file for path in paths for file in _expand(path)]
    generations = {file: _generation(file) for file in files}
    # A result is one generation past its frames, even when those were written by this package too.
    oldest = min(generations.values())
    originals = [file for file in files if generations[file] == oldest]
    for file in paths:
        if generations.get(file, oldest) > oldest:
            warnings.warn(f"{file} is an earlier result, and is not used as a frame", RestorationWarning, stacklevel=3)
    return [(file, _probe(file)) for file in _without_twins(originals)], tuple(file.resolve() for file in originals)


def _expand(path: Path) -> list[Path]:
    with blaming(path):
        if not path.exists():
            raise RefusedError("there is no such file or folder")
        if not path.is_dir():
            return [path]
        files = [entry for entry in visible_entries(path) if kind_of(entry) and not entry.is_dir()]
        if not files:
            raise RefusedError("the folder has no pictures, RAW files or videos")
        return files


def _generation(path: Path) -> int:
    # Videos and HEIC are never results, and one that is only a twin should not need its extra.
    return 0 if kind_of(path) in ("video", "heic") else generation(_probe(path).software)


def _probe(path: Path) -> Header:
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


def _without_twins(files: Sequence[Path]) -> list[Path]:
    """The files, less those that differ only in their suffix from one of a better kind."""

    def rank(file: Path) -> int:
        return _RANKS.get(kind_of(file), 1)

    best: dict[tuple[Path, str], int] = {}
    for file in sorted(files, key=rank):
        best.setdefault((file.parent, file.stem.casefold()), rank(file))
    return [file for file in files if rank(file) == best[file.parent, file.stem.casefold()]]
