"""Non-blind deblurring: x from y_l = S_l (k_l ∗ x) + n_l, with known kernels k_l and shifts S_l."""

import numpy as np
from scipy import ndimage
from skimage import data

import mirestore
from mirestore.evaluation.metrics import aligned_psnr

truth = data.camera()[60:220, 160:320] / 255
kernels = [np.eye(9) / 9, np.ones((1, 8)) / 8, np.ones((7, 1)) / 7]
shifts = [(0, 0), (1.5, -2), (-3, 0.25)]
frames = [
    ndimage.shift(ndimage.convolve(truth, kernel, mode="nearest"), shift, mode="nearest")
    for kernel, shift in zip(kernels, shifts, strict=True)
] + np.random.default_rng(0).normal(0, 0.01, (3, *truth.shape))

model = mirestore.ForwardModel.from_kernels(kernels, size=truth.shape, shifts=shifts, noise=0.01)
image = mirestore.restore(frames, model=model)

print(f"first frame {aligned_psnr(frames[0], truth):.1f} dB, restored {aligned_psnr(image, truth):.1f} dB")
