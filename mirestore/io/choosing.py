"""Which frames to keep: a range, or the sharpest few; and whether they are within the limits."""

import heapq
import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from mirestore.burst import Burst
from mirestore.detail import detail_map
from mirestore.errors import InputError
from mirestore.io.frame import Header

# Checked against headers, so that a wrong file cannot exhaust the memory.
MAX_PIXELS = 250_000_000  # in a frame; the largest cameras give 200 million
MAX_FRAMES = 256  # about ten seconds of video
LONG_BURST_SAMPLES = 500_000_000  # more frames may be chosen while they are this small together, as of a planet
MAX_SAMPLES = 8_000_000_000  # in a burst; 16 GB at 16 bits


class Part(NamedTuple):
    """A file, the frames to decode from it, and the number among all frames of its first."""

    path: Path
    header: Header
    indices: range
    start: int


def choose(
    files: list[tuple[Path, Header]], frames: Any, crop: tuple[slice, slice] | None, *, streamed: bool = False
) -> tuple[list[Part], int | None]:
    """What to decode; and how many of the sharpest to keep, or None for all. `streamed` frames are not kept."""
    total = sum(header.count for _, header in files)
    source = str(files[0][0]) if len(files) == 1 else f"the burst that starts with {files[0][0]}"
    best = None
    if isinstance(frames, str) and (found := re.fullmatch(r"best:([1-9]\d*)", frames)):
        frames, best = None, int(found[1])
    frames = slice(None) if frames is None else frames
    if not isinstance(frames, slice) or (frames.step is not None and frames.step < 1):
        raise InputError(f'frames must be a rising slice, such as slice(10, 40), or "best:N", not {frames!r}')
    wanted = range(total)[frames]
    if not wanted:
        raise InputError(f"none of the {total} frames of {source} is among those chosen")
    kept = 1 if streamed else min(len(wanted), best or total)
    most = max(MAX_FRAMES, LONG_BURST_SAMPLES // max(_samples(header, crop) for _, header in files))
    if kept > most:
        raise InputError(
            f"{source} has {total} frames; choose at most {most} with --frames START:STOP or --frames best:N, "
            "or read(frames=...)"
        )
    parts, start = [], 0
    for path, header in files:
        first, stop = (len(range(wanted.start, end, wanted.step)) for end in (start, start + header.count))
        if here := wanted[first:stop]:
            _check_limits(path, header, crop, kept)
            parts.append(Part(path, header, range(here[0] - start, here[-1] - start + 1, wanted.step), start))
        start += header.count
    return parts, best


def sharpest(numbered: Iterable[tuple[int, Burst]], count: int) -> list[tuple[int, Burst]]:
    """The `count` sharpest bursts of one frame, in their order. No more than that are held at a time."""
    return sorted(
        heapq.nlargest(count, numbered, key=lambda item: detail_map(item[1]).mean()), key=lambda item: item[0]
    )


def _check_limits(path: Path, header: Header, crop: tuple[slice, slice] | None, frames: int) -> None:
    rows, columns, channels = header.shape
    if rows * columns > MAX_PIXELS or math.prod(header.shape) > MAX_SAMPLES:
        raise InputError(
            f"{path} is too large: {rows} × {columns} pixels, {channels} deep; the limit is {MAX_PIXELS:,} pixels"
        )
    if frames * _samples(header, crop) > MAX_SAMPLES:
        raise InputError(f"{path} takes the burst past {MAX_SAMPLES:,} samples; use --frames or --crop")


def _samples(header: Header, crop: tuple[slice, slice] | None) -> int:
    """The most that a frame has after the crop. The header does not say which way up it is."""
    rows, columns, channels = header.shape
    cropped = math.prod(len(range(max(rows, columns))[span]) for span in crop) if crop else rows * columns
    return max(1, channels * min(rows * columns, cropped))
