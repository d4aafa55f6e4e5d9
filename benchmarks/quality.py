"""PSNR of mirestore, the baselines and any other method, on simulated bursts or on a public data set.

python benchmarks/quality.py                                     every simulated suite
python benchmarks/quality.py reduced-x4 camera-x4 --method net.pth
python benchmarks/quality.py levin --data path/to/Levin09blurdata
"""

from itertools import cycle, islice
from pathlib import Path

import numpy as np
from harness import evaluate, in_eight_bits, new_parser, run_script, shots, simulated_case, write_groups
from PIL import Image

from mirestore.cli.compare import chosen_methods
from mirestore.evaluation.datasets import READERS
from mirestore.evaluation.handheld import gaussian_lens
from mirestore.evaluation.methods import for_burst

SHAKEN = {"frames": 6, "blur": 6}  # to which single effects are added
STEADY = {"frames": 8, "blur": 0}
# Keywords of `simulate`.
SUITES = {
    "shake": {"frames": 4, "blur": 14, "roll": 1.5, "shift": 6},
    "dark": {"frames": 8, "blur": 5, "noise": 0.03},
    "moving": {"frames": 6, "blur": 5, "moving": 4},
    "shake-x2": {"frames": 6, "scale": 2, "blur": 6},
    "steady-x2": {"frames": 6, "scale": 2, "blur": 0},
    "lens-x2": {"frames": 6, "scale": 2, "blur": 0, "shift": 2, "lens": gaussian_lens(1.0)},  # as small_networks.py
    "raw-x2": {"frames": 10, "scale": 2, "blur": 0, "cfa": "RGGB", "noise": 0.01},
    "camera-x4": {"frames": 12, "scale": 4, "blur": 2, "noise": 0.01},
    "reduced-x4": {"frames": 12, "blur": 0, "noise": 0, "shift": 8},
    "plain": SHAKEN,
    "parallax": SHAKEN | {"parallax": 4},
    "subject": SHAKEN | {"moving": 4, "moving_blur": 3},
    "lights": SHAKEN | {"lights": 20},
    "overlay": SHAKEN | {"overlay": True},
    "rolling": SHAKEN | {"readout": 1.5},
    "rolling-portrait": SHAKEN | {"readout": 1.5, "readout_axis": 1},
    "tone": SHAKEN | {"tone": 0.7},
    "balance": SHAKEN | {"balance": 0.1},
    "flicker": SHAKEN | {"flicker": 0.2},
    "defocus": {"frames": 4, "blur": 0, "defocus": [2, 0, 3, 1.5]},
    "focus-bracket": {"frames": 4, "blur": 0, "defocus": [(0, 6), (-2, 4), (-4, 2), (-6, 0)]},
    "phone-x2": {"frames": 8, "scale": 2, "blur": 2, "tone": 0.5, "demosaic": True, "sharpen": 0.8, "jpeg": 90},
    "coloured-noise": STEADY | {"noise": 0.03, "grain": [1.5, 0.7, 2], "channel_noise": [1.3, 0.8, 1.8]},
    "night-phone": STEADY | {"blur": 3, "brightness": 0.15, "noise": 0.02, "grain": 1, "grey_noise": 0.7, "jpeg": 90},
    "low-light": STEADY
    | {"brightness": 0.05, "photons": 400, "noise": 0.002, "read_share": 1},  # 4 photons at mid grey
    "few-photons": STEADY | {"frames": 16, "shift": 1, "roll": 0, "brightness": 0.02, "photons": 50, "noise": 0},  # 0.2
}
REDUCTIONS = {"reduced-x4": 4}  # these frames are shrunk afterwards, as single-image networks' training pictures are


def simulated(suite, arguments):
    camera = SUITES[suite] | ({"frames": arguments.frames} if arguments.frames else {})
    if "defocus" in camera:  # it has an entry for each frame
        camera["defocus"] = list(islice(cycle(camera["defocus"]), camera["frames"]))
    for name, burst, truth, _ in shots(arguments, **camera):
        if suite in REDUCTIONS:
            burst = in_eight_bits([bicubic_reduction(frame, REDUCTIONS[suite]) / 255 for frame in burst])
        yield simulated_case(name, burst, truth)


def bicubic_reduction(frame, factor):
    """Antialiased bicubic shrinking of the encoded values, with no lens and no noise."""
    picture = Image.fromarray(frame)
    return np.asarray(picture.resize((picture.width // factor, picture.height // factor), Image.Resampling.BICUBIC))


def main(argv=None):
    parser = new_parser(__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join([*SUITES, *READERS])}")
    parser.add_argument("--data", type=Path, help="the folder of a public set")
    parser.add_argument("--frames", type=int, help="in each burst (default: the suite's own)")
    parser.add_argument("--limit", type=int, help="run only the first cases of each suite")
    arguments = parser.parse_args(argv)
    for suite in arguments.suites:
        if suite not in SUITES | READERS:
            parser.error(f"there is no suite {suite}")
        if suite in READERS and not arguments.data:
            parser.error(f"{suite} needs --data")
    if arguments.data and not READERS.keys() & arguments.suites:
        parser.error(f"--data needs one of {', '.join(READERS)}")

    methods = chosen_methods(arguments, workers=arguments.workers)
    groups = {}
    for suite in arguments.suites or SUITES:
        if suite in READERS:
            cases = READERS[suite](arguments.data, **({"frames": arguments.frames} if arguments.frames else {}))
        else:
            cases = simulated(suite, arguments)
        chosen = islice(cases, arguments.limit)
        groups[suite] = {case.name: evaluate(case, for_burst(methods, case.name)) for case in chosen}
    write_groups(arguments.output / "-".join(["quality", *arguments.suites]), groups)


if __name__ == "__main__":
    run_script(main)
