"""All that held-out frames say of a result: its alignment, its loss through each plausible lens, and what they miss."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from ..burst import Burst
from ..loss import SelfSupervisedLoss
from ..model.forward import ForwardModel
from .alignment import Alignment, fit_alignment
from .backprojection import BackprojectedError
from .unseen import UnseenDetail

Norm = Literal["backprojected", "l1", "l2"]
SHIFT_REACH = 2  # input pixels: any convention for the grid is within one, and a shaken frame's peak about as near


class Verdict(NamedTuple):
    """The fields of a `Score` that need no truth."""

    loss: float
    other_losses: tuple[float, ...]
    alignment: Alignment
    unseen: float
    unseen_excess: float


class Judge:
    """Scores results on one split of a burst, through the model's lens and through `other_lenses`."""

    def __init__(
        self,
        model: ForwardModel,
        burst: Burst,
        held_out: Iterable[int] | None,
        norm: Norm,
        seed: int,
        other_lenses: Iterable[np.ndarray] = (),
    ) -> None:
        plain: Literal["l1", "l2"] = "l2" if norm == "l2" else "l1"
        self.loss, self._norm = SelfSupervisedLoss(model, burst, held_out, norm=plain, seed=seed), norm
        others = (replace(model, lens=lens) for lens in other_lenses)
        losses = [self.loss, *(SelfSupervisedLoss(other, burst, self.loss.held_out, norm=plain) for other in others)]
        self._measures: list[Callable[[np.ndarray], float]] = [
            BackprojectedError(loss) if norm == "backprojected" else loss for loss in losses
        ]
        self._unseen = UnseenDetail(model)

    def __call__(self, image: np.ndarray, register: bool = True) -> Verdict:
        alignment = Alignment()
        if register:
            alignment = fit_alignment(image, self.loss.residuals, SHIFT_REACH * self.loss.model.scale)
        aligned = alignment(image)
        unseen = self._unseen(aligned)
        # That loss stands for the image's own squared error, of which false detail is a part.
        penalty = unseen.excess**2 if self._norm == "backprojected" else 0.0
        loss, *others = (measure(aligned) + penalty for measure in self._measures)
        return Verdict(loss, tuple(others), alignment, *unseen)
