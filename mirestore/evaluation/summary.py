"""Scores as tables, sorted with the winners marked: of one burst, of many, their means and their differences."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from .alignment import GAIN_LIMITS
from .ranking import Means, Record, column_of, differences, mean_and_error, means, scores_of, winners
from .tables import Figures, Table

__all__ = [
    "Table",
    "burst_table",
    "comparison_table",
    "differences",
    "differences_table",
    "failures",
    "mean_and_error",
    "means",
    "means_table",
    "score_cell",
]

ALIGNMENTS = {"alignment": ("shift", "gain"), "truth_alignment": ("truth shift", "truth gain")}
LOSSES = {
    "backprojected": "the mean square of the correction that the held-out frames ask for",
    "l1": "the mean absolute error on the held-out frames",
    "l2": "the mean squared error on the held-out frames",
}
UNVERIFIED = "unverified: made elsewhere, and may have seen the held-out frames"


def comparison_table(record: Record) -> Table:
    """One burst's methods, from the best to the worst: by the loss, or by PSNR if no frame was held out."""
    headings, rows = _method_rows(record, [record])
    split = f"Inputs: frames {_list(record['input_frames'])}. Held out: {_list(record['held_out']) or 'none'}."
    return Table(headings, rows, [split, *_notes({"": record})]).with_wins()


def burst_table(records: Mapping[str, Record]) -> Table:
    """A row for each method on each burst."""
    rows = [
        [burst, _list(record.get("held_out", ())), *row]
        for burst, record in records.items()
        for row in _method_rows(record, records.values())[1]
    ]
    headings = ["burst", "held out", *_method_rows({}, records.values())[0]]
    if not any(row[1] for row in rows):
        headings, *rows = (row[:1] + row[2:] for row in (headings, *rows))
    return Table(headings, rows, _notes(records), "bursts").with_wins()


def means_table(records: Mapping[str, Record]) -> Table:
    """Each method's means over the bursts on which it ran."""
    found, keys = means(records), _keys(records.values())
    rows = [[name, *_score_cells(found, name, keys), _count(scores)] for name, scores in found.items()]
    notes = ["Means over the bursts, with their standard errors."]
    if len({row[-1] for row in rows} - {"0"}) > 1:
        notes.append("Means over different bursts do not compare.")
    return _over_bursts(records, keys, rows, notes, "means").with_wins()


def differences_table(records: Mapping[str, Record]) -> Table:
    """Each method's paired differences from the best."""
    keys, best = _keys(records.values()), next(iter(means(records)), "the best")
    rows = [
        [name, *(score_cell(key, scores.get(key), signed=True) for key in keys), _count(scores)]
        for name, scores in differences(records).items()
    ]
    note = f"Paired differences: each method's score less that of {best} on the same burst, with the standard error."
    return _over_bursts(records, keys, rows, [note], "differences")


def failures(records: Mapping[str, Record]) -> list[str]:
    """A line for each burst that could not be used, and for each method that failed on one."""
    lines = []
    for burst, record in records.items():
        errors = [f"{name} failed: {row['error']}" for name, row in _rows([record]) if row["error"]]
        lines += [f"{burst}: {error}" if burst else error for error in (record.get("error"), *errors) if error]
    return lines


def score_cell(key: str, found: Record | None, *, best: bool = False, signed: bool = False) -> Figures:
    """What `mean_and_error` gave for a score, in that score's style."""
    if found is None:
        return Figures()
    style = column_of(key).style
    text = format(found["mean"], f"+z{style}" if signed else style)
    if found["error"] is None:
        return Figures(text, {"": found["mean"]}, best)
    return Figures(f"{text} ± {found['error']:{style}}", {"": found["mean"], "error": found["error"]}, best)


def _method_rows(record: Record, among: Collection[Record]) -> tuple[list[str], list[list[str]]]:
    """The headings that some records need, and the ranked methods of one of them."""
    keys, found = _keys(among), means({"": record})
    fitted = [kind for kind in ALIGNMENTS if any(row.get(kind) for _, row in _rows(among))]
    headings = ["method", *(column_of(key).heading for key in keys), *(h for kind in fitted for h in ALIGNMENTS[kind])]
    rows = [
        [
            _label(name, [record]),
            *_score_cells(found, name, keys),
            *(cell for kind in fitted for cell in _alignment_cells(record["methods"][name][kind])),
        ]
        for name in found
    ]
    return headings, rows


def _over_bursts(
    records: Mapping[str, Record], keys: list[str], rows: list[list[str]], notes: list[str], title: str
) -> Table:
    labelled = [[_label(name, records.values()), *cells] for name, *cells in rows]
    return Table(["method", *(column_of(key).heading for key in keys), "bursts"], labelled, notes, title)


def _score_cells(found: Means, name: str, keys: list[str]) -> list[Figures]:
    return [score_cell(key, found[name].get(key), best=name in winners(found, key)) for key in keys]


def _alignment_cells(alignment: Record | None) -> list[Figures]:
    if alignment is None:
        return [Figures(), Figures()]
    (down, across), gain = alignment["shift"], alignment["gain"]
    shift = Figures(f"{down:+z.2f}, {across:+z.2f}", {"rows": down, "columns": across})
    return [shift, Figures(f"{gain:.3f}", {"": gain})]


def _count(scores: Record) -> Figures:
    count = max((found["count"] for found in scores.values()), default=0)
    return Figures(str(count), {"": count})


def _rules(records: Iterable[Record]) -> list[str]:
    """How the scores were made, so that a table can be quoted alone."""
    usable = [record for record in records if "held_out" in record]
    if not usable:
        return []
    first = usable[0]
    rules = [f"Scale {first['scale']}."]
    if first["held_out"]:
        rules = [
            f"Scale {first['scale']}, seed {first['seed']}. The loss is {LOSSES[first['norm']]}, "
            "after the shift (rows, columns) and gain shown."
        ]
    if (border := first["border"]) is not None:
        rules.append(f"Scores against the truth follow the truth shift and gain, and omit a border of {border} pixels.")
    if not all(row["verified"] for _, row in _rows(usable)):
        rules.append(f"* {UNVERIFIED}.")
    return rules


def _notes(records: Mapping[str, Record]) -> list[str]:
    notes = [*_rules(records.values()), *failures(records)]
    gains = [row["truth_alignment"]["gain"] for _, row in _rows(records.values()) if row.get("truth_alignment")]
    if np.isin(gains, GAIN_LIMITS).any():
        notes.append("A truth gain is at its limit, so the result and the truth may be in different units.")
    return notes


def _rows(records: Iterable[Record]) -> list[tuple[str, Record]]:
    return [item for record in records for item in record.get("methods", {}).items()]


def _keys(records: Iterable[Record]) -> list[str]:
    keys = dict.fromkeys(key for _, row in _rows(records) for key in scores_of(row))
    return sorted(keys, key=lambda key: key == "seconds")


def _label(name: str, records: Iterable[Record]) -> str:
    return name if all(row.get("verified", True) for other, row in _rows(records) if other == name) else f"{name} *"


def _list(frames: Iterable[int]) -> str:
    return ", ".join(map(str, frames))
