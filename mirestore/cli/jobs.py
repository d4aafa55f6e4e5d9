"""From files to a file: one burst, or a folder of them, in a child process or on a Dask cluster."""

import hashlib
import os
import threading
import warnings
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import mirestore
from mirestore import io
from mirestore._runtime.atomic import check_writable
from mirestore.burst import Burst
from mirestore.cli.worker import Worker, WorkerDiedError
from mirestore.errors import InputError, RestorationWarning
from mirestore.io.formats import blaming, kind_of
from mirestore.io.listing import visible_entries
from mirestore.io.replacing import mark_of
from mirestore.model.forward import ForwardModel

CONNECT_SECONDS = 10  # a scheduler that is up answers well within this
RECIPE_DIGITS = 16
WITHOUT_EFFECT = ("workers", "progress")  # on a result

# A burst already uses every core, and warnings are caught for the whole process. So a Dask worker's threads take turns.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Job:
    """A burst's folder, and where its result goes. Both are absolute, since workers start elsewhere."""

    folder: Path
    output: Path


@dataclass(frozen=True)
class Settings:
    """What all jobs of a batch share: keywords for `read`, `restore` and `write`, and whether to redo everything."""

    reading: dict[str, Any]
    restoring: dict[str, Any]
    writing: dict[str, Any]
    overwrite: bool = False


@dataclass(frozen=True)
class Outcome:
    """How a job ended: with no error if its result was written, or was skipped as already there."""

    job: Job
    error: str | None = None
    warnings: tuple[str, ...] = ()
    skipped: bool = False


def restore_to_file(
    burst: Burst, output: Path, writing: dict[str, Any], *, model: ForwardModel | None = None, **options: Any
) -> tuple[np.ndarray, ForwardModel]:
    """Restore `burst` and write the result with its reference frame's capture data.

    Parameters
    ----------
    burst : Burst
    output : Path
        Checked before the work starts.
    writing : dict
        Keywords for `write`.
    model : ForwardModel, optional
        Fitted if not given.
    **options
        Those of `restore`.

    Returns
    -------
    image : ndarray
    model : ForwardModel
    """
    io.check_output(output, burst)
    if model is None:
        model = mirestore.fit(burst, **{name: value for name, value in options.items() if name != "smoothing"})
        options = {name: options[name] for name in ("smoothing", "workers", "progress") if name in options}
    image = mirestore.restore(burst, model=model, **options)
    io.write(output, image, like=burst, reference=model.reference or 0, encoding=model.encoding, **writing)
    return image, model


def find_jobs(folder: Path, results: Path, suffix: str) -> list[Job]:
    """A job for each subfolder of `folder`, in natural order. The folder `results` is made, and is never a burst."""
    if not folder.is_dir():
        raise InputError(f"cannot read {folder}: there is no such folder")
    bursts = [path for path in visible_entries(folder) if path.is_dir() and path.resolve() != results.resolve()]
    if not bursts:
        raise InputError(f"{folder} has no subfolders; batch takes one for each burst, and restore a single burst")
    try:
        results.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {results}: {error.strerror}") from error
    check_writable(results / f"result{suffix}")
    return [Job(path.absolute(), results.absolute() / f"{path.name}{suffix}") for path in bursts]


def run_jobs(
    jobs: Sequence[Job], settings: Settings, *, scheduler: str | None = None
) -> Generator[Outcome, None, None]:
    """Run the jobs, and yield their outcomes as they end. One that fails does not stop the others.

    Parameters
    ----------
    jobs : sequence of Job
    settings : Settings
    scheduler : str, optional
        The address of a Dask scheduler, which gives the job of a worker that dies to another. Closing the generator
        withdraws the jobs that have not started. By default the jobs run in turn, in a child process.
    """
    if scheduler is None:
        yield from _run_in_child(jobs, settings)
        return
    try:
        from distributed import Client, as_completed
    except ImportError as error:
        raise InputError('--scheduler needs the "dask" extra; install mirestore[dask]') from error
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from error
    with client:
        # Not pure: what a job does depends on the files, so it must not be merged with an equal one from before.
        futures = {client.submit(run_job, job, settings, pure=False): job for job in jobs}
        for future in as_completed(futures, loop=client.loop):
            try:
                outcome = future.result()
            except Exception as error:  # such as a burst that has killed several workers
                outcome = Outcome(futures[future], _describe(error))
            yield outcome


def _run_in_child(jobs: Sequence[Job], settings: Settings) -> Iterator[Outcome]:
    with closing(Worker()) as worker:
        for job in jobs:
            try:
                yield worker.call(run_job, job, settings)
            except WorkerDiedError as error:
                yield Outcome(job, str(error))


def run_job(job: Job, settings: Settings) -> Outcome:
    """Read, restore and write one burst. Running it twice does no harm, since a result appears whole or not at all."""
    with _ONE_AT_A_TIME, warnings.catch_warnings(record=True, action="always", category=RestorationWarning) as caught:
        try:
            recipe = _recipe(job, settings)
            if not settings.overwrite:
                io.check_replaceable(job.output)
                if (mark := mark_of(job.output)) and mark.recipe == recipe:
                    return Outcome(job, skipped=True)
            burst = io.read(job.folder, **settings.reading)
            restore_to_file(burst, job.output, settings.writing | {"recipe": recipe}, **settings.restoring)
        except Exception as error:
            return Outcome(job, _describe(error))
    return Outcome(job, warnings=tuple(str(warning.message) for warning in caught))


def _recipe(job: Job, settings: Settings) -> str:
    """A digest of all that decides a result. It goes by content, since copying a folder changes its files' times."""
    digest = hashlib.sha256()
    for name, value in sorted((settings.reading | settings.restoring | settings.writing).items()):
        if name in ("valid", "lens"):  # a long array prints only in part
            digest.update(name.encode() + repr(np.shape(value)).encode() + np.asarray(value).tobytes())
        elif name not in WITHOUT_EFFECT:
            digest.update(f"{name}={value!r};".encode())
    for path in visible_entries(job.folder):
        if (kind_of(path) or path.suffix == ".msk") and path.is_file():
            with blaming(path), path.open("rb") as file:
                digest.update(os.fsencode(path.name) + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:RECIPE_DIGITS]


def _describe(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
