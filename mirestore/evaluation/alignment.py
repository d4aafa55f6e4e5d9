"""The global shift and gain that every candidate is allowed before it is scored.

Methods disagree about where the output grid lies, by more than a pixel at ×4, and that is no fault of their detail.
Neither part may improve a picture. An interpolating shift would filter noise and checkerboards away, so this one
changes only phases. A gain of least squares would shrink noise, so this one goes by the picture's coarse parts.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.optimize import least_squares

SHIFT_RADIUS = 48  # taps on either side, which keep the strength of every frequency to within 0.2 %
# The highest frequency can only move by whole pixels. Frequencies above this share of it blend into that move.
EXACT_BAND = 0.9
COARSE_WIDTH = 3.0  # pixels: a Gaussian that leaves a hundredth of the power of white noise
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
        down, across = (_all_pass(shift) for shift in self.shift)
        planes = np.moveaxis(np.atleast_3d(image).astype(np.float32, copy=False), 2, 0)
        moved = [cv2.sepFilter2D(plane, -1, across, self.gain * down) for plane in planes]
        return np.stack(moved, axis=2).reshape(image.shape)


def fit_alignment(
    image: np.ndarray, misfit: Callable[[np.ndarray], np.ndarray], reach: float, start: tuple[float, float] = (0, 0)
) -> Alignment:
    """The alignment of `image` that best cancels `misfit`, within `reach` pixels of `start`."""

    def residuals(change: np.ndarray) -> np.ndarray:
        return misfit(alignment(change)(image)).ravel()

    def slopes(change: np.ndarray) -> np.ndarray:
        here, shift = residuals(change), start + change[:2]
        # The filter jumps half-way between pixels, so the steps lead toward the nearest one.
        steps = NUDGE * np.r_[np.where(shift > np.rint(shift), -1, 1), 1]
        return np.stack([residuals(change + nudge) - here for nudge in np.diag(steps)], axis=1) / steps

    def alignment(change: np.ndarray) -> Alignment:
        return Alignment((float(start[0] + change[0]), float(start[1] + change[1])), float(1 + change[2]))

    bounds = [-reach, -reach, GAIN_LIMITS[0] - 1], [reach, reach, GAIN_LIMITS[1] - 1]
    found = alignment(least_squares(residuals, np.zeros(3), slopes, bounds, "dogbox", ftol=1e-4, max_nfev=MOST_STEPS).x)
    return replace(found, gain=float(np.clip(found.gain * _coarse_gain(found(image), misfit), *GAIN_LIMITS)))


def coarse(image: np.ndarray) -> np.ndarray:
    """An image without its noise and fine detail."""
    return gaussian_filter(image, COARSE_WIDTH, axes=(0, 1))


def _coarse_gain(image: np.ndarray, misfit: Callable[[np.ndarray], np.ndarray]) -> float:
    """The further gain after which the misfit has nothing in common with the image's coarse parts."""
    here = misfit(image).ravel().astype(float)
    by_gain, by_coarse = ((misfit(image + NUDGE * part).ravel() - here) / NUDGE for part in (image, coarse(image)))
    slope = by_coarse @ by_gain
    return 1 - by_coarse @ here / slope if slope > 0 else 1.0


def _all_pass(shift: float) -> np.ndarray:
    """The centred taps whose correlation with a signal delays it by `shift`, and weakens no frequency."""
    whole = round(shift)
    radius = abs(whole) + SHIFT_RADIUS * (shift != whole)
    length = 8 * (radius + 1)
    share = np.linspace(0, 1, length // 2 + 1)  # of the highest frequency
    fade = np.cos(np.pi / 2 * np.clip((share - EXACT_BAND) / (1 - EXACT_BAND), 0, 1))
    delays = whole + (shift - whole) * np.sin(np.pi / 2 * fade**2)
    taps = np.fft.irfft(np.exp(1j * np.pi * share * delays))[np.arange(-radius, radius + 1)]
    return taps / taps.sum()
