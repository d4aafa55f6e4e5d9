"""The complex FFT in Numba, of as many columns at once as a vector has lanes."""

from functools import cache
from typing import NamedTuple

import numpy as np

from .._runtime.compilation import inlined
from .._runtime.lanes import COMPLEX_LANES as LANES
from .._runtime.lanes import load, store

RADICES = (4, 2, 3, 5)
SINE_THIRD = np.sin(2 * np.pi / 3)
FIFTH, TWO_FIFTHS = np.exp(-2j * np.pi / 5), np.exp(-4j * np.pi / 5)


class Plan(NamedTuple):
    """A complex transform of one length."""

    radices: np.ndarray
    roots: np.ndarray  # of unity
    places: np.ndarray  # where each frequency ends up, with the first repeated at the end
    halves: np.ndarray  # what frequency k and the conjugate of −k give to frequency k of a real row


@cache
def plan(length: int) -> Plan | None:
    """None if the length is too short, or has a prime factor above 5."""
    radices, places, span = [], np.zeros(1, np.intp), length
    for radix in RADICES:
        while span % radix == 0:
            span //= radix
            radices.append(radix)
            places = (span * np.arange(radix)[:, None] + places).ravel()
    if span > 1 or length < LANES:
        return None
    roots = np.exp(-2j * np.pi * np.arange(length) / length)
    halves = (1 + np.exp(-1j * np.pi * np.arange(length + 1)[:, None] / length) * [-1j, 1j]) / 2
    return Plan(np.array(radices), roots.astype(np.complex64), np.r_[places, 0], halves.astype(np.complex64))


@inlined
def transform(lines: np.ndarray, first: int, plan: Plan) -> None:
    """Decimation in frequency, in place, down (length, LANES) numbers from row `first` of `lines`."""
    roots, end = plan.roots, first + len(plan.roots)
    span, stride = len(roots), 1
    for radix in plan.radices:
        step = span // radix
        for offset in range(step):
            at, turn = first + offset, np.uint64(offset * stride)
            if radix == 4:
                w1, w2, w3 = roots[turn], roots[turn + turn], roots[turn + turn + turn]
                while at < end:
                    a, b = load(lines, at, 0), load(lines, at + step, 0)
                    c, d = load(lines, at + 2 * step, 0), load(lines, at + 3 * step, 0)
                    even, odd, level, crossed = a + c, b + d, a - c, (b - d) * -1j
                    store(lines, at, 0, even + odd)
                    store(lines, at + step, 0, (level + crossed) * w1)
                    store(lines, at + 2 * step, 0, (even - odd) * w2)
                    store(lines, at + 3 * step, 0, (level - crossed) * w3)
                    at += span
            elif radix == 2:
                w1 = roots[turn]
                while at < end:
                    a, b = load(lines, at, 0), load(lines, at + step, 0)
                    store(lines, at, 0, a + b)
                    store(lines, at + step, 0, (a - b) * w1)
                    at += span
            elif radix == 3:
                w1, w2 = roots[turn], roots[turn + turn]
                while at < end:
                    a, b, c = load(lines, at, 0), load(lines, at + step, 0), load(lines, at + 2 * step, 0)
                    level, crossed = a - (b + c) * 0.5, (b - c) * (-1j * SINE_THIRD)
                    store(lines, at, 0, a + (b + c))
                    store(lines, at + step, 0, (level + crossed) * w1)
                    store(lines, at + 2 * step, 0, (level - crossed) * w2)
                    at += span
            else:
                w1, w2, w3, w4 = roots[turn], roots[turn + turn], roots[3 * offset * stride], roots[4 * offset * stride]
                while at < end:
                    a, b, c = load(lines, at, 0), load(lines, at + step, 0), load(lines, at + 2 * step, 0)
                    d, e = load(lines, at + 3 * step, 0), load(lines, at + 4 * step, 0)
                    near = a + (b + e) * FIFTH.real + (c + d) * TWO_FIFTHS.real
                    far = a + (b + e) * TWO_FIFTHS.real + (c + d) * FIFTH.real
                    near_crossed = ((b - e) * FIFTH.imag + (c - d) * TWO_FIFTHS.imag) * 1j
                    far_crossed = ((b - e) * TWO_FIFTHS.imag - (c - d) * FIFTH.imag) * 1j
                    store(lines, at, 0, a + (b + e) + (c + d))
                    store(lines, at + step, 0, (near + near_crossed) * w1)
                    store(lines, at + 2 * step, 0, (far + far_crossed) * w2)
                    store(lines, at + 3 * step, 0, (far - far_crossed) * w3)
                    store(lines, at + 4 * step, 0, (near - near_crossed) * w4)
                    at += span
        span, stride = step, stride * radix
