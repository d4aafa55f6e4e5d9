"""Things that pass for each other: hot pixels and stars, a followed subject and dust, noise or motion and shake."""

import numpy as np
import pytest
from bursts import photo, psnr, simulated
from scipy import ndimage

import mirestore
from mirestore.operators.warp import project


def test_a_few_stars_set_the_alignment_and_hot_pixels_go_with_their_glow():
    random, side, shifts = np.random.default_rng(0), 192, np.outer(range(10), (0.6, 1.1))
    places, peaks = random.uniform(0, side, (30, 2)), random.uniform(0.05, 0.4, 30)
    hot = (random.random((side, side)) < 0.003) * 0.4
    dark = ndimage.convolve(hot, np.outer([0.3, 1, 0.3], [0.3, 1, 0.3]))

    def sky(shift):
        rows, columns = np.exp(-((np.arange(side) - (places - shift).T[..., None]) ** 2) / 3.4)
        return 0.1 + (rows.T * peaks) @ columns

    frames = [sky(shift) + dark + random.normal(0, 0.01, dark.shape) for shift in shifts]
    model, middle = mirestore.fit(frames), np.full(2, side / 2)
    np.testing.assert_allclose([project(motion, middle) - middle for motion in model.motion], shifts, atol=0.3)
    left = mirestore.restore(frames, model=model) - sky(shifts[0])
    assert left[dark > 0].sum() < 0.15 * dark.sum()


def test_a_subject_that_the_camera_follows_is_not_taken_for_dust():
    random = np.random.default_rng(0)
    subject = 0.5 + 0.6 * ndimage.gaussian_filter(random.normal(size=(50, 50)), 1.2)
    frames = [photo()[40:200, 3 * index : 3 * index + 200].copy() for index in range(6)]
    for frame in frames:
        frame[55:105, 75:125] = subject
        frame += random.normal(0, 0.004, frame.shape)
    assert psnr(mirestore.restore(frames)[55:105, 75:125], subject) > 35


@pytest.mark.parametrize("seed", range(3))
def test_noisy_mosaics_from_a_steady_camera_get_no_shake(seed):
    burst, _, _ = simulated(12, 2, (64, 64), True, seed, blur=0, noise=0.04, cfa="RGGB")
    assert mirestore.fit(burst, scale=2).usual_extent < 0.3


@pytest.mark.parametrize("step", [1, -1], ids=["plain", "mirrored"])
def test_a_thing_that_moves_does_not_shape_the_kernels(step):
    burst, truth, _ = simulated(4, 1, (160, 160), True, blur=5, moving=5)
    result = mirestore.restore([frame[:, ::step] for frame in burst])[:, ::step]
    assert psnr(result, truth) > psnr(burst[0], truth) + 6
