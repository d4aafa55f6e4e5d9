"""Saved models: they restore the same image, and files that cannot be used are refused."""

import zipfile
from dataclasses import fields, is_dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from bursts import psnr
from forward_models import KINDS, SIZE, busy_model, record, texture
from skimage import data

from mirestore import ForwardModel, InputError, fit, restore, simulate
from mirestore.burst import as_burst
from mirestore.model import file as model_file
from mirestore.model.noise import NoiseProfile
from mirestore.model.parameters import Iteration
from mirestore.model.signature import check_signatures, signed


def full_model():
    """No field has its default."""
    numbers = {"brightness": 0.3, "smoothing": 2, "aliasing": 0.1, "keep": "common", "history": (Iteration(2, 1, 0.5),)}
    numbers["noise_profile"] = NoiseProfile(np.array([0, 1.0]), np.array([[1, 1.5]]), np.array([[[0.2, 1, 0.2]]]))
    parts = KINDS["flickering mosaic"] | KINDS["zones"] | KINDS["overlay"] | KINDS["curve"]
    model = busy_model(**parts, **numbers)
    return signed(model, as_burst(record(model, texture(model)), cfa=model.cfa))


def assert_same(ours, theirs):
    if is_dataclass(ours):
        for field in fields(ours):
            assert_same(getattr(ours, field.name), getattr(theirs, field.name))
    elif isinstance(ours, tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(ours, theirs)


@pytest.fixture
def saved(tmp_path):
    full_model().save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def rewrite(path, **changes):
    with np.load(path) as archive:
        entries = dict(archive) | changes
    np.savez(path, **{name: value for name, value in entries.items() if value is not None})


@pytest.mark.parametrize("scale", [1, 2])
def test_a_saved_model_restores_the_same_image(scale, tmp_path):
    burst, _ = simulate(data.camera()[100:196, 200:296], frames=3, blur=2)
    model = fit(burst, scale=scale, max_blur=4, workers=1)
    model.save(tmp_path / "model.npz")
    loaded = ForwardModel.load(tmp_path / "model.npz")
    assert np.array_equal(restore(burst, model=loaded, workers=1), restore(burst, model=model, workers=1))
    assert loaded.history == model.history


@pytest.mark.parametrize("kind", KINDS)
def test_flow_masks_and_dropped_frames_survive(kind, tmp_path):
    model = busy_model(**KINDS[kind])
    usable = np.packbits(np.random.default_rng(0).random(SIZE) > 0.1, axis=1)
    frames = (*model.frames[:3], replace(model.frames[3], usable=usable), replace(model.frames[4], used=False))
    model = replace(model, frames=frames).window(slice(3, None), slice(1, 30)).select([1, 3, 4])
    model.save(tmp_path / "model.npz")
    loaded = ForwardModel.load(tmp_path / "model.npz")
    assert np.array_equal(record(loaded, texture(model)), record(model, texture(model)))
    assert np.array_equal(loaded.valid, model.valid)
    assert (loaded.used, loaded.reference, loaded.response) == ([0, 1], None, model.response)


def test_every_field_survives(saved):
    assert_same(ForwardModel.load(saved), full_model())
    part = full_model().window(slice(3, None), slice(1, 30)).select([4, 0])
    part.save(saved)
    assert_same(ForwardModel.load(saved), part)


def test_a_window_of_some_frames_describes_that_part_of_the_burst():
    model, rows, columns = full_model(), slice(3, 25), slice(5, 31)
    frames, part = record(model, texture(model))[[4, 0], rows, columns], model.window(rows, columns).select([4, 0])
    assert np.array_equal(part.valid, np.array(model.valid)[[4, 0], rows, columns])
    np.testing.assert_allclose(part.kernel(0, at=(10, 20)), model.kernel(4, at=(16, 30)), atol=1e-9)
    # Near the borders the window lacks scene, and between zones its cells lie elsewhere.
    assert np.abs(record(part, texture(model)[6:50, 10:62]) - frames)[:, 5:-5, 5:-5].mean() < 0.005
    check_signatures(part, as_burst(frames, cfa=part.cfa))
    with pytest.raises(InputError, match="is not the frame"):
        check_signatures(part, as_burst(frames[::-1], cfa=part.cfa))


@pytest.mark.parametrize("share", [0, 0.5, 0.99])
def test_a_truncated_file_is_refused(saved, share):
    saved.write_bytes(saved.read_bytes()[: int(share * saved.stat().st_size)])
    with pytest.raises(InputError, match=r"model\.npz is damaged"):
        ForwardModel.load(saved)


@pytest.mark.parametrize(
    "changes",
    [{"lens": None}, {"mirestore_format": None}, {"1/motion": np.eye(2)}, {"lens": np.array([{}], object)}],
    ids=["missing entry", "other archive", "wrong shape", "pickle"],
)
def test_an_archive_with_wrong_entries_is_refused(saved, changes):
    rewrite(saved, **changes)
    with pytest.raises(InputError, match="is damaged, or is not a saved model"):
        ForwardModel.load(saved)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("smoothing", np.nan),
        ("brightness", -1.0),
        ("aliasing", "much"),
        ("scale", 0),
        ("scale", 1.5),
        ("size", (26, -32)),
        ("channels", 0),
        ("frames", 0),
        ("reference", 5),
        ("encoding", "log"),
        ("range", (1.0, 1.0, np.inf)),
        ("cfa", [[0, 1], [1, 7]]),
        ("lens", np.ones((2, 2)) / 4),
        ("lens", np.zeros((3, 3))),
        ("centre", (np.nan, 0.0)),
        ("focal_length", 0.0),
        ("1/motion", np.zeros((3, 3))),
        ("1/gain", 0.0),
        ("1/read", -1.0),
        ("1/weights", [1.0, 1.0, -1.0] + [0.0] * 9),
        ("1/poses", np.full((12, 3), 1e9)),
        ("1/flow", np.zeros((4, 4, 3), np.float32)),
        ("1/flow_grid", (0.0, 0.0, 0.0)),
        ("1/weight_prior", np.full((7, 8), np.nan, np.float32)),
        ("1/usable", np.zeros((3, 3), np.uint8)),
        ("1/weight_prior", np.full((7, 8), 2, np.float32)),
        ("keep", "all"),
        ("noise/factors", [[1.0, -1.0]]),
        ("noise/correlation", np.ones((1, 2, 2))),
        ("overlay", np.ones((3, 3, 2), np.float32)),
        ("curve", (0, 0.6, 0.4, 1)),
        ("curve", (0, 0.5, 0.5, 1)),
        ("curve", (0.2, 0.5, 1)),
        ("curve", (1.0,)),
        ("1/balance", (1.0, 1.0)),
        ("1/balance", (1.0, 0.0, 1.0)),
        ("1/shading", np.full((4, 4), -1, np.float32)),
        ("1/offset", np.inf),
        ("1/places", np.zeros((11, 2))),
        ("1/places", np.repeat([[-9.0, 0], [0, 0], [9, 5]], 4, axis=0)),
        ("1/weights", np.repeat([0.125, 0, 0.125], 4)),
        ("1/signature", [[26, 0, 0.5]]),
        ("1/signature", [[0, -1, 0.5]]),
        ("1/signature", [[0, 0]]),
    ],
)
def test_impossible_values_are_refused(saved, name, value):
    rewrite(saved, **{name: value})
    with pytest.raises(InputError, match=r"model\.npz is damaged: .* is impossible"):
        ForwardModel.load(saved)


def test_an_entry_that_claims_terabytes_is_refused(saved):
    rewrite(saved, lens=None)
    with zipfile.ZipFile(saved, "a") as archive, archive.open("lens.npy", "w") as entry:
        np.lib.format.write_array_header_1_0(entry, {"descr": "<f4", "fortran_order": False, "shape": (2**21,) * 2})
    with pytest.raises(InputError, match="is damaged"):
        ForwardModel.load(saved)


@pytest.mark.parametrize("version", [1, 2])
def test_older_versions_open_whole(version, tmp_path):
    model = busy_model(**KINDS["mosaic"], brightness=0.3, smoothing=2, aliasing=0.1 * (version > 1))
    model = model.with_frames({3: replace(model.frames[3], usable=np.packbits(np.tri(*SIZE, dtype=bool), axis=1))})
    model.save(path := tmp_path / "model.npz")
    shared = (
        "frames size channels scale reference cfa lens brightness smoothing encoding range centre focal_length history"
    )
    own = "gain shot read noise used motion usable poses weights flow flow_grid weight_prior weight_prior_grid"
    known = {*shared.split(), *own.split(), *["aliasing"] * (version > 1)}
    with np.load(path) as archive:
        entries = {name: archive[name] for name in archive if name.rpartition("/")[2] in known}
    entries = {name.replace("weight_prior", "agreement"): value for name, value in entries.items()}
    np.savez(path, mirestore_format=version, **entries)
    assert_same(ForwardModel.load(path), model)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_files_that_released_versions_wrote_restore_their_burst(version):
    folder = Path(__file__).with_name("saved")
    with np.load(folder / "burst.npz") as burst, np.load(folder / f"version{version}.npz") as archive:
        frames, truth, motion = burst["frames"], burst["truth"] / 255, archive["1/motion"]
    model = ForwardModel.load(folder / f"version{version}.npz")
    np.testing.assert_array_equal(model.motion[1], motion)
    assert psnr(restore(frames, model=model), truth) > psnr(frames[0] / 255, truth) + 10


def test_a_newer_version_is_refused(saved):
    rewrite(saved, mirestore_format=model_file.FORMAT_VERSION + 1)
    with pytest.raises(InputError, match="newer than this mirestore"):
        ForwardModel.load(saved)


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot read"):
        ForwardModel.load(tmp_path / "model.npz")


def test_a_failed_save_leaves_the_earlier_file(saved, monkeypatch):
    def fill_the_disk(file, **entries):
        file.write(b"half")
        raise OSError("no space left")

    before = saved.read_bytes()
    monkeypatch.setattr(np, "savez_compressed", fill_the_disk)
    with pytest.raises(InputError, match="cannot write"):
        busy_model(seed=1).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.parametrize("shape", [(4, *SIZE), (5, 26, 30), (5, *SIZE, 3)])
def test_a_model_refuses_frames_that_it_does_not_fit(saved, shape):
    with pytest.raises(InputError, match=r"the model is of 5 frame\(s\) of 26×32"):
        restore(np.random.default_rng(0).random(shape), model=ForwardModel.load(saved))
