"""A plain training loop, and learning a camera's lens together with a network."""

from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, RandomSampler
from tqdm import tqdm

from ..errors import InputError
from ..networks.layout import red_corner
from .dataset import BurstCrops, Example, collate
from .lens import SoftmaxLens
from .lens_prior import LensPrior
from .loss import SelfSupervisedLoss
from .network import BurstNetwork
from .targets import Targets

NETWORK_RATE = 3e-3
LENS_RATE = 5e-2  # logits have several units to go before a wide lens is a narrow one
WARM_UP = 20  # steps; Adam's first ones are the size of the rate whatever the gradient
DECAYS = (0.9, 0.99)  # a short memory for short runs


def random_batches(crops: BurstCrops, steps: int, batch_size: int = 4, workers: int = 0) -> DataLoader[Example]:
    """A DataLoader of `steps` batches, from bursts drawn at random. Its workers are processes; 0 means none."""
    sampler = RandomSampler(crops, num_samples=steps * batch_size)
    return DataLoader(crops, batch_size, sampler=sampler, collate_fn=collate, num_workers=workers)


def train(
    network: nn.Module,
    loss: nn.Module,
    batches: Collection[Example] | DataLoader[Example],
    *,
    progress: bool | None = None,
) -> np.ndarray:
    """Take one step of Adam on each batch, for the network and for whatever the loss learns.

    Parameters
    ----------
    network : Module
        Called as `network(frames, shifts)`, on the device that it is on.
    loss : Module
        Called as `loss(images, targets)`.
    batches : DataLoader or list of Example
    progress : bool, optional
        Whether to show a bar. By default, only on a terminal.

    Returns
    -------
    ndarray
        The loss at each step.
    """
    device, steps = next(network.parameters()).device, len(batches)
    groups: list[dict[str, Any]] = [
        {"params": network.parameters()},
        {"params": loss.to(device).parameters(), "lr": LENS_RATE},
    ]
    optimizer = torch.optim.Adam(groups, NETWORK_RATE, DECAYS)
    # Up, level, then down to zero over the second half.
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / WARM_UP, 1, 2 - 2 * step / steps)
    )
    history = []
    for batch in tqdm(batches, "training", leave=False, disable=None if progress is None else not progress):
        value = loss(network(batch.frames.to(device), batch.shifts.to(device)), batch.targets.to(device))
        optimizer.zero_grad()
        value.backward()
        optimizer.step()
        schedule.step()
        history.append(value.item())
    return np.array(history)


class LensLearningLoss(SelfSupervisedLoss):
    """The self-supervised loss through a lens that is learned, plus the `LensPrior` of the same bursts."""

    lens: SoftmaxLens

    def __init__(self, crops: BurstCrops, lens: SoftmaxLens | None = None) -> None:
        super().__init__(lens or SoftmaxLens())
        self.prior = LensPrior(crops.bursts)

    def forward(self, images: Tensor, targets: Targets) -> Tensor:
        return super().forward(images, targets) + self.prior(self.lens())


def learn_lens(
    crops: BurstCrops,
    network: nn.Module | None = None,
    *,
    steps: int = 1000,
    size: int = 9,
    progress: bool | None = None,
) -> np.ndarray:
    """Learn the lens of the camera that took many bursts, by training a network on them through it.

    Parameters
    ----------
    crops : BurstCrops
        Of varied scenes, in focus. The lenses of their models are not used.
    network : Module, optional
        Trained in place. By default a new `BurstNetwork`.
    steps : int
    size : int
        The odd side of the kernel.
    progress : bool, optional

    Returns
    -------
    ndarray
        The kernel in output pixels, for `lens=` at the scale of the crops.
    """
    if steps < 1:
        raise InputError(f"steps must be positive, not {steps}")
    model = crops.bursts[0][1]
    if network is None and model.cfa is not None and red_corner(model.cfa) is None:
        raise InputError("BurstNetwork takes only Bayer mosaics; to learn a lens from others, give a network for them")
    loss = LensLearningLoss(crops, SoftmaxLens(size))
    network = BurstNetwork(model.scale, mosaic=model.cfa is not None) if network is None else network
    train(network, loss, random_batches(crops, steps), progress=progress)
    return loss.lens.kernel()
