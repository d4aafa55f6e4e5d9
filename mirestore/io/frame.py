"""What readers give and what encoders take, and how a frame is turned upright."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from mirestore._input.mosaic import parse_pattern, tile_pattern
from mirestore.burst import Encoding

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
    `left_out` names what the file says that cannot be carried to a result, for a warning.
    """

    pixels: np.ndarray
    valid: np.ndarray | None = None
    levels: tuple[float, float] | None = None
    cfa: np.ndarray | None = None
    encoding: Encoding | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    labelled_alpha: bool = False
    left_out: list[str] = field(default_factory=list)

    def upright(self, flips: int) -> "Frame":
        """The frame turned, with all that is laid over it."""
        metadata: dict[str, Any] = self.metadata | {"flips": flips}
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


class Shot(NamedTuple):
    """When a picture was taken, by its camera's own clock, and by which camera."""

    time: datetime
    camera: str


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


class RefusedError(Exception):
    """A file that may be sound, but holds no frames that can be used. The message is the cause."""


def exif_flips(orientation: Any) -> int:
    """The flips that an EXIF orientation asks for."""
    return _FLIPS_OF_EXIF_ORIENTATION.get(orientation, 0)


def undone(flips: int) -> int:
    """The flips that take an upright frame back to how it was stored."""
    one_flip = bool(flips & FLIP_COLUMNS) != bool(flips & FLIP_ROWS)
    return flips ^ (FLIP_COLUMNS | FLIP_ROWS) if flips & TRANSPOSE and one_flip else flips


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
