import numpy as np
import pytest
from skimage import data

import mirestore
from mirestore.evaluation.handheld import gaussian_lens
from mirestore.evaluation.simulation import simulate_with_model

PHOTO = data.astronaut()[40:240, 120:340]
INNER = np.s_[10:-10, 10:-10]


def rms(difference):
    return np.sqrt(np.mean(difference**2))


@pytest.mark.parametrize(
    ("scale", "camera"),
    [
        (1, {"roll": 2}),
        (2, {"lens": np.array([[0, 0, 0], [1, 2, 0], [0, 0, 1]])}),
        (3, {"gains": [2, 1, 1.5], "encoding": "linear"}),
        (4, {"cfa": "GRBG", "blur": [0, 2, 3], "lens": gaussian_lens(0.7, 2, 30)}),
    ],
)
def test_the_true_model_predicts_the_frames(scale, camera):
    burst, truth, model = simulate_with_model(PHOTO, 3, scale, size=(44, 48), noise=0, **camera)
    model.check(burst)
    assert truth.shape == (44 * scale, 48 * scale, 3)
    assert truth.dtype == burst[0].dtype == np.float32
    for index, frame in enumerate(burst):
        # At scale 1 the photo reaches the Nyquist limit, where the two interpolations differ.
        assert rms((model.predict(truth, index) - frame)[INNER]) < (0.007 if scale == 1 else 0.003)


def test_a_still_camera_averages_blocks_of_the_photo():
    burst, truth = mirestore.simulate(PHOTO[..., 1], 1, 2, blur=0, noise=0, lens=np.ones((1, 1)), encoding="linear")
    np.testing.assert_allclose(burst[0], truth.reshape(100, 2, 110, 2).mean(axis=(1, 3)), atol=1e-4)
    np.testing.assert_allclose(mirestore.simulate(PHOTO, 1, 2, blur=0)[1], PHOTO / 255, atol=1e-5)


def test_noise_has_the_stated_strength_and_follows_the_seed():
    grey = np.full((64, 64), 118, np.uint8)
    bursts = [
        mirestore.simulate(grey, 2, 1, seed, blur=0, noise=[0.01, 0.03], encoding="linear")[0] for seed in (0, 0, 1)
    ]
    np.testing.assert_allclose([frame.std() for frame in bursts[0]], [0.01, 0.03], rtol=0.05)
    assert np.array_equal(bursts[0][1], bursts[1][1])
    assert not np.array_equal(bursts[0][1], bursts[2][1])


def test_the_true_model_masks_the_moving_disc():
    burst, truth, model = simulate_with_model(PHOTO, 3, 2, blur=0, noise=0, moving=5)
    error, valid = (model.predict(truth, 2) - burst[2])[INNER], model.valid[2][INNER]
    assert rms(error[valid]) < 0.003
    assert rms(error[~valid]) > 0.05
    assert rms((model.predict(truth, 0) - burst[0])[INNER]) < 0.003


@pytest.mark.parametrize(
    "options", [{"frames": 0}, {"scale": 5}, {"size": (200, 200)}, {"blur": [1, 2]}, {"lens": np.ones((2, 2))}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(mirestore.InputError):
        mirestore.simulate(PHOTO, **options)
