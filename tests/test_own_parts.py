"""The paper's baseline, and the parts of `fit` and `restore` that a caller may bring."""

import numpy as np
import pytest
from bursts import psnr, simulated
from scipy import ndimage

import mirestore
from mirestore import InputError


@pytest.fixture(scope="module")
def shot():
    return simulated(4, blur=7)


@pytest.mark.parametrize("scale", [1, 2])
def test_algorithm_1_as_printed_deblurs(scale):
    burst, truth, _ = simulated(4, scale, (112, 112), blur=8 / scale, noise=0.002)
    image = mirestore.solvers.zhang_carin(burst, scale, max_blur=12 / scale)
    assert psnr(image, truth) > psnr(ndimage.zoom(burst[0], scale, grid_mode=True, mode="reflect"), truth) + 2


@pytest.mark.parametrize("max_blur", [0, None])
def test_algorithm_1_takes_no_blur_or_any(max_blur):
    burst, truth, _ = simulated(3, size=(48, 48), blur=0)
    assert psnr(mirestore.solvers.zhang_carin(burst, max_blur=max_blur), truth) > 25


def test_the_true_model_beats_the_blind_fit(shot):
    burst, truth, known = shot
    assert psnr(mirestore.restore(burst, model=known), truth) > psnr(mirestore.restore(burst), truth)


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
    assert set(seen) == {(2, float)}
    with pytest.raises(InputError, match="its image's shape"):
        mirestore.restore(burst, model=known, prior=lambda image, sigma: image[1:])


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
