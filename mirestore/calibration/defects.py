"""Samples that say nothing of the scene: hot and dead pixels, cosmic rays, and values that stand for no data."""

from dataclasses import replace

import cv2
import numpy as np
from scipy import ndimage

from .._runtime.threads import parallel_map
from ..burst import Burst
from ..model.forward import ForwardModel
from ..model.response import FARTHEST
from ..motion.luminance import BRIGHTEST, Luminance
from ..motion.registration import resample
from ..operators.filters import dilated
from ..operators.sensor import colour_indices
from ..operators.warp import project, rescaling

FAINTEST = 0.1  # of the scene's brightness
GLOW = 0.15  # a real point lifts the pixels beside it by at least this share
LARGEST_RAY = 32  # pixels; something larger that only the reference shows is taken to be real
STRIP = 256


def without_defects(luminance: Luminance, model: ForwardModel) -> tuple[Burst, ForwardModel]:
    """The burst and the model with all such samples masked, or as they are if there are none."""
    burst, stuck = luminance.burst, _stuck_pixels(luminance.burst, model)
    masks, frames = list(burst.valid), {}
    for index in model.used:
        bad = stuck | _wild_pixels(luminance, model, index)
        if np.any(bad):
            masks[index] = usable = ~bad if (mask := masks[index]) is None else mask & ~bad
            frames[index] = replace(model.frames[index], usable=np.packbits(usable, axis=1))
    return (replace(burst, valid=tuple(masks)) if frames else burst), model.with_frames(frames)


def _wild_pixels(luminance: Luminance, model: ForwardModel, index: int) -> np.ndarray:
    """Values far outside the scene's range, where most other frames show nothing of the kind, as they would a star."""
    others = [other for other in model.used if other != index]
    if not others or not luminance.beyond_range[index]:
        return np.array(False)
    light = model.response.read(luminance.burst, index, slice(None), slice(None))[0]
    to_frame, support = rescaling(luminance.reduction), np.zeros(luminance.overviews[0].shape)
    for other in others:
        motion = np.linalg.inv(model.frames[other].motion @ to_frame) @ model.frames[index].motion @ to_frame
        bright = dilated(luminance.clipped[other] | (luminance.overviews[other] > 1), 4)
        support += ~(resample(bright.astype(np.float32), motion) < 0.5)
    unsupported = (support < len(others) / 2).astype(np.uint8)
    alone = cv2.resize(unsupported, model.size[::-1], interpolation=cv2.INTER_NEAREST) > 0
    wild = alone & (light.max(axis=0) > BRIGHTEST)
    if index == model.reference:
        pieces = ndimage.label(wild)[0]
        wild &= (np.bincount(pieces.ravel()) <= LARGEST_RAY)[pieces] | (light.max(axis=0) > FARTHEST / 2)
    return wild | (alone & (light.min(axis=0) < -BRIGHTEST))


def _stuck_pixels(burst: Burst, model: ForwardModel) -> np.ndarray:
    """They stay put on the sensor while the scene moves, or have no glow around them.

    Colour frames have been cleaned by the camera. Grey ones that never move are left alone: a star is a pixel there.
    """
    centre = np.array(model.size) / 2
    travel = max(np.hypot(*project(motion, centre) - centre) for motion in model.motion)
    moved = bool(travel > 1.5)  # a star has left its pixel
    if burst.cfa is None and not (burst.channels == 1 and moved):
        return np.array(False)
    return np.vstack(
        parallel_map(lambda top: _stuck_in_strip(burst, model, top, moved), range(0, model.size[0], STRIP))
    )


def _stuck_in_strip(burst: Burst, model: ForwardModel, top: int, moved: bool) -> np.ndarray:
    radius = 1 if burst.cfa is None else min(3, max(burst.cfa.shape))  # no filter lacks a pixel's colour for further
    rows, columns = (
        slice(max(0, top - 2 * radius), min(model.size[0], top + STRIP + 2 * radius)),
        slice(0, model.size[1]),
    )
    stack = np.array([model.response.read(burst, index, rows, columns)[0][0] for index in model.used])
    mean = stack.mean(axis=0)
    colours = np.zeros(mean.shape, int) if burst.cfa is None else colour_indices(burst.cfa, rows, columns)
    highest, lowest = _most_nearby(mean, colours, radius), -_most_nearby(-mean, colours, radius)
    # Without motion to tell it from the scene, it has to stand out by three times the range of its neighbours.
    least = (1 if moved else 3) * (highest - lowest) + FAINTEST * model.brightness
    found = np.zeros(mean.shape, bool)
    for excess, lift in ((stack.min(axis=0) - highest, mean - lowest), (lowest - stack.max(axis=0), highest - mean)):
        found |= (excess > least) & (moved | (_most_nearby(lift, 0 * colours, 1) < GLOW * excess))
    return (found & np.isfinite(least))[top - rows.start :][:STRIP]


def _most_nearby(values: np.ndarray, colours: np.ndarray, radius: int) -> np.ndarray:
    """The maximum over each pixel's neighbours of its own colour."""
    ring = np.ones((2 * radius + 1,) * 2, np.uint8)
    ring[radius, radius] = 0
    most = np.empty_like(values)
    for colour in range(colours.max() + 1):
        own = colours == colour
        np.copyto(most, cv2.dilate(np.where(own, values, np.float32(-np.inf)), ring), where=own)
    return most
