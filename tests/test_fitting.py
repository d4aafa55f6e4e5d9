"""`fit` recovers what a simulated camera did."""

import numpy as np
import pytest
from bursts import photo, psnr, simulated
from scipy import ndimage, signal

import mirestore
from mirestore import InputError, RestorationWarning
from mirestore.model.lens import gaussian_kernel, square_pixel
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


def test_each_frames_gain():
    gains = [1, 0.6, 1.2, 0.8]
    burst, *_ = simulated(4, blur=0, noise=0.01, gains=gains, encoding="linear", read_share=1)
    np.testing.assert_allclose(mirestore.fit(burst).gain, gains, rtol=0.02)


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


def test_of_equals_the_best_reference_is_a_typical_one():
    frames = [frame.copy() for frame in simulated(5, blur=0, shift=0, roll=0)[0]]
    frames[0][60] = 1  # a satellite's trail has more detail than any frame
    assert mirestore.fit(frames, reference="best").reference != 0


def test_a_frame_upside_down_is_turned():
    burst, truth, _ = simulated(4, blur=0, noise=0.02)
    frames = [*list(burst)[:3], burst[3][::-1, ::-1]]
    assert psnr(mirestore.restore(frames), truth) == pytest.approx(psnr(mirestore.restore(burst), truth), abs=0.3)


def test_what_most_frames_show_is_kept_on_request():
    burst, truth, _ = simulated(6, size=(128, 128), blur=0, noise=0.01)
    frames, passer = [frame.copy() for frame in burst], np.s_[20:44, 90:110]
    frames[0][passer] = 0.1
    assert np.abs(mirestore.restore(frames)[passer] - 0.1).mean() < 0.02
    assert np.abs(mirestore.restore(frames, keep="common") - truth)[passer].mean() < 0.02


@pytest.mark.parametrize("scale", [1, 2])
def test_a_gaussian_lens_is_undone_on_request(scale):
    burst, truth, _ = simulated(6, scale, (100, 100), blur=0, lens=gaussian_kernel(np.eye(2) * (1.2 * scale) ** 2))
    assert (
        psnr(mirestore.restore(burst, scale=scale, lens=1.2), truth)
        > psnr(mirestore.restore(burst, scale=scale), truth) + 1.5
    )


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


def test_steady_bytes_of_linear_light_are_known_by_their_edges():
    page = 0.05 + 0.6 * (ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(400, 400)), 2.5) > 0)
    for encoding in "linear", "srgb":
        burst, _ = mirestore.simulate(page, 4, 2, size=(160, 160), blur=0, noise=0.003, read_share=1, encoding=encoding)
        assert mirestore.fit([np.rint(255 * frame.clip(0, 1)).astype(np.uint8) for frame in burst]).encoding == encoding


@pytest.mark.parametrize("reference", [7, "best"])
def test_a_long_burst_is_fitted_in_groups_to_one_reference(reference):
    burst, _, known = simulated(50, size=(64, 64), blur=0, noise=0.02, gains=np.linspace(1, 0.6, 50))
    model = mirestore.fit([*burst, burst[3]], reference=reference, encoding="srgb")
    assert model.used == list(range(50))
    assert reference in ("best", model.reference)
    middles = [
        project(each, np.full(2, 32))
        for each in (*model.motion[:50], *np.linalg.inv(known.motion[model.reference]) @ known.motion)
    ]
    np.testing.assert_allclose(middles[:50], middles[50:], atol=0.15)
    np.testing.assert_allclose(model.gain[:50] / model.gain[0], known.gain, rtol=0.03)
