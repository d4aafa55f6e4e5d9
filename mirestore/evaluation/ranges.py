"""Whether a result is on the range of its truth or its frames. One on 0..255 or −1..1 gets an error, not a score."""

import numpy as np

from ..burst import Burst
from ..enlarging import enlarged
from ..errors import InputError
from .alignment import coarse

TRUTH_FACTOR = 3  # a poor result's level stays within this, and 14 bits that are taken for 16 do not
FRAME_FACTOR = 16  # blur, clipping and noise below black can take a frame's own level far from the scene's
# Ringing does not take so many of a picture's local means below black by this share of its brightest.
RARE_SHARE, UNDERSHOOT = 0.02, 0.2


def check_against_truth(image: np.ndarray, truth: np.ndarray) -> None:
    """Raise `InputError` if a result is on another range than its truth."""
    _check(image, truth, TRUTH_FACTOR, "the truth's")


def check_against_frame(image: np.ndarray, burst: Burst, index: int = 0) -> None:
    """Raise `InputError` if a result is on another range than its reference frame."""
    _check(image, enlarged(burst, index, len(image) // burst.size[0]), FRAME_FACTOR, "the frames'")


def _check(image: np.ndarray, other: np.ndarray, factor: float, owner: str) -> None:
    unclipped = other < other.max()  # a result may rightly be far brighter where the other is clipped
    ours, theirs = (coarse(each.astype(float) * unclipped) for each in (image, other))
    if not (ours.any() and theirs.any()):  # black is on any range
        return
    # Sharpening points of light changes one of these measures, and other units change both.
    ratios = [np.linalg.norm(ours.ravel(), power) / np.linalg.norm(theirs.ravel(), power) for power in (1, 2)]
    too_low = np.quantile(ours, RARE_SHARE) < min(0, theirs.min()) - UNDERSHOOT * np.abs(other).max()
    if too_low or min(ratios) > factor or max(ratios) < 1 / factor:
        raise InputError(
            f"its values, {image.min():.3g} to {image.max():.3g}, are on another range than {owner}, "
            f"{other.min():.3g} to {other.max():.3g}"
        )
