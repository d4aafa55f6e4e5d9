"""Frames one at a time, so that a clip of any length fits in memory."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np

from mirestore._input import checks
from mirestore.burst import Burst, described
from mirestore.errors import InputError
from mirestore.io import choosing
from mirestore.io.formats import PathLike, kind_of
from mirestore.io.listing import list_inputs
from mirestore.io.reading import paths_of, pattern_of_crop, single_frames


class Clip:
    """The frames of a video, a stack or a series of pictures, decoded anew each time that they are iterated over.

    Each is a `Burst` of one frame, which may be wholly masked. The arguments are those of `read`, but `frames` may only
    be a slice. Each field of an interlaced video is made a whole frame: a fit would take the difference between two
    fields for motion.

    Attributes
    ----------
    numbers : range
        Those of the chosen frames, among all that the files hold.
    total : int
        How many the files hold.
    video : Path or None
        The file, if it is a video.
    """

    def __init__(
        self,
        paths: PathLike | Iterable[PathLike],
        *,
        frames: slice | None = None,
        crop: tuple[slice, slice] | None = None,
        cfa: Any = None,
        levels: Any = None,
        encoding: Any = None,
    ) -> None:
        if not isinstance(frames, slice | None):
            raise InputError(f"the frames of a clip must be a range, such as 10:40, not {frames!r}")
        files, self._originals = list_inputs(paths_of(paths))
        self.video = next((path for path, _ in files if kind_of(path) == "video"), None)
        if self.video and len(files) > 1:
            raise InputError(f"{self.video} is a video among other files; a clip is one video, or a series of pictures")
        files = [(path, replace(header, deinterlace=path == self.video)) for path, header in files]
        self._parts, _ = choosing.choose(files, frames, crop, streamed=True)
        self._crop, self._cfa, self._stated = crop, cfa, {"levels": levels, "encoding": encoding}
        self.total = sum(header.count for _, header in files)
        self.numbers = range(self.total)[frames or slice(None)]

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[Burst]:
        for _, single in single_frames(self._parts, self._originals, self._crop, self._cfa):
            yield described(single, cfa=pattern_of_crop(self._cfa, single), **self._stated)

    @cached_property
    def brightest(self) -> Burst:
        """The frame with the highest value. Finding it decodes them all, and so finds any that is damaged."""
        return max(self, key=lambda single: single.samples(0).max())


def one_by_one(frames: Any) -> Iterator[Burst]:
    """A burst of each frame of a Clip, a Burst, a path, or an iterable of paths or of arrays, as it is asked for."""
    if isinstance(frames, str | os.PathLike):
        frames = Clip(frames)
    if isinstance(frames, Clip):
        return iter(frames)
    if isinstance(frames, Burst):
        return (frames.select([index]) for index in range(len(frames)))
    if not isinstance(frames, Iterable) or isinstance(frames, bytes | dict):
        raise InputError(f"frames must be arrays, paths, a Clip or a Burst, not {type(frames).__name__}")
    return _of_iterable(iter(frames))


def _of_iterable(items: Iterator[Any]) -> Iterator[Burst]:
    head = list(islice(items, 1))
    if not head:
        raise InputError("there are no frames")
    if isinstance(head[0], str | os.PathLike):
        yield from Clip(chain(head, items))
        return
    first = None
    for number, item in enumerate(chain(head, items)):
        name = f"frame {number}"
        checks.image(item, name)
        # A copy, since a camera's generator may fill the same array again.
        single = replace(described([np.asanyarray(item).copy()]), names=(name,))
        first = first or single
        checks.alike([first[0], single[0]], [first.names[0], name])
        yield single
