"""The tone curve that a bracket reveals: that under which each frame's light is one multiple of the next one's.

The log of the light is linear in the curve's knots and in the logs of the gains (Debevec and Malik, 1997). Any power
of a solution is one too, so the curve is held to sRGB's overall slope.
"""

from dataclasses import replace

import cv2
import numpy as np

from ...model.forward import ForwardModel
from ...model.response import Response, linear_to_srgb, srgb_to_linear
from ...motion.luminance import Luminance
from ...motion.registration import FINEST_SIDE, resample
from ...motion.start import exposure_partners
from ..evidence import belief, held_out_gain

LEAST_RATIO = 1.3  # between the brightest exposure and the darkest
KNOTS = np.linspace(0, 1, 13) ** 1.5  # values; they are closer in the toe
ERROR = 0.005  # of a value, once its noise is averaged out
CURVE_GAIN = 0.015  # at which half of a curve is taken; small, as the misfit of most values is their noise
RIGIDITY = 3.0  # equal steps of exposure leave a ripple of their period free, so the curve has to be stiff
DARKEST, BRIGHTEST = 0.02, 0.97  # values beyond these are mostly rounding and clipping


def bracket_response(luminance: Luminance, model: ForwardModel) -> Response:
    """The model's response, with a tone curve as far as its exposures differ and one earns its place."""
    gains, response = model.gain[model.used], model.response
    if gains.max() < LEAST_RATIO * gains.min() or response.encoding != "srgb" or model.reference is None:
        return response
    partners = exposure_partners(luminance, model.used, model.reference)
    pairs = [_flat_values(luminance, model, *pair) for pair in partners.items()]
    ours, theirs = np.concatenate(pairs, axis=1)
    which = np.repeat(np.eye(len(pairs)), [pair.shape[1] for pair in pairs], axis=0)
    if len(which) < 20 * len(KNOTS):
        return response
    # Errors count in the frames' own values, in which noise is about even.
    weights = 1 / np.hypot(*(_log_light(each + ERROR) - _log_light(each) for each in (ours, theirs)))
    terms = np.hstack([_hats(ours) - _hats(theirs), which]) * weights[:, None]
    targets, held = (_log_light(theirs) - _log_light(ours)) * weights, np.arange(len(which)) // 64 % 2 == 1
    bends = np.diff(np.eye(len(KNOTS), terms.shape[1]), 2, axis=0)
    level, slope = (
        np.pad(row, (0, len(pairs))) for row in (_hats(np.ones(1))[0], np.diff(_hats(np.r_[0.3, 0.9]), axis=0)[0])
    )

    def solved(rigidity: float, chosen: np.ndarray) -> np.ndarray:
        rules, robust = np.vstack([rigidity * bends, 1e5 * level, 1e5 * slope]), 1.0 * chosen
        for _ in range(4):
            weighted = terms.T * robust / robust.sum()
            solution = np.linalg.lstsq(weighted @ terms + rules.T @ rules, weighted @ targets, 1e-16)[0]
            robust = chosen / (1 + (targets - terms @ solution) ** 2)
        return solution

    def misfits(solution: np.ndarray) -> np.ndarray:
        """In the frames' values, so that no curve wins merely by shrinking the noise."""
        values = np.array([ours + ERROR, theirs + ERROR, ours, theirs])
        logs = _log_light(values) + np.interp(values, KNOTS, solution[: len(KNOTS)])
        steps = logs[:2] - logs[2:]
        return 1 + ((targets - terms @ solution) / weights / np.hypot(*steps))[held] ** 2

    if not (share := belief(held_out_gain(*(misfits(solved(each, ~held)) for each in (1e5, RIGIDITY))), CURVE_GAIN)):
        return response
    values = np.linspace(0, 1, 1025)
    light = srgb_to_linear(values) * np.exp(share * _hats(values) @ solved(RIGIDITY, held | True)[: len(KNOTS)])
    return with_curve(response, values, np.maximum.accumulate(light / light.max()) * 0.999999 + 1e-6 * values)


def with_curve(response: Response, values: np.ndarray, light: np.ndarray) -> Response:
    """The response under which these values stand for this light, both rising from 0 to 1."""
    curve = np.interp(np.linspace(0, 1, 65), linear_to_srgb(light), values)
    return replace(response, encoding="srgb", curve=(0.0, *curve[1:-1].tolist(), 1.0))


def _flat_values(luminance: Luminance, model: ForwardModel, index: int, partner: int) -> np.ndarray:
    """The (2, n) values of two frames in the flatter places, where neither blur nor misalignment matters."""
    stride, response = max(1, 2 * min(model.size) // FINEST_SIDE), model.response
    # Noise in the values would flatten the curve, so enough of them are averaged to leave little.
    noise = (
        np.median(model.noise[model.used]) * model.noise_profile.passed(2) ** 0.5 / (response.white - response.black)
    )
    side = 2 * min(7, int(noise / ERROR / 2) + 1) + 1
    lines, grid, window = slice(None, None, stride), np.diag([stride, stride, 1]), np.ones((3, 3), np.uint8)
    ours, theirs = (
        cv2.blur(luminance.burst.samples(each, lines, lines) - np.float32(response.black), (side, side))
        / np.float32(response.white - response.black)
        for each in (index, partner)
    )
    motion = np.linalg.inv(model.frames[partner].motion @ grid) @ model.frames[index].motion @ grid
    theirs = resample(theirs, motion, border=cv2.BORDER_REPLICATE)
    values = np.array([ours, theirs]).reshape(2, -1)
    ranges = np.sum([cv2.morphologyEx(each, cv2.MORPH_GRADIENT, window).ravel() for each in (ours, theirs)], axis=0)
    usable = ((values > DARKEST) & (values < BRIGHTEST)).all(axis=0)
    flat = usable & (ranges <= np.median(ranges[usable])) if usable.any() else usable
    return values[:, flat][:, :: 1 + flat.sum() // 4000].astype(float)


def _log_light(values: np.ndarray) -> np.ndarray:
    return np.log(srgb_to_linear(values))


def _hats(values: np.ndarray) -> np.ndarray:
    """The (values, knots) shares of linear interpolation."""
    return np.transpose([np.interp(values, KNOTS, knot) for knot in np.eye(len(KNOTS))])
