"""The blind solver, coarse to fine: first the kernels are found, then they are refined through the sensor."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...model.forward import ForwardModel
from ...motion.luminance import Luminance
from ...motion.registration import FINEST_SIDE
from .alignment import focal_length
from .level import Freedom, Level, Stage

COARSEST_SIDE = 40  # pixels across the picture at the first level, where a shake of a tenth of it is still small
ZONE_NODE = 0.5
LEAST_SPREAD = 0.0
RATIO = 2**0.5
SEARCH_BUDGET = 90_000  # latent pixels; the search only has to find the path, and the refinement measures it
SEARCH_ITERATIONS = 8
SPREAD = 3.0
FINAL_BUDGET = 260_000
FINAL_ITERATIONS = 12
FINAL_CAUTION = 0.3  # used from the start, so low a λ lets a halo grow around every kernel
FINEST_NODE = 0.5  # input pixels; a path is thinner than a pixel
MANY_POSES = 100  # a longer or broader path has a coarser lattice, which bounds the w step's time
SEARCH_CAUTION = 1.0


def search(
    luminance: Luminance,
    model: ForwardModel,
    freedom: Freedom,
    advance: Callable[[float], None],
    coarsest: float | None = None,
) -> ForwardModel:
    """Find each frame's shake and motion, down to about the frames' own resolution."""
    # The z‖h‖² term keeps kernels from shrinking to a point, but adds a blur common to all, which rings. The more
    # frames there are, the more they keep each other from it. The refinement does without the term.
    stage = Stage(
        1, SEARCH_BUDGET, SEARCH_ITERATIONS, caution=SEARCH_CAUTION, spread=max(SPREAD / (1.3 + len(model.used) ** 2), LEAST_SPREAD)
    )
    coarsest = coarsest or np.sqrt(np.prod(model.size)) / (COARSEST_SIDE if freedom.longest_shift else FINEST_SIDE)
    return descend(
        luminance,
        model,
        stage,
        freedom,
        coarsest,
        RATIO if model.scale == 1 or not freedom.longest_shift else 1,
        advance,
    )


def descend(
    luminance: Luminance,
    model: ForwardModel,
    stage: Stage,
    freedom: Freedom,
    coarsest: float,
    finest: float,
    advance: Callable[[float], None],
) -> ForwardModel:
    """Run the stage at each level of the pyramid, between two widths of its pixels."""
    first, last = (round(np.log(pixel) / np.log(RATIO)) for pixel in (coarsest, finest))
    step = first = max(first, 0) if freedom.longest_shift else first
    last = min(last, first) if freedom.longest_shift else last
    while step >= last:
        model = Level(luminance, model, replace(stage, pixel=RATIO**step), freedom).run().model()
        # Until some blur shows there is nothing to lose by a longer stride.
        stride = 2 if step > last + 1 and len(model.used) > 1 and model.shake_extents.max() < RATIO**step / 4 else 1
        step -= stride
        advance(stride / (first - last + 1))
    return model


def refine(luminance: Luminance, model: ForwardModel, freedom: Freedom) -> ForwardModel:
    """Fit finer poses and the last of the motion. Above scale 1, x is twice as fine as the frames, and is sampled."""
    if not np.isfinite(model.camera.focal_length):
        model = replace(model, camera=replace(model.camera, focal_length=focal_length(model)))
    return Level(luminance, model, final_stage(model), freedom).run().model()


def final_stage(model: ForwardModel) -> Stage:
    pixel = 0.5 if model.scale > 1 else 1.0
    poses = np.mean(
        [len(shake.weights) / len(shake.zones) for shake in (model.frames[index].shake for index in model.used)]
    )
    node = min(1.0, FINEST_NODE * max(1, poses / MANY_POSES) ** 0.5)
    if model.frames[model.used[0]].shake.places is not None:
        node = max(node, ZONE_NODE)
    return Stage(pixel, FINAL_BUDGET, FINAL_ITERATIONS, node / pixel, FINAL_CAUTION)
