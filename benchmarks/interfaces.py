"""For `speed.py`: a call through each interface, on one simulated burst."""

import subprocess
import sys
from functools import partial
from importlib.util import find_spec

import numpy as np
from large_bursts import shaken_frames, write_frames

import mirestore
from mirestore.evaluation.methods import built_in
from mirestore.io import write_video
from mirestore.report import write_report

FRAMES, WINDOW = 6, 3
SUFFIXES = (".png", ".jpg", ".tif", ".npy", ".ppm", ".jp2", ".ser", *[".fits"] * bool(find_spec("astropy")))


def baselines(size, scale):
    """`restore`, and each quick baseline."""
    frames = list(shaken_frames(size, FRAMES))
    return {name: partial(method, frames, scale=scale) for name, method in built_in().items()}


def interfaces(size, folder):
    """Named calls at scale 1. Files go to the empty `folder`."""
    write_frames(folder / "frames", size, FRAMES, ".tif")
    burst = mirestore.read(folder / "frames")
    model = mirestore.fit(burst)
    image, loss = mirestore.restore(burst, model=model), mirestore.SelfSupervisedLoss(model, burst)
    command = [sys.executable, "-m", "mirestore", "restore", folder / "frames", "-o", folder / "result.tif"]
    calls = {
        "restore": partial(mirestore.restore, burst),
        "the command, in a new process": partial(subprocess.run, command, check=True, capture_output=True),
        "fit": partial(mirestore.fit, burst),
        "restore, given the model": partial(mirestore.restore, burst, model=model),
        "align, given the model": partial(mirestore.align, burst, model),
        "uncertainty, given the model": partial(mirestore.uncertainty, burst, model),
        "the loss": partial(loss, image),
        "its gradient": partial(loss.gradient, image),
        **(_torch_loss(model, burst, loss.held_out, image) if find_spec("torch") else {}),
        "compare, with the baselines": partial(mirestore.compare, burst),
        f"restore_video, {FRAMES} frames, window {WINDOW}": lambda: list(mirestore.restore_video(burst, window=WINDOW)),
        "the report": partial(write_report, folder / "report.html", burst, model, image),
    }
    return calls | _files(size, folder, image, burst)


def _torch_loss(model, burst, held_out, image):
    import torch

    import mirestore.torch as mt

    targets, loss = mt.Targets.of(model, burst, held_out), mt.SelfSupervisedLoss()
    images = torch.tensor(np.moveaxis(image, 2, 0)[None].copy(), requires_grad=True)
    return {"the loss and its gradient in PyTorch": lambda: loss(images, targets).backward()}


def _files(size, folder, image, burst):
    """Each format is written, and then read."""
    calls = {}
    for suffix in SUFFIXES:
        path = folder / f"picture{suffix}"
        calls[f"write {suffix}"] = partial(mirestore.write, path, image, like=burst)
        calls[f"read {suffix}"] = partial(mirestore.read, [path])
    write_frames(folder / "mosaics", size, 1, ".dng")
    mosaic = mirestore.read(folder / "mosaics")
    calls["write .dng"] = partial(mirestore.write, folder / "picture.dng", image, like=mosaic)
    calls["read .dng"] = partial(mirestore.read, folder / "mosaics")
    if find_spec("av"):
        calls[f"write .mp4, {FRAMES} frames"] = partial(write_video, folder / "clip.mp4", [image] * FRAMES)
        calls[f"read .mp4, {FRAMES} frames"] = partial(mirestore.read, folder / "clip.mp4")
    return calls
