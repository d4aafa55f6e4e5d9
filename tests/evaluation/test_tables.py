"""The order of the methods, their paired differences, and the tables as CSV and LaTeX."""

import csv
import io

import numpy as np
import pytest

from mirestore import __version__
from mirestore.evaluation import summary
from mirestore.evaluation.tables import Table, as_csv, as_latex, as_markdown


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
        "faithful & \\textbf{0.1000} & 30.00 & 2.000 & 1 \\\\",
        "sharp & 0.2000 & \\textbf{31.00} & 1.000 & 1 \\\\",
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


def test_every_format_states_the_version():
    table = summary.means_table(RECORDS)
    assert f"mirestore {__version__}" in as_markdown(table)
    assert f"% Scored by mirestore {__version__}" in as_latex(table)
    assert {row["mirestore version"] for row in parsed(as_csv(table))} == {__version__}


@pytest.mark.parametrize(
    ("mean", "error", "text"),
    [
        (1.23456e-5, 2.1e-7, "0.00001235 ± 0.00000021"),
        (0.0456789, None, "0.04568"),
        (0.008768, 0.001199, "0.00877 ± 0.00120"),
        (0, 0, "0 ± 0"),
    ],
)
def test_a_loss_has_four_digits_and_its_error_at_most_three(mean, error, text):
    assert summary.score_cell("loss", {"mean": mean, "error": error}) == text


def test_means_whose_order_changes_with_the_lens_are_undecided_and_win_nothing():
    losses = {"soft": (2, 1, 4), "sharp": (3, 5, 2), "bad": (7, 6, 8)}
    record = {"methods": {name: {"loss": loss, "other_losses": others} for name, (loss, *others) in losses.items()}}
    table = summary.means_table({"one": record, "two": record})
    assert [(row.get("loss undecided"), row["best in"]) for row in parsed(as_csv(table))] == [
        ("1", ""),
        ("1", ""),
        ("", ""),
    ]
    assert "soft against sharp." in str(table)
