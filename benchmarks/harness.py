"""What the benchmarks share: photographs, simulated cases, options, and the files that they write."""

import argparse
import json
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from skimage import data

from mirestore import InputError
from mirestore.burst import as_burst
from mirestore.cli.compare import add_methods
from mirestore.evaluation import protocols, ranking, summary
from mirestore.evaluation.compare import run_method
from mirestore.evaluation.datasets import Case
from mirestore.evaluation.ranges import check_against_frame
from mirestore.evaluation.simulation import simulate_with_model
from mirestore.evaluation.tables import SIGNATURE, Table, as_csv, as_latex

PHOTOS = ("astronaut", "coffee", "chelsea")  # in scikit-image's wheel
SIDE = 256  # of a truth, in pixels


def new_parser(description):
    """The options of every quality benchmark."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_methods(parser)
    parser.add_argument("--photos", nargs="+", default=PHOTOS, help="names in skimage.data, or files")
    parser.add_argument("--side", type=int, default=SIDE, help=f"of the truths, in pixels (default: {SIDE})")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, help="threads (default: one for each core)")
    parser.add_argument("--output", type=Path, default=Path("results"), help="a folder (default: results)")
    return parser


def parse_with_names(parser, argv, kind, known, default):
    """The arguments, among them the `names` of some `known` cases of a `kind`, such as suites."""
    parser.add_argument("names", nargs="*", metavar=kind.upper(), help=f"default: {', '.join(default)}")
    arguments = parser.parse_args(argv)
    if unknown := set(arguments.names) - set(known):
        parser.error(f"there is no {kind} {unknown.pop()}")
    return arguments


def run_script(main):
    """Call `main`, with bad input as one line and exit status 2."""
    try:
        main()
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)


def photograph(name):
    """A picture that scikit-image ships, or else the path as it is."""
    return getattr(data, name)() if name in data.__all__ else name


def shots(arguments, frames=6, scale=1, **camera):
    """For each photograph: its name, a simulated burst, the truth and the true model."""
    size = (arguments.side // scale,) * 2
    for number, name in enumerate(arguments.photos):
        seed = arguments.seed + number
        burst, truth, model = simulate_with_model(photograph(name), frames, scale, seed, size=size, **camera)
        yield name, burst if burst.cfa is not None else in_eight_bits(burst), truth, model


def in_eight_bits(frames):
    """The frames as a JPEG or PNG would hold them, with nothing said of their encoding."""
    return as_burst([np.rint(255 * np.clip(frame, 0, 1)).astype(np.uint8) for frame in frames])


def simulated_case(name, burst, truth):
    return Case(name, burst, len(truth) // burst.size[0], partial(protocols.usual, truth=truth))


def evaluate(case, methods):
    """The record of every method on all frames of one case, in the form that `summary` takes."""
    rows = {}
    for name, method in methods.items():
        run = run_method(method, case.burst, case.scale)
        scores, error = {}, run.error
        if run.image is not None:
            try:
                check_against_frame(run.image, case.burst)
            except InputError as refusal:
                error = f"cannot score its result: {refusal}"
            else:
                scores = case.score(run.image)
        rows[name] = {"seconds": run.seconds, "verified": run.verified, "error": error, "metrics": scores}
        outcome = error or ", ".join(f"{key} {value:.4g}" for key, value in scores.items())
        print(f"{case.name}, {name}: {outcome}", file=sys.stderr)
    return {"methods": rows}


def write_groups(stem, groups):
    """Write and print the means and paired differences of groups of records, with a plot of their PSNRs."""
    means = {group: ranking.means(records) for group, records in groups.items()}
    document, tables, parts = {}, [], []
    for group, records in groups.items():
        differences = ranking.differences(records)
        document[group] = {"cases": records, "means": means[group], "differences": differences}
        own = [summary.means_table(records), *([summary.differences_table(records)] if differences else [])]
        parts += [f"### {group}", *map(str, own)]
        tables += [replace(table, title=f"{group}: {table.title}") for table in (summary.burst_table(records), *own)]
    psnrs = overview(means)
    write_results(stem, document, "\n\n".join([*parts, f"### Mean PSNR\n\n{psnrs}"]), _plot_means(means))
    write_tables(stem, tables, [*tables, psnrs])


def overview(means):
    """The mean PSNRs, with a row for each group and a column for each method."""
    names = list(dict.fromkeys(name for methods in means.values() for name in methods))

    def cell(methods, name):
        psnr, best = methods.get(name, {}).get("psnr"), name in ranking.winners(methods, "psnr")
        return summary.score_cell("psnr", psnr and psnr | {"error": None}, best=best)

    rows = [[group, *(cell(methods, name) for name in names)] for group, methods in means.items()]
    return Table(["", *names], rows, title="mean PSNR")


def write_tables(stem, tables, typeset=None):
    """Write `stem`.csv and .tex. The latter may have other tables, since it need not fit them in one rectangle."""
    stem.with_suffix(".csv").write_text(as_csv(*tables), "utf-8")
    stem.with_suffix(".tex").write_text(as_latex(*typeset or tables), "utf-8")


def write_results(stem, document, text, figure=None):
    """Write `stem`.json, .md and .png, and print the text with the package's version."""
    text = f"{text}\n\n{SIGNATURE}"
    stem.parent.mkdir(parents=True, exist_ok=True)
    stem.with_suffix(".json").write_text(json.dumps(document, indent=2) + "\n", "utf-8")
    stem.with_suffix(".md").write_text(text + "\n", "utf-8")
    if figure is not None:
        figure.savefig(stem.with_suffix(".png"), dpi=120)
    print(text)


def _plot_means(means):
    heights = [1.5 + len(methods) for methods in means.values()]
    figure = Figure((7, 0.6 + 0.28 * sum(heights)), layout="constrained")
    panels = figure.subplots(len(means), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (group, methods) in zip(panels, means.items(), strict=True):
        scores = {name: scores["psnr"] for name, scores in methods.items() if "psnr" in scores}
        values, errors = ([score[key] or 0 for score in scores.values()] for key in ("mean", "error"))
        axes.errorbar(values, range(len(scores)), xerr=errors, fmt="o")
        axes.set_yticks(range(len(scores)), scores, parse_math=False)
        axes.set(title=group, ylim=(max(1, len(scores)) - 0.5, -0.5))
        axes.grid(axis="y", alpha=0.4)
    panels[-1].set_xlabel("mean PSNR in dB, with its standard error")
    return figure
