"""Whether an existing file is one that this package wrote, and so one that a command may replace."""

import re
import warnings
import zipfile
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from mirestore.burst import Burst
from mirestore.errors import InputError, RestorationWarning
from mirestore.io.formats import blaming, kind_of, reader_of
from mirestore.io.listing import visible_entries
from mirestore.io.metadata.marks import Mark
from mirestore.io.writing import FORMATS, beside_frames

_REPORT_FOOTER = re.compile(rb"<footer>mirestore [^\s<]+</footer>")


def check_replaceable(path: Path, burst: Burst | None = None) -> None:
    """Raise InputError if `path` exists and is not an earlier picture, clip, model or report of this package's.

    So is a result that has been edited since.

    A frame that `write` saved is refused too, if it lies with those of `burst`: it is one that a forgotten name after
    an option took from their list.
    """
    if not path.is_file():
        return
    mark = mark_of(path)
    if not (mark or _is_model(path) or _is_report(path)):
        raise InputError(f"cannot write {path}: it exists, and mirestore did not write it; --overwrite replaces it")
    if mark and not mark.holds_for(path):
        cause = "has been changed since mirestore wrote it" if mark.seal else "is from a mirestore that left no seal"
        raise InputError(f"cannot write {path}: it exists, and {cause}; --overwrite replaces it")
    if mark and burst and beside_frames(path, burst) and mark.generation <= burst.metadata[0]["generation"]:
        raise InputError(
            f"cannot write {path}: it exists, and is a frame like those beside it; --overwrite replaces it"
        )


def warn_of_leftovers(written: Collection[Path], is_of_series: Callable[[str], object]) -> None:
    """Warn if the folder of a numbered series holds other files of it, which would be read as part of it."""
    folder, names = next(iter(written)).parent, {path.name for path in written}
    entries = visible_entries(folder) if folder.is_dir() else []
    if others := [path.name for path in entries if is_of_series(path.name) and path.name not in names]:
        which = others[0] if len(others) == 1 else f"{len(others)} files, {others[0]} to {others[-1]},"
        message = f"{folder} also holds {which} from an earlier run; remove what does not belong to this series"
        warnings.warn(message, RestorationWarning, stacklevel=3)


def mark_of(path: Path) -> Mark | None:
    """The mark of a picture or a clip that this package wrote; None for any other file, or none."""
    if (path.suffix.lower() in FORMATS or kind_of(path) == "video") and path.is_file():
        with suppress(InputError), blaming(path):
            reader = reader_of(path)
            return Mark.parse(reader.software(path) if kind_of(path) == "video" else reader.probe(path).software)
    return None


def _is_model(path: Path) -> bool:
    with suppress(zipfile.BadZipFile, OSError), zipfile.ZipFile(path) as archive:
        return "mirestore_format.npy" in archive.namelist()
    return False


def _is_report(path: Path) -> bool:
    with suppress(OSError):
        return path.suffix.lower() in (".html", ".htm") and bool(_REPORT_FOOTER.search(path.read_bytes()))
    return False
