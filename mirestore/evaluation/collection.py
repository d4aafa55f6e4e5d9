"""A comparison for each burst in a folder."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..io import read
from ..io.formats import kind_of
from ..io.listing import natural_order, visible_entries
from .compare import Comparison, compare
from .methods import BURST_NAME, fill_in, for_burst, resolve_all

READING = ("frames", "crop", "cfa", "valid", "levels", "encoding", "dark", "flat")


def holds_bursts(path: Path) -> bool:
    """Whether a path is a pattern, or a folder that has subfolders and no frames of its own."""
    if BURST_NAME in str(path):
        return True
    entries = visible_entries(path) if path.is_dir() else []
    return any(entry.is_dir() for entry in entries) and not any(kind_of(entry) for entry in entries if entry.is_file())


def find_bursts(folder: str | os.PathLike[str]) -> dict[str, Path]:
    """The bursts by name: the subfolders of `folder`, or whatever it matches if it has "{burst}" in it."""
    before, marked, after = str(Path(folder)).partition(BURST_NAME)
    if not marked:
        found = {entry.name: entry for entry in visible_entries(Path(folder)) if entry.is_dir()}
    else:
        paths = glob.glob(f"{glob.escape(before)}*{glob.escape(after)}")  # noqa: PTH207 (the pattern may be absolute)
        pattern = re.compile(f"{re.escape(before)}(.*){re.escape(after)}", re.DOTALL)
        found = {match[1]: Path(path) for path in paths if (match := pattern.fullmatch(path))}
    if not found:
        raise InputError(f"there are no bursts in {folder}")
    return dict(sorted(found.items(), key=lambda item: natural_order(Path(item[0]))))


def compare_each(
    folder: str | os.PathLike[str],
    methods: Mapping[str, Any] | Iterable[Any] | None = None,
    *,
    truth: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Iterator[tuple[str, Comparison | InputError]]:
    """`compare` on one burst after another, so that only one is in memory.

    Parameters
    ----------
    folder : path
        As for `find_bursts`.
    methods : dict or list, optional
        As for `compare`. In the path of a finished image, "{burst}" stands for each burst's name.
    truth : path, optional
        With "{burst}" in it.
    **options
        Those of `read` and of `compare`.

    Yields
    ------
    name : str
    outcome : Comparison or InputError
        A burst that cannot be used does not stop the others.
    """
    bursts, functions = find_bursts(folder), resolve_all(methods)
    if truth is not None and BURST_NAME not in os.fspath(truth):
        raise InputError(f"each burst needs its own truth, so {truth} must have {BURST_NAME} in it")
    reading = {name: options.pop(name) for name in READING if name in options}
    options["levels"] = reading.get("levels")  # they are the truth's too
    for name, path in bursts.items():
        try:
            own_truth = None if truth is None else fill_in(truth, name)
            yield name, compare(read(path, **reading), for_burst(functions, name), truth=own_truth, **options)
        except InputError as error:
            yield name, error
