"""Small simulated bursts, and a score, for the tests of the solvers."""

from functools import cache

import numpy as np
from skimage import data

from mirestore.evaluation.simulation import simulate_with_model


@cache
def photo(colour=False):
    """A detailed 256×256 picture, reduced so that it is sharp to the pixel."""
    picture = data.astronaut() if colour else data.camera()
    return picture.reshape(256, 2, 256, 2, *picture.shape[2:]).mean(axis=(1, 3)) / 255


def simulated(frames=4, scale=1, size=(112, 128), colour=False, seed=0, **camera):
    """The burst, its truth and its true model."""
    return simulate_with_model(photo(colour), frames, scale, seed, size=size, **camera)


def psnr(image, truth, border=6):
    return -10 * np.log10(np.mean((image.clip(0, 1) - truth)[border:-border, border:-border] ** 2))
