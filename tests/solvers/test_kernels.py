"""The hand-vectorised kernels against plain NumPy, on sizes that leave part of a vector over, and their memory."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mirestore._runtime import memory
from mirestore.operators import Cells, Sensor, fft
from mirestore.operators.warp import project_grid
from mirestore.solvers.priors.dct import DENSE, SPARSE, block_corners, denoise

seeded = settings(max_examples=25, derandomize=True, database=None, deadline=None)
lengths = st.integers(8, 200).map(fft.fast_length)


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() < 1e-5 * np.abs(expected).max()


@seeded
@given(count=st.integers(1, 3), rows=lengths, columns=lengths)
def test_the_float32_fft_is_numpys(count, rows, columns):
    planes = noise(count, rows, columns)
    spectra = fft.rfft2(planes)
    assert_close(fft.irfft2(spectra), planes)
    assert_close(spectra, np.fft.rfft2(planes))


@seeded
@given(shape=st.tuples(st.integers(8, 90), st.integers(8, 90)), margin=st.integers(2, 9), spacing=st.integers(14, 60))
def test_fused_steps_are_the_separate_ones(shape, margin, spacing):
    tiling = Cells(shape, margin, spacing).target
    image, tiles = noise(2, *shape), tiling(noise(2, *shape))
    expected = np.fft.rfft2(tiles).astype(np.complex64)
    transfer = np.fft.rfft2(noise(*tiles.shape[1:])).astype(np.complex64)
    assert_close(fft.rfft2(image, transfer, tiling, onto=expected.copy()), expected * (1 + transfer.conj()))
    assert_close(fft.irfft2(expected, transfer, tiling), tiling.adjoint(np.fft.irfft2(expected * transfer)))


@seeded
@given(shape=st.tuples(st.integers(1, 4), st.integers(9, 150), st.integers(9, 150)), turn=st.integers(0, 20))
def test_without_noise_the_prior_changes_nothing(shape, turn):
    image = noise(*shape)
    result = denoised(image, 0, turn % SPARSE, SPARSE)
    np.testing.assert_allclose(result, image, atol=1e-3)


@pytest.mark.parametrize("every", [DENSE, SPARSE])
def test_the_prior_takes_out_noise_and_keeps_an_edge(every):
    edge = np.zeros((1, 70, 83), np.float32)
    edge[..., 41:] = 10
    assert np.std(denoised(edge + noise(*edge.shape), 4, 0, every) - edge) < 0.5


def denoised(image, variance, turn, every):
    result, precisions = image.copy(), np.ones((1, len(image), 64), np.float32)
    denoise(result, np.full(image.shape[1:], variance, np.float32), precisions, block_corners(turn, every))
    return result


def test_memory_is_used_again_only_once_every_view_is_gone():
    with memory.recycling():
        array = memory.empty((500, 500))
        address, view = array.ctypes.data, array[100:]
        del array
        other = memory.empty((500, 500))
        assert not np.shares_memory(other, view)
        del view
        assert memory.empty((500, 500)).ctypes.data == address


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_kernels_come_back_from_their_spectra(dtype):
    kernels = noise(2, 3, 7, 7).astype(dtype)
    spectra = fft.kernel_spectra(kernels, (24, 32))
    assert_close(spectra, np.fft.rfft2(np.roll(np.pad(kernels, [(0, 0), (0, 0), (0, 17), (0, 25)]), (-3, -3), (2, 3))))
    assert_close(fft.central_kernels(spectra, 3), kernels)


@pytest.mark.parametrize("step", [1, 2])
def test_a_mosaic_is_one_channel_of_each_sample(step):
    light, colours = noise(3, 70, 110), np.tile([[0, 1], [1, 2]], (15, 25))
    positions = project_grid(np.array([[step, 0.02, 3.3], [-0.02, step, 4.6], [0, 0, 1]]), colours.shape)
    mosaic, full = Sensor(light.shape[1:], positions, colours), Sensor(light.shape[1:], positions)
    chosen, samples = colours == np.arange(3)[:, None, None], noise(1, *colours.shape)
    assert_close(mosaic(light), (chosen * full(light)).sum(axis=0, keepdims=True))
    assert_close(mosaic.adjoint(samples), full.adjoint(chosen * samples))
