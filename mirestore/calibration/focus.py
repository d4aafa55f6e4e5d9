"""Focus brackets. Blur that changes from place to place is no camera's path, so no kernel is fitted to it.

Each frame is trusted instead by how near it comes, in each place, to the sharpest frame there.
"""

from dataclasses import replace

import cv2
import numpy as np

from .._runtime.threads import parallel_map
from ..model.forward import ForwardModel
from ..motion.fields import coarse_map
from ..motion.luminance import Luminance, filled
from ..motion.pair import Pair
from ..motion.registration import resample
from ..operators.filters import smooth
from . import rule
from .overviews import overview_burst

FOCUS_WINDOW = 5.0  # pixels of an overview
SHARPER = 1.0  # in the log of the energy of fine detail
CROSSING_AREA = 0.04  # the share of the picture in which a frame has to be sharper, and also softer


def is_focus_bracket(luminance: Luminance, model: ForwardModel) -> bool:
    """Whether a frame next to the reference is far sharper in places and far softer in others, by blur alone.

    A thing that moves in front of a plainer one makes frames differ so too, but no blur turns one into the other.
    """
    burst, small = overview_burst(luminance, model)
    first = model.reference
    assert first is not None

    def crosses(index: int) -> bool:
        pair = Pair(burst, small, index)
        noise = pair.noise(plain := pair.mismatch())
        floor = noise * pair.variance
        sharpness = np.log((_detail(pair.ours) + floor) / (_detail(pair.theirs) + floor)) * pair.known
        sharper, softer = sharpness > SHARPER, sharpness < -SHARPER
        if min(sharper.mean(), softer.mean()) < CROSSING_AREA:
            return False
        # A shake blurs some directions and spares others, so it too can be sharper here and softer there. Focus cannot.
        ratios = np.log((_directed(pair.ours) + floor) / (_directed(pair.theirs) + floor))
        sharper, softer = sharper & (ratios.min(axis=0) > 0), softer & (ratios.max(axis=0) < 0)
        if min(sharper.mean(), softer.mean()) < CROSSING_AREA:
            return False
        guesses = smooth(pair.theirs, 2 * FOCUS_WINDOW), *(smooth(pair.ours, sigma) for sigma in (1, 2, 4, 8))
        chosen = sharper[::8, ::8]
        unchanged, flat, *blurred = (
            smooth(each, FOCUS_WINDOW)[::8, ::8][chosen] + noise for each in (plain, *map(pair.mismatch, guesses))
        )
        return rule.earns_its_place(np.minimum(flat, 4 * unchanged), np.min(blurred, axis=0), SHARPER)

    neighbours = sorted((index for index in model.used if index != first), key=lambda index: abs(index - first))
    return any(parallel_map(crosses, neighbours[:2]))


def with_sharpest_trusted(luminance: Luminance, model: ForwardModel) -> ForwardModel:
    """The model with each frame's `agreement` set by its sharpness."""
    luminance = replace(luminance, most_pixels=2 * luminance.most_pixels)  # the best focus shows in the finest detail
    luminance.prepare(np.inf)
    small = overview_burst(luminance, model)[1]

    def sharpness(index: int) -> np.ndarray:
        frame, light = small.frames[index], filled(luminance.overviews[index]) / small.frames[index].gain
        level = smooth(light, FOCUS_WINDOW).clip(0) + model.brightness / 20
        detail = np.log(smooth(_detail(light) / level, FOCUS_WINDOW) + 1e-6 * model.brightness)
        if index == model.reference:
            return detail
        return np.nan_to_num(resample(detail, np.linalg.inv(frame.motion)), nan=detail.min() - 4)

    sharpnesses = dict(zip(model.used, parallel_map(sharpness, model.used), strict=True))
    best = np.max(list(sharpnesses.values()), axis=0)
    frames = {}
    for index, own in sharpnesses.items():
        trust = resample(
            np.exp(5 * (own - best).clip(-4) / SHARPER), small.frames[index].motion, border=cv2.BORDER_REPLICATE
        )
        frames[index] = replace(model.frames[index], agreement=coarse_map(trust, 2).rescaled(1 / luminance.reduction))
    return model.with_frames(frames)


def _directed(light: np.ndarray) -> np.ndarray:
    """`_detail` along the rows, the columns and each diagonal."""
    soft, steps = smooth(light, 1), ((0, 1), (1, 0), (1, 1), (1, -1))
    bends = (np.roll(soft, step, (0, 1)) + np.roll(soft, np.negative(step), (0, 1)) - 2 * soft for step in steps)
    return np.array([smooth(np.square(bend), 2 * FOCUS_WINDOW) * 16 for bend in bends])


def _detail(light: np.ndarray) -> np.ndarray:
    return smooth(np.square(cv2.Laplacian(smooth(light, 1), -1)), FOCUS_WINDOW) * 16
