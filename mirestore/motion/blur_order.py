"""How much blurrier each frame is than the others, from their spectra alone, before any shake is fitted.

Blur only ever takes power away. A frame that no other exceeds, in any direction or at any frequency, has no blur that
they lack. It tells the blind solver what the scene is, however many others are blurred alike.
"""

from dataclasses import replace

import cv2
import numpy as np

from .._runtime.threads import parallel_map
from ..model.parameters import Parameters
from ..operators import fft
from ..operators.filters import smooth
from ..operators.warp import project_grid, rescaling
from .luminance import Luminance
from .start import exposure_partners
from .texture import textured_squares

SQUARE_SIDE, SQUARES = 64, 16
RINGS = (0.25, 0.6, 1.1, 1.6)  # radians a pixel; further out, aliasing and interpolation differ between frames
SECTORS = 6


def power_deficits(luminance: Luminance, model: Parameters) -> np.ndarray:
    """For some bands of frequencies and each used frame, the log of the most by which another has more power."""
    if not model.is_bracket:
        return _deficits(luminance, model, alike_in_contrast=False)
    # Only neighbours share tones. What the darker one lacks was lost in its shadows, and not in its shorter exposure.
    assert model.reference is not None
    deficits = dict.fromkeys(model.used, 0.0)
    for pair in exposure_partners(luminance, model.used, model.reference).items():
        brighter = max(pair, key=model.gain.__getitem__)
        frames = tuple(replace(frame, used=index in pair) for index, frame in enumerate(model.frames))
        found = _deficits(luminance, replace(model, frames=frames, reference=brighter), alike_in_contrast=True)
        for index, deficit in zip(sorted(pair), np.nan_to_num(found.max(axis=0), posinf=0), strict=True):
            deficits[index] = max(deficits[index], deficit * (model.gain[index] > model.gain[brighter] / 2))
    return np.array([list(deficits.values())])


def _deficits(luminance: Luminance, model: Parameters, alike_in_contrast: bool) -> np.ndarray:
    """Infinite if the frames share nothing. A tone curve that is a little off changes the contrast in all bands."""
    side = min(SQUARE_SIDE, fft.fast_length(min(model.size) // 2))
    corners = textured_squares(luminance, model, side, SQUARES, central=True)
    squares = np.array(
        parallel_map(lambda index: [_aligned(luminance, model, index, at, side) for at in corners], model.used)
    )
    known = np.isfinite(squares).all(axis=0)
    seen = known.mean(axis=(1, 2)) > 0.3
    if not seen.any():
        return np.full((1, len(squares)), np.inf)
    squares, known, hann = np.nan_to_num(squares[:, seen]), known[seen], np.hanning(side + 2)[1:-1].astype(np.float32)
    windows = np.outer(hann, hann) * known * (2 * smooth(known.astype(np.float32), 3) - 1).clip(0) ** 2
    means = (squares * windows).sum(axis=(2, 3)) / (windows.sum(axis=(1, 2)) + 1e-9)
    spectra = np.abs(fft.rfft2((squares - means[..., None, None]) * windows)) ** 2

    rows, columns = fft.frequencies((side, side))
    ring, sector = (
        np.digitize(np.hypot(rows, columns), RINGS),
        np.rint(np.arctan2(rows, columns) / np.pi * SECTORS) % SECTORS,
    )
    bands = [(ring == r) & (sector == s) for r in range(1, len(RINGS)) for s in range(SECTORS)]
    powers = np.stack([spectra[..., band].mean(axis=-1) for band in bands if band.any()])
    frames = (model.frames[index] for index in model.used)
    noise = np.array([frame.variance(mean.clip(0)) for frame, mean in zip(frames, means, strict=True)])
    noise *= np.square(windows).sum(axis=(1, 2)) / model.channels
    logs = np.log((powers - noise).clip(0) + 3 * noise.max(axis=0) + 1e-30)
    # The median over the squares passes over those in which the scene changed.
    levels = np.median(logs - logs.mean(axis=1, keepdims=True), axis=2)
    if alike_in_contrast:
        levels -= levels[:SECTORS].mean(axis=0)
    return levels.max(axis=1, keepdims=True) - levels


def _aligned(luminance: Luminance, model: Parameters, index: int, corner: np.ndarray, side: int) -> np.ndarray:
    """A square of the reference as another frame shows it; NaN where that is unknown or clipped."""
    frame = model.frames[index]
    positions = project_grid(np.linalg.inv(frame.motion) @ rescaling(1, corner), (side, side))
    first = np.floor(positions.min(axis=(1, 2))).astype(int) - 4
    length = min(int((positions.max(axis=(1, 2)) - first).max()) + 6, 2 * side)
    light, clipped = np.moveaxis(luminance.patch(index, first, length, 1), 2, 0)
    down, across = positions - first[:, None, None].astype(np.float32)
    return cv2.remap(
        np.where(clipped > 0, np.nan, light / frame.gain), across, down, cv2.INTER_LANCZOS4, borderValue=np.nan
    )
