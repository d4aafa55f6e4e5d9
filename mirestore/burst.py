"""The frames of one scene, and what is known of how they were recorded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

Encoding = Literal["linear", "srgb"]


@dataclass(frozen=True, eq=False)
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
        For each frame, what its file said of it.
    """

    frames: tuple[np.ndarray, ...]
    names: tuple[str, ...]
    levels: tuple[float, float]
    cfa: np.ndarray | None
    valid: tuple[np.ndarray | None, ...]
    encoding: Encoding | None
    metadata: tuple[dict[str, Any], ...] = field(repr=False)

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, index: int) -> np.ndarray:
        return self.frames[index]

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

    def samples(self, index: int, rows: slice = slice(None), columns: slice = slice(None)) -> np.ndarray:
        """Part of a frame as float32 in the frame's own shape and encoding, with black at 0 and white at 1."""
        black, white = self.levels
        values = self.frames[index][rows, columns].astype(np.float32)
        values -= black
        values /= white - black
        return values

    def select(self, indices: Sequence[int]) -> "Burst":
        """The burst of some of the frames."""
        fields: dict[str, Any] = {
            name: tuple(getattr(self, name)[i] for i in indices) for name in ("frames", "names", "valid", "metadata")
        }
        return replace(self, **fields)


def as_burst(images: Any, *, cfa: Any = None, valid: Any = None, levels: Any = None, encoding: Any = None) -> Burst:
    """A burst from arrays."""
    if isinstance(images, Burst):
        return images
    frames = tuple(np.asarray(image) for image in images)
    if levels is None:
        kind = frames[0].dtype
        levels = (np.iinfo(kind).min, np.iinfo(kind).max) if kind.kind in "iu" else (0.0, 1.0)
    if isinstance(cfa, str):
        cfa = np.array(["RGB".index(letter) for letter in cfa]).reshape(2, 2)
    names = tuple(f"frame {i}" for i in range(len(frames)))
    encoding = "linear" if cfa is not None else encoding
    return Burst(frames, names, levels, cfa, (None,) * len(frames), encoding, tuple({} for _ in frames))
