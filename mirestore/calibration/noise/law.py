"""The variance at each brightness, in the frames' own values, so that a wrong guess of their encoding cannot spoil it.

Noise shows everywhere, while blur, aliasing and misalignment show only where there is structure, and in proportion to
it. So the squared differences between frames are fitted as

    noise(level) + mismatch × structure

with one curve for the burst, and a mismatch for each pair. Every term is linear, and none can be negative.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

KNOTS = 8
STRUCTURE_QUANTILES = (0.15, 0.4, 0.7)  # the groups into which the cells of one level are split
CALMEST, DISTURBED = 0.15, 2.2  # a cell whose surroundings differ this many times as much as the calmest has moved
CAP = 8.0  # times a group's usual square; more is a cosmic ray or the like
SCATTER = 0.12  # of a group's log variance, however many cells it has: no law holds more exactly
BENDING = 0.5  # by which the curve may depart from shot and read noise, in the log, where the frames do not tell
READ_SHARE = 0.5  # of the variance, which read noise is expected to stay under
ROUNDS = 5
STRONGEST = 0.97  # the quantile of structure from which the mismatch is bounded


class Cells(NamedTuple):
    """One channel of a difference between frames, as the means of small cells."""

    squares: np.ndarray
    structure: np.ndarray  # the energy of the slopes that the frames share
    around: np.ndarray  # the usual square of the cells nearby
    levels: np.ndarray  # (frames, cells): the value in each of the frames
    factors: np.ndarray  # (frames, cells): how much of its variance the difference has


class Law(NamedTuple):
    """The variance at some levels, and how well the frames tell each: one over the variance of its log."""

    levels: np.ndarray
    variances: np.ndarray
    support: np.ndarray

    def of(self, cells: Cells) -> np.ndarray:
        """The noise in these cells' squares."""
        return np.mean(np.interp(cells.levels, self.levels, self.variances) * cells.factors, axis=0)


def knots(differences: list[Cells]) -> np.ndarray:
    """Levels that lie close where many cells do, and still reach the few bright ones."""
    levels = np.concatenate([each.levels[:, :: 1 + len(each.squares) // 1000].ravel() for each in differences])
    common = np.quantile(levels, np.linspace(0.002, 0.998, KNOTS))
    return (common + np.linspace(common[0], common[-1], KNOTS)) / 2 + 1e-6 * np.arange(KNOTS)


def most_mismatch(cells: Cells) -> float:
    """The mismatch if the cells of most structure had no noise at all."""
    strongest = cells.structure >= np.quantile(cells.structure, STRONGEST)
    return float(np.median(cells.squares[strongest]) / (np.median(cells.structure[strongest]).clip(0) + 1e-30))


def fitted_law(differences: list[Cells], levels: np.ndarray, usual: np.ndarray, least: np.ndarray) -> Law:
    """The law of one channel at these `knots`.

    Parameters
    ----------
    usual : (KNOTS, 2) ndarray
        What shot noise and read noise of 1 come to at those levels. The curve is kept near a sum of the two.
    least : (KNOTS,) ndarray
        The least variance.
    """
    groups = [_groups(cells, levels) for cells in differences]
    shares, structure, squares, counts = map(np.concatenate, zip(*groups, strict=True))
    which = np.repeat(np.eye(len(groups)), [len(group[0]) for group in groups], axis=0)
    squares = np.maximum(squares, shares @ least)
    # Mismatch is far less even than noise. The more of a group's square it may be, the less the group tells.
    mismatched = np.minimum(structure * (which @ [most_mismatch(cells) for cells in differences]) / squares, 3)
    precision = 1 / (SCATTER**2 + 0.5 / counts + mismatched**2)
    terms = np.hstack([shares, which * structure[:, None], np.zeros((len(shares), 2))])
    departures = np.hstack([np.eye(KNOTS), np.zeros((KNOTS, len(groups))), -usual])
    expected, weights = squares, precision
    curve = straight = np.full(KNOTS, np.exp(np.average(np.log(squares / shares.sum(axis=1)), weights=precision)))
    for _ in range(ROUNDS):
        rows, read = np.sqrt(weights) / expected, np.zeros(terms.shape[1])
        read[-1] = np.median(usual[:, 1] / straight) / READ_SHARE
        system = np.vstack([terms * rows[:, None], departures / (BENDING * np.sqrt(curve * straight))[:, None], read])
        norms = np.linalg.norm(system, axis=0) + 1e-30
        solution = nnls(system / norms, np.r_[squares * rows, np.zeros(KNOTS + 1)], maxiter=100 * len(norms))[0] / norms
        straight = np.maximum(usual @ solution[-2:], least)
        curve = np.maximum(solution[:KNOTS], np.maximum(BENDING * straight, least))
        expected = np.maximum(terms @ solution, squares / CAP)
        weights = precision / (1 + precision * np.log(squares / expected) ** 2 / CAP)
    return Law(levels, curve, (weights / expected**2) @ (shares * curve) ** 2)


def _groups(cells: Cells, levels: np.ndarray) -> tuple[np.ndarray, ...]:
    """For cells of like level and structure: each knot's share in their noise, their structure, square and number."""
    band = np.digitize(cells.levels.mean(axis=0), (levels[1:] + levels[:-1]) / 2)
    calm = _ranks(cells.around, band) < CALMEST
    usual = np.bincount(band, cells.around * calm) / np.bincount(band, calm).clip(1)
    kept = calm | (cells.around <= DISTURBED * usual[band])
    cells, band = Cells(*(each[..., kept] for each in cells)), band[kept]
    labels = band * (len(STRUCTURE_QUANTILES) + 1) + np.digitize(_ranks(cells.structure, band), STRUCTURE_QUANTILES)
    counts = np.bincount(labels)
    labels, counts = (np.cumsum(counts > 0) - 1)[labels], counts[counts > 0]

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(labels, values) / counts

    squares = mean(np.minimum(cells.squares, CAP * mean(np.sqrt(cells.squares))[labels] ** 2))
    places = np.array([np.interp(mean(own), levels, np.arange(KNOTS)) for own in cells.levels])
    hats = (1 - np.abs(places[..., None] - np.arange(KNOTS))).clip(0)
    shares = np.mean(hats * np.array([mean(own) for own in cells.factors])[..., None], axis=0)
    return shares, mean(cells.structure).clip(0), squares, counts


def _ranks(values: np.ndarray, band: np.ndarray) -> np.ndarray:
    """The share of each value's band that is smaller."""
    sizes, ranks = np.bincount(band), np.empty(len(band))
    ranks[np.argsort(band + values.astype(float) / (3 * float(np.abs(values).max()) + 1e-30))] = np.arange(len(band))
    return (ranks - (np.cumsum(sizes) - sizes)[band]) / sizes[band]
