"""Noise is what aligned frames do not share. Its level, spectrum and colours are read from their differences."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from ..._runtime.threads import parallel_map
from ...burst import Burst
from ...model.forward import ForwardModel
from ...model.noise import NoiseProfile
from ...motion.luminance import Luminance
from ...motion.squares import SIDE, Squares, colour_sites
from ...motion.texture import varied_squares
from ..evidence import belief
from .correlation import PURE, Whitened, correlation_of, whitened
from .differences import CELL, Difference, measured_frames, of_lone_frame, of_pairs, of_restoration
from .law import Law, fitted_law, knots

SQUARE_PAIRS = 64  # over all pairs, which bounds the time
RESTORED_SIDE, RESTORED_SQUARES = 40, 6  # fewer and smaller, as each is restored
GROWTH_PRIOR = 10.0  # the weight that holds the growth at 0
CLEAR_DETAIL = 4.0  # noise variances; fainter detail cannot show how it aliases
LEAST_NOISE = 1e-3  # of the scene's brightness: the model itself is no more exact
FRAME_SCATTER = 0.3  # of the log of a frame's variance; frames that seem to differ by less are alike


class Measurement(NamedTuple):
    """The model with its noise, and what else the noise shows."""

    model: ForwardModel
    growth: float = 0.0  # the power of the frames' values with which the variance grows: 1 for photons in linear light
    purity: float = 1.0  # the share of the differences that is like noise


def noise_of_pairs(luminance: Luminance, model: ForwardModel, roughly: bool = False) -> Measurement:
    """Each frame's `shot`, `read` and `noise`, the `noise_profile` and `aliasing`."""
    stride, count = colour_sites(model.cfa)[0], len(measured_frames(model))
    side = max(CELL, min(SIDE, min(model.size) // stride // CELL * CELL))
    margin = model.reach / model.scale / stride  # which the kernels need around each square
    budget = SQUARE_PAIRS / (2 if roughly and model.scale == 1 else 1)  # enlarging takes no later measure of pairs
    most = max(RESTORED_SQUARES, int(budget / max(count, 4) / (1 + (margin / SIDE) ** 2)))
    corners = varied_squares(luminance, model, side * stride, most)
    squares = Squares(luminance.burst, model, corners, side)
    return _measured(luminance.burst, model, of_pairs(squares) if count > 1 else of_lone_frame(squares, roughly))


def noise_of_residuals(luminance: Luminance, model: ForwardModel) -> Measurement:
    """The same for a model that enlarges, in which the aliasing that a pair takes for noise is signal."""
    side = min(RESTORED_SIDE, min(model.size) // CELL * CELL)
    corners = varied_squares(luminance, model, side, RESTORED_SQUARES)
    return _measured(luminance.burst, model, of_restoration(luminance.burst, model, corners, side))


def _measured(burst: Burst, model: ForwardModel, differences: list[Difference]) -> Measurement:
    differences = [each for each in differences if each.known.any()]
    least = (LEAST_NOISE * model.brightness) ** 2
    if not differences:
        return Measurement(_with_lines(model, np.array([0, least]), {}, np.array([model.brightness])))

    channels, response = list(zip(*(each.cells for each in differences), strict=True)), model.response
    levels = knots([cells for channel in channels for cells in channel])
    light = response.to_light(levels)
    stretch = response.slope(light) ** 2
    usual = np.transpose([light.clip(0) * stretch, stretch])
    # A channel that is rounded to one value throughout is not exact.
    rounding = 1 / (12 * 255**2) if burst.stored_type == np.uint8 else 0
    laws = [fitted_law(list(channel), levels, usual, np.maximum(least * stretch, rounding)) for channel in channels]
    whites = parallel_map(lambda each: whitened(each, laws), differences)
    purity, correlation = float(np.mean([each.purity for each in whites])), np.ones((1, 1, 1))
    if len(model.used) > 1:
        phases = np.mean([each.phases for each in differences], axis=0)
        correlation = correlation_of(whites, phases, belief(purity, PURE))
    variance = float(correlation[:, *np.array(correlation.shape[1:]) // 2].mean())

    curves = np.array([variance * law.variances / stretch for law in laws])
    terms = np.transpose([light.clip(0) / model.brightness, np.ones(len(light))]) / curves.mean(axis=0)[:, None]
    line = nnls(terms * curves.mean(), np.ones(len(light)))[0] * curves.mean() / [model.brightness, 1]
    line[1] = max(line[1], least, curves.min() / 10)
    # A sensor's noise is white until its colours are interpolated.
    correlation = correlation / variance if model.cfa is None else np.ones((1, 1, 1))
    profile = NoiseProfile(light, curves / (line[0] * light.clip(0) + line[1]), correlation)
    seen = response.to_light(np.concatenate([each.cells[0].levels[0, ::7] for each in differences]))
    model = replace(model, noise_profile=profile, aliasing=_aliasing(model, differences, laws, variance))
    model = _with_lines(model, line, _frame_factors(differences, whites), seen)
    return Measurement(model, _growth(laws, response.black, response.white) * (purity > PURE), purity)


def _aliasing(model: ForwardModel, differences: list[Difference], laws: list[Law], variance: float) -> float:
    """The usual misfit beyond the noise for each unit of finest detail, where there is the most of that."""
    columns = []
    with_still_frame = [each for each in differences if model.still_frame in each.frames and len(each.frames) == 2]
    for each in with_still_frame or differences:
        noise = variance * np.mean([law.of(cells) for law, cells in zip(laws, each.cells, strict=True)], axis=0)
        columns.append([np.mean([cells.squares for cells in each.cells], axis=0), each.detail, noise])
    squares, detail, noise = np.concatenate(columns, axis=1)
    detailed = detail / noise >= np.quantile(detail / noise, 0.85)
    ratios = ((squares - noise) / np.maximum(detail, noise))[detailed]
    clear = np.median((detail / noise)[detailed])
    return max(0.0, float(np.median(ratios))) * float(clear**2 / (clear**2 + CLEAR_DETAIL**2))


def _frame_factors(differences: list[Difference], whites: list[Whitened]) -> dict[int, float]:
    """Each measured frame's variance over the usual one. What only one of its pairs shows is its partner's."""
    estimates: dict[int, list[float]] = {}
    usual = np.median([each.energy for each in whites])
    for difference, each in zip(differences, whites, strict=True):
        # The law rests on the calmest cells. A frame that seems far cleaner only fits better than the usual one.
        own = max(0.5, 1 + len(difference.frames) * (each.energy / usual - 1))
        for index in difference.frames:
            estimates.setdefault(index, []).append(np.log(own))
    logs = {index: min(each, key=abs) for index, each in estimates.items()}
    return {index: float(np.exp(each**3 / (each**2 + FRAME_SCATTER**2))) for index, each in logs.items()}


def _with_lines(model: ForwardModel, line: np.ndarray, factors: dict[int, float], levels: np.ndarray) -> ForwardModel:
    frames, levels = {}, levels.clip(0)
    for index in model.used:
        frame, (shot, read) = model.frames[index], line * factors.get(index, 1.0)
        light = (levels * frame.gain + frame.offset).clip(0)
        variances = (shot * light + read) * model.noise_profile.factor(light) * model.response.slope(light) ** 2
        frames[index] = replace(frame, shot=shot, read=read, noise=np.sqrt(np.median(variances)))
    return model.with_frames(frames)


def _growth(laws: list[Law], black: float, white: float) -> float:
    """The slope of the log variance against the log value. It leans to 0 where the frames tell little."""
    weights, logs = np.array([law.support for law in laws]) + 1e-9, np.log([law.variances for law in laws])
    levels = np.log(((laws[0].levels - black) / (white - black)).clip(0.01))
    levels, logs = (each - np.average(each + 0 * weights, 1, weights, keepdims=True) for each in (levels, logs))
    return float(np.sum(weights * levels * logs) / (np.sum(weights * levels**2) + GROWTH_PRIOR))
