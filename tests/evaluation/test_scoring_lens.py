"""The lens that scores go through, and the orders that it leaves undecided."""

from dataclasses import replace

import numpy as np
import pytest
from bursts import simulated
from scipy.ndimage import gaussian_filter

import mirestore
from mirestore.burst import as_burst
from mirestore.evaluation import scoring_lens
from mirestore.evaluation.handheld import gaussian_lens
from mirestore.evaluation.scoring_lens import scoring_lenses
from mirestore.operators.filters import combined


def behind(width, scale=2, **camera):
    lens = combined(np.ones((3, 3)) if scale == 3 else np.ones((1, 1)), gaussian_lens(width * scale))  # square pixels
    return simulated(8, scale, (224 // scale,) * 2, blur=0, lens=lens, **camera)


@pytest.mark.parametrize("width", [0.25, 0.5, 0.8])
@pytest.mark.parametrize("camera", [{}, {"scale": 3}, {"colour": True, "cfa": "GRBG"}], ids=str)
def test_the_true_width_is_plausible_whatever_lens_the_model_has(width, camera):
    burst, _, model = behind(width, **camera)
    narrowest, likeliest, widest = scoring_lenses(burst, replace(model, lens=np.ones((1, 1)))).widths
    assert narrowest < width < widest
    assert likeliest == pytest.approx(width, abs=0.17)


def test_windows_of_a_large_frame_show_its_lens(monkeypatch):
    monkeypatch.setattr(scoring_lens, "WINDOW", 33)
    burst, _, model = behind(0.6, colour=True, cfa="RGGB")
    assert scoring_lenses(burst, model).widths[1] == pytest.approx(0.6, abs=0.15)


def test_a_blank_burst_has_a_usual_lens():
    _, _, model = behind(0.3)
    frames = np.random.default_rng(0).normal(0.5, model.noise[0], (8, *model.size))
    assert scoring_lenses(as_burst(frames), model).widths[1] == pytest.approx(scoring_lens.USUAL_WIDTH, abs=0.01)


def test_behind_a_soft_lens_the_sharper_result_wins():
    burst, truth, _ = behind(0.75)
    methods = {width: gaussian_filter(truth, width) for width in (0.6, 1.2, 1.8)}
    scores = mirestore.compare(burst, methods, scale=2)
    assert scores["0.6"].loss < scores["1.2"].loss < scores["1.8"].loss


def test_results_that_differ_by_a_plausible_lens_are_undecided_unless_it_is_known():
    burst, truth, model = behind(0.3)
    noisy = truth + np.random.default_rng(0).normal(0, 0.1, truth.shape)
    methods = {"truth": truth, "softer": gaussian_filter(truth, 0.45), "noisy": noisy}
    scores = mirestore.compare(burst, methods, scale=2)
    assert [score.undecided for score in scores.values()] == [("softer",), ("truth",), ()]
    assert str(scores).count(" ? ") == 2

    known = mirestore.compare(burst, methods, scale=2, lens=model.lens)
    assert known["truth"].loss < known["softer"].loss
    assert (known["truth"].undecided, known.lens_widths) == ((), None)
    np.testing.assert_allclose(known.model.lens, model.lens)
