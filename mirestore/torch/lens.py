"""The lens kernel K as a module: learned, or fixed."""

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import InputError

NEWTON_STEPS = 10  # logits as rough as N(0, 3²) are centred to float32's precision by then
RIDGE = 1e-7  # keeps the covariance of an impulse invertible


class SoftmaxLens(nn.Module):
    """The lens of Bhat et al.: the softmax of free parameters, so non-negative with sum 1. Call it for the kernel.

    A kernel that moved one way while the image moved the other would predict the same frames. So the logits get the
    one linear ramp that puts the centroid on the middle pixel, which still leaves room for a lopsided lens.

    Parameters
    ----------
    size : int
        The odd side of the kernel, in output pixels.
    width : float
        The standard deviation of the Gaussian that it starts as. Start wider than the real lens.
    """

    offsets: Tensor

    def __init__(self, size: int = 9, width: float = 1.5) -> None:
        super().__init__()
        if size < 1 or size % 2 == 0 or not width > 0:
            raise InputError(f"a lens needs an odd size and a positive width, not {size} and {width}")
        axis = torch.arange(size) - (size - 1) / 2
        self.register_buffer("offsets", torch.cartesian_prod(axis, axis), persistent=False)
        self.logits = nn.Parameter(-self.offsets.square().sum(dim=1).view(size, size) / (2 * width**2))

    def forward(self) -> Tensor:
        logits = self.logits.flatten()
        # Under mixed precision, the products below would be too coarse to centre the kernel.
        with torch.autocast(logits.device.type, enabled=False):
            with torch.no_grad():
                ramp = torch.zeros_like(logits)
                for _ in range(NEWTON_STEPS):
                    step = self._centring_step(logits + ramp)
                    ramp += step / (1 + step.square().mean()).sqrt()  # a full step from afar would overshoot
            # At the root, one more step has the derivative of the root itself.
            logits = logits + ramp
            return (logits + self._centring_step(logits)).softmax(dim=0).view_as(self.logits)

    def kernel(self) -> np.ndarray:
        """The kernel as the option `lens=` takes it."""
        kernel = self().detach().cpu().double().numpy()
        return kernel / kernel.sum()

    def _centring_step(self, logits: Tensor) -> Tensor:
        """Newton's step to a centroid of zero. The centroid's derivative by the ramp's slope is the covariance."""
        weights = logits.softmax(dim=0)
        centroid = weights @ self.offsets
        spread = self.offsets - centroid
        covariance = (weights * spread.T) @ spread + RIDGE * torch.eye(2).to(logits)
        return -self.offsets @ torch.linalg.solve(covariance, centroid)


class FixedLens(nn.Module):
    """A known kernel, scaled to sum 1. Call it for the kernel."""

    weights: Tensor

    def __init__(self, kernel: np.ndarray) -> None:
        super().__init__()
        kernel = np.asarray(kernel, float)
        if kernel.ndim != 2 or not all(side % 2 for side in kernel.shape):
            raise InputError(f"lens must be a 2-D kernel with odd sides, not of shape {kernel.shape}")
        if not (kernel.min() >= 0 and 0 < kernel.sum() < np.inf):
            raise InputError("lens must be finite and non-negative, and not all zero")
        self.register_buffer("weights", torch.tensor(kernel / kernel.sum(), dtype=torch.float32))

    def forward(self) -> Tensor:
        return self.weights
