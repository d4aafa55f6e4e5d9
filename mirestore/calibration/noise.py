"""Shot and read noise: first from each frame's finest detail, then from what the fitted model leaves unexplained."""

from dataclasses import replace

import cv2
import numpy as np
from scipy.optimize import nnls

from .._runtime.threads import parallel_map
from ..burst import Burst
from ..model.forward import ForwardModel
from ..model.frame import TRUSTED, FrameModel
from ..solvers.nonblind.trust import low_misfit
from .validation import Misses, Patch

LEVEL_BINS = 5
SURVEY_SIDE = 320
TEXTURE_RATIO = 3.0  # of the energy at half the sampling limit to that near it, in the sharpest photographs
LEAST_NOISE = 1e-3  # of the scene's brightness: the model itself is no more exact
ORDINARY_ERROR = 0.028  # of the brightness, at that brightness: about two levels of 8-bit sRGB


def with_rough_noise(burst: Burst, model: ForwardModel) -> ForwardModel:
    """Noise from each frame's second differences, in the flatter parts around its middle."""
    rows, columns = (slice(max(0, (n - SURVEY_SIDE) // 2), min(n, (n + SURVEY_SIDE) // 2)) for n in model.size)
    down, across = (1, 1) if model.cfa is None else model.cfa.shape
    second, first = (np.array([[1, -2, 1], [1, 0, -1]]) / np.sqrt([[6], [2]])).astype(np.float32)

    def estimate(index: int) -> FrameModel:
        light, clipped = model.response.read(burst, index, rows, columns)
        light[clipped | ~model.frames[index].unmasked(rows, columns) | model.covered(rows, columns)] = np.nan
        planes = np.hstack(
            [plane[a::down, b::across][: len(plane) // down] for plane in light for a, b in np.ndindex(down, across)]
        )
        fine, middling = (cv2.sepFilter2D(planes, -1, taps, taps) ** 2 for taps in (second, first))
        level, detail, unknown = (
            cv2.blur(np.nan_to_num(each), (7, 7))[::3, ::3]
            for each in (planes, middling, np.isnan(middling).astype(np.float32))
        )
        known = (unknown < 1e-3) & np.isfinite(fine[::3, ::3])
        return _with_law(model, index, level[known], fine[::3, ::3][known], detail[known])

    # A frame that is merely smooth seems clean. None starts cleaner than the usual one, or x would copy it.
    frames = dict(zip(model.used, parallel_map(estimate, model.used), strict=True))
    usual = _usual(list(frames.values()))
    return model.with_frames(
        {index: _as_noisy(each, usual) if each.noise < usual.noise else each for index, each in frames.items()}
    )


def with_residual_noise(model: ForwardModel, patches: list[Patch], rough: ForwardModel) -> ForwardModel:
    """Noise, and its `coherence`, from the residuals of the validation patches.

    Where several frames show a scene that stands still, all that they miss alike is noise. Otherwise it may be motion
    or texture, and counts only as far as is `plausible` beside the `rough` estimate.
    """
    doubtful = model.may_disagree or len(model.used) == 1
    parts = dict(zip(model.used, zip(*(patch.misses for patch in patches), strict=True), strict=True))
    frames = {index: frame for index in model.used if (frame := _from_residuals(model, index, parts[index], doubtful))}
    # The rough estimate may be far lower, and would let a frame that no patch saw outweigh all others.
    usual = _usual(list(frames.values()) or [model.frames[index] for index in model.used])
    frames = {index: frames.get(index) or _as_noisy(model.frames[index], usual) for index in model.used}
    room = {
        index: plausible(rough, index) * _variance(rough, rough.frames[index]) / _variance(model, frame)
        if doubtful
        else np.inf
        for index, frame in frames.items()
    }
    model = model.with_frames({index: scaled(frame, min(1, room[index])) for index, frame in frames.items()})
    coherence = min(_coherence(model, parts, flattest=0.3 if doubtful else 1), 1.5 * np.median(list(room.values())))
    return replace(model, coherence=max(1, coherence))


def plausible(model: ForwardModel, index: int) -> float:
    """The most by which a frame's errors may exceed its rough noise and still count as noise.

    Compression, demosaicking and the model's own flaws leave errors of about a percent in any real frame. More than
    that is disagreement, even if it covers the whole picture.
    """
    return 1.3 + (ORDINARY_ERROR * model.brightness) ** 2 / _variance(model, model.frames[index])


def scaled(frame: FrameModel, factor: float) -> FrameModel:
    """The frame with so many times the noise variance."""
    return replace(frame, shot=frame.shot * factor, read=frame.read * factor, noise=frame.noise * factor**0.5)


def _from_residuals(
    model: ForwardModel, index: int, parts: tuple[Misses, ...], trusted_only: bool
) -> FrameModel | None:
    """None if the patches hold too little of the frame.

    Fitted samples miss by too little and held-out ones by too much. For a linear estimate the two factors are
    reciprocal, so the geometric mean would be free of both; it leans to the fitted ones, as whole blocks are held
    out. Beyond a factor of 3, samples miss for want of neighbours.
    """
    chosen = [
        np.array([part.level, part.residual**2, part.precision, part.held])[
            :, (part.precision > 0) & (part.trust > TRUSTED * trusted_only)
        ]
        for part in parts
    ]
    levels, squares, precision, held = np.concatenate(chosen, axis=1)
    fitted = held == 0
    if min(fitted.sum(), (~fitted).sum()) < 8 * LEVEL_BINS:
        return None
    relative = squares * precision
    optimism = (_trimmed_mean(relative[~fitted]) / (_trimmed_mean(relative[fitted]) + 1e-30)) ** 0.4
    return _with_law(model, index, levels[fitted], squares[fitted] * np.clip(optimism, 1, 3))


def _coherence(model: ForwardModel, parts: dict[int, tuple[Misses, ...]], flattest: float) -> float:
    """The usual misfit at low frequencies in the `flattest` share of the patches, over what white noise would leave."""
    misfits, details = [np.ones(1)], [np.zeros(1)]
    for index, own in parts.items():
        for part in own:
            variance, usable = model.frames[index].shot * part.level + model.frames[index].read, part.precision > 0
            inner = cv2.erode(usable.astype(np.uint8).min(axis=0), np.ones((5, 5)))[::2, ::2] > 0
            misfits.append(low_misfit(part.residual * usable / np.sqrt(variance))[inner])
            details.append(cv2.blur((part.detail / variance).mean(axis=0), (5, 5))[::2, ::2][inner])
    misfit, detail = np.concatenate(misfits), np.concatenate(details)
    return 1.3 * float(np.median(misfit[detail <= np.quantile(detail, flattest)]))  # x has taken up some of it


def _variance(model: ForwardModel, frame: FrameModel) -> float:
    return float(frame.variance(np.array(model.brightness))) * frame.gain**2


def _usual(frames: list[FrameModel]) -> FrameModel:
    return sorted(frames, key=lambda frame: frame.noise)[(len(frames) - 1) // 2]


def _as_noisy(frame: FrameModel, other: FrameModel) -> FrameModel:
    return replace(frame, shot=other.shot, read=other.read, noise=other.noise)


def _trimmed_mean(squares: np.ndarray) -> float:
    """The mean of squared residuals with the largest tenth capped, which takes 0.166 from that of Gaussian ones."""
    rank = int(0.9 * (len(squares) - 1))
    return float(np.minimum(squares, np.partition(squares, rank)[rank]).mean()) / 0.834


def _with_law(
    model: ForwardModel, index: int, levels: np.ndarray, squares: np.ndarray, details: np.ndarray | None = None
) -> FrameModel:
    """The frame with the line squares = shot · level + read that has the least relative error.

    Of each range of levels, only the samples with the least `details` count. No other frame tells a sharp single
    image's texture from its noise, but texture has more of those coarser details, and white noise has not.
    """
    least, bins = (LEAST_NOISE * model.brightness) ** 2, np.array_split(np.argsort(levels), LEVEL_BINS)
    if details is not None:
        bins = [part for each in bins for part in np.array_split(each[np.argsort(details[each])], 4)[:-1]]
    bins = [each for each in bins if len(each)]
    if not bins:
        return replace(model.frames[index], shot=0.0, read=least, noise=least**0.5)
    levels = np.array([max(levels[each].mean(), 0) for each in bins])
    variances = np.array([_trimmed_mean(squares[each]) for each in bins])
    if details is not None and len(model.used) == 1 and not model.reach:
        flattest = slice(None, None, 3)
        ratio = np.median([details[each].mean() for each in bins[flattest]] / variances[flattest].clip(least))
        variances = variances[flattest] * np.clip(1 - (ratio - 1) / (TEXTURE_RATIO - 1), 1 / 16, 1)
        levels = levels[flattest]
    variances = variances.clip(least)
    terms = np.transpose([levels / model.brightness, np.ones_like(levels)]) * variances.mean() / variances[:, None]
    shot, read = nnls(terms, np.ones(len(levels)))[0] * variances.mean()
    shot, read = shot / model.brightness, max(read, least, variances.min() / 10)
    noise = np.sqrt(np.median((shot * levels + read) * model.response.slope(levels) ** 2))
    return replace(model.frames[index], shot=shot, read=read, noise=noise)
