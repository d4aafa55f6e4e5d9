"""Rank a method of your own with no ground truth, by the correction that unseen frames ask of it: ‖H⁺(y − H x)‖²."""

from scipy.ndimage import gaussian_filter
from skimage import data

import mirestore
from mirestore.evaluation.baselines import average
from mirestore.report import comparison_section, write_page


def sharpened_average(burst, scale):
    """A method takes the input frames and the scale, and returns an image."""
    image = average(burst, scale)
    return 2 * image - gaussian_filter(image, scale, axes=(0, 1))


burst, truth = mirestore.simulate(data.astronaut(), frames=6, scale=2, size=(72, 72), blur=3)
methods = {"mirestore": mirestore.restore, "mine": sharpened_average, "bicubic": "bicubic"}

# The truth is optional. Here it shows that PSNR agrees with the loss.
scores = mirestore.compare(burst, methods, scale=2, truth=truth)
print(scores)
print("least loss:", min(scores, key=lambda name: scores[name].loss))
write_page("comparison.html", "Three methods", [comparison_section(scores)])
