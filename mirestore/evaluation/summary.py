"""Scores as tables, and their means over bursts. All of it works on the dictionaries that go into JSON."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Record = Mapping[str, Any]  # as `Comparison.as_dict` gives it, or {"error": ...} for a burst that could not be used

# The heading and the format of each score. Others are shown under their own name.
COLUMNS = {"loss": ("loss", ".5f"), "psnr": ("PSNR", ".2f"), "ssim": ("SSIM", ".4f"), "seconds": ("seconds", ".2f")}
UNVERIFIED = "unverified: made elsewhere, and may have seen the held-out frames"


@dataclass(frozen=True)
class Table:
    """Cells of plain text, and notes that go below them. It prints as Markdown, padded to read well as it is."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()

    def __str__(self) -> str:
        lines = [[" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in (self.headings, *self.rows)]
        widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        text = "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
        return "\n\n".join([text, "\n".join(self.notes)]).rstrip()


def comparison_table(record: Record) -> Table:
    """One burst's methods, from the least loss to the most."""
    keys = _keys([record])
    ranked = sorted(record["methods"].items(), key=lambda item: (item[1]["loss"] is None, item[1]["loss"]))
    rows = [
        [_label(name, row), *(_number(key, scores_of(row).get(key)) for key in keys), *_alignment(row["alignment"])]
        for name, row in ranked
    ]
    split = f"Inputs: frames {_list(record['input_frames'])}. Held out: {_list(record['held_out'])}."
    return Table(
        ["method", *map(_heading, keys), "shift", "gain"], rows, [split, *_rules([record]), *_failures(record)]
    )


def burst_table(records: Mapping[str, Record]) -> Table:
    """A row for each method on each burst."""
    keys = _keys(records.values())
    rows = [
        [
            burst,
            _list(record["held_out"]),
            _label(name, row),
            *(_number(key, scores_of(row).get(key)) for key in keys),
            *_alignment(row["alignment"]),
        ]
        for burst, record in records.items()
        for name, row in record.get("methods", {}).items()
    ]
    failures = [f"{burst}: {failure}" for burst, record in records.items() for failure in _failures(record)]
    headings = ["burst", "held out", "method", *map(_heading, keys), "shift", "gain"]
    return Table(headings, rows, [*_rules(records.values()), *failures])


def means_table(records: Mapping[str, Record]) -> Table:
    """Each method's means over the bursts on which it ran."""
    keys, summary = _keys(records.values()), means(records)
    marked = {name: _label(name, row) for record in records.values() for name, row in record.get("methods", {}).items()}
    rows = [
        [marked[name], *(_with_error(key, scores.get(key)) for key in keys), str(_count(scores))]
        for name, scores in summary.items()
    ]
    notes = ["Means over the bursts, with their standard errors."]
    if len({_count(scores) for scores in summary.values()} - {0}) > 1:
        notes.append("Means over different bursts do not compare.")
    return Table(["method", *map(_heading, keys), "bursts"], rows, notes)


def means(records: Mapping[str, Record]) -> dict[str, dict[str, dict[str, Any]]]:
    """For each method and score: its "mean", the standard "error" of that (None for one burst), and the "count"."""
    gathered: dict[str, dict[str, list[float]]] = {}
    for record in records.values():
        for name, row in record.get("methods", {}).items():
            gathered.setdefault(name, {})
            for key, value in scores_of(row).items():
                gathered[name].setdefault(key, []).append(value)
    return {name: {key: mean_and_error(values) for key, values in lists.items()} for name, lists in gathered.items()}


def mean_and_error(values: Sequence[float]) -> dict[str, Any]:
    """The "mean" of some values, its standard "error", and their "count"."""
    error = float(np.std(values, ddof=1) / np.sqrt(len(values))) if len(values) > 1 else None
    return {"mean": float(np.mean(values)), "error": error, "count": len(values)}


def scores_of(row: Record) -> dict[str, float]:
    """The numbers that one method has on one burst."""
    return {key: row[key] for key in COLUMNS if row.get(key) is not None} | row.get("metrics", {})


def _keys(records: Iterable[Record]) -> list[str]:
    rows = [row for record in records for row in record.get("methods", {}).values()]
    return sorted(dict.fromkeys(key for row in rows for key in scores_of(row)), key=lambda key: key == "seconds")


def _rules(records: Iterable[Record]) -> list[str]:
    """How the scores were made, so that a table can be quoted alone."""
    usable = [record for record in records if "methods" in record]
    if not usable:
        return []
    kind = "absolute" if usable[0]["norm"] == "l1" else "squared"
    rules = [
        f"Scale {usable[0]['scale']}, seed {usable[0]['seed']}. The loss is the mean {kind} error on the held-out "
        "frames, after the shift (rows, columns) and gain shown."
    ]
    if (border := usable[0]["border"]) is not None:
        rules.append(f"Scores against the truth follow their own shift and gain, and omit a border of {border} pixels.")
    if not all(row["verified"] for record in usable for row in record["methods"].values()):
        rules.append(f"* {UNVERIFIED}.")
    return rules


def _failures(record: Record) -> list[str]:
    if "error" in record:
        return [record["error"]]
    return [f"{name} failed: {row['error']}" for name, row in record["methods"].items() if row["error"]]


def _label(name: str, row: Record) -> str:
    return name if row.get("verified", True) else f"{name} *"


def _heading(key: str) -> str:
    return COLUMNS[key][0] if key in COLUMNS else key


def _number(key: str, value: float | None) -> str:
    return "–" if value is None else format(value, COLUMNS[key][1] if key in COLUMNS else ".4g")


def _with_error(key: str, summary: Record | None) -> str:
    if summary is None:
        return _number(key, None)
    return " ± ".join(_number(key, summary[part]) for part in ("mean", "error") if summary[part] is not None)


def _count(scores: Record) -> int:
    return max((summary["count"] for summary in scores.values()), default=0)


def _alignment(alignment: Record | None) -> list[str]:
    if alignment is None:
        return ["–", "–"]
    return ["{:+z.2f}, {:+z.2f}".format(*alignment["shift"]), f"{alignment['gain']:.3f}"]


def _list(frames: Iterable[int]) -> str:
    return ", ".join(map(str, frames))
