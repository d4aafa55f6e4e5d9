"""Restore one burst for each subfolder, here or on a Dask cluster."""

import argparse
from contextlib import closing
from pathlib import Path

from . import options
from .console import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER", help="each of its subfolders is a burst")
    add("-o", "--output", required=True, type=Path, metavar="OUT", help="the folder for the results")
    add("--format", choices=("tif", "png", "jpg", "dng", "fits", "npy", "jp2"), default="tif", help="default: tif")
    add("--overwrite", action="store_true", help="redo every burst, and replace files that mirestore did not write")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler whose workers see the same files")
    options.add_privacy(parser)
    options.add_reading(parser)
    options.add_restoring(parser)


def run(arguments: argparse.Namespace) -> int:
    from tqdm import tqdm

    from .jobs import Settings, find_jobs, run_jobs

    jobs = find_jobs(arguments.folder, arguments.output, f".{arguments.format}")
    restoring = options.restoring(arguments) | {"progress": False}
    writing = {"keep_location": arguments.keep_location}
    settings = Settings(options.reading(arguments), restoring, writing, arguments.overwrite)
    hidden = None if arguments.progress is None else not arguments.progress  # None leaves it to the terminal

    failures, skipped = [], 0
    with closing(run_jobs(jobs, settings, scheduler=arguments.scheduler)) as outcomes:
        for outcome in tqdm(outcomes, total=len(jobs), unit="burst", disable=hidden, leave=False):
            for warning in outcome.warnings:
                say(f"warning: {outcome.job.folder.name}: {warning}")
            if outcome.error:
                failures.append(f"failed: {outcome.job.folder.name}: {outcome.error}")
            elif outcome.skipped:
                skipped += 1
            else:
                tqdm.write(str(outcome.job.output))
    for failure in sorted(failures):
        say(failure)
    unchanged = f", {skipped} skipped as unchanged (--overwrite redoes them)" if skipped else ""
    say(f"{len(jobs) - len(failures) - skipped} restored, {len(failures)} failed{unchanged}")
    return 1 if failures else 0
