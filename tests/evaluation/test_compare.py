import csv
import json
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage import data
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import mirestore
from mirestore.burst import as_burst
from mirestore.evaluation import summary
from mirestore.evaluation.simulation import simulate_with_model

BURST, TRUTH, MODEL = simulate_with_model(data.astronaut()[30:230, 120:320], 6, 2, size=(56, 64), blur=3)


def compare(methods, **options):
    return mirestore.compare(BURST, methods, model=MODEL, **options)


def test_the_loss_and_the_truth_rank_mirestore_above_the_baselines():
    scores = mirestore.compare(BURST, ["bicubic", "average", mirestore.restore], scale=2, truth=TRUTH)
    assert scores["restore"].loss < scores["average"].loss < scores["bicubic"].loss
    assert scores["restore"].psnr > scores["average"].psnr > scores["bicubic"].psnr
    assert scores["restore"].ssim > scores["average"].ssim
    assert scores["restore"].seconds > 0
    assert str(scores).splitlines()[2].startswith("| restore")
    assert json.loads(json.dumps(scores.as_dict()))["methods"]["bicubic"]["loss"] == scores["bicubic"].loss


def test_each_method_gets_its_own_copy_of_the_input_frames_and_nothing_else():
    calls = []

    def vandal(burst, **options):
        calls.append(([frame.copy() for frame in burst], options))
        burst[0][:] = 0
        return TRUTH

    scores = compare({"first": vandal, "second": vandal}, held_out=[2, 4])
    assert (scores.input_frames, scores.held_out) == ((0, 1, 3, 5), (2, 4))
    assert len(calls) == 2
    for frames, options in calls:
        assert options == {"scale": 2}
        assert np.array_equal(frames, [BURST[index] for index in (0, 1, 3, 5)])
    assert BURST[0].any()


def test_the_model_is_fitted_once_and_the_seed_sets_the_split(monkeypatch):
    fits = []
    monkeypatch.setattr("mirestore.evaluation.compare.fit", lambda burst, **_: fits.append(len(burst)) or MODEL)
    splits = [mirestore.compare(BURST, {"a": TRUTH, "b": TRUTH}, scale=2, seed=seed).held_out for seed in (0, 0, 1)]
    assert fits == [6, 6, 6]
    assert splits[0] == splits[1] != splits[2]


# Undoing the blur amplifies the noise too, so more of the backprojected loss is a floor that all images share.
@pytest.mark.parametrize(("norm", "cost_of_blur"), [("l1", 1.3), ("backprojected", 1.2)])
def test_another_grid_and_exposure_are_forgiven_and_reported_but_blur_is_not(norm, cost_of_blur):
    moved = 0.9 * ndimage.shift(TRUTH, (1.5, -1.5, 0), mode="mirror")
    methods = {"truth": TRUTH, "moved": moved, "soft": ndimage.gaussian_filter(TRUTH, (1, 1, 0))}
    scores = compare(methods, truth=TRUTH, norm=norm)
    for alignment in scores["moved"].alignment, scores["moved"].truth_alignment:
        np.testing.assert_allclose(alignment.shift, (-1.5, 1.5), atol=0.05)
        assert alignment.gain == pytest.approx(1 / 0.9, abs=0.005)
    assert scores["moved"].loss < 1.03 * scores["truth"].loss
    assert scores["soft"].loss > cost_of_blur * scores["truth"].loss


def test_a_failing_method_does_not_end_the_run():
    methods = {
        "raises": lambda burst, scale: 1 / 0,
        "exits": lambda burst, scale: sys.exit(3),
        "small": lambda burst, scale: burst[0],
        "nan": lambda burst, scale: TRUTH * np.nan,
        "nothing": lambda burst, scale: None,
        "diverged": lambda burst, scale: 1e30 * TRUTH,
        "black": lambda burst, scale: 0 * TRUTH,
        "bicubic": "bicubic",
    }
    scores = compare(methods, truth=TRUTH)
    assert [name for name in scores if not scores[name].error] == ["black", "bicubic"]
    assert "ZeroDivisionError" in scores["raises"].error
    assert "(112, 128, 3)" in scores["small"].error
    assert "small failed" in str(scores)


def test_a_finished_picture_is_marked_as_unverified(tmp_path):
    Image.fromarray(np.rint(255 * TRUTH).astype(np.uint8)).save(tmp_path / "theirs.png")
    scores = compare([tmp_path / "theirs.png", "bicubic"], truth=TRUTH)
    assert (scores["theirs"].verified, scores["theirs"].seconds, scores["bicubic"].verified) == (False, None, True)
    assert scores["theirs"].psnr > 50
    assert "theirs *" in str(scores)
    assert "unverified" in str(scores)


def test_methods_are_found_in_modules_and_scripts(tmp_path):
    (tmp_path / "mine.py").write_text("from mirestore.evaluation.baselines import bicubic as enlarge\n")
    scores = compare(["bicubic", "named=mirestore.evaluation.baselines:bicubic", f"{tmp_path}/mine.py:enlarge"])
    assert scores["bicubic"].loss == scores["named"].loss == scores["enlarge"].loss


def test_other_metrics_get_the_aligned_images_without_their_border():
    metrics = {"rows": lambda image, truth: len(image), "worst": lambda image, truth: np.abs(image - truth).max()}
    found = compare({"moved": np.roll(TRUTH, 2, axis=0)}, truth=TRUTH, border=10, metrics=metrics)["moved"].metrics
    assert found == pytest.approx({"rows": 92, "worst": 0}, abs=1e-3)


def test_mosaics_are_compared_in_linear_colour():
    burst, truth, model = simulate_with_model(data.astronaut(), 4, 1, size=(64, 64), blur=0, cfa="RGGB")
    scores = mirestore.compare(list(burst), {"truth": truth, "bicubic": "bicubic"}, cfa="RGGB", model=model)
    assert scores["truth"].loss < scores["bicubic"].loss


def test_all_frames_go_to_the_methods_and_no_model_is_fitted(monkeypatch):
    monkeypatch.delattr("mirestore.evaluation.compare.fit")
    counts = []
    methods = {"bicubic": "bicubic", "dim": lambda burst, scale: counts.append(len(burst)) or 0.8 * TRUTH}
    scores = mirestore.compare(BURST, methods, scale=2, truth=TRUTH, all_frames=True)
    assert (counts, scores.held_out, scores["dim"].loss) == ([6], (), None)
    best = next(csv.DictReader(scores.as_csv().splitlines()))
    assert (best["method"], best["best in"]) == ("dim", "PSNR, SSIM")
    assert float(best["truth gain"]) == pytest.approx(1.25, abs=1e-3)
    assert "loss" not in scores.as_latex()
    assert mirestore.compare(BURST[:1], ["bicubic"], scale=2, truth=TRUTH, all_frames=True)["bicubic"].psnr > 20


@pytest.mark.parametrize(
    ("raw", "levels", "applied"), [(False, None, True), (True, None, False), (True, (512, 16383), True)]
)
def test_a_truth_has_the_mosaics_levels_unless_those_are_a_raw_files_own(raw, levels, applied):
    counts = np.rint(512 + (16383 - 512) * TRUTH).astype(np.uint16)
    burst = replace(as_burst([counts[..., 1]], cfa="RGGB", levels=(512, 16383)), metadata=({"raw": raw},))
    scores = mirestore.compare(burst, {"exact": TRUTH}, truth=counts, levels=levels, all_frames=True)
    np.testing.assert_allclose(scores.truth, TRUTH if applied else counts / 65535, atol=1e-4)
    assert ("on another range" in str(scores)) != applied


@pytest.mark.parametrize(
    ("methods", "options", "cause"),
    [
        ([], {}, "no methods"),
        (["bicubic", "bicubic"], {}, "two methods are called bicubic"),
        (["lanczos"], {}, "lanczos is no method"),
        (["missing.pth"], {}, "no such file"),
        (["no_such_module:run"], {}, "cannot import"),
        ([3], {}, "not int"),
        (["bicubic"], {"truth": TRUTH[1:]}, "cannot use the truth"),
        (["bicubic"], {"metrics": {"mine": min}}, "need a truth"),
        (["bicubic"], {"scale": 3}, "scale 2"),
        (["bicubic"], {"held_out": [0]}, "reference"),
        (["bicubic"], {"norm": "huber"}, "backprojected, l1, l2"),
        (["bicubic"], {"all_frames": True}, "only a truth"),
        (["bicubic"], {"all_frames": True, "truth": TRUTH, "held_out": [1]}, "cannot be held out"),
    ],
)
def test_bad_input_is_refused(methods, options, cause):
    with pytest.raises(mirestore.InputError, match=cause):
        compare(methods, **options)


@pytest.mark.parametrize("norm", ["l1", "l2"])
def test_the_score_is_the_self_supervised_loss_of_the_aligned_image(norm):
    scores = compare(["bicubic"], norm=norm)
    loss, score = mirestore.SelfSupervisedLoss(MODEL, BURST, scores.held_out, norm=norm), scores["bicubic"]
    assert score.loss == loss(score.alignment(score.image))


def test_the_reference_comes_first():
    model = replace(MODEL, reference=3)
    assert mirestore.compare(BURST, ["bicubic"], model=model, held_out=[0, 1]).input_frames == (3, 2, 4, 5)
    everything = mirestore.compare(BURST, ["bicubic"], model=model, truth=TRUTH, all_frames=True)
    assert everything.input_frames == (3, 0, 1, 2, 4, 5)


def test_means_have_standard_errors_and_pass_over_failures():
    records = {str(value): {"methods": {"a": {"psnr": value}, "b": {"psnr": None}}} for value in (30, 32, 34, 36)}
    records["30"]["methods"]["b"]["psnr"] = 20
    means = summary.means(records | {"bad": {"error": "unreadable"}})
    assert means["a"]["psnr"] == pytest.approx({"mean": 33, "error": np.sqrt(20 / 3) / 2, "count": 4})
    assert means["b"]["psnr"] == {"mean": 20, "error": None, "count": 1}
    assert "33.00 ± 1.29" in str(summary.means_table(records))
    assert "do not compare" in str(summary.means_table(records))


@pytest.mark.parametrize("border", [None, 5])
def test_without_registering_the_scores_are_scikit_images(border):
    image = (1.1 * np.roll(TRUTH, 1, axis=0)).astype(np.float32)
    scores = compare({"moved": image}, truth=TRUTH, register=False, border=border, norm="l1")
    inner = np.s_[border : border and -border, border : border and -border]
    pair, window = (TRUTH[inner], image[inner]), {"gaussian_weights": True, "use_sample_covariance": False}
    assert scores["moved"].psnr == pytest.approx(peak_signal_noise_ratio(*pair, data_range=1))
    assert scores["moved"].ssim == pytest.approx(structural_similarity(*pair, data_range=1, channel_axis=2, **window))
    assert scores["moved"].loss == pytest.approx(mirestore.SelfSupervisedLoss(MODEL, BURST, scores.held_out)(image))
    assert "gain" not in str(scores).splitlines()[0]


@pytest.mark.parametrize("options", [{"truth": TRUTH}, {"truth": TRUTH, "register": False}, {}])
def test_a_result_on_another_range_gets_an_error_and_a_poor_one_a_score(options):
    noise = np.random.default_rng(0).normal(0, 0.5, TRUTH.shape)
    ranges = {"counts": 255 * TRUTH, "signed": 2 * TRUTH - 1, "tiny": TRUTH / 255}
    poor = {"noisy": TRUTH + noise, "flat": np.full_like(TRUTH, 0.5), "negative": 1 - TRUTH}
    scores = compare(ranges | poor, norm="l1", **options)
    for name in ranges:
        assert f"on another range than the {'truth' if options else 'frames'}" in scores[name].error
        assert (scores[name].loss, scores[name].psnr) == (None, None)
    assert all(scores[name].loss > 0 for name in poor)


def test_a_checkerboard_that_no_frame_can_see_is_reported_and_counts():
    spoiled = TRUTH + 0.05 * (-1.0) ** np.indices(TRUTH.shape)[:2].sum(axis=0)
    scores = compare({"truth": TRUTH, "spoiled": spoiled})
    clean, found = scores["truth"], scores["spoiled"]
    assert np.sqrt(found.unseen**2 - clean.unseen**2) == pytest.approx(0.05, rel=0.05)
    assert clean.unseen_excess == 0
    assert found.loss - clean.loss == pytest.approx(0.05**2, rel=0.3)
    assert "such as a checkerboard: spoiled." in str(scores)


def test_lamps_far_above_a_clipped_truth_are_not_another_range():
    light = TRUTH / 20
    light[40:50, 40:50] = 50
    assert compare({"unclipped": light}, truth=light.clip(0, 1), all_frames=True)["unclipped"].error is None
