import numpy as np
import pytest
from scipy import ndimage
from skimage import data

from mirestore import InputError
from mirestore.evaluation.alignment import Alignment
from mirestore.evaluation.metrics import align_to_truth, aligned_psnr, psnr, ssim

TRUTH = ndimage.gaussian_filter(data.astronaut()[60:160, 170:290] / np.float32(255), (0.8, 0.8, 0))


def test_psnr_and_ssim_have_their_defined_values():
    assert psnr(TRUTH + 0.01, TRUTH) == pytest.approx(40, abs=1e-3)
    assert psnr(TRUTH, TRUTH) == 100
    dark, bright = np.full((20, 20), 0.2), np.full((20, 20), 0.4)
    assert ssim(dark, bright) == pytest.approx((2 * 0.2 * 0.4 + 1e-4) / (0.2**2 + 0.4**2 + 1e-4))


def test_an_alignment_moves_down_and_right():
    np.testing.assert_allclose(Alignment((2, -3), 0.5)(TRUTH)[2:, :-3], 0.5 * TRUTH[:-2, 3:], atol=1e-6)


@pytest.mark.parametrize("shift", [(0, 0), (1.5, 1.5), (-7.3, 4.6)])
def test_a_shift_and_a_gain_are_undone(shift):
    image, truth, alignment = align_to_truth(0.8 * ndimage.shift(TRUTH, (*shift, 0), mode="mirror"), TRUTH)
    np.testing.assert_allclose(alignment.shift, -np.array(shift), atol=0.02)
    assert alignment.gain == pytest.approx(1.25, abs=0.002)
    assert truth.shape == (76, 96, 3)
    assert psnr(image, truth) > 50


def test_the_border_does_not_count_and_the_rest_does():
    framed = TRUTH.copy()
    framed[:5] = 0
    assert aligned_psnr(framed, TRUTH) > 80
    assert aligned_psnr(framed, TRUTH, border=2) < 30


def test_flat_images_stay_in_place():
    flat = np.full((40, 40), 0.5, np.float32)
    assert align_to_truth(flat, flat).alignment == Alignment()


@pytest.mark.parametrize(("image", "border"), [(TRUTH[1:], 12), (TRUTH, 45), (TRUTH, -1)])
def test_bad_shapes_and_borders_are_refused(image, border):
    with pytest.raises(InputError):
        align_to_truth(image, TRUTH, border)


@pytest.mark.parametrize("shift", [(0.5, 0.5), (-1.5, 0.3), (0.1, 4.75)])
def test_a_shift_weakens_neither_noise_nor_a_checkerboard(shift):
    noise = np.random.default_rng(0).normal(size=(256, 256))
    checkerboard = (-1.0) ** np.indices(noise.shape).sum(axis=0)
    for pattern in noise, checkerboard:
        assert Alignment(shift)(pattern)[20:-20, 20:-20].std() == pytest.approx(1, abs=0.015)


@pytest.mark.parametrize("fault", ["checkerboard", "stripes", "noise"])
@pytest.mark.parametrize("shift", [0, 0.5])
def test_an_alignment_forgives_no_fault(fault, shift):
    rows, columns, _ = np.indices(TRUTH.shape)
    noise = np.random.default_rng(0).normal(size=TRUTH.shape)
    pattern = {"checkerboard": (-1.0) ** (rows + columns), "stripes": (-1.0) ** rows, "noise": noise}[fault]
    truth = 0.25 + TRUTH / 4  # so that nothing is clipped
    image = ndimage.shift(truth, (shift, shift, 0), mode="mirror") + 0.1 * pattern
    assert aligned_psnr(image, truth) == pytest.approx(20, abs=0.1)
