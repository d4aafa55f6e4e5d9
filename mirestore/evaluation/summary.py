"""Scores as tables, sorted with the winners marked: of one burst, of many, their means and their differences."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from .alignment import GAIN_LIMITS
from .ranking import Record, column_of, differences, mean_and_error, means, scores_of, undecided_means, winners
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
DIGITS, ERROR_DIGITS = 4, 3  # significant ones; losses often differ by under a hundredth
UNDECIDED = "?"
NOTABLE_EXCESS = 0.5  # of the unseen detail's root mean square
UNVERIFIED = "unverified: made elsewhere, and may have seen the held-out frames"


def comparison_table(record: Record) -> Table:
    """One burst's methods, from the best to the worst: by the loss, or by PSNR if no frame was held out."""
    headings, rows = _method_rows(record, [record])
    split = f"Inputs: frames {_list(record['input_frames'])}. Held out: {_list(record['held_out']) or 'none'}."
    return Table(
        headings, rows, [split, *_lens_note(record), *_undecided_note({"": record}), *_notes({"": record})]
    ).with_wins()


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


def means_table(records: Mapping[str, Record], *, alone: bool = False) -> Table:
    """Each method's means over the bursts on which it ran. `alone`, it also has the notes of `burst_table`."""
    found, keys = means(records), _keys(records.values())
    cells = _ranked_cells(records, keys)
    rows = [[name, *cells[name], _count(scores)] for name, scores in found.items()]
    notes = ["Means over the bursts, with their standard errors.", *_undecided_note(records)]
    if len({row[-1] for row in rows} - {"0"}) > 1:
        notes.append("Means over different bursts do not compare.")
    if alone:
        notes += _notes(records)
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
    mean, error, decimals = found["mean"], found["error"], column_of(key).decimals
    if decimals is None:
        decimals = _decimals(max(abs(mean), error or 0), DIGITS)
        decimals = min(decimals, _decimals(error, ERROR_DIGITS)) if error else decimals
    text = f"{mean:{'+' if signed else ''}z.{decimals}f}"
    if error is None:
        return Figures(text, {"": mean}, best)
    return Figures(f"{text} ± {error:.{decimals}f}", {"": mean, "error": error}, best)


def _decimals(size: float, digits: int) -> int:
    """Those that give a number of this size so many significant digits."""
    return max(0, digits - 1 - int(np.floor(np.log10(size)))) if 0 < size < np.inf else 0


def _method_rows(record: Record, among: Collection[Record]) -> tuple[list[str], list[list[str]]]:
    """The headings that some records need, and the ranked methods of one of them."""
    keys = _keys(among)
    registered = _rows(each for each in among if each.get("register", True))
    fitted = [kind for kind in ALIGNMENTS if any(row.get(kind) for _, row in registered)]
    headings = ["method", *(column_of(key).heading for key in keys), *(h for kind in fitted for h in ALIGNMENTS[kind])]
    rows = [
        [
            _label(name, [record]),
            *cells,
            *(cell for kind in fitted for cell in _alignment_cells(record["methods"][name][kind])),
        ]
        for name, cells in _ranked_cells({"": record}, keys).items()
    ]
    return headings, rows


def _over_bursts(
    records: Mapping[str, Record], keys: list[str], rows: list[list[str]], notes: list[str], title: str
) -> Table:
    labelled = [[_label(name, records.values()), *cells] for name, *cells in rows]
    return Table(["method", *(column_of(key).heading for key in keys), "bursts"], labelled, notes, title)


def _ranked_cells(records: Mapping[str, Record], keys: list[str]) -> dict[str, list[Figures]]:
    """Each method's mean scores, from the best to the worst. An undecided loss is marked, and wins nothing."""
    found, rivals = means(records), undecided_means(records)

    def cell(name: str, key: str) -> Figures:
        figures = score_cell(key, found[name].get(key), best=name in winners(found, key))
        if key != "loss" or not rivals.get(name):
            return figures
        return Figures(f"{figures} {UNDECIDED}", {**figures.parts, "undecided": len(rivals[name])})

    return {name: [cell(name, key) for key in keys] for name in found}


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
    rules, registered = [f"Scale {first['scale']}."], first.get("register", True)
    if first["held_out"]:
        alignment = "after a fitted shift (rows, columns) and gain" if registered else "with no shift or gain"
        rules = [
            f"Scale {first['scale']}, seed {first['seed']}. The loss is {LOSSES[first['norm']]}, {alignment}.",
            "Unseen is the root mean square of the detail that no frame can see.",
        ]
    if (border := first["border"]) is not None:
        alignment = "follow their own shift and gain" if registered else "have no shift or gain"
        rules.append(f"Scores against the truth {alignment}, and omit a border of {border} pixels.")
    if not all(row["verified"] for _, row in _rows(usable)):
        rules.append(f"* {UNVERIFIED}.")
    return rules


def _notes(records: Mapping[str, Record]) -> list[str]:
    notes = [*_rules(records.values()), *failures(records)]
    gains = [row["truth_alignment"]["gain"] for _, row in _rows(records.values()) if row.get("truth_alignment")]
    if np.isin(gains, GAIN_LIMITS).any():
        notes.append("A truth gain is at its limit, so the result and the truth may be in different units.")
    patterned = [name for name, row in _rows(records.values()) if _is_patterned(row)]
    if patterned:
        notes.append(
            f"More unseen detail than a scene would have, such as a checkerboard: {_list(dict.fromkeys(patterned))}."
        )
    return notes


def _is_patterned(row: Record) -> bool:
    return (row.get("unseen_excess") or 0) > NOTABLE_EXCESS * (row.get("unseen") or 0)


def _lens_note(record: Record) -> list[str]:
    if not record.get("lens_widths"):
        return []
    narrowest, likeliest, widest = record["lens_widths"]
    return [f"The scoring lens is {likeliest:.2f} input pixels wide; {narrowest:.2f} to {widest:.2f} is plausible."]


def _undecided_note(records: Mapping[str, Record]) -> list[str]:
    order, rivals = list(means(records)), undecided_means(records)
    later = {
        name: [other for other in order[place:] if other in rivals.get(name, ())] for place, name in enumerate(order)
    }
    groups = [f"{name} against {' and '.join(others)}" for name, others in later.items() if others]
    return (
        [f"{UNDECIDED} Undecided, as the order changes over the plausible lenses: {'; '.join(groups)}."]
        if groups
        else []
    )


def _rows(records: Iterable[Record]) -> list[tuple[str, Record]]:
    return [item for record in records for item in record.get("methods", {}).items()]


def _keys(records: Iterable[Record]) -> list[str]:
    keys = dict.fromkeys(key for _, row in _rows(records) for key in scores_of(row))
    return sorted(keys, key=lambda key: key == "seconds")


def _label(name: str, records: Iterable[Record]) -> str:
    return name if all(row.get("verified", True) for other, row in _rows(records) if other == name) else f"{name} *"


def _list(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))
