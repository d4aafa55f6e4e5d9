"""Train a burst super-resolution network f on low-resolution bursts alone, and learn their lens K on the way:

    minimize over f and K    Σ_l | v_l ⊙ (y_l − H_l(K) f(the other frames)) |  +  a prior on K

    python examples/train_self_supervised.py              # on simulated bursts
    python examples/train_self_supervised.py FOLDER       # on yours: a subfolder of pictures or RAW files for each
    python examples/train_self_supervised.py FOLDER --scale 4

It writes the network and the lens. The simulated bursts' truths are thrown away; only the last check has one.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from skimage import data, transform

import mirestore
from mirestore.evaluation.baselines import bicubic
from mirestore.evaluation.handheld import gaussian_lens
from mirestore.evaluation.metrics import aligned_psnr
from mirestore.torch import BurstCrops, BurstNetwork, LensLearningLoss, random_batches, train

PHOTOS = ("astronaut", "rocket", "coins", "immunohistochemistry", "brick", "gravel", "grass", "camera")
CAMERA = {"blur": 0, "lens": gaussian_lens(0.6, 1.2, angle=30)}


def sharp_photo(name: str) -> np.ndarray:
    """The green of one of scikit-image's photos, shrunk to lose the blur of the camera that took it."""
    photo = getattr(data, name)()
    return transform.rescale(photo[..., 1] if photo.ndim == 3 else photo, 0.5, anti_aliasing=False)


def write_bursts(folder: Path, photos: tuple[str, ...], scale: int, size: tuple[int, int] | None) -> None:
    for seed, name in enumerate(photos):
        burst, _ = mirestore.simulate(sharp_photo(name), frames=9, scale=scale, seed=seed, size=size, **CAMERA)
        (folder / name).mkdir()
        for index, frame in enumerate(burst):
            mirestore.write(folder / name / f"{index}.png", frame)


def learn(folder: Path, steps: int, scale: int, **known: Any) -> tuple[BurstNetwork, np.ndarray]:
    # The lens is left out of each burst's fit, since it is to be learned from all of them.
    crops = BurstCrops.from_folder(folder, size=32, scale=scale, lens=np.ones((1, 1)), **known)
    burst, _ = crops.bursts[0]
    network, loss = BurstNetwork(scale, mosaic=burst.cfa is not None), LensLearningLoss(crops)
    history = train(network, loss, random_batches(crops, steps))
    first, *_, last = (part.mean() for part in np.array_split(history, min(10, steps)))
    print(f"loss over {len(crops)} bursts: {first:.4f} at first, {last:.4f} at last")
    return network, loss.lens.kernel()


def check_on_a_new_photo(network: BurstNetwork, lens: np.ndarray, size: tuple[int, int] | None) -> None:
    scale = network.scale
    burst, truth = mirestore.simulate(sharp_photo("coffee"), scale=scale, seed=len(PHOTOS), size=size, **CAMERA)
    results = {
        "bicubic": bicubic(burst, scale=scale),
        "the network": network.restore(burst),
        "restore with the learned lens": mirestore.restore(burst, scale=scale, max_blur=0, lens=lens),
    }
    for name, image in results.items():
        print(f"{name}: {aligned_psnr(image, truth):.2f} dB")


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a burst network with no ground truth.")
    parser.add_argument("folder", nargs="?", type=Path, help="of bursts from one camera; by default simulated ones")
    parser.add_argument("--scale", type=int, choices=(1, 2, 3, 4), default=2)
    parser.add_argument("--output", type=Path, default=Path("results/example"))
    parser.add_argument("--quick", action="store_true", help="a few steps on a few small bursts, to see that it runs")
    options = parser.parse_args()
    steps, photos, size = (40, PHOTOS[:2], (48, 48)) if options.quick else (1000, PHOTOS, None)
    options.output.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    torch.set_num_threads(1)  # these tensors are too small to share out

    if options.folder:
        network, lens = learn(options.folder, steps, options.scale)
    else:
        with tempfile.TemporaryDirectory() as folder:
            write_bursts(Path(folder), photos, options.scale, size)
            network, lens = learn(Path(folder), steps, options.scale, max_blur=0, encoding="srgb")
        check_on_a_new_photo(network, lens, size)
    network.save(options.output / "network.npz")
    np.save(options.output / "lens.npy", lens)
    print(f"wrote network.npz and lens.npy in {options.output}")


if __name__ == "__main__":
    main()
