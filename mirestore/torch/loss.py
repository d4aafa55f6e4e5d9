"""The self-supervised loss for batches: the same H and the same mean as `mirestore.loss`, in PyTorch operations."""

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor, nn
from torch.nn.functional import pad

from ..errors import InputError
from ..loss import Norm, power_of
from ..model.imaging import PREFILTER_REACH
from ..model.response import SRGB_KNEE, SRGB_OFFSET, SRGB_POWER, SRGB_TOE_SLOPE
from ..operators.fft import frequencies
from ..operators.warp import SPLINE_REACH, spline_prefilter
from .lens import FixedLens
from .targets import Targets


class SelfSupervisedLoss(nn.Module):
    """The mean error with which a batch of images predicts its held-out frames.

    Parameters
    ----------
    lens : SoftmaxLens or 2-D array, optional
        A lens to learn, or a fixed one, in place of each model's own.
    norm : {"l1", "l2"}
    """

    def __init__(self, lens: nn.Module | np.ndarray | None = None, *, norm: Norm = "l1") -> None:
        super().__init__()
        self.lens = lens if lens is None or isinstance(lens, nn.Module) else FixedLens(lens)
        self.power = power_of(norm)

    def forward(self, images: Tensor, targets: Targets) -> Tensor:
        """The loss of (batch, channels, rows, columns) images in the space of `restore`'s results.

        It is the mean over the scored samples of the whole batch, and 0 if there are none.
        """
        expected = (len(targets.values), *targets.image_shape)
        if images.shape != expected or not images.is_floating_point():
            given = f"{images.dtype} of shape {tuple(images.shape)}"
            raise InputError(f"the images are {given}, but the targets take floats of shape {expected}")
        images = images.to(torch.promote_types(images.dtype, torch.float32))  # FFTs need full precision
        targets = targets.to(images.device)
        lens, radius = targets.lens, targets.lens_radius.view(-1, 1, 1, 1)
        if self.lens is not None:
            lens = self.lens()[None]
            radius = torch.full_like(radius, max(lens.shape[1:]) // 2)

        light = _blur(_to_light(images, targets), lens.to(images), targets)
        samples = _sample(light, targets) * targets.gains + targets.offsets[..., None, None, None]
        residuals = _to_values(samples, targets) - targets.values
        scored = (targets.clearance >= radius)[:, :, None].expand_as(residuals)
        unclipped = targets.values < targets.response[:, 2].view(-1, 1, 1, 1, 1)
        errors = residuals.where(scored & (unclipped | (residuals < 0)), 0).abs() ** self.power
        return errors.sum() / scored.sum().clamp(min=1)


def _blur(light: Tensor, lens: Tensor, targets: Targets) -> Tensor:
    """K Σ w P: (batch, channels, rows, columns) to the spline coefficients (batch, frames or 1, channels, H, W)."""
    size = np.array(light.shape[-2:])
    radii = np.array(lens.shape[-2:]) // 2 + targets.kernels.shape[-1] // 2
    margins = radii + PREFILTER_REACH + SPLINE_REACH
    shape = [next_fast_len(int(length), real=True) for length in size + 2 * margins]
    (top, left), (bottom, right) = margins.tolist(), (shape - size - margins).tolist()
    prefilter = torch.from_numpy(spline_prefilter(*frequencies(tuple(shape)))).to(light)
    optics = torch.fft.rfft2(lens, shape) * prefilter
    spectra = torch.fft.rfft2(pad(light, (left, right, top, bottom), "replicate")) * optics[:, None]

    # The kernels are transformed from their corners, which moves the result by their radii.
    starts = margins + radii - SPLINE_REACH
    rows, columns = map(slice, starts, starts + size + 2 * SPLINE_REACH)
    total = light.new_zeros(())
    for cell in range(targets.kernels.shape[2]):
        transfer = torch.fft.rfft2(targets.kernels[:, :, cell].to(light), shape)
        blurred = torch.fft.irfft2(spectra[:, None] * transfer[:, :, None], shape)[..., rows, columns]
        window = targets.row_windows[:, cell, :, None] * targets.column_windows[:, cell, None, :]
        total = total + blurred * window[:, None, None]
    return total


def _sample(light: Tensor, targets: Targets) -> Tensor:
    """M D T: the quadratic spline at each sample's position and colour, as (batch, frames, channels or 1, h, w)."""
    batch, frames, channels, height, width = light.shape
    top, down = _spline_taps(targets.positions[:, :, 0].to(light), height)
    left, across = _spline_taps(targets.positions[:, :, 1].to(light), width)
    planes = channels * torch.arange(frames, device=light.device).view(-1, 1, 1, 1) + targets.colours[:, None]
    corners = (planes * height + top) * width + left
    flat, indices = light.reshape(batch, -1), corners.reshape(batch, -1)
    samples = light.new_zeros(())
    for row in range(3):
        taps = [flat.gather(1, indices + (row * width + column)).view(corners.shape) for column in range(3)]
        samples = samples + down[row] * (across[0] * taps[0] + across[1] * taps[1] + across[2] * taps[2])
    return samples


def _spline_taps(positions: Tensor, length: int) -> tuple[Tensor, list[Tensor]]:
    """Along one axis, the first of each sample's three pixels, and their weights."""
    positions = positions[:, :, None].clamp(1, length - 2)  # samples further out are not scored
    middle = positions.round()
    offset = positions - middle
    return middle.long() - 1, [(0.5 - offset) ** 2 / 2, 0.75 - offset**2, (0.5 + offset) ** 2 / 2]


def _to_light(images: Tensor, targets: Targets) -> Tensor:
    """As `Response.to_light`."""
    black, white, _, srgb = targets.response.T[..., None, None, None]
    unit = _bent((images - black) / (white - black), targets.curve[:, 1], targets.curve[:, 0])
    curve = ((unit.clamp(min=SRGB_KNEE) + SRGB_OFFSET) / (1 + SRGB_OFFSET)) ** SRGB_POWER
    return torch.where(srgb > 0, torch.where(unit > SRGB_KNEE, curve, unit / SRGB_TOE_SLOPE), unit)


def _to_values(samples: Tensor, targets: Targets) -> Tensor:
    """As `Response.to_values`."""
    black, white, _, srgb = targets.response.T[..., None, None, None, None]
    knee = SRGB_KNEE / SRGB_TOE_SLOPE
    curve = (1 + SRGB_OFFSET) * samples.clamp(min=knee) ** (1 / SRGB_POWER) - SRGB_OFFSET
    unit = torch.where(srgb > 0, torch.where(samples > knee, curve, samples * SRGB_TOE_SLOPE), samples)
    return black + (white - black) * _bent(unit, targets.curve[:, 0], targets.curve[:, 1])


def _bent(values: Tensor, before: Tensor, after: Tensor) -> Tensor:
    """Each burst's values through the piecewise linear map between its (batch, knots). Those beyond are kept."""
    if before.shape[1] == 2:  # a straight line
        return values
    before, moves = before.to(values).contiguous(), (after - before).to(values)
    within = values.flatten(1).clamp(before[:, :1], before[:, -1:])
    upper = torch.searchsorted(before, within.detach().contiguous()).clamp(1, before.shape[1] - 1)
    (start, stop), (first, last) = ((knots.gather(1, upper - 1), knots.gather(1, upper)) for knots in (before, moves))
    return values + torch.lerp(first, last, (within - start) / (stop - start)).view(values.shape)
