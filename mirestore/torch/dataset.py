"""Training examples from low-resolution bursts alone: random crops, split at random into inputs and targets."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from ..burst import Burst
from ..errors import InputError
from ..loss import HELD_OUT_SHARE
from ..model.forward import ForwardModel
from ..model.response import channels_first
from ..operators.warp import project, rescaling
from .cache import FittedBursts
from .targets import Targets, targets_of


class Example(NamedTuple):
    """A batch of crops. `BurstCrops` gives batches of one, and `collate` joins them.

    Attributes
    ----------
    frames : (batch, inputs, channels or 1, h, w)
        What the network sees, with the reference first.
    shifts : (batch, inputs, 2, h, w)
        For networks that do not align by themselves: what to add to a pixel's (row, column) in the reference to find
        it in each frame.
    targets : Targets
    origins : (batch, 3)
        The index of the burst, and the row and column at which the crop starts in its reference frame.
    """

    frames: Tensor
    shifts: Tensor
    targets: Targets
    origins: Tensor


def collate(examples: Sequence[Example]) -> Example:
    """The `collate_fn` of a DataLoader over `BurstCrops`. It pads kernels of different sizes."""
    frames, shifts, targets, origins = zip(*examples, strict=True)
    return Example(torch.cat(frames), torch.cat(shifts), Targets.join(targets), torch.cat(origins))


class BurstCrops(Dataset[Example]):
    """Item i is a fresh random crop and split of burst i.

    The draws come from PyTorch's generator, so `torch.manual_seed` repeats them, and a DataLoader gives each worker
    and epoch its own.

    Parameters
    ----------
    bursts : sequence of (Burst, ForwardModel)
        Of one scale and kind. For files, see `from_folder`.
    size : int
        The side of a crop in input pixels. Crops of mosaics keep the phase of the colour filter.
    inputs, held_out : int, optional
        How many frames go to each side. By default, a third of the shortest burst is held out and the rest is input.
    follow : bool
        Whether each frame is cropped where it shows the reference's crop, to the nearest pixel or filter period. If
        not, all are cropped at one place, and a network that aligns by itself meets the full motion.
    """

    def __init__(
        self,
        bursts: Sequence[tuple[Burst, ForwardModel]],
        size: int = 48,
        *,
        inputs: int | None = None,
        held_out: int | None = None,
        follow: bool = True,
    ) -> None:
        if not bursts:
            raise InputError("there are no bursts")
        fewest = min(len(model.used) for _, model in bursts)
        if held_out is None:
            held_out = max(1, round(HELD_OUT_SHARE * fewest) if inputs is None else fewest - inputs)
        self.bursts, self.size, self.follow = bursts, size, follow
        self.inputs, self.held_out = max(1, fewest - held_out) if inputs is None else inputs, held_out
        if min(size, self.inputs, self.held_out) < 1:
            raise InputError(f"size, inputs and held_out must be positive, not {size}, {inputs} and {held_out}")
        for index, (burst, model) in enumerate(bursts):
            self._check(f"burst {index} ({burst.names[0]})", burst, model)

    @classmethod
    def from_folder(
        cls,
        folder: str | PathLike[str],
        size: int = 48,
        *,
        inputs: int | None = None,
        held_out: int | None = None,
        follow: bool = True,
        cache: str | PathLike[str] | None = None,
        **options: Any,
    ) -> "BurstCrops":
        """The crops of a folder with one subfolder for each burst.

        The `options` are those of `fit`. Models and decoded frames are kept in `cache`, by default the hidden
        subfolder `.mirestore`, so that each burst is fitted once.
        """
        return cls(FittedBursts(folder, cache, **options), size, inputs=inputs, held_out=held_out, follow=follow)

    def __len__(self) -> int:
        return len(self.bursts)

    def __getitem__(self, index: int) -> Example:
        burst, model = self.bursts[index]
        random = np.random.default_rng(int(torch.randint(2**62, ())))
        shuffled = random.permutation(model.used).tolist()
        chosen = sorted(shuffled, key=lambda frame: frame != model.reference)[: self.inputs + self.held_out]
        burst, model = burst.select(chosen), model.select(chosen)

        period = np.array((1, 1) if model.cfa is None else model.cfa.shape)
        last = (np.array(model.size) - self.size) // period
        corner = period * random.integers(last + 1)
        centre = corner + (self.size - 1) / 2
        travel = [
            project(np.linalg.inv(motion), centre) - centre if self.follow else 0 * centre for motion in model.motion
        ]
        corners = period * np.rint((corner + np.array(travel)) / period).clip(0, last).astype(int)
        burst, model = _crop(burst, model, corners, self.size)

        frames, shifts = network_inputs(burst, model, range(self.inputs))
        targets = targets_of(model, burst, range(self.inputs, len(chosen)))
        return Example(frames, shifts, targets, torch.tensor([[index, *corners[0]]]))

    def _check(self, name: str, burst: Burst, model: ForwardModel) -> None:
        model.check(burst)
        first = self.bursts[0][1]
        if model.reference is None:
            raise InputError(f"the model of {name} has no reference frame")
        if len(model.used) < self.inputs + self.held_out:
            wanted = f"{self.inputs} input(s) and {self.held_out} held out"
            raise InputError(f"{name} has {len(model.used)} usable frame(s), too few for {wanted}")
        if min(model.size) < self.size:
            raise InputError(f"{name} has frames of size {model.size}, too small for crops of {self.size}")
        if (model.scale, model.channels, model.cfa is None) != (first.scale, first.channels, first.cfa is None):
            raise InputError(f"{name} differs from burst 0 in its scale, its channels or being a mosaic")


def network_inputs(burst: Burst, model: ForwardModel, frames: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The `frames` and `shifts` of an `Example`, as a batch of one."""
    pixels, shifts = np.indices(model.size, np.float32), []
    for index in frames:
        frame = model.frames[index]
        inverse = np.linalg.inv(frame.motion)
        shift = replace(frame, motion=inverse, flow=None).positions(np.eye(3), model.size, np.eye(3)) - pixels
        if frame.flow is not None:  # it is smooth, so its inverse is nearly its negative
            shift -= np.moveaxis(frame.flow.on_grid(_affine_part(inverse, model.size), model.size), 2, 0)
        shifts.append(shift)
    samples = [channels_first(burst.samples(index)) for index in frames]
    return torch.from_numpy(np.array([samples])), torch.from_numpy(np.array([shifts]))


def _affine_part(homography: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The affine map that meets a homography at three corners of a frame."""
    corners = np.array([[0, 0], [size[0], 0], [0, size[1]]])
    return np.linalg.solve(np.c_[corners, np.ones(3)], np.c_[project(homography, corners), np.ones(3)]).T


def _crop(burst: Burst, model: ForwardModel, corners: np.ndarray, size: int) -> tuple[Burst, ForwardModel]:
    """As `Burst.crop` and `ForwardModel.window`, but from each frame's own corner. The reference is first."""
    windows = [(slice(top, top + size), slice(left, left + size)) for top, left in corners.tolist()]
    parts = [burst.select([index]).crop(*window) for index, window in enumerate(windows)]
    frames = []
    for frame, window, corner in zip(model.frames, windows, corners, strict=True):
        cropped = frame.window(*window)  # as if the reference were cropped at the same place
        frames.append(replace(cropped, motion=rescaling(1, corner - corners[0]) @ cropped.motion))
    return (
        replace(burst, frames=tuple(part[0] for part in parts), valid=tuple(part.valid[0] for part in parts)),
        replace(model.window(*windows[0]), frames=tuple(frames)),
    )
