"""Means over bursts, the order of the methods, and their paired differences, from the records that go into JSON."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

Record = Mapping[str, Any]  # as `Comparison.as_dict` gives it, or {"error": ...} for a burst that could not be used
Means = dict[str, dict[str, dict[str, Any]]]  # by method and by score, what `mean_and_error` gives


class Column(NamedTuple):
    """How a score is shown. `sign` is 1 if more is better, -1 if less is, and 0 if it has no winner.

    Without a number of `decimals`, a score keeps four significant digits.
    """

    heading: str
    decimals: int | None = None
    sign: int = 0


# Methods are ranked by the first of these that they have.
COLUMNS = {
    "loss": Column("loss", sign=-1),
    "SSD": Column("SSD", 1, -1),
    "psnr": Column("PSNR", 2, 1),
    "PSNR unshifted": Column("PSNR unshifted", 2, 1),
    "ssim": Column("SSIM", 4, 1),
    "unseen": Column("unseen", 4),
    "seconds": Column("seconds", 2),
}


def column_of(key: str) -> Column:
    """A user's own metric is shown under its name, and has no winner, since it could point either way."""
    return COLUMNS.get(key, Column(key))


def scores_of(row: Record) -> dict[str, float]:
    """The numbers that one method has on one burst."""
    return {key: row[key] for key in COLUMNS if row.get(key) is not None} | row.get("metrics", {})


def mean_and_error(values: Sequence[float]) -> dict[str, Any]:
    """The "mean" of some values, its standard "error" (None for one value), and their "count"."""
    error = float(np.std(values, ddof=1) / np.sqrt(len(values))) if len(values) > 1 else None
    return {"mean": float(np.mean(values)), "error": error, "count": len(values)}


def means(records: Mapping[str, Record]) -> Means:
    """Each method's mean scores, from the best method to the worst. Those that failed on more bursts come later."""
    found = {
        name: {key: mean_and_error(list(values.values())) for key, values in scores.items()}
        for name, scores in _by_method(records).items()
    }
    keys = [key for key, column in COLUMNS.items() if column.sign and any(key in scores for scores in found.values())]
    return dict(sorted(found.items(), key=lambda item: [_merit(item[1], key) for key in keys], reverse=True))


def winners(found: Means, key: str) -> list[str]:
    """The methods with the best mean of one score, among those that have it on the most bursts."""
    merits = {name: _merit(scores, key) for name, scores in found.items() if key in scores}
    return [name for name, merit in merits.items() if column_of(key).sign and merit == max(merits.values())]


def undecided(losses: Mapping[str, Sequence[float]]) -> dict[str, list[str]]:
    """For each method, those that it beats through one lens and loses to through another."""

    def changes_sign(gaps: np.ndarray) -> bool:
        return bool(gaps.min() < 0 < gaps.max())

    return {
        name: [other for other, theirs in losses.items() if changes_sign(np.subtract(ours, theirs))]
        for name, ours in losses.items()
    }


def undecided_means(records: Mapping[str, Record]) -> dict[str, list[str]]:
    """`undecided` for the mean losses, with every burst's lens at its narrowest or its widest at once."""
    losses: dict[str, list[np.ndarray]] = {}
    for record in records.values():
        for name, row in record.get("methods", {}).items():
            if row.get("loss") is not None:
                losses.setdefault(name, []).append(np.array([row["loss"], *row.get("other_losses", ())]))
    return undecided({name: np.mean(np.broadcast_arrays(*rows), axis=0).tolist() for name, rows in losses.items()})


def differences(records: Mapping[str, Record]) -> Means:
    """Each method's scores less those of the first in `means`, burst by burst, on the bursts that both have.

    How hard a burst is cancels, so the error of such a mean is far below those of the two methods' own means.
    """
    order, scores = list(means(records)), _by_method(records)
    found: Means = {name: {} for name in order[1:]}
    for name in found:
        for key, ours in scores[name].items():
            theirs = scores[order[0]].get(key, {})
            if gaps := [value - theirs[burst] for burst, value in ours.items() if burst in theirs]:
                found[name][key] = mean_and_error(gaps)
    return found


def _by_method(records: Mapping[str, Record]) -> dict[str, dict[str, dict[str, float]]]:
    """The values by method, score and burst."""
    gathered: dict[str, dict[str, dict[str, float]]] = {}
    for burst, record in records.items():
        for name, row in record.get("methods", {}).items():
            gathered.setdefault(name, {})
            for key, value in scores_of(row).items():
                gathered[name].setdefault(key, {})[burst] = value
    return gathered


def _merit(scores: Mapping[str, Record], key: str) -> tuple[int, float]:
    return (scores[key]["count"], column_of(key).sign * scores[key]["mean"]) if key in scores else (0, 0)
