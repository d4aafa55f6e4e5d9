"""The blind solver, coarse to fine: first the kernels are found, then they are refined through the sensor."""

import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...errors import RestorationWarning
from ...model.forward import ForwardModel
from ...motion.luminance import Luminance
from ...operators import Shake
from .alignment import focal_length
from .level import Level, Stage
from .single_check import looks_sharp, shows_its_shake

COARSEST_SIDE = 40  # pixels across the picture at the first level, where a shake of a tenth of it is still small
RATIO = 2**0.5
SEARCH_BUDGET = 90_000  # latent pixels; the search only has to find the path, and the refinement measures it
SEARCH_ITERATIONS = 8
SINGLE_ITERATIONS = 15
SPREAD = 3.0
SINGLE_SPREADS = (1.3, 0.4)  # the second is for fine textures, in which the first lets the kernel run away
# Many frames that are blurred alike can outvote a sharp one, and pass their blur off as the scene. Then the search is
# repeated with the sharp ones leading. Where frames are blurred differently, that would cost 2 dB.
CROWD = 8
OUTVOTED = 1.4  # the `neglect` that shows it; about 1 in sound fits
LUCKY = 0.3  # a frame with this share of the usual shake leads the refinement
SINGLE_FAILED = "no shake was found that the lone frame bears out, so it is restored without deblurring"

FINAL_BUDGET = 260_000
FINAL_ITERATIONS = 12
FINAL_CAUTION = 0.3  # used from the start, so low a λ lets a halo grow around every kernel
FINEST_NODE = 0.5  # input pixels; a path is thinner than a pixel
MANY_POSES = 100  # a longer or broader path has a coarser lattice, which bounds the w step's time

# Extents in input pixels below which a shake is taken for none.
STILL = 0.25
FAINT = 0.1  # in one frame among shaken ones
CHANCE_EXTENT = 12.0  # over a frame's side: what more a fit to so few pixels finds by chance
SINGLE_STILL = 2.2  # a cartoon finds up to about this much blur in any photograph
ALIKE_STILL = 3.0  # the prior finds the same blur in every frame of a soft scene; a hand never repeats itself
ALIKE = 0.1


def search(luminance: Luminance, model: ForwardModel, reach: float, advance: Callable[[float], None]) -> ForwardModel:
    """Find each frame's shake, of at most `reach` input pixels, and its motion, down to the frames' own resolution."""
    if len(model.used) > 1:
        # The z‖h‖² term keeps kernels from shrinking to a point, but adds a blur common to all, which rings. The more
        # frames there are, the more they keep each other from it. The refinement does without the term.
        stage = Stage(1, SEARCH_BUDGET, SEARCH_ITERATIONS, spread=SPREAD / (1.3 + len(model.used) ** 2))
        found, neglect = _descend(luminance, model, stage, reach, advance)
        if len(model.used) >= CROWD and reach and neglect > OUTVOTED:
            return _descend(luminance, model, replace(stage, led=True), reach, lambda share: None)[0]
        return found
    if not reach or looks_sharp(luminance, model):
        return model
    for spread in SINGLE_SPREADS:
        found, _ = _descend(luminance, model, Stage(1, FINAL_BUDGET, SINGLE_ITERATIONS, spread=spread), reach, advance)
        if found.shake_extents.max() < SINGLE_STILL:
            return model
        if shows_its_shake(luminance, found):
            return found
    warnings.warn(SINGLE_FAILED, RestorationWarning, stacklevel=4)
    return model


def _descend(
    luminance: Luminance, model: ForwardModel, stage: Stage, reach: float, advance: Callable[[float], None]
) -> tuple[ForwardModel, float]:
    """Run the stage at every level of the pyramid. Also returns the levels' usual `neglect`."""
    lone, neglects = len(model.used) == 1, []
    total = remaining = 1 + max(0, round(np.log(np.sqrt(np.prod(model.size)) / COARSEST_SIDE) / np.log(RATIO)))
    last = int(model.scale == 1 and not lone and total > 2)  # `refine` then works at the frames' own resolution
    while remaining > last:
        pixel = RATIO ** (remaining - 1)
        level = Level(luminance, model, replace(stage, pixel=pixel)).run(reach)
        model = level.model()
        neglects.append(level.neglect())
        # Until some blur shows there is nothing to lose by a longer stride.
        stride = 2 if remaining > 2 + last and not lone and model.shake_extents.max() < STILL * pixel else 1
        remaining -= stride
        advance(stride / (total - last))
    return model, float(np.median(neglects))


def refine(luminance: Luminance, model: ForwardModel, reach: float) -> ForwardModel:
    """Fit finer poses and the last of the motion. Above scale 1, x is twice as fine as the frames, and is sampled."""
    if len(model.used) == 1:
        return model
    if not np.isfinite(model.camera.focal_length):
        model = replace(model, camera=replace(model.camera, focal_length=focal_length(model)))
    model = _without_faint_shakes(model)
    pixel = finest_pixel(model)
    poses = np.mean([len(model.frames[index].shake.weights) for index in model.used])
    node = min(1.0, FINEST_NODE * max(1, poses / MANY_POSES) ** 0.5)
    extents = model.shake_extents[model.used]
    led = bool(len(extents) >= CROWD and extents.min() < LUCKY * np.median(extents) - STILL)
    stage = Stage(pixel, FINAL_BUDGET, FINAL_ITERATIONS, node / pixel, FINAL_CAUTION, led=led)
    return _without_faint_shakes(Level(luminance, model, stage).run(reach if model.reach else 0).model())


def finest_pixel(model: ForwardModel) -> float:
    return 0.5 if model.scale > 1 else 1.0


def _without_faint_shakes(model: ForwardModel) -> ForwardModel:
    doubt = CHANCE_EXTENT / np.sqrt(np.prod(model.size))
    if model.shake_extents.max() < (ALIKE_STILL if _shakes_alike(model) else STILL + doubt):
        return model.at_rest()
    frames = (
        replace(frame, shake=Shake()) if extent < FAINT else frame
        for frame, extent in zip(model.frames, model.shake_extents, strict=True)
    )
    return replace(model, frames=tuple(frames))


def _shakes_alike(model: ForwardModel) -> bool:
    """Whether all kernels have about the same second moments."""
    shakes = [model.frames[index].shake for index in model.used]
    moments = np.array([(shake.weights * shake.poses[:, :2].T) @ shake.poses[:, :2] for shake in shakes])
    return bool(np.abs(moments - moments.mean(axis=0)).max() <= ALIKE * np.trace(moments.mean(axis=0)))
