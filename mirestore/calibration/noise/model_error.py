"""What H gets wrong besides the noise: mostly the detail that a sharp lens folds into the samples."""

from dataclasses import replace

import numpy as np

from ...model.forward import ForwardModel

# The `aliasing` that the non-blind step allows for. Pairs overstate it where x is finer than a colour's samples, as
# the solve then explains most of it. Fitted kernels are always a little wrong at the finest detail.
MOST_IN_MOSAICS, MOST_ENLARGED, SHAKEN = 0.012, 0.15, 0.04
STEADY_FACTOR = 10.0  # for each other frame: what they all miss of the reference's detail does not average out
DISAGREEMENT = 0.12  # more for the share of a moving scene that is left out: near that, frames agree only by chance
POOR_FIT = 0.15  # kernels that leave this much misfit would ring, and get half as much smoothing again
LONE_SMOOTHING = 50.0  # no second frame fills the zeros of a lone frame's kernel, so its errors ring


def with_model_error(model: ForwardModel) -> ForwardModel:
    """The model with the `aliasing` and `smoothing` for the non-blind step, from the `aliasing` that pairs show."""
    others = len(model.used) - 1
    smoothing = LONE_SMOOTHING if model.reach and not others else 1.0
    if model.cfa is not None or model.scale > 1:
        left_out, most = _left_out(model), MOST_ENLARGED if model.cfa is None else MOST_IN_MOSAICS
        aliasing, smoothing = min(model.aliasing + DISAGREEMENT * left_out, most), smoothing * (1 + 2 * left_out)
    elif model.reach and others:
        aliasing, smoothing = SHAKEN, 1 + min(1, model.aliasing / POOR_FIT) / 2
    else:
        aliasing = STEADY_FACTOR * min(model.aliasing, 1) * others
    return replace(model, aliasing=aliasing, smoothing=smoothing)


def _left_out(model: ForwardModel) -> float:
    """The share of a moving scene in which the frames disagree."""
    priors = [prior.values.mean() for index in model.used if (prior := model.frames[index].weight_prior)]
    return float(1 - np.mean(priors)) if priors and model.has_moving_scene else 0.0
