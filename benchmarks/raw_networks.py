"""The subject of Bhat et al. 2023: a network for RAW bursts at ×4, trained with no ground truth.

    python benchmarks/raw_networks.py                  simulated mosaics
    python benchmarks/raw_networks.py --data FOLDER    and real ones, laid out as RealBSR-RAW

The supervised network needs truths, so it only ever learns from simulated bursts. The self-supervised one learns from
the frames of the camera that it is scored on, with that camera's lens. On real data those are the scored bursts.
"""

from functools import partial
from itertools import islice
from pathlib import Path

import torch
from harness import evaluate, new_parser, run_script, shots, simulated_case, write_groups
from small_networks import NO_LENS, STEPS, SupervisedLoss, cut_batches, simulate_scenes, trained, with_truths

import mirestore
from mirestore.cli.compare import chosen_methods
from mirestore.evaluation.datasets import BURST_SCALE, realbsr_raw
from mirestore.evaluation.handheld import gaussian_lens
from mirestore.torch import BurstCrops, LensLearningLoss

TRAINING_PHOTOS = ("stereo_motorcycle", "rocket", "immunohistochemistry")  # in colour, and not among the scored ones
CAMERA = {"scale": BURST_SCALE, "cfa": "RGGB", "blur": 0, "shift": 2, "lens": gaussian_lens(1.6)}
FRAMES = 14  # as in the public sets
CROP = 24  # input pixels


def self_supervised(crops, arguments):
    """The network that these bursts alone teach, and `restore` with the lens that is learned on the way."""
    loss = LensLearningLoss(crops)
    batches = cut_batches(crops, arguments.steps, arguments.seed)
    network = trained(loss, batches, arguments.seed, BURST_SCALE, mosaic=True)
    with_lens = partial(mirestore.restore, lens=loss.lens.kernel(), workers=arguments.workers)
    return {"self-supervised": network.restore, "mirestore, learned lens": with_lens}


def main(argv=None):
    parser = new_parser(__doc__)
    parser.add_argument("--steps", type=int, default=STEPS, help="of training, for each network")
    parser.add_argument("--data", type=Path, help="the folder of RealBSR-RAW's bursts")
    parser.add_argument("--limit", type=int, help="use only the first of those bursts")
    arguments = parser.parse_args(argv)
    real = list(islice(realbsr_raw(arguments.data), arguments.limit)) if arguments.data else []
    methods = chosen_methods(arguments, workers=arguments.workers)
    torch.set_num_threads(1)  # these tensors are too small to share out

    scenes = simulate_scenes(TRAINING_PHOTOS, FRAMES, arguments.seed, **CAMERA)
    crops = BurstCrops([(scene.burst, scene.fitted) for scene in scenes], CROP)
    paired = with_truths(cut_batches(crops, arguments.steps, arguments.seed), scenes)
    supervised = trained(SupervisedLoss(), paired, arguments.seed, BURST_SCALE, mosaic=True)
    methods["supervised on simulation"] = supervised.restore
    suites = {"raw-x4": ([simulated_case(*shot[:3]) for shot in shots(arguments, FRAMES, **CAMERA)], crops)}
    if real:
        options = {"scale": BURST_SCALE, "max_blur": 0, "lens": NO_LENS, "workers": arguments.workers}
        fitted = [(case.burst, mirestore.fit(case.burst, **options)) for case in real]
        suites["realbsr-raw"] = real, BurstCrops(fitted, CROP)

    groups = {}
    for suite, (cases, training) in suites.items():
        rivals = methods | self_supervised(training, arguments)
        groups[suite] = {case.name: evaluate(case, rivals) for case in cases}
    write_groups(arguments.output / "raw_networks", groups)


if __name__ == "__main__":
    run_script(main)
