"""Priors of the non-blind step. Each is a denoiser, which stands for its proximal step."""

from collections.abc import Callable

from .base import Denoiser, Prior
from .dct import DctShrinkage
from .plugged import Plugged
from .tv import TotalVariation

BUILT_IN: dict[str, Callable[[], Prior]] = {"dct": DctShrinkage, "tv": TotalVariation}

__all__ = ["BUILT_IN", "DctShrinkage", "Denoiser", "Plugged", "Prior", "TotalVariation"]
