import cv2
import numpy as np
import pytest
from skimage import data

import mirestore
from mirestore.burst import as_burst
from mirestore.evaluation.baselines import average, bicubic, fourier_accumulation
from mirestore.evaluation.methods import built_in
from mirestore.evaluation.metrics import align_to_truth, aligned_psnr, psnr

PHOTO = data.astronaut()[20:240, 110:330]
MERGERS = [name for name in built_in() if name not in ("mirestore", "bicubic")]


def test_bicubic_is_opencvs():
    frame = PHOTO[:30, :40] / np.float32(255)
    expected = cv2.resize(frame, (120, 90), interpolation=cv2.INTER_CUBIC)
    np.testing.assert_allclose(bicubic([frame, 0 * frame], 3), expected, atol=1e-5)


@pytest.mark.parametrize("name", MERGERS)
@pytest.mark.parametrize(("photo", "cfa"), [(PHOTO, None), (PHOTO[..., 1], None), (PHOTO, "GBRG")])
def test_merging_keeps_the_grid_and_the_exposure_and_removes_noise(name, photo, cfa):
    gains = [1, 0.8, 1, 1, 0.9, 1]
    burst, truth = mirestore.simulate(photo, 6, 2, size=(64, 80), blur=0, noise=0.04, cfa=cfa, gains=gains)
    image, inner, alignment = align_to_truth(built_in()[name](burst, scale=2), truth)
    assert image.dtype == np.float32
    assert np.abs(alignment.shift).max() < 0.3
    assert alignment.gain == pytest.approx(1, abs=0.02)
    assert psnr(image, inner) > aligned_psnr(bicubic(burst, 2), truth) + 0.3


def test_fourier_accumulation_favours_the_sharp_frame():
    burst, truth = mirestore.simulate(PHOTO, 4, 1, size=(160, 160), blur=[8, 8, 2, 8], noise=0.002)
    assert aligned_psnr(fourier_accumulation(burst), truth) > aligned_psnr(average(burst), truth) + 3


def test_masked_pixels_stay_out_of_the_average():
    frame, valid = PHOTO[:96, :96] / np.float32(255), np.ones((96, 96), bool)
    valid[40:46, 40:46] = False
    np.testing.assert_allclose(
        average(as_burst([frame, frame], valid=[None, valid]))[42:44, 42:44], frame[42:44, 42:44], atol=1e-3
    )
