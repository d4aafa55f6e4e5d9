"""`fit` recovers what a simulated camera did."""

from dataclasses import replace

import numpy as np
import pytest
from bursts import photo, psnr, simulated
from scipy import ndimage, signal

import mirestore
from mirestore import InputError, RestorationWarning
from mirestore.calibration.lens import gaussian_kernel, square_pixel
from mirestore.calibration.selection import calibrated
from mirestore.motion.luminance import Luminance
from mirestore.operators import Shake
from mirestore.operators.sensor import block_centre
from mirestore.operators.warp import project

NOISE = [0.002, 0.004, 0.008, 0.002]


@pytest.fixture(scope="module")
def shaken():
    burst, truth, known = simulated(4, 1, (176, 192), blur=9, roll=1.5, shift=6, noise=NOISE)
    return burst, truth, known, mirestore.fit(list(burst))


def misalignment(model, known):
    points = (model.corners + model.size) / 3
    return max(
        np.abs(project(a, points) - project(b, points)).max() for a, b in zip(model.motion, known.motion, strict=True)
    )


def test_shifts_and_roll_between_shaken_frames(shaken):
    *_, known, model = shaken
    assert misalignment(model, known) < 0.25
    np.testing.assert_array_equal(model.motion[0], np.eye(3))


@pytest.mark.parametrize("at", [(88, 96), (25, 25), (150, 165)])
def test_kernels_across_the_picture(shaken, at):
    *_, known, model = shaken
    for frame in range(len(model)):
        found, true = model.kernel(frame, at), known.kernel(frame, at)
        assert found.min() >= 0
        assert found.sum() == pytest.approx(1)
        assert signal.correlate2d(found, true).max() > 0.85 * np.linalg.norm(found) * np.linalg.norm(true)


def test_the_history_runs_from_coarse_to_fine(shaken):
    pixels, costs, changes = np.transpose(shaken[3].history)
    assert pixels[0] > 3
    assert pixels[-1] == 1
    assert (np.diff(pixels) <= 0).all()
    assert np.isfinite(costs).all()
    assert changes[-1] < changes.max() / 3


def test_the_shake_is_undone(shaken):
    burst, truth, _, model = shaken
    assert psnr(mirestore.restore(burst, model=model), truth) > psnr(burst[0], truth) + 8


def test_sharp_frames_get_no_shake_and_a_fine_alignment():
    burst, _, known = simulated(6, 2, (96, 96), blur=0, roll=2, shift=5)
    model = mirestore.fit(burst, scale=2)
    assert model.reach == 0
    assert misalignment(model, known) < 0.05


def test_each_frames_noise_and_gain():
    gains, noise = [1, 0.6, 1.2, 0.8], [0.006, 0.012, 0.024, 0.008]
    burst, *_ = simulated(4, blur=0, noise=noise, gains=gains, encoding="linear", read_share=1)
    model = mirestore.fit(burst, max_blur=0)
    np.testing.assert_allclose(model.gain, gains, rtol=0.02)
    np.testing.assert_allclose(model.noise, noise, rtol=0.25)


@pytest.mark.parametrize(("encoding", "colour"), [("linear", True), ("srgb", False)])
def test_an_unusual_encoding(encoding, colour):
    burst, *_ = simulated(4, colour=colour, blur=8, noise=0.001, encoding=encoding)
    assert mirestore.fit(list(burst)).encoding == encoding


def test_max_blur_bounds_the_shake():
    burst, *_ = simulated(3, blur=6, roll=0)
    assert 0 < mirestore.fit(burst, max_blur=4).reach < 3 < mirestore.fit(burst).reach


@pytest.mark.parametrize("scale", [1, 2, 3, 4])
def test_a_square_pixel_makes_sampling_a_mean_over_the_block(scale):
    taps = signal.convolve2d(square_pixel(scale), block_centre(scale)[0]).sum(axis=0)
    np.testing.assert_allclose(np.trim_zeros(taps), np.full(scale, 1 / scale))


def test_a_shake_of_about_a_pixel_is_kept_when_enlarging():
    burst, truth, known = simulated(8, 2, (120, 120), blur=1.6)
    model = mirestore.fit(burst, scale=2)
    np.testing.assert_allclose(model.shake_extents, known.shake_extents, atol=0.25)
    assert psnr(mirestore.restore(burst, model=model), truth) > psnr(
        mirestore.restore(burst, scale=2, max_blur=0), truth
    )


def test_an_astigmatic_lens():
    burst, truth, _ = simulated(8, 2, (120, 120), blur=0, lens=gaussian_kernel(np.diag([0.3, 1.7])))
    model = mirestore.fit(burst, scale=2)
    squares = (np.arange(len(model.lens)) - len(model.lens) // 2) ** 2
    assert model.lens.min() >= 0
    assert model.lens.sum() == pytest.approx(1)
    assert model.lens.sum(axis=1) @ squares < model.lens.sum(axis=0) @ squares < 2.2
    without = mirestore.restore(burst, model=model, lens=np.ones((1, 1)))
    assert psnr(mirestore.restore(burst, model=model), truth) > psnr(without, truth) + 1


def test_flow_and_masks_appear_only_where_the_scene_moves():
    burst, truth, _ = simulated(5, 1, (128, 144), colour=True, blur=0, moving=6)
    model = mirestore.fit(burst)
    assert model.valid[0].all()
    assert all(0.6 < valid.mean() < 1 for valid in model.valid[1:])
    assert psnr(mirestore.restore(burst, model=model), truth) > psnr(burst[0], truth) - 0.2
    at_rest = mirestore.fit(simulated(5, 1, (128, 144), colour=True, blur=0)[0])
    assert all(frame.flow is None for frame in at_rest.frames)
    assert np.mean(at_rest.valid) > 0.99


def test_a_frame_of_another_scene():
    frames = list(simulated(4, blur=0)[0])
    stray = photo(colour=True)[:112, :128, 1].astype(np.float32)
    with pytest.warns(RestorationWarning, match="frame 2 is left out"):
        assert mirestore.fit([*frames[:2], stray, *frames[2:]]).used == [0, 1, 3, 4]
    with pytest.raises(InputError, match="frame 0 is the reference, but shows another scene"):
        mirestore.fit([stray, *frames])


def test_the_best_reference_is_the_sharpest():
    burst, *_ = simulated(3, blur=[8, 0, 6])
    assert mirestore.fit(burst, reference="best", max_blur=0).reference == 1


def test_a_shake_that_fails_on_held_out_samples_is_dropped():
    burst, _, known = simulated(4, blur=0)
    wrong = [Shake(np.outer([-3, 3], [np.cos(turn), np.sin(turn), 0]), np.full(2, 0.5)) for turn in range(4)]
    model = replace(known, frames=tuple(replace(f, shake=shake) for f, shake in zip(known.frames, wrong, strict=True)))
    judged, worth = calibrated(Luminance(burst, model.response), model, frozenset(), None)
    assert judged.reach == 0
    assert worth < 0


def test_hot_pixels_do_not_survive_but_stars_do():
    burst, truth, _ = simulated(5, size=(64, 80), colour=True, blur=0, cfa="RGGB")
    frames = 0.5 * np.array(list(burst))
    frames[:, 20, 31] = frames[:, 45, 52] = 1
    model = mirestore.fit(frames, cfa="RGGB")
    assert {(20, 31), (45, 52)} <= set(zip(*np.nonzero(~model.valid[0]), strict=True))
    assert np.abs(mirestore.restore(frames, model=model) - 0.5 * truth)[[20, 45], [31, 52]].max() < 0.1
    star = np.zeros((32, 32))
    star[15, 16] = 2
    assert mirestore.fit([0.05 + ndimage.gaussian_filter(star, 0.6)] * 3, cfa="RGGB").valid[0].all()
