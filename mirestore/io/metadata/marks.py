"""The mark that `write` leaves in a file, by which results are told from frames and from other people's files.

Editors copy tags, so the mark holds a seal: a digest of all the file's other bytes, which any edit breaks.
"""

import hashlib
import mmap
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mirestore import __version__

# The seal comes first, where FITS does not split a long text. Marks of earlier versions have none.
_PATTERN = re.compile(
    r"mirestore \S+ \((?:seal ([0-9a-f]{16}), )?generation (\d+)(, with frames)?(?:, recipe (\w+))?\)"
)
LONGEST, LONGEST_RECIPE = 192, 64  # bytes
UNSEALED = "0" * 16
PNG_SIGNATURE, PNG_CHUNK = b"\x89PNG", b"eXIf"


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
    seal : str or None
        The digest of the file as it was written.
    """

    generation: int
    with_frames: bool = False
    recipe: str | None = None
    seal: str | None = None

    def __str__(self) -> str:
        notes = (", with frames" if self.with_frames else "") + (f", recipe {self.recipe}" if self.recipe else "")
        return f"mirestore {__version__} (seal {self.seal or UNSEALED}, generation {self.generation}{notes})"

    @classmethod
    def parse(cls, software: str) -> "Mark | None":
        """The mark in `software`, or None if another program wrote the file."""
        found = _PATTERN.fullmatch(software)
        return found and cls(int(found[2]), bool(found[3]), found[4], found[1])

    def holds_for(self, path: Path) -> bool:
        """Whether the file that bears this mark is, to the byte, what was written."""
        with _mapped(path) as data:
            starts = _find_seals(data, self.seal) if self.seal else []
            return bool(starts) and _digest(data, starts) == self.seal


def seal(path: Path) -> None:
    """Fill in the seal of a finished file."""
    with _mapped(path) as data:
        starts = _find_seals(data, UNSEALED)
        digits = _digest(data, starts).encode()
        patches = dict.fromkeys(starts, digits)
        if chunk := _png_chunk(data, starts[0]):
            content = data[chunk.start : starts[0]] + digits + data[starts[0] + len(digits) : chunk.stop]
            patches[chunk.stop] = zlib.crc32(content).to_bytes(4)
    with path.open("r+b") as file:
        for position, patch in patches.items():
            file.seek(position)
            file.write(patch)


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


@contextmanager
def _mapped(path: Path) -> Iterator[mmap.mmap]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data


def _find_seals(data: mmap.mmap, digits: str) -> list[int]:
    """Where the digits start. QuickTime stores a comment twice."""
    return [found.start(1) for found in re.finditer(rb"\(seal (%s)" % digits.encode(), data)]


def _png_chunk(data: mmap.mmap, position: int) -> slice | None:
    """What the checksum covers of the PNG chunk around `position`. The checksum follows it."""
    start = data.rfind(PNG_CHUNK, 0, position) if data[:4] == PNG_SIGNATURE else -1
    return None if start < 0 else slice(start, start + 4 + int.from_bytes(data[start - 4 : start]))


def _digest(data: mmap.mmap, starts: list[int]) -> str:
    """That of all but the seals at `starts`, and a checksum that depends on them."""
    gaps = [(start, len(UNSEALED)) for start in starts]
    if chunk := _png_chunk(data, starts[0]):
        gaps.append((chunk.stop, 4))
    digest, position = hashlib.sha256(), 0
    with memoryview(data) as view:
        for start, length in (*sorted(gaps), (len(data), 0)):
            digest.update(view[position:start])
            position = start + length
    return digest.hexdigest()[: len(UNSEALED)]
