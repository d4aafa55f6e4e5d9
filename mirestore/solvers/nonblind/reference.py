"""A reference at rest is right to within its noise. What a result misses of it beyond that is put back.

The other frames can outvote it where their errors are alike, as under a wrong tone curve, and the rounds converge
slowly where its weight jumps, as at the rim of clipped light.
"""

import numpy as np

from ...model.frame import CoarseMap
from ...operators.filters import smooth
from ...operators.warp import rescaling
from .data_term import DataTerm, Region

CHANCE = 5.0  # noise variances, which the local mean of a residual's square seldom exceeds
WINDOW, COARSE = 3.0, 2.0  # input pixels
STILL = 0.7  # input pixels of shake, at which a third is put back


def missed_of_reference(data: DataTerm, scene: np.ndarray, region: Region) -> np.ndarray | float:
    """The light to add to the scene over a region of output pixels."""
    model, index = data.model, data.model.reference
    if index not in model.used or model.keep != "reference" or model.cfa is not None or len(data) == 1:
        return 0.0
    at, frame = model.used.index(index), model.frames[index]
    if (stillness := float(np.exp(-((model.shake_extents[index] / STILL) ** 2)))) < 0.05:
        return 0.0
    view, samples = data.imaging.views[at], data.samples[at]
    (predicted,) = data.imaging.each(scene, lambda _, light: view.sensor(light), [at])
    residual = data.residual(at, predicted) * (samples.precision > 0) / np.float32(frame.gain)

    levels = (smooth(samples.light[:, ::2, ::2], 1).clip(0) + frame.shot) / frame.gain  # at least one photon
    channels = range(len(levels)) if len(levels) > 1 else [None]
    noise = np.array([model.variance(index, *each) for each in zip(levels, channels, strict=True)], np.float32)
    noise = noise.repeat(2, axis=1).repeat(2, axis=2)[:, : residual.shape[1], : residual.shape[2]]
    # A faint ghost or veil shows only once the noise is averaged.
    coarse, passed = smooth(residual, COARSE), max(1, model.noise_profile.passed(COARSE)) / (4 * np.pi * COARSE**2)
    coarse *= _beyond_chance(coarse, noise * np.float32(passed), 2 * WINDOW)
    missed, share = (
        coarse + (residual - coarse) * _beyond_chance(residual - coarse, noise, WINDOW),
        np.float32(stillness),
    )
    if frame.weight_prior is not None:
        share = share * frame.weight_prior.over(view.rows, view.columns)

    corner, shape = np.array([part.start for part in region]), tuple(part.stop - part.start for part in region)
    to_frame = np.linalg.inv(model.to_output() @ frame.motion) @ rescaling(1, corner)
    origin = view.rows.start, view.columns.start
    return np.array([CoarseMap(plane * share, 1, origin).on_grid(to_frame, shape) for plane in missed])


def _beyond_chance(residual: np.ndarray, noise: np.ndarray, window: float) -> np.ndarray:
    """The share of a residual that is more than noise of this variance could be."""
    misfit = smooth(np.square(residual).sum(axis=0) / noise.sum(axis=0), window)
    return 1 - np.float32(CHANCE) / np.maximum(misfit, np.float32(CHANCE))
