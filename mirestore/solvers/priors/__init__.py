"""Priors of the non-blind step. Each is a denoiser, which stands for its proximal step."""

from .base import Denoiser, Prior, PriorMaker
from .dct import DctShrinkage
from .plugged import Plugged
from .tv import TotalVariation

BUILT_IN: dict[str, PriorMaker] = {"dct": DctShrinkage, "tv": TotalVariation}

__all__ = ["BUILT_IN", "DctShrinkage", "Denoiser", "Plugged", "Prior", "PriorMaker", "TotalVariation"]
