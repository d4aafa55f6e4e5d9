"""How sharp a picture is in each direction, judged by its sharpest step edges."""

import numpy as np
from scipy import ndimage

SHARPEST = 0.1  # the quantile of edge widths that is taken for the blur alone
STRONG = 0.8  # the quantile of gradient above which edges are measured
DIRECTIONS = np.arange(4) * np.pi / 4  # down, down and right, right, up and right
FEWEST_EDGES = 15
STEP_VARIANCE = -0.15  # what is measured in photographs that are sharp to the pixel
MOST_UNEVEN = 0.7  # a direction that seems softer than the whole by more than this may simply lack sharp edges


def edge_variances(pictures: list[np.ndarray], scale: int = 1) -> np.ndarray | None:
    """The variance of the blur along each of `DIRECTIONS`, in pixels, or None if there are too few edges.

    The pictures are grey light, with `scale` pixels to each of the camera's.
    """
    angles, variances = np.concatenate([_edges(picture, scale) for picture in pictures], axis=1)
    if len(angles) < 2 * FEWEST_EDGES:
        return None
    pooled = np.quantile(variances, SHARPEST)
    facing = [variances[np.abs(np.sin(angles - direction)) < np.sin(np.pi / 7)] for direction in DIRECTIONS]
    sharpest = [np.quantile(some, SHARPEST) if len(some) >= FEWEST_EDGES else pooled for some in facing]
    return np.minimum(sharpest, pooled + MOST_UNEVEN) - STEP_VARIANCE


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
    step = (
        (peak >= across(strength, 1)) & (peak >= across(strength, -1)) & (centre > 0.95 * np.hypot(*fine[:, *points]))
    )
    for distance in (-2 * wide, -wide, wide, 2 * wide):
        step &= slope(distance) > -0.15 * centre  # a thin line, with its second edge, would pass for a sharper step
    ratio = (np.max([centre, slope(0.5), slope(-0.5)], axis=0) / peak)[step] ** 2
    return np.array(
        [np.arctan2(normal[1], normal[0])[step], (wide**2 - ratio * narrow**2) / np.maximum(ratio - 1, 1e-3)]
    )
