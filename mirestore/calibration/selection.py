"""The last of the fit, on validation patches: the shakes are judged; noise, smoothing and the lens are set."""

from dataclasses import replace

import numpy as np

from ..model.forward import ForwardModel
from ..motion.luminance import Luminance
from . import rule
from .lens import estimate_lens
from .noise import scaled, with_residual_noise
from .validation import false_detail, held_out_misfits, validation_patches, validation_regions

SLIGHTEST_EXTENT = 0.25  # input pixels; the frames of a steady burst are fitted about so much
SMOOTHING = 0.75  # the prior's weight for white noise in several frames
KERNEL_SMOOTHING = 3.0  # times that at most, for the errors of kernels. A single image's was fitted to this very noise.
# Cameras that demosaick, sharpen and compress draw detail that no other frame bears out. From this much of it, the
# prior's weight doubles with each further part, and no lens is undone.
FALSE_DETAIL = 0.005
MOST_FROM_MOTION = 3  # such parts, in a moving scene; trust deals with the rest
CAMERA_NOISE = 0.006  # of the range. Such cameras leave at least this much noise; without it, the misfit is motion's.


def calibrated(
    luminance: Luminance, model: ForwardModel, fixed: frozenset[str], initial: ForwardModel | None
) -> tuple[ForwardModel, float]:
    """The finished model, and the `rule.gain` of its shakes, which are dropped if that is too little.

    What is `fixed` stays as it is, and fixed noise is that of the `initial` model.
    """
    burst, regions, rough = luminance.burst, validation_regions(luminance, model), model
    several, worth = len(model.used) > 1, np.inf
    # Noise that the pairs showed beyond the rough estimate may be white or not. Less than that estimate has to be.
    white = min(model.coherence, model.coherence**0.5)
    model = replace(
        model, frames=tuple(scaled(frame, white) for frame in model.frames), smoothing=SMOOTHING, aliasing=1.0
    )
    if "blur" not in fixed and model.shake_extents.max() < SLIGHTEST_EXTENT:
        model, worth = model.at_rest(), 0.0 if model.reach else np.inf
    patches = validation_patches(burst, model, regions)
    if model.reach and several and "blur" not in fixed:
        at_rest = validation_patches(burst, model.at_rest(), regions)
        if (worth := rule.gain(*held_out_misfits(at_rest, patches))) <= rule.LEAST_GAIN:
            model, patches = model.at_rest(), at_rest

    if several or model.reach:
        model = with_residual_noise(model, patches, rough)
    if initial is not None and "noise" in fixed:
        pairs = zip(model.frames, initial.frames, strict=True)
        frames = tuple(replace(frame, shot=given.shot, read=given.read, noise=given.noise) for frame, given in pairs)
        model = replace(model, frames=frames, coherence=initial.coherence)
    false = false_detail(model, patches) if several else 0.0
    noise = np.median(model.noise[model.used]) / (model.response.white - model.response.black)
    processing = false / FALSE_DETAIL * min(1, noise / CAMERA_NOISE) ** 4
    # Behind a shake, little fine detail is left to measure aliasing on, and the kernels' own errors act like it.
    aliasing = min(max(4 * false, 0.6 * (several and model.reach > 0)), 1.0) if model.scale == 1 else 0.0
    model = replace(model, aliasing=aliasing, smoothing=_smoothing(model, processing))
    if model.may_disagree and model.scale > 1 and model.reference in model.used and "noise" not in fixed:
        # The false detail is then mostly motion's, and the reference has none of that.
        own = scaled(model.frames[model.reference], 1 / min(1 + processing, MOST_FROM_MOTION))
        model = model.with_frames({model.reference: own})
    if "lens" not in fixed:
        belief = 1 / (1 + (processing / 8) ** 4)
        model = replace(model, lens=estimate_lens([each.scene for each in patches], model, belief))
    return model, worth


def _smoothing(model: ForwardModel, processing: float) -> float:
    """The prior's weight grows with whatever makes noise look like detail."""
    weight = SMOOTHING * min(model.coherence, 3) ** 0.5
    if model.cfa is not None:  # two colours in three are missing, and a kernel's errors make up for them
        return (3 if model.reach else 2.2) * weight
    if model.reach and model.scale == 1:
        return weight * float(np.clip(model.coherence / 1.7 if len(model.used) > 1 else np.inf, 1, KERNEL_SMOOTHING))
    return weight * (min(1 + processing, MOST_FROM_MOTION if model.may_disagree else 15) if model.scale > 1 else 1)
