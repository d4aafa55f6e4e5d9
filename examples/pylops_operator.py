"""The forward model in another library's solver: min ‖W (y − H x)‖² + ε² ‖∇² x‖², by PyLops."""

import numpy as np
import pylops
from skimage import data

import mirestore
from mirestore.evaluation.metrics import aligned_psnr

burst, truth = mirestore.simulate(data.camera(), 4, 1, size=(96, 96), blur=5, noise=0.003, encoding="linear")
model = mirestore.fit(burst)

H = pylops.aslinearoperator(model.operator())
W = pylops.Diagonal(np.ravel(model.valid).astype(float))
y = model.response.to_light(np.array([burst.samples(index) for index in range(len(burst))])).ravel()
light = pylops.optimization.leastsquares.regularized_inversion(
    W @ H, W @ y, [pylops.Laplacian(model.output_size)], epsRs=[0.03], iter_lim=40
)[0]
image = model.response.to_values(light).reshape(model.output_size)

print(f"first frame {aligned_psnr(burst[0], truth):.1f} dB, restored {aligned_psnr(image, truth):.1f} dB")
