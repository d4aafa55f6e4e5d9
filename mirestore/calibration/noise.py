"""Shot and read noise: first from each frame's finest detail, then from what the fitted model leaves unexplained."""

from dataclasses import replace

import cv2
import numpy as np
from scipy.optimize import nnls

from .._runtime.threads import parallel_map
from ..burst import Burst
from ..model.forward import ForwardModel
from ..model.frame import FrameModel
from ..solvers.nonblind.aliasing import may_alias
from .validation import Misses, Probe

BLOCK = 6
LEVEL_BINS = 6
QUIET, QUIET_BIAS = 0.25, 0.7  # the share of blocks taken to hold no texture, and that quantile in pure noise
SURVEY_SIDE = 384
MOST_OPTIMISM = 3.0  # beyond it, held-out samples miss for want of neighbours and not for noise
USUAL, CAPPED_MEAN = 0.9, 0.834  # the quantile at which squared residuals are capped, and the bias that leaves
LEAST_NOISE = 1e-3  # of the scene's brightness: the model itself is no more exact
MUCH_DETAIL, GROSS_RATIO = 3.0, 8.0  # in noise variances; the cap on one sample's misfit for each unit of detail
ALIASING_MARGIN = 3.0  # the noise estimate has taken up most of the aliasing, whose errors also do more harm
MOST_ALIASING, MOST_SHAKEN_ALIASING = 1.0, 0.6  # behind a shake, the rest of the misfit is the kernels'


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

    # A frame that is merely smooth seems clean. None starts cleaner than the usual one, or the probes would copy it.
    frames = parallel_map(estimate, range(len(model)))
    usual = _usual([frames[index] for index in model.used])
    return replace(model, frames=tuple(_as_noisy(each, usual) if each.noise < usual.noise else each for each in frames))


def with_residual_noise(model: ForwardModel, probes: list[Probe]) -> ForwardModel:
    """Noise from the residuals of a restoration of a few regions.

    Fitted samples miss by too little and held-out ones by too much. For a linear estimate the two factors are
    reciprocal, so the geometric mean is free of both.
    """
    frames, unseen = list(model.frames), []
    for index, *parts in zip(model.used, *(probe.misses for probe in probes), strict=True):
        columns = ([part.level, part.residual**2, part.held, part.detail] for part in parts)
        chosen = [np.array(each)[:, part.usable] for each, part in zip(columns, parts, strict=True)]
        levels, squares, held, detail = np.concatenate(chosen, axis=1)
        noise = frames[index].shot * levels + frames[index].read
        squares *= noise / (noise + held * model.aliasing * (detail - noise).clip(0))  # no other frame aliases alike
        fitted = held == 0
        if min(fitted.sum(), (~fitted).sum()) < 4 * LEVEL_BINS:
            unseen.append(index)
            continue
        relative = squares / noise
        optimism = np.sqrt(_trimmed_mean(relative[~fitted]) / (_trimmed_mean(relative[fitted]) + 1e-30))
        squares = squares[fitted] * optimism.clip(1, MOST_OPTIMISM)
        frames[index] = _with_curve(model, index, *_binned(levels[fitted], squares, None))
    # The rough estimate is far lower, and would let a frame that no probe saw outweigh all others.
    if seen := [frames[index] for index in model.used if index not in unseen]:
        for index in unseen:
            frames[index] = _as_noisy(frames[index], _usual(seen))
    return replace(model, frames=tuple(frames))


def residual_aliasing(model: ForwardModel, probes: list[Probe]) -> float:
    """The misfit beyond the noise for each unit of finest detail, among the samples that have much of it."""
    ratios = [np.zeros(0)]
    for index, *parts in zip(model.used, *(probe.misses for probe in probes), strict=True):
        frame = model.frames[index]
        for part in parts if may_alias(model, index) else []:
            noise = frame.shot * part.level + frame.read
            detailed = part.usable & (part.detail > MUCH_DETAIL * noise)
            ratios.append((part.residual**2 - noise)[detailed] / (part.detail - noise)[detailed])
    usual = np.concatenate(ratios).clip(None, GROSS_RATIO).sum() / max(1, sum(map(len, ratios)))
    return float(np.clip(ALIASING_MARGIN * usual, 0, MOST_SHAKEN_ALIASING if model.reach else MOST_ALIASING))


def coherence(probes: list[Probe]) -> float:
    """How much more the residual's mean over channels and 2×2 pixels varies than white noise would; at least 1.

    Demosaicking and compression make neighbouring errors alike, and so does a flaw in the model. Such noise looks
    like detail, and takes a stronger prior.
    """

    def of(misses: Misses) -> float:
        relative = np.where(misses.usable, misses.residual / misses.deviation, 0).clip(-5, 5)
        grey = relative.sum(axis=0)
        pooled = grey[1:, 1:] + grey[:-1, 1:] + grey[1:, :-1] + grey[:-1, :-1]
        return np.sum(pooled**2) / (4 * np.sum(relative**2) + 1e-30)

    return max(1.0, float(np.median([of(misses) for probe in probes for misses in probe.misses])))


def explained_detail(probes: list[Probe]) -> float:
    """The frames' finest detail over its misfit, on held-out samples. True aliasing can be predicted."""
    parts = [(misses, misses.usable & misses.held) for probe in probes for misses in probe.misses]
    detail, misfit = np.sum([(each.detail[at].sum(), np.sum(each.residual[at] ** 2)) for each, at in parts], axis=0)
    return float(detail / (misfit + 1e-30))


def _usual(frames: list[FrameModel]) -> FrameModel:
    return sorted(frames, key=lambda frame: frame.noise)[(len(frames) - 1) // 2]


def _as_noisy(frame: FrameModel, other: FrameModel) -> FrameModel:
    return replace(frame, shot=other.shot, read=other.read, noise=other.noise)


def _trimmed_mean(squares: np.ndarray) -> float:
    """The mean of squared residuals, with the few gross ones capped."""
    return float(np.minimum(squares, np.quantile(squares, USUAL)).mean()) / CAPPED_MEAN


def _block_means(plane: np.ndarray) -> np.ndarray:
    rows, columns = plane.shape[0] // BLOCK, plane.shape[1] // BLOCK
    return plane[: rows * BLOCK, : columns * BLOCK].reshape(rows, BLOCK, columns, BLOCK).mean(axis=(1, 3)).ravel()


def _binned(levels: np.ndarray, squares: np.ndarray, quantile: float | None) -> tuple[np.ndarray, np.ndarray]:
    """The mean level and the variance in each of a few equally full ranges of level."""
    if not len(levels):
        return np.zeros(1), np.zeros(1)
    bins = np.array_split(np.argsort(levels), min(LEVEL_BINS, len(levels)))
    variances = [
        _trimmed_mean(squares[each]) if quantile is None else np.quantile(squares[each], quantile) for each in bins
    ]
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
