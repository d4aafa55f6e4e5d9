"""The frames of one scene, and what is known of how they were recorded."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, overload

import numpy as np

from mirestore._input import checks
from mirestore._input.mosaic import parse_pattern, shift_pattern, unpack, unpack_mask
from mirestore.errors import InputError

Encoding = Literal["linear", "srgb"]

# In an alpha channel, more than this share of what is not transparent is fully opaque; in a band of a picture, not.
OPAQUE_SHARE = 0.5


@dataclass(frozen=True, eq=False, repr=False)
class Burst:
    """A sequence of frames of one size and kind, kept in their own type.

    Attributes
    ----------
    frames : tuple of ndarray
        Each (rows, columns), or (rows, columns, channels).
    names : tuple of str
        What messages call each frame.
    levels : (float, float)
        Black and white in the frames' units. They map to 0 and 1 in `samples` and in results.
    cfa : ndarray or None
        One period of the colour filter, as indices 0, 1, 2 for red, green, blue, from the frame's first pixel.
    valid : tuple of (ndarray or None)
        For each frame, its usable pixels as a (rows, columns) boolean array; None if all are.
    encoding : {"linear", "srgb", None}
        None if it has to be estimated.
    metadata : tuple of dict
        For each frame, what its file said of it. "focal_length" is in pixels. After `crop`, "size" is that of the
        whole picture, and "origin" is the (row, column) of the frame's first pixel in it.
    """

    frames: tuple[np.ndarray, ...]
    names: tuple[str, ...]
    levels: tuple[float, float]
    cfa: np.ndarray | None
    valid: tuple[np.ndarray | None, ...]
    encoding: Encoding | None
    metadata: tuple[dict[str, Any], ...]

    def __repr__(self) -> str:
        if not self.frames:
            return "<Burst of no frames>"
        kind = "mosaics" if self.cfa is not None else "grey" if self.channels == 1 else f"{self.channels} channels"
        return f"<Burst of {len(self)} {self[0].dtype.name} frame(s) of {self.size[0]}×{self.size[1]}, {kind}>"

    def __len__(self) -> int:
        return len(self.frames)

    @overload
    def __getitem__(self, index: int) -> np.ndarray: ...

    @overload
    def __getitem__(self, index: slice) -> "Burst": ...

    def __getitem__(self, index: int | slice) -> "np.ndarray | Burst":
        return self.select(range(len(self))[index]) if isinstance(index, slice) else self.frames[index]

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter(self.frames)

    @property
    def size(self) -> tuple[int, int]:
        """Rows and columns of a frame."""
        return self.frames[0].shape[0], self.frames[0].shape[1]

    @property
    def channels(self) -> int:
        """Channels of the scene: 3 for a mosaic."""
        return 3 if self.cfa is not None else np.atleast_3d(self.frames[0]).shape[2]

    @property
    def stored_type(self) -> np.dtype:
        """The frames' type as they were recorded. Those that a dark or a flat has corrected are held as floats."""
        return np.dtype(self.metadata[0].get("stored_type", self[0].dtype))

    @property
    def likely_encoding(self) -> Encoding:
        """The stated encoding. Without one: colour and 8 bits are made for screens, and the rest by instruments."""
        return self.encoding or ("srgb" if self.channels == 3 or self.stored_type == np.uint8 else "linear")

    def samples(self, index: int, rows: slice = slice(None), columns: slice = slice(None)) -> np.ndarray:
        """Part of a frame as float32 in the frame's own shape and encoding, with black at 0 and white at 1.

        Pixels that are not valid read 0, whatever the frame holds there.
        """
        black, white = self.levels
        part, valid = self.frames[index][rows, columns], self.valid[index]
        values = part.astype(np.result_type(part.dtype, np.float32), order="C")
        if valid is not None:
            values[~valid[rows, columns]] = black
        values -= black
        values /= white - black
        return values.astype(np.float32, copy=False)

    def shaped(self, image: np.ndarray) -> np.ndarray:
        """A (rows, columns, channels) picture of the scene, without its last axis if grey frames have none."""
        return image[..., 0] if self.cfa is None and self[0].ndim == 2 else image

    def select(self, indices: Sequence[int]) -> "Burst":
        """The burst of some of the frames."""
        fields: dict[str, Any] = {
            name: tuple(getattr(self, name)[i] for i in indices) for name in ("frames", "names", "valid", "metadata")
        }
        return replace(self, **fields)

    def crop(self, rows: slice, columns: slice) -> "Burst":
        """The burst of a rectangle of every frame. It shares this one's memory."""
        rows, columns = checks.region(rows, columns, self.size)
        origins = [facts.get("origin", (0, 0)) for facts in self.metadata]
        return replace(
            self,
            frames=tuple(frame[rows, columns] for frame in self.frames),
            valid=tuple(None if mask is None else mask[rows, columns] for mask in self.valid),
            cfa=None if self.cfa is None else shift_pattern(self.cfa, rows.start, columns.start),
            metadata=tuple(
                {"size": self.size} | facts | {"origin": (top + rows.start, left + columns.start)}
                for facts, (top, left) in zip(self.metadata, origins, strict=True)
            ),
        )


def as_burst(images: Any, *, cfa: Any = None, valid: Any = None, levels: Any = None, encoding: Any = None) -> Burst:
    """A checked burst that shares the memory of `images`.

    Parameters
    ----------
    images : Burst, array or iterable of arrays
        Channels come last. A 3-D array is one image if its last axis is 3 or 4 long, and else a stack of grey frames.
        Every channel is kept. The last of two or four also masks the pixels where it is 0, if it is an alpha
        channel: that is, if most of its other values are fully opaque. NaN, infinite and no-data values mask too.
    cfa : str or array, optional
        Marks 2-D frames as linear mosaics: a square pattern row by row, such as "RGGB", or an array of colour indices.
        Frames of four channels are packed mosaics, a channel for each site of a 2×2 pattern, and are unpacked.
    valid : array or sequence of arrays, optional
        Boolean masks of usable pixels, one for all frames or one each. They add to masks that the frames bring.
    levels : (float, float), optional
        Black and white. By default, `natural_levels` of the frames' type.
    encoding : {"linear", "srgb"}, optional

    Returns
    -------
    Burst

    Raises
    ------
    InputError
        If a frame or an option cannot be used.
    """
    burst = described(images, cfa=cfa, valid=valid, levels=levels, encoding=encoding)
    if not any(mask is None or mask.any() for mask in burst.valid):
        named = burst.names[0] if len(burst) == 1 and isinstance(images, Burst) else "every frame"
        raise InputError(f"every pixel of {named} is masked, or is NaN, infinite or a no-data value")
    return burst


def described(images: Any, *, cfa: Any = None, valid: Any = None, levels: Any = None, encoding: Any = None) -> Burst:
    """`as_burst` for frames that may all be blank, as a single one of a clip may."""
    burst = images if isinstance(images, Burst) else _from_arrays(_split(images), may_have_alpha=cfa is None)
    checks.alike(burst.frames, burst.names)
    if valid is not None:
        burst = replace(burst, valid=tuple(map(_both, burst.valid, checks.masks(valid, burst.names, burst.size))))
    if cfa is not None:
        burst = _as_mosaics(burst, cfa)
    if levels is not None:
        burst = replace(burst, levels=checks.levels(levels))
    if encoding is not None:
        checks.encoding(encoding, mosaic=burst.cfa is not None)
        burst = replace(burst, encoding=encoding)
    measured = [checks.measured(frame) for frame in burst]
    if any(mask is not None for mask in measured):
        burst = replace(burst, valid=tuple(map(_both, burst.valid, measured)))
    return burst


def natural_levels(dtype: np.dtype) -> tuple[float, float]:
    """Black and white of a type: the ends of an integer's range, and 0 and 1 for floats.

    Signed integers of 32 bits or more have black at 0: a float32 result near one half could not hold their counts.
    """
    if dtype.kind not in "iu":
        return 0.0, 1.0
    limits = np.iinfo(dtype)
    return float(limits.min if dtype.itemsize < 4 else 0), float(limits.max)


def _split(images: Any) -> list[Any]:
    """The frames in a stack, a lone image or any iterable."""
    if hasattr(images, "__array__") or hasattr(images, "__array_interface__"):
        stack = np.asanyarray(images)
        if stack.ndim not in (2, 3, 4):
            raise InputError(f"an array of shape {stack.shape} is neither an image nor a stack of images")
        lone = stack.ndim == 2 or (stack.ndim == 3 and stack.shape[2] in (3, 4))
        return [stack] if lone else list(stack)
    if not isinstance(images, Iterable) or isinstance(images, str | bytes | dict):
        raise InputError(f"images must be arrays, paths or a Burst, not {type(images).__name__}")
    return list(images)


def _as_mosaics(burst: Burst, cfa: Any) -> Burst:
    if burst[0].shape[2:] == (4,):
        if parse_pattern(cfa, burst.size).shape != (2, 2):
            raise InputError(f"{burst.names[0]} has four channels, but only a 2×2 cfa has four sites")
        burst = replace(
            burst,
            frames=tuple(map(unpack, burst)),
            valid=tuple(map(unpack_mask, burst.valid)),
            metadata=tuple(
                facts | {key: (2 * facts[key][0], 2 * facts[key][1]) for key in ("size", "origin") if key in facts}
                for facts in burst.metadata
            ),
        )
    if burst[0].ndim != 2:
        shape = burst[0].shape
        raise InputError(f"{burst.names[0]} has shape {shape}, but with cfa each frame must be 2-D or have 4 channels")
    return replace(burst, cfa=parse_pattern(cfa, burst.size), encoding="linear")


def _from_arrays(images: list[Any], *, may_have_alpha: bool) -> Burst:
    names = tuple(f"frame {index}" for index in range(len(images)))
    frames = tuple(map(checks.image, images, names))
    checks.alike(frames, names)
    checks.channels_last(frames[0].shape, names[0])
    valid = tuple(map(_unmasked, images))
    if may_have_alpha and has_alpha(frames):
        valid = tuple(_both(mask, frame[..., -1] != 0) for mask, frame in zip(valid, frames, strict=True))
    return Burst(frames, names, natural_levels(frames[0].dtype), None, valid, None, tuple({} for _ in frames))


def _unmasked(image: Any) -> np.ndarray | None:
    """The pixels of a masked array that have all their channels."""
    if not np.ma.is_masked(image):
        return None
    return np.logical_not(np.atleast_3d(np.ma.getmaskarray(image)).any(axis=2))


def has_alpha(frames: Sequence[np.ndarray]) -> bool:
    """Whether the last of two or four channels holds opacity, and not a band of the picture."""
    if frames[0].shape[2:] not in ((2,), (4,)):
        return False
    last = [frame[..., -1] for frame in frames]
    # Floats come in any units, so their opaque value is the largest that they hold.
    is_float = frames[0].dtype.kind == "f"
    opaque = max(np.fmax.reduce(band, axis=None) for band in last) if is_float else natural_levels(last[0].dtype)[1]
    count = sum(np.count_nonzero(band == opaque) for band in last)
    return bool(opaque > 0 and count > OPAQUE_SHARE * sum(np.count_nonzero(band) for band in last))


def _both(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    """The pixels that both masks allow, where None allows all."""
    if second is None or second.all():
        return first
    return second if first is None else first & second
