"""A sensor's counts as a RAW file holds them, and how they become a frame."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mirestore._input.mosaic import tile_pattern
from mirestore.io.frame import Frame, RefusedError, lift_counts
from mirestore.io.metadata.exif_block import Tags

# Some sensors saturate below their stated white. LibRaw looks for that in the top quarter of the range, too.
LOWEST_SATURATION = 0.75
PLATEAU_SAMPLES = 4  # noise does not put this many samples of each of two colours at the very top count
STAGGERED = "its sensor is staggered, as a SuperCCD is; only rectangular grids are supported"


@dataclass
class Sensor:
    """The visible part of a sensor, before it is turned upright.

    Attributes
    ----------
    counts : ndarray
    pattern : ndarray or None
        One period of a mosaic's colours, from the first visible pixel.
    black : ndarray
        One period of the black levels, likewise.
    white : float
    margins : (int, int)
        The rows and columns that the file stores before the visible ones.
    flips : int
    metadata : dict
    exposure : dict
        Capture data that the file may not hold as EXIF.
    valid : ndarray or None
    """

    counts: np.ndarray
    pattern: np.ndarray | None
    black: np.ndarray
    white: float
    margins: tuple[int, int]
    flips: int
    metadata: dict[str, Any] = field(default_factory=dict)
    exposure: Tags = field(default_factory=dict)
    valid: np.ndarray | None = None

    def levelled(self) -> Frame:
        """The frame with one black level for all: the highest, so that noise below black survives."""
        levels = float(self.black.max()), self.white
        if levels[0] >= self.white:
            raise RefusedError(f"its black level, {levels[0]:g}, is not below its white level, {self.white:g}")
        metadata = self.metadata | {"raw": True, "saturation": self._saturation(levels[0])}
        lift = levels[0] - self.black
        lift = (lift if self.counts.dtype.kind == "f" else np.rint(lift)).astype(self.counts.dtype)
        lift_counts(self.counts, tile_pattern(lift, self.counts.shape))
        return Frame(self.counts, self.valid, levels, self.pattern, "linear", metadata)

    def _saturation(self, black: float) -> float:
        """Where highlights really clip, from 0 at black to 1 at the stated white."""
        top, pattern = self.counts.max(), self.pattern
        level = (float(top) - black) / (self.white - black)
        if not LOWEST_SATURATION < level < 1 or (pattern is None and self.counts.ndim == 2):
            return 1.0
        at = np.nonzero(self.counts == top)
        colours = at[2] if pattern is None else pattern[at[0] % pattern.shape[0], at[1] % pattern.shape[1]]
        return level if np.count_nonzero(np.bincount(colours) >= PLATEAU_SAMPLES) >= 2 else 1.0
