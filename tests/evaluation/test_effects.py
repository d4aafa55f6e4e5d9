"""Each effect of the simulator: that it is in the frames, what the truth keeps of it, and what the true model holds."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import data

from mirestore import ForwardModel, InputError, SelfSupervisedLoss
from mirestore.evaluation.simulation import simulate_with_model

PHOTO = data.astronaut()[60:190, 160:290]
GREY = np.full((48, 48, 3), 118, np.uint8)
STILL = {"blur": 0, "shift": 0, "roll": 0, "noise": 0, "encoding": "linear"}


def shot(**options):
    return simulate_with_model(PHOTO, 2, 2, **{"size": (48, 52), "noise": 0, "blur": 2} | options)


def misfit(burst, truth, model):
    """The root-mean-square error with which the model predicts the second frame's valid samples."""
    return np.sqrt(SelfSupervisedLoss(model, burst, [1], norm="l2")(truth))


@pytest.mark.parametrize(
    "effects",
    [
        {"parallax": 4},
        {"moving": 3, "moving_blur": 4},
        {"readout": 1.5},
        {"readout": 1.5, "readout_axis": 1},
        {"defocus": [0, 1.5]},
        {"defocus": [(0, 2), (-2, 1)], "readout_axis": 1},
        {"flicker": 0.15, "gains": [1, 0.6], "encoding": "linear"},
        {"balance": 0.3, "cfa": "GRBG"},
        {"tone": 0.7},
        {"overlay": True},
        {"parallax": 3, "readout": 1, "flicker": 0.1, "defocus": 0.8, "tone": 0.5, "balance": 0.2, "overlay": True},
    ],
    ids=lambda effects: "+".join(effects),
)
def test_the_true_model_explains_an_effect_and_the_plain_one_does_not(effects, tmp_path):
    burst, truth, model = shot(**effects)
    model.save(tmp_path / "model.npz")
    plain = shot(**{name: effects[name] for name in effects.keys() & {"cfa", "gains", "encoding"}})[2]
    assert burst[0].dtype == truth.dtype == np.float32
    assert np.array_equal(model.motion, plain.motion)
    assert model.valid[1].mean() > 0.5
    error = misfit(burst, truth, ForwardModel.load(tmp_path / "model.npz"))
    assert error < 0.005
    assert misfit(burst, truth, plain) > 2.5 * error


@pytest.mark.parametrize(
    "effects",
    [{"readout": 2}, {"defocus": 2}, {"balance": 0.2}, {"demosaic": True, "sharpen": 1, "jpeg": 50}],
    ids=lambda effects: "+".join(effects),
)
def test_the_truth_is_spared_what_spoils_the_frames(effects):
    assert np.array_equal(shot(**effects)[1], shot()[1])


@pytest.mark.parametrize(
    "effects", [{"parallax": 4}, {"moving": 3}, {"lights": 9}, {"flicker": 0.3}, {"tone": 0.7}, {"overlay": True}]
)
def test_the_truth_is_what_a_still_camera_records_first(effects):
    burst, truth, _ = simulate_with_model(PHOTO, 2, 1, size=(48, 52), blur=0, noise=0, **effects)
    np.testing.assert_allclose(burst[0], truth, atol=2e-4)
    assert np.abs(truth - PHOTO[41:89, 39:91] / 255).max() > 0.05


@pytest.mark.parametrize("axis", [0, 1])
def test_a_rolling_shutter_bends_later_frames_and_gives_each_line_its_own_blur(axis):
    # A thin stripe across all lines, so that each line shows its own kernel's profile.
    photo, offsets = np.zeros((129, 24)), np.arange(-12, 12)
    photo[:, 12] = 1
    burst, _, model = simulate_with_model(
        photo.swapaxes(0, axis), 2, 1, **STILL | {"blur": 3}, readout=2, readout_axis=axis
    )
    profiles = np.array([frame.swapaxes(0, axis) for frame in burst])
    means = profiles @ offsets
    np.testing.assert_allclose(means[0], 0, atol=0.01)
    assert np.ptp(means[1]) > 1
    np.testing.assert_allclose(means[1], -model.frames[1].flow.values.swapaxes(0, axis)[:, 12, 1 - axis], atol=0.01)
    variances, zones = profiles[0, ::8] @ offsets**2, model.frames[0].shake.zones
    assert np.ptp(variances) > 0.3
    expected = [shake.weights @ shake.poses[:, 1 - axis] ** 2 for shake in map(model.frames[0].shake.at, zones)]
    np.testing.assert_allclose(variances, expected, atol=0.02)


def test_defocus_is_a_disc_whose_radius_follows_the_lines():
    dots = np.zeros((120, 24))
    dots[12::24, 12] = 1
    burst = simulate_with_model(dots, 2, 1, **STILL, defocus=[(3, 3), (-5, 5)])[0]
    images = np.reshape(burst.frames, (2, 5, 24, 24))
    variances = (
        np.einsum("fdij,aij->fda", images, (np.indices((24, 24)) - 12) ** 2) / images.sum(axis=(2, 3))[..., None]
    )
    radii = np.array([np.full(5, 3), np.linspace(-5, 5, 120)[12::24]])
    soft_rim = (np.abs(radii) > 1) / 8
    np.testing.assert_allclose(variances, np.dstack([radii**2 / 4 + soft_rim] * 2), atol=0.08)


def test_the_post_moves_by_the_models_flow():
    burst, _, model = simulate_with_model(PHOTO, 2, 1, **STILL, parallax=5)
    flow, post = model.frames[1].flow.values, np.s_[80:110, 92:103]
    assert 1 < np.abs(flow[95, 97]).max() <= 5
    np.testing.assert_allclose(burst[1][post], ndimage.shift(burst[0], (*-flow[95, 97], 0))[post], atol=0.02)
    np.testing.assert_allclose(burst[1][:, :70], burst[0][:, :70], atol=1e-6)


def test_a_moving_subject_is_blurred_along_its_way_and_sharp_in_the_truth():
    burst, truth, model = simulate_with_model(PHOTO, 2, 1, **STILL, moving_blur=[5, 0])
    np.testing.assert_allclose(burst[1], truth, atol=1e-4)
    steps = [ndimage.shift(truth, (0.6 * step, 0.8 * step, 0)) for step in np.linspace(-2.25, 2.25, 10)]
    np.testing.assert_allclose(burst[0][55:75, 29:49], np.mean(steps, axis=0)[55:75, 29:49], atol=0.02)
    assert not model.valid[0][65, 39]
    assert model.valid[1].all()


def test_lamps_keep_their_light_when_they_are_shaken():
    still, shaken = (simulate_with_model(GREY, 1, 1, blur=blur, noise=0, lights=30)[0][0] for blur in (0, 5))
    assert still.max() == shaken.max() == 1
    assert np.sum(shaken == 1) > 2 * np.sum(still == 1)


def test_the_overlay_stays_with_the_sensor():
    burst, truth, model = shot(overlay=True, noise=0.02)
    covered = model.covered(*model.whole)
    assert np.array_equal(np.array(burst.frames)[:, ~covered], np.array(shot(noise=0.02)[0].frames)[:, ~covered])
    assert not np.array(burst.frames)[:, [0, 2, -3, -1]].any()
    assert not truth[:6].any()
    assert covered[3:-3].sum() > 50


def test_flicker_and_balance_have_their_stated_size():
    bands = np.array(simulate_with_model(GREY, 2, 1, **STILL, flicker=0.2, readout_axis=1)[0].frames) / 0.1812
    np.testing.assert_allclose(bands.min(axis=2), 0.8, atol=0.01)
    np.testing.assert_allclose(bands.max(axis=2), 1.2, atol=0.01)
    assert np.abs(bands[0] - bands[1]).max() > 0.05
    gains = np.array(simulate_with_model(GREY, 9, 1, **STILL, balance=0.1)[0].frames)[:, 9, 9] / 0.1812
    np.testing.assert_allclose([*gains[0], *gains[:, 1]], 1, atol=1e-3)
    assert 0.07 < np.abs(gains - 1).max() <= 0.1


def test_the_tone_curve_adds_contrast_and_is_left_to_be_found():
    burst, truth, _ = shot(tone=0.6)
    plain = shot()[1]
    np.testing.assert_allclose(truth, 0.4 * plain + 0.6 * (3 * plain**2 - 2 * plain**3), atol=1e-3)
    assert burst.encoding is None


def test_demosaicking_keeps_each_pixels_own_colour_and_correlates_the_noise():
    plain, demosaicked = (shot(demosaic=demosaic)[0][0] for demosaic in (False, True))
    np.testing.assert_allclose(demosaicked[2:-2:2, 2:-2:2, 0], plain[2:-2:2, 2:-2:2, 0], atol=1e-3)
    assert np.abs(demosaicked - plain).mean() < 0.02
    red = simulate_with_model(GREY, 1, 1, blur=0, noise=0.01, demosaic=True)[0][0][..., 0]
    assert np.corrcoef(red[1:].ravel(), red[:-1].ravel())[0, 1] > 0.5


def test_sharpening_is_an_unsharp_mask_and_jpeg_follows_its_quality():
    plain = shot()[0][0]
    expected = plain + 0.8 * (plain - ndimage.gaussian_filter(plain, (1, 1, 0)))
    np.testing.assert_allclose(shot(sharpen=0.8)[0][0], expected.clip(0, 1), atol=1e-5)
    fine, coarse = (np.abs(shot(jpeg=quality)[0][0] - plain).mean() for quality in (95, 30))
    assert 0 < 2 * fine < coarse < 0.03


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parallax": -1}, "parallax must be"),
        ({"readout": np.inf}, "readout must be"),
        ({"flicker": 1}, "from 0 to 0.9"),
        ({"readout_axis": 2}, "0 or 1"),
        ({"defocus": [1, 2, 3]}, "each of the 2 frames"),
        ({"moving_blur": -1}, "moving_blur must be"),
        ({"jpeg": 0}, "from 1 to 100"),
        ({"tone": 0.5, "cfa": "RGGB"}, "cannot go with cfa"),
        ({"photo": PHOTO[..., 0], "balance": 0.1}, "need an RGB photo"),
    ],
)
def test_bad_effects_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        simulate_with_model(**{"photo": PHOTO, "frames": 2} | options)
