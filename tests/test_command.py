"""`mirestore restore`, from files to a file."""

import subprocess
import sys
import warnings

import numpy as np
import pytest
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
        (["-o", "out.png", "--crop", "0:99,0:9"], "cannot crop rows 0:99"),
    ],
)
def test_bad_requests_fail_before_the_work(folder, monkeypatch, capsys, options, cause):
    monkeypatch.chdir(folder.parent)
    monkeypatch.setattr(mirestore, "fit", lambda *_, **__: pytest.fail("the work began"))
    assert command(folder, *options) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


@pytest.mark.parametrize("option", ["--scale=5", "--frames=7", "--crop=1:2", "--reference=first", "--smoothing=nan"])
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
