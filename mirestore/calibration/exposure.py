"""Each frame's gain, offset and colour balance, from the means of large blocks, on which blur has little effect."""

from dataclasses import replace

import cv2
import numpy as np

from .._runtime.threads import parallel_map
from ..model.forward import ForwardModel
from ..motion.luminance import Luminance, filled, reduce
from ..motion.registration import FINEST_SIDE, resample
from ..motion.start import exposure_partners
from ..operators.warp import rescaling
from . import rule

GRID = 8  # blocks along each side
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
        line = _line(ours, theirs, shares, with_offset=model.response.black != 0 and model.encoding == "linear")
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


def _line(ours: np.ndarray, theirs: np.ndarray, shares: np.ndarray, with_offset: bool) -> tuple[float, float]:
    """The gain and the offset that most blocks agree on."""
    lit = (shares > 0) & (with_offset | ((ours > 0) & (theirs > 0)))
    if not lit.any():
        return 1.0, 0.0
    ours, theirs, shares = ours[lit], theirs[lit], shares[lit]
    if with_offset:
        # The line through the middle of the blocks. If they are all much alike, only the offset can be told.
        ours, theirs = ours / shares, theirs / shares
        here, there = ours[:, None] - ours, theirs[:, None] - theirs
        apart = np.abs(there) > 0.05
        gain = float(np.median(here[apart] / there[apart]).clip(1e-3)) if apart.any() else 1.0
        return gain, float(np.median(ours - gain * theirs))
    ratios = ours / theirs
    median = np.quantile(ratios, 0.5, weights=theirs, method="inverted_cdf")
    typical = np.abs(ratios - median) <= 3 * np.median(np.abs(ratios - median))
    return float(np.average(ratios[typical], weights=theirs[typical])) if typical.any() else float(median), 0.0


def _balance(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray | None:
    """Each colour's gain over the grey's, if that earns its place."""
    lit = np.flatnonzero((ours > 0).all(axis=0) & (theirs > 0).all(axis=0))
    if len(lit) < GRID:
        return None
    logs = np.log(ours[:, lit] / ours[:, lit].mean(axis=0)) - np.log(theirs[:, lit] / theirs[:, lit].mean(axis=0))
    fitted, held = logs[:, ::2], logs[:, 1::2]
    misfits = (
        np.mean((held - guess) ** 2, axis=0) + LEAST_IMBALANCE**2 for guess in (0, np.median(fitted, axis=1)[:, None])
    )
    return np.exp(np.median(logs, axis=1)) if rule.earns_its_place(*misfits) else None
