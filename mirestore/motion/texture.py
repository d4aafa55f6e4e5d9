"""Where in a picture to look: squares that are rich in detail and well spread."""

import cv2
import numpy as np

from ..model.parameters import Parameters
from ..operators.warp import project
from .luminance import Luminance, shrink

CROWDING = 3.0  # each further square of a district needs this many times the texture of one elsewhere


def textured_squares(
    luminance: Luminance, model: Parameters, width: float, most: float, central: bool = False
) -> np.ndarray:
    """The corners of at most `most` squares `width` input pixels wide: the best textured of each district.

    With `central`, those that every frame sees whole are preferred. Motion and roll are best measured without.
    """
    assert model.reference is not None
    size = np.array(luminance.size)
    corners, counts = _grid(luminance.size, width)
    if len(corners) <= most:
        return corners
    # The weaker direction of the structure tensor: stripes say nothing of blur along them.
    root = np.sqrt(luminance.overviews[model.reference].clip(0))
    down, across = (np.nan_to_num(cv2.Sobel(root, -1, dx, 1 - dx)) for dx in (0, 1))
    a, b, c = (
        cv2.resize(product, tuple(counts[::-1]), interpolation=cv2.INTER_AREA).ravel()
        for product in (down * down, down * across, across * across)
    )
    texture = a + c - np.hypot(a - c, 2 * b)
    if central:
        seen_at = np.array([project(np.linalg.inv(motion), corners + width / 2) for motion in model.motion[model.used]])
        inside = (np.minimum(seen_at, size - seen_at) - model.reach / model.scale) / width + 0.5
        texture *= inside.clip(0.05, 1).prod(axis=2).min(axis=0) ** 2
    districts = np.clip(np.rint(np.sqrt(most / (2 if central else 1.2) * size / size[::-1])), 1, counts)
    district = np.floor((corners + width / 2) / size.clip(width + 1) * districts) @ [districts[1], 1]
    order = np.argsort(-texture, kind="stable")
    ranks = np.zeros(len(order))
    for label in np.unique(district):
        members = order[district[order] == label]
        ranks[members] = np.arange(len(members))
    return corners[np.sort(np.argsort(-texture / CROWDING ** ranks.clip(0, 20), kind="stable")[: int(most)])]


def varied_squares(luminance: Luminance, model: Parameters, width: float, most: int) -> np.ndarray:
    """The corners of at most `most` squares: half of them well textured, and the others of every brightness."""
    assert model.reference is not None
    corners, counts = _grid(luminance.size, width)
    if len(corners) <= most:
        return corners.round()
    light = np.where(luminance.clipped[model.reference], np.nan, luminance.overviews[model.reference])
    levels = shrink(np.sqrt(np.abs(light)), tuple(counts)).ravel()
    chosen = (
        (corners[:, None] == textured_squares(luminance, model, width, most // 2, central=True)).all(axis=2).any(axis=1)
    )
    if np.isfinite(levels).any():
        shares = np.linspace(0, 1, most - most // 2)
        for level in (
            np.nanquantile(levels, shares) + np.nanmin(levels) + shares * (np.nanmax(levels) - np.nanmin(levels))
        ) / 2:
            chosen[np.where(chosen | np.isnan(levels), np.inf, np.abs(levels - level)).argmin()] = True
    return corners[chosen].round()


def _grid(size: tuple[int, int], width: float) -> tuple[np.ndarray, np.ndarray]:
    """The corners of squares that cover a frame, and their number down and across."""
    counts = np.maximum(1, np.ceil(np.array(size) / width - 0.15)).astype(int)
    starts = [np.linspace(0, max(0, length - width), count) for length, count in zip(size, counts, strict=True)]
    return np.stack(np.meshgrid(*starts, indexing="ij"), axis=-1).reshape(-1, 2), counts
