"""The PyTorch loss against the NumPy one, its gradients, the dataset, and training."""

import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from forward_models import FRAMES, KINDS, busy_model, record, texture
from skimage import data, transform

import mirestore
from mirestore import InputError
from mirestore.burst import as_burst
from mirestore.evaluation.handheld import gaussian_lens
from mirestore.evaluation.metrics import psnr, without_border
from mirestore.evaluation.simulation import simulate_with_model
from mirestore.model.response import Response, channels_first
from mirestore.operators.warp import rescaling

torch = pytest.importorskip("torch")

import mirestore.torch as mt  # noqa: E402
from mirestore.torch import cache  # noqa: E402
from mirestore.torch.dataset import network_inputs  # noqa: E402

HELD_OUT = [2, 4]
FITTING = {"scale": 2, "max_blur": 0, "lens": np.ones((1, 1)), "workers": 1}
ASTIGMATIC = gaussian_lens(0.6, 1.3, angle=45)


@pytest.fixture(autouse=True)
def seeded():
    torch.set_num_threads(1)
    torch.manual_seed(0)


def as_batch(*images):
    return torch.tensor(np.array([channels_first(image) for image in images]), requires_grad=True)


def covariance(kernel):
    offsets = np.indices(kernel.shape).reshape(2, -1) - len(kernel) // 2
    return offsets * kernel.ravel() @ offsets.T


def test_the_core_does_not_import_torch():
    code = "import sys, mirestore; [getattr(mirestore, name) for name in dir(mirestore)]; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("norm", ["l1", "l2"])
def test_value_and_gradient_agree_with_numpy(kind, norm):
    model = busy_model(**KINDS[kind])
    frames, image = record(model, texture(model)), texture(model, seed=1)
    expected, images = mirestore.SelfSupervisedLoss(model, frames, HELD_OUT, norm=norm), as_batch(image)
    value = mt.SelfSupervisedLoss(norm=norm)(images, mt.Targets.of(model, frames, HELD_OUT))
    value.backward()
    gradient = channels_first(expected.gradient(image))
    assert value.item() == pytest.approx(expected(image), rel=1e-4)
    assert np.linalg.norm(images.grad[0].numpy() - gradient) < 2e-3 * np.linalg.norm(gradient)


def test_a_batch_of_unlike_models_scores_as_its_members_do():
    models = [busy_model(1, roll=0.06), replace(busy_model(2, **KINDS["still"]), lens=np.ones((1, 1)))]
    models.append(busy_model(3, shake=1, response=KINDS["colour"]["response"]))
    models += [busy_model(4, **KINDS["curve"]), busy_model(5, response=Response(curve=(0, 0.3, 1)), **KINDS["zones"])]
    bursts, image = [(model, record(model, texture(model)), HELD_OUT) for model in models], texture(models[0], seed=1)
    members = [mt.Targets.of(*burst) for burst in bursts]
    losses = [mirestore.SelfSupervisedLoss(*burst) for burst in bursts]
    expected = np.average([loss(image) for loss in losses], weights=[np.sum(loss.scored) for loss in losses])
    value = mt.SelfSupervisedLoss()(as_batch(*[image] * len(models)).float(), mt.Targets.join(members))
    assert value.item() == pytest.approx(expected, rel=1e-4)


def test_a_given_lens_stands_in_for_the_models():
    model, lens = busy_model(), mt.SoftmaxLens()
    torch.nn.init.normal_(lens.logits)
    frames, image = record(model, texture(model)), texture(model, seed=1)
    expected = mirestore.SelfSupervisedLoss(replace(model, lens=lens.kernel()), frames, HELD_OUT)(image)
    for given in (lens, lens.kernel()):
        value = mt.SelfSupervisedLoss(given)(as_batch(image), mt.Targets.of(model, frames, HELD_OUT))
        assert value.item() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("kind", ["colour", "mosaic", "clipped", "curve"])
def test_gradcheck_in_the_image_and_the_lens(kind):
    model = busy_model(**KINDS[kind])
    targets = mt.Targets.of(model, record(model, texture(model)), HELD_OUT)
    loss = mt.SelfSupervisedLoss(mt.SoftmaxLens()).double()
    images, logits = as_batch(texture(model, seed=1)), torch.randn(9, 9, dtype=torch.float64, requires_grad=True)

    def value(images, logits):
        return torch.func.functional_call(loss, {"lens.logits": logits}, (images, targets))

    assert torch.autograd.gradcheck(value, (images, logits), atol=1e-10, rtol=1e-4, fast_mode=True)


@pytest.mark.parametrize("kind", ["mosaic", "curve"])
def test_the_loss_stays_on_the_images_device(kind):
    model = busy_model(**KINDS[kind])
    targets = mt.Targets.of(model, record(model, texture(model)), HELD_OUT)
    images = torch.empty((1, *targets.image_shape), device="meta")
    assert mt.SelfSupervisedLoss()(images, targets).device == images.device


@pytest.mark.parametrize("roughness", [0, 1, 3])
def test_the_softmax_lens_is_a_centred_distribution(roughness):
    lens = mt.SoftmaxLens()
    for _ in range(20):
        lens.logits.data = roughness * torch.randn(9, 9)
        kernel = lens().detach().numpy()
        assert kernel.min() >= 0
        assert kernel.sum() == pytest.approx(1)
        assert np.abs(np.tensordot(np.indices((9, 9)) - 4, kernel)).max() < 1e-4


def test_bad_images_and_lenses_are_refused():
    model = busy_model()
    targets = mt.Targets.of(model, record(model, texture(model)), HELD_OUT)
    with pytest.raises(InputError, match=r"take floats of shape \(1, 1, 52, 64\)"):
        mt.SelfSupervisedLoss()(torch.zeros(1, 1, 26, 32), targets)
    with pytest.raises(InputError, match="odd sides"):
        mt.SelfSupervisedLoss(np.ones((2, 2)))
    with pytest.raises(InputError, match="it is the reference"):
        mt.Targets.of(model, record(model, texture(model)), [0])


@pytest.mark.parametrize(
    "kind",
    [
        *(KINDS[kind] for kind in ("colour", "mosaic", "flickering mosaic", "curve", "overlay")),
        KINDS["mosaic"] | {"cfa": np.array([[2, 1], [1, 0]])},
    ],
)
@pytest.mark.parametrize("follow", [True, False])
def test_the_truth_explains_every_crop(kind, follow):
    model = busy_model(**kind)
    far = [replace(frame, motion=rescaling(1, (2, -3)) @ frame.motion) for frame in model.frames[1:]]
    model = replace(model, frames=(model.frames[0], *far))
    scene = texture(model)
    crops = mt.BurstCrops([(as_burst(record(model, scene), cfa=model.cfa), model)], 18, follow=follow)
    batch = mt.collate([crops[0] for _ in range(6)])
    truths = as_batch(*(scene[2 * top : 2 * top + 36, 2 * left : 2 * left + 36] for _, top, left in batch.origins))
    assert mt.SelfSupervisedLoss()(truths, batch.targets) < 1e-3
    assert mt.SelfSupervisedLoss()(truths.roll(1, -1), batch.targets) > 1e-2


def test_examples_split_the_frames_at_random_with_the_reference_first():
    model = busy_model(reference=3)
    numbered = as_burst([np.full(model.size, float(index)) for index in range(FRAMES)])
    crops, splits = mt.BurstCrops([(numbered, model)], 16, inputs=3), set()
    for _ in range(20):
        example = crops[0]
        inputs, held_out = (part[0, :, 0, 0, 0].tolist() for part in (example.frames, example.targets.values))
        assert inputs[0] == 3
        assert sorted(inputs + held_out) == list(range(FRAMES))
        splits.add(frozenset(held_out))
    assert len(splits) > 3


def test_shifts_lead_from_the_reference_into_each_frame():
    model = busy_model()
    shifts = network_inputs(as_burst(record(model, texture(model))), model, [2])[1][0, 0].numpy()
    back = model.frames[2].positions(rescaling(1, np.array([12, 15]) + shifts[:, 12, 15]), (1, 1), np.eye(3))
    assert back.ravel() == pytest.approx([12, 15], abs=0.02)


@pytest.fixture
def folder(tmp_path):
    for seed, name in enumerate(["first", "second"]):
        (tmp_path / name).mkdir()
        for index, frame in enumerate(mirestore.simulate(data.camera()[100:196, 200:296], 3, seed=seed, blur=0)[0]):
            mirestore.write(tmp_path / name / f"{index}.png", frame)
    return tmp_path


def test_each_burst_is_fitted_once_until_its_files_or_options_change(folder, monkeypatch):
    fitted = []

    def fit(burst, **options):
        fitted.append(burst.metadata[0]["path"].parent.name)
        return mirestore.fit(burst, **options)

    monkeypatch.setattr(cache, "fit", fit)
    for _ in range(2):
        crops = mt.BurstCrops.from_folder(folder, 16, **FITTING)
    assert fitted == ["first", "second"]
    assert np.array_equal(crops.bursts[1][0].samples(2), mirestore.read(folder / "second").samples(2))
    (folder / "second" / "2.png").unlink()
    mt.BurstCrops.from_folder(folder, 16, **FITTING)
    assert fitted[2:] == ["second"]
    mt.BurstCrops.from_folder(folder, 16, **FITTING | {"scale": 1})
    assert fitted[3:] == ["first", "second"]


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*fork:DeprecationWarning")
def test_workers_draw_different_crops_and_a_seed_repeats_them(folder):
    loader = mt.random_batches(mt.BurstCrops.from_folder(folder, 16, **FITTING), steps=4, batch_size=2, workers=2)

    def epoch(seed):
        torch.manual_seed(seed)
        return torch.cat([batch.frames for batch in loader])

    frames = epoch(0)
    assert len(frames.unique(dim=0)) == 8
    assert torch.equal(frames, epoch(0))


def test_bursts_that_cannot_be_cropped_are_refused(tmp_path):
    model = busy_model()
    bursts = [(as_burst(record(model, texture(model))), model)]
    with pytest.raises(InputError, match="too small for crops of 48"):
        mt.BurstCrops(bursts)
    with pytest.raises(InputError, match="5 usable frame"):
        mt.BurstCrops(bursts, 16, inputs=5)
    with pytest.raises(InputError, match="no subfolders"):
        mt.BurstCrops.from_folder(tmp_path)


def test_bursts_alone_teach_a_network_and_show_their_lens():
    photos = [data.astronaut()[..., 1], data.camera(), data.coffee()[..., 1], data.chelsea()[..., 1]]
    *training, (burst, truth, model) = (
        simulate_with_model(transform.downscale_local_mean(photo / 255, 2), seed=seed, blur=0, lens=ASTIGMATIC)
        for seed, photo in enumerate(photos)
    )
    crops = mt.BurstCrops([(burst, replace(model, lens=np.ones((1, 1)))) for burst, _, model in training], 24)
    network = mt.BurstNetwork()

    def score():
        image = network(*network_inputs(burst, model, model.used))[0, 0].detach().numpy()
        return psnr(without_border(image, 12), without_border(truth, 12))

    before = score()
    lens = mt.learn_lens(crops, network, steps=300)
    assert score() > before + 1
    assert covariance(lens) == pytest.approx(covariance(ASTIGMATIC), abs=0.3)


def test_a_saved_network_gives_the_same_image(tmp_path):
    burst, truth = mirestore.simulate(data.astronaut()[60:156, 160:256], 3, blur=0)
    network, path = mt.BurstNetwork(width=8), tmp_path / "network.npz"
    torch.nn.init.normal_(network.last.weight, std=0.01)
    network.save(path)
    image = mt.BurstNetwork.load(path).restore(burst, scale=2)
    assert np.array_equal(image, network.restore(burst))
    assert psnr(image, truth) > 25
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="is damaged"):
        mt.BurstNetwork.load(path)


def test_the_training_example_writes_a_network_and_a_lens(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["example", "--quick", "--output", str(tmp_path)])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "train_self_supervised.py"), run_name="__main__")
    assert mt.BurstNetwork.load(tmp_path / "network.npz").last.weight.any()
    assert np.load(tmp_path / "lens.npy").sum() == pytest.approx(1)
