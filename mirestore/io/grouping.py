"""Loose files as bursts, split where their capture times lie apart."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from mirestore.errors import InputError, RestorationWarning
from mirestore.io.formats import blaming, kind_of, reader_of
from mirestore.io.frame import Shot
from mirestore.io.listing import earlier_results, probe, without_twins
from mirestore.io.replacing import mark_of


class Group(NamedTuple):
    """The files of one burst in order of time, their twins, and when each was taken; or a clip, with no times."""

    files: tuple[Path, ...]
    twins: tuple[Path, ...]
    shots: tuple[Shot, ...] = ()


def by_capture_time(files: Sequence[Path], gap: float) -> tuple[list[Group], list[InputError]]:
    """The bursts among the files of one folder, in the order of their first files; and why any file cannot be read.

    Files of one kind from one camera belong together while each follows the last by at most `gap` seconds. A video or
    a stack is a burst by itself. A file that states no time is left out, with a warning.
    """
    errors, counts = [], {}
    for file in without_twins(files):
        try:
            counts[file] = probe(file).count
        except InputError as error:
            errors.append(error)
    results = earlier_results(list(counts)) if counts else []
    twins = defaultdict(list)
    for file in set(files) - set(without_twins(files)):
        if not mark_of(file):  # a result has the name of its first frame
            twins[file.stem.casefold()].append(file)

    def group(members: Sequence[Path], shots: Sequence[Shot] = ()) -> Group:
        beside = sorted(twin for file in members for twin in twins[file.stem.casefold()])
        return Group(tuple(members), tuple(beside), tuple(shots))

    groups, cameras = [], defaultdict(list)
    for file in (file for file in counts if file not in results):
        shot = _shot(file)
        if counts[file] > 1 and (shot is None or not probe(file).may_be_channels):
            groups.append(group([file]))
        elif shot is None:
            warnings.warn(f"{file} states no capture time, and is left out", RestorationWarning, stacklevel=2)
        else:
            cameras[kind_of(file), shot.camera].append((shot, file))
    for taken in cameras.values():
        # Clocks count whole seconds, and within one the sort keeps the order of the names.
        shots, ordered = zip(*sorted(taken, key=lambda each: each[0].time), strict=True)
        pauses = [(later.time - earlier.time).total_seconds() for earlier, later in pairwise(shots)]
        starts = [0, *(index for index, pause in enumerate(pauses, 1) if pause > gap), len(shots)]
        groups += [group(ordered[start:stop], shots[start:stop]) for start, stop in pairwise(starts)]
    order = {file: index for index, file in enumerate(files)}
    return sorted(groups, key=lambda each: order[each.files[0]]), errors


def _shot(file: Path) -> Shot | None:
    reader = reader_of(file)
    with blaming(file):
        return reader.shot(file) if hasattr(reader, "shot") else None
