"""Samples that say nothing of the scene: hot and dead pixels, dust, cosmic rays, and values that stand for no data."""

from dataclasses import replace
from functools import reduce

import cv2
import numpy as np

from ..._runtime.threads import parallel_map
from ...burst import Burst
from ...model.forward import ForwardModel
from ...model.response import FARTHEST, channels_first
from ...motion.luminance import BRIGHTEST, Luminance
from ...motion.registration import resample
from ...motion.squares import colour_sites
from ...operators.filters import dilated
from ...operators.warp import project, rescaling
from ..noise.differences import measured_frames

WIDEST = 11  # samples across a speck; anything wider is an overlay
CONTRAST = 2.0  # standard deviations of the noise, by which it stands out in every frame
MOST_SPECKS = 20_000  # the strongest of each kind are looked at
GLOW = 0.15  # a real point lifts the pixels beside it by at least this share
_RING = np.argwhere(np.arange(9).reshape(3, 3) != 4) - 1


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
    """Values far outside the scene's range, where most other frames show nothing of the kind, as they would a star.

    What the reference shows is real, unless it is too thin to have come through a lens.
    """
    others = [other for other in measured_frames(model) if other != index]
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
    peak = light.max(axis=0)
    wild = alone & (peak > BRIGHTEST)
    if index == model.reference and model.keep == "reference":
        broad = cv2.dilate(cv2.erode(peak, np.ones((3, 3))), np.ones((5, 5)))
        wild &= (broad < GLOW**2 * peak) | (peak > FARTHEST / 2)
    return wild | (alone & (light.min(axis=0) < -BRIGHTEST))


def _stuck_pixels(burst: Burst, model: ForwardModel) -> np.ndarray:
    """Specks that every frame has at one place of the sensor, although the scene there has none."""
    frames, stride = measured_frames(model), colour_sites(model.cfa)[0]
    pairs = [(index, _farthest(model, index, frames)) for index in frames]
    pairs = sorted(pairs, key=lambda pair: -_apart(model, *pair))[:4]
    if len(frames) == 1 or (model.cfa is None and _apart(model, *pairs[0]) < 1):
        return np.array(False)
    found = np.zeros(model.size, bool)

    def search(task: tuple[int, tuple[int, ...]]) -> np.ndarray:
        sign, site = task
        views = [burst[index][site[0] :: stride, site[1] :: stride] for index in frames]
        points, contrast = _specks(burst, model, reduce(np.fmin if sign > 0 else np.fmax, views), sign)
        points = points * stride + site
        stuck = _off_the_scene(burst, model, pairs, points, sign * contrast)
        # Demosaicking and compression give a speck a glow, which matters if it is above the noise.
        glowing = points[stuck & (GLOW * contrast > np.median(model.noise[model.used])) & (model.cfa is None)]
        around = (glowing[:, None] + _RING).reshape(-1, 2).clip(0, np.array(model.size) - 1)
        return np.vstack([points[stuck], around])

    for points in parallel_map(search, [(sign, site) for sign in (1, -1) for site in np.ndindex(stride, stride)]):
        found[*points.T] = True
    return found & ~dilated(model.covered(*model.whole), 2) if model.overlay and found.any() else found


def _apart(model: ForwardModel, first: int, second: int) -> float:
    """How far the scene moves between two frames, at the corner where it moves most."""
    return float(np.abs(np.subtract(*(project(model.motion[index], model.corners) for index in (first, second)))).max())


def _farthest(model: ForwardModel, index: int, frames: list[int]) -> int:
    return max(frames, key=lambda other: _apart(model, index, other))


def _specks(burst: Burst, model: ForwardModel, extreme: np.ndarray, sign: int) -> tuple[np.ndarray, np.ndarray]:
    """The small bright things in the least of all frames, or the dark ones in the greatest; and their contrast."""
    extreme = np.ascontiguousarray(
        extreme if extreme.dtype.char in "BHh" else np.nan_to_num(extreme, False).astype(np.float32)
    )
    hat, window = cv2.MORPH_TOPHAT if sign > 0 else cv2.MORPH_BLACKHAT, np.ones((WIDEST, WIDEST), np.uint8)
    contrast = reduce(np.maximum, (cv2.morphologyEx(plane, hat, window) for plane in channels_first(extreme)))
    unit = burst.levels[1] - burst.levels[0]
    least = max(CONTRAST * np.median(model.noise[model.used]) * unit, np.quantile(contrast[::5, ::5], 0.9))
    points = np.argwhere(
        contrast > max(least, np.quantile(contrast[::5, ::5], max(0, 1 - MOST_SPECKS / contrast.size)))
    )
    return points, contrast[*points.T] / unit


def _off_the_scene(
    burst: Burst, model: ForwardModel, pairs: list[tuple[int, int]], points: np.ndarray, contrast: np.ndarray
) -> np.ndarray:
    """Which of these specks other frames do not show at that place of the scene, though they show its surroundings.

    In a mosaic a speck also gives itself away by having no glow in the other colours around it.
    """
    stride, last = colour_sites(model.cfa)[0], np.array(model.size) - 1
    unit, sign = burst.levels[1] - burst.levels[0], np.sign(contrast)

    def values(index: int, places: np.ndarray) -> np.ndarray:
        return (
            np.atleast_3d(burst[index])[*np.moveaxis(places.clip(0, last), -1, 0)].astype(float) - burst.levels[0]
        ) / unit

    def excess(index: int, other: int, places: np.ndarray, corners: np.ndarray) -> np.ndarray:
        """Over some `corners` of the other frame's cell that holds the same place of the scene."""
        there = project(np.linalg.inv(model.frames[other].motion) @ model.frames[index].motion, places)
        theirs = values(other, (np.floor((there - places) / stride + corners).astype(int) * stride + places))
        one, two, response = model.frames[index], model.frames[other], model.response
        expected = (response.to_light(theirs) - two.offset) * (one.gain / two.gain) + one.offset
        return values(index, places) - response.to_values(expected)

    chosen = np.arange(len(points))
    for pair in pairs:
        lead = (
            (sign[chosen, None] * excess(*pair, points[chosen], np.array([[[0, 0]], [[0, 1]], [[1, 0]], [[1, 1]]])))
            .min(axis=0)
            .max(axis=1)
        )
        chosen = chosen[lead > 0.4 * np.abs(contrast[chosen])]
    around = points[chosen, None] + _RING * stride * (WIDEST // 2)
    # Around a speck of a thing that the camera follows, the frames agree better unmoved than aligned.
    aligned = [excess(*pair, around, np.full(2, 0.5)) for pair in pairs]
    unaligned = [values(index, around) - values(other, around) for index, other in pairs]
    unrest, unmoved = (np.median(np.abs(each).mean(axis=3), axis=2).mean(axis=0) for each in (aligned, unaligned))
    calm = unrest < np.minimum(np.abs(contrast[chosen]) / 2, unmoved / 2 + np.median(model.noise[model.used]))
    found = np.isin(np.arange(len(points)), chosen[calm])
    if model.cfa is not None:
        near, further = (
            sign[:, None]
            * np.mean([values(index, points[:, None] + _RING * step)[..., 0] for index, _ in pairs], axis=0)
            for step in (1, 1 + stride)
        )
        same = sign[:, None] * np.mean(
            [values(index, points[:, None] + _RING * stride)[..., 0] for index, _ in pairs], axis=0
        )
        own = sign * np.mean([values(index, points)[:, 0] for index, _ in pairs], axis=0) - same.max(axis=1)
        found |= (
            ((near - further).max(axis=1) < GLOW * own)
            & (own > 3 * np.ptp(same, axis=1))
            & (own > np.abs(contrast) / 2)
        )
    return found
