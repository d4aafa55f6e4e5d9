"""The first alignment of a frame with the reference. It only starts the joint estimate, so it favours robustness."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np
from scipy.fft import irfft2, rfft2

from ..operators import fft
from ..operators.filters import smooth
from ..operators.warp import project, rescaling
from .luminance import Luminance, filled, reduce

SEARCH_SIDE = 64  # pixels across the picture in the search for shift and roll: even a long shake is small there
FINEST_SIDE = 256
# A telescope that swings over, or a camera held the other way, turns a frame by half a circle.
SEARCH_ROLLS = np.radians([0, 180, 4, -4, 8, -8, 176, 184, 13, -13, 18, -18, 24, -24, 30, -30])
CONVINCING = 0.8  # a correlation that ends the search over rolls
TURN_COST = 0.08  # by which a turned frame has to match better; a round or faint thing matches every way
HIGHER_PEAK = 1.1  # by which another shift has to match better at the finest step
FLAT_ENERGY = 0.3  # of the mean; flatter parts are not raised to the contrast of the rest
LEAST_OVERLAP = 0.35
PERSPECTIVE_GAIN = 0.75  # a homography has to cut the mismatch to this share, or it is fitting the blur
SWAP_AXES = np.array([[0.0, 1, 0], [1, 0, 0], [0, 0, 1]])


class Registration(NamedTuple):
    motion: np.ndarray  # from the frame's pixels to the reference's
    likeness: float  # the correlation of the aligned frames' coarse detail, less if they overlap little


def register(luminance: Luminance, frame: int, reference: int) -> Registration:
    """Search for a shift and a roll, then refine them by ECC at ever finer resolution."""
    shape = luminance.overviews[frame].shape
    side = np.sqrt(np.prod(shape))
    steps = [max(1, min(round(side / SEARCH_SIDE), min(shape) // 16))]
    while steps[-1] > 1 and side / steps[-1] < 0.75 * FINEST_SIDE:
        steps.append(max(1, steps[-1] // 2))

    motion, likeness = np.eye(3), 0.0
    for step in steps:
        moving, fixed = (_detail(luminance.reduced(index, step)) for index in (frame, reference))
        to_frame = rescaling(step * luminance.reduction)
        guess = (
            searched(moving, fixed, SEARCH_ROLLS) if step == steps[0] else np.linalg.inv(to_frame) @ motion @ to_frame
        )
        if step == steps[-1] != steps[0]:
            guess = _best_shift(moving, fixed, guess)
        rigid = np.allclose(guess[2, :2], 0)
        guess, score = refined(moving, fixed, guess, cv2.MOTION_EUCLIDEAN if rigid else cv2.MOTION_HOMOGRAPHY)
        if rigid:
            bent, bent_score = refined(moving, fixed, guess, cv2.MOTION_HOMOGRAPHY)
            if 1 - bent_score < PERSPECTIVE_GAIN * (1 - score):
                guess, score = bent, bent_score
        motion, aligned = to_frame @ guess @ np.linalg.inv(to_frame), resample(fixed, guess)
        overlap = float(np.isfinite(aligned).mean())  # chance correlations grow as its root shrinks
        likeness = max(likeness, overlap**0.5 * max(score, _usual_correlation(moving, aligned)))
    return Registration(motion / motion[2, 2], likeness)


def distinctness(luminance: Luminance, frame: int) -> float:
    """The likeness of a frame to itself under other noise: near 1 for a clear picture, near 0 for a flat one."""
    overview = luminance.overviews[frame]
    step = max(1, round(np.sqrt(overview.size) / SEARCH_SIDE / 2))
    rows, columns = np.array(overview.shape) // 2 * 2
    first, second = (
        _detail(reduce(overview[at:rows:2, at:columns:2], min(step, rows // 4, columns // 4))) for at in (0, 1)
    )
    return max(0.0, float(np.mean(first * second)))


def resample(
    image: np.ndarray, motion: np.ndarray, interpolation: int = cv2.INTER_LINEAR, border: int = cv2.BORDER_CONSTANT
) -> np.ndarray:
    """The image at the positions to which `motion` takes its own pixels; by default NaN beyond it."""
    flags = interpolation | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(image, SWAP_AXES @ motion @ SWAP_AXES, image.shape[1::-1], None, flags, border, np.nan)


def _detail(light: np.ndarray) -> np.ndarray:
    """A band-pass of the light's root at even contrast, so that no lamp, caption or shading decides the match."""
    light = filled(light).clip(0)
    root, wide = np.sqrt(light + float(light.mean())), max(3, np.sqrt(light.size) / 16)
    detail = smooth(root, 1) - smooth(root, wide)
    energy = smooth(detail * detail, wide)
    detail /= np.sqrt(energy + FLAT_ENERGY * float(energy.mean()) + (1e-4 * float(root.mean())) ** 2 + 1e-30)
    return detail / max(float(detail.std()), 0.1)


def _usual_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """The median over a 4×4 grid of the correlation, which a large thing in motion does not spoil."""
    first, second = np.where(np.isnan(second), np.float32(0), first), np.nan_to_num(second)
    products = first * second, first * first, second * second
    both, ours, theirs = (cv2.resize(product, (4, 4), interpolation=cv2.INTER_AREA) for product in products)
    return float(np.median(both / np.sqrt(ours * theirs + 1e-12)))


def searched(moving: np.ndarray, fixed: np.ndarray, rolls: Iterable[float]) -> np.ndarray:
    """The rigid motion of highest correlation, over all shifts and a few rolls."""
    centre, shape = (np.array(fixed.shape) - 1) / 2, 2 * np.array(fixed.shape)

    def spectra(image: np.ndarray, known: np.ndarray) -> np.ndarray:
        return rfft2(np.array([known, image, image**2], np.float32), shape)

    theirs = spectra(fixed, np.ones(fixed.shape))[[0, 2, 0, 1]]
    best, best_score = np.eye(3), 0.0
    for roll in rolls:
        turn = np.array([[np.cos(roll), -np.sin(roll), 0], [np.sin(roll), np.cos(roll), 0], [0, 0, 1]])
        turn[:2, 2] = centre - turn[:2, :2] @ centre
        turned = resample(moving, np.linalg.inv(turn))
        ours = spectra(np.nan_to_num(turned), np.isfinite(turned))[[0, 0, 2, 1]]
        area, their_energy, our_energy, product = irfft2(theirs * ours.conj(), shape)
        overlap, energy = area / fixed.size, (their_energy * our_energy).clip(1e-6)
        # Small overlaps match by chance more easily.
        scores = product / np.sqrt(energy) * overlap.clip(0) ** 0.25 * (overlap > LEAST_OVERLAP)
        if scores.max() > best_score + TURN_COST * bool(roll):
            shift = (np.unravel_index(scores.argmax(), scores.shape) + shape // 2) % shape - shape // 2
            best, best_score = rescaling(1, shift) @ turn, scores.max()
        if best_score > CONVINCING:
            break
    return best


def _best_shift(moving: np.ndarray, fixed: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """The motion, or that of a higher peak: coarse pixels cannot tell lines of text apart, and they dilute stars."""
    shape = np.array([fft.fast_length(length + length // 4) for length in fixed.shape])
    views = [np.nan_to_num(resample(fixed, each)) for each in (motion, np.eye(3))]
    spectra = fft.padded_spectra(np.array([*views, moving]), tuple(shape))
    surfaces = fft.irfft2(spectra[:2], spectra[2].conj())
    which, *peak = np.unravel_index(surfaces.argmax(), surfaces.shape)
    if surfaces.max() < HIGHER_PEAK * surfaces[0][np.ix_(*[[-1, 0, 1]] * 2)].max():
        return motion
    return (motion, np.eye(3))[which] @ rescaling(1, (peak + shape // 2) % shape - shape // 2)


def refined(moving: np.ndarray, fixed: np.ndarray, motion: np.ndarray, kind: int) -> tuple[np.ndarray, float]:
    """ECC from `motion`, and the correlation reached. If it fails or runs away, `motion` and 0."""
    rows = 3 if kind == cv2.MOTION_HOMOGRAPHY else 2
    found = SWAP_AXES @ (motion / motion[2, 2]) @ SWAP_AXES
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-4)
    try:
        guess, everywhere = found[:rows].astype(np.float32), np.ones(fixed.shape, np.uint8)
        score, found[:rows] = cv2.findTransformECC(moving, fixed, guess, kind, stop, everywhere, 1)
    except cv2.error:  # flat or unrelated pictures
        return motion, 0.0
    found = SWAP_AXES @ found @ SWAP_AXES
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * fixed.shape
    moved = np.abs(project(found, corners) - project(motion, corners)).max()
    return (found, score) if moved < 0.2 * max(fixed.shape) else (motion, 0.0)
