"""The experiments of Zhang and Carin, CVPR 2014, on simulated bursts, so that each has a truth.

    python benchmarks/paper.py
    python benchmarks/paper.py joint-alignment non-uniform

Two of them take a part of the fitted model away. What is left is restored with the best of several prior weights, as
judged by the truth, so the comparison errs against mirestore.
"""

from dataclasses import replace

import numpy as np
from harness import evaluate, new_parser, parse_with_names, run_script, shots, simulated_case, write_groups

import mirestore
from mirestore.cli.compare import chosen_methods
from mirestore.evaluation.baselines import average
from mirestore.evaluation.metrics import aligned_psnr
from mirestore.motion.luminance import Luminance
from mirestore.motion.start import first_model
from mirestore.operators.warp import project, rescaling

# Keywords of `simulate`.
EXPERIMENTS = {
    "two-sharp": {"frames": 2, "blur": 0, "shift": 8, "roll": 3, "noise": 0.015},
    "joint-alignment": {"frames": 3, "blur": 14, "shift": 8, "roll": 3},
    "non-uniform": {"frames": 3, "blur": 8, "roll": 3},
    "six-shaken-x2": {"frames": 6, "scale": 2, "blur": 4, "roll": 1},
    "one-frame": {"frames": 1, "blur": 10},
    "video": {"frames": 5, "blur": [9, 3, 7, 2, 8], "shift": 8, "moving": 2},
}
SMOOTHINGS = (1, 4, 16)


def aligned_beforehand(burst, model):
    """The model with the motion of the first registration, which a two-step method would have to keep.

    Each frame is still shifted into place at its centre, since a blur kernel can take up a shift.
    """
    first = first_model(Luminance(burst, model.response), model.reference, model.scale)
    centre = np.array(model.camera.centre)
    frames = (
        replace(frame, motion=rescaling(1, project(frame.motion, centre) - project(rough, centre)) @ rough)
        for frame, rough in zip(model.frames, first.motion, strict=True)
    )
    return replace(model, frames=tuple(frames))


def uniform(model):
    """The model with each frame's central kernel everywhere."""
    frames = (replace(frame, shake=replace(frame.shake, poses=frame.shake.poses * [1, 1, 0])) for frame in model.frames)
    return replace(model, frames=tuple(frames), camera=replace(model.camera, focal_length=np.inf))


def rivals(experiment, truth, true_model, workers):
    """The methods that an experiment adds to the usual ones."""

    def restore(frames, **options):
        return mirestore.restore(frames, workers=workers, **options)

    def at_its_best(burst, model):
        images = [restore(burst, model=model, smoothing=smoothing) for smoothing in SMOOTHINGS]
        return max(images, key=lambda image: aligned_psnr(image, truth))

    def two_step(burst, scale):
        return at_its_best(burst, aligned_beforehand(burst, mirestore.fit(burst, scale=scale, workers=workers)))

    def uniform_blur(burst, scale):
        return at_its_best(burst, uniform(mirestore.fit(burst, scale=scale, workers=workers)))

    alone = {"mirestore, first frame only": lambda burst, scale: restore(burst[:1], scale=scale)}
    added = {
        "two-sharp": alone,
        "joint-alignment": {
            "align, then deblur": two_step,
            "average, then deblur": lambda burst, scale: restore([average(burst)], scale=scale, encoding="srgb"),
        },
        "non-uniform": {"uniform blur": uniform_blur},
        "six-shaken-x2": {"shake ignored": lambda burst, scale: restore(burst, scale=scale, max_blur=0)},
        "video": alone,
    }
    return added.get(experiment, {}) | {"true model": lambda burst, scale: restore(burst, model=true_model)}


def main(argv=None):
    arguments = parse_with_names(new_parser(__doc__), argv, "experiment", EXPERIMENTS, EXPERIMENTS)
    methods = chosen_methods(arguments, workers=arguments.workers)
    groups = {
        experiment: {
            name: evaluate(
                simulated_case(name, burst, truth), methods | rivals(experiment, truth, model, arguments.workers)
            )
            for name, burst, truth, model in shots(arguments, **EXPERIMENTS[experiment])
        }
        for experiment in arguments.names or EXPERIMENTS
    }
    write_groups(arguments.output / "-".join(["paper", *arguments.names]), groups)


if __name__ == "__main__":
    run_script(main)
