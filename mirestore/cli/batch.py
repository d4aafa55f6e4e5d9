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
    add("--format", choices=("tif", "png", "jpg", "dng"), default="tif", help="of the results (default: tif)")
    add("--overwrite", action="store_true", help="restore again the bursts that already have a result")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler whose workers see the same files")
    options.add_reading(parser)
    options.add_restoring(parser)


def run(arguments: argparse.Namespace) -> int:
    from tqdm import tqdm

    from .jobs import find_jobs, run_jobs

    jobs = find_jobs(arguments.folder, arguments.output, f".{arguments.format}")
    waiting = [job for job in jobs if arguments.overwrite or not job.output.is_file()]
    reading, restoring = options.reading(arguments), options.restoring(arguments) | {"progress": False}
    hidden = None if arguments.progress is None else not arguments.progress  # None leaves it to the terminal

    failures = []
    with closing(run_jobs(waiting, reading, restoring, scheduler=arguments.scheduler)) as outcomes:
        for outcome in tqdm(outcomes, total=len(waiting), unit="burst", disable=hidden, leave=False):
            for warning in outcome.warnings:
                say(f"warning: {outcome.job.folder.name}: {warning}")
            if outcome.error:
                failures.append(f"failed: {outcome.job.folder.name}: {outcome.error}")
            else:
                tqdm.write(str(outcome.job.output))
    for failure in sorted(failures):
        say(failure)
    skipped = f", {len(jobs) - len(waiting)} skipped (--overwrite redoes them)" if len(waiting) < len(jobs) else ""
    say(f"{len(waiting) - len(failures)} restored, {len(failures)} failed{skipped}")
    return 1 if failures else 0
