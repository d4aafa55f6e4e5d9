"""What `compare` ranks by: the correction that held-out frames ask of an image."""

from dataclasses import replace

import numpy as np
import pytest
from bursts import simulated
from scipy.ndimage import gaussian_filter

import mirestore
from mirestore.burst import as_burst
from mirestore.evaluation.backprojection import BackprojectedError
from mirestore.evaluation.handheld import gaussian_lens

SOFT_CAMERA = {"blur": 0, "noise": 0, "lens": gaussian_lens(1.5), "encoding": "linear"}


def ripple(shape, frequency):
    """An error with a root mean square of 0.01, of so many radians a pixel."""
    return np.broadcast_to(0.01 * np.sqrt(2) * np.sin(frequency * np.arange(shape[1])), shape).astype(np.float32)


def test_fine_and_coarse_errors_count_alike_though_the_lens_weakens_the_fine():
    burst, truth, model = simulated(3, **SOFT_CAMERA)
    loss = mirestore.SelfSupervisedLoss(model, burst)
    coarse, fine = (truth + ripple(truth.shape, frequency) for frequency in (0.1, 1.0))
    assert loss(fine) < 0.4 * loss(coarse)
    error, seen = BackprojectedError(loss), np.mean(loss.scored)
    assert [error(coarse), error(fine)] == pytest.approx([0.01**2 * seen] * 2, rel=0.2)
    assert error(truth) < 1e-6


def test_the_score_is_in_the_results_units_whatever_the_exposure_of_the_held_out_frames():
    burst, truth, model = simulated(2, **SOFT_CAMERA)
    darker = replace(model, frames=(model.frames[0], replace(model.frames[1], gain=1 / 16)))
    image = truth + ripple(truth.shape, 1.0)
    usual, dark = (
        BackprojectedError(mirestore.SelfSupervisedLoss(each, as_burst([burst[0], gain * burst[1]])))(image)
        for each, gain in ((model, 1), (darker, 1 / 16))
    )
    assert dark == pytest.approx(usual, rel=0.04)


def test_compare_ranks_a_soft_and_an_oversharpened_image_as_psnr_does_where_the_plain_loss_does_not():
    burst, truth, model = simulated(6, colour=True, blur=4, noise=0.01)
    methods = {
        "soft": gaussian_filter(truth, (1, 1, 0)),
        "oversharpened": (truth + 0.35 * (truth - gaussian_filter(truth, (3, 3, 0)))).clip(0, 1),
    }
    usual, plain = (
        mirestore.compare(burst, methods, model=model, truth=truth, **norm) for norm in ({}, {"norm": "l2"})
    )
    assert usual["oversharpened"].psnr > usual["soft"].psnr + 1
    assert usual["oversharpened"].loss < usual["soft"].loss
    assert plain["oversharpened"].loss > plain["soft"].loss
