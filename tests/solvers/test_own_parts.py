"""The paper's baseline, and the parts of `fit` and `restore` that a caller may bring."""

import numpy as np
import pytest
from bursts import photo, psnr, simulated
from scipy import ndimage

import mirestore
from mirestore import ForwardModel, InputError
from mirestore.operators.warp import project


@pytest.fixture(scope="module")
def shot():
    return simulated(4, blur=7)


@pytest.mark.parametrize("scale", [1, 2])
def test_algorithm_1_deblurs(scale):
    burst, truth, _ = simulated(4, scale, (112, 112), blur=8 / scale, noise=0.002)
    image = mirestore.solvers.zhang_carin(burst, scale, max_blur=12 / scale)
    assert psnr(image, truth) > psnr(ndimage.zoom(burst[0], scale, grid_mode=True, mode="reflect"), truth) + 2


@pytest.mark.parametrize("max_blur", [0, None])
def test_algorithm_1_takes_no_blur_or_any(max_blur):
    burst, truth, _ = simulated(3, size=(48, 48), blur=0)
    assert psnr(mirestore.solvers.zhang_carin(burst, max_blur=max_blur), truth) > 25


def test_the_true_model_undoes_the_shake(shot):
    burst, truth, known = shot
    assert psnr(mirestore.restore(burst, model=known), truth) > psnr(burst[0], truth) + 10


@pytest.fixture(scope="module")
def convolved():
    """Frames under known kernels, moved by unknown shifts."""
    random, truth = np.random.default_rng(0), photo()[30:158, 70:198]
    kernels = [each / each.sum() for each in random.random((3, 5, 5)) ** 4]
    shifts = np.array([(0, 0), (3, -2), (-4, 1)])
    moved = (ndimage.shift(truth, shift, mode="nearest") for shift in shifts)
    frames = np.array([ndimage.convolve(*each, mode="nearest") for each in zip(moved, kernels, strict=True)])
    return frames + random.normal(0, 0.003, frames.shape), truth, kernels, shifts


def test_known_kernels_find_their_shifts(convolved):
    frames, truth, kernels, shifts = convolved
    model = mirestore.fit(frames, initial=ForwardModel.from_kernels(kernels, truth.shape), fixed=["blur"])
    np.testing.assert_allclose([project(each, np.full(2, 64)) for each in model.motion], 64 - shifts, atol=0.1)
    assert psnr(mirestore.restore(frames, model=model), truth) > 35


@pytest.mark.parametrize("unit", [1e-3, 255, 65535])
def test_units_do_not_matter_to_known_kernels(convolved, unit):
    frames, truth, kernels, shifts = convolved

    def score(unit):
        model = ForwardModel.from_kernels(kernels, truth.shape, shifts=shifts, noise=0.003 * unit)
        return psnr(mirestore.restore(unit * frames, model=model) / unit, truth)

    assert score(unit) == pytest.approx(score(1), abs=0.3)


def test_fixed_parts_stay(shot):
    burst, _, known = shot
    model = mirestore.fit(burst, initial=known, fixed=["motion", "noise"])
    np.testing.assert_array_equal(model.motion, known.motion)
    np.testing.assert_array_equal(model.noise, known.noise)
    model = mirestore.fit(burst, initial=known, fixed=["blur"])
    np.testing.assert_array_equal(model.kernel(2), known.kernel(2))
    with pytest.raises(InputError, match="initial"):
        mirestore.fit(burst, fixed=["blur"])


def test_the_kind_of_motion():
    burst, *_ = simulated(3, blur=0)
    np.testing.assert_allclose(
        mirestore.fit(burst, motion="translation").motion[:, :, :2], [np.eye(3, 2)] * 3, atol=1e-9
    )
    assert all(frame.flow is not None for frame in mirestore.fit(burst, motion="flow").frames[1:])


def test_other_priors(shot):
    burst, truth, known = shot
    seen = []

    def denoise(image, sigma):
        seen.append((image.ndim, type(sigma)))
        return image + min(1, 20 * sigma) * (ndimage.median_filter(image, 3) - image)

    for prior in "tv", denoise:
        assert psnr(mirestore.restore(burst, model=known, prior=prior), truth) > psnr(burst[0], truth) + 5
    assert set(seen) == {(3, float)}
    with pytest.raises(InputError, match="its image's shape"):
        mirestore.restore(burst, model=known, prior=lambda image, sigma: image[1:])
    with pytest.raises(InputError, match="prior"):
        mirestore.restore(burst, model=known, prior=lambda image, sigma: image * np.nan)


def test_the_callback_sees_each_round(shot):
    burst, truth, known = shot
    images = []
    result = mirestore.restore(burst, model=known, iterations=5, callback=images.append)
    assert len(images) == 5
    assert psnr(images[-1], truth) > psnr(images[0], truth)
    np.testing.assert_array_equal(result, mirestore.restore(burst, model=known, iterations=5))


def test_uncertainty_is_larger_where_fewer_frames_count():
    burst, truth, _ = simulated(6, blur=0, noise=0.02)
    valid = np.ones((6, *burst.size), bool)
    valid[1:, :, 64:] = False
    fewer, every = mirestore.uncertainty(burst, valid=valid), mirestore.uncertainty(burst)
    assert (every.shape, every.dtype) == (truth.shape, np.float32)
    assert np.median((fewer / every)[:, 76:]) > 1.3 * np.median((fewer / every)[:, :52])


@pytest.mark.parametrize(("scale", "camera"), [(1, {"blur": 7}), (1, {"blur": 0, "noise": 0.04}), (2, {"blur": 3})])
def test_two_deviations_cover_most_true_values(scale, camera):
    burst, truth, _ = simulated(5, scale, (96, 96), **camera)
    model = mirestore.fit(burst, scale=scale)
    covered = np.abs(mirestore.restore(burst, model=model) - truth) < 2 * mirestore.uncertainty(burst, model)
    assert 0.9 < covered.mean() < 0.998


def test_a_place_that_no_frame_shows_is_uncertain():
    burst, truth, _ = simulated(4, blur=0, shift=0, roll=0)
    valid = np.ones(burst.size, bool)
    valid[40:80, 40:80] = False
    errors = np.abs(mirestore.restore(burst, valid=valid) - truth)
    assert np.mean((errors < 2 * mirestore.uncertainty(burst, valid=valid))[~valid]) > 0.85
