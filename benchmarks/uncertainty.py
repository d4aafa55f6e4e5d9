"""How many true values lie within one and two of `uncertainty`'s standard deviations: ideally 68 % and 95 %.

python benchmarks/uncertainty.py
python benchmarks/uncertainty.py dark --seed 20
python benchmarks/uncertainty.py shake-x2 --photos grass gravel --data FMD
"""

from pathlib import Path

import numpy as np
from harness import new_parser, parse_with_names, run_script, shots, write_results, write_tables
from quality import SUITES

import mirestore
from mirestore.evaluation.datasets import fmd
from mirestore.evaluation.metrics import BORDER, without_border
from mirestore.evaluation.tables import Table

CASES = (
    "shake",
    "dark",
    "moving",
    "shake-x2",
    "steady-x2",
    "raw-x2",
    "camera-x4",
    "low-light",
    "night-phone",
    "phone-x2",
)


def coverage(burst, truth, scale, workers):
    """The shares within one and two standard deviations."""
    model = mirestore.fit(burst, scale=scale, workers=workers)
    errors = mirestore.restore(burst, model=model, workers=workers).clip(0, 1) - truth.clip(0, 1)
    ratios = without_border(np.abs(errors) / mirestore.uncertainty(burst, model, workers=workers), BORDER)
    return [float(np.mean(ratios < deviations)) for deviations in (1, 2)]


def main(argv=None):
    parser = new_parser(__doc__)
    parser.add_argument("--data", type=Path, help="the FMD set, for real frames too")
    arguments = parse_with_names(parser, argv, "suite", SUITES, CASES)
    shares = {
        suite: {
            name: coverage(burst, truth, model.scale, arguments.workers)
            for name, burst, truth, model in shots(arguments, **SUITES[suite])
        }
        for suite in arguments.names or CASES
    }
    if arguments.data:
        real = fmd(arguments.data)
        shares["fmd"] = {
            each.name: coverage(each.burst, each.score.keywords["truth"], 1, arguments.workers) for each in real
        }
    means = {suite: np.mean(list(photos.values()), axis=0) for suite, photos in shares.items()}
    means["all"] = np.mean(list(means.values()), axis=0)
    rows = [[suite, *(f"{100 * share:.0f}" for share in mean)] for suite, mean in means.items()]
    table = Table(["suite", "% within one", "% within two"], rows, title="coverage")
    stem = arguments.output / "-".join(["uncertainty", *arguments.names])
    write_results(stem, shares, str(table))
    write_tables(stem, [table])


if __name__ == "__main__":
    run_script(main)
