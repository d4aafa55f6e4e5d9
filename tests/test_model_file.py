"""Saved models: they restore the same image, and files that cannot be used are refused."""

import zipfile
from dataclasses import replace

import numpy as np
import pytest
from forward_models import KINDS, SIZE, busy_model, record, texture
from skimage import data

from mirestore import ForwardModel, InputError, fit, restore, simulate
from mirestore.model import file as model_file


@pytest.fixture
def saved(tmp_path):
    busy_model().save(tmp_path / "model.npz")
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
        ("1/weights", [1.0, 1.0, -1.0, 0.0]),
        ("1/poses", np.full((4, 3), 1e9)),
        ("1/flow", np.zeros((4, 4, 3), np.float32)),
        ("1/flow_grid", (0.0, 0.0, 0.0)),
        ("1/agreement", np.full((7, 8), np.nan, np.float32)),
        ("1/usable", np.zeros((3, 3), np.uint8)),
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


def test_version_1_opens_without_aliasing(saved):
    whole = ForwardModel.load(saved)
    rewrite(saved, mirestore_format=1, aliasing=None)
    old = ForwardModel.load(saved)
    assert old.aliasing == 0
    assert np.array_equal(record(old, texture(whole)), record(whole, texture(whole)))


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
