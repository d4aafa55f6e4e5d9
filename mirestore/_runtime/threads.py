"""A thread pool whose results do not depend on its size."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event
from typing import TypeVar

import numpy as np

from . import memory

Item = TypeVar("Item")
Result = TypeVar("Result")

_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)
_workers: ContextVar[int] = ContextVar("workers", default=1)
_abandoned: ContextVar[Event | None] = ContextVar("abandoned", default=None)


@contextmanager
def threads(workers: int | None) -> Iterator[None]:
    """Let `parallel_map` use this many threads, or one for each core. Nothing outlives the block, so forks are safe."""
    if workers is None:
        workers = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    abandoned = Event()

    def start_thread() -> None:
        _abandoned.set(abandoned)
        memory.recycle_in_this_thread()

    pool = ThreadPoolExecutor(workers, "mirestore", start_thread)
    tokens = _pool.set(pool if workers != 1 else None), _workers.set(workers or 1)
    try:
        with memory.recycling():
            yield
    finally:
        _pool.reset(tokens[0])
        _workers.reset(tokens[1])
        abandoned.set()
        pool.shutdown(cancel_futures=True)


def shared_out(count: int) -> list[np.ndarray]:
    """The indices up to `count`, as one part for each thread. Shorter tasks would be slowed by passing the GIL."""
    return np.array_split(np.arange(count), min(count, _workers.get()))


def parallel_iterate(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on the threads of the enclosing `threads` block. Outside one, and within a task, it is serial."""
    pool, tasks = _pool.get(), list(items)
    return map(function, tasks) if pool is None or len(tasks) < 2 else pool.map(function, tasks)


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """The results of `parallel_iterate` as a list."""
    return list(parallel_iterate(function, items))


def stop_if_abandoned() -> None:
    """End a long task early once its caller has left, as after Ctrl-C."""
    abandoned = _abandoned.get()
    if abandoned is not None and abandoned.is_set():
        raise InterruptedError
