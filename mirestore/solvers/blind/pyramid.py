"""The blind solver, coarse to fine: first the kernels are found, then they are refined through the sensor."""

from dataclasses import replace

import numpy as np

from ..._runtime.progress import Advance
from ...model.forward import ForwardModel
from ...motion.luminance import Luminance
from ...motion.registration import FINEST_SIDE
from .alignment import focal_length
from .level import CYCLE, Level
from .problem import FreeParameters, Stage

COARSEST_SIDE = 40  # pixels across the picture at the first level, where a shake of a tenth of it is still small
RATIO = 2**0.5
SEARCH = Stage(pixel=1, budget=90_000, iterations=8)  # it only has to find the path, and the refinement measures it
# Used from the start, so low a λ would let a halo grow around every kernel.
REFINEMENT = Stage(pixel=1, budget=260_000, iterations=7, lambda_scale=0.3, variance_weight=0.12)
THINNING = 0.8  # kernels that were fitted before the flow are wider by the misalignment that it took away
MANY_POSES = 100  # a longer or broader path has a coarser lattice, which bounds the w step's time


def search(
    luminance: Luminance, model: ForwardModel, free: FreeParameters, advance: Advance, coarsest: float | None = None
) -> ForwardModel:
    """Find each frame's shake and motion, from pixels `coarsest` wide down to just above those of `refine`."""
    stage = search_stage(model)
    if not free.longest_shift:  # the first alignment has done the coarse levels
        return descend(
            luminance,
            model,
            replace(stage, iterations=CYCLE),
            free,
            advance,
            np.sqrt(np.prod(model.size)) / FINEST_SIDE,
            2,
        )
    if free.anchor is not None:  # x does not give way, so the kernels have all the way to go
        stage = replace(stage, iterations=stage.iterations * 3 // 2)
    return descend(luminance, model, stage, free, advance, coarsest, RATIO if model.scale == 1 else 1)


def descend(
    luminance: Luminance,
    model: ForwardModel,
    stage: Stage,
    free: FreeParameters,
    advance: Advance,
    coarsest: float | None = None,
    finest: float = 1,
) -> ForwardModel:
    """Run the stage at each level of the pyramid, between two widths of its pixels."""
    coarsest = coarsest or max(finest, np.sqrt(np.prod(model.size)) / COARSEST_SIDE)
    step, last = (round(np.log(pixel) / np.log(RATIO)) for pixel in (coarsest, finest))
    count = step - last + 1
    while step >= last:
        model = Level(luminance, model, replace(stage, pixel=RATIO**step), free).run().model()
        # Until some blur shows there is nothing to lose by a longer stride.
        stride = 2 if step > last + 1 and len(model.used) > 1 and model.shake_extents.max() < RATIO**step / 4 else 1
        step -= stride
        advance(stride / count)
    return model


def refine(luminance: Luminance, model: ForwardModel, free: FreeParameters) -> ForwardModel:
    """Fit finer poses, and the last of the motion. It is run before the masks and the flow are known, and after."""
    if free.longest_shift and not np.isfinite(model.camera.focal_length):
        model = replace(model, camera=replace(model.camera, focal_length=focal_length(model)))
    stage = final_stage(model)
    if model.has_moving_scene and model.scale == 1 and free.zones == (1, 1):
        stage = replace(stage, variance_weight=stage.variance_weight - THINNING)
    return Level(luminance, model, stage, free).run().model()


def search_stage(model: ForwardModel) -> Stage:
    """The z‖h‖² term keeps kernels from shrinking to a point, but adds a blur common to all, which rings.

    The more frames there are, the more they keep each other from it. The refinement keeps little of the term.
    """
    return replace(SEARCH, variance_weight=3 / (1.3 + len(model.used) ** 2))


def final_stage(model: ForwardModel) -> Stage:
    """Above scale 1, x is twice as fine as the frames. A path is thinner than a pixel, and so are the nodes."""
    pixel, shakes = 0.5 if model.scale > 1 else 1.0, [model.frames[index].shake for index in model.used]
    refined = bool(model.history) and model.history[-1].pixel <= 1  # the poses then lie twice as close
    poses = np.mean([len(shake.weights) / len(shake.zones) for shake in shakes]) / (1 + 3 * refined)
    return replace(REFINEMENT, pixel=pixel, node=min(1.0, 0.5 * max(1, poses / MANY_POSES) ** 0.5) / pixel)
