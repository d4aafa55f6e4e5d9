"""Which module reads which file.

A reader is a module with two functions. `probe(path)` gives a `Header` and decodes no pixels. `decode(path, indices)`
yields a `Frame` for each of a rising range of indices. Both may raise anything: `blaming` makes it one plain line.
Where files state a capture time, `shot(path)` gives it. The module of a simple format also has `encode(result)`,
which gives the bytes of a file.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType

from mirestore.errors import InputError
from mirestore.io.frame import RefusedError

PathLike = str | os.PathLike[str]

SUFFIXES = {
    "pictures": ".png .jpg .jpeg .jpe .bmp .webp",
    "tiff": ".tif .tiff",
    "fits": ".fits .fit .fts .fz",
    "ser": ".ser",
    "npy": ".npy",
    "netpbm": ".pgm .ppm .pnm",
    "jpeg2000": ".jp2 .j2k .j2c .jpf .jpx",
    "heic": ".heic .heif .hif",
    "raw": ".3fr .arw .cr2 .cr3 .crw .dcr .dng .erf .fff .iiq .kdc .mef .mos .mrw .nef .nrw .orf .pef .raf .raw .rw2 "
    ".rwl .sr2 .srf .srw",
    "video": ".3gp .avi .dv .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .mxf .ts .webm .wmv .y4m",
}
_KINDS = {suffix: kind for kind, suffixes in SUFFIXES.items() for suffix in suffixes.split()}
_MODULES = {"raw": "raw.decoding", "video": "video.decoding"}  # the others are in this package
_EXTRAS = {"fits", "heic", "video"}  # each is installed by the extra of its own name


def kind_of(path: Path) -> str | None:
    """The name of the reader of `path`, by its suffix in any letter case."""
    if path.suffix.lower() == ".gz" and kind_of(path.with_suffix("")) == "fits":
        return "fits"
    return _KINDS.get(path.suffix.lower())


def reader_of(path: Path) -> ModuleType:
    """The module that reads `path`."""
    kind = kind_of(path)
    if kind is None:
        raise InputError(f"cannot read {path}: the file type {path.suffix!r} is not supported")
    return module_of(kind, f"cannot read {path}")


def module_of(kind: str, failure: str) -> ModuleType:
    """The module of a kind of file. `failure` starts the message if its extra is missing."""
    try:
        return import_module("mirestore.io." + _MODULES.get(kind, f"formats.{kind}"))
    except ImportError as error:
        if kind not in _EXTRAS:
            raise
        raise InputError(f'{failure}: it needs the "{kind}" extra; install mirestore[{kind}]') from error


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn whatever a decoder raises into an InputError of one line that names `path`."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except RefusedError as error:
        raise InputError(f"cannot read {path}: {error}") from error
    except PermissionError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except Exception as error:
        cause = getattr(error, "strerror", None) or (error.args[0] if error.args else type(error).__name__)
        words = (cause.decode(errors="replace") if isinstance(cause, bytes) else str(cause)).split()
        raise InputError(f"cannot read {path}: truncated, damaged or unsupported ({' '.join(words)})") from error
