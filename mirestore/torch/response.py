"""A camera's `Response` on tensors, where it can be differentiated."""

import torch
from torch import Tensor

from ..model.response import SRGB_KNEE, SRGB_OFFSET, SRGB_POWER, SRGB_TOE_SLOPE, Response

KNEE_LIGHT = SRGB_KNEE / SRGB_TOE_SLOPE


def to_light(values: Tensor, response: Response) -> Tensor:
    """As `Response.to_light`."""
    unit = (values - response.black) / (response.white - response.black)
    if response.curve:
        unit = _bent(unit, *reversed(_knots(response, unit)))
    if response.encoding != "srgb":
        return unit
    curve = ((unit.clamp(min=SRGB_KNEE) + SRGB_OFFSET) / (1 + SRGB_OFFSET)) ** SRGB_POWER
    return torch.where(unit > SRGB_KNEE, curve, unit / SRGB_TOE_SLOPE)


def to_values(light: Tensor, response: Response) -> Tensor:
    """As `Response.to_values`."""
    unit = light
    if response.encoding == "srgb":
        curve = (1 + SRGB_OFFSET) * light.clamp(min=KNEE_LIGHT) ** (1 / SRGB_POWER) - SRGB_OFFSET
        unit = torch.where(light > KNEE_LIGHT, curve, light * SRGB_TOE_SLOPE)
    if response.curve:
        unit = _bent(unit, *_knots(response, unit))
    return response.black + (response.white - response.black) * unit


def _knots(response: Response, like: Tensor) -> tuple[Tensor, Tensor]:
    """Values before the tone curve, and after it."""
    after = like.new_tensor(response.curve)
    return torch.linspace(0, 1, len(after)).to(like), after


def _bent(values: Tensor, before: Tensor, after: Tensor) -> Tensor:
    """The piecewise linear map of 0..1 onto itself that takes `before` to `after`. Values beyond stay as they are."""
    within, moves = values.clamp(0, 1), after - before
    lower = torch.searchsorted(before[1:-1], within.detach().contiguous())
    return values + moves[lower] + (within - before[lower]) * (moves.diff() / before.diff())[lower]
