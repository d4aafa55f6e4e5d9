"""What is fixed to the sensor while the scene moves: captions, logos, black bars, specks of dust.

Such a pixel is the same in every frame, although the motion says that it should have changed. It is kept out of the
scene, and comes from the reference alone.
"""

import cv2
import numpy as np
from scipy import ndimage

from ...model.forward import ForwardModel
from ...model.frame import CoarseMap
from ...motion.luminance import Luminance
from ...motion.registration import resample
from ...operators.filters import dilated
from ...operators.warp import project, rescaling

STEADY, CONTRAST = 0.07, 0.3  # in the root of light over brightness: the most that such a pixel varies; its least edge
CHANCE = 3.0  # standard deviations of the noise, on top of each of those
FEWEST_EDGE_PIXELS = 24  # fewer coincide by chance


def find_overlay(luminance: Luminance, model: ForwardModel) -> CoarseMap | None:
    """The model's `overlay`, given a rough alignment."""
    assert model.reference is not None
    to_frame, square = rescaling(luminance.reduction), np.ones((3, 3), np.uint8)
    motions = [np.linalg.inv(to_frame) @ model.frames[index].motion @ to_frame for index in model.used]
    points = np.vstack([model.corners.mean(axis=0), model.corners]) / luminance.reduction
    travels = np.max([np.abs(project(motion, points) - points).max(axis=1) for motion in motions], axis=0)
    travel = int(np.ceil(travels[0]))
    if travels.max() <= 2:
        return None

    def root(index: int) -> np.ndarray:
        return np.sqrt(luminance.overviews[index].clip(0) / model.brightness + 0.1)

    first = root(model.reference)
    lowest, highest, edge, foretold = first.copy(), first.copy(), np.full_like(first, np.inf), np.zeros_like(first)
    for index, motion in zip(model.used, motions, strict=True):
        values = root(index)
        lowest, highest = np.minimum(lowest, values), np.maximum(highest, values)
        edge = np.minimum(edge, np.maximum(cv2.dilate(values, square) - values, values - cv2.erode(values, square)))
        foretold = np.fmax(foretold, np.abs(resample(first, motion) - first))
    varied = highest - lowest
    variance = model.variance(model.reference, np.nan_to_num(luminance.overviews[model.reference][::2, ::2]))
    variance *= model.noise_profile.passed(luminance.reduction / 2 - 0.5) / luminance.samples_per_pixel
    noise = np.sqrt(cv2.resize(variance.astype(np.float32), first.shape[::-1])) / (
        2 * luminance.reduction * model.brightness * first
    )
    noise = np.minimum(noise, cv2.medianBlur(np.nan_to_num(varied), 5))  # a black bar has less than the law says
    steady = varied < STEADY
    suspects = steady & (foretold > STEADY + 2 * varied + CHANCE * noise)
    sure = suspects & (edge > CONTRAST + CHANCE * noise)
    pieces = ndimage.label(dilated(sure, 3))[0]
    sure &= (np.bincount(pieces[sure], minlength=pieces.max() + 1) >= FEWEST_EDGE_PIXELS)[pieces]
    if not sure.any():
        return None
    # The inside of a thing that is wider than the motion looks like scene, but is as steady as its rim.
    seeds = suspects & dilated(sure, 4 * travel)
    found = ndimage.binary_dilation(seeds, iterations=2 * travel + 8, mask=steady)
    rest = ndimage.label(~found)[0]
    found |= (np.bincount(rest.ravel(), steady.ravel()) > 0.99 * np.bincount(rest.ravel()))[rest]
    return CoarseMap(dilated(found, 1).astype(np.float32), luminance.reduction)
