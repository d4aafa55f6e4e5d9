"""Shot and read noise: first from each frame's finest detail, then from what the fitted model leaves unexplained."""

from dataclasses import replace

import cv2
import numpy as np
from scipy.optimize import nnls

from ..burst import Burst
from ..frame_model import FrameModel
from ..model import ForwardModel
from .evidence import Evidence
from .lamps import separate_lamps
from .nonblind import solve
from ..runtime import parallel_map

BLOCK = 6
LEVEL_BINS = 6
QUIET = 0.25  # the share of blocks taken to hold no texture
QUIET_BIAS = 0.7  # what that quantile of a block's variance is in pure noise
SURVEY_SIDE = 384
HELD_OUT = 0.08
PROBE_ROUNDS = 7
LEAST_NOISE = 1e-3  # of the scene's brightness: the model itself is no more exact


def with_rough_noise(burst: Burst, model: ForwardModel) -> ForwardModel:
    """Noise from the second differences of the flattest blocks."""
    rows, columns = (slice(max(0, (n - SURVEY_SIDE) // 2), min(n, (n + SURVEY_SIDE) // 2)) for n in model.size)
    period = (1, 1) if model.cfa is None else model.cfa.shape
    second = np.array([1, -2, 1], np.float32) / np.float32(np.sqrt(6))

    def estimate(index: int) -> FrameModel:
        light, clipped = model.response.read(burst, index, rows, columns)
        light[clipped | ~model.frames[index].validity(rows, columns)] = np.nan
        planes = [plane[a :: period[0], b :: period[1]] for plane in light for a, b in np.ndindex(*period)]
        levels = np.concatenate([_block_means(plane) for plane in planes])
        squares = np.concatenate([_block_means(cv2.sepFilter2D(plane, -1, second, second) ** 2) for plane in planes])
        known = np.isfinite(squares)
        return _with_curve(model, index, *_binned(levels[known], squares[known] / QUIET_BIAS, QUIET))

    return replace(model, frames=tuple(parallel_map(estimate, range(len(model)))))


def with_residual_noise(burst: Burst, model: ForwardModel, regions: list[tuple[slice, slice]]) -> ForwardModel:
    """Noise from the residuals of a restoration of a few regions.

    Fitted samples miss by too little and held-out ones by too much. For a linear estimate the two factors are
    reciprocal, so the geometric mean is free of both.
    """

    def probe(region: tuple[slice, slice]) -> list[np.ndarray]:
        evidence, rng = Evidence(burst, model, region), np.random.default_rng(0)
        usable, held = [], []
        separate_lamps(burst, evidence)
        for frame in evidence.frames:
            usable.append(frame.precision > 0)
            usable[-1].flat[frame.clipped] = False
            held.append(np.broadcast_to(rng.random(frame.light.shape[1:]) < HELD_OUT, frame.light.shape))
            frame.weight = frame.precision = frame.precision * ~held[-1]
        scene = solve(evidence, PROBE_ROUNDS)
        parts = zip(evidence.frames, evidence.residuals(scene), held, usable, strict=True)
        return [np.array([frame.level[use], residual[use] ** 2, out[use]]) for frame, residual, out, use in parts]

    frames = list(model.frames)
    for index, *parts in zip(model.used, *parallel_map(probe, regions), strict=True):
        levels, squares, held = np.concatenate(parts, axis=1)
        fitted = held == 0
        if min(fitted.sum(), (~fitted).sum()) < 4 * LEVEL_BINS:
            continue
        old = frames[index]
        relative = squares / (old.shot * levels + old.read)
        optimism = np.sqrt(_trimmed_mean(relative[~fitted]) / (_trimmed_mean(relative[fitted]) + 1e-30))
        frames[index] = _with_curve(model, index, *_binned(levels[fitted], squares[fitted] * optimism.clip(1, OPT), None))
    return replace(model, frames=tuple(frames))

OPT = 3
TRIM = 0.99
def _trimmed_mean(squares: np.ndarray) -> float:
    """The mean of squared residuals, with the few gross ones capped."""
    return float(np.minimum(squares, np.quantile(squares, TRIM)).mean())


def _block_means(plane: np.ndarray) -> np.ndarray:
    rows, columns = plane.shape[0] // BLOCK, plane.shape[1] // BLOCK
    return plane[: rows * BLOCK, : columns * BLOCK].reshape(rows, BLOCK, columns, BLOCK).mean(axis=(1, 3)).ravel()


def _binned(levels: np.ndarray, squares: np.ndarray, quantile: float | None) -> tuple[np.ndarray, np.ndarray]:
    """The mean level and the variance in each of a few equally full ranges of level."""
    if not len(levels):
        return np.zeros(1), np.zeros(1)
    bins = np.array_split(np.argsort(levels), min(LEVEL_BINS, len(levels)))
    variances = [_trimmed_mean(squares[each]) if quantile is None else np.quantile(squares[each], quantile) for each in bins]
    return np.array([levels[each].mean() for each in bins], float).clip(0), np.array(variances, float)


def _with_curve(model: ForwardModel, index: int, levels: np.ndarray, variances: np.ndarray) -> FrameModel:
    """The frame with the line variance = shot · level + read that has the least relative error."""
    least = (LEAST_NOISE * model.brightness) ** 2
    variances = np.maximum(variances, least)
    terms = np.stack([levels / model.brightness, np.ones_like(levels)], axis=1) * variances.mean() / variances[:, None]
    shot, read = nnls(terms, np.ones(len(levels)))[0] * variances.mean() / [model.brightness, 1]
    read = max(read, least, 0.1 * variances.min())
    noise = np.sqrt(np.median((shot * levels + read) * model.response.slope(levels) ** 2))
    return replace(model.frames[index], shot=float(shot), read=float(read), noise=float(noise))
