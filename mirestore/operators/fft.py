"""Real 2-D FFTs over the last two axes. The only module that touches FFTW, which is GPL.

FFTW takes any shape and type. Nearly all the work is float32 tiles of a `fast_length`, and on those the kernels of
`_fft` are three times as fast.
"""

from functools import lru_cache
from itertools import count
from threading import Lock

import numpy as np

from .._runtime import memory
from . import _fft
from ._butterflies import plan
from .tiling import Tiling

_NO_FACTORS = np.empty((0, 0, 0), np.complex64)
_planner = Lock()  # destroying one FFTW plan races with making another


def fast_length(least: int) -> int:
    """The shortest efficient FFT length of at least `least`."""
    return next(length for length in count(least + least % 2, 2) if plan(length // 2))


def rfft2(
    planes: np.ndarray, times: np.ndarray | None = None, tiling: Tiling | None = None, onto: np.ndarray | None = None
) -> np.ndarray:
    """As `numpy.fft.rfft2`. The options save passes over memory.

    Parameters
    ----------
    times : ndarray, optional
        The spectra are multiplied by its conjugate. Its leading axes broadcast to theirs.
    tiling : Tiling, optional
        Is applied to the planes first.
    onto : ndarray, optional
        The spectra are added to it.
    """
    layout = _layout(tiling or _padding(planes.shape[-2:], planes.shape[-2:]), planes.dtype)
    if layout is None:
        spectra = _by_fftw("rfft2", tiling(planes) if tiling else planes) * (1 if times is None else times.conj())
        return spectra if onto is None else np.add(onto, spectra, out=onto)
    shape = (
        *planes.shape[:-2],
        *([tiling.count] if tiling else []),
        len(layout.down.roots),
        len(layout.across.roots) + 1,
    )
    spectra = memory.empty(shape, np.complex64) if onto is None else onto
    _fft.forward(_stack(planes), layout, *_factors(times, shape), _stack(spectra), onto is not None)
    return spectra


def irfft2(spectra: np.ndarray, times: np.ndarray | None = None, tiling: Tiling | None = None) -> np.ndarray:
    """As `numpy.fft.irfft2` for an even width, of `spectra` or `spectra * times`; then the adjoint of `tiling`."""
    shape = spectra.shape[-2], 2 * (spectra.shape[-1] - 1)
    layout = _layout(tiling or _padding(shape, shape), spectra.real.dtype)
    if layout is None:
        planes = _by_fftw("irfft2", spectra * (1 if times is None else times))
        return tiling.adjoint(planes) if tiling else planes
    planes = memory.empty((len(spectra), *tiling.shape) if tiling else (*spectra.shape[:-2], *shape), np.float32)
    _fft.inverse(_stack(spectra), *_factors(times, spectra.shape), layout, _stack(planes))
    return planes


def frequencies(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The row and column frequencies of `rfft2` in radians a pixel, shaped to broadcast."""
    return 2 * np.pi * np.fft.fftfreq(shape[-2])[:, None], 2 * np.pi * np.fft.rfftfreq(shape[-1])


def padded_spectra(planes: np.ndarray, shape: tuple[int, ...], times: np.ndarray | None = None) -> np.ndarray:
    """`rfft2` of planes that are filled up with zeros to `shape`."""
    spectra = rfft2(_stack(planes), times, _padding(planes.shape[-2:], tuple(shape[-2:])))
    return spectra.reshape(*planes.shape[:-2], *spectra.shape[-2:])


def kernel_spectra(kernels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The transfer functions, on planes of `shape`, of odd-sized kernels centred on their middle."""
    return padded_spectra(kernels, shape, _delay(kernels.shape[-2:], tuple(shape[-2:]), kernels.dtype))


def central_kernels(spectra: np.ndarray, radius: int) -> np.ndarray:
    """The inverse of `kernel_spectra`, cut to this radius."""
    size, shape = (2 * radius + 1,) * 2, (spectra.shape[-2], 2 * (spectra.shape[-1] - 1))
    kernels = irfft2(_stack(spectra)[:, None], _delay(size, shape, spectra.real.dtype), _padding(size, shape))
    return kernels.reshape(*spectra.shape[:-2], *size)


def central_lags(planes: np.ndarray, radius: int) -> np.ndarray:
    """The lags up to `radius` of circular correlations, as kernels centred on their middle."""
    lags = np.arange(-radius, radius + 1)
    return planes.take(lags, axis=-2).take(lags, axis=-1)


def corner_layout(size: tuple[int, int], shape: tuple[int, int]) -> _fft.Layout:
    """For compiled callers of `_fft`: float32 planes of `size`, filled up with zeros to a `shape` of fast lengths."""
    layout = _layout(_padding(size, shape), np.dtype(np.float32))
    assert layout is not None
    return layout


@lru_cache(maxsize=8)
def _delay(size: tuple[int, int], shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
    """The spectrum of a shift from the corner of a kernel to its middle."""
    kind, pairs = np.result_type(dtype, np.complex64), zip(frequencies(shape), size, strict=True)
    return np.multiply(*(np.exp(-1j * axis * (length // 2)).astype(kind) for axis, length in pairs))


_padding = lru_cache(maxsize=64)(Tiling.padding)


@lru_cache(maxsize=64)
def _layout(tiling: Tiling, dtype: np.dtype) -> _fft.Layout | None:
    """None for what the kernels cannot transform."""
    rows, columns = tiling.tile_shape
    down, across = plan(rows), plan(columns // 2)
    if down is None or across is None or columns % 2 or dtype != np.float32:
        return None
    return _fft.Layout(*tiling.starts, *tiling.windows, down, across)


def _stack(planes: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(planes).reshape(-1, *planes.shape[-2:])


def _factors(times: np.ndarray | None, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The factors as a stack, and the index in it for each of the spectra."""
    if times is None:
        return _NO_FACTORS, _broadcast_indices((), shape[:-2])
    return _stack(times.astype(np.complex64, copy=False)), _broadcast_indices(times.shape[:-2], shape[:-2])


@lru_cache(maxsize=64)
def _broadcast_indices(given: tuple[int, ...], wanted: tuple[int, ...]) -> np.ndarray:
    return np.full(wanted, np.arange(np.prod(given, dtype=int)).reshape(given)).ravel()


def _by_fftw(name: str, array: np.ndarray) -> np.ndarray:
    from pyfftw.interfaces import numpy_fft

    with _planner:  # MEASURE plans are faster, but differ from run to run in their last bits
        return getattr(numpy_fft, name)(array, planner_effort="FFTW_ESTIMATE", threads=1)
