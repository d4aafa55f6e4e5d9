"""Decorators for Numba kernels."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """A serial Numba kernel that releases the GIL.

    Numba's own `parallel=True` aborts under threads or after a fork, and full `fastmath` breaks `isnan`.
    The cache notices edits to a kernel's own file only: after one to what it calls, delete the `.nbi` files.
    """
    return _jit(function, {"contract", "nsz"})


def compiled_sum(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `compiled`, but free to reorder sums, which lets them vectorise. Its loops must not write to arrays.

    A loop that writes is compiled twice, and the arrays' addresses pick the version: the bits would vary between runs.
    """
    return _jit(function, {"contract", "nsz", "reassoc"})


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A small part of `compiled` kernels. A real call would spend most of its time counting references to arrays."""
    without_wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return _jit(function, {"contract", "nsz"}, forceinline=True, _nrt=False, **without_wrappers)


def _jit(function: Callable[..., Any], fastmath: set[str], **options: Any) -> Callable[..., Any]:
    options |= {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no cache folder is writable
        return numba.njit(**options)(function)
