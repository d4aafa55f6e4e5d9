"""Restore one burst for each subfolder or each run of loose files, here or on a Dask cluster."""

import argparse
from contextlib import closing
from pathlib import Path

from . import options
from .console import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER", help="each of its subfolders is a burst, unless --gap is given")
    add("--gap", type=options.amount, metavar="SECONDS", help="split loose files where capture times are further apart")
    add("-o", "--output", required=True, type=Path, metavar="OUT", help="the folder for the results")
    add("--format", choices=("tif", "png", "jpg", "dng", "fits", "npy", "jp2"), default="tif", help="default: tif")
    add("--overwrite", action="store_true", help="redo every burst, and replace files that mirestore did not write")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler whose workers see the same files")
    options.add_writing(parser)
    options.add_reading(parser)
    options.add_restoring(parser)


def run(arguments: argparse.Namespace) -> int:
    from tqdm import tqdm

    from ..io.listing import list_inputs
    from ..io.writing import format_of
    from .finding import find_jobs
    from .jobs import Settings, run_jobs

    # What would fail every burst fails once, before the first.
    suffix, reading, writing = f".{arguments.format}", options.reading(arguments), options.writing(arguments)
    format_of(arguments.output / f"*{suffix}", None, None, depth=writing.get("depth"), tone_map=arguments.tone_map)
    corrections = [path for name in ("dark", "flat") if name in reading for path in list_inputs(reading[name])[1]]
    settings = Settings(reading, options.restoring(arguments) | {"progress": False}, writing, arguments.overwrite)
    aside = [*corrections, *options.mask_paths(arguments)]
    jobs, unread = find_jobs(arguments.folder, arguments.output, suffix, gap=arguments.gap, aside=aside)
    hidden = None if arguments.progress is None else not arguments.progress  # None leaves it to the terminal

    failures, restored, skipped = [f"failed: {error}" for error in unread], 0, 0
    with closing(run_jobs(jobs, settings, scheduler=arguments.scheduler)) as outcomes:
        for outcome in tqdm(outcomes, total=len(jobs), unit="burst", disable=hidden, leave=False):
            for warning in outcome.warnings:
                say(f"warning: {outcome.job.output.stem}: {warning}")
            if outcome.error:
                failures.append(f"failed: {outcome.job.output.stem}: {outcome.error}")
            elif outcome.skipped:
                skipped += 1
            else:
                restored += 1
                tqdm.write(str(outcome.job.output))
    for failure in sorted(failures):
        say(failure)
    unchanged = f", {skipped} skipped as unchanged (--overwrite redoes them)" if skipped else ""
    say(f"{restored} restored, {len(failures)} failed{unchanged}")
    return 1 if failures else 0
