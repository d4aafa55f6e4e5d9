"""The lens kernel K of one burst: a square pixel, and a Gaussian from how soft the scene comes out without one.

No held-out frame can tell K from a softer scene, so this rests on a prior: sharp photographs have much the same
spectrum, and some edges that are steps. It errs on the narrow side, since a lens that is too wide rings,
and one too narrow only leaves the picture soft.
"""

import numpy as np

from ..model.forward import ForwardModel
from ..operators.filters import combined
from .sharpness import edge_variances, spectral_variances

# The least and the most variance that a sharp scene's own spectrum may show, in pixels at scale 2. The edges say which.
SOFTNESS = -0.12, 0.23
MOST_BY_EDGES = 0.38  # many a photograph has no sharper edges than this of its own
MOSAIC_SOFTNESS = 0.12  # that of mosaics, in input pixels, since demosaicking leaves the most
UNDERSTATEMENT = 1.6  # how much wider than its sharpest edges a blur may be: the prior steepens them
SLIGHT_SHAKE = 0.5  # input pixels
FEWEST_VIEWS = 3
# Makers match lenses to pixels. Softness beyond this variance in input pixels is likelier the scene's, behind a lens of
# the usual one in output pixels.
WIDEST_MEAN, USUAL_VARIANCE = 0.24, 0.5
NARROWEST_IN_MOSAICS = 0.02  # times the scale, in input pixels; a smaller variance may be demosaicking's own
NARROWEST_VARIANCE = 0.15  # in output pixels; sharp scenes differ among themselves by as much


def estimate_lens(scenes: list[np.ndarray], model: ForwardModel, belief: float) -> np.ndarray:
    """K in output pixels, from (channels, rows, columns) light that was restored with no lens.

    `belief`, up to 1, scales its variance down: undoing a lens magnifies whatever of the finest detail is false.

    At scale 1 there is none: the result is as sharp as the camera's still frames are. Shake kernels take in the
    blur that frames have in common, but for the square pixel that D was when they were fitted, at scale 2.
    """
    scale = model.scale
    if scale == 1 or np.median(model.shake_extents[model.used]) > SLIGHT_SHAKE:
        return square_pixel(scale)
    pictures, covariance = [scene.mean(axis=0) for scene in scenes], np.zeros((2, 2))
    # With hardly any shift between frames, the softness is that of interpolation.
    views = len(np.unique(model.motion[model.used, :2, 2].round(1), axis=0))
    if views >= FEWEST_VIEWS and (edges := edge_variances(pictures, scale)) is not None:
        variances = spectral_variances(pictures, scale)
        plain = model.cfa is None and not model.has_moving_scene  # the errors of flow soften edges too
        by_edges = min(0.9 * edges.mean(), MOST_BY_EDGES) if plain else -np.inf
        variances -= (
            np.clip(variances.mean() - by_edges, *SOFTNESS) if model.cfa is None else MOSAIC_SOFTNESS * scale**2
        )
        # A smooth texture has a steep spectrum of its own, but then its edges are sharp.
        variances *= np.clip(UNDERSTATEMENT * edges.mean() / max(variances.mean(), 1e-9), 0, 1)
        likely = 1 / (1 + (max(variances.mean(), 0) / scale**2 / WIDEST_MEAN) ** 16)
        variances -= plain * SOFTNESS[1] * ((scale / 2) ** 2 - 1)  # what the frames cannot resolve passes for blur
        variances = belief * (likely * variances + (1 - likely) * USUAL_VARIANCE)
        down, falling, across, rising = variances
        mean, stretch, shear = (down + falling + across + rising) / 4, (down - across) / 2, (falling - rising) / 2
        covariance = np.array([[mean + stretch, shear], [shear, mean - stretch]])
    values, axes = np.linalg.eigh(covariance)
    # Processed frames have the whole pixel for an aperture. A photosite's may be smaller, and is left to the Gaussian.
    aperture = square_pixel(scale if model.cfa is None else 1)
    values *= model.cfa is None or values.mean() > NARROWEST_IN_MOSAICS * scale**3
    aperture_variance = aperture.sum(axis=0) @ (np.arange(len(aperture)) - len(aperture) // 2) ** 2
    values = values - aperture_variance
    return combined(aperture, gaussian_kernel((axes * np.where(values < NARROWEST_VARIANCE, 0, values)) @ axes.T))


def square_pixel(scale: int) -> np.ndarray:
    """The kernel that makes D the mean over a whole input pixel. At ×3 and ×4 a Gaussian in its place loses 3 dB."""
    taps = np.ones(scale) if scale % 2 else np.resize([1.0, 0.0], scale - 1)
    return np.outer(taps, taps) / taps.sum() ** 2


def gaussian_kernel(covariance: np.ndarray) -> np.ndarray:
    """A sampled Gaussian with sum 1. It is widened below half a pixel, where sampling would lose its variance."""
    values, axes = np.linalg.eigh(covariance)
    radius = int(np.ceil(3 * np.sqrt(max(values.max(), 0))))
    values = np.maximum(values, 0.08 + 0.68 * values.clip(0))
    offsets = np.moveaxis(np.indices((2 * radius + 1,) * 2) - radius, 0, 2) @ axes
    kernel = np.exp(-0.5 * (offsets**2 / values).sum(axis=2))
    return kernel / kernel.sum()
