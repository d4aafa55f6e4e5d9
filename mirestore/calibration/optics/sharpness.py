"""How blurred a picture is in each direction, judged by its sharpest edges and by its spectrum."""

import numpy as np
from scipy import ndimage

from ...operators import Differences, fft

SHARPEST = 0.1  # the quantile of edge widths that is taken for the blur alone
STRONG = 0.8  # the quantile of gradient above which edges are measured
DIRECTIONS = np.arange(4) * np.pi / 4  # down, down and right, right, up and right
FEWEST_EDGES = 15
STEP_VARIANCE = -0.15  # what is measured in photographs that are sharp to the pixel
MOST_UNEVEN = 0.7  # a direction that seems softer than the whole by more than this may simply lack sharp edges
SPECTRAL_SLOPE = 2.6  # the power of sharp photographs falls with about this power of frequency
PHASE_DAMPING = 0.05  # frequencies that a kernel passes with less power than this are mostly noise
LOW_BAND, HIGH_BAND = (0.3, 0.7), (1.1, 1.6)  # radians a pixel at scale 2, where a burst resolves both


def edge_variances(pictures: list[np.ndarray], scale: int = 1) -> np.ndarray | None:
    """The variance of the blur along each of `DIRECTIONS`, in pixels, or None if there are too few edges.

    The pictures are grey light, with `scale` pixels to each of the camera's.
    """
    angles, variances = np.concatenate([_edges(picture, scale) for picture in pictures], axis=1)
    if len(angles) < 2 * FEWEST_EDGES:
        return None
    pooled = np.quantile(variances, SHARPEST)
    facing = [variances[np.abs(np.sin(angles - direction)) < np.sin(np.pi / 7)] for direction in DIRECTIONS]
    sharpest = [np.quantile(some, SHARPEST) if len(some) >= FEWEST_EDGES else pooled for some in facing]
    return np.minimum(sharpest, pooled + MOST_UNEVEN) - STEP_VARIANCE


def spectral_variances(pictures: list[np.ndarray], scale: int) -> np.ndarray:
    """The same from how much faster than a sharp photograph's the spectrum falls: a blur v takes exp(−v ω²) of it.

    The pictures have one shape.
    """
    rows, columns = fft.frequencies(pictures[0].shape)
    radius, angle = np.hypot(rows, columns), np.arctan2(columns, rows)
    power = _power([np.sqrt(picture.clip(0)) for picture in pictures])
    excess = np.log(power * radius**SPECTRAL_SLOPE + 1e-30)
    bands = [
        (radius * np.sqrt(scale / 2) > low) & (radius * np.sqrt(scale / 2) < high)
        for low, high in (LOW_BAND, HIGH_BAND)
    ]
    variances = []
    for direction in DIRECTIONS:
        low, high = (band & (np.abs(np.sin(angle - direction)) < np.sin(np.pi / 7)) for band in bands)
        variances.append(
            (excess[low].mean() - excess[high].mean()) / (np.mean(radius[high] ** 2) - np.mean(radius[low] ** 2))
        )
    return np.array(variances)


def kernel_presence(picture: np.ndarray, kernel: np.ndarray) -> float:
    """How much of the ripple in a kernel's spectrum shows in a picture's: about 1 if it blurred it, 0 if not.

    It is a regression of log power on the kernel's, beside smooth terms for all that a scene may have of its own.
    """
    rows, columns = fft.frequencies(picture.shape)
    band = (np.hypot(rows, columns) > 0.1) & (np.hypot(rows, columns) < 1.4)
    level, angle = np.log(np.hypot(rows, columns)[band]), np.arctan2(columns, rows)[band]
    ripple = np.log(np.abs(fft.kernel_spectra(kernel, picture.shape))[band] ** 2 + 2e-3)
    turns = [wave(order * angle) for order in (2, 4) for wave in (np.cos, np.sin)]
    terms = [
        ripple,
        np.ones_like(level),
        level,
        level**2,
        np.exp(2 * level),
        *turns,
        level * turns[0],
        level * turns[1],
    ]
    return float(np.linalg.lstsq(np.transpose(terms), np.log(_power([picture])[band] + 1e-30))[0][0])


def phase_gain(picture: np.ndarray, kernel: np.ndarray) -> float:
    """How much sparser a picture's edges get when a kernel is undone whole than when only its strength is: a log.

    The two have one spectrum. The phase of the true kernel gathers each edge, and any other scatters it.
    """
    picture = picture[:, : picture.shape[1] // 2 * 2]
    window = np.outer(*(np.minimum(1, 5 * np.hanning(length)) for length in picture.shape))
    spectra = fft.rfft2(window * Differences()(picture))
    transfer = fft.kernel_spectra(kernel, picture.shape)
    whole, strength = (
        np.hypot(*fft.irfft2(spectra * each / (np.abs(transfer) ** 2 + PHASE_DAMPING))).sum()
        for each in (transfer.conj(), np.abs(transfer))
    )
    return float(np.log((strength + 1e-30) / (whole + 1e-30)))


def _power(pictures: list[np.ndarray]) -> np.ndarray:
    """The sum of the windowed power spectra."""
    window = np.sqrt(np.outer(*(np.hanning(length + 2)[1:-1] for length in pictures[0].shape)))
    # The Laplacian is divided out again; it keeps the strong low frequencies from leaking into the rest.
    spectra = fft.rfft2(np.array([window * ndimage.laplace(picture) for picture in pictures]))
    return np.sum(np.abs(spectra) ** 2, axis=0) / (Differences.power(*fft.frequencies(window.shape)) ** 2 + 1e-9)


def _edges(light: np.ndarray, scale: int) -> np.ndarray:
    """The direction of each strong, isolated step, and the variance of its blur.

    A step blurred by variance v and smoothed by σ has a slope in proportion to (v + σ²)^-½; two σ give v.
    """
    narrow, wide = 0.6 + 0.1 * scale, 1.6 + 0.4 * scale
    fine, coarse = (
        np.array([ndimage.gaussian_filter(light, sigma, order=order) for order in ((1, 0), (0, 1))])
        for sigma in (narrow, wide)
    )
    strength, border = np.hypot(*coarse), int(2 * wide)
    points = np.array(np.nonzero((strength > np.quantile(strength, STRONG))[border:-border, border:-border])) + border
    peak = strength[*points]
    normal = coarse[:, *points] / peak

    def across(plane: np.ndarray, distance: float) -> np.ndarray:
        return ndimage.map_coordinates(plane, points + distance * normal, order=1, mode="nearest")

    def slope(distance: float) -> np.ndarray:
        return across(fine[0], distance) * normal[0] + across(fine[1], distance) * normal[1]

    centre = slope(0)
    step = (
        (peak >= across(strength, 1)) & (peak >= across(strength, -1)) & (centre > 0.95 * np.hypot(*fine[:, *points]))
    )
    for distance in (-2 * wide, -wide, wide, 2 * wide):
        step &= slope(distance) > -0.15 * centre  # a thin line, with its second edge, would pass for a sharper step
    ratio = (np.max([centre, slope(0.5), slope(-0.5)], axis=0) / peak)[step] ** 2
    return np.array(
        [np.arctan2(normal[1], normal[0])[step], (wide**2 - ratio * narrow**2) / np.maximum(ratio - 1, 1e-3)]
    )
