"""Whether an existing file is one that this package wrote, and so one that a command may replace."""

import re
import zipfile
from contextlib import suppress
from pathlib import Path

from mirestore.burst import Burst
from mirestore.errors import InputError
from mirestore.io.formats import blaming, kind_of, reader_of
from mirestore.io.metadata.marks import Mark
from mirestore.io.writing import FORMATS, beside_frames

_REPORT_FOOTER = re.compile(rb"<footer>mirestore [^\s<]+</footer>")


def check_replaceable(path: Path, burst: Burst | None = None) -> None:
    """Raise InputError if `path` exists and is not an earlier picture, clip, model or report of this package's.

    A frame that `write` saved is refused too, if it lies with those of `burst`: it is one that a forgotten name after
    an option took from their list.
    """
    if not path.is_file():
        return
    mark = mark_of(path)
    if not (mark or _is_model(path) or _is_report(path)):
        raise InputError(f"cannot write {path}: it exists, and mirestore did not write it; --overwrite replaces it")
    if mark and burst and beside_frames(path, burst) and mark.generation <= burst.metadata[0]["generation"]:
        raise InputError(
            f"cannot write {path}: it exists, and is a frame like those beside it; --overwrite replaces it"
        )


def mark_of(path: Path) -> Mark | None:
    """The mark of a picture or a clip that this package wrote; None for any other file, or none."""
    if (path.suffix.lower() in FORMATS or kind_of(path) == "video") and path.is_file():
        with suppress(InputError), blaming(path):
            return Mark.parse(reader_of(path).probe(path).software)
    return None


def _is_model(path: Path) -> bool:
    with suppress(zipfile.BadZipFile, OSError), zipfile.ZipFile(path) as archive:
        return "mirestore_format.npy" in archive.namelist()
    return False


def _is_report(path: Path) -> bool:
    with suppress(OSError):
        return path.suffix.lower() in (".html", ".htm") and bool(_REPORT_FOOTER.search(path.read_bytes()))
    return False
