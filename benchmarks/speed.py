"""Time and memory. Run it on a quiet machine, with the `benchmarks` extra for the comparison with PyLops.

    python benchmarks/speed.py                  all parts but the next
    python benchmarks/speed.py camera           eight 12-megapixel DNG files to a ×2 DNG, with one worker and with two

Baselines and interfaces take the better of two runs. Each other restoration runs in a fresh process, after a small one
that loads the compiled kernels. Memory is that process's peak, with the frames and the libraries.

A pass is the time that SciPy takes, on one thread, for a float32 FFT and its
inverse over each colour of each frame at the output's size. Passes compare across machines better than seconds.
"""

import argparse
import resource
import sys
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import cv2
import interfaces as calls
import numba
import numpy as np
import scipy.fft
from harness import write_results
from large_bursts import PATTERN, shaken_frames, write_frames
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter
from scipy.signal import oaconvolve

import mirestore
from mirestore import cli
from mirestore._runtime import memory
from mirestore._runtime.progress import Progress
from mirestore.evaluation.handheld import rigid
from mirestore.evaluation.summary import Table
from mirestore.operators import Cells, FilterFlow, Warp, fft
from mirestore.operators.warp import project_grid

STAGE_CASES = [(0.25, 6, 1), (0.25, 6, 2), (3, 8, 1), (3, 8, 2)]  # megapixels, frames, scale
SCALING = {"megapixels": [(size, 6) for size in (0.4, 1, 2, 4)], "frames": [(1, count) for count in (2, 5, 10, 20)]}
BASELINE_CASES = [(0.25, 1), (0.25, 2), (2, 1)]  # megapixels, scale
INTERFACE_SIZES = 0.1, 1
CAMERA = 12, 8, 2
KERNEL_RADIUS, CELL = 15, 128
REPEATS = 3


def in_new_process(function, *arguments):
    """A child's peak memory starts from its parent's, so this one never holds a large array."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def restore_folder(folder, scale, workers, suffix):
    """Run the command, and note when each stage that its progress bar names begins."""
    cfa = PATTERN if suffix == ".dng" else None
    mirestore.restore(shaken_frames((64, 64), 3, cfa), scale=scale, cfa=cfa)
    starts, announce = {"reading": time.perf_counter()}, Progress.stage

    def note(bar, name, share):
        starts.setdefault(name, time.perf_counter())
        return announce(bar, name, share)

    def write(*arguments, write=mirestore.write, **keywords):
        starts["writing"] = time.perf_counter()
        write(*arguments, **keywords)

    options = ["--scale", scale, "--no-progress", *(["--workers", workers] if workers else [])]
    with patch.object(Progress, "stage", note), patch("mirestore.io.write", write):
        status = cli.main(["restore", *map(str, [folder / "frames", "-o", folder / f"result{suffix}", *options])])
    if status:
        raise RuntimeError(f"mirestore restore ended with status {status}")
    moments = [*starts.values(), time.perf_counter()]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    stages = {name: stop - start for name, (start, stop) in zip(starts, pairwise(moments), strict=True)}
    return {"seconds": moments[-1] - moments[0], "GB": peak / 1e9, "stages": stages}


def seconds_per_value():
    """What a pass costs for each value, on tiles that stay in the cache."""
    tiles = np.ones((4, 256, 256), np.float32)
    with memory.recycling():  # or the allocator's page faults would be timed too
        return min(timeit.repeat(lambda: scipy.fft.irfft2(scipy.fft.rfft2(tiles)), number=1, repeat=500)) / tiles.size


def measure(arguments, megapixels, frames, scale=1, workers=(None,), suffix=".tif"):
    """One burst from files to a file: a record for each number of workers."""
    size = frame_size(arguments, megapixels)
    case = {"megapixels": size[0] * size[1] / 1e6, "frames": frames, "scale": scale}
    with TemporaryDirectory() as folder:
        in_new_process(write_frames, Path(folder) / "frames", size, frames, suffix)
        runs = [in_new_process(restore_folder, Path(folder), scale, count, suffix) for count in workers]
    one_pass = seconds_per_value() * 3 * frames * size[0] * size[1] * scale**2
    return [
        case | {"workers": count, "passes": run["seconds"] / one_pass} | run
        for count, run in zip(workers, runs, strict=True)
    ]


def stage_table(runs):
    names = list(dict.fromkeys(name for run in runs for name in run["stages"]))
    rows = [
        [
            f"{run['frames']} × {run['megapixels']:.3g} MP, ×{run['scale']}",
            *(f"{run['stages'].get(name, 0):.1f}" for name in names),
            f"{run['seconds']:.1f}",
            f"{run['passes']:.0f}",
            f"{run['GB']:.2f}",
        ]
        for run in runs
    ]
    return Table(["burst", *names, "all", "passes", "peak GB"], rows, ["Times are in seconds."])


def stages(arguments):
    runs = [run for case in STAGE_CASES for run in measure(arguments, *case)]
    return runs, str(stage_table(runs))


def camera(arguments):
    runs = measure(arguments, *CAMERA, workers=(1, 2), suffix=".dng")
    return runs, f"{stage_table(runs[1:])}\n\n{worker_table(runs)}"


def scaling(arguments):
    series = {axis: [run for case in cases for run in measure(arguments, *case)] for axis, cases in SCALING.items()}
    figure = Figure((9, 6), layout="constrained")
    for column, (axis, runs) in zip(figure.subplots(2, 2).T, series.items(), strict=True):
        amounts = np.array([run[axis] for run in runs])
        for axes, quantity in zip(column, ("seconds", "GB"), strict=True):
            axes.loglog(amounts, [run[quantity] for run in runs], "o-", label="measured")
            axes.loglog(amounts, runs[0][quantity] * amounts / amounts[0], ":", color="grey", label="in proportion")
            axes.set(xlabel=axis, ylabel=quantity)
            axes.set_xticks(amounts, [f"{amount:.2g}" for amount in amounts])
            axes.xaxis.set_minor_formatter(NullFormatter())
    figure.axes[0].legend()
    return series, str(stage_table([run for runs in series.values() for run in runs])), figure


def worker_table(runs):
    one = runs[0]
    rows = [[str(run["workers"]), f"{run['seconds']:.1f}", f"{one['seconds'] / run['seconds']:.2f}"] for run in runs]
    note = f"{one['frames']} frames of {one['megapixels']:.3g} megapixels at ×{one['scale']}, from files to a file."
    return Table(["workers", "seconds", "times as fast"], rows, [note])


def workers(arguments):
    runs = measure(arguments, 3, 8, workers=(1, 2))
    return runs, str(worker_table(runs))


def operator_pairs(side):
    """Each hot operator and a library call for the same work, on one float32 plane."""
    random = np.random.default_rng(0)
    image, width = random.random((side, side), np.float32), 2 * KERNEL_RADIUS + 1
    motion = rigid(np.array([1.3, -2.6, 0.01]), np.full(2, side / 2))

    def warp():
        return Warp(image.shape, project_grid(motion, image.shape)[None])(image[None, None])

    for name in "INTER_LINEAR", "INTER_CUBIC":
        flags = getattr(cv2, name) | cv2.WARP_INVERSE_MAP
        rival = f"cv2.warpPerspective, {name}"
        yield (
            "warp, quadratic spline",
            warp,
            rival,
            lambda f=flags: cv2.warpPerspective(image, motion, image.shape, flags=f),
        )

    tiles = random.random((max(1, side // CELL) ** 2, CELL, CELL), np.float32)
    yield "FFT of tiles", lambda: fft.rfft2(tiles), "scipy.fft.rfft2", lambda: scipy.fft.rfft2(tiles)

    cells = Cells(image.shape, KERNEL_RADIUS, min(CELL, side / 2))
    kernels = random.random((len(cells.centres), width, width), np.float32)
    flow, padded = FilterFlow(cells, fft.kernel_spectra(kernels, cells.tile_shape)), np.pad(image, KERNEL_RADIUS)
    blur = f"filter flow, {width}×{width} kernels", lambda: flow(padded[None])
    yield *blur, "scipy.signal.oaconvolve, one kernel", lambda: oaconvolve(padded, kernels[0], "valid")
    if find_spec("pylops"):
        from pylops.signalprocessing import NonStationaryConvolve2D

        places = np.unique(cells.centres[:, 0]).astype(int)
        grid = kernels.reshape(len(places), len(places), width, width)
        varying = NonStationaryConvolve2D(image.shape, grid, places, places, engine="numba", dtype="float32")
        yield *blur, "PyLops NonStationaryConvolve2D, Numba", lambda: varying @ image


def time_operators(side):
    cv2.setNumThreads(1)
    numba.set_num_threads(1)
    return [
        {"operator": name, "seconds": best_time(ours), "library": rival, "library seconds": best_time(theirs)}
        for name, ours, rival, theirs in operator_pairs(side)
    ]


def best_time(function):
    function()  # compiles, or plans
    return min(timeit.repeat(function, number=1, repeat=REPEATS))


def operators(arguments):
    side = round(1024 * np.sqrt(arguments.size))
    timings = in_new_process(time_operators, side)
    rows = [
        [
            row["operator"],
            f"{1000 * row['seconds']:.1f}",
            row["library"],
            f"{1000 * row['library seconds']:.1f}",
            f"{row['library seconds'] / row['seconds']:.2f}",
        ]
        for row in timings
    ]
    note = f"One thread, on {side} × {side} pixels. A ratio above 1 means that mirestore's operator is the faster."
    return timings, str(Table(["operator", "ms", "library call", "ms", "ratio"], rows, [note]))


def frame_size(arguments, megapixels):
    rows = 2 * round(np.sqrt(arguments.size * megapixels * 1e6 * 3 / 4) / 2)
    return rows, 2 * round(rows * 2 / 3)


def time_calls(named):
    """The seconds of each call. The first of them has loaded the kernels by the time that it is repeated."""
    times = {name: timeit.timeit(call, number=1) for name, call in named.items()}
    return {name: min(times[name], timeit.timeit(call, number=1)) for name, call in named.items()}


def baselines(arguments):
    runs = {
        f"{calls.FRAMES} × {megapixels * arguments.size:g} MP, ×{scale}": time_calls(
            calls.baselines(frame_size(arguments, megapixels), scale)
        )
        for megapixels, scale in BASELINE_CASES
    }
    others = [name for name in next(iter(runs.values())) if name != "mirestore"]
    rows = [
        [case, f"{run['mirestore']:.2f}", *(f"{run['mirestore'] / run[name]:.1f}" for name in others)]
        for case, run in runs.items()
    ]
    return runs, str(
        Table(["burst", "restore, s", *others], rows, ["Under each baseline: restore's time over its own."])
    )


def interfaces(arguments):
    runs = {}
    for megapixels in INTERFACE_SIZES:
        with TemporaryDirectory() as folder:
            named = calls.interfaces(frame_size(arguments, megapixels), Path(folder))
            runs[f"{megapixels * arguments.size:g} MP"] = time_calls(named)
    rows = [[name, *(f"{run[name]:.3f}" for run in runs.values())] for name in next(iter(runs.values()))]
    return runs, str(Table(["call", *runs], rows, [f"Seconds, on {calls.FRAMES} shaken frames at ×1."]))


PARTS = {part.__name__: part for part in (stages, baselines, interfaces, scaling, operators, workers, camera)}


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (default: all but camera)")
    parser.add_argument("--size", type=float, default=1.0, help="a factor on every number of pixels, for a quick try")
    parser.add_argument("--output", type=Path, default=Path("results"), help="a folder (default: results)")
    arguments = parser.parse_args(argv)
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    for name in arguments.parts or [name for name in PARTS if name != "camera"]:
        write_results(arguments.output / f"speed-{name}", *PARTS[name](arguments))
        print(flush=True)


if __name__ == "__main__":
    main()
