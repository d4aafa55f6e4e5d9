"""Where each maker's RAW files keep their EXIF."""

import struct
from io import BytesIO
from pathlib import Path
from typing import IO

from PIL.ExifTags import IFD

from mirestore.io.metadata.exif_block import PREFIX, Block

HEAD_BYTES = 1 << 20  # every maker puts the capture data before the pixels
RAF_PREVIEW = 84  # where the offset of the preview lies
PANASONIC_PREVIEW = 0x2E  # a tag
PANASONIC, OLYMPUS = (b"IIU\0",), (b"IIRO", b"IIRS", b"MMOR")
TIFF_MAGIC = {b"II": b"II*\0", b"MM": b"MM\0*"}
CANON_BOXES = {IFD.Exif: b"CMT2", IFD.GPSInfo: b"CMT4"}


def tags_of(path: Path) -> Block:
    """The EXIF of a RAW file; none if its layout is not known."""
    with path.open("rb") as file:
        start = file.read(16)
        file.seek(0)
        if start.startswith(b"FUJIFILM"):
            file.seek(RAF_PREVIEW)
            file.seek(int.from_bytes(file.read(4)))
            return _of_preview(file.read(HEAD_BYTES))
        if start[4:12] == b"ftypcrx ":
            return _of_cr3(file.read(HEAD_BYTES))
        if start.startswith(b"\0MRM"):  # Minolta's block has its length after its name
            return Block.parse(file.read(HEAD_BYTES).partition(b"\0TTW")[2][4:])
        if start.startswith(PANASONIC + OLYMPUS):
            return _behind_own_magic(file)
        return Block.read(file)


def _of_preview(jpeg: bytes) -> Block:
    return Block.parse(jpeg.partition(PREFIX)[2])


def _of_cr3(head: bytes) -> Block:
    """Each directory is a small TIFF file in a box of its own."""

    def directory(box: bytes, group: int | None = None) -> Block:
        return Block.read(BytesIO(head.partition(box)[2]), group=group)

    linked = {pointer: directory(box, pointer).main for pointer, box in CANON_BOXES.items()}
    return Block(directory(b"CMT1").main, {pointer: tags for pointer, tags in linked.items() if tags})


def _behind_own_magic(file: IO[bytes]) -> Block:
    """Olympus and Panasonic write TIFF under another magic number. Panasonic's preview has the fuller EXIF."""
    order, _, offset = struct.unpack("2s2s4s", file.read(8))
    block = Block.read(file, header=TIFF_MAGIC[order] + offset)
    preview = block.value(PANASONIC_PREVIEW)
    more = _of_preview(preview) if isinstance(preview, bytes) else Block()
    pointers = block.linked.keys() | more.linked.keys()
    return Block(
        more.main | block.main, {key: more.linked.get(key, {}) | block.linked.get(key, {}) for key in pointers}
    )
