"""Tables of text and numbers, as Markdown, CSV and LaTeX. Whatever users wrote in them stays text."""

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from .. import __version__

SIGNATURE = f"Scored by mirestore {__version__}."
MISSING = "–"
WINS = "best in"  # the heading of the column that names a row's winning scores; LaTeX sets those in bold instead
FORMULA_STARTS = ("=", "+", "-", "@")  # a spreadsheet would run a cell that starts with one of these
LATEX_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "{}$&#_%"}
    | {sign: f"{{{sign}}}" for sign in "[*"}  # at the start of a row, they would belong to the \\ before it
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$", "×": r"$\times$", "–": "--"}
)


class Figures(str):
    """A cell's rounded text, with the numbers behind it.

    Attributes
    ----------
    parts : dict
        Each number, by what CSV adds to the column's heading for it: "" for the score, "error" for its standard error.
    best : bool
        Whether it beats its rivals.
    """

    parts: Mapping[str, float | None]
    best: bool

    def __new__(cls, text: str = MISSING, parts: Mapping[str, float | None] | None = None, best: bool = False) -> Self:
        cell = super().__new__(cls, text)
        cell.parts, cell.best = parts or {}, best
        return cell


@dataclass(frozen=True)
class Table:
    """Cells of plain text, and notes that go below them. It prints as Markdown, padded to read well as it is.

    The `title` tells several tables apart in one CSV or LaTeX file.
    """

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    title: str = ""

    def __str__(self) -> str:
        lines = [[_one_line(cell).replace("|", "\\|") for cell in row] for row in (self.headings, *self.rows)]
        widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        text = "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
        return "\n\n".join([text, "\n".join(self.notes)]).rstrip()

    def with_wins(self) -> "Table":
        """The table with one more column, which names the columns in which each row is best."""
        wins = (
            [heading for heading, cell in zip(self.headings, row, strict=True) if _is_best(cell)] for row in self.rows
        )
        rows = [[*row, ", ".join(won)] for row, won in zip(self.rows, wins, strict=True)]
        return Table([*self.headings, WINS], rows, self.notes, self.title)


def as_markdown(*tables: Table) -> str:
    """The tables, with a blank line between them, and the package's version."""
    return "\n\n".join([*map(str, tables), SIGNATURE]) + "\n"


def as_csv(*tables: Table) -> str:
    """One rectangle of unrounded numbers. With several tables, its first column has the title of each row's."""
    records = [
        ({"table": _as_text(table.title)} if len(tables) > 1 else {})
        | _csv_fields(table.headings, row)
        | {"mirestore version": __version__}
        for table in tables
        for row in table.rows
    ]
    stream = io.StringIO()
    writer = csv.DictWriter(stream, dict.fromkeys(key for record in records for key in record), lineterminator="\n")
    writer.writeheader()
    writer.writerows(records)
    return stream.getvalue()


def as_latex(*tables: Table) -> str:
    """A `tabular` for each table, with the winners in bold and the notes as comments. It needs `booktabs`."""
    return "\n".join(map(_tabular, tables))


def _csv_fields(headings: Sequence[str], row: Sequence[str]) -> dict[str, str | float | None]:
    fields: dict[str, str | float | None] = {}
    for heading, cell in zip(headings, row, strict=True):
        if isinstance(cell, Figures):
            fields |= {_as_text(f"{heading} {part}"): value for part, value in cell.parts.items()}
        else:
            fields[_as_text(heading)] = _as_text(cell)
    return fields


def _as_text(text: str) -> str:
    text = _one_line(text)
    return f"'{text}" if text.startswith(FORMULA_STARTS) else text


def _tabular(table: Table) -> str:
    columns = [column for column in zip(table.headings, *table.rows, strict=True) if column[0] != WINS]
    alignment = "".join("r" if isinstance(column[-1], Figures) else "l" for column in columns)
    head, *body = (" & ".join(map(_latex_cell, row)) + r" \\" for row in zip(*columns, strict=True))
    comments = [f"% {_one_line(note)}" for note in (table.title, *table.notes, SIGNATURE) if note]
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", head, r"\midrule", *body, r"\bottomrule"]
    return "\n".join([*comments, *lines, r"\end{tabular}", ""])


def _latex_cell(cell: str) -> str:
    text = _one_line(cell).translate(LATEX_ESCAPES)
    if isinstance(cell, Figures) and cell.parts:
        text = text.replace("-", "$-$")
    return rf"\textbf{{{text}}}" if _is_best(cell) else text


def _is_best(cell: str) -> bool:
    return isinstance(cell, Figures) and cell.best


def _one_line(text: str) -> str:
    return " ".join(text.split())
