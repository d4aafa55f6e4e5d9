"""What every operator is, how operators combine, and how to check one."""

from abc import ABC, abstractmethod
from functools import lru_cache
from typing import Any, overload

import numpy as np

from ..errors import InputError

Shape = tuple[int | None, ...]  # None stands for any length


class LinearOperator(ABC):
    """A linear map between arrays.

    `A(x)` and `A @ x` apply it, `A.T` is its adjoint as an operator, and `A @ B` applies B and then A.
    """

    @abstractmethod
    def __call__(self, x: np.ndarray) -> np.ndarray:
        """A x."""

    @abstractmethod
    def adjoint(self, y: np.ndarray) -> np.ndarray:
        """Aᵀ y."""

    @property
    def input_shape(self) -> Shape | None:
        """The shape of x, if its number of axes is fixed."""
        return None

    @property
    def output_shape(self) -> Shape | None:
        """The shape of A x, if its number of axes is fixed."""
        return None

    @property
    def T(self) -> "LinearOperator":
        return _Adjoint(self)

    @overload
    def __matmul__(self, other: "LinearOperator") -> "LinearOperator": ...

    @overload
    def __matmul__(self, other: np.ndarray) -> np.ndarray: ...

    def __matmul__(self, other: Any) -> Any:
        return _Product(self, other) if isinstance(other, LinearOperator) else self(other)


class _Adjoint(LinearOperator):
    def __init__(self, operator: LinearOperator) -> None:
        self._operator = operator

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self._operator.adjoint(x)

    def adjoint(self, y: np.ndarray) -> np.ndarray:
        return self._operator(y)

    @property
    def input_shape(self) -> Shape | None:
        return self._operator.output_shape

    @property
    def output_shape(self) -> Shape | None:
        return self._operator.input_shape

    @property
    def T(self) -> LinearOperator:
        return self._operator


class _Product(LinearOperator):
    def __init__(self, outer: LinearOperator, inner: LinearOperator) -> None:
        given, taken = inner.output_shape, outer.input_shape
        if given is not None and taken is not None and not _agree(given, taken):
            raise InputError(f"in A @ B, B gives the shape {_spelled(given)}, but A takes {_spelled(taken)}")
        self._outer, self._inner = outer, inner

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self._outer(self._inner(x))

    def adjoint(self, y: np.ndarray) -> np.ndarray:
        return self._inner.adjoint(self._outer.adjoint(y))

    @property
    def input_shape(self) -> Shape | None:
        return self._inner.input_shape

    @property
    def output_shape(self) -> Shape | None:
        return self._outer.output_shape


def check_shape(array: np.ndarray, shape: Shape, name: str) -> None:
    """Raise `InputError` unless the array has this shape. Compiled kernels check no bounds."""
    if not _agree(array.shape, shape):
        raise InputError(f"{name} must have the shape {_spelled(shape)}, not {_spelled(array.shape)}")


def check_floats(array: np.ndarray, shape: Shape, name: str) -> None:
    """As `check_shape`, for an array whose type the result takes. Integers would silently round it."""
    if array.dtype.char not in "fd":
        raise InputError(f"{name} must be float32 or float64, not {array.dtype}")
    check_shape(array, shape, name)


@lru_cache(maxsize=1024)
def _agree(first: Shape, second: Shape) -> bool:
    if len(first) != len(second):
        return False
    return all(ours == theirs or ours is None or theirs is None for ours, theirs in zip(first, second, strict=True))


def _spelled(shape: Shape) -> str:
    return f"({', '.join('any' if length is None else str(length) for length in shape)})"


def dot_test(operator: LinearOperator, shape: tuple[int, ...], seed: int = 0) -> float:
    """The gap between ⟨A x, y⟩ and ⟨x, Aᵀ y⟩ relative to ‖A x‖ ‖y‖, for random float64 x of `shape` and random y."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=shape)
    image = operator(x)
    y = rng.normal(size=image.shape)
    gap = np.vdot(image, y) - np.vdot(x, operator.adjoint(y))
    return float(abs(gap) / (np.linalg.norm(image) * np.linalg.norm(y)))
