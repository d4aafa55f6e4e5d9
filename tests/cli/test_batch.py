"""`mirestore batch`, in one process and on a cluster."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from cameras import handheld, scene, write_pngs, write_shot

import mirestore.io
from mirestore.cli import jobs, main

LOOPBACK = "127.0.0.1"


def batch(folder, results, *options):
    return main(["batch", str(folder), "-o", str(results), "--max-blur", "0", "--workers", "1", *options])


def make_bursts(folder, count):
    for seed in range(count):
        write_pngs(folder / f"shot.{seed}", scene(seed=seed))
    return folder


def assert_restored(results, seeds):
    assert sorted(path.name for path in results.iterdir()) == [f"shot.{seed}.tif" for seed in seeds]
    for seed in seeds:
        assert np.abs(mirestore.read(results / f"shot.{seed}.tif").samples(0) - scene(seed=seed)).mean() < 0.02


def test_a_bad_burst_stops_nothing_and_finished_work_is_skipped(tmp_path, capsys):
    folder = make_bursts(tmp_path, 3)
    results, bad = folder / "results", folder / "shot.1" / "3.png"
    bad.touch()
    assert batch(folder, results) == 1
    assert f"failed: shot.1: cannot read {bad}: the file is empty" in capsys.readouterr().err
    assert_restored(results, [0, 2])

    bad.unlink()
    first = (results / "shot.0.tif").stat().st_ino
    assert batch(folder, results) == 0
    assert "1 restored, 0 failed, 2 skipped" in capsys.readouterr().err
    assert (results / "shot.0.tif").stat().st_ino == first
    assert_restored(results, [0, 1, 2])


def test_a_burst_is_redone_when_its_frames_or_options_change_and_a_foreign_file_stays(tmp_path):
    job = jobs.Job(write_pngs(tmp_path / "burst"), tmp_path / "out.tif")

    def run(overwrite=False, **options):
        return jobs.run_job(job, jobs.Settings({}, {"max_blur": 0, "workers": 1} | options, {}, overwrite))

    job.output.write_text("mine")
    assert "mirestore did not write it" in run().error
    assert run(overwrite=True) == jobs.Outcome(job)
    os.utime(job.folder / "0.png", (0, 0))
    assert run(workers=2).skipped
    assert run(smoothing=2) == jobs.Outcome(job)
    (job.folder / "2.png").write_bytes((job.folder / "1.png").read_bytes())
    assert run(smoothing=2) == jobs.Outcome(job)
    assert run(smoothing=2).skipped
    mirestore.write(job.output, scene())  # a result with no record of how it was made
    assert run(smoothing=2) == jobs.Outcome(job)


def end_the_process_on_the_first_burst(job, settings):
    if job.folder.name == "shot.0":
        os.kill(os.getpid(), signal.SIGKILL)
    return jobs.run_job(job, settings)


def test_a_burst_that_kills_its_process_stops_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(jobs, "run_job", end_the_process_on_the_first_burst)
    assert batch(make_bursts(tmp_path / "bursts", 2), tmp_path / "results") == 1
    assert "failed: shot.0: its process was ended" in capsys.readouterr().err
    assert_restored(tmp_path / "results", [1])


def test_a_closed_pipe_and_an_unprintable_name_stop_nothing(tmp_path):
    folder = tmp_path / "bursts"
    for name in "a 東京", "b":
        write_pngs(folder / name)
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "mirestore", "batch", folder, "-o", tmp_path / "results", "--max-blur", "0"]
    with os.fdopen(writer, "w") as pipe:
        environment = os.environ | {"PYTHONIOENCODING": "ascii"}
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, env=environment, check=False)
    assert (done.returncode, done.stderr) == (0, b"mirestore: 2 restored, 0 failed\n")


def test_a_folder_with_no_bursts_is_bad_input(tmp_path, capsys):
    assert batch(write_pngs(tmp_path / "burst"), tmp_path / "results") == 2
    assert "has no subfolders" in capsys.readouterr().err
    assert not (tmp_path / "results").exists()


def test_a_card_is_split_by_capture_time_and_the_command_says_how(tmp_path, capsys):
    card, results = tmp_path / "card", tmp_path / "card" / "results"
    for seed, minute in enumerate(("00", "05")):
        for index, frame in enumerate(handheld(scene(seed=seed))):
            write_shot(card / "DCIM" / f"IMG_{3 * seed + index}.jpg", f"10:{minute}:0{index}", frame)
    (card / "DCIM" / "IMG_9.jpg").write_text("cut short")
    assert batch(card, results, "--gap", "2") == 1
    said = capsys.readouterr().err
    assert "DCIM_IMG_3: 3 frames, IMG_3.jpg to IMG_5.jpg, in 2 s from 2024-05-01 10:05:00" in said
    assert all(words in said for words in ("6 files in 2 bursts", "IMG_9.jpg: truncated", "2 restored, 1 failed"))
    for seed in range(2):
        assert np.abs(mirestore.read(results / f"DCIM_IMG_{3 * seed}.tif").samples(0) - scene(seed=seed)).mean() < 0.02

    (card / "DCIM" / "IMG_9.jpg").unlink()
    (card / "DCIM" / "IMG_5.jpg").unlink()
    assert batch(card, results, "--gap", "2") == 0
    assert "1 restored, 0 failed, 1 skipped" in capsys.readouterr().err


def test_what_would_fail_every_burst_fails_once(tmp_path, capsys):
    folder = make_bursts(tmp_path / "bursts", 1)
    for options, cause in [
        (["--gap", "2"], "no picture with a capture time"),
        (["--format", "png", "--depth", "float"], "the depth of PNG"),
        (["--dark", str(tmp_path / "darks")], "no such file"),
    ]:
        assert batch(folder, tmp_path / "results", *options) == 2
        assert cause in capsys.readouterr().err
    assert not (tmp_path / "results").exists()


def test_darks_are_no_burst_and_new_ones_redo_the_work(tmp_path, capsys):
    folder = make_bursts(tmp_path / "bursts", 1)
    (folder / "darks").mkdir()
    for level, summary in (1, "1 restored, 0 failed\n"), (1, "1 skipped"), (2, "1 restored, 0 failed\n"):
        mirestore.write(folder / "darks" / "0.png", np.full((50, 56, 3), level, np.uint8))
        assert batch(folder, tmp_path / "results", "--dark", str(folder / "darks")) == 0
        assert summary in capsys.readouterr().err
    assert_restored(tmp_path / "results", [0])


def die_once_before_writing(marker):
    """Run on every worker: the first of them to finish a restoration is killed with the result in its hands."""
    write = mirestore.io.write

    def write_or_die(*arguments, **options):
        try:
            marker.touch(exist_ok=False)
        except FileExistsError:
            return write(*arguments, **options)
        return os.kill(os.getpid(), signal.SIGKILL)

    mirestore.io.write = write_or_die


def test_nothing_is_lost_when_a_worker_is_killed(tmp_path):
    distributed = pytest.importorskip("distributed")
    folder, results, marker = make_bursts(tmp_path / "bursts", 4), tmp_path / "results", tmp_path / "killed"
    # Even with no dashboard there is a small web server, which is kept on loopback too.
    web = {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
    options = {"host": LOOPBACK, "dashboard_address": None, "scheduler_kwargs": web, "local_directory": tmp_path}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        with distributed.Client(cluster) as client:
            client.run(die_once_before_writing, marker)
        assert batch(folder, results, "--scheduler", cluster.scheduler_address) == 0
    assert marker.exists()
    assert_restored(results, range(4))
