"""How far each sample is trusted: the paper's λ_l, let vary within a frame.

A sample's variance is the sensor's, raised by as much as its surroundings miss the estimate by more than that. Only
the low frequencies of the residual count. Every frame sees those, so no frame can hide a misfit there by drawing x to
itself, as it can among the frequencies that enlarging adds; and aliasing, which is signal, is not held against it.
"""

import cv2
import numpy as np

from ..._runtime import memory
from ...model.imaging import View
from ...operators import Warp
from ...operators.filters import smooth
from .data_term import DataTerm

HALVED_NOISE = (70 / 256) ** 2  # what `cv2.pyrDown` leaves of the variance of white noise
WINDOW = 0.8  # pixels at half the resolution over which misfit is averaged
CHANCE = 1.5  # the misfit, in noise variances, up to which a sample has full trust
REFERENCE_POWER = 1.0  # the reference says what the scene is, so its own misfit is mostly the others' fault
LEAST_TRUST = 1e-4  # a frame that nothing contradicts can come back from here
TRUST_GAIN = 1.0
UNSETTLED = 1.0
TRUST_POWER = 1.0
MEMORY = 8.0
ROOTED = 0
UN_EXT, POW_EXT, ERODE, CLIP_TRUST = 0.0, 0.01, 0, 1.0
REF_EXTENT = 3.0


class Trust:
    """For each view of a data term, an (h, w) map from 0 to 1. It starts as the model's `agreement`."""

    def __init__(self, data: DataTerm) -> None:
        self.data = data
        self.maps = [self._initial(view) for view in data.imaging.views]
        self._deviations_inverse = np.sqrt(data.precision)
        self._shares = [
            precision.mean(axis=0) * np.float32(view.sensor.gain**2)
            for precision, view in zip(data.by_frame(data.precision), data.imaging.views, strict=True)
        ]
        self._full = self._density([np.float32(1)] * len(data))
        if len(data.clipped):
            self._shares = [
                share * (1 - np.float32(1 - CLIP_TRUST) * c.max(axis=0))
                for share, c in zip(self._shares, data.by_frame(data.clipped_mask()))
            ]
        self.first = list(self.maps)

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
        share = (self._density(self.maps) + least) / (self._full + least)
        return np.pad(share, self.data.imaging.cells.margin, "edge")

    def update(self, residual: np.ndarray, last_effect: np.ndarray) -> None:
        """λ ← the local misfit. What the last step still changed in a prediction is not held against a sample."""
        data = self.data
        errors = np.multiply(residual, self._deviations_inverse, out=data.blank())
        errors[data.clipped[residual[data.clipped] < 0]] = 0
        changes = np.multiply(last_effect, self._deviations_inverse, out=data.blank())
        for k, (view, error, change) in enumerate(zip(data.imaging.views, *map(data.by_frame, (errors, changes)))):
            extent = float(np.median(data.model.shake_extents[data.model.used])) * data.model.scale
            expected = data.model.coherence + UNSETTLED * (1 + UN_EXT * extent) * low_misfit(change)
            trust = trust_for(low_misfit(error) / expected)
            trust **= 1 / (1 + POW_EXT * extent**2)
            trust **= (
                REFERENCE_POWER * min(1, float(data.model.shake_extents[view.frame]) / REF_EXTENT)
                if view.frame == data.model.reference
                else TRUST_POWER
            )
            self.maps[k] = cv2.resize(trust, None, fx=2, fy=2)[: error.shape[1], : error.shape[2]]
            if MEMORY:
                self.maps[k] = np.minimum(self.maps[k], MEMORY * self.first[k])

    def _initial(self, view: View) -> np.ndarray:
        agreement = self.data.model.frames[view.frame].agreement
        if agreement is None:
            return np.ones(view.inside.shape, np.float32)
        return np.maximum(agreement.over(view.rows, view.columns), LEAST_TRUST)

    def _density(self, maps: list) -> np.ndarray:
        imaging = self.data.imaging
        total = memory.zeros((1, 1, *imaging.cells.target.shape))
        for view, share, trust in zip(imaging.views, self._shares, maps, strict=True):
            Warp(view.sensor.shape, view.sensor.positions[None]).adjoint((share * trust)[None, None], total)
        return smooth(total[0, 0], imaging.model.scale)


def low_misfit(errors: np.ndarray) -> np.ndarray:
    """The local energy in the low frequencies of (planes, h, w) errors, at half the resolution: 1 for unit white noise."""
    energy = sum(np.square(cv2.pyrDown(plane)) for plane in errors)
    misfit = smooth(energy / np.float32(len(errors) * HALVED_NOISE), WINDOW) if not ROOTED else 1.2 * smooth(np.sqrt(energy / np.float32(len(errors) * HALVED_NOISE)), WINDOW) ** 2
    return cv2.erode(misfit, np.ones((ERODE, ERODE))) if ERODE else misfit


def trust_for(misfit: np.ndarray) -> np.ndarray:
    """The sensor's variance over a sample's, given the misfit in units of what noise would leave."""
    return 1 / (1 + TRUST_GAIN * (misfit - CHANCE).clip(0))
