"""Each frame's gain, offset and colour balance, from the means of large blocks, on which blur has little effect."""

from dataclasses import replace

import cv2
import numpy as np

from ..._runtime.threads import parallel_map
from ...burst import Burst
from ...model.forward import ForwardModel
from ...motion.luminance import BRIGHTEST, Luminance, filled, reduce
from ...motion.registration import FINEST_SIDE, resample
from ...motion.start import exposure_partners
from ...operators.warp import rescaling
from ..evidence import belief, held_out_gain

FLICKER, MOST_FLICKER = 0.4, 0.07  # in noise variances, at which half of it is evened out; and of the light
SURE = 0.7  # of the scatter of the blocks' contrasts, within which a change of contrast is chance
GRID = 16  # blocks along each side
LEAST_IMBALANCE = 0.003  # the colours of one frame's blocks differ from another's by about this much anyway


def with_exposures(luminance: Luminance, model: ForwardModel) -> ForwardModel:
    """The model with the scene's brightness, and each frame's `gain`, `offset` and `balance`."""
    first = model.reference
    assert first is not None
    step = max(1, min(luminance.overviews[first].shape) // FINEST_SIDE)
    stride = max(1, min(model.size) // FINEST_SIDE)

    def grey(index: int) -> np.ndarray:
        return reduce(np.where(luminance.clipped[index], np.float32(np.inf), luminance.overviews[index]), step)[None]

    def colours(index: int) -> np.ndarray:
        lines = slice(None, None, stride)
        light, clipped = model.response.read(luminance.burst, index, lines, lines)
        valid = luminance.burst.valid[index]
        return np.where(
            clipped.any(axis=0) | (False if valid is None else ~valid[lines, lines]), np.float32(np.inf), light
        )

    partners, coloured = exposure_partners(luminance, model.used, first), model.channels > 1 and model.cfa is None
    seen = {index: (grey(index), colours(index) if coloured else None) for index in set(partners.values())}

    def beside_partner(index: int) -> tuple[float, float, np.ndarray | None]:
        their_grey, their_colours = seen[partners[index]]
        motion = np.linalg.inv(model.frames[partners[index]].motion) @ model.frames[index].motion
        (ours,), (theirs,), shares = _blocks(grey(index), their_grey, motion, rescaling(step * luminance.reduction))
        line = _line(ours, theirs, shares, pedestal=model.response.black != 0 and model.encoding == "linear")
        if their_colours is None:
            return *line, None
        return *line, _balance(*_blocks(colours(index), their_colours, motion, np.diag([stride, stride, 1]))[:2])

    for index, (gain, offset, balance) in zip(partners, parallel_map(beside_partner, partners), strict=True):
        partner = model.frames[partners[index]]
        if partner.balance is not None:
            balance = partner.balance * (1 if balance is None else balance)
        frame = replace(model.frames[index], gain=gain * partner.gain, offset=offset + gain * partner.offset)
        model = model.with_frames({index: replace(frame, balance=balance)})
    return replace(model, brightness=max(float(np.abs(filled(luminance.overviews[first])).mean()), 1e-4))


def without_flicker(burst: Burst, model: ForwardModel) -> ForwardModel:
    """The model with the frames' mean exposure in place of the reference's, as far as they differ by less than noise.

    A lamp's or a laser's flicker is then one more noise of the reference, which no frame could show by itself.
    """
    assert model.reference is not None
    some = slice(None, None, (1 + min(model.size) // 64) | 1)
    light = model.response.read(burst, model.reference, some, some)[0].mean(axis=0).clip(-BRIGHTEST, BRIGHTEST)
    valid = burst.valid[model.reference]
    if not (light := light.ravel() if valid is None else light[valid[some, some]]).size:
        return model
    lines = np.array([(model.frames[index].gain, model.frames[index].offset) for index in model.used])
    change = np.mean(((lines - lines.mean(axis=0)) @ [light, np.ones_like(light)]) ** 2)
    share = 1 - belief(change / model.variance(model.typical_frame, light).mean(), FLICKER)
    share *= min(1, MOST_FLICKER * light.mean() / (abs(lines.mean(axis=0) @ [light.mean(), 1] - light.mean()) + 1e-30))
    gain, offset = (1 - share) * np.array([1, 0]) + share * lines.mean(axis=0)
    frames = {
        index: replace(model.frames[index], gain=own / gain, offset=shift - own * offset / gain)
        for index, (own, shift) in zip(model.used, lines, strict=True)
    }
    return model.with_frames(frames)


def _blocks(
    ours: np.ndarray, theirs: np.ndarray, motion: np.ndarray, to_frame: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The (planes, blocks) light of a frame and of the reference over the pixels that both know, and their share."""
    theirs = np.array([resample(plane, np.linalg.inv(to_frame) @ motion @ to_frame) for plane in theirs])
    known = np.isfinite(ours).all(axis=0) & np.isfinite(theirs).all(axis=0)

    def sums(planes: np.ndarray) -> np.ndarray:
        return np.array(
            [
                cv2.resize(np.where(known, plane, np.float32(0)), (GRID, GRID), interpolation=cv2.INTER_AREA).ravel()
                for plane in planes
            ],
            float,
        )

    return sums(ours), sums(theirs), sums(np.ones((1, *known.shape), np.float32))[0]


def _line(ours: np.ndarray, theirs: np.ndarray, shares: np.ndarray, pedestal: bool) -> tuple[float, float]:
    """The gain and the offset that most blocks agree on.

    Where the blocks are too much alike to tell the two apart, the change is all gain; or all offset, on a `pedestal`.
    """
    seen = shares > 0.2
    if not seen.any():
        return 1.0, 0.0
    ours, theirs, shares = ours[seen] / shares[seen], theirs[seen] / shares[seen], shares[seen]
    lit, gain = (ours > 0) & (theirs > 0), 1.0
    if lit.any() and not pedestal:
        gain = np.exp(_typical(np.log(ours[lit] / theirs[lit]), (shares * np.sqrt(np.abs(ours * theirs)))[lit])[0])
    # The contrast between two blocks is free of any offset. Its ratio counts as far as it surely differs.
    first, second = np.triu_indices(len(ours), 1)
    own, other = (each[first[::5]] - each[second[::5]] for each in (ours / gain, theirs))
    if len(own) > GRID:
        sign = np.sign(own + other)
        turn, spread = _typical(np.arctan2(sign * (own - other), sign * (own + other)), np.abs(own + other) + 1e-30)
        turn *= max(0, 1 - (SURE * spread) ** 2 / (turn**2 + 1e-30))
        gain *= np.tan(np.pi / 4 + np.clip(turn, -0.6, 0.6))
    return float(gain), _typical(ours - gain * theirs, shares)[0]


def _typical(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The weighted mean of the middle half of the values, and half of that half's range."""
    low, high = np.quantile(values, (0.25, 0.75), weights=weights, method="inverted_cdf")
    return float(np.average(values, weights=weights * (values >= low) * (values <= high))), float(high - low) / 2


def _balance(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray | None:
    """Each colour's gain over the grey's, as far as it earns its place."""
    lit = np.flatnonzero((ours > 0).all(axis=0) & (theirs > 0).all(axis=0))
    if len(lit) < GRID:
        return None
    logs = np.log(ours[:, lit] / ours[:, lit].mean(axis=0)) - np.log(theirs[:, lit] / theirs[:, lit].mean(axis=0))
    fitted, held = logs[:, ::2], logs[:, 1::2]
    misfits = (
        np.mean((held - guess) ** 2, axis=0) + LEAST_IMBALANCE**2 for guess in (0, np.median(fitted, axis=1)[:, None])
    )
    return np.exp(share * np.median(logs, axis=1)) if (share := belief(held_out_gain(*misfits))) else None
