"""Networks as methods. Each test runs where its library is installed."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from cameras import scene

from mirestore import InputError
from mirestore._input.mosaic import tile_pattern
from mirestore.burst import as_burst
from mirestore.evaluation.methods import resolve
from mirestore.networks.adapter import Network, from_module

FRAMES = np.random.default_rng(0).random((3, 21, 26, 3), np.float32)


def doubled(planes):
    return planes.repeat(2, axis=-1).repeat(2, axis=-2)


DOUBLED = FRAMES[0].repeat(2, axis=0).repeat(2, axis=1)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("cfa", ["RGGB", "GRBG", "GBRG", "BGGR"])
def test_any_bayer_order_is_packed_as_rggb(cfa):
    batches = []

    def network(batch):
        batches.append(batch)
        return doubled(batch[:, 0, [0, 1, 3]])

    colours = tile_pattern(as_burst(FRAMES[..., 0], cfa=cfa).cfa, (21, 26))
    mosaic = np.float32([0.2, 0.5, 0.8])[colours]
    Network(network)(as_burst([mosaic] * 3, cfa=cfa))
    assert batches[0].shape[:3] == (1, 3, 4)
    np.testing.assert_allclose(batches[0].mean(axis=(0, 1, 3, 4)), [0.2, 0.5, 0.5, 0.8], atol=1e-5)
    image = Network(network)(as_burst(FRAMES[..., 0], cfa=cfa))
    assert np.array_equal(image[..., 0][colours == 0], FRAMES[0, ..., 0][colours == 0])


def test_an_image_network_sees_srgb_colour_whatever_the_frames_are():
    batches = []
    network = Network(lambda batch: batches.append(batch) or doubled(batch), channels=3)
    image = network(as_burst([np.full((8, 8), 0.214, np.float32)], encoding="linear"), scale=2)
    np.testing.assert_allclose(batches[0], np.full((1, 3, 8, 8), 0.5), atol=1e-3)
    np.testing.assert_allclose(image, np.full((16, 16), 0.214), atol=1e-5)
    with pytest.raises(InputError, match="this scale needs"):
        network(as_burst(FRAMES), scale=4)


def test_a_module_gets_the_reference_in_evaluation_mode_and_is_left_as_it_was(torch):
    module = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Upsample(scale_factor=2))
    assert np.array_equal(resolve(module)(as_burst(FRAMES), scale=2), DOUBLED)
    assert module.training


def test_a_module_can_ask_for_the_whole_burst(torch):
    class Mean(torch.nn.Module):
        def forward(self, frames):
            return frames.mean(dim=1), "more"

    np.testing.assert_allclose(from_module(Mean(), "burst")(as_burst(FRAMES)), FRAMES.mean(axis=0), atol=1e-6)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")  # TorchScript's
def test_a_scripted_module_is_a_method_too(torch):
    module = torch.jit.script(torch.nn.Upsample(scale_factor=2.0))
    assert np.array_equal(resolve(module)(as_burst(FRAMES), scale=2), DOUBLED)


def test_an_onnx_file_with_two_inputs_gets_the_shifts(tmp_path):
    pytest.importorskip("onnxruntime")
    onnx, parser = pytest.importorskip("onnx"), pytest.importorskip("onnx.parser")
    graph = """net (float[1, n, 3, h, w] x, float[1, n, 2, h, w] s) => (float[1, 2, h, w] y) {
        y = ReduceMax <axes = [1], keepdims = 0> (s)
    }"""
    onnx.save(parser.parse_model('<ir_version: 8, opset_import: ["" : 13]> ' + graph), tmp_path / "net.onnx")
    picture = scene((70, 70))
    shifts = resolve(tmp_path / "net.onnx")(as_burst([picture[3:67, 1:65], picture[:64, :64]]))
    assert shifts[32, 32] == pytest.approx([3, 1], abs=0.05)


def test_the_small_network_loads_from_its_own_file(torch, tmp_path):
    from mirestore.torch.network import BurstNetwork

    BurstNetwork(scale=3).save(tmp_path / "net.npz")
    assert resolve(tmp_path / "net.npz")(as_burst([np.tile(FRAMES[0], (2, 2, 1))]), scale=3).shape == (126, 156, 3)


@pytest.mark.parametrize("suffix", [".pth", ".pt", ".ckpt"])
def test_weights_cannot_run_code(torch, tmp_path, suffix):
    class Touching:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    torch.save({"params": Touching()}, tmp_path / f"net{suffix}", pickle_module=pickle)
    with pytest.raises(InputError, match="not plain weights"):
        resolve(tmp_path / f"net{suffix}")
    assert not (tmp_path / "touched").exists()


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")  # from spandrel's imports
def test_published_weights_are_recognised(torch, tmp_path):
    compact = pytest.importorskip("spandrel.architectures.Compact", exc_type=ImportError)
    torch.manual_seed(0)
    network = compact.Compact(num_feat=4, num_conv=1, upscale=2)
    torch.save({"params": network.state_dict()}, tmp_path / "net.pth")
    expected = from_module(network)(as_burst(FRAMES), scale=2).clip(0, 1)
    np.testing.assert_allclose(resolve(tmp_path / "net.pth")(as_burst(FRAMES), scale=2), expected, atol=1e-5)
    torch.save({"weight": torch.ones(1)}, tmp_path / "other.pth")
    with pytest.raises(InputError, match="knows no network"):
        resolve(tmp_path / "other.pth")


@pytest.mark.parametrize("rank", [4, 5])
def test_an_onnx_file_takes_an_image_or_a_burst_by_its_rank(tmp_path, rank):
    pytest.importorskip("onnxruntime")
    onnx, parser = pytest.importorskip("onnx"), pytest.importorskip("onnx.parser")
    graphs = {
        4: "net (float[1, 3, h, w] x) => (float[1, 3, h, w] y) { y = Sqrt(x) }",
        5: "net (float[1, n, 3, h, w] x) => (float[1, 3, h, w] y) { y = ReduceMax <axes = [1], keepdims = 0> (x) }",
    }
    onnx.save(parser.parse_model('<ir_version: 8, opset_import: ["" : 13]> ' + graphs[rank]), tmp_path / "net.onnx")
    expected = np.sqrt(FRAMES[0]) if rank == 4 else FRAMES.max(axis=0)
    np.testing.assert_allclose(resolve(tmp_path / "net.onnx")(as_burst(FRAMES)), expected, atol=1e-6)


@pytest.mark.parametrize("name", ["net.onnx", "net.pth", "net.npz"])
def test_a_damaged_network_is_refused_by_name(tmp_path, name):
    (tmp_path / name).write_bytes(b"")
    with pytest.raises(InputError, match=name):
        resolve(tmp_path / name)
