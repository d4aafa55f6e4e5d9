"""Table 2 of Bhat et al. 2023 at small size: what a network loses when it is trained with no ground truth.

    python benchmarks/self_supervised.py [--steps 1000] [--output results]

Every figure in a column comes from the same network, starting weights, crops and splits. Only the loss differs.
Figures are PSNRs against the truth on other photos, with no shift or gain fitted.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from harness import write_results, write_tables
from matplotlib.figure import Figure
from small_networks import (
    CAMERA,
    FRAMES,
    INPUTS,
    NO_LENS,
    STEPS,
    TRAINING_PHOTOS,
    Scene,
    SupervisedLoss,
    crops_of,
    cut_batches,
    simulate_scenes,
    trained,
    with_truths,
)

import mirestore
from mirestore import ForwardModel
from mirestore.evaluation import tables
from mirestore.evaluation.handheld import gaussian_lens
from mirestore.evaluation.metrics import BORDER, psnr, without_border
from mirestore.torch import BurstNetwork, LensLearningLoss, SelfSupervisedLoss, SoftmaxLens
from mirestore.torch.dataset import network_inputs

TEST_PHOTOS = ("astronaut", "coffee", "chelsea")
TEST_SEEDS = 100  # past those of the training bursts
LENSES = {"impulse": NO_LENS, "round": CAMERA["lens"], "astigmatic": gaussian_lens(0.6, 1.4, angle=30)}
DISC_SPEED = 2.0  # input pixels a frame
DRAWN_SIDE = 11  # of every kernel in the picture

Column = dict[str, float]  # PSNR by row
Table = dict[str, Column]


def run_network(network: BurstNetwork, scenes: Sequence[Scene], frames: int = INPUTS) -> list[np.ndarray]:
    """The network's results. At test time it always aligns by the estimated motion."""
    with torch.no_grad():
        return [network(*network_inputs(scene.burst, scene.fitted, range(frames)))[0, 0].numpy() for scene in scenes]


def mean_psnr(images: Sequence[np.ndarray], scenes: Sequence[Scene], where_moving: bool = False) -> float:
    """Over all but the border, or only over the pixels that the disc touches in the first or the last frame."""
    figures = []
    for image, scene in zip(images, scenes, strict=True):
        swept = np.kron(~scene.true_model.valid[-1], np.ones((scene.true_model.scale,) * 2, bool))
        counted = without_border(swept, BORDER) if where_moving else ...
        figures.append(psnr(*(without_border(each, BORDER)[counted] for each in (image.clip(0, 1), scene.truth))))
    return float(np.mean(figures))


def still_scenes(lens: np.ndarray, steps: int, seed: int) -> tuple[Column, Column, dict[str, np.ndarray]]:
    """For one lens: the networks' figures, those of `restore` with each kernel, and the kernels."""
    scenes = simulate_scenes(TRAINING_PHOTOS, FRAMES, seed, lens=lens)
    tests = simulate_scenes(TEST_PHOTOS, INPUTS, seed + TEST_SEEDS, lens=lens)
    crops = crops_of(scenes, [scene.fitted for scene in scenes])
    estimated = cut_batches(crops, steps, seed)
    known = cut_batches(crops_of(scenes, [scene.true_model for scene in scenes]), steps, seed)
    paired = with_truths(estimated, scenes)
    single = [batch._replace(frames=batch.frames[:, :1], shifts=batch.shifts[:, :1]) for batch in paired]
    free, guided = SoftmaxLens(), SoftmaxLens()
    rows = {
        "supervised, one frame": (SupervisedLoss(), single),
        "supervised": (SupervisedLoss(), paired),
        "self-supervised: known lens and motion": (SelfSupervisedLoss(lens), known),
        "self-supervised: known lens": (SelfSupervisedLoss(lens), estimated),
        "self-supervised: wrong fixed lens": (SelfSupervisedLoss(SoftmaxLens().kernel()), estimated),
        "self-supervised: lens learned by the loss alone": (SelfSupervisedLoss(free), estimated),
        "self-supervised: lens learned with its prior": (LensLearningLoss(crops, guided), estimated),
    }
    networks = {}
    for row, (loss, batches) in rows.items():
        results = run_network(trained(loss, batches, seed), tests, frames=batches[0].frames.shape[1])
        networks[row] = mean_psnr(results, tests)

    kernels = {"true": lens, "learned by the loss alone": free.kernel(), "learned with its prior": guided.kernel()}
    classical = {}
    for name, kernel in ({"none": NO_LENS} | kernels).items():
        results = [
            mirestore.restore(test.burst, scale=test.fitted.scale, max_blur=0, lens=kernel, workers=1) for test in tests
        ]
        classical[name] = mean_psnr(results, tests)
    return networks, classical, kernels


def moving_scenes(steps: int, seed: int) -> Table:
    """A disc crosses each scene. The lens is the round one and known; motion and masks are estimated."""
    scenes = simulate_scenes(TRAINING_PHOTOS, FRAMES, seed, moving=DISC_SPEED)
    tests = simulate_scenes(TEST_PHOTOS, INPUTS, seed + TEST_SEEDS, moving=DISC_SPEED)
    masked = cut_batches(crops_of(scenes, [scene.fitted for scene in scenes]), steps, seed)
    unmasked = cut_batches(crops_of(scenes, [without_masks(scene.fitted) for scene in scenes]), steps, seed)
    rows = {
        "supervised": (SupervisedLoss(), with_truths(masked, scenes)),
        "self-supervised, with the mask": (SelfSupervisedLoss(CAMERA["lens"]), masked),
        "self-supervised, without it": (SelfSupervisedLoss(CAMERA["lens"]), unmasked),
    }
    results = {row: run_network(trained(loss, batches, seed), tests) for row, (loss, batches) in rows.items()}
    return {
        column: {row: mean_psnr(images, tests, where_moving) for row, images in results.items()}
        for column, where_moving in (("whole picture", False), ("where the disc is", True))
    }


def without_masks(model: ForwardModel) -> ForwardModel:
    return replace(model, frames=tuple(replace(frame, weight_prior=None) for frame in model.frames))


def laid_out(title: str, table: Table) -> tables.Table:
    """The rows in the paper's order, with the best figure of each column marked."""

    def cell(column: Column, row: str) -> tables.Figures:
        return tables.Figures(f"{column[row]:.2f}", {"": column[row]}, best=column[row] == max(column.values()))

    rows = [[row, *(cell(column, row) for column in table.values())] for row in next(iter(table.values()))]
    return tables.Table([title, *table], rows, title=title).with_wins()


def draw_kernels(kernels: dict[str, dict[str, np.ndarray]]) -> Figure:
    """A row for each lens: the true kernel beside the learned ones, each scaled to its own peak."""
    figure = Figure(figsize=(7.5, 8.2), layout="constrained")
    for panels, (lens, versions) in zip(figure.subplots(len(kernels), 3), kernels.items(), strict=True):
        for panel, (name, kernel) in zip(panels, versions.items(), strict=True):
            panel.imshow(np.pad(kernel, max(0, DRAWN_SIDE - len(kernel)) // 2), cmap="magma", vmin=0)
            panel.set(xticks=[], yticks=[], xlabel=f"{name}\npeak {kernel.max():.2f}")
        panels[0].set_ylabel(lens)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=STEPS, help="of training, for each network")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, default=Path("results"))
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)  # these tensors are too small to share out

    networks, classical, kernels = {}, {}, {}
    for name, lens in LENSES.items():
        networks[name], classical[name], kernels[name] = still_scenes(lens, options.steps, options.seed)
    figures = {
        "Training": networks,
        "`restore` with `lens=`": classical,
        "Moving scenes": moving_scenes(options.steps, options.seed),
    }

    listed = {lens: {name: kernel.tolist() for name, kernel in each.items()} for lens, each in kernels.items()}
    record = {"steps": options.steps, "seed": options.seed, "psnr": figures, "kernels": listed}
    stem, shown = options.output / "self_supervised", [laid_out(title, table) for title, table in figures.items()]
    write_results(stem, record, "\n\n".join(map(str, shown)), draw_kernels(kernels))
    write_tables(stem, [replace(table, headings=["method", *table.headings[1:]]) for table in shown])


if __name__ == "__main__":
    main()
