"""Public benchmarks, read in the layouts in which their authors give them out."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from scipy.io import loadmat

from ..burst import Burst, as_burst
from ..errors import InputError
from ..io import read
from ..io.formats import blaming
from ..io.listing import natural_order, visible_entries
from . import protocols
from .burstsr_facts import read_facts

SYNTHETIC_WHITE = 2**14
PHONE_WHITE, CANON_WHITE = 2**10 - 1, 2**14 - 1
SONY_BLACK, SONY_WHITE = 512, 2**14 - 1
BURST_SCALE = 4  # of the mosaic; the papers that count from its packed planes call it 8
FMD_CAPTURES, FMD_TEST_FIELD = 50, "19"

Files = tuple[str, list[Path], Path]  # a burst's name, its frames and its truth


@dataclass(frozen=True, eq=False)
class Case:
    """A burst to restore at `scale`, and the function that gives a result's scores by name."""

    name: str
    burst: Burst
    scale: int
    score: Callable[[np.ndarray], dict[str, float]]


def levin(folder: Path, frames: int = 4) -> Iterator[Case]:
    """Levin et al., CVPR 2009: `im05_flit01.mat` or `im01_ker01.mat`, each with a capture `y` and the sharp `x`.

    Runs of `frames` captures of a scene make a burst. Four is the setting of Zhang, Wipf and Zhang, CVPR 2013.
    """
    for name, runs in _runs(folder, r"im(\d+)_(?:flit|ker)(\d+)\.mat", frames):
        captures = []
        for _, path in runs:
            with blaming(path):
                content = loadmat(path)
                captures.append((content["y"].astype(np.float32), content["x"].astype(np.float32)))
        yield Case(name, as_burst([y for y, _ in captures]), 1, partial(protocols.levin, truth=captures[0][1]))


def koehler(folder: Path, frames: int = 1) -> Iterator[Case]:
    """Köhler et al., ECCV 2012: `Blurry1_1.png`, with the sharp views of its shake in `GroundTruth1_1.mat`.

    Without that stack, the views are `GroundTruth1_1_1` and so on, as pictures or `.mat` files.
    The published scores are for single frames. A longer run is scored against the truths of its first frame.
    """
    for name, runs in _runs(folder, r"Blurry(\d+)_(\d+)\.png", frames):
        stem = "GroundTruth{}_{}".format(*runs[0][0])
        if not (truths := sorted(folder.rglob(f"{stem}.mat")) or sorted(folder.rglob(f"{stem}_*"))):
            raise InputError(f"{folder} has no {stem}.mat or {stem}_* for {runs[0][1].name}")
        yield Case(name, read([path for _, path in runs]), 1, partial(_koehler_score, paths=truths))


def synthetic_burst(folder: Path, frames: int = 14) -> Iterator[Case]:
    """SyntheticBurst of Bhat et al., CVPR 2021: `bursts/0000/im_raw_00.png` and `gt/0000/im_rgb.png`."""
    for place in _subfolders(folder / "bursts"):
        packed = [_planes(place / f"im_raw_{index:02}.png", 4) for index in range(frames)]
        truth = _planes(folder / "gt" / place.name / "im_rgb.png", 3) / SYNTHETIC_WHITE
        burst = as_burst([planes / SYNTHETIC_WHITE for planes in packed], cfa="RGGB")
        yield Case(place.name, burst, BURST_SCALE, partial(protocols.synthetic_burst, truth=truth))


def burstsr(folder: Path, frames: int = 14) -> Iterator[Case]:
    """BurstSR of the same paper: `val/<burst>/samsung_00/im_raw.png`, and the truth in `canon/`.

    The truth is brought to the first frame's exposure, by what the two cameras recorded of their settings.
    """
    for place in _subfolders(folder / "val"):
        shots = [_above_black(place / f"samsung_{index:02}", 4) for index in range(frames)]
        packed, exposure = [counts / PHONE_WHITE for counts, _ in shots], shots[0][1]
        counts, canon_exposure = _above_black(place / "canon", 3)
        truth = counts / CANON_WHITE * (exposure / canon_exposure)
        yield _with_optical_truth(place.name, packed, truth)


def realbsr_raw(folder: Path, frames: int = 14) -> Iterator[Case]:
    """RealBSR-RAW of Wei et al., ICCV 2023: `<burst>/*_x1_00.png`, and the truth `*_x4_rgb.png` beside them.

    The truth is through a longer lens and has its own exposure, so it is scored as BurstSR's is.
    """
    for place in _subfolders(folder):
        paths, truths = sorted(place.glob("*_x1_*.png"))[:frames], list(place.glob("*_x4_rgb.png"))
        if len(paths) < frames or len(truths) != 1:
            raise InputError(f"{place} needs {frames} frame(s) called *_x1_*.png, and one *_x4_rgb.png")
        counts = [*(_planes(path, 4) for path in paths), _planes(truths[0], 3)]
        *packed, truth = ((each - SONY_BLACK) / (SONY_WHITE - SONY_BLACK) for each in counts)
        yield _with_optical_truth(place.name, packed, truth)


def fmd(folder: Path, frames: int = 4) -> Iterator[Case]:
    """The Fluorescence Microscopy Denoising set of Zhang et al., CVPR 2019: noisy captures, and the mean of 50.

    It reads the test field of each specimen, as `Confocal_MICE/raw/19/*.png` with `Confocal_MICE/gt/19/avg50.png`; or
    `test_mix`, as `raw/Confocal_MICE_1.png` with `gt/Confocal_MICE_1.png`; or `<burst>/frames/` with `truth.png`.
    The mean holds the frames' own noise, which would reward a method for keeping it, so they are taken out of it.
    """
    if frames >= FMD_CAPTURES:
        raise InputError(f"the truth is the mean of {FMD_CAPTURES} captures, so a burst must have fewer")
    for name, paths, truth_path in _some(_fmd_fields(folder) or _loose_bursts(folder), folder, frames):
        burst, given = read(paths), read(truth_path).samples(0)
        own = np.sum([burst.samples(index) for index in range(frames)], axis=0)
        others = (FMD_CAPTURES * given - own) / (FMD_CAPTURES - frames)
        yield Case(name, burst, 1, partial(protocols.with_published, truth=others, given=given))


def gopro(folder: Path, frames: int = 5) -> Iterator[Case]:
    """The GoPro set of Nah et al., CVPR 2017: `test/<clip>/blur/000001.png`, with the truths in `sharp/`.

    Each clip is cut into runs of `frames`, and the middle frame of a run is restored. The folder may also be `test`
    itself, or hold `<burst>/frames/`, with the reference first, and `truth.png`.
    """
    for name, paths, truth_path in _some(_gopro_runs(folder, frames) or _loose_bursts(folder), folder, frames):
        yield Case(name, read(paths), 1, partial(protocols.with_published, truth=read(truth_path).samples(0)))


READERS: dict[str, Callable[..., Iterator[Case]]] = {
    "levin": levin,
    "koehler": koehler,
    "syntheticburst": synthetic_burst,
    "burstsr": burstsr,
    "realbsr-raw": realbsr_raw,
    "fmd": fmd,
    "gopro": gopro,
}


def _fmd_fields(folder: Path) -> list[Files]:
    truths = sorted(folder.glob(f"*/gt/{FMD_TEST_FIELD}/avg50.png"))
    if truths:
        return [
            (truth.parents[2].name, _pictures(truth.parents[2] / "raw" / FMD_TEST_FIELD), truth) for truth in truths
        ]
    mix = folder / "test_mix" if (folder / "test_mix").is_dir() else folder
    fields = defaultdict(list)
    for path in _pictures(mix / "raw"):
        fields[path.stem.rpartition("_")[0]].append(path)
    return [(name, paths, mix / "gt" / paths[0].name) for name, paths in fields.items()]


def _gopro_runs(folder: Path, length: int) -> list[Files]:
    runs = []
    for clip in _subfolders(folder / "test" if (folder / "test").is_dir() else folder):
        paths = _pictures(clip / "blur")
        for start in range(0, len(paths) - length + 1, length):
            run = paths[start : start + length]
            middle = run.pop(length // 2)
            runs.append((f"{clip.name}/{middle.stem}", [middle, *run], clip / "sharp" / middle.name))
    return runs


def _loose_bursts(folder: Path) -> list[Files]:
    places = (place for place in _subfolders(folder) if (place / "truth.png").is_file())
    return [(place.name, _pictures(place / "frames"), place / "truth.png") for place in places]


def _some(bursts: list[Files], folder: Path, frames: int) -> list[Files]:
    """The bursts, each cut to its first `frames`."""
    if not bursts or any(len(paths) < frames for _, paths, _ in bursts):
        raise InputError(f"{folder} does not hold bursts of {frames} frame(s) with a truth, in any layout of this set")
    return [(name, paths[:frames], truth) for name, paths, truth in bursts]


def _pictures(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.png"), key=natural_order)


def _with_optical_truth(name: str, packed: list[np.ndarray], truth: np.ndarray) -> Case:
    burst = as_burst(packed, cfa="RGGB")
    return Case(
        name, burst, BURST_SCALE, partial(protocols.burstsr, truth=truth, first_frame=packed[0][..., [0, 1, 3]])
    )


def _runs(folder: Path, pattern: str, length: int) -> Iterator[tuple[str, list[tuple[tuple[int, int], Path]]]]:
    """The files under `folder` whose names give a scene and a shake, in named runs of one scene."""
    scenes = defaultdict(list)
    for path in folder.rglob("*"):
        if match := re.fullmatch(pattern, path.name):
            scenes[int(match[1])].append(((int(match[1]), int(match[2])), path))
    if max(map(len, scenes.values()), default=0) < length:
        raise InputError(f"{folder} has no {length} file(s) of one scene with names of the form {pattern}")
    for scene, shakes in sorted(scenes.items()):
        shakes.sort()
        for start in range(0, len(shakes) - length + 1, length):
            run = shakes[start : start + length]
            yield f"scene {scene}, shakes {' '.join(str(shake) for (_, shake), _ in run)}", run


def _koehler_score(image: np.ndarray, paths: list[Path]) -> dict[str, float]:
    return protocols.koehler(image, (view for path in paths for view in _koehler_views(path)))


def _koehler_views(path: Path) -> Iterator[np.ndarray]:
    """The views in a picture, or in a `.mat` file of one or of (rows, columns, 3, views)."""
    if path.suffix != ".mat":
        yield read(path).samples(0)
        return
    with blaming(path):
        (stack,) = (value for name, value in loadmat(path).items() if not name.startswith("__"))
    for view in np.moveaxis(stack, 3, 0) if stack.ndim == 4 else [stack]:
        if view.any():  # one view of scene 1, shake 3 is missing, and any image would match a black one
            yield as_burst([view]).samples(0)


def _subfolders(folder: Path) -> list[Path]:
    if not (found := [entry for entry in visible_entries(folder) if entry.is_dir()]):
        raise InputError(f"there are no bursts in {folder}")
    return found


def _planes(path: Path, count: int) -> np.ndarray:
    """These sets were written by OpenCV with no swap to its blue-first order, so they are read back with none."""
    with blaming(path):
        planes = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if planes is None or planes.dtype != np.uint16 or planes.shape[2:] != (count,):
        raise InputError(f"{path} is not a 16-bit picture with {count} planes")
    return planes.astype(np.float32)


def _above_black(folder: Path, count: int) -> tuple[np.ndarray, float]:
    """A BurstSR picture's counts above black, and its exposure."""
    black, exposure = read_facts(folder / "meta_info.pkl")
    return _planes(folder / "im_raw.png", count) - (black if count == 4 else black[[0, 1, -1]]), exposure
