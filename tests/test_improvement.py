"""The measured verdict agrees with what was done to the pictures."""

import numpy as np
import pytest
from bursts import photo, simulated
from scipy import ndimage

from mirestore import ForwardModel, fit, restore
from mirestore.burst import as_burst
from mirestore.improvement import improvement


def measured(frame, result):
    return improvement(as_burst([frame]), ForwardModel.from_kernels([[[1]]], frame.shape), result.astype(np.float32))


def test_a_third_of_the_noise_is_three_times_less():
    noise = np.random.default_rng(0).normal(0, 0.06, photo().shape)
    assert measured(photo() + noise, photo() + noise / 3) == pytest.approx((3, 1), rel=0.12)


def test_a_softened_result_is_called_that():
    assert "less fine detail" in measured(photo(), ndimage.gaussian_filter(photo(), 1.5)).sentence(1)


def test_an_unchanged_photograph_says_so():
    assert measured(photo(), photo()).sentence(1) == "The result is no cleaner and no sharper than the frame."


@pytest.mark.parametrize(("camera", "scale"), [({"blur": 7}, 1), ({"blur": 0, "colour": True, "cfa": "RGGB"}, 2)])
def test_deblurring_and_enlarging_add_detail(camera, scale):
    burst, *_ = simulated(6, scale, (96, 96), **camera)
    model = fit(burst, scale=scale)
    assert improvement(burst, model, restore(burst, model=model)).sharpness > 1.15
