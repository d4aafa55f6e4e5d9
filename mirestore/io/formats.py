"""Which module reads which file, and what those modules have in common.

A reader is a module with two functions. `probe(path)` gives a `Header` and decodes no pixels. `decode(path, indices)`
yields a `Frame` for each of a rising range of indices. Both may raise anything: `blaming` makes it one plain line.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from mirestore.burst import Encoding
from mirestore.errors import InputError

PathLike = str | os.PathLike[str]

SUFFIXES = {
    "pictures": ".png .jpg .jpeg .jpe .bmp .webp",
    "tiff": ".tif .tiff",
    "heic": ".heic .heif .hif",
    "raw": ".3fr .arw .cr2 .cr3 .crw .dcr .dng .erf .fff .iiq .kdc .mef .mos .mrw .nef .nrw .orf .pef .raf .raw .rw2 "
    ".rwl .sr2 .srf .srw",
    "video": ".avi .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .ser .webm .wmv .y4m",
}
_KINDS = {suffix: kind for kind, suffixes in SUFFIXES.items() for suffix in suffixes.split()}
_EXTRAS = {"heic", "video"}  # each is installed by the extra of its own name

# An orientation is LibRaw's bit mask. The flips come first, then the transposition.
FLIP_COLUMNS, FLIP_ROWS, TRANSPOSE = 1, 2, 4
_FLIPS_OF_EXIF_ORIENTATION = {2: 1, 3: 3, 4: 2, 5: 4, 6: 6, 7: 7, 8: 5}


@dataclass(frozen=True)
class Header:
    """What a file says of itself: its frames' rows, columns and channels, their number, and what wrote it."""

    shape: tuple[int, int, int]
    count: int = 1
    software: str = ""


@dataclass
class Frame:
    """One decoded frame, upright. The fields are those of `Burst`; no levels means those of the type."""

    pixels: np.ndarray
    valid: np.ndarray | None = None
    levels: tuple[float, float] | None = None
    cfa: np.ndarray | None = None
    encoding: Encoding | None = None
    metadata: dict[str, Any] = field(default_factory=dict)


def kind_of(path: Path) -> str | None:
    """The name of the reader of `path`, by its suffix in any letter case."""
    return _KINDS.get(path.suffix.lower())


def reader_of(path: Path) -> ModuleType:
    """The module that reads `path`."""
    kind = kind_of(path)
    if kind is None:
        raise InputError(f"cannot read {path}: the file type {path.suffix!r} is not supported")
    try:
        return import_module(f"mirestore.io.{kind}")
    except ImportError as error:
        if kind not in _EXTRAS:
            raise
        raise InputError(f'cannot read {path}: it needs the "{kind}" extra; install mirestore[{kind}]') from error


class RefusedError(Exception):
    """A file that may be sound, but holds no frames that can be used. The message is the cause."""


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


def exif_flips(orientation: Any) -> int:
    """The flips that an EXIF orientation asks for."""
    return _FLIPS_OF_EXIF_ORIENTATION.get(orientation, 0)


def orient(array: np.ndarray, flips: int) -> np.ndarray:
    """`array` turned upright, and contiguous."""
    if flips & FLIP_COLUMNS:
        array = array[:, ::-1]
    if flips & FLIP_ROWS:
        array = array[::-1]
    return np.ascontiguousarray(array.swapaxes(0, 1) if flips & TRANSPOSE else array)


def split_alpha(pixels: np.ndarray, channel: int = -1) -> tuple[np.ndarray, np.ndarray | None]:
    """The other channels, and where alpha is not zero (None if that is everywhere)."""
    valid, rest = pixels[..., channel] != 0, np.delete(pixels, channel, axis=2)
    return rest[..., 0] if rest.shape[2] == 1 else rest, None if valid.all() else valid


def lift_counts(pixels: np.ndarray, counts: np.ndarray | int) -> None:
    """Add `counts` to unsigned `pixels` in place, without wrapping around."""
    np.minimum(pixels, np.iinfo(pixels.dtype).max - counts, out=pixels)
    pixels += counts
