"""The bursts of a batch: subfolders, or loose files that were taken together."""

from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from .._runtime.atomic import check_writable
from ..errors import InputError
from ..io.formats import kind_of
from ..io.grouping import Group, by_capture_time
from ..io.listing import visible_entries
from .console import quiet_decoders, say
from .jobs import Job


def find_jobs(
    folder: Path, results: Path, suffix: str, *, gap: float | None = None, aside: Collection[Path] = ()
) -> tuple[list[Job], list[InputError]]:
    """A job for each burst in natural order, and why any loose file cannot be read. The folder `results` is made.

    Neither `results` nor the files and folders `aside` are bursts.
    """
    if not folder.is_dir():
        raise InputError(f"cannot read {folder}: there is no such folder")
    passed_over = {path.resolve() for path in (results, *aside)}
    if gap is None:
        jobs, errors = _of_subfolders(folder, results.absolute(), suffix, passed_over), list[InputError]()
    else:
        jobs, errors = _of_loose_files(folder, results.absolute(), suffix, passed_over, gap)
    try:
        results.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {results}: {error.strerror}") from error
    check_writable(results / f"result{suffix}")
    return jobs, errors


def _of_subfolders(folder: Path, results: Path, suffix: str, passed_over: set[Path]) -> list[Job]:
    parents = {path.parent for path in passed_over}

    def is_aside(path: Path) -> bool:
        return path.resolve() in parents and not any(map(kind_of, _entries(path, passed_over)))

    bursts = [path for path in _entries(folder, passed_over) if path.is_dir() and not is_aside(path)]
    if not bursts:
        raise InputError(
            f"{folder} has no subfolders; batch takes one for each burst, or splits loose files with --gap SECONDS"
        )
    return [Job(path.absolute(), results / f"{path.name}{suffix}") for path in bursts]


def _of_loose_files(
    folder: Path, results: Path, suffix: str, passed_over: set[Path], gap: float
) -> tuple[list[Job], list[InputError]]:
    groups: list[Group] = []
    errors: list[InputError] = []
    for files in _files_by_folder(folder, passed_over):
        with quiet_decoders():
            found, unread = by_capture_time(files, gap)
        groups, errors = groups + found, errors + unread
    if not groups:
        raise errors[0] if errors else InputError(f"{folder} holds no video, and no picture with a capture time")

    firsts = ["_".join(group.files[0].relative_to(folder).parts) for group in groups]
    stems = Counter(Path(first).stem.casefold() for first in firsts)
    jobs = []
    for group, first in zip(groups, firsts, strict=True):
        name = Path(first).stem if stems[Path(first).stem.casefold()] == 1 else first
        say(f"{name}: {_described(group)}")
        files = [file.absolute() for file in (*group.files, *group.twins)]
        jobs.append(Job(files[0].parent, results / f"{name}{suffix}", tuple(files)))
    say(f"{_counted(sum(len(group.files) for group in groups), 'file')} in {_counted(len(groups), 'burst')}")
    return jobs, errors


def _entries(folder: Path, passed_over: set[Path]) -> list[Path]:
    return [path for path in visible_entries(folder) if path.resolve() not in passed_over]


def _files_by_folder(folder: Path, passed_over: set[Path]) -> Iterator[list[Path]]:
    """A card keeps its files some folders down. Links to folders are not followed, since they may lead in a circle."""
    entries = _entries(folder, passed_over)
    yield [path for path in entries if kind_of(path) and not path.is_dir()]
    for path in entries:
        if path.is_dir() and not path.is_symlink():
            yield from _files_by_folder(path, passed_over)


def _described(group: Group) -> str:
    if not group.shots:
        return f"the frames of {group.files[0].name}"
    start, end = group.shots[0].time, group.shots[-1].time
    if len(group.files) == 1:
        return f"1 frame, {group.files[0].name}, at {start:%Y-%m-%d %H:%M:%S}"
    names = f"{group.files[0].name} to {group.files[-1].name}"
    return f"{len(group.files)} frames, {names}, in {(end - start).total_seconds():g} s from {start:%Y-%m-%d %H:%M:%S}"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
