"""Large working arrays, whose memory is used again. Fresh pages cost the system more than most passes over them."""

import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import prod

import numpy as np
from numpy.typing import DTypeLike

SMALLEST = 1 << 19  # bytes; the allocator keeps smaller blocks by itself
CACHE_LINE = 64

_idle: ContextVar[dict[int, list[memoryview]] | None] = ContextVar("idle", default=None)


@contextmanager
def recycling() -> Iterator[None]:
    """Within the block, this thread keeps the memory of the arrays below once they and their views are gone."""
    token = _idle.set(defaultdict(list))
    # Once glibc has freed a block this large it keeps smaller ones too, such as NumPy's temporary arrays.
    np.empty(30_000_000, np.uint8)
    try:
        yield
    finally:
        _idle.reset(token)


def recycle_in_this_thread() -> None:
    """As `recycling`, until the thread ends."""
    _idle.set(defaultdict(list))


def empty(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """As `numpy.empty`."""
    size, idle = int(prod(shape)) * np.dtype(dtype).itemsize, _idle.get()
    if idle is None or size < SMALLEST:
        return np.empty(shape, dtype)
    blocks = idle[size.bit_length()]
    if blocks:
        block = blocks.pop()
    else:
        room = np.empty(CACHE_LINE + (1 << size.bit_length()), np.uint8)
        block = room[-room.ctypes.data % CACHE_LINE :].data
    array = np.frombuffer(block[:size], dtype)
    weakref.finalize(array, blocks.append, block)
    return array.reshape(shape)


def zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """As `numpy.zeros`."""
    array = empty(shape, dtype)
    array.fill(0)
    return array


def copy(array: np.ndarray) -> np.ndarray:
    """As `numpy.copy`."""
    other = empty(array.shape, array.dtype)
    other[...] = array
    return other
