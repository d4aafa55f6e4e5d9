"""Bursts that the plain model does not describe come out no worse than their reference."""

import warnings

import cv2
import numpy as np
import pytest
from bursts import photo, psnr, simulated
from scipy import ndimage
from skimage import data

import mirestore
from mirestore import InputError, RestorationWarning
from mirestore.evaluation.simulation import simulate_with_model
from mirestore.io import load
from mirestore.model.response import linear_to_srgb, srgb_to_linear
from mirestore.operators import Shake
from mirestore.operators.warp import project
from mirestore.solvers.blind.lattice import MOST_POSES, Support


def in_bytes(frames):
    return [np.rint(255 * np.clip(frame, 0, 1)).astype(np.uint8) for frame in frames]


def middles(model):
    """Where each frame's middle lies in the reference."""
    return [project(motion, np.array(model.size) / 2) for motion in model.motion]


def gain(frames, truth, scale=1, **options):
    """In dB over the enlarged first frame."""
    first = cv2.resize(load(frames).samples(0), truth.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    with warnings.catch_warnings(action="ignore", category=RestorationWarning):
        return psnr(mirestore.restore(frames, scale=scale, **options), truth) - psnr(first, truth)


@pytest.mark.parametrize("effect", [{"parallax": 4}, {"moving": 5, "moving_blur": 3}, {"overlay": True}])
@pytest.mark.parametrize("scale", [1, 2])
def test_what_the_homography_misses(effect, scale):
    burst, truth, _ = simulated(6, scale, (120, 120), blur=5 / scale, **effect)
    assert gain(burst, truth, scale) > 1.5


def test_an_overlay_is_found_only_where_there_is_one():
    burst, _, known = simulated(6, size=(160, 160), blur=0, shift=8, overlay=True)
    model = mirestore.fit(burst)
    assert model.covered(*model.whole)[known.covered(*known.whole)].mean() > 0.7
    np.testing.assert_allclose(middles(model), middles(known), atol=0.5)
    assert mirestore.fit(simulated(6, size=(160, 160), blur=0, shift=8)[0]).overlay is None


def test_where_no_frame_agrees_the_reference_stands_and_says_so():
    burst, truth, _ = simulated(4, size=(128, 128), blur=0, shift=0, roll=0)
    frames = list(burst)
    for turn in range(1, 4):
        frames[turn] = frames[turn].copy()
        frames[turn][:, 64:] = np.rot90(photo(colour=True)[60:188, 60:188, 1], turn)[:, :64]
    with pytest.warns(RestorationWarning, match="from the reference alone"):
        image = mirestore.restore(frames)
    assert psnr(image, truth) > psnr(burst[0], truth) - 0.5


@pytest.mark.parametrize("top", [4, 255])
def test_a_frame_of_noise_is_left_out(top):
    frames = in_bytes(simulated(4, size=(128, 128), blur=0)[0])
    with pytest.warns(RestorationWarning, match="frame 4 is left out"):
        model = mirestore.fit([*frames, np.random.default_rng(1).integers(0, top, (128, 128), np.uint8)])
    assert model.used == [0, 1, 2, 3]


@pytest.mark.parametrize(("pedestal", "span"), [(30_000, 300), (273.0, 20), (-5.0, 1)])
def test_a_pedestal_changes_nothing(pedestal, span):
    burst, truth, _ = simulated(4, blur=6, noise=0.002, encoding="linear")
    plain = psnr(mirestore.restore(list(burst)), truth)
    raised = mirestore.restore([pedestal + span * frame.astype(float) for frame in burst])
    assert psnr((raised - pedestal) / span, truth) > plain - 1.5


@pytest.mark.parametrize("value", [50, 1e30, -1e9, np.nan])
def test_a_wild_pixel_changes_only_its_own_place(value):
    burst, truth, _ = simulated(4, blur=0, encoding="linear")
    frames = np.array(list(burst))
    clean = mirestore.restore(frames)
    frames[1, 50, 60] = value
    assert psnr(mirestore.restore(frames), truth) > psnr(clean, truth) - 0.3


def test_the_model_of_another_burst_is_refused():
    model = mirestore.fit(simulated(3, blur=0)[0])
    with pytest.raises(InputError, match="not the frame that the model was fitted to"):
        mirestore.restore([frame[::-1] for frame in simulated(3, blur=0)[0]], model=model)


def test_stars_keep_their_light_and_their_place():
    random, sky = np.random.default_rng(0), np.zeros((160, 160))
    places = 20 + 15 * np.argwhere(np.ones((8, 8))) + random.integers(-4, 5, (64, 2))
    sky[*places.T] = np.geomspace(300, 30_000, 64)
    sky = ndimage.gaussian_filter(sky, 1.2)
    shifts = [(0, 0), *random.uniform(-7, 7, (5, 2))]
    frames = [random.poisson(100 + ndimage.shift(sky, shift).clip(0)).astype(np.float32) for shift in shifts]
    model = mirestore.fit(frames)
    assert model.reach == 0
    np.testing.assert_allclose(middles(model), 80 - np.array(shifts), atol=0.2)
    kept, true = (
        ndimage.uniform_filter(each, 7)[*places[32:].T] for each in (mirestore.restore(frames, model=model) - 100, sky)
    )
    np.testing.assert_allclose(kept, true, rtol=0.1)


def test_slight_shakes_in_noise_are_not_taken_for_a_pan():
    burst, truth = mirestore.simulate(data.coffee(), 4, 1, size=(96, 112), blur=5, noise=0.015)
    assert psnr(mirestore.restore(burst), truth) > psnr(burst[0], truth) + 2


@pytest.mark.parametrize(
    ("frames", "size", "blur", "noise", "seed"), [(2, (179, 97), 7, 0.015, 111), (4, (155, 182), 12, 0.03, 62)]
)
def test_kernels_do_not_run_away_along_a_brick_wall(frames, size, blur, noise, seed):
    burst, truth = mirestore.simulate(data.brick(), frames, 1, seed, size=size, blur=blur, noise=noise)
    with warnings.catch_warnings(action="ignore", category=RestorationWarning):
        assert psnr(mirestore.restore(burst), truth) > psnr(burst[0], truth)


def test_a_photographs_own_softness_is_not_taken_for_a_lens():
    burst, truth, known = simulate_with_model(data.coffee()[50:350, 150:450], 6, 2, size=(128, 128), blur=0)
    model = mirestore.fit(burst, scale=2)
    told = mirestore.restore(burst, model=model, lens=known.lens)
    assert psnr(mirestore.restore(burst, model=model), truth) > psnr(told, truth) - 2


def test_a_clipped_window_stays_white():
    scene = 0.7 * photo()
    scene[100:140, 90:150] = 2.0
    burst, truth, _ = simulate_with_model(scene.astype(np.float32), 5, 1, size=(128, 128), blur=8)
    assert mirestore.restore(burst)[ndimage.binary_erosion(truth >= 1, iterations=3)].min() > 0.9


def test_periodic_frames_get_no_shake():
    rows, columns = np.indices((200, 200))
    board = ndimage.gaussian_filter(0.15 + 0.7 * ((rows // 8 + columns // 8) % 2), 0.6)
    burst, truth, _ = simulate_with_model(board, 4, 1, size=(128, 128), blur=0)
    assert mirestore.fit(burst).reach == 0
    assert gain(burst, truth) > 0


@pytest.mark.parametrize("sharp", [0, 5])
def test_the_one_sharp_frame_is_not_outvoted(sharp):
    blurs = [0 if index == sharp else 9 for index in range(9)]
    burst, truth, _ = simulated(9, size=(128, 128), blur=blurs, roll=3)
    assert psnr(mirestore.restore(burst), truth) > 30


def test_eight_frames_do_no_worse_than_seven():
    burst, truth, model = simulated(8, blur=7)
    eight, seven = (mirestore.restore(burst[:count], model=model.select(range(count))) for count in (8, 7))
    assert psnr(eight, truth) > psnr(seven, truth)


@pytest.mark.parametrize("texture", ["grass", "brick"])
def test_a_single_sharp_texture_is_neither_deblurred_nor_smoothed(texture):
    burst, truth = mirestore.simulate(getattr(data, texture)(), 1, 1, size=(96, 96), blur=0)
    assert gain(in_bytes(burst), truth) > -0.3


def test_a_soft_scene_is_not_taken_for_a_soft_lens():
    burst, truth = mirestore.simulate(ndimage.gaussian_filter(data.camera() / 255, 3), 6, 4, size=(80, 80), blur=0)
    assert gain(in_bytes(burst), truth, 4) > 0


@pytest.mark.filterwarnings("ignore:.*from the reference alone")  # the brighter frames are clipped there
@pytest.mark.parametrize("reference", [0, 1, 2])
def test_a_wide_bracket_under_a_tone_curve(reference):
    light = srgb_to_linear(photo(colour=True)) * np.geomspace(0.02, 1, 256)[:, None]
    values = [linear_to_srgb(factor * light).clip(0, 1) for factor in (1, 8, 64)]
    truths = [0.5 * each + 0.5 * each**2 * (3 - 2 * each) for each in values]
    noise = np.random.default_rng(0).normal(0, 0.004, (3, *light.shape))
    model = mirestore.fit(frames := in_bytes(truths + noise), reference=reference)
    assert (model.used, model.reach, bool(model.response.curve)) == ([0, 1, 2], 0, True)
    assert psnr(mirestore.restore(frames, model=model), truths[reference]) > 42


def test_a_cloud_of_poses_is_bounded():
    poses = np.random.default_rng(0).uniform(-30, 30, (3000, 3))
    assert len(Support.of(Shake(poses, np.full(3000, 1 / 3000)), np.ones(3)).nodes) <= MOST_POSES
