"""The examples as they are, and the benchmarks at a tiny size."""

import json
import re
import runpy
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
TINY = ["--side", "96", "--photos", "astronaut"]


@pytest.fixture
def benchmark(tmp_path, monkeypatch):
    """Runs a script, and gives the JSON that it wrote."""
    monkeypatch.syspath_prepend(ROOT / "benchmarks")

    def run(script, part, *options):
        import_module(script).main([part, *options, "--output", str(tmp_path)])
        assert "| ---" in (tmp_path / f"{script}-{part}.md").read_text("utf-8")
        return json.loads((tmp_path / f"{script}-{part}.json").read_text("utf-8"))

    return run


def example(name, folder, monkeypatch):
    monkeypatch.chdir(folder)
    return runpy.run_path(str(ROOT / "examples" / name))


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("restore_a_burst.py", {"restored.png", "kernels.png", "report.html"}),
        ("restore_mosaics.py", {"merged.dng", "merged.jpg"}),
        ("restore_a_clip.py", {"noisy.mp4", "restored.mp4"}),
        ("known_kernels.py", set()),
        ("pylops_operator.py", set()),
        ("plug_in_a_denoiser.py", set()),
    ],
)
def test_examples_gain_on_their_first_frame(name, files, tmp_path, monkeypatch, capsys):
    example(name, tmp_path, monkeypatch)
    before, after = map(float, re.findall(r"([\d.]+) dB", capsys.readouterr().out))
    assert after > before + 3
    assert {path.name for path in tmp_path.iterdir()} == files


def test_the_example_in_the_operators_reference_runs():
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "operators.md").read_text("utf-8"), re.DOTALL)
    exec(code, {})


def test_the_comparison_example_ranks_its_methods(tmp_path, monkeypatch):
    scores = example("compare_methods.py", tmp_path, monkeypatch)["scores"]
    assert scores["mirestore"].loss < scores["mine"].loss < scores["bicubic"].loss


def test_quality_scores_the_chosen_methods(benchmark, tmp_path):
    means = benchmark("quality", "dark", *TINY, "--only", "--method", "bicubic", "--method", "average")["dark"]["means"]
    assert means["average"]["psnr"]["mean"] > means["bicubic"]["psnr"]["mean"]
    assert (tmp_path / "quality-dark.png").exists()
    assert "dark: differences,,bicubic,-" in (tmp_path / "quality-dark.csv").read_text("utf-8")
    assert "average & \\textbf{" in (tmp_path / "quality-dark.tex").read_text("utf-8")


def test_the_papers_experiments_add_their_own_rivals(benchmark):
    means = benchmark("paper", "non-uniform", *TINY, "--only", "--method", "bicubic")["non-uniform"]["means"]
    assert (
        means["true model"]["psnr"]["mean"] > means["uniform blur"]["psnr"]["mean"] > means["bicubic"]["psnr"]["mean"]
    )


def test_the_departures_from_the_paper_add_up(benchmark):
    means = benchmark("departures", "shake", *TINY)["shake"]["means"]
    assert means["DCT prior"]["psnr"]["mean"] > means["zhang_carin"]["psnr"]["mean"] + 1


def test_the_uncertainty_covers_about_as_much_as_it_says(benchmark):
    within_one, within_two = benchmark("uncertainty", "dark", *TINY)["dark"]["astronaut"]
    assert 0.55 < within_one < 0.9
    assert within_two > 0.85


def test_speed_reaches_every_interface(benchmark, monkeypatch):
    monkeypatch.setattr(import_module("speed"), "INTERFACE_SIZES", [0.005])
    (times,) = benchmark("speed", "interfaces").values()
    assert {"restore", "the loss", "the report", "read .dng"} <= set(times)


def test_the_loss_agrees_with_psnr_over_six_methods_or_more(benchmark):
    scores = benchmark("fairness", "shake-x2", *TINY)["shake-x2"]["astronaut"]
    assert len(scores) >= 6
    assert import_module("fairness").tau(scores, "fitted") > 0.5


def test_a_restored_clip_flickers_less_than_its_frames(benchmark):
    methods = benchmark("video", "noisy", *TINY, "--length", "4", "--window", "3", "--workers", "1")["noisy"]
    assert methods["restore_video"]["astronaut"]["flicker"] < 0.5 * methods["frames"]["astronaut"]["flicker"]


def test_speed_follows_dng_files_through_every_stage(benchmark):
    alone, run = benchmark("speed", "camera", "--size", "0.001")
    assert (run["frames"], run["scale"], alone["workers"], run["workers"]) == (8, 2, 1, 2)
    assert {"reading", "restoring", "writing"} <= set(run["stages"])
