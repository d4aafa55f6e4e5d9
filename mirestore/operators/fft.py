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
        The spectra are multiplied by its conjugate. It has the shape of their trailing axes.
    tiling : Tiling, optional
        Is applied to the planes first.
    onto : ndarray, optional
        The spectra are added to it.
    """
    layout = _layout(tiling or _whole(*planes.shape[-2:]), planes.dtype)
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
    _fft.forward(_stack(planes), layout, _factors(times), _stack(spectra), onto is not None)
    return spectra


def irfft2(spectra: np.ndarray, times: np.ndarray | None = None, tiling: Tiling | None = None) -> np.ndarray:
    """As `numpy.fft.irfft2` for an even width, of `spectra` or `spectra * times`; then the adjoint of `tiling`."""
    shape = spectra.shape[-2], 2 * (spectra.shape[-1] - 1)
    layout = _layout(tiling or _whole(*shape), spectra.real.dtype)
    if layout is None:
        planes = _by_fftw("irfft2", spectra * (1 if times is None else times))
        return tiling.adjoint(planes) if tiling else planes
    planes = memory.empty((len(spectra), *tiling.shape) if tiling else (*spectra.shape[:-2], *shape), np.float32)
    _fft.inverse(_stack(spectra), _factors(times), layout, _stack(planes))
    return planes


def frequencies(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The row and column frequencies of `rfft2` in radians a pixel, shaped to broadcast."""
    return 2 * np.pi * np.fft.fftfreq(shape[-2])[:, None], 2 * np.pi * np.fft.rfftfreq(shape[-1])


def kernel_spectra(kernels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The transfer functions, on planes of `shape`, of odd-sized kernels centred on their middle."""
    planes = memory.zeros((*kernels.shape[:-2], *shape[-2:]), kernels.dtype)
    for in_kernel, in_plane in _quadrants(kernels.shape):
        planes[in_plane] = kernels[in_kernel]
    return rfft2(planes)


def central_lags(planes: np.ndarray, radius: int) -> np.ndarray:
    """The lags up to `radius` of circular correlations, as kernels centred on their middle."""
    lags = np.arange(-radius, radius + 1)
    return planes.take(lags, axis=-2).take(lags, axis=-1)


def _quadrants(shape: tuple[int, ...]) -> list[tuple[tuple, tuple]]:
    """The index of each part of a centred kernel, and of where it lies on a plane that wraps around the origin."""
    down, across = (
        [(slice(radius, None), slice(radius + 1)), *[(slice(radius), slice(-radius, None))] * (radius > 0)]
        for radius in (shape[-2] // 2, shape[-1] // 2)
    )
    return [((..., rows[0], columns[0]), (..., rows[1], columns[1])) for rows in down for columns in across]


@lru_cache(maxsize=64)
def _whole(rows: int, columns: int) -> Tiling:
    return Tiling.padding((rows, columns), (rows, columns))


def _layout(tiling: Tiling, dtype: np.dtype) -> _fft.Layout | None:
    """None for what the kernels cannot transform."""
    rows, columns = tiling.tile_shape
    down, across = plan(rows), plan(columns // 2)
    if down is None or across is None or columns % 2 or dtype != np.float32:
        return None
    return _fft.Layout(*tiling.starts, *tiling.windows, down, across)


def _stack(planes: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(planes).reshape(-1, *planes.shape[-2:])


def _factors(times: np.ndarray | None) -> np.ndarray:
    return _NO_FACTORS if times is None else _stack(times.astype(np.complex64, copy=False))


def _by_fftw(name: str, array: np.ndarray) -> np.ndarray:
    from pyfftw.interfaces import numpy_fft

    with _planner:  # MEASURE plans are faster, but differ from run to run in their last bits
        return getattr(numpy_fft, name)(array, planner_effort="FFTW_ESTIMATE", threads=1)
