"""Saturated highlights. Their clipped streaks outweigh all texture around them, and would mislead the blind solver."""

import cv2
import numpy as np

from ..model.forward import ForwardModel
from ..model.frame import CoarseMap
from ..operators.warp import rescaling
from .luminance import Luminance, filled
from .registration import resample

SURROUNDINGS = 1 / 25  # of the picture's side
DARK = 0.5  # a clipped pixel is a highlight if its surroundings have less than this share of its light
MOST = 0.5  # share of the picture that may be avoided; beyond it, the highlights are the scene
AVOIDED = 6  # input pixels around a highlight


def highlight_pixels(light: np.ndarray, clipped: np.ndarray, side: float) -> np.ndarray:
    """The clipped pixels in dark surroundings, in a picture about `side` pixels across."""
    window = max(9, int(SURROUNDINGS * side))
    return clipped & (cv2.blur(light, (window, window)) < DARK * light)


def distance_from_glare(luminance: Luminance, model: ForwardModel) -> CoarseMap | None:
    """Over the reference, the input pixels to the nearest place to avoid for a highlight in any frame."""
    to_frame = rescaling(luminance.reduction)
    glare = np.zeros(luminance.overviews[0].shape, bool)
    for index in model.used:
        if luminance.clipped[index].any():
            highlights = highlight_pixels(
                filled(luminance.overviews[index]), luminance.clipped[index], np.sqrt(glare.size)
            )
            from_reference = np.linalg.inv(model.frames[index].motion @ to_frame) @ to_frame
            glare |= resample(highlights.astype(np.float32), from_reference) > 0
    if not glare.any():
        return None
    distance = cv2.distanceTransform((~glare).astype(np.uint8), cv2.DIST_L2, 3) * luminance.reduction - AVOIDED
    return CoarseMap(distance, luminance.reduction) if np.mean(distance < AVOIDED) < MOST else None
