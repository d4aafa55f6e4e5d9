"""How a frame's light differs from the reference's: by a gain and an offset, or by a gain that varies smoothly too."""

from typing import NamedTuple

import cv2
import numpy as np

from ...model.frame import CoarseMap
from ...motion.fields import Misfit
from ...motion.pair import Pair
from ...operators.filters import block_means, smooth
from ..evidence import USUAL_GAIN, belief, held_out_gain

CELL = 4  # pixels that are averaged first; the field has a node for every two cells
EDGE_ERROR = 0.02  # of a cell's own variance: edges that are out of place must not pass for a change of light
# Relative to what a usual block says of its own gain. A stiff field is tried, which fits no misalignment.
DOUBTFUL_SHAKE = 4.0  # pixels, at which the flaws of the kernels double the gain that shading needs
TRIAL_SMOOTHNESS, SHADING_SMOOTHNESS = 1.0, 0.08


class Lighting(NamedTuple):
    """The frame's light is gain × shading × the reference's + offset."""

    gain: float
    offset: float
    shading: CoarseMap | None


def lighting_of(pair: Pair, shaded: bool = True) -> Lighting:
    """The lighting, and if it may be `shaded`, with shading as far as that earns its place."""
    ours, theirs, squares, known = (
        block_means(each * pair.known, CELL) for each in (pair.ours, pair.theirs, pair.theirs**2, 1)
    )
    whole = known > 0.99
    if whole.sum() < CELL**2:
        return Lighting(1.0, 0.0, None)
    variance = block_means(pair.variance, CELL)
    precision = whole / (variance + EDGE_ERROR * (squares - theirs**2).clip(0) + 1e-30)

    def robust(residual: np.ndarray) -> np.ndarray:
        misfit = smooth(precision * residual**2, 1)
        return precision / (1 + misfit / (2 * float(np.median(misfit[whole])) + 1e-9))

    gain, offset = 1.0, 0.0
    for _ in range(3):
        # The ratio of the contrasts, which noise does not bias. Where the light is too even to tell, it leans to 1.
        weights = robust(ours - gain * theirs - offset)
        mean_ours, mean_theirs = (float(np.average(each, weights=weights)) for each in (ours, theirs))
        even = (0.1 * mean_theirs) ** 2 + np.average(variance, weights=weights) + 1e-30
        spreads = [
            np.average((each - mean) ** 2, weights=weights) + even
            for each, mean in ((ours, mean_ours), (theirs, mean_theirs))
        ]
        gain = float(np.sqrt(spreads[0] / spreads[1]).clip(0.5, 2))
        offset = mean_ours - gain * mean_theirs

    if not shaded:
        return Lighting(gain, offset, None)
    lit, field = gain * theirs, np.zeros((*block_means(ours, 2).shape, 2), np.float32)
    for turn in range(3):
        residual = ours - offset - lit * (1 + cv2.resize(field[..., 0], None, fx=2, fy=2)[: len(ours), : ours.shape[1]])
        misfit = Misfit.of(field, np.array([lit, 0 * lit]), residual, robust(residual), 2)
        usual, fitted = misfit.moments[0].mean() + 1e-20, misfit.halves()
        if turn == 0:
            judged = (
                misfit(each)[~fitted] + CELL**-2
                for each in (field, misfit.best(TRIAL_SMOOTHNESS * usual, np.inf, fitted))
            )
            if not (share := belief(held_out_gain(*judged), USUAL_GAIN * (1 + (pair.extent / DOUBTFUL_SHAKE) ** 2))):
                return Lighting(gain, offset, None)
        field = misfit.best(SHADING_SMOOTHNESS * usual, np.inf)
    return Lighting(gain, offset, CoarseMap((1 + share * field[..., 0]).clip(0.5, 2), 2 * CELL))
