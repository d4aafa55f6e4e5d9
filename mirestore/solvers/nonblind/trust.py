"""How far each sample is trusted: the paper's λ_l, let vary within a frame.

A sample's variance is the sensor's, raised by as much as its surroundings miss the estimate by more than that. Only
the low frequencies of the residual count. Every frame sees those, so no frame can hide a misfit there by drawing x to
itself, as it can among the frequencies that enlarging adds; and aliasing, which is signal, is not held against it.
"""

from functools import reduce

import cv2
import numpy as np

from ..._runtime import memory
from ..._runtime.compilation import compiled
from ..._runtime.threads import parallel_map
from ...model.imaging import View
from ...motion.pair import CHANCE, GROSS_ERROR
from ...operators import Warp
from ...operators.filters import smooth
from .data_term import DataTerm

RECOVERY = 8.0  # trust may rise to this many times the model's `agreement`: a majority must not erase what it lacks
BLUR_DOUBT = 3.0  # input pixels of shake, from which the reference's misfit is as much its own as any frame's
LONG_BLUR = 10.0  # output pixels of shake, from which a residual says less of a sample than of the rest of its kernel


class Trust:
    """For each view of a data term, an (h, w) map from 0 to 1. It starts as the model's `agreement`."""

    def __init__(self, data: DataTerm) -> None:
        self.data, model, views = data, data.model, data.imaging.views
        self.maps = [_agreement(data, view) for view in views]
        self._ceilings = [RECOVERY * each[::2, ::2] for each in self.maps]
        self._clipped = data.by_frame(data.clipped_mask())
        precisions = zip(data.by_frame(data.precision), views, strict=True)
        self._shares = [sum(each[1:], each[0]) * (view.sensor.gain**2 / len(each)) for each, view in precisions]
        self._full = self._density(self._shares)
        extents = model.shake_extents
        usual = 1 / (1 + float(model.scale * np.median(extents[model.used]) / LONG_BLUR) ** 2)
        # A still reference is right by definition.
        self._powers = [
            usual * min(1, float(extents[view.frame]) / BLUR_DOUBT if view.frame == model.reference else 1)
            for view in views
        ]

    def weights(self, out: np.ndarray | None = None) -> np.ndarray:
        """1/λ of every sample."""
        weights = self.data.blank() if out is None else out
        for trust, precision, part in zip(
            self.maps, *map(self.data.by_frame, (self.data.precision, weights)), strict=True
        ):
            np.multiply(precision, trust, out=part)
        return weights

    def kept(self) -> np.ndarray:
        """Over the scene, the share of the frames' weight that is trusted."""
        least = 1e-3 * float(self._full.mean()) + 1e-30
        share = (self._density(list(map(np.multiply, self._shares, self.maps))) + least) / (self._full + least)
        return np.pad(share, self.data.imaging.cells.margin, "edge")

    def update(self, residual: np.ndarray) -> None:
        """λ ← the local misfit."""
        data, coherence = self.data, self.data.model.coherence
        limit = GROSS_ERROR * coherence**0.5

        def judged(index: int) -> np.ndarray:
            errors, own = _bounded_errors(
                *(each[index] for each in parts), np.float32(limit), np.float32(self._powers[index])
            )
            trust = np.minimum(trust_for(low_misfit(errors) / coherence) ** self._powers[index], self._ceilings[index])
            return np.multiply(cv2.resize(trust, None, fx=2, fy=2)[: len(own), : own.shape[1]], own, out=own)

        parts = data.by_frame(residual), data.by_frame(data.precision), self._clipped
        self.maps = parallel_map(judged, range(len(data)))

    def _density(self, weights: list[np.ndarray]) -> np.ndarray:
        imaging = self.data.imaging
        total = memory.zeros((1, 1, *imaging.cells.target.shape))
        for view, weight in zip(imaging.views, weights, strict=True):
            Warp(view.sensor.shape, view.sensor.positions[None]).adjoint(weight[None, None], total)
        return smooth(total[0, 0], imaging.model.scale)


@compiled
def _bounded_errors(
    residual: np.ndarray, precision: np.ndarray, clipped: np.ndarray, limit: np.float32, power: np.float32
) -> tuple[np.ndarray, np.ndarray]:
    """A frame's errors in standard deviations, up to `limit`; and the trust that each pixel loses by exceeding it."""
    errors, own, zero = np.empty_like(residual), np.zeros(residual.shape[1:], np.float32), np.float32(0)
    for row in range(len(own)):
        excess = own[row]
        for channel in range(len(residual)):
            out, misses, weights, full = (
                errors[channel, row],
                residual[channel, row],
                precision[channel, row],
                clipped[channel, row],
            )
            for i in range(len(out)):
                error = (max(misses[i], zero) if full[i] else misses[i]) * np.sqrt(weights[i])
                out[i] = min(max(error, -limit), limit)
                excess[i] += error * error
        gross = np.float32(len(residual)) * limit * limit
        for i in range(len(excess)):
            excess[i] = (gross / excess[i]) ** power if excess[i] > gross else 1
    return errors, own


def low_misfit(errors: np.ndarray) -> np.ndarray:
    """The local low-frequency energy of (planes, h, w) errors, at half the resolution: 1 for unit white noise."""
    halved_noise = (70 / 256) ** 2  # what `cv2.pyrDown` leaves of its variance
    energy = reduce(np.add, (np.square(cv2.pyrDown(plane)) for plane in errors))
    # Averaging the roots keeps a misfit from spreading.
    return 1.2 / (len(errors) * halved_noise) * smooth(np.sqrt(energy), 0.8) ** 2


def trust_for(misfit: np.ndarray) -> np.ndarray:
    """The sensor's variance over a sample's, given the misfit in units of what noise would leave."""
    return 1 / np.maximum(1, misfit + (1 - CHANCE))


def _agreement(data: DataTerm, view: View) -> np.ndarray:
    agreement = data.model.frames[view.frame].agreement
    if agreement is None:
        return np.ones(view.inside.shape, np.float32)
    return np.maximum(agreement.over(view.rows, view.columns), 1e-4)  # it still fills what no other frame sees
