"""The mark that `write` leaves in a file, by which results are told from frames and from other people's files."""

import re
from dataclasses import dataclass
from pathlib import Path

from mirestore import __version__

_PATTERN = re.compile(r"mirestore \S+ \(generation (\d+)(, with frames)?(?:, recipe (\w+))?\)")
LONGEST, LONGEST_RECIPE = 160, 64  # bytes


@dataclass(frozen=True)
class Mark:
    """What a file's Software field says of it.

    Attributes
    ----------
    generation : int
        How many restorations its picture has been through.
    with_frames : bool
        Whether it was written to the folder of its own frames.
    recipe : str or None
        A batch's digest of the frames and the options.
    """

    generation: int
    with_frames: bool = False
    recipe: str | None = None

    def __str__(self) -> str:
        notes = (", with frames" if self.with_frames else "") + (f", recipe {self.recipe}" if self.recipe else "")
        return f"mirestore {__version__} (generation {self.generation}{notes})"

    @classmethod
    def parse(cls, software: str) -> "Mark | None":
        """The mark in `software`, or None if another program wrote the file."""
        found = _PATTERN.fullmatch(software)
        return found and cls(int(found[1]), bool(found[2]), found[3])


def generation(software: str) -> int:
    """That of the mark in `software`, or 0 if it has none."""
    mark = Mark.parse(software)
    return mark.generation if mark else 0


def find(data: bytes) -> str:
    """The mark among other bytes, or nothing."""
    found = _PATTERN.search(data.decode("latin-1"))
    return found[0] if found else ""


def at_end(path: Path) -> str:
    """The mark of a file whose format has no field for one, and ignores what follows the pixels."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - LONGEST))
        return find(file.read())
