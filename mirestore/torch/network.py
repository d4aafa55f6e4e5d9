"""A burst network small enough to train on one core: a weighted merge of aligned frames, then a few convolutions."""

import zipfile
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .._runtime.atomic import whole_file
from ..errors import InputError
from ..io import load
from ..networks.adapter import from_module
from ..networks.layout import red_corner

# How fast a frame's weight falls with the squared distance, in input pixels, to its nearest sample. One merge keeps
# the detail between pixels, and the other averages the noise.
SELECTIVITIES = (20.0, 2.0)
DISAGREEMENT = 0.04  # at first, a frame that differs by this much from the reference's local mean has weight 1/e
NEIGHBOURHOOD = 5  # input pixels across a local mean
DETAIL_GAIN = 50  # brings the detail of photographs near to unit variance
CORRECTION_GAIN = 0.1  # about what a blurred edge lacks
OUTSIDE = -1e4  # the log weight of a pixel that a frame does not see
# A burst of mosaics cannot fill a finer grid, and held-out frames would not see the patterns that a network drew on it.
FINEST_MOSAIC_GRID = 2
COLOUR_PLANES = (slice(0, 1), slice(1, 3), slice(3, 4))  # of R, G, G, B


class BurstNetwork(nn.Module):
    """Super-resolves any number of frames: grey or colour ones a channel at a time, or packed Bayer mosaics.

    Parameters
    ----------
    scale : int
    width : int
        Channels of the hidden layers.
    mosaic : bool
        Whether it is for mosaics. It then gives linear RGB, and corrects each colour with the detail of all three.
    """

    def __init__(self, scale: int = 2, width: int = 24, *, mosaic: bool = False) -> None:
        super().__init__()
        self.scale, self.width, self.mosaic = scale, width, mosaic
        self.grid_scale, self.colours = (min(scale, FINEST_MOSAIC_GRID), 3) if mosaic else (scale, 1)
        self.log_selectivities = nn.Parameter(torch.tensor(SELECTIVITIES).log())
        self.log_tolerance = nn.Parameter(torch.tensor(DISAGREEMENT).log())
        outputs = self.colours * self.grid_scale**2
        planes = len(SELECTIVITIES) * outputs
        # Deblurring is mostly linear, and a direct path learns that part within a few hundred steps.
        self.linear = nn.Conv2d(planes, outputs, 5, padding=2, bias=False)
        self.hidden = nn.Sequential(
            nn.Conv2d(planes, width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1),
            nn.ReLU(),
        )
        self.last = nn.Conv2d(width, outputs, 3, padding=1, bias=False)
        nn.init.zeros_(self.linear.weight)
        nn.init.zeros_(self.last.weight)

    def forward(self, frames: Tensor, shifts: Tensor) -> Tensor:
        """The (batch, channels, rows, columns) images, from the `frames` and `shifts` of an `Example`."""
        if self.mosaic != (2 * frames.shape[-1] == shifts.shape[-1]):
            raise InputError(self._kind_of_input())
        merges = self._merge(frames, shifts)
        sharp, smooth = merges.reshape(len(merges), -1, self.colours, *merges.shape[-2:])
        # Differences have a nearly white spectrum, so fine detail is learned as fast as coarse.
        around = functional.avg_pool2d(smooth, 3, 1, 1, count_include_pad=False)
        detail = functional.pixel_unshuffle(torch.cat([sharp - smooth, smooth - around], 1), self.grid_scale)
        detail = (DETAIL_GAIN * detail).contiguous(memory_format=torch.channels_last)
        correction = functional.pixel_shuffle(self.linear(detail) + self.last(self.hidden(detail)), self.grid_scale)
        images = (smooth + CORRECTION_GAIN * correction).reshape(len(frames), -1, *smooth.shape[-2:])
        if self.grid_scale == self.scale:
            return images
        return functional.interpolate(images, [self.scale * side for side in shifts.shape[-2:]], mode="bicubic")

    def _merge(self, frames: Tensor, shifts: Tensor) -> Tensor:
        """Weighted means of the frames on a finer grid, as (merges, batch, channels, rows, columns)."""
        scale = self.grid_scale
        aligned, distances, outside = _align(frames, shifts, scale)
        differences = functional.avg_pool2d((aligned - aligned[:, :1]).mean(dim=2), scale)
        disagreement = _local_mean(_local_mean(differences).square()) / self.log_tolerance.exp() ** 2
        trust = OUTSIDE * outside - functional.interpolate(disagreement, scale_factor=scale)
        scores = trust[:, :, None] - self.log_selectivities.exp().view(-1, 1, 1, 1, 1, 1) * distances
        if not self.mosaic:
            return (scores.softmax(dim=2) * aligned).sum(dim=2)
        colours = [
            (scores[:, :, :, planes].flatten(2, 3).softmax(dim=2) * aligned[:, :, planes].flatten(1, 2)).sum(dim=2)
            for planes in COLOUR_PLANES
        ]
        return torch.stack(colours, dim=2)

    def restore(self, images: Any, scale: int | None = None) -> np.ndarray:
        """Align a burst to its first frame and run the network: a method for `mirestore.compare`."""
        burst = load(images)
        if scale not in (None, self.scale):
            raise InputError(f"this network was trained for scale {self.scale}, not {scale}")
        if burst.cfa is not None and red_corner(burst.cfa) is None:
            raise InputError(f"{self._kind_of_input()}, not the colour filter {burst.cfa.tolist()}")
        return from_module(self)(burst, self.scale)

    def _kind_of_input(self) -> str:
        kind = "Bayer mosaics" if self.mosaic else "grey or colour frames"
        return f"a BurstNetwork with mosaic={self.mosaic} takes only {kind}"

    def save(self, path: str | PathLike[str]) -> None:
        """Write the weights as plain arrays in an `.npz` file, whole or not at all."""
        weights: dict[str, Any] = {name: tensor.cpu().numpy() for name, tensor in self.state_dict().items()}
        with whole_file(path) as temporary, temporary.open("wb") as file:
            np.savez(file, scale=self.scale, width=self.width, mosaic=self.mosaic, **weights)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "BurstNetwork":
        """Read a network that `save` wrote."""
        try:
            with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                entries = dict(archive)
            mosaic = bool(entries.pop("mosaic", False))
            network = cls(int(entries.pop("scale")), int(entries.pop("width")), mosaic=mosaic)
            network.load_state_dict({name: torch.from_numpy(array) for name, array in entries.items()})
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror or error}") from error
        except (zipfile.BadZipFile, EOFError, KeyError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"{path} is damaged, or is not a saved BurstNetwork") from error
        return network


def _align(frames: Tensor, shifts: Tensor, scale: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each frame on a finer grid; the squared distance to its nearest sample; and where it sees nothing.

    The first two are (batch, frames, channels or 1, rows, columns), and the last has no channels.
    """
    height, width = shifts.shape[-2:]
    shifts = functional.interpolate(shifts.flatten(0, 1), scale_factor=scale, mode="bilinear")
    down, across = ((torch.arange(scale * length).to(frames) + 0.5) / scale - 0.5 for length in (height, width))
    rows, columns = down[:, None] + shifts[:, 0], across + shifts[:, 1]
    outside = (rows < -0.5) | (rows > height - 0.5) | (columns < -0.5) | (columns > width - 0.5)

    step = width // frames.shape[-1]  # 2 for packed mosaics, whose planes each start at another pixel
    aligned, distances = [], []
    for planes, (top, left) in zip(frames.flatten(0, 1).chunk(step**2, dim=1), np.ndindex(step, step), strict=True):
        y, x = (rows - top) / step, (columns - left) / step
        grid = torch.stack([(2 * x + 1) / planes.shape[-1] - 1, (2 * y + 1) / planes.shape[-2] - 1], dim=-1)
        aligned.append(functional.grid_sample(planes, grid, "bicubic", "border", align_corners=False))
        distances.append(step**2 * ((y - y.round()).square() + (x - x.round()).square()))
    batch = frames.shape[:2]
    return (
        torch.cat(aligned, 1).unflatten(0, batch),
        torch.stack(distances, 1).unflatten(0, batch),
        outside.unflatten(0, batch),
    )


def _local_mean(planes: Tensor) -> Tensor:
    return functional.avg_pool2d(planes, NEIGHBOURHOOD, 1, NEIGHBOURHOOD // 2, count_include_pad=False)
