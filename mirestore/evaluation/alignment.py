"""The global shift and gain that every candidate is allowed before it is scored.

Methods disagree about where the output grid lies, by more than a pixel at ×4, and that is no fault of their detail.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.optimize import least_squares

LANCZOS_LOBES = 6  # nearly all-pass, so that a fit gains little by using the shift to smooth noise
GAIN_LIMITS = (0.5, 2.0)  # beyond these, an image is in other units
NUDGE = 0.01  # the step of the finite differences, in pixels and in gain: well above float32's rounding
MOST_STEPS = 10


@dataclass(frozen=True)
class Alignment:
    """A move of (rows, columns) output pixels, down and to the right, and a factor on the values."""

    shift: tuple[float, float] = (0.0, 0.0)
    gain: float = 1.0

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """The moved image, mirrored at its borders."""
        down, across = (_lanczos(shift) for shift in self.shift)
        planes = np.moveaxis(np.atleast_3d(image).astype(np.float32, copy=False), 2, 0)
        moved = [cv2.sepFilter2D(plane, -1, across, self.gain * down) for plane in planes]
        return np.stack(moved, axis=2).reshape(image.shape)


def fit_alignment(
    image: np.ndarray, misfit: Callable[[np.ndarray], np.ndarray], reach: float, start: tuple[float, float] = (0, 0)
) -> Alignment:
    """The alignment of `image` with the least sum of squares of `misfit`, within `reach` pixels of `start`."""

    def residuals(change: np.ndarray) -> np.ndarray:
        return misfit(alignment(change)(image)).ravel()

    def slopes(change: np.ndarray) -> np.ndarray:
        here = residuals(change)
        return np.stack([(residuals(change + nudge) - here) / NUDGE for nudge in NUDGE * np.eye(3)], axis=1)

    def alignment(change: np.ndarray) -> Alignment:
        return Alignment((float(start[0] + change[0]), float(start[1] + change[1])), float(1 + change[2]))

    bounds = [-reach, -reach, GAIN_LIMITS[0] - 1], [reach, reach, GAIN_LIMITS[1] - 1]
    found = least_squares(residuals, np.zeros(3), slopes, bounds, "dogbox", ftol=1e-4, max_nfev=MOST_STEPS)
    return alignment(found.x)


def _lanczos(shift: float) -> np.ndarray:
    """The centred taps whose correlation with a signal delays it by `shift`."""
    radius = LANCZOS_LOBES + int(np.ceil(abs(shift)))
    distance = np.arange(-radius, radius + 1) + shift
    taps = np.sinc(distance) * np.sinc(distance / LANCZOS_LOBES) * (np.abs(distance) < LANCZOS_LOBES)
    return taps / taps.sum()
