"""Whether a lone frame was shaken at all. Nothing can be held out of one frame, so its own statistics have to tell."""

from dataclasses import replace

import numpy as np

from ...model.forward import ForwardModel
from ...motion.luminance import Luminance, filled
from ...motion.sharpness import edge_variances, kernel_presence
from ...motion.texture import textured_squares

SIDE, SQUARES = 256, 4
SHARP_VARIANCE = 0.33  # a frame with edges this narrow in most directions was not shaken
PRESENT = (0.5, 1.5)  # more than that is a kernel that ran away to explain the scene's own texture


def looks_sharp(luminance: Luminance, model: ForwardModel) -> bool:
    """Whether the frame's edges leave no room for a shake."""
    variances = edge_variances(_squares(luminance, model, SIDE)[0])
    return variances is not None and np.median(variances) < SHARP_VARIANCE


def shows_its_shake(luminance: Luminance, model: ForwardModel) -> bool:
    """Whether the shake has left its mark on the frame's spectrum."""
    shaken, (pictures, centres) = model.select(model.used), _squares(luminance, model, max(SIDE, int(4 * model.reach)))
    kernels = (replace(shaken, scale=1).kernel(0, tuple(centre)) for centre in centres)
    return bool(PRESENT[0] < np.mean(list(map(kernel_presence, pictures, kernels))) < PRESENT[1])


def _squares(luminance: Luminance, model: ForwardModel, side: int) -> tuple[list[np.ndarray], np.ndarray]:
    """A few textured squares at full resolution, and their centres."""
    (frame,), side = model.used, min(side, *luminance.size)
    corners = luminance.snapped(textured_squares(luminance, model, side, SQUARES), 1)
    return [filled(luminance.patch(frame, corner, side, 1)[..., 0]) for corner in corners], corners + side / 2
