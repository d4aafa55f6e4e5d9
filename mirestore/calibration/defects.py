"""Hot and dead pixels: they stay put on the sensor while the scene moves, and have no glow around them."""

from dataclasses import replace

import cv2
import numpy as np

from .._runtime.threads import parallel_map
from ..burst import Burst
from ..model.forward import ForwardModel
from ..operators.sensor import colour_indices
from ..operators.warp import project

MOVED = 1.5  # input pixels that the scene has to move for a star to leave its pixel
MOVING_MARGIN, STILL_MARGIN = 1.0, 3.0  # how far a defect stands out, in ranges of its neighbours
FAINTEST = 0.1  # of the scene's brightness
GLOW = 0.15  # a real point lifts the pixels beside it by at least this share
STRIP = 256
REACH = 3  # no colour filter is without a pixel's colour for further than this


def without_defects(burst: Burst, model: ForwardModel) -> tuple[Burst, ForwardModel]:
    """Both with the sensor's defects masked, or as they are if it has none.

    Colour frames have been cleaned by the camera. Grey ones that never move are left alone: a star is a pixel there.
    """
    centre = np.array(model.size) / 2
    moved = max(np.hypot(*project(motion, centre) - centre) for motion in model.motion) > MOVED
    if burst.cfa is None and not (burst.channels == 1 and moved):
        return burst, model
    starts = range(0, model.size[0], STRIP)
    sound = ~np.vstack(parallel_map(lambda top: _defects(burst, model, top, moved), starts))
    if sound.all():
        return burst, model
    masks = tuple(sound if mask is None else mask & sound for mask in burst.valid)
    frames = (replace(frame, usable=np.packbits(mask, axis=1)) for frame, mask in zip(model.frames, masks, strict=True))
    return replace(burst, valid=masks), replace(model, frames=tuple(frames))


def _defects(burst: Burst, model: ForwardModel, top: int, moved: bool) -> np.ndarray:
    rows, columns = slice(max(0, top - 2 * REACH), min(model.size[0], top + STRIP + 2 * REACH)), slice(0, model.size[1])
    stack = np.array([model.response.read(burst, index, rows, columns)[0][0] for index in model.used])
    mean = stack.mean(axis=0)
    colours = np.zeros(mean.shape, int) if burst.cfa is None else colour_indices(burst.cfa, rows, columns)
    radius = 1 if burst.cfa is None else min(REACH, max(burst.cfa.shape))
    highest, lowest = _most_nearby(mean, colours, radius), -_most_nearby(-mean, colours, radius)
    least = (MOVING_MARGIN if moved else STILL_MARGIN) * (highest - lowest) + FAINTEST * model.brightness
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
