"""The forward model in a PyTorch solver: min ‖W (y − H x)‖² + λ ‖∇x‖₁, by L-BFGS."""

import numpy as np
import torch
from skimage import data

import mirestore
from mirestore.evaluation.metrics import aligned_psnr
from mirestore.torch import Operator

SMOOTHING = 5e-4  # λ, for noise of 0.003
ROUNDING = 0.01  # gradients below this cost their square, so that the cost has a slope everywhere

burst, truth = mirestore.simulate(data.astronaut(), 4, 1, size=(96, 96), blur=5, noise=0.003, encoding="linear")
model = mirestore.fit(burst)

H = Operator(model)
W = torch.tensor(np.array(model.valid))[:, None]
frames = model.response.to_light(np.array([burst.samples(index) for index in range(len(burst))]))
y = torch.tensor(frames).movedim(-1, 1)[None] - H.offsets

x = (H.adjoint(W * y) / H.adjoint(W * torch.ones_like(y)).clamp(min=0.1)).requires_grad_()  # the aligned mean
optimizer = torch.optim.LBFGS([x], max_iter=60, line_search_fn="strong_wolfe")


def cost():
    optimizer.zero_grad()
    variation = sum((x.diff(dim=axis).square() + ROUNDING**2).sqrt().sum() for axis in (-2, -1))
    value = (W * (y - H(x))).square().sum() + SMOOTHING * variation
    value.backward()
    return value


optimizer.step(cost)
image = model.response.to_values(x[0].detach().movedim(0, -1).numpy())

print(f"first frame {aligned_psnr(burst[0], truth):.1f} dB, restored {aligned_psnr(image, truth):.1f} dB")
