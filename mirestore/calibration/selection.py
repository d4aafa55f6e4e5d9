"""The last of the fit, by quick restorations: the shakes are judged, then noise, the prior's weight and the lens set."""

import warnings
from dataclasses import replace

import numpy as np

from ..errors import RestorationWarning
from ..model.forward import ForwardModel
from ..motion.luminance import Luminance
from . import rule
from .lens import estimate_lens
from .noise import coherence, false_detail, plausible, scaled, typical_variance, with_residual_noise
from .validation import held_out_misfits, validation_patches, validation_regions

SHAKE_FAILED = "the estimated shake does not predict held-out samples, so the frames are merged without deblurring"
WHITE_SMOOTHING = 0.75  # the prior's weight for white noise
MOSAIC_SMOOTHING = 1.6  # two colours in three are missing, and noise passes for them
MOST_COHERENCE = 3.0
SMOOTH_POWER, CO_ROOM, FALSE_SMOOTHING, MOST_SMOOTHING, ALIASING_MARGIN = 0.5, 1.5, 100.0, 3.0, 4.0


def calibrated(
    luminance: Luminance, model: ForwardModel, fixed: frozenset[str], initial: ForwardModel | None
) -> ForwardModel:
    """The finished model. What is `fixed` stays as it is, and fixed noise is that of the `initial` model."""
    burst, regions, rough = luminance.burst, validation_regions(luminance, model), model
    # What the pairs showed beyond the rough noise may be white or not. Less than it has to be.
    white = min(model.coherence, model.coherence**0.5)
    frames = tuple(scaled(frame, white) for frame in model.frames)
    model = replace(model, frames=frames, coherence=model.coherence / white, smoothing=WHITE_SMOOTHING, aliasing=1.0)
    patches = validation_patches(burst, model, regions)
    if model.reach and len(model.used) > 1 and "blur" not in fixed:
        at_rest = validation_patches(burst, model.at_rest(), regions)
        if not rule.earns_its_place(held_out_misfits(at_rest), held_out_misfits(patches), "shake"):
            if np.median(model.shake_extents[model.used]) > 1.5:  # dropping a slighter one is no news
                warnings.warn(SHAKE_FAILED, RestorationWarning, stacklevel=5)
            model, patches = model.at_rest(), at_rest

    model = with_residual_noise(model, patches)
    room = {
        index: plausible(rough, rough.frames[index])
        * typical_variance(rough, rough.frames[index])
        / typical_variance(model, model.frames[index])
        for index in model.used
    }
    if len(model.used) > 1 and not model.has_moving_scene:
        room = dict.fromkeys(room, np.inf)
    model = model.with_frames({index: scaled(model.frames[index], min(1, each)) for index, each in room.items()})
    false = false_detail(model, patches)
    processed = false * min(1, np.median(model.noise[model.used]) / (0.006 * (model.response.white - model.response.black))) ** 4
    rule.LOG.append(("false", false))
    model = replace(
        model,
        coherence=min(coherence(model, patches), max(1, CO_ROOM * np.median(list(room.values())))),
        aliasing=min(max(ALIASING_MARGIN * false, 0.6 * (model.reach > 0 and len(model.used) > 1)), 1.0) * (model.scale == 1),
    )
    smoothing = (WHITE_SMOOTHING if model.cfa is None else MOSAIC_SMOOTHING) * min(
        model.coherence, MOST_COHERENCE
    ) ** SMOOTH_POWER
    if model.scale > 1 and model.cfa is None:
        smoothing *= min(1 + FALSE_SMOOTHING * processed, MOST_SMOOTHING)
    model = replace(model, smoothing=smoothing)
    if initial is not None and "noise" in fixed:
        pairs = zip(model.frames, initial.frames, strict=True)
        frames = tuple(replace(frame, shot=given.shot, read=given.read, noise=given.noise) for frame, given in pairs)
        model = replace(model, frames=frames, coherence=initial.coherence)
    return (
        model if "lens" in fixed else replace(model, lens=estimate_lens([each.scene for each in patches], model, processed))
    )
