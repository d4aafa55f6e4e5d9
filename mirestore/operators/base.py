"""What every operator is, and how to check one."""

from abc import ABC, abstractmethod

import numpy as np


class LinearOperator(ABC):
    """A linear map between arrays. Call it to apply it."""

    @abstractmethod
    def __call__(self, x: np.ndarray) -> np.ndarray:
        """A x."""

    @abstractmethod
    def adjoint(self, y: np.ndarray) -> np.ndarray:
        """Aᵀ y."""


def dot_test(operator: LinearOperator, shape: tuple[int, ...], seed: int = 0) -> float:
    """The gap between ⟨A x, y⟩ and ⟨x, Aᵀ y⟩ relative to ‖A x‖ ‖y‖, for random float64 x of `shape` and random y."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=shape)
    image = operator(x)
    y = rng.normal(size=image.shape)
    gap = np.vdot(image, y) - np.vdot(x, operator.adjoint(y))
    return float(abs(gap) / (np.linalg.norm(image) * np.linalg.norm(y)))
