"""Score methods on frames that they did not see, with or without a ground truth."""

import argparse
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from ..errors import InputError
from . import options
from .console import quiet_decoders, say

NORMS = ("backprojected", "l1", "l2")
BORDER_HELP = "left out against the truth (default: 12, or 0 with --no-register)"
METHOD_HELP = (
    "one more method: zhang2014, module:name, script.py:name, weights (.pth, .safetensors), an .onnx file, "
    "or a finished picture"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="FRAMES", help="a burst; or a folder of them, or a path with {burst}")
    add_methods(parser)
    add("--truth", type=Path, metavar="FILE", help="adds PSNR and SSIM; for many bursts, a path with {burst}")
    add("--metric", action="append", default=[], metavar="MODULE:NAME", help="one more function of (image, truth)")
    add("--no-register", action="store_true", help="fit no shift or gain: plain PSNR and SSIM")
    add("--border", type=options.whole_number, metavar="PIXELS", help=BORDER_HELP)
    add("--held-out", type=int, nargs="+", metavar="N", help="the frames to score on (default: a random third)")
    add("--all-frames", action="store_true", help="hold none out, and score against the truth alone")
    add("--seed", type=options.whole_number, default=0, help="of the choice of held-out frames (default: 0)")
    add("--norm", choices=NORMS, default=NORMS[0], help=f"the loss on the held-out frames (default: {NORMS[0]})")
    add("--means-only", action="store_true", help="for many bursts, leave out the rows of each burst")
    output = parser.add_mutually_exclusive_group().add_argument
    output("--json", action="store_true", help="print JSON in place of tables")
    output("--csv", action="store_true", help="print the tables as CSV")
    output("--latex", action="store_true", help="print the tables as LaTeX")
    options.add_report(parser)
    options.add_reading(parser)
    options.add_restoring(parser)


def add_methods(parser: argparse.ArgumentParser) -> None:
    """Add the options that choose the methods. The benchmarks have them too."""
    parser.add_argument("--method", action="append", default=[], metavar="[NAME=]METHOD", help=METHOD_HELP)
    parser.add_argument(
        "--only",
        action="store_true",
        help="run no others; --method then also takes mirestore, bicubic, average, fba and drizzle",
    )


def chosen_methods(arguments: argparse.Namespace, **restoring: Any) -> dict[str, Any]:
    """The functions that the options of `add_methods` ask for, with mirestore under these options of `restore`."""
    from ..evaluation.methods import BUILT_IN, built_in, resolve_all

    sys.path.append(str(Path.cwd()))  # for module:name; last, so that no file here hides an installed module
    usual = built_in(**restoring)
    given = resolve_all(arguments.method) if arguments.method or arguments.only else {}
    given = {name: usual["mirestore"] if method is BUILT_IN["mirestore"] else method for name, method in given.items()}
    if arguments.only:
        return given
    if taken := [name for name, method in given.items() if usual.get(name, method) is not method]:
        raise InputError(f"{taken[0]} is the name of a built-in method; give yours another, as NAME=METHOD")
    return usual | given


def run(arguments: argparse.Namespace) -> int:
    from ..evaluation import summary
    from ..evaluation.collection import holds_bursts
    from ..evaluation.tables import as_csv, as_latex, as_markdown

    options.check_outputs(arguments, arguments.report)
    many = len(arguments.inputs) == 1 and holds_bursts(arguments.inputs[0])
    with redirect_stdout(sys.stderr):  # what a method prints must not end up in the JSON
        records, sections = _compare(arguments, many)

    if many:
        document = {"bursts": records, "means": summary.means(records), "differences": summary.differences(records)}
        tables = [summary.means_table(records, alone=arguments.means_only)]
        if not arguments.means_only:
            tables.insert(0, summary.burst_table(records))
        tables += [summary.differences_table(records)] if document["differences"] else []
    else:
        (document,) = records.values()
        tables = [summary.comparison_table(document)]
    if arguments.json:
        print(json.dumps(document, indent=2))
    else:
        print((as_csv if arguments.csv else as_latex if arguments.latex else as_markdown)(*tables), end="")
    if arguments.report:
        from ..report import options_section, table_section, write_page

        sections.append(options_section(options.as_typed(arguments)))
        write_page(arguments.report, "Comparison", [*map(table_section, tables if many else []), *sections])
    failures = summary.failures(records)
    if arguments.csv:  # it has no room for notes
        for failure in failures:
            say(failure)
    return int(bool(failures))


def _compare(arguments: argparse.Namespace, many: bool) -> tuple[dict[str, Any], list[str]]:
    """Each burst's record by name, and its section of the report if there is to be one."""
    from ..evaluation.collection import compare_each
    from ..evaluation.compare import compare
    from ..evaluation.methods import import_object
    from ..io import read

    restoring = options.restoring(arguments)
    # Every method gets the reference first, and the scale with its call.
    methods = chosen_methods(arguments, **{key: restoring[key] for key in restoring.keys() - {"reference", "scale"}})
    keywords = {key: value for key, value in restoring.items() if key != "smoothing"}
    keywords |= {key: getattr(arguments, key) for key in ("truth", "held_out", "all_frames", "seed", "norm")}
    keywords |= {"register": not arguments.no_register, "border": arguments.border}
    keywords["metrics"] = {metric.rpartition(":")[2]: import_object(metric) for metric in arguments.metric}

    if many:
        outcomes = compare_each(arguments.inputs[0], methods, **options.reading(arguments), **keywords)
    else:
        with quiet_decoders():
            burst = read(arguments.inputs, **options.reading(arguments))
        outcomes = iter([("", compare(burst, methods, levels=arguments.levels, **keywords))])
    records, sections = {}, []
    for name, outcome in outcomes:
        records[name] = {"error": str(outcome)} if isinstance(outcome, InputError) else outcome.as_dict()
        if arguments.report and not isinstance(outcome, InputError):
            from ..report import comparison_section

            sections.append(comparison_section(outcome, name if many else None))
    return records, sections
