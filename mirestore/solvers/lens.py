"""The lens kernel K of one burst: a Gaussian, from how soft the sharpest edges of the scene come out without one.

No held-out frame can tell K from a softer scene, so this rests on a prior: a picture has some edges that are steps.
It errs on the narrow side, since a lens that is too wide rings, and one too narrow only leaves the picture soft.
"""

import numpy as np
from scipy import ndimage

from ..model import ForwardModel

SHARPEST = 0.1  # the quantile of edge widths that is taken for the lens alone
STRONG = 0.85  # quantile of gradient above which edges are measured
DIRECTIONS = np.arange(4) * np.pi / 4
FEWEST_EDGES = 25
STEP_VARIANCE = -0.15  # what that quantile is for photographs that are sharp to the pixel
UNDERSTATEMENT = 1.2  # the prior steepens edges, and the low quantile of a noisy measure is low
APERTURE = 0.16  # the least variance, in input pixels, of frames that were binned or demosaicked
SLIGHT_SHAKE = 0.5  # input pixels
WIDEST = 0.7  # standard deviation in input pixels
NARROWEST_VARIANCE = 0.2


def estimate_lens(scenes: list[np.ndarray], model: ForwardModel) -> np.ndarray:
    """K in output pixels, from (channels, rows, columns) light that was restored with no lens.

    At scale 1 there is none: the result is as sharp as the camera's still frames are. Nor is there beside shakes,
    whose kernels take in the blur that frames have in common.
    """
    scale = model.scale
    if scale == 1 or np.median(model.shake_extents[model.used]) > SLIGHT_SHAKE:
        return np.ones((1, 1))
    angles, variances = np.concatenate([_edges(scene.mean(axis=0), scale) for scene in scenes], axis=1)
    covariance = np.zeros((2, 2))
    if len(angles) >= FEWEST_EDGES:
        pooled = np.quantile(variances, SHARPEST)
        facing = [variances[np.abs(np.sin(angles - direction)) < np.sin(np.pi / 7)] for direction in DIRECTIONS]
        widths = np.array([np.quantile(some, SHARPEST) if len(some) >= FEWEST_EDGES else pooled for some in facing])
        # A direction may simply lack sharp edges.
        widths = np.minimum(widths, pooled + 0.7) - STEP_VARIANCE
        down, falling, across, rising = UNDERSTATEMENT * widths
        mean, stretch, shear = (down + falling + across + rising) / 4, (down - across) / 2, (falling - rising) / 2
        covariance = np.array([[mean + stretch, shear], [shear, mean - stretch]])
    values, axes = np.linalg.eigh(covariance)
    aperture = 0 if model.cfa is not None else APERTURE * (scale**2 - 4)  # at scale 2, D is the whole aperture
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


def _edges(light: np.ndarray, scale: int) -> np.ndarray:
    """The direction of each strong, isolated step, and the variance of its blur.

    A step blurred by variance v and smoothed by σ has a slope in proportion to (v + σ²)^-½; two σ give v.
    """
    narrow, wide = 0.6 + 0.1 * scale, 1.6 + 0.4 * scale
    fine, coarse = (
        np.array([ndimage.gaussian_filter(light, sigma, order=order) for order in ((1, 0), (0, 1))])
        for sigma in (narrow, wide)
    )
    strength, border = np.hypot(*coarse), int(2 * wide)
    points = np.array(np.nonzero((strength > np.quantile(strength, STRONG))[border:-border, border:-border])) + border
    peak = strength[*points]
    normal = coarse[:, *points] / peak

    def across(plane: np.ndarray, distance: float) -> np.ndarray:
        return ndimage.map_coordinates(plane, points + distance * normal, order=1, mode="nearest")

    def slope(distance: float) -> np.ndarray:
        return across(fine[0], distance) * normal[0] + across(fine[1], distance) * normal[1]

    centre = slope(0)
    step = (peak >= across(strength, 1)) & (peak >= across(strength, -1)) & (centre > 0.95 * np.hypot(*fine[:, *points]))
    for distance in (-2 * wide, -wide, wide, 2 * wide):
        step &= slope(distance) > -0.15 * centre  # a thin line, with its second edge, would pass for a sharper step
    ratio = (np.max([centre, slope(0.5), slope(-0.5)], axis=0) / peak)[step] ** 2
    return np.array([np.arctan2(normal[1], normal[0])[step], (wide**2 - ratio * narrow**2) / np.maximum(ratio - 1, 1e-3)])
