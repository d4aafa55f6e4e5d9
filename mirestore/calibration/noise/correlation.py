"""How the noise is correlated between neighbouring samples and between colours, as a camera's processing leaves it."""

from typing import NamedTuple

import cv2
import numpy as np

from ...model.noise import LAGS, opponent_colours
from ...operators import fft
from ...operators.warp import spline_prefilter
from .differences import Difference
from .law import Law, most_mismatch

PURE = 0.25  # the purity under which the differences are mostly the model's errors
SPECTRUM_FLOOR = 0.03  # a codec leaves no noise where it leaves no signal either, which does not make that exact


class Whitened(NamedTuple):
    """A difference in units of its noise."""

    errors: np.ndarray  # with a variance of 1, times the weights
    weights: np.ndarray  # near 1 where the difference is noise alone
    purity: float  # their mean
    energy: float  # at low frequencies, in the flatter places


def whitened(difference: Difference, laws: list[Law]) -> Whitened:
    shape, known, cells = difference.errors.shape, difference.known, difference.cells
    noise = np.array([law.of(own) for law, own in zip(laws, cells, strict=True)])
    other = np.mean([most_mismatch(own) * own.structure.clip(0) for own in cells] / noise, axis=0)
    around, squares = (np.mean([getattr(own, name) for own in cells] / noise, axis=0) for name in ("around", "squares"))
    maps = np.zeros((len(laws) + 1, *known.shape), np.float32)
    maps[0, known] = 1 / (1 + other) / (1 + (around / 2) ** 4) / (1 + (squares / 8) ** 2)
    maps[1:, known] = maps[0, known] / np.sqrt(noise)
    weights, *scales = (cv2.resize(each, shape[:0:-1], interpolation=cv2.INTER_NEAREST) for each in maps)
    errors = difference.errors * scales
    # Interpolation and aliasing, which differ between frames, leave the lower frequencies alone.
    flat = _flatness(difference, shape)
    low = cv2.pyrDown(errors.mean(axis=0) * flat)
    area = float(np.vdot(weights * flat, weights * flat)) + 1e-30
    return Whitened(errors, weights, float(maps[0, known].mean()), (float(np.vdot(low, low)) + 1e-30) / area)


def _flatness(difference: Difference, shape: tuple[int, ...]) -> np.ndarray:
    structure, grain = np.mean([(cells.structure, cells.around) for cells in difference.cells], axis=0)
    flat = np.zeros(difference.known.shape, np.float32)
    flat[difference.known] = grain / (grain + structure.clip(0) + 1e-30)
    return cv2.resize(flat, shape[:0:-1], interpolation=cv2.INTER_NEAREST)


def correlation_of(whites: list[Whitened], phases: np.ndarray, sure: float) -> np.ndarray:
    """The autocovariance of each opponent colour, less what the measuring itself took from the spectrum.

    The less `sure` it is that the differences are noise, the less its spectrum may rise towards low frequencies.
    """
    side = whites[0].errors.shape[2]
    shape, lags = (fft.fast_length(side + LAGS),) * 2, min(LAGS, side // 2)
    power = 0
    for each in whites:
        colours = np.einsum("ab,bij->aij", opponent_colours(len(each.errors)), each.errors)
        spectra = fft.padded_spectra(
            np.array([each.weights, *colours]).reshape(len(colours) + 1, -1, side, side), shape
        )
        power = power + np.sum(spectra.real**2 + spectra.imag**2, axis=1)
    overlaps, *sums = fft.central_lags(fft.irfft2(np.asarray(power, np.complex64)), lags)
    taper = np.cos(np.arange(-lags, lags + 1) * np.pi / (2 * lags + 2))
    covariance = np.array(sums) / (overlaps + 1e-2 * overlaps.max() + 1e-30) * np.outer(taper, taper)
    covariance /= covariance[:, lags, lags].mean() + 1e-30  # the law has the level

    length = 2 * lags + 1
    frequencies = 2 * np.pi * np.fft.fftfreq(length)
    halfway = (np.cos(frequencies / 2) * spline_prefilter(frequencies, np.zeros(1))) ** 2
    interpolated = np.outer(*(1 - phase * (1 - halfway) for phase in phases.clip(0, 0.75)))
    spectrum = np.fft.fft2(np.fft.ifftshift(covariance, (1, 2))).real / interpolated
    # The high-pass took the lowest bin. Noise is at least as strong there as in its neighbours.
    spectrum[:, 0, 0] = np.maximum(spectrum[:, 0, 0], np.minimum(spectrum[:, 0, 1], spectrum[:, 1, 0]))
    # Noise does not grow towards the sampling limit. What does is aliasing.
    bins = np.abs(np.fft.fftfreq(length, 1 / length)).astype(int)
    caps = [spectrum[:, *np.ix_(*[np.minimum(bins, most)] * 2)] for most in (2, 3)]
    spectrum = np.minimum(spectrum, np.mean(caps, axis=0))
    middle = (
        spectrum[:, np.abs(np.hypot(bins, bins[:, None]) - length / 3.5) < 1].mean(axis=1).clip(1e-6)[:, None, None]
    )
    spectrum = np.minimum(spectrum, middle * (spectrum.clip(1e-9) / middle) ** sure)
    spectrum = np.maximum(spectrum, SPECTRUM_FLOOR * spectrum.clip(0).mean() + 1e-6)
    return np.fft.fftshift(np.fft.ifft2(spectrum).real, (1, 2))
