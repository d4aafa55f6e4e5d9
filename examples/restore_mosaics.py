"""Demosaicking, denoising and merging as one solve on the sensor's own samples: y_l = g_l M H_l x + n_l."""

from skimage import data

import mirestore
from mirestore.evaluation.baselines import bicubic
from mirestore.evaluation.metrics import aligned_psnr

# Noisy Bayer frames at uneven exposures. mirestore.read gives the same kind of burst from RAW files.
gains = [1, 0.5, 1.5, 1, 0.7, 1.2]
burst, truth = mirestore.simulate(data.chelsea(), 6, 1, size=(128, 160), cfa="RGGB", blur=0, noise=0.02, gains=gains)

model = mirestore.fit(burst)
image = mirestore.restore(burst, model=model)  # linear camera RGB

print("exposures found:", model.gain.round(2))
print(f"first frame {aligned_psnr(bicubic(burst), truth):.1f} dB, restored {aligned_psnr(image, truth):.1f} dB")
mirestore.write("merged.dng", image, like=burst)  # for a raw developer
mirestore.write("merged.jpg", image, like=burst)  # developed, for viewing
