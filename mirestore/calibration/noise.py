"""Shot and read noise: first from each frame's finest detail, then from what the fitted model leaves unexplained.

Texture, and any error of the model, passes for noise in both. Each grows with the local detail, so the noise is what
remains when the variance is followed down to no detail at all.
"""

from dataclasses import replace

import cv2
import numpy as np
from scipy.optimize import nnls

from .._runtime.threads import parallel_map
from ..burst import Burst
from ..model.forward import ForwardModel
from ..model.frame import FrameModel
from ..operators.filters import block_means
from ..solvers.nonblind.aliasing import may_alias
from ..solvers.nonblind.trust import low_misfit
from .validation import HELD_BLOCK, Patch

LEVEL_BINS = 5
DETAIL_BINS = (0.2, 0.45, 0.7)  # upper quantiles; the rest is edges, which say nothing of noise
SURVEY_SIDE = 320
MOST_OPTIMISM = 3.0  # beyond it, held-out samples miss for want of neighbours and not for noise
USUAL, CAPPED_MEAN = 0.9, 0.834  # the quantile at which squared residuals are capped, and the bias that leaves
LEAST_NOISE = 1e-3  # of the scene's brightness: the model itself is no more exact


def with_rough_noise(burst: Burst, model: ForwardModel) -> ForwardModel:
    """Noise from each frame's second differences, around its middle."""
    rows, columns = (slice(max(0, (n - SURVEY_SIDE) // 2), min(n, (n + SURVEY_SIDE) // 2)) for n in model.size)
    period = (1, 1) if model.cfa is None else model.cfa.shape
    second, first = np.float32([[1, -2, 1], [1, 0, -1]] / np.sqrt([[6], [2]]))

    def estimate(index: int) -> FrameModel:
        light, clipped = model.response.read(burst, index, rows, columns)
        light[clipped | ~model.frames[index].unmasked(rows, columns) | model.covered(rows, columns)] = np.nan
        planes = np.hstack(
            [
                plane[a :: period[0], b :: period[1]][: len(plane) // period[0]]
                for plane in light
                for a, b in np.ndindex(*period)
            ]
        )
        fine, middling = (cv2.sepFilter2D(planes, -1, taps, taps) ** 2 for taps in (second, first))
        columns_ = np.array(
            [
                cv2.blur(np.nan_to_num(each), (7, 7))[::3, ::3]
                for each in (planes, middling, np.float32(np.isnan(middling)))
            ]
        )
        known = (columns_[2] < 1e-3) & np.isfinite(fine[::3, ::3])
        return _with_law(model, index, columns_[0][known], columns_[1][known], fine[::3, ::3][known], noisy_detail=True)

    # A frame that is merely smooth seems clean. None starts cleaner than the usual one, or x would copy it.
    frames = dict(zip(model.used, parallel_map(estimate, model.used), strict=True))
    usual = _usual(list(frames.values()))
    return model.with_frames(
        {index: _as_noisy(each, usual) if each.noise < usual.noise else each for index, each in frames.items()}
    )


def with_residual_noise(model: ForwardModel, patches: list[Patch]) -> ForwardModel:
    """Noise from the residuals of a restoration of a few regions.

    Fitted samples miss by too little and held-out ones by too much. For a linear estimate the two factors are
    reciprocal, so the geometric mean is free of both.
    """
    frames, unseen = {}, []
    for index, *parts in zip(model.used, *(patch.misses for patch in patches), strict=True):
        chosen = [
            np.array([part.level, part.residual**2, part.held, part.activity, part.deviation**2])[
                :, part.usable & (part.trust > NOISE_TRUST * model.has_moving_scene)
            ]
            for part in parts
        ]
        levels, squares, held, activity, assumed = np.concatenate(chosen, axis=1)
        fitted = held == 0
        if min(fitted.sum(), (~fitted).sum()) < 8 * LEVEL_BINS:
            unseen.append(index)
            continue
        quiet = activity / assumed <= np.quantile(activity / assumed, DETAIL_BINS[-1])
        relative = squares / assumed
        optimism = np.sqrt(_trimmed_mean(relative[~fitted]) / (_trimmed_mean(relative[fitted]) + 1e-30))
        frames[index] = _with_law(
            model, index, levels[fitted], 0 * activity[fitted], squares[fitted] * optimism.clip(1, MOST_OPTIMISM)
        )
    # The rough estimate may be far lower, and would let a frame that no patch saw outweigh all others.
    if frames:
        usual = _usual(list(frames.values()))
        frames |= {index: _as_noisy(model.frames[index], usual) for index in unseen}
    return model.with_frames(frames)


NOISE_TRUST = 0.3
ORDINARY_ERROR = 0.028  # of the brightness, at that brightness


def plausible(model: ForwardModel, rough: FrameModel) -> float:
    """The most by which a frame's errors at low frequencies may exceed its `rough` noise and still count as noise.

    Compression, demosaicking and the model's own flaws leave errors of about a percent in any real frame. More than
    that is disagreement, even if it covers the whole picture.
    """
    return PLAUSIBLE + (ORDINARY_ERROR * model.brightness) ** 2 / typical_variance(model, rough)


def typical_variance(model: ForwardModel, frame: FrameModel) -> float:
    return frame.shot * model.brightness * frame.gain + frame.read


def scaled(frame: FrameModel, factor: float) -> FrameModel:
    return replace(
        frame, shot=float(frame.shot * factor), read=float(frame.read * factor), noise=float(frame.noise * factor**0.5)
    )


PLAUSIBLE = 1.3


def false_detail(model: ForwardModel, patches: list[Patch]) -> float:
    """The held-out misfit beyond the noise, for each unit of finest detail, in the detailed blocks that fit best.

    What even those miss is no fault of one frame or place, and so cannot be left to trust.
    """
    blocks = [np.zeros((4, 0))]
    for index, *parts in zip(model.used, *(patch.misses for patch in patches), strict=True):
        frame = model.frames[index]
        for part in (
            parts
            if (model.scale > 1 or model.cfa is not None or may_alias(model, index)) and len(model.used) > 1
            else []
        ):
            columns = part.residual**2, part.detail, frame.shot * part.level + frame.read, 1
            blocks.append(
                np.array(
                    [
                        block_means(np.float32(each * (part.usable & part.held)).mean(axis=0), HELD_BLOCK).ravel()
                        for each in columns
                    ]
                )
            )
    squares, detail, noise, share = np.concatenate(blocks, axis=1)
    seen = share > 0.3
    if not seen.any():
        return 0.0
    squares, detail, noise = squares[seen], detail[seen], noise[seen]
    detailed = detail / noise >= np.quantile(detail / noise, 0.6)
    best = np.quantile(((squares - 1.5 * noise) / np.maximum(detail, noise))[detailed], ALIASING_QUANTILE)
    return max(0.0, float(best))


ALIASING_QUANTILE = 0.15


def coherence(model: ForwardModel, patches: list[Patch]) -> float:
    """The usual misfit at low frequencies in the flatter parts, over what the model's white noise would leave.

    Demosaicking and compression make neighbouring errors alike. Such noise is no sign that a frame disagrees.
    """
    misfits, activities = [np.ones(1)], [np.zeros(1)]
    for index, *parts in zip(model.used, *(patch.misses for patch in patches), strict=True):
        frame = model.frames[index]
        for part in parts:
            variance = (frame.shot * part.level + frame.read).astype(np.float32)
            usable = cv2.erode(part.usable.all(axis=0).astype(np.uint8), np.ones((5, 5)))[::2, ::2] > 0
            misfits.append(low_misfit(part.residual * part.usable / np.sqrt(variance))[usable])
            activities.append((part.activity / variance).mean(axis=0)[::2, ::2][usable])
    misfit, activity = np.concatenate(misfits), np.concatenate(activities)
    return max(1.0, COHERENCE_BIAS * float(np.median(misfit[activity <= np.quantile(activity, COHERENCE_QUANTILE if model.has_moving_scene else STATIC_QUANTILE)])))


COHERENCE_BIAS, COHERENCE_QUANTILE, STATIC_QUANTILE = 1.3, 0.3, 1.0


def _usual(frames: list[FrameModel]) -> FrameModel:
    return sorted(frames, key=lambda frame: frame.noise)[(len(frames) - 1) // 2]


def _as_noisy(frame: FrameModel, other: FrameModel) -> FrameModel:
    return replace(frame, shot=other.shot, read=other.read, noise=other.noise)


def _trimmed_mean(squares: np.ndarray) -> float:
    """The mean of squared residuals, with the few gross ones capped."""
    if not len(squares):
        return 0.0
    rank = int(USUAL * (len(squares) - 1))
    return float(np.minimum(squares, np.partition(squares, rank)[rank]).mean()) / CAPPED_MEAN


def _with_law(
    model: ForwardModel,
    index: int,
    levels: np.ndarray,
    details: np.ndarray,
    squares: np.ndarray,
    noisy_detail: bool = False,
) -> FrameModel:
    """The frame with the shot and read noise of the law squares = shot · level + read + slope · detail."""
    least = (LEAST_NOISE * model.brightness) ** 2
    tops = DETAIL_BINS if noisy_detail else [1]
    bins = [
        part
        for members in np.array_split(np.argsort(levels), LEVEL_BINS)
        for part in np.split(members[np.argsort(details[members])], np.multiply(tops, len(members)).astype(int))[:-1]
        if len(part)
    ]
    if not bins:
        return replace(model.frames[index], shot=0.0, read=least, noise=float(np.sqrt(least)))
    levels, details, variances = np.transpose(
        [(max(levels[each].mean(), 0), details[each].mean(), max(_trimmed_mean(squares[each]), least)) for each in bins]
    )
    terms = np.transpose(
        [levels / model.brightness, np.ones_like(levels), details / (details.mean() + 1e-30) * (len(model.used) == 1)]
    )
    shot, read, slope = nnls(terms * variances.mean() / variances[:, None], np.ones(len(levels)))[0] * variances.mean()
    # A measure of detail holds the noise too.
    kept = 1 - min(slope / (details.mean() + 1e-30), 0.5) * noisy_detail
    shot, read = shot / model.brightness / kept, max(read / kept, least, READ_FLOOR * variances.min())
    noise = np.sqrt(np.median((shot * levels + read) * model.response.slope(levels) ** 2))
    return replace(model.frames[index], shot=float(shot), read=float(read), noise=float(noise))


READ_FLOOR = 0.1
