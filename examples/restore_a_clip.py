"""Every frame x_t of a clip from the frames around it, y_l = H_l x_t + n_l for |l − t| ≤ 2, as a video."""

import numpy as np
from skimage import data

import mirestore
from mirestore.evaluation.metrics import psnr
from mirestore.io import write_video

# A noisy pan across a photograph. For your own file, start at restore_video.
truth = np.array([data.coffee()[100 + t : 164 + t, 250 + 2 * t : 330 + 2 * t] / 255 for t in range(8)])
write_video("noisy.mp4", truth + np.random.default_rng(0).normal(0, 0.05, (*truth.shape[:3], 1)), rate=8)

results = mirestore.restore_video("noisy.mp4", window=5)  # an iterator: nothing is read or restored yet
write_video("restored.mp4", results, like="noisy.mp4")  # with the source's timing, and any sound

before, after = (psnr(np.array(mirestore.read(name)) / 255, truth) for name in ("noisy.mp4", "restored.mp4"))
print(f"noisy {before:.1f} dB, restored {after:.1f} dB")
