"""EXIF directories in and out, with each tag's type and each string's bytes as they were.

`PIL.Image.Exif` guesses types anew when it writes, and turns all text but ASCII into question marks.
"""

import struct
from dataclasses import dataclass, field
from io import BytesIO
from typing import IO, Any

from PIL.ExifTags import IFD
from PIL.TiffImagePlugin import ImageFileDirectory_v2
from PIL.TiffTags import ASCII, LONG

Tags = dict[int, tuple[int, Any]]  # each tag's type and value; text is bytes

PREFIX = b"Exif\0\0"
INDEX = 1  # the tag that names the rule of interoperability
UTF8 = 129  # EXIF 3.0's type for text. It is written back as ASCII, which is where all readers look.
# What Pillow raises on malformed tags. They are common, and no reason to refuse sound pixels.
MALFORMED = (SyntaxError, OSError, ValueError, TypeError, AttributeError, OverflowError, struct.error, Warning)
_HEADER = b"II*\0\x08\0\0\0"
_LOADERS = ImageFileDirectory_v2._load_dispatch


class _Directory(ImageFileDirectory_v2):
    _load_dispatch = _LOADERS | {UTF8: _LOADERS[ASCII]}


@dataclass
class Block:
    """The first directory, and those that it points to, by the code of their pointer."""

    main: Tags = field(default_factory=dict)
    linked: dict[int, Tags] = field(default_factory=dict)
    interoperability: bytes = b""  # the rule of DCF that the file follows; it is never written

    @classmethod
    def parse(cls, data: bytes | None) -> "Block":
        """The tags in an EXIF block; none if it is missing or malformed."""
        return cls.read(BytesIO((data or b"").removeprefix(PREFIX).removeprefix(PREFIX)))

    @classmethod
    def read(cls, file: IO[bytes], *, header: bytes | None = None, group: int | None = None) -> "Block":
        """The tags of a file that is laid out as a TIFF; none if it is not.

        `header` stands in for the file's own. `group` is the pointer whose kind of tags the first directory holds.
        """
        block = cls()
        try:
            header = header or file.read(8)
            header += file.read(8) if header[2:3] == b"+" else b""  # BigTIFF
            block.main = _load(file, header, _Directory(header).next, group)
            for pointer in IFD.Exif, IFD.GPSInfo:
                if pointer in block.main:
                    block.linked[pointer] = _load(file, header, block.main.pop(pointer)[1], pointer)
            if offset := block.value(IFD.Interop, IFD.Exif):
                block.interoperability = _load(file, header, offset, IFD.Interop).get(INDEX, (ASCII, b""))[1]
        except MALFORMED:
            pass
        return block

    def value(self, tag: int, pointer: int | None = None) -> Any:
        """That of a tag of the first directory, or of the one at `pointer`; or None."""
        tags = self.main if pointer is None else self.linked.get(pointer, {})
        return tags[tag][1] if tag in tags else None

    def __bytes__(self) -> bytes:
        pointers: Tags = dict.fromkeys(self.linked, (LONG, 0))
        start, tail = len(_HEADER) + len(pack(self.main | pointers, 0)), b""
        for pointer, tags in self.linked.items():
            pointers[pointer] = LONG, start + len(tail)
            tail += pack(tags, start + len(tail), group=pointer)
        return PREFIX + _HEADER + pack(self.main | pointers, len(_HEADER)) + tail


def pack(tags: Tags, offset: int, *, group: int | None = None, header: bytes = _HEADER) -> bytes:
    """One directory and its values, to lie at `offset` in a file with this header."""
    directory = ImageFileDirectory_v2(header, group=group)
    for tag, (kind, value) in tags.items():
        directory.tagtype[tag] = kind
        directory[tag] = value
    return directory.tobytes(offset)


def _load(file: IO[bytes], header: bytes, offset: int, group: int | None = None) -> Tags:
    directory = _Directory(header, group=group)
    file.seek(offset)
    directory.load(file)
    tags: Tags = {}
    for tag in list(directory):
        kind, value = directory.tagtype[tag], directory[tag]
        if kind in (ASCII, UTF8):
            # Pillow reads text as Latin-1, which gives each byte back.
            kind, value = ASCII, (value if isinstance(value, str) else value[0]).encode("latin-1").rstrip(b"\0")
        tags[tag] = kind, value
    return tags
