"""What the frames' spectra show of their blur, before any shake is fitted and whatever becomes of it.

Blur only ever takes power away. So each frame's power against the strongest frame's is the magnitude of its kernel,
but for a blur that all of them share. A frame that no other exceeds, in any direction or at any frequency, has no
blur that they lack.
"""

from typing import NamedTuple

import numpy as np

from ..._runtime.threads import parallel_map
from ...model.forward import ForwardModel
from ...motion.luminance import Luminance, filled
from ...motion.squares import SIDE, Squares, colour_sites
from ...motion.start import exposure_partners
from ...motion.texture import textured_squares
from ...operators import Shake, fft
from ...operators.filters import smooth

SQUARES = 12
RINGS = (0.12, 0.3, 0.6, 1.1, 1.6)  # radians a sample; further out, aliasing and interpolation differ between frames
SECTORS = 6
UNEVEN = 0.45, 0.65  # a frame's log power at its best, less its usual: shakes stay under these, focus stacks pass them
SAME_SCENE = 0.82, 0.9  # the `_likeness` stays under these under parallax, and defocus leaves it above them
CHANCE_DEFICIT = 0.1  # equally sharp frames differ by about this much


class Spectra(NamedTuple):
    """Each used frame against the strongest, in some bands of frequencies.

    Attributes
    ----------
    deficits : (bands, frames) ndarray
        The log of the most by which another frame has more power.
    defocus : float
        From 0 to 1, how surely they differ from place to place, as those of a shake hardly do.
    frequencies : (bands, 2) ndarray
        In radians an input pixel.
    """

    deficits: np.ndarray
    defocus: float
    frequencies: np.ndarray

    def shakes(self) -> list[Shake]:
        """For each frame a symmetric blur with those deficits. Merging under them favours the strongest frequencies."""
        down, across = self.frequencies.T
        terms = np.transpose([down**2, 2 * down * across, across**2])
        # A kernel with the heavy tails of a path passes 1 / (1 + ωᵀ Σ ω / 2).
        spreads = 2 * np.expm1((self.deficits - CHANCE_DEFICIT).clip(0, 8) / 2)
        rows = 1 / (1 + spreads / 2) / np.hypot(down, across)[:, None]
        moments = [
            np.linalg.lstsq(terms * row[:, None], own * row)[0] for own, row in zip(spreads.T, rows.T, strict=True)
        ]
        return [_symmetric_shake(np.array([[a, b], [b, c]])) for a, b, c in moments]


def compared_spectra(luminance: Luminance, model: ForwardModel) -> Spectra:
    """The spectra of some textured squares."""
    stride = colour_sites(model.cfa)[0]
    side = min(SIDE, fft.fast_length(min(model.size) // stride // 2))
    corners = textured_squares(luminance, model, side * stride, SQUARES, central=True).round()
    squares = Squares(luminance.burst, model.at_rest(), corners, side)
    rows, columns = np.broadcast_arrays(*fft.frequencies((side, side)))
    ring = np.digitize(np.hypot(rows, columns), RINGS)
    sector = np.rint(np.arctan2(rows, columns) / np.pi * SECTORS) % SECTORS
    found = [(r, s) for r in range(1, len(RINGS)) for s in range(SECTORS) if np.any((ring == r) & (sector == s))]
    bands = np.array([((ring == r) & (sector == s)).ravel() for r, s in found], np.float32)
    bands /= bands.sum(axis=1, keepdims=True)
    angles, radii = np.pi / SECTORS * np.array(found)[:, 1], bands @ np.hypot(rows, columns).ravel() / stride
    frequencies = radii[:, None] * np.transpose([np.sin(angles), np.cos(angles)])
    noise = bands @ model.noise_profile.power(rows[:, 0], columns[0])[0].ravel() / model.channels

    def deficits(frames: list[int], alike_in_contrast: bool) -> tuple[np.ndarray, float]:
        lights = np.array(parallel_map(lambda index: squares.light(index, grey=True)[0], frames))
        known = np.isfinite(lights).mean(axis=0) > 0.9
        hann = np.hanning(side + 2)[1:-1].astype(np.float32)
        windows = np.outer(hann, hann) * known * (2 * smooth(known.astype(np.float32), 3) - 1).clip(0) ** 2
        seen = known.mean(axis=(1, 2)) > 0.3
        if not seen.any():
            return np.zeros((len(bands), len(frames))), 0.0
        logs, weights = _log_powers(model, frames, lights[:, seen], windows[seen], bands, noise)
        # The median over the squares passes over those in which the scene changed.
        weights, logs = np.broadcast_to(weights, logs.shape), logs - logs.mean(axis=0)
        levels = np.quantile(logs, 0.5, axis=1, weights=weights, method="inverted_cdf").T
        usual, best = np.quantile(logs.mean(axis=2), (0.5, 0.9), 1, weights=weights[..., 0], method="inverted_cdf")
        levels -= alike_in_contrast * levels[:SECTORS].mean(axis=0)
        found = levels.max(axis=1, keepdims=True) - levels
        # A thing that passes is uneven too, but it leaves most squares alone.
        uneven = float(np.interp(min(np.mean(best - usual), 1.6 * found.mean()), UNEVEN, (0, 1)))
        return found, uneven and uneven * float(
            np.interp(_likeness(lights[:, seen], windows[seen]), SAME_SCENE, (0, 1))
        )

    if not model.is_bracket:
        return Spectra(*deficits(model.used, False), frequencies)
    # Only neighbours share tones, and a tone curve that is a little off changes the contrast in all bands. What the
    # darker one lacks was lost in its shadows, and not in its shorter exposure.
    assert model.reference is not None
    table = np.zeros((len(bands), len(model)))
    for pair in exposure_partners(luminance, model.used, model.reference).items():
        gains = model.gain[list(pair)]
        table[:, pair] = np.maximum(table[:, pair], deficits(list(pair), True)[0] * (gains > gains.max() / 2))
    return Spectra(table[:, model.used], 0.0, frequencies)


def _likeness(lights: np.ndarray, windows: np.ndarray) -> float:
    """The mean correlation of neighbouring frames' (frames, squares, n, n) light at coarse scales."""
    coarse, weights = smooth(np.nan_to_num(lights), 3), windows / (windows.sum(axis=(1, 2), keepdims=True) + 1e-9)
    coarse = coarse - np.sum(coarse * weights, axis=(2, 3), keepdims=True)
    energy, shared = (
        np.sum(each * weights, axis=(2, 3), dtype=float) for each in (coarse**2, coarse[1:] * coarse[:-1])
    )
    return float(np.mean(shared / np.sqrt(energy[1:] * energy[:-1] + 1e-60)))


def _log_powers(
    model: ForwardModel,
    frames: list[int],
    lights: np.ndarray,
    windows: np.ndarray,
    bands: np.ndarray,
    noise: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """(frames, squares, bands) logs of the power, under the noisiest frame's noise; and a weight for each square."""
    powers, noises, energies = [], [], np.sum(windows**2, axis=(1, 2))[:, None] + 1e-9
    for index, light in zip(frames, lights, strict=True):
        light = np.array([filled(square) for square in light])
        means = (light * windows).sum(axis=(1, 2)) / (windows.sum(axis=(1, 2)) + 1e-9)
        spectra = fft.rfft2((light - means[:, None, None]) * windows)
        powers.append(
            np.einsum("sf,bf->sb", (spectra.real**2 + spectra.imag**2).reshape(len(light), -1), bands) / energies
        )
        noises.append(model.variance(index, means)[:, None] * noise)
    # Before the kernels are known, their differences pass for noise. But no frame has less power than its noise.
    power, floor = np.array(powers), np.array(noises)
    floor *= np.minimum(1, (power / (floor + 1e-30)).min(axis=0))
    signal, total = (each[..., : 2 * SECTORS].sum(axis=(0, 2)) for each in (power - floor, power))
    return np.log((power - floor).clip(0) + floor.max(axis=0) + 1e-30), (signal / (total + 1e-30))[:, None] ** 2 + 1e-6


def _symmetric_shake(covariance: np.ndarray) -> Shake:
    """Poses along the axes of the covariance, as a mixture of a narrow and a wide Gaussian."""
    variances, axes = np.linalg.eigh(covariance)
    deviations = np.sqrt(variances.clip(0))
    lines = []
    for deviation in deviations:
        steps = np.linspace(-3, 3, 2 * min(8, int(np.ceil(3 * deviation))) + 1) if deviation > 0.1 else np.zeros(1)
        weights = np.exp(-np.sqrt(2) * np.abs(steps))
        lines.append(
            (steps * deviation / max(np.sqrt(weights @ steps**2 / weights.sum()), 1e-9), weights / weights.sum())
        )
    shifts = np.stack(np.meshgrid(lines[0][0], lines[1][0], indexing="ij"), axis=-1).reshape(-1, 2) @ axes.T
    return Shake(np.pad(shifts, [(0, 0), (0, 1)]), np.outer(lines[0][1], lines[1][1]).ravel())
