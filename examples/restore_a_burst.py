"""From shaken frames y_l = H_l x + n_l to the picture x, in one call; then the same in two halves, with a report."""

from skimage import data

import mirestore
from mirestore.evaluation.baselines import bicubic
from mirestore.evaluation.metrics import aligned_psnr
from mirestore.report import plot_kernels, write_report

# For your own files: burst = mirestore.read("folder/")
burst, truth = mirestore.simulate(data.coffee(), frames=5, scale=2, size=(80, 96), blur=5)

model = mirestore.fit(burst, scale=2)  # the blind half: motion, shake, noise
image = mirestore.restore(burst, model=model)  # both halves are mirestore.restore(burst, scale=2)

print(f"first frame {aligned_psnr(bicubic(burst, 2), truth):.1f} dB, restored {aligned_psnr(image, truth):.1f} dB")
mirestore.write("restored.png", image, like=burst)
plot_kernels(model).savefig("kernels.png")
write_report("report.html", burst, model, image)
