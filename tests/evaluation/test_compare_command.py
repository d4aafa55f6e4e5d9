"""`mirestore compare` and `mirestore demo`, and the reports of the commands."""

import csv
import json
import re

import numpy as np
import pytest
from cameras import scene, write_pngs
from PIL import Image

from mirestore.cli import demo, main


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend("")  # so that the command's change to the path is undone


def write_scene(folder, seed=0):
    write_pngs(folder / "frames", scene(seed=seed))
    Image.fromarray(np.rint(255 * scene(seed=seed)).astype(np.uint8)).save(folder / "truth.png")


def test_one_burst_gives_clean_json_and_a_report(tmp_path, capsys):
    write_scene(tmp_path)
    (tmp_path / "chatty_method.py").write_text(
        "def first(burst, scale):\n    print('hello')\n    return burst[0]\ndef bias(a, b):\n    return 7\n"
    )
    options = "--method chatty_method:first --truth truth.png --metric chatty_method:bias --held-out 1 --json"
    assert main(["compare", "frames", *options.split(), "--report", "report.html"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert {"mirestore", "bicubic", "average", "fba", "first"} <= set(record["methods"])
    assert (record["input_frames"], record["held_out"], record["border"]) == ([0, 2], [1], 12)
    assert record["methods"]["first"]["psnr"] == pytest.approx(record["methods"]["bicubic"]["psnr"])
    assert record["methods"]["first"]["metrics"] == {"bias": 7}
    assert "<option>first</option>" in (tmp_path / "report.html").read_text()


def test_many_bursts_give_rows_and_means_past_a_bad_one(tmp_path, capsys):
    for seed, name in enumerate(["10", "2"]):
        write_scene(tmp_path / "set" / name, seed)
    (tmp_path / "set" / "empty" / "frames").mkdir(parents=True)
    options = "--truth set/{burst}/truth.png --only --method bicubic --method theirs=set/{burst}/truth.png --max-blur 0"
    assert main(["compare", "set/{burst}/frames", *options.split(), "--report", "report.html"]) == 1
    printed = capsys.readouterr().out
    assert re.findall(r"^\| (\d+) ", printed, re.MULTILINE) == ["2", "2", "10", "10"]
    assert re.search(r"\| theirs \* +\| [\d.]+ ± [\d.]+ +\| 100.00 ± 0.00", printed)
    assert "empty: cannot read" in printed
    assert (tmp_path / "report.html").read_text().count("<details>") == 2


def test_all_frames_of_many_bursts_as_csv_and_latex(tmp_path, capsys):
    for seed, name in enumerate(["=a", "b_c"]):
        write_scene(tmp_path / "set" / name, seed)
    (tmp_path / "set" / "empty" / "frames").mkdir(parents=True)
    options = "--truth set/{burst}/truth.png --all-frames --only --method bicubic --method theirs=set/{burst}/truth.png"
    command = ["compare", "set/{burst}/frames", *options.split()]
    assert main([*command, "--csv"]) == 1
    printed = capsys.readouterr()
    assert "empty: cannot read" in printed.err
    *bursts, best, other, gap = csv.DictReader(printed.out.splitlines())
    assert [row["burst"] for row in bursts] == ["'=a", "'=a", "b_c", "b_c"]
    assert (best["method"], gap["table"], gap["method"]) == ("theirs *", "differences", "bicubic")
    assert float(gap["PSNR"]) == pytest.approx(float(other["PSNR"]) - 100)
    assert main([*command, "--latex", "--report", "report.html"]) == 1
    assert "b\\_c & theirs {*} & \\textbf{100.00}" in capsys.readouterr().out
    assert "<option>bicubic</option>" in (tmp_path / "report.html").read_text()


def test_a_folder_of_folders_is_many_bursts(tmp_path, capsys):
    write_pngs(tmp_path / "set" / "one")
    assert main(["compare", "set", "--only", "--method", "average", "--max-blur", "0", "--json"]) == 0
    document = json.loads(capsys.readouterr().out)
    assert document["means"]["average"]["loss"]["mean"] == document["bursts"]["one"]["methods"]["average"]["loss"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("frames --method missing.onnx", "missing.onnx"),
        ("frames --truth truth.png --scale 2", "truth"),
        ("frames --report nowhere/report.html", "nowhere"),
        ("frames --method average=truth.png", "built-in"),
        ("frames/0.png", "only frame"),
        ("{burst}/nothing", "no bursts"),
        ("{burst}/0.png --truth truth.png", "its own truth"),
    ],
)
def test_bad_input_is_one_line(tmp_path, capsys, arguments, cause):
    write_scene(tmp_path)
    assert main(["compare", *arguments.split()]) == 2
    printed = capsys.readouterr()
    assert printed.out == ""
    assert printed.err.count("\n") == 1
    assert cause in printed.err


def test_restore_writes_a_report_but_never_over_a_picture(tmp_path):
    write_scene(tmp_path)
    assert main(["restore", f"{tmp_path}/frames", "-o", "out.png", "--max-blur", "0", "--report", "report.html"]) == 0
    assert "<td>2.png</td>" in (tmp_path / "report.html").read_text()
    assert "<td>--max-blur</td><td>0.0</td>" in (tmp_path / "report.html").read_text()
    with pytest.raises(SystemExit):
        main(["restore", "frames", "-o", "out.png", "--report", "truth.png"])


def test_the_demo_gains_on_its_first_frame_and_draws_it(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(demo, "SIZE", (72, 72))
    monkeypatch.setattr(demo, "BLUR", 4)
    assert main(["demo"]) == 0
    scores = dict(re.findall(r"  (\w[\w ]+?) +([\d.]+) dB", capsys.readouterr().out))
    assert float(scores["mirestore"]) > float(scores["first frame"]) + 3
    with Image.open(tmp_path / "demo.png") as figure:
        assert figure.width > 3 * 144


def test_means_alone_and_unregistered_keep_their_notes(tmp_path, capsys):
    for seed, name in enumerate(["first", "second"]):
        write_scene(tmp_path / "set" / name, seed)
    (tmp_path / "set" / "empty" / "frames").mkdir(parents=True)
    options = "--truth set/{burst}/truth.png --all-frames --only --method bicubic --no-register --means-only"
    assert main(["compare", "set/{burst}/frames", *options.split()]) == 1
    printed = capsys.readouterr().out
    assert re.findall(r"^\| (\w+) ", printed, re.MULTILINE) == ["method", "bicubic"]
    assert "have no shift or gain, and omit a border of 0 pixels" in printed
    assert "empty: cannot read" in printed
