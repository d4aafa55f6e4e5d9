"""The small burst network trained both ways, as methods for `mirestore compare` and the benchmarks.

    python benchmarks/small_networks.py        # trains both, and writes results/networks/
    mirestore compare FRAMES... --scale 2 --method benchmarks/small_networks.py:supervised \
        --method benchmarks/small_networks.py:self_supervised

Both see only the degradation `CAMERA`, on grey copies of `TRAINING_PHOTOS`. The supervised one is given the truth.
The self-supervised one is given the frames and nothing else: it estimates their motion and learns their lens.
"""

import argparse
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from skimage import color, data, transform, util

import mirestore
from mirestore import Burst, ForwardModel, InputError
from mirestore.evaluation.handheld import gaussian_lens
from mirestore.evaluation.simulation import simulate_with_model
from mirestore.model.response import channels_first
from mirestore.torch import BurstCrops, BurstNetwork, Example, LensLearningLoss, random_batches, train

WEIGHTS = Path(__file__).resolve().parent.parent / "results" / "networks"
# None of these is among the photos that the networks are scored on.
TRAINING_PHOTOS = ("camera", "stereo_motorcycle", "rocket", "brick", "gravel", "text", "coins", "grass")
SCALE = 2
NO_LENS = np.ones((1, 1))
CAMERA = {"blur": 0, "shift": 2, "noise": 0.005, "lens": gaussian_lens(1.0)}  # options of `simulate`
FRAMES, INPUTS, HELD_OUT = 12, 6, 3  # in a training burst; and drawn from it for one example
CROP = 32  # input pixels
STEPS = 1000
DISTINCT_BATCHES = 250  # cut once and repeated: they cover each photo several times over
CROP_BORDER = 6  # output pixels that the supervised loss skips, as the self-supervised one must with a 9×9 lens


class Scene(NamedTuple):
    """A simulated burst, with what only the simulator knows and what `fit` found."""

    burst: Burst
    truth: np.ndarray
    true_model: ForwardModel
    fitted: ForwardModel


class SupervisedLoss(torch.nn.Module):
    """The mean absolute difference from the truth."""

    def forward(self, images: torch.Tensor, truths: torch.Tensor) -> torch.Tensor:
        return (images - truths)[..., CROP_BORDER:-CROP_BORDER, CROP_BORDER:-CROP_BORDER].abs().mean()


def supervised(burst: Burst, scale: int = SCALE) -> np.ndarray:
    """The network that was trained against the truth."""
    return _saved("supervised").restore(burst, scale)


def self_supervised(burst: Burst, scale: int = SCALE) -> np.ndarray:
    """The network that was trained on low-resolution bursts alone."""
    return _saved("self_supervised").restore(burst, scale)


def _saved(name: str) -> BurstNetwork:
    path = WEIGHTS / f"{name}.npz"
    if not path.exists():
        raise InputError(f"there is no {path}; train it with: python benchmarks/small_networks.py")
    return BurstNetwork.load(path)


def sharp_photo(name: str, grey: bool) -> np.ndarray:
    """One of scikit-image's photos at half size, which removes most of its own camera's blur and noise."""
    photo = getattr(data, name)()
    photo = util.img_as_float32(photo[0] if isinstance(photo, tuple) else photo)
    if grey and photo.ndim == 3:
        photo = color.rgb2gray(photo)
    even = photo[: photo.shape[0] // 2 * 2, : photo.shape[1] // 2 * 2]
    return transform.downscale_local_mean(even, (2, 2, 1)[: photo.ndim])


def simulate_scenes(photos: Sequence[str], frames: int, seed: int, scale: int = SCALE, **camera: Any) -> list[Scene]:
    """A burst of each photo through `CAMERA`, but for the given options. The fit knows nothing of the lens.

    The photos are grey, unless the camera has a colour filter.
    """
    scenes = []
    for index, name in enumerate(photos):
        photo = sharp_photo(name, grey="cfa" not in camera)
        burst, truth, model = simulate_with_model(photo, frames, scale, seed + index, **CAMERA | camera)
        fitted = mirestore.fit(burst, scale=scale, max_blur=0, lens=NO_LENS, workers=torch.get_num_threads())
        scenes.append(Scene(burst, truth, model, fitted))
    return scenes


def crops_of(scenes: Sequence[Scene], models: Sequence[ForwardModel]) -> BurstCrops:
    bursts = [(scene.burst, model) for scene, model in zip(scenes, models, strict=True)]
    return BurstCrops(bursts, CROP, inputs=INPUTS, held_out=HELD_OUT)


def cut_batches(crops: BurstCrops, steps: int, seed: int) -> list[Example]:
    """A batch for each step. One seed gives the same crops and splits under any model."""
    torch.manual_seed(seed)
    return list(islice(cycle(random_batches(crops, min(steps, DISTINCT_BATCHES))), steps))


def with_truths(batches: Sequence[Example], scenes: Sequence[Scene]) -> list[Example]:
    """The batches with crops of the truth in place of their held-out frames."""
    scale, crop = scenes[0].fitted.scale, batches[0].shifts.shape[-1]

    def truth_of(index: int, top: int, left: int) -> np.ndarray:
        rows, columns = (slice(scale * start, scale * (start + crop)) for start in (top, left))
        return channels_first(scenes[index].truth[rows, columns])

    truths = (np.array([truth_of(*origin) for origin in batch.origins.tolist()]) for batch in batches)
    return [batch._replace(targets=torch.from_numpy(truth)) for batch, truth in zip(batches, truths, strict=True)]


def trained(
    loss: torch.nn.Module, batches: Sequence[Example], seed: int, scale: int = SCALE, mosaic: bool = False
) -> BurstNetwork:
    """A network trained from the seed's starting weights."""
    torch.manual_seed(seed)
    network = BurstNetwork(scale, mosaic=mosaic)
    train(network, loss, batches)
    return network


def main() -> None:
    parser = argparse.ArgumentParser(description="Train the small burst network with and without ground truth.")
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.set_num_threads(1)  # these tensors are too small to share out

    scenes = simulate_scenes(TRAINING_PHOTOS, FRAMES, options.seed)
    crops = crops_of(scenes, [scene.fitted for scene in scenes])
    batches = cut_batches(crops, options.steps, options.seed)
    WEIGHTS.mkdir(parents=True, exist_ok=True)
    trained(SupervisedLoss(), with_truths(batches, scenes), options.seed).save(WEIGHTS / "supervised.npz")
    trained(LensLearningLoss(crops), batches, options.seed).save(WEIGHTS / "self_supervised.npz")
    print(f"wrote supervised.npz and self_supervised.npz in {WEIGHTS}")


if __name__ == "__main__":
    main()
