"""The order of the methods, their paired differences, and the tables as CSV and LaTeX."""

import csv
import io

import numpy as np
import pytest

from mirestore.evaluation import summary
from mirestore.evaluation.tables import Table, as_csv, as_latex


def records_of(**psnrs):
    """Each method has a PSNR for each burst, or None where it failed."""
    return {
        f"burst {index}": {"methods": {name: {"psnr": values[index], "error": None} for name, values in psnrs.items()}}
        for index in range(3)
    }


def parsed(text):
    return list(csv.DictReader(io.StringIO(text)))


RECORDS = records_of(worse=[19, 28, 37], patchy=[None, None, 39.5], better=[20, 30, 40])


def test_methods_are_sorted_and_one_that_skips_hard_bursts_cannot_win():
    rows = parsed(as_csv(summary.means_table(RECORDS)))
    assert [(row["method"], row["best in"]) for row in rows] == [("better", "PSNR"), ("worse", ""), ("patchy", "")]
    assert float(rows[0]["PSNR error"]) == pytest.approx(10 / np.sqrt(3), rel=1e-12)


def test_differences_are_paired_burst_by_burst():
    found = summary.differences(RECORDS)
    assert found["worse"]["psnr"] == pytest.approx({"mean": -2, "error": 1 / np.sqrt(3), "count": 3})
    assert found["patchy"]["psnr"] == {"mean": -0.5, "error": None, "count": 1}
    assert "worse & $-$2.00 $\\pm$ 0.58 & 3 \\\\" in as_latex(summary.differences_table(RECORDS))


def test_less_loss_ranks_first_and_a_users_metric_has_no_winner():
    methods = {
        "sharp": {"loss": 0.2, "psnr": 31, "metrics": {"mine": 1}},
        "faithful": {"loss": 0.1, "psnr": 30, "metrics": {"mine": 2}},
    }
    lines = as_latex(summary.means_table({"one": {"methods": methods}})).splitlines()
    assert lines[lines.index("\\midrule") + 1 : lines.index("\\bottomrule")] == [
        "faithful & \\textbf{0.10000000} & 30.00 & 2 & 1 \\\\",
        "sharp & 0.20000000 & \\textbf{31.00} & 1 & 1 \\\\",
    ]
    assert "\\begin{tabular}{lrrrr}" in lines


def test_several_tables_make_one_rectangle():
    rows = parsed(as_csv(summary.burst_table(RECORDS), summary.differences_table(RECORDS)))
    assert [row["table"] for row in rows] == ["bursts"] * 9 + ["differences"] * 2
    assert [(row["method"], row["PSNR"]) for row in rows[:3]] == [("better", "20.0"), ("worse", "19.0"), ("patchy", "")]
    assert rows[-2]["PSNR"] == "-2.0"


def test_users_text_stays_text():
    table = Table(["@head"], [['=1+1,"a"'], ["\t-x"], ["[50%] a_b & \\input{c}"]], ["a note\n\\input{d}"])
    assert [row["'@head"] for row in parsed(as_csv(table))] == ['\'=1+1,"a"', "'-x", "[50%] a_b & \\input{c}"]
    lines = as_latex(table).splitlines()
    assert lines[0] == "% a note \\input{d}"
    assert "{[}50\\%] a\\_b \\& \\textbackslash{}input\\{c\\} \\\\" in lines
