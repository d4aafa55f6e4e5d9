"""Plug-and-play: min Σ_l ‖y_l − H_l x‖² / λ_l + R(x), where any denoiser stands for the prior R."""

from skimage import data, restoration

import mirestore
from mirestore.evaluation.metrics import aligned_psnr


def denoise(image, sigma):
    """Channels come last, values run from about 0 to 1, and sigma is the standard deviation of the noise."""
    return restoration.denoise_nl_means(image, 3, 4, h=0.8 * sigma, sigma=sigma, channel_axis=-1)


burst, truth = mirestore.simulate(data.coffee(), frames=4, scale=1, size=(96, 112), blur=5, noise=0.015)
image = mirestore.restore(burst, prior=denoise)

print(f"first frame {aligned_psnr(burst[0], truth):.1f} dB, restored {aligned_psnr(image, truth):.1f} dB")
