"""How much fine detail a frame has, by which the sharpest frames are chosen."""

from collections.abc import Sequence

import cv2
import numpy as np

from ._input import checks
from .burst import Burst

# Detail is the contrast between these two blurs, in pixels: above the grain of noise, and where seeing takes it.
FINE, COARSE = 1.2, 2.4
CELLS = 8  # along each side; wide enough that frames need not be aligned


def detail_map(single: Burst) -> np.ndarray:
    """The power of fine detail in each cell, over the light. Dividing by its square would favour dim, noisy frames."""
    valid = np.ones(single.size, bool)
    for mask in single.valid[0], checks.measured(single[0]):
        valid &= True if mask is None else mask
    grey, known = np.where(valid, np.atleast_3d(single[0]).mean(axis=2), 0).astype(np.float32), valid.astype(np.float32)

    def blurred(width: float) -> np.ndarray:
        # Even the fine blur leaves a thousandth of a Bayer pattern.
        total, share = (cv2.GaussianBlur(plane, (0, 0), width) for plane in (grey, known))
        return np.divide(total, share, out=np.zeros(grey.shape), where=valid)

    coarse = blurred(COARSE)
    power = cv2.resize((blurred(FINE) - coarse) ** 2, (CELLS, CELLS), interpolation=cv2.INTER_AREA)
    return power * (valid.size / light) if (light := np.abs(coarse).sum()) else power


def best_first(burst: Burst, frames: Sequence[int]) -> list[int]:
    """The frames from the sharpest down. Of equals, the more typical comes first.

    Blur takes detail from the whole picture. A satellite's trail or a passer-by adds it in a few cells, and so counts
    against its frame.
    """
    powers = np.array([detail_map(burst.select([index])).ravel() for index in frames])
    usual = np.median(powers, axis=0)
    floor = usual.mean() / 100 + 1e-30
    logs, weights = np.log((powers + floor) / (usual + floor)), np.broadcast_to(np.sqrt(usual + floor), powers.shape)
    lead = np.quantile(logs, 0.5, axis=1, weights=weights, method="inverted_cdf")
    oddness = np.average(np.abs(logs - lead[:, None]), axis=1, weights=weights)
    return [frames[at] for at in np.argsort(oddness / 2 - lead, kind="stable")]
