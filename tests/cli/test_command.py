"""`mirestore restore`, from files to a file."""

import os
import subprocess
import sys
import warnings

import numpy as np
import pytest
import tifffile
from cameras import PATTERNS, scene, write_dng, write_pngs
from PIL import Image

import mirestore
from mirestore.cli import main


def command(*arguments):
    return main(["restore", *map(str, arguments)])


def process(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, check=False)


@pytest.fixture
def folder(tmp_path):
    return write_pngs(tmp_path / "burst")


def test_the_command_writes_what_restore_gives(folder, tmp_path):
    expected = mirestore.restore(folder, scale=2)
    finished = process("-m", "mirestore", "restore", folder, "-o", tmp_path / "out.png", "--scale", 2)
    assert finished.returncode == 0, finished.stderr
    np.testing.assert_allclose(mirestore.read(tmp_path / "out.png").samples(0), expected.clip(0, 1), atol=0.51 / 255)


def test_options_reach_restore_and_a_saved_model_repeats_the_result(folder, tmp_path):
    mask = np.ones((50, 56), bool)
    mask[20:24, 20:24] = False
    Image.fromarray(mask).save(tmp_path / "mask.png")
    np.save(tmp_path / "lens.npy", np.ones((1, 1)))
    burst = mirestore.read(folder, frames=slice(1, 3), crop=(slice(2, 50), slice(4, 52)), valid=mask[2:, 4:52])
    options = {"reference": 1, "max_blur": 0, "encoding": "linear", "lens": np.ones((1, 1)), "smoothing": 2}
    mirestore.write(tmp_path / "expected.png", mirestore.restore(burst, **options), like=burst)

    shared = [folder, "--frames", "1:3", "--crop", "2:50,4:52", "--valid", tmp_path / "mask.png", "--smoothing", 2]
    fitting = ["--reference", 1, "--max-blur", 0, "--encoding", "linear", "--lens", tmp_path / "lens.npy"]
    assert command(*shared, *fitting, "--save-model", tmp_path / "model.npz", "-o", tmp_path / "first.png") == 0
    assert command(*shared, "--model", tmp_path / "model.npz", "--workers", 1, "-o", tmp_path / "second.png") == 0
    for name in "first.png", "second.png":
        assert (tmp_path / name).read_bytes() == (tmp_path / "expected.png").read_bytes()


QUICK = ["--max-blur", 0, "--workers", 1]


@pytest.mark.parametrize(
    ("option", "name"), [("-o", "a.png"), ("-o", "a.npy"), ("--save-model", "a.npz"), ("--report", "a.html")]
)
def test_only_its_own_files_are_replaced_without_being_asked(folder, tmp_path, capsys, option, name):
    path = tmp_path / name
    path.write_bytes(precious := (folder / "0.png").read_bytes())
    arguments = [folder, *QUICK, "-o", tmp_path / "out.tif", option, path]
    assert command(*arguments) == 2
    assert "mirestore did not write it; --overwrite" in capsys.readouterr().err
    assert path.read_bytes() == precious
    assert command(*arguments, "--overwrite") == 0
    assert path.read_bytes() != precious
    assert command(*arguments) == 0


@pytest.mark.parametrize(
    "arguments", [["demo", "-o", "a.png"], ["demo", "--report", "a.html"], ["compare", "burst", "--report", "a.html"]]
)
def test_the_other_commands_replace_no_foreign_file_either(folder, monkeypatch, capsys, arguments):
    monkeypatch.chdir(folder.parent)
    (folder.parent / arguments[-1]).write_text("mine")
    assert main(arguments) == 2
    assert "--overwrite" in capsys.readouterr().err


def test_a_forgotten_name_does_not_cost_a_frame_that_write_saved(tmp_path, capsys):
    paths = [tmp_path / f"{index}.png" for index in range(3)]
    for path in paths:
        mirestore.write(path, scene())
    assert command("-o", *paths) == 2
    assert "is a frame like those beside it" in capsys.readouterr().err


def test_masks_from_a_shell_pattern_go_with_their_own_frames(tmp_path, monkeypatch):
    def fit(burst, **_):
        hidden.extend(np.flatnonzero(~valid).item() for valid in burst.valid)
        raise KeyboardInterrupt

    hidden = []
    monkeypatch.setattr(mirestore, "fit", fit)
    for name in "frames", "masks":
        (tmp_path / name).mkdir()
    for number in 1, 2, 10:
        Image.fromarray(np.zeros((16, 16), np.uint8)).save(tmp_path / "frames" / f"{number}.png")
        Image.fromarray(np.arange(256).reshape(16, 16) != number).save(tmp_path / "masks" / f"{number}.png")
    frames, masks = (sorted((tmp_path / name).iterdir()) for name in ("frames", "masks"))
    for inputs in [tmp_path / "frames"], frames, [tmp_path / "frames", "--frames", "1:"]:
        command(*inputs, "--valid", *masks, "-o", tmp_path / "out.png")
    assert hidden == [1, 2, 10, 1, 10, 2, 2, 10]


@pytest.fixture
def known(folder, tmp_path, monkeypatch):
    """The arguments of a run with a given model and a quick stand-in for the uncertainty, and that model."""
    burst = mirestore.read(folder)
    shifts = np.outer(range(len(burst)), [1, -2])
    model = mirestore.ForwardModel.from_kernels([[[1]]] * len(burst), burst.size, burst.channels, 1, shifts)
    model.save(tmp_path / "model.npz")
    monkeypatch.setitem(vars(mirestore), "uncertainty", lambda burst, model: deviations(burst))
    return [folder, "--model", tmp_path / "model.npz", "--workers", 1, "-o", tmp_path / "out.png"], model


def deviations(burst):
    shape = (*burst.size, 3) if burst.channels == 3 else burst.size
    return np.random.default_rng(0).uniform(1e-4, 0.01, shape).astype(np.float32)


def test_aligned_frames_are_written_in_the_results_format(known, folder, tmp_path):
    arguments, model = known
    for _ in range(2):
        assert command(*arguments, "--aligned", tmp_path / "new" / "aligned") == 0
    written, expected = mirestore.read(tmp_path / "new" / "aligned"), mirestore.align(folder, model)
    assert [facts["path"].name for facts in written.metadata] == [f"000{index}.png" for index in range(len(model))]
    np.testing.assert_allclose(np.array(written.frames) / 255, expected.filled(0), atol=0.51 / 255)


def test_aligned_frames_replace_no_foreign_file_without_being_asked(known, tmp_path, capsys):
    (tmp_path / "0001.png").write_text("mine")
    assert command(*known[0], "--aligned", tmp_path) == 2
    assert "0001.png: it exists, and mirestore did not write it" in capsys.readouterr().err
    assert {path.name for path in tmp_path.glob("*.png")} == {"0001.png"}
    assert command(*known[0], "--aligned", tmp_path, "--overwrite") == 0
    assert mirestore.read(tmp_path / "0001.png").size == known[1].size


@pytest.mark.parametrize(
    ("name", "result", "depth", "unit"),
    [
        ("sigma.npy", "out.npy", "float", 1),
        ("sigma.npy", "out.png", "8", 255),
        ("sigma.tif", "out.tif", "16", 65535),
        ("sigma.tif", "out.tif", "float", 1),
        ("sigma.fits", "out.fits", "float", 255),
    ],
)
def test_the_uncertainty_is_in_the_results_units_and_never_a_frame(known, folder, tmp_path, name, result, depth, unit):
    if name.endswith("fits"):
        pytest.importorskip("astropy")
    expected = unit * deviations(mirestore.read(folder))
    for _ in range(2):
        assert command(*known[0], "-o", tmp_path / result, "--depth", depth, "--uncertainty", folder / name) == 0
    np.testing.assert_allclose(mirestore.read(folder / name)[0], expected, rtol=1e-6)


def test_the_uncertainty_of_a_developed_result_follows_its_curve(known, tmp_path):
    burst = mirestore.read(write_dng(tmp_path / "a.dng", np.full((50, 56), 0.25)))
    mirestore.ForwardModel.from_kernels([[[1]]], burst.size).save(tmp_path / "model.npz")
    assert command(tmp_path / "a.dng", *known[0][1:], "--uncertainty", tmp_path / "sigma.npy") == 0
    slope = 1.055 / 2.4 * 0.25 ** (1 / 2.4 - 1)
    np.testing.assert_allclose(np.load(tmp_path / "sigma.npy"), 65535 * slope * deviations(burst), rtol=0.02)


def test_the_uncertainty_lies_on_the_results_ground(known, tmp_path):
    items = (
        '<GDALMetadata><Item sample="0" role="scale">0.5</Item><Item sample="0" role="offset">-9</Item></GDALMetadata>'
    )
    grid = [(33550, "d", 3, (10, 10, 0)), (33922, "d", 6, (0, 0, 0, 5e5, 4e6, 0)), (42112, "s", 0, items)]
    tifffile.imwrite(tmp_path / "a.tif", (9000 * scene()[..., 0]).astype(np.uint16), extratags=grid)
    mirestore.ForwardModel.from_kernels([[[1]]], (40, 48)).save(tmp_path / "model.npz")
    options = ["--crop", "10:50,8:56", "-o", tmp_path / "out.tif", "--uncertainty", tmp_path / "sigma.tif"]
    assert command(tmp_path / "a.tif", *known[0][1:], *options) == 0
    with tifffile.TiffFile(tmp_path / "sigma.tif") as file:
        tags = file.pages.first.tags
        assert tags.valueof(33922)[3:5] == (5e5 + 80, 4e6 - 100)
        assert ">0.5<" in tags.valueof(42112)
        assert "offset" not in tags.valueof(42112)


def test_aligned_frames_of_an_earlier_run_are_named(known, tmp_path, capsys):
    (tmp_path / "aligned").mkdir()
    mirestore.write(tmp_path / "aligned" / "0003.png", scene())
    assert command(*known[0], "--aligned", tmp_path / "aligned") == 0
    assert "also holds 0003.png" in capsys.readouterr().err


def test_darks_and_flats_reach_the_frames_and_are_never_replaced(folder, tmp_path, monkeypatch, capsys):
    def fit(burst, **_):
        seen.extend(burst)
        raise KeyboardInterrupt

    seen = []
    monkeypatch.setattr(mirestore, "fit", fit)
    Image.fromarray(np.full((50, 56, 3), 9, np.uint8)).save(tmp_path / "dark.png")
    flats = write_pngs(tmp_path / "flats", scene(seed=3))
    options = [folder, "--dark", tmp_path / "dark.png", "--flat", *sorted(flats.iterdir()), "--overwrite"]
    command(*options, "-o", tmp_path / "out.png")
    assert np.array_equal(seen, mirestore.read(folder, dark=tmp_path / "dark.png", flat=flats))
    for path in tmp_path / "dark.png", flats / "1.png":
        assert command(*options, "-o", path) == 2
        assert "one of the inputs" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "told"),
    [(["-o", "a.jpg"], True), (["-o", "a.jpg", "--tone-map"], False), (["-o", "a.tif", "--depth", "float"], False)],
)
def test_light_that_the_file_cannot_hold_is_mentioned(known, tmp_path, monkeypatch, capsys, options, told):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(vars(mirestore), "restore", lambda *_, **__: np.repeat([[[0.5] * 3, [2] * 3]] * 50, 28, axis=1))
    assert command(*known[0], *options) == 0
    assert ("50% of the result is above white" in capsys.readouterr().err) == told


@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        (["--motion", "translation"], {"motion": "translation"}),
        (["--keep", "common", "--lens", "0.8"], {"keep": "common", "lens": 0.8}),
    ],
)
def test_only_the_options_that_are_given_reach_the_fit(folder, tmp_path, monkeypatch, options, keywords):
    def fit(burst, **options):
        given.update(options)
        raise KeyboardInterrupt

    given = {}
    monkeypatch.setattr(mirestore, "fit", fit)
    command(folder, "-o", tmp_path / "out.png", *options)
    assert given == keywords


def test_a_closed_pipe_is_no_error():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        done = subprocess.run(
            [sys.executable, "-m", "mirestore", "--help"], stdout=pipe, stderr=subprocess.PIPE, check=False
        )
    assert (done.returncode, done.stderr) == (0, b"")


def test_help_loads_no_numerical_library():
    code = "import sys, mirestore.cli\ntry: mirestore.cli.main(['--help'])\nfinally: print('numpy' in sys.modules)"
    words = process("-c", code).stdout.split()
    assert {"restore", "batch"} <= set(words)
    assert words[-1] == "False"


def test_a_truncated_raw_file_gives_one_line_and_no_file(tmp_path):
    path = write_dng(tmp_path / "a.dng", scene(), PATTERNS["RGGB"])
    path.write_bytes(path.read_bytes()[:-2000])
    finished = process("-m", "mirestore", "restore", path, "-o", tmp_path / "out.png")
    assert finished.returncode == 2
    (line,) = finished.stderr.splitlines()
    assert line.startswith(f"mirestore: error: cannot read {path}")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["-o", "missing/out.png"], "no folder"),
        (["-o", "out.gif"], "suffix"),
        (["-o", "burst/2.png"], "one of the inputs"),
        (["-o", "out.png", "--save-model", "burst/2.png"], "one of the inputs"),
        (["-o", "out.png", "--save-model", "out.png"], "another option"),
        (["-o", "out.png", "--aligned", "burst"], "it holds the inputs"),
        (["-o", "out.png", "--aligned", "burst/2.png/aligned"], "is not a folder"),
        (["-o", "out.png", "--aligned", "out.png"], "another option"),
        (["-o", "0001.png", "--aligned", "."], "another option"),
        (["-o", "out.png", "--uncertainty", "sigma.png"], "plain numbers"),
        (["-o", "out.png", "--uncertainty", "missing/sigma.npy"], "no folder"),
        (["-o", "out.tif", "--uncertainty", "out.tif"], "another option"),
        (["-o", "out.tif", "--uncertainty", "sigma.tif", "--tone-map"], "no units"),
        (["-o", "out.jpg", "--depth", "16"], "the depth of JPEG must be 8"),
        (["-o", "out.dng", "--tone-map"], "DNG keeps all the light"),
        (["-o", "out.png", "--dark", "darks"], "no such file"),
        (["-o", "out.png", "--crop", "0:99,0:9"], "cannot crop rows 0:99"),
    ],
)
def test_bad_requests_fail_before_the_work(folder, monkeypatch, capsys, options, cause):
    monkeypatch.chdir(folder.parent)
    monkeypatch.setattr(mirestore, "fit", lambda *_, **__: pytest.fail("the work began"))
    assert command(folder, *options) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


@pytest.mark.parametrize(
    "option",
    [
        "--scale=5",
        "--frames=7",
        "--frames=best:0",
        "--crop=1:2",
        "--reference=first",
        "--smoothing=nan",
        "--motion=affine",
        "--lens=-1",
        "--lens=nan",
        "--depth=12",
        "--keep=all",
    ],
)
def test_bad_options_give_one_line(capsys, option):
    with pytest.raises(SystemExit, match="2"):
        command("burst", "-o", "out.png", option)
    (line,) = capsys.readouterr().err.splitlines()
    assert option.split("=")[0] in line


def test_warnings_are_plain_lines_and_ctrl_c_leaves_nothing(folder, tmp_path, monkeypatch, capsys):
    def interrupted_fit(*_, **__):
        warnings.warn("frame 2 was left out", mirestore.RestorationWarning, stacklevel=1)
        raise KeyboardInterrupt

    monkeypatch.setattr(mirestore, "fit", interrupted_fit)
    assert command(folder, "-o", tmp_path / "out.png") == 130
    assert capsys.readouterr().err == "mirestore: warning: frame 2 was left out\nmirestore: interrupted\n"
    assert list(tmp_path.iterdir()) == [folder]
