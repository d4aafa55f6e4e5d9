"""Real 2-D FFTs over the last two axes. The only module that touches FFTW, which is GPL."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyfftw

# Lengths at which FFTW's ESTIMATE plans run well; 96, for one, takes twice as long per pixel as 80.
FAST_LENGTHS = [
    *(16, 24, 32, 40, 56, 64, 72, 80, 100, 112, 120, 128, 144, 160),
    *(180, 192, 200, 216, 240, 256, 288, 320, 360, 400, 448, 512),
]
BATCH_PIXELS = 60_000  # one call's planes stay in the second-level cache
SHORT_COLUMNS = 160  # up to here, two 1-D passes out of place beat the 2-D plan by a quarter


class _Plan:
    """One transform with buffers of its own, so it serves one thread at a time."""

    def __init__(self, shape: tuple[int, int, int], dtype: np.dtype, forward: bool) -> None:
        half, complex_type = (*shape[:2], shape[2] // 2 + 1), np.result_type(dtype, np.complex64)
        passes = [(2,), (1,)] if shape[1] <= SHORT_COLUMNS else [(1, 2)]
        buffers = [pyfftw.empty_aligned(shape, dtype), *(pyfftw.empty_aligned(half, complex_type) for _ in passes)]
        if not forward:
            passes, buffers = passes[::-1], buffers[::-1]
        self.input, self.output = buffers[0], buffers[-1]
        # MEASURE plans are faster, but differ from run to run in their last bits.
        options = {"direction": "FFTW_FORWARD" if forward else "FFTW_BACKWARD", "flags": ["FFTW_ESTIMATE"]}
        self._passes = [
            pyfftw.FFTW(*ends, axes, **options) for ends, axes in zip(pairwise(buffers), passes, strict=True)
        ]

    def execute(self) -> None:
        for each in self._passes:
            each.execute()


# Plans are never destroyed: that races with planning in another thread.
_idle_plans: dict[tuple, list[_Plan]] = defaultdict(list)


def fast_length(least: int) -> int:
    """The shortest efficient FFT length of at least `least`."""
    if least > FAST_LENGTHS[-1]:
        return 2 * fast_length(-(-least // 2))
    return next(length for length in FAST_LENGTHS if length >= least)


def rfft2(planes: np.ndarray) -> np.ndarray:
    """As `numpy.fft.rfft2`."""
    rows, columns = planes.shape[-2:]
    spectra = np.empty((*planes.shape[:-1], columns // 2 + 1), np.result_type(planes.dtype, np.complex64))
    source, target = planes.reshape(-1, rows, columns), spectra.reshape(-1, *spectra.shape[-2:])
    for part, plan in _batches(source.shape, source.dtype, forward=True):
        plan.input[...] = source[part]
        plan.execute()
        target[part] = plan.output
    return spectra


def irfft2(spectra: np.ndarray, times: np.ndarray | None = None) -> np.ndarray:
    """As `numpy.fft.irfft2` for an even width, of `spectra`, or of `spectra * times` without forming the product.

    `times` has the shape of the trailing axes of `spectra`.
    """
    rows, columns = spectra.shape[-2], 2 * (spectra.shape[-1] - 1)
    planes = np.empty((*spectra.shape[:-1], columns), spectra.real.dtype)
    factors = None if times is None else times.reshape(-1, *times.shape[-2:])
    group = planes.size // (rows * columns) if factors is None else len(factors)
    sources, targets = spectra.reshape(-1, group, *spectra.shape[-2:]), planes.reshape(-1, group, rows, columns)
    for source, target in zip(sources, targets, strict=True):
        for part, plan in _batches(target.shape, target.dtype, forward=False):
            if factors is None:
                plan.input[...] = source[part]
            else:
                np.multiply(source[part], factors[part], out=plan.input)
            plan.execute()
            np.multiply(plan.output, 1 / (rows * columns), out=target[part])
    return planes


def frequencies(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The row and column frequencies of `rfft2` in radians a pixel, shaped to broadcast."""
    return 2 * np.pi * np.fft.fftfreq(shape[-2])[:, None], 2 * np.pi * np.fft.rfftfreq(shape[-1])


def kernel_spectra(kernels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The transfer functions, on planes of `shape`, of odd-sized kernels centred on their middle."""
    planes = np.zeros((*kernels.shape[:-2], *shape[-2:]), kernels.dtype)
    planes[_around_origin(kernels.shape[-2] // 2, kernels.shape[-1] // 2)] = kernels
    return rfft2(planes)


def central_lags(planes: np.ndarray, radius: int) -> np.ndarray:
    """The lags up to `radius` of circular correlations, as kernels centred on their middle."""
    return np.ascontiguousarray(planes[_around_origin(radius, radius)])


def _around_origin(rows: int, columns: int) -> tuple:
    return ..., np.arange(-rows, rows + 1)[:, None], np.arange(-columns, columns + 1)


def _batches(shape: tuple[int, ...], dtype: np.dtype, forward: bool) -> Iterator[tuple[slice, _Plan]]:
    """Split real planes of `shape` into runs whose lengths are powers of two, each lent a plan."""
    count, rows, columns = shape
    start = 0
    while start < count:
        batch = 1 << (max(1, min(count - start, BATCH_PIXELS // (rows * columns))).bit_length() - 1)
        idle = _idle_plans[batch, rows, columns, dtype, forward]
        try:
            plan = idle.pop()
        except IndexError:
            plan = _Plan((batch, rows, columns), dtype, forward)
        try:
            yield slice(start, start + batch), plan
        finally:
            idle.append(plan)
        start += batch
