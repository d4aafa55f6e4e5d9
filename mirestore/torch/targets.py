"""Held-out frames and their forward models in PyTorch: all that the loss needs besides the image."""

import pickle
from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..burst import Burst
from ..errors import InputError
from ..loss import HeldOutFrame, frames_of, split
from ..model.forward import ForwardModel
from ..model.response import Response
from .operator import Operator


@dataclass(frozen=True, eq=False)
class Recorder:
    """How one burst's held-out frames were recorded: H, the response, and the radius of the lens in output pixels."""

    operator: Operator
    response: Response
    lens_radius: int

    def to(self, device: torch.device) -> "Recorder":
        if self.operator.offsets.device == device:
            return self
        return replace(self, operator=deepcopy(self.operator).to(device))

    def __getstate__(self) -> bytes:
        # A DataLoader's worker keeps a file open for each tensor that it sends, so these go as plain bytes.
        return pickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))


class Targets(NamedTuple):
    """The held-out frames of a batch of bursts, and how they were recorded.

    Attributes
    ----------
    values, clearance : (batch, frames, channels or 1, h, w), (batch, frames, h, w)
        As in `mirestore.loss.HeldOutFrame`.
    recorders : tuple of Recorder
        One for each burst.
    """

    values: Tensor
    clearance: Tensor
    recorders: tuple[Recorder, ...]

    @property
    def image_shape(self) -> tuple[int, ...]:
        """Channels, rows and columns of the images to score."""
        return self.recorders[0].operator.image_shape

    @classmethod
    def of(cls, model: ForwardModel, images: Any, held_out: Iterable[int], **reading: Any) -> "Targets":
        """A batch of one burst. The arguments are those of `mirestore.SelfSupervisedLoss`."""
        burst = frames_of(model, images, **reading)
        return targets_of(model, burst, split(model, held_out)[1])

    @classmethod
    def join(cls, batches: Sequence["Targets"]) -> "Targets":
        """One batch of several, whose frames are alike in number and shape. Their models may differ."""
        if len({(batch.values.shape[1:], batch.image_shape) for batch in batches}) != 1:
            raise InputError("the bursts of a batch must have one size, scale and number of held-out frames")
        values, clearance, recorders = zip(*batches, strict=True)
        return cls(torch.cat(values), torch.cat(clearance), tuple(chain(*recorders)))

    def to(self, device: torch.device | str) -> "Targets":
        """The same targets on a device."""
        values = self.values.to(device)
        return Targets(
            values, self.clearance.to(device), tuple(recorder.to(values.device) for recorder in self.recorders)
        )


def targets_of(model: ForwardModel, burst: Burst, held_out: Sequence[int]) -> Targets:
    """`Targets.of` for arguments that are known to be right."""
    frames = [HeldOutFrame.of(model, burst, index) for index in held_out]
    values = torch.from_numpy(np.array([[frame.values for frame in frames]], np.float32))
    clearance = torch.from_numpy(np.array([[frame.clearance for frame in frames]]))
    return Targets(
        values, clearance, (Recorder(Operator(model, held_out), model.response, max(model.lens.shape) // 2),)
    )
