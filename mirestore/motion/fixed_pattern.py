"""Alignment behind what is fixed to the sensor. Dust, hot pixels and captions all say that nothing has moved.

They are what the unaligned frames have in common, so the frames are matched once more without that. Whatever then
moves alike over most of the picture is the scene. A thing that crosses a still scene does not.
"""

import cv2
import numpy as np

from .._runtime.threads import parallel_map
from ..operators.filters import smooth
from ..operators.warp import project, rescaling
from .luminance import Luminance, filled
from .registration import FINEST_SIDE, refined, resample, searched

MOST_FRAMES = 12  # whose median is the pattern
PERSISTENT = 0.3  # the share of the detail that has to stay put for it to capture an alignment
CELLS = 4  # along each side; more than half of them have to show the motion
SURE = 1.5  # standard errors, in one cell


def behind_fixed_pattern(luminance: Luminance, motions: dict[int, np.ndarray], reference: int) -> dict[int, np.ndarray]:
    """The frames' motions: those given, or those of a scene that moves behind a pattern which they followed."""
    step = max(1, round(np.sqrt(luminance.overviews[reference].size) / FINEST_SIDE))
    to_frame = rescaling(step * luminance.reduction)

    def detail(index: int) -> np.ndarray:
        root = np.sqrt(filled(luminance.reduced(index, step)).clip(0))
        from_reference = np.linalg.inv(motions[index] @ to_frame) @ to_frame
        return resample(smooth(root, 1.0) - smooth(root, 8.0), from_reference, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)

    middle = np.array(luminance.size) / 2
    stuck = [
        index for index, motion in motions.items() if np.abs(project(motion, middle) - middle).max() < to_frame[0, 0]
    ]
    if len(stuck) < 3:
        return motions
    some = stuck[:: -(-len(stuck) // MOST_FRAMES)]
    details = np.array(parallel_map(detail, some))
    pattern = np.sort(details, axis=0)[[(len(some) - 1) // 2, len(some) // 2]].mean(axis=0)
    if np.mean(pattern**2) < PERSISTENT * np.mean(details**2):
        return motions
    fixed = detail(reference) - pattern
    unit = float(fixed.std()) + 1e-12

    def rematched(index: int) -> tuple[np.ndarray, bool]:
        moving = (detail(index) - pattern) / unit
        found = searched(moving, fixed / unit, [0.0])
        if not found[:2, 2].any():
            return motions[index], False
        found = refined(moving, fixed / unit, found, cv2.MOTION_EUCLIDEAN)[0]
        new, old = (_significance(moving, resample(fixed / unit, each)) for each in (found, np.eye(3)))
        # Taking the pattern away makes still frames oppose each other, and that has side lobes.
        return to_frame @ found @ np.linalg.inv(to_frame) @ motions[index], np.median(
            new - np.maximum(old, -old / 2)
        ) > SURE

    # The frames that moved furthest tell best, and in a drift those are the last.
    witnesses = [index for index in some if index != reference]
    if sum(moved for _, moved in parallel_map(rematched, [*witnesses[:2], *witnesses[2:][-2:]])) < 2:
        return motions
    others = [index for index in stuck if index != reference]
    return motions | {index: found[0] for index, found in zip(others, parallel_map(rematched, others), strict=True)}


def _significance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The correlation in each cell, in standard errors of that of noise as smooth as the detail."""
    second = np.nan_to_num(second)
    both, ours, theirs = (
        cv2.resize(product, (CELLS, CELLS), interpolation=cv2.INTER_AREA)
        for product in (first * second, first * first, second * second)
    )
    return both / np.sqrt(ours * theirs + 1e-12) * np.sqrt(first.size / CELLS**2 / (2 * np.pi))
