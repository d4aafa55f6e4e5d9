"""Which module reads which file, and what those modules have in common.

A reader is a module with two functions. `probe(path)` gives a `Header` and decodes no pixels. `decode(path, indices)`
yields a `Frame` for each of a rising range of indices. Both may raise anything: `blaming` makes it one plain line.
The module of a simple format also has `encode(result)`, which gives the bytes of a file.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from mirestore._input.mosaic import parse_pattern, tile_pattern
from mirestore.burst import Encoding
from mirestore.errors import InputError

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
_EXTRAS = {"fits", "heic", "video"}  # each is installed by the extra of its own name

# An orientation is LibRaw's bit mask. The flips come first, then the transposition.
FLIP_COLUMNS, FLIP_ROWS, TRANSPOSE = 1, 2, 4
_FLIPS_OF_EXIF_ORIENTATION = {2: 1, 3: 3, 4: 2, 5: 4, 6: 6, 7: 7, 8: 5}


@dataclass(frozen=True)
class Header:
    """What a file says of itself: its frames' rows, columns and channels, their number, and what wrote it.

    `may_be_channels` marks three or four planes that the file does not call either frames or channels. With
    `deinterlace`, a video's fields are to be decoded as whole frames.
    """

    shape: tuple[int, int, int]
    count: int = 1
    software: str = ""
    may_be_channels: bool = False
    deinterlace: bool = False


@dataclass
class Frame:
    """One decoded frame. The fields are those of `Burst`; no levels means those of the type.

    With `labelled_alpha`, the file calls its last channel alpha, which the values have yet to bear out.
    """

    pixels: np.ndarray
    valid: np.ndarray | None = None
    levels: tuple[float, float] | None = None
    cfa: np.ndarray | None = None
    encoding: Encoding | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    labelled_alpha: bool = False

    def upright(self, flips: int) -> "Frame":
        """The frame turned, with all that is laid over it."""
        metadata = dict(self.metadata)
        if "shading" in metadata:
            metadata["shading"] = orient(metadata["shading"], flips)
        if flips & TRANSPOSE:
            metadata["readout"] = 1
            if "pixel_aspect" in metadata:
                metadata["pixel_aspect"] = 1 / metadata["pixel_aspect"]
        return replace(
            self,
            pixels=orient(self.pixels, flips),
            valid=None if self.valid is None else orient(self.valid, flips),
            cfa=None if self.cfa is None else orient_pattern(self.cfa, self.pixels.shape, flips),
            metadata=metadata,
        )


class Placement(NamedTuple):
    """Where a result lies in its whole reference frame: its corner's row and column, and its pixels to one of those."""

    top: int
    left: int
    scale: float


@dataclass(frozen=True)
class Result:
    """What an encoder stores.

    Attributes
    ----------
    pixels : ndarray
        In the file's own type.
    white : float
        The value of white in `pixels`.
    encoding : {"linear", "srgb"}
        Of `pixels`.
    metadata : dict
        The reference frame's.
    placement : Placement or None
        None if the picture is not the frame at some scale, so that no calibration can hold.
    software : str
        The mark.
    keep_location : bool
    """

    pixels: np.ndarray
    white: float
    encoding: Encoding
    metadata: dict[str, Any]
    placement: Placement | None
    software: str
    keep_location: bool

    @property
    def channels(self) -> int:
        return np.atleast_3d(self.pixels).shape[2]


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
        return import_module(f"mirestore.io.{kind}")
    except ImportError as error:
        if kind not in _EXTRAS:
            raise
        raise InputError(f'{failure}: it needs the "{kind}" extra; install mirestore[{kind}]') from error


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


def orient_pattern(pattern: np.ndarray, size: tuple[int, ...], flips: int) -> np.ndarray:
    """The pattern of the upright frame. After a flip it starts where the frame used to end."""
    rows, columns = (2 * period + n % period for n, period in zip(size[:2], pattern.shape, strict=True))
    upright = orient(tile_pattern(pattern, (rows, columns)), flips)
    return parse_pattern(upright, (upright.shape[0], upright.shape[1]))


def native(pixels: np.ndarray) -> np.ndarray:
    """A copy in this machine's byte order, which no longer needs the file."""
    return np.array(pixels, pixels.dtype.newbyteorder("="), order="C")


def lift_counts(pixels: np.ndarray, counts: np.ndarray | int) -> None:
    """Add `counts` to `pixels` in place, without wrapping around."""
    if pixels.dtype.kind != "f":
        np.minimum(pixels, np.iinfo(pixels.dtype).max - counts, out=pixels)
    pixels += counts
