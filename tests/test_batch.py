"""`mirestore batch`, in one process and on a cluster."""

import os
import signal

import numpy as np
import pytest
from cameras import scene, write_pngs

import mirestore.io
from mirestore.cli import main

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


def test_a_folder_with_no_bursts_is_bad_input(tmp_path, capsys):
    assert batch(write_pngs(tmp_path / "burst"), tmp_path / "results") == 2
    assert "has no subfolders" in capsys.readouterr().err
    assert not (tmp_path / "results").exists()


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
