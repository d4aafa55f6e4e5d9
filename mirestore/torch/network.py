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
from ..model.response import channels_last
from ..pipeline import fit
from .dataset import network_inputs

# How fast a frame's weight falls with the squared distance, in input pixels, to its nearest sample. One merge keeps
# the detail between pixels, and the other averages the noise.
SELECTIVITIES = (20.0, 2.0)
DISAGREEMENT = 0.04  # at first, a frame that differs by this much from the reference's local mean has weight 1/e
NEIGHBOURHOOD = 5  # input pixels across a local mean
DETAIL_GAIN = 50  # brings the detail of photographs near to unit variance
CORRECTION_GAIN = 0.1  # about what a blurred edge lacks
OUTSIDE = -1e4  # the log weight of a pixel that a frame does not see


class BurstNetwork(nn.Module):
    """Super-resolves grey or colour frames, any number of them, one channel at a time.

    Parameters
    ----------
    scale : int
    width : int
        Channels of the hidden layers.
    """

    def __init__(self, scale: int = 2, width: int = 24) -> None:
        super().__init__()
        self.scale, self.width = scale, width
        self.log_selectivities = nn.Parameter(torch.tensor(SELECTIVITIES).log())
        self.log_tolerance = nn.Parameter(torch.tensor(DISAGREEMENT).log())
        planes = len(SELECTIVITIES) * scale**2
        # Deblurring is mostly linear, and a direct path learns that part within a few hundred steps.
        self.linear = nn.Conv2d(planes, scale**2, 5, padding=2, bias=False)
        self.hidden = nn.Sequential(
            nn.Conv2d(planes, width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1),
            nn.ReLU(),
        )
        self.last = nn.Conv2d(width, scale**2, 3, padding=1, bias=False)
        nn.init.zeros_(self.linear.weight)
        nn.init.zeros_(self.last.weight)

    def forward(self, frames: Tensor, shifts: Tensor) -> Tensor:
        """The (batch, channels, rows, columns) images, from the `frames` and `shifts` of an `Example`."""
        merges = self._merge(frames, shifts).flatten(0, 1)
        smooth = merges[:, -1:]
        # Differences have a nearly white spectrum, so fine detail is learned as fast as coarse.
        around = functional.avg_pool2d(smooth, 3, 1, 1, count_include_pad=False)
        detail = DETAIL_GAIN * functional.pixel_unshuffle(
            torch.cat([merges[:, :1] - smooth, smooth - around], 1), self.scale
        )
        detail = detail.contiguous(memory_format=torch.channels_last)
        correction = functional.pixel_shuffle(self.linear(detail) + self.last(self.hidden(detail)), self.scale)
        return (smooth + CORRECTION_GAIN * correction).view(len(frames), -1, *smooth.shape[-2:])

    def _merge(self, frames: Tensor, shifts: Tensor) -> Tensor:
        """Weighted means of the frames on the output grid, as (batch, channels, merges, rows, columns)."""
        aligned, distances, outside = (
            part.unflatten(0, frames.shape[:2]) for part in _align(frames, shifts, self.scale)
        )
        differences = functional.avg_pool2d((aligned - aligned[:, :1]).mean(dim=2), self.scale)
        disagreement = _local_mean(_local_mean(differences).square()) / self.log_tolerance.exp() ** 2
        trust = OUTSIDE * outside - functional.interpolate(disagreement, scale_factor=self.scale)
        weights = [(trust - selectivity * distances).softmax(dim=1) for selectivity in self.log_selectivities.exp()]
        return torch.stack([(weight[:, :, None] * aligned).sum(dim=1) for weight in weights], dim=2)

    def restore(self, images: Any, scale: int | None = None) -> np.ndarray:
        """Align a burst to its first frame and run the network: a method for `mirestore.compare`."""
        burst = load(images)
        if scale not in (None, self.scale):
            raise InputError(f"this network was trained for scale {self.scale}, not {scale}")
        if burst.cfa is not None:
            raise InputError("this network takes grey or colour frames, not mosaics")
        model = fit(burst, max_blur=0, lens=np.ones((1, 1)))
        with torch.no_grad():
            image = self(*(part.to(self.last.weight) for part in network_inputs(burst, model, model.used)))
        return channels_last(image[0].float().cpu().numpy(), burst[0].ndim)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the weights as plain arrays in an `.npz` file, whole or not at all."""
        weights: dict[str, Any] = {name: tensor.cpu().numpy() for name, tensor in self.state_dict().items()}
        with whole_file(path) as temporary, temporary.open("wb") as file:
            np.savez(file, scale=self.scale, width=self.width, **weights)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "BurstNetwork":
        """Read a network that `save` wrote."""
        try:
            with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                entries = dict(archive)
            network = cls(int(entries.pop("scale")), int(entries.pop("width")))
            network.load_state_dict({name: torch.from_numpy(array) for name, array in entries.items()})
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror or error}") from error
        except (zipfile.BadZipFile, EOFError, KeyError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"{path} is damaged, or is not a saved BurstNetwork") from error
        return network


def _align(frames: Tensor, shifts: Tensor, scale: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each frame on the output grid; the squared distance to its nearest sample; and where it sees nothing."""
    height, width = frames.shape[-2:]
    shifts = functional.interpolate(shifts.flatten(0, 1), scale_factor=scale, mode="bilinear")
    down, across = ((torch.arange(scale * length).to(frames) + 0.5) / scale - 0.5 for length in (height, width))
    rows, columns = down[:, None] + shifts[:, 0], across + shifts[:, 1]
    grid = torch.stack([(2 * columns + 1) / width - 1, (2 * rows + 1) / height - 1], dim=-1)
    aligned = functional.grid_sample(frames.flatten(0, 1), grid, "bicubic", "border", align_corners=False)
    distances = (rows - rows.round()).square() + (columns - columns.round()).square()
    return aligned, distances, (grid[..., 0].abs() > 1) | (grid[..., 1].abs() > 1)


def _local_mean(planes: Tensor) -> Tensor:
    return functional.avg_pool2d(planes, NEIGHBOURHOOD, 1, NEIGHBOURHOOD // 2, count_include_pad=False)
