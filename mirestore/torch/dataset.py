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
from ..networks.layout import network_frames, network_shifts, red_corner
from ..operators.warp import project, rescaling
from .cache import FittedBursts
from .targets import Targets, targets_of


class Example(NamedTuple):
    """A batch of crops. `BurstCrops` gives batches of one, and `collate` joins them.

    Attributes
    ----------
    frames : (batch, inputs, channels, h, w), or (batch, inputs, 4, h / 2, w / 2)
        What the network sees, with the reference first. Bayer mosaics are packed as R, G, G, B; others are one channel.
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
    """The `collate_fn` of a DataLoader over `BurstCrops`."""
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
        The side of a crop in input pixels. Crops of Bayer mosaics start at a red pixel and need an even side. Those
        of other mosaics keep the phase of the colour filter.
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
        first = np.array(red_corner(model.cfa) or (0, 0))
        last = (np.array(model.size) - first - self.size) // period
        corner = first + period * random.integers(last + 1)
        centre = corner + (self.size - 1) / 2
        travel = [
            project(np.linalg.inv(motion), centre) - centre if self.follow else 0 * centre for motion in model.motion
        ]
        corners = first + period * np.rint((corner - first + np.array(travel)) / period).clip(0, last).astype(int)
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
        if red_corner(model.cfa) and self.size % 2:
            raise InputError(f"crops of Bayer mosaics need an even size, not {self.size}")
        if min(np.subtract(model.size, red_corner(model.cfa) or 0)) < self.size:
            raise InputError(f"{name} has frames of size {model.size}, too small for crops of {self.size}")
        if _kind(model) != _kind(first):
            raise InputError(f"{name} differs from burst 0 in its scale, its channels or its kind of mosaic")


def network_inputs(burst: Burst, model: ForwardModel, frames: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The `frames` and `shifts` of an `Example`, as a batch of one."""
    samples, shifts = network_frames(burst, frames), network_shifts(burst, model, frames)
    return torch.from_numpy(samples[None]), torch.from_numpy(shifts[None])


def _kind(model: ForwardModel) -> tuple[int, int, bool, bool]:
    return model.scale, model.channels, model.cfa is None, red_corner(model.cfa) is None


def _crop(burst: Burst, model: ForwardModel, corners: np.ndarray, size: int) -> tuple[Burst, ForwardModel]:
    """As `Burst.crop` and `ForwardModel.window`, but from each frame's own corner. The reference is first."""
    windows = [(slice(top, top + size), slice(left, left + size)) for top, left in corners.tolist()]
    parts = [burst.select([index]).crop(*window) for index, window in enumerate(windows)]
    frames = []
    for frame, window, corner in zip(model.frames, windows, corners, strict=True):
        cropped = frame.window(*window)  # as if the reference were cropped at the same place
        if model.overlay is not None:  # the cropped model has it only where it lies in the reference's crop
            cropped = replace(cropped, usable=np.packbits(frame.unmasked(*window) & ~model.covered(*window), axis=1))
        frames.append(replace(cropped, motion=rescaling(1, corner - corners[0]) @ cropped.motion))
    pixels, valid = tuple(part[0] for part in parts), tuple(part.valid[0] for part in parts)
    return (
        replace(burst, frames=pixels, valid=valid, cfa=parts[0].cfa),
        replace(model.window(*windows[0]), frames=tuple(frames)),
    )
