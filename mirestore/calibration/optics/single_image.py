"""The shake of a single image. Nothing can be held out of one frame, so its own edges and spectrum have to judge it."""

import warnings
from dataclasses import replace

import numpy as np

from ..._runtime.progress import Advance
from ...errors import RestorationWarning
from ...model.forward import ForwardModel
from ...motion.luminance import Luminance, filled
from ...motion.texture import textured_squares
from ...solvers.blind import pyramid
from ...solvers.blind.problem import FreeParameters
from .sharpness import edge_variances, kernel_presence, phase_gain

SHARP_VARIANCE = 0.33  # a frame with edges this narrow was not shaken across them
VARIANCE_WEIGHTS = (1.0, 0.35)  # the second is for fine textures, in which the first lets the kernel run away
PRESENCE = 0.75, 1.5  # true kernels show 0.9 to 1.5 of their ripple; those that explain texture, less or more
LEAST_EXTENT = 2.2  # input pixels; a cartoon finds up to about this much blur in any photograph


def single_image_shake(
    luminance: Luminance, model: ForwardModel, free: FreeParameters, advance: Advance
) -> ForwardModel:
    """The model with the shake of its one used frame, if the frame bears one out."""
    variances = edge_variances(_squares(luminance, model)[0])
    blank = luminance.variance(model.used[0]) <= model.variance(model.used[0], np.array(model.brightness))
    if blank or not free.longest_shift or (variances is not None and np.median(variances) < SHARP_VARIANCE):
        return model
    if (found := _searched(luminance, model, free, advance)) is None:
        message = "no shake was found that the lone frame bears out, so it is restored without deblurring"
        warnings.warn(message, RestorationWarning, stacklevel=6)
    return found or model


def common_shake(luminance: Luminance, model: ForwardModel, free: FreeParameters) -> ForwardModel | None:
    """The model with a blur that all frames share, as in a steady pan, if the reference bears one out.

    Frames cannot show each other such a blur. It is sought where edges are soft in one direction alone.
    """
    assert model.reference is not None
    alone = _alone(model, model.reference)
    variances = edge_variances(_squares(luminance, alone)[0])
    if variances is None or np.ptp(variances) < 2 * SHARP_VARIANCE:
        return None
    found = _searched(luminance, alone, free, lambda share: None)
    if found is None or not found.reach:
        return None
    shake = found.frames[found.used[0]].shake
    return model.with_frames({index: replace(model.frames[index], shake=shake) for index in model.used})


def _alone(model: ForwardModel, index: int) -> ForwardModel:
    frames = tuple(replace(frame, used=at == index) for at, frame in enumerate(model.frames))
    return replace(model, frames=frames, reference=index)


def _evidence(luminance: Luminance, model: ForwardModel) -> np.ndarray:
    """The `kernel_presence` and the `phase_gain` of the one used frame's shake."""
    pictures, centres = _squares(luminance, model)
    kernels = [replace(model, scale=1).kernel(model.used[0], tuple(centre)) for centre in centres]
    return np.mean([list(map(judge, pictures, kernels)) for judge in (kernel_presence, phase_gain)], axis=1)


def _searched(luminance: Luminance, model: ForwardModel, free: FreeParameters, advance: Advance) -> ForwardModel | None:
    """The model with its shake, or at rest if that is slight; None if no shake has left its mark on the spectrum."""
    for weight in VARIANCE_WEIGHTS:
        stage = replace(pyramid.REFINEMENT, iterations=12, lambda_scale=1.0, variance_weight=weight)
        found = pyramid.descend(luminance, model, stage, free, advance)
        if found.shake_extents.max() < LEAST_EXTENT:
            return model
        presence, gain = _evidence(luminance, found)
        if PRESENCE[0] < presence < PRESENCE[1] and gain > 0:
            return found
    return None


def _squares(luminance: Luminance, model: ForwardModel) -> tuple[list[np.ndarray], np.ndarray]:
    """A few textured squares at full resolution, and their centres."""
    (frame,), side = model.used, min(max(256, int(4 * model.reach)), *luminance.size)
    corners = luminance.snapped(textured_squares(luminance, model, side, 4), 1)
    return [filled(luminance.patch(frame, corner, side, 1)[..., 0]) for corner in corners], corners + side / 2
