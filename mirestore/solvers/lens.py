"""The lens kernel K of one burst: a Gaussian, from how soft the scene comes out without one.

No held-out frame can tell K from a softer scene, so this rests on a prior: sharp photographs have much the same
spectrum, and some edges that are steps. It errs on the narrow side, since a lens that is too wide rings,
and one too narrow only leaves the picture soft.
"""

import numpy as np

from ..model import ForwardModel
from .sharpness import edge_variances, spectral_variances

SOFTNESS = 0.03  # variance in input pixels left to the scene and the prior; a mosaic's colours are twice as coarse
UNDERSTATEMENT = 1.6  # how much wider than its sharpest edges a blur may be: the prior steepens them
APERTURE = 0.19  # the least variance, in input pixels, of frames that were binned or demosaicked
SLIGHT_SHAKE = 0.5  # input pixels
FEWEST_VIEWS = 3
WIDEST = 0.7  # standard deviation in input pixels
NARROWEST_IN_MOSAICS = 0.09  # variance in input pixels; less cannot be told from what demosaicking leaves
NARROWEST_VARIANCE = 0.15  # in output pixels; sharp scenes differ among themselves by as much


def estimate_lens(scenes: list[np.ndarray], model: ForwardModel) -> np.ndarray:
    """K in output pixels, from (channels, rows, columns) light that was restored with no lens.

    At scale 1 there is none: the result is as sharp as the camera's still frames are. Shake kernels take in the
    blur that frames have in common, but for the square pixel that D was when they were fitted, at scale 2.
    """
    scale = model.scale
    if scale == 1 or np.median(model.shake_extents[model.used]) > SLIGHT_SHAKE:
        return gaussian_kernel(np.eye(2) * max(0, scale**2 - 4) / 12)
    pictures, covariance = [scene.mean(axis=0) for scene in scenes], np.zeros((2, 2))
    # With hardly any shift between frames, the softness is that of interpolation.
    views = len(np.unique(model.motion[model.used, :2, 2].round(1), axis=0))
    if views >= FEWEST_VIEWS and (edges := edge_variances(pictures, scale)) is not None:
        softness = SOFTNESS * scale**2 * (1 if model.cfa is None else 4)
        variances = spectral_variances(pictures, scale) - softness
        # A smooth texture has a steep spectrum of its own, but then its edges are sharp.
        variances *= np.clip(UNDERSTATEMENT * edges.mean() / max(variances.mean(), 1e-9), 0, 1)
        down, falling, across, rising = variances
        mean, stretch, shear = (down + falling + across + rising) / 4, (down - across) / 2, (falling - rising) / 2
        covariance = np.array([[mean + stretch, shear], [shear, mean - stretch]])
    values, axes = np.linalg.eigh(covariance)
    aperture = 0 if model.cfa is not None else APERTURE * (scale**2 - 4)  # at scale 2, D is the whole aperture
    values *= model.cfa is None or values.mean() > NARROWEST_IN_MOSAICS * scale**2
    values = np.clip(np.where(values < NARROWEST_VARIANCE, 0, values), aperture, (WIDEST * scale) ** 2)
    return gaussian_kernel((axes * values) @ axes.T)


def gaussian_kernel(covariance: np.ndarray) -> np.ndarray:
    """A sampled Gaussian with sum 1. It is widened below half a pixel, where sampling would lose its variance."""
    values, axes = np.linalg.eigh(covariance)
    radius = int(np.ceil(3 * np.sqrt(max(values.max(), 0))))
    values = np.maximum(values, 0.08 + 0.68 * values.clip(0))
    offsets = np.moveaxis(np.indices((2 * radius + 1,) * 2) - radius, 0, 2) @ axes
    kernel = np.exp(-0.5 * (offsets**2 / values).sum(axis=2))
    return kernel / kernel.sum()
