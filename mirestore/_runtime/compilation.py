"""Decorators for Numba kernels."""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """A serial Numba kernel that releases the GIL.

    Numba's own `parallel=True` aborts under threads or after a fork, and full `fastmath` breaks `isnan`.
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
    kernel = numba.njit(nogil=True, error_model="numpy", fastmath=fastmath, **options)(function)
    with suppress(RuntimeError):  # no cache folder is writable
        kernel._cache = _KernelCache(function)
    return kernel


class _KernelCache(FunctionCache):
    """Numba's own cache watches a kernel's file only, though callees and constants from others are compiled in."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _fingerprint(sys.modules[function.__module__])


def _fingerprint(module: ModuleType) -> bytes:
    """A digest of a module's source and constants, and of those of the kernel modules that it imports, at any depth."""
    package = module.__name__.partition(".")[0]
    digest, reached = hashlib.sha256(), [module]
    for current in reached:
        digest.update(_source(current))
        for name, value in vars(current).items():
            if name.isupper() and isinstance(value, int | float | tuple | np.generic | np.ndarray):
                digest.update(value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode())
            home = _home(value)
            if home.partition(".")[0] == package and sys.modules[home] not in reached and _holds_kernels(home):
                reached.append(sys.modules[home])
    return digest.digest()


def _holds_kernels(name: str) -> bool:
    homes = map(_home, vars(sys.modules[name]).values())
    return any(home == __name__ or home.partition(".")[0] == "numba" for home in homes)


def _home(value: Any) -> str:
    """The name of the module that defines `value`, or that `value` is."""
    return value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None) or ""


@cache
def _source(module: ModuleType) -> bytes:
    return Path(str(module.__file__)).read_bytes()
