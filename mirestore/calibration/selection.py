"""The last of the fit, by quick restorations: a check of the shakes, then noise, the prior's weight and the lens."""

import warnings
from dataclasses import replace

import numpy as np

from ..errors import RestorationWarning
from ..model.forward import ForwardModel
from ..motion.flow import with_flow_and_masks
from ..motion.luminance import Luminance
from ..solvers.nonblind.aliasing import may_alias
from .lens import estimate_lens
from .noise import MOST_ALIASING, coherence, explained_detail, residual_aliasing, with_residual_noise, with_rough_noise
from .validation import Probe, held_out_error, probe, probe_regions

WORTHWHILE = 0.9  # shakes have to cut the held-out error to this share of what frames at rest leave
NOTABLE_EXTENT = 1.5  # input pixels; dropping a smaller shake is no news
SHAKE_FAILED = "the estimated shake does not predict held-out samples, so the frames are merged without deblurring"

WHITE_SMOOTHING = 0.65  # the prior's weight for white noise; it grows with the noise's coherence, up to a point
MOSAIC_SMOOTHING = 1.6  # two colours in three are missing, and noise passes for them
MOST_COHERENCE = 3.0
# A camera that demosaicks, sharpens and compresses draws the same false detail in every frame, which flatters a
# detailed estimate even on held-out samples. For such frames it has to win clearly, or a plain merge is taken.
PROCESSED = 1.6  # the coherence that marks them
NO_DETAIL, TRUE_DETAIL = 0.2, 2.6  # `explained_detail` is 0.5 to 2 in such frames, and about 10 in aliased ones
PLAIN_SMOOTHING = 24.0
FLATTERY = 1.12
PROCESSED_NOISE = 0.0055  # of the range; fainter residuals may be the model's own errors, which flatter nothing
DETAIL_DOUBTED = "the frames' finest detail seems to be the camera's processing, so they are merged smoothly"


def calibrated(luminance: Luminance, model: ForwardModel, lens: np.ndarray | None) -> ForwardModel:
    """The finished model. `lens` is the kernel if it is known."""
    burst, regions = luminance.burst, probe_regions(luminance, model)
    aliasing = MOST_ALIASING * any(may_alias(model, index) for index in model.used)
    model = replace(model, smoothing=WHITE_SMOOTHING, aliasing=aliasing, lens=model.lens if lens is None else lens)
    model = with_rough_noise(burst, model)
    probes = probe(burst, model, regions)
    checkable = model.reach and len(model.used) > 1
    if checkable and held_out_error(probes) > WORTHWHILE * held_out_error(probe(burst, model.at_rest(), regions)):
        if np.median(model.shake_extents[model.used]) > NOTABLE_EXTENT:
            warnings.warn(SHAKE_FAILED, RestorationWarning, stacklevel=4)
        model = with_flow_and_masks(luminance, model.at_rest())  # they were found through the false shakes
        probes = probe(burst, model, regions)

    smoothing = WHITE_SMOOTHING if model.cfa is None else MOSAIC_SMOOTHING
    smoothing *= min(coherence(probes), MOST_COHERENCE) ** 0.5
    model = replace(with_residual_noise(model, probes), smoothing=smoothing)
    model = replace(model, aliasing=residual_aliasing(model, probes))
    if model.scale > 1 and len(model.used) > 1 and _seems_processed(model, probes):
        plain = replace(model, smoothing=PLAIN_SMOOTHING)
        detailed_error, plain_error = (held_out_error(probe(burst, each, regions)) for each in (model, plain))
        noisy = np.median(model.noise[model.used]) > PROCESSED_NOISE * (model.response.white - model.response.black)
        if plain_error < (FLATTERY if noisy else 1) * detailed_error:
            if plain_error > detailed_error:
                warnings.warn(DETAIL_DOUBTED, RestorationWarning, stacklevel=4)
            return plain
    return model if lens is not None else replace(model, lens=estimate_lens([each.scene for each in probes], model))


def _seems_processed(model: ForwardModel, probes: list[Probe]) -> bool:
    moving = sum(frame.flow is not None for frame in model.frames) > len(model.used) / 2  # flow's errors are alike too
    return not moving and coherence(probes) > PROCESSED and NO_DETAIL < explained_detail(probes) < TRUE_DETAIL
