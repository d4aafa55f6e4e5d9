"""Networks on mosaics: one layout in training and in `compare`, and learning at ×4."""

import json
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from bursts import photo, psnr, simulated
from cameras import PATTERNS
from skimage import data, transform

import mirestore
from mirestore import InputError
from mirestore.evaluation.baselines import bicubic
from mirestore.evaluation.handheld import gaussian_lens
from mirestore.evaluation.simulation import simulate_with_model

torch = pytest.importorskip("torch")

import mirestore.torch as mt  # noqa: E402


@pytest.fixture(autouse=True)
def seeded():
    torch.set_num_threads(1)
    torch.manual_seed(0)


@pytest.mark.parametrize("cfa", ["RGGB", "GRBG", "GBRG", "BGGR"])
def test_training_and_compare_hand_a_network_the_same_layout(cfa):
    calls = []

    class Recorder(torch.nn.Module):
        def forward(self, frames, shifts):
            calls.append((frames, shifts))
            return torch.zeros(1, 3, *shifts.shape[-2:])

    burst, truth, model = simulated(2, size=(63, 64), colour=True, blur=0, cfa=cfa)
    scores = mirestore.compare(burst, {"mine": Recorder()}, truth=truth, all_frames=True)
    assert scores["mine"].image.shape == truth.shape
    ((frames, shifts),) = calls

    example = mt.BurstCrops([(burst, model)], 16, follow=False)[0]
    top, left = ((example.origins[0, 1:] + 1) // 2).tolist()
    assert torch.equal(example.frames[0, 0], frames[0, 0, :, top : top + 8, left : left + 8])
    assert (example.shifts.shape, shifts.shape[-1]) == ((1, 1, 2, 16, 16), 2 * frames.shape[-1])


@pytest.mark.parametrize(("cfa", "scale"), [("RGGB", 4), ("BGGR", 3), ("GRBG", 1)])
def test_an_untrained_network_merges_mosaics_onto_the_results_grid(cfa, scale, tmp_path):
    burst, truth, _ = simulated(8, scale, size=(51, 56), colour=True, blur=0, cfa=cfa)
    mt.BurstNetwork(scale, mosaic=True).save(tmp_path / "net.npz")
    methods = {"saved": tmp_path / "net.npz", "module": mt.BurstNetwork(scale, mosaic=True), "bicubic": "bicubic"}
    scores = mirestore.compare(burst, methods, scale=scale, truth=truth, all_frames=True)
    assert np.array_equal(scores["saved"].image, scores["module"].image)
    assert scores["saved"].psnr > scores["bicubic"].psnr + 0.5
    assert scores["saved"].truth_alignment.shift == pytest.approx((0, 0), abs=0.1 * scale)


def test_mosaics_alone_teach_a_network_at_four_times_and_show_their_lens():
    camera = {"frames": 9, "scale": 4, "blur": 0, "cfa": "RGGB", "lens": gaussian_lens(1.6)}
    photos = [data.coffee(), data.stereo_motorcycle()[0], data.immunohistochemistry()]
    shots = [simulate_with_model(transform.downscale_local_mean(each / 255, (2, 2, 1)), **camera) for each in photos]
    crops = mt.BurstCrops([(burst, replace(model, lens=np.ones((1, 1)))) for burst, _, model in shots], 16)
    network = mt.BurstNetwork(4, mosaic=True)
    lens = mt.learn_lens(crops, network, steps=150)
    assert np.sqrt(lens.sum(axis=0) @ np.arange(-4, 5) ** 2) == pytest.approx(1.6, abs=0.3)
    burst, truth = mirestore.simulate(photo(colour=True), seed=1, **camera)
    assert psnr(network.restore(burst), truth) > psnr(bicubic(burst, 4), truth) + 2.5
    assert mt.learn_lens(crops, steps=1).shape == (9, 9)


def test_a_network_saved_with_no_word_of_mosaics_is_for_plain_frames(tmp_path):
    weights = {name: tensor.numpy() for name, tensor in mt.BurstNetwork(3, 8).state_dict().items()}
    assert (weights["linear.weight"].shape, weights["last.weight"].shape) == ((9, 18, 5, 5), (9, 8, 3, 3))
    np.savez(tmp_path / "net.npz", scale=3, width=8, **weights)
    assert not mt.BurstNetwork.load(tmp_path / "net.npz").mosaic


def test_frames_of_the_wrong_kind_are_refused():
    bayer, x_trans, plain = (
        simulated(3, 2, size=(48, 48), colour=True, blur=0, cfa=cfa)[::2] for cfa in ("RGGB", PATTERNS["X-Trans"], None)
    )
    for network, (burst, _) in (mt.BurstNetwork(), bayer), (mt.BurstNetwork(mosaic=True), plain):
        with pytest.raises(InputError, match=f"mosaic={network.mosaic} takes only"):
            network.restore(burst)
    with pytest.raises(InputError, match="not the colour filter"):
        mt.BurstNetwork(mosaic=True).restore(x_trans[0])
    with pytest.raises(InputError, match="only Bayer mosaics"):
        mt.learn_lens(mt.BurstCrops([x_trans], 18))
    with pytest.raises(InputError, match="even size"):
        mt.BurstCrops([bayer], 17)
    with pytest.raises(InputError, match="kind of mosaic"):
        mt.BurstCrops([bayer, x_trans], 18)


def test_the_benchmark_trains_both_ways(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    script = import_module("raw_networks")
    monkeypatch.setattr(script, "TRAINING_PHOTOS", ("rocket",))
    options = "--steps 2 --side 128 --photos astronaut --only --method bicubic"
    script.main([*options.split(), "--output", str(tmp_path)])
    means = json.loads((tmp_path / "raw_networks.json").read_text("utf-8"))["raw-x4"]["means"]
    assert (len(means), list(means)[-1]) == (4, "bicubic")
