"""From files to a file: one burst, or a folder of them, in a child process or on a Dask cluster."""

import hashlib
import os
import threading
import warnings
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import mirestore
from mirestore import io
from mirestore.burst import Burst
from mirestore.cli.worker import Worker, WorkerDiedError
from mirestore.errors import InputError, RestorationWarning
from mirestore.io.formats import blaming, kind_of
from mirestore.io.listing import visible_entries
from mirestore.io.replacing import mark_of
from mirestore.io.writing import format_of, rendering_for

if TYPE_CHECKING:  # a batch's own process restores nothing, and need not wait for Numba
    from mirestore.model.forward import ForwardModel

CONNECT_SECONDS = 10  # a scheduler that is up answers well within this
RECIPE_DIGITS = 16
NOTICEABLE_SHARE = 0.01  # of a picture
WITHOUT_EFFECT = ("workers", "progress")  # on a result

# A burst already uses every core, and warnings are caught for the whole process. So a Dask worker's threads take turns.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Job:
    """A burst's folder, where its result goes, and its files if they are not all that the folder holds.

    The paths are absolute, since workers start elsewhere.
    """

    folder: Path
    output: Path
    files: tuple[Path, ...] = ()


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
    burst: Burst, output: Path, writing: dict[str, Any], *, model: "ForwardModel | None" = None, **options: Any
) -> tuple[np.ndarray, "ForwardModel"]:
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
    io.check_output(output, burst, scale=options.get("scale", 1) if model is None else model.scale, **writing)
    if model is None:
        model = mirestore.fit(burst, **{name: value for name, value in options.items() if name != "smoothing"})
        options = {name: options[name] for name in ("smoothing", "workers", "progress") if name in options}
    image = mirestore.restore(burst, model=model, **options)
    io.write(output, image, like=burst, reference=model.reference or 0, encoding=model.encoding, **writing)
    _warn_of_lost_light(output, image, burst, model, writing)
    return image, model


def _warn_of_lost_light(
    output: Path, image: np.ndarray, burst: Burst, model: "ForwardModel", writing: dict[str, Any]
) -> None:
    chosen = format_of(output, None, None)
    if not chosen.is_for_viewing or writing.get("tone_map") or "hdr_peak" in burst.metadata[0]:
        return
    rendering = rendering_for(chosen, image, burst, model.reference or 0, model.encoding)
    conversion = rendering.conversion(chosen.name, writing.get("depth"))
    if (share := rendering.clipped_share(conversion)) >= NOTICEABLE_SHARE:
        remedy = "--tone-map shows it, and a .dng or a .tif with --depth float keeps it"
        warnings.warn(f"{share:.0%} of the result is above white, and is clipped; {remedy}", RestorationWarning, 2)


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
                if (mark := mark_of(job.output)) and mark.recipe == recipe:
                    return Outcome(job, skipped=True)
                io.check_replaceable(job.output)
            burst = io.read(job.files or job.folder, **settings.reading)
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
        elif name in ("dark", "flat"):
            digest.update(name.encode() + _content(value))
        elif name not in WITHOUT_EFFECT:
            digest.update(f"{name}={value!r};".encode())
    digest.update(_content(job.files or [job.folder]))
    return digest.hexdigest()[:RECIPE_DIGITS]


def _content(paths: Sequence[Path]) -> bytes:
    """The name and a digest of each file among the paths and in their folders that `read` may open."""
    parts = []
    for given in paths:
        for path in visible_entries(given) if given.is_dir() else [given, given.with_name(f"{given.name}.msk")]:
            if (kind_of(path) or path.suffix == ".msk") and path.is_file():
                with blaming(path), path.open("rb") as file:
                    parts.append(os.fsencode(path.name) + hashlib.file_digest(file, "sha256").digest())
    return b"".join(parts)


def _describe(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
