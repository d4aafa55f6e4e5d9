"""Saturated highlights: points far brighter than white, whose streaks would ring if they were restored with the rest.

They are found first, as a layer of their own, by Richardson-Lucy steps, which can grow a point a hundredfold and
keep it compact. The scene behind them is then restored from the frames less the layer's streaks.
"""

from functools import reduce

import numpy as np
from scipy import ndimage

from ..._runtime.threads import stop_if_abandoned
from ...burst import Burst
from ...motion.glare import highlight_pixels
from ...operators.filters import dilated, smooth
from .data_term import DataTerm

SHORTEST_EXTENT = 1.2  # output pixels; shorter shakes leave no streaks
LIKELY = 0.15  # share of a point's light that has to fall on clipped streaks, over all frames
WIDE = 0.9  # and the share, of the light around it too, from which it is part of an area
ITERATIONS = 24  # with this momentum; twice as many gain nothing
MOMENTUM = 0.8
FIRST_LOOK, PROMISING = 7, 2.0  # a highlight is this many times the clipping level after so many steps; a glint is not
BRIGHT = 3.0  # times the clipping level; dimmer light is restored well enough with the scene
STREAK_ERROR = 0.6  # a streak is known to this share of its light


def separate_highlights(burst: Burst, data: DataTerm) -> np.ndarray | None:
    """Take the highlights' streaks out of the data, and return their light over its scene, if there are any."""
    model, imaging = data.model, data.imaging
    extent = model.scale * model.usual_extent
    if extent < SHORTEST_EXTENT or not any(len(each.clipped) for each in data.samples):
        return None
    ceiling = model.response.ceiling_light
    corner = np.array([part.start for part in imaging.region]) - imaging.margin
    highlights = np.zeros(imaging.shape, np.float32)
    for box in _suspects(data):
        rows, columns = (slice(part.start + at, part.stop + at) for part, at in zip(box, corner, strict=True))
        light = _richardson_lucy(DataTerm(burst, model, (rows, columns), data.grey), ceiling)
        highlights[:, *box] = light * (light.mean(axis=0) > BRIGHT * ceiling)
    if not highlights.any():
        return None
    for at, streak in enumerate(imaging(highlights)):
        light, _, precision, _ = data.samples[at]
        light -= streak
        inflation = 1 + precision * (STREAK_ERROR * smooth(np.abs(streak).mean(axis=0), 1.0)) ** 2
        precision /= inflation
        data.weights[at] /= inflation
    return highlights


def _suspects(data: DataTerm) -> list[tuple[slice, slice]]:
    """Boxes of the scene, each holding some points that may be highlights and their streaks."""
    model, imaging = data.model, data.imaging

    def share_on(marks: list[np.ndarray], sigma: float) -> np.ndarray:
        """How much of each point's light falls on marked samples, over all frames."""
        samples = [mark[None] / np.float32(view.sensor.gain) for mark, view in zip(marks, imaging.views, strict=True)]
        return smooth(imaging.adjoint(samples).sum(axis=0), sigma) * model.scale**2 / len(marks)

    lights, side = [reduce(np.add, each.light) for each in data.samples], np.sqrt(np.prod(model.size))
    clipped = [np.zeros(light.shape, bool) for light in lights]
    for mask, each in zip(clipped, data.samples, strict=True):
        mask.flat[each.clipped % mask.size] = True
    marks = [highlight_pixels(light, mask, side) for light, mask in zip(lights, clipped, strict=True)]
    if not any(mark.any() for mark in marks) or not (suspect := share_on(marks, model.scale / 2) > LIKELY).any():
        return []
    pieces = ndimage.label(dilated(suspect, int(model.reach) + 2))[0]
    # A window or a white petal is no point. It is clipped in every frame over an area, and has no streaks of its own.
    wide = set(pieces[share_on(clipped, 1) > WIDE].tolist())
    return [box for label, box in enumerate(ndimage.find_objects(pieces), 1) if label not in wide]


def _richardson_lucy(data: DataTerm, ceiling: float) -> np.ndarray:
    """The light over the data's region. A clipped sample only ever asks for more."""
    imaging, floor = data.imaging, 0.02 * data.model.brightness
    seen = [np.broadcast_to(each.precision > 0, each.light.shape).astype(np.float32) for each in data.samples]
    exposure = imaging.adjoint(seen).clip(0)
    exposure += 0.02 * exposure.max() + 1e-9

    def ratios(at: int, predicted: np.ndarray) -> np.ndarray:
        # Interpolation makes light negative beside a bright point; asking for much more there would run away.
        expected = np.abs(predicted) + floor
        return seen[at] * data.residual(at, predicted) / expected

    level = max(0, np.mean([each.light.mean() for each in data.samples]))
    scene = ahead = np.full(imaging.shape, level + floor, np.float32)
    for iteration in range(ITERATIONS):
        stop_if_abandoned()
        if iteration == FIRST_LOOK and scene.mean(axis=0).max() < PROMISING * ceiling:
            break
        better = (ahead * (1 + imaging.there_and_back(ahead, ratios) / exposure).clip(0.25, 4)).clip(0.01 * floor)
        scene, ahead = better, better * (better / scene).clip(0.5, 2) ** MOMENTUM
    return scene[:, imaging.margin : -imaging.margin, imaging.margin : -imaging.margin]
