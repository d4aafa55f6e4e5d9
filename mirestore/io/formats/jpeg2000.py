"""Reads and writes JPEG 2000, with the coordinates of GeoJP2 or GML."""

import struct
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile

from mirestore.io.frame import Frame, Header, RefusedError, Result
from mirestore.io.metadata import calibration, gml, marks

CODESTREAM = b"\xff\x4f\xff\x51"  # its start, and the marker of the size segment
# The grid's end and its start, each as column and row; the number of channels, and the bits of the first, less 1.
_SIZE = struct.Struct(">8x4I16xHB")
SIGNED = 0x80
GML_LABEL = b"gml.root-instance"
GEOJP2 = bytes.fromhex("b14bf8bd083d4b43a5ae8cd7d5a6ce03")  # starts a box that holds a GeoTIFF of one pixel


def probe(path: Path) -> Header:
    right, bottom, left, top, channels, _ = _size(path)
    return Header((bottom - top, right - left, channels), software=marks.at_end(path))


def decode(path: Path, indices: range) -> Iterator[Frame]:
    depth = _size(path)[-1]
    pixels = imagecodecs.jpeg2k_decode(path.read_bytes())
    geo, left_out = _coordinates(path)
    metadata = {"calibration": calibration.Calibration(geo=geo)} if geo else {}
    levels = None if depth & SIGNED else (0.0, 2.0 ** (depth + 1) - 1)
    has_spare = pixels.shape[2:] in ((2,), (4,)) and depth + 1 == 8 * pixels.itemsize
    yield Frame(pixels, levels=levels, metadata=metadata, labelled_alpha=has_spare and not metadata, left_out=left_out)


def encode(result: Result) -> bytes:
    bits = max(int(result.white).bit_length(), 1 if result.pixels.itemsize == 1 else 9)
    data = bytes(imagecodecs.jpeg2k_encode(result.pixels, codecformat="jp2", reversible=True, bitspersample=bits))
    if tags := calibration.of_result(result).geo_entries():
        tiff = BytesIO()
        tifffile.imwrite(tiff, np.zeros((1, 1), np.uint8), metadata=None, extratags=[(*tag, True) for tag in tags])
        # Some readers look no further than the codestream.
        start = data.index(b"jp2c" + CODESTREAM) - 4
        data = data[:start] + _box(b"uuid", GEOJP2 + tiff.getvalue()) + data[start:]
    return data + _box(b"xml ", f"<software>{result.software}</software>".encode())


def _coordinates(path: Path) -> tuple[dict[int, Any] | None, list[str]]:
    """GeoTIFF tags from a GeoJP2 box, or else from GML; and what was found but not understood."""
    documents = []
    for kind, content in _boxes(path):
        if kind == b"uuid" and content.startswith(GEOJP2):
            with tifffile.TiffFile(BytesIO(content.removeprefix(GEOJP2))) as file:
                return calibration.geo_tags(file.pages.first), []
        if kind == b"asoc" and GML_LABEL in content:
            # The document is the content of the box that follows its label.
            start = content.index(b"xml ", content.index(GML_LABEL))
            documents.append(content[start + 4 : start - 4 + int.from_bytes(content[start - 4 : start])])
    geo = gml.geo_tags(documents[0]) if documents else None
    return geo, ["GML coordinates of a kind that is not supported"] if documents and not geo else []


def _box(kind: bytes, content: bytes) -> bytes:
    return struct.pack(">I4s", 8 + len(content), kind) + content


def _size(path: Path) -> tuple[int, ...]:
    for kind, content in _boxes(path):
        if kind == b"jp2c":
            return _SIZE.unpack(content)
    raise RefusedError("it is not a JPEG 2000 picture")


def _boxes(path: Path) -> Iterator[tuple[bytes, bytes]]:
    """The kind and the content of each box; of a codestream, only its size segment."""
    end = path.stat().st_size
    with path.open("rb") as file:
        if (start := file.read(_SIZE.size)).startswith(CODESTREAM):
            yield b"jp2c", start
            return
        position = 0
        while file.seek(position) < end:
            length, kind = struct.unpack(">I4s", file.read(8))
            length = int.from_bytes(file.read(8)) if length == 1 else length or end - position
            position += length
            if not file.tell() <= position <= end:
                raise RefusedError("it is truncated, or is not a JPEG 2000 picture")
            yield kind, file.read(_SIZE.size if kind == b"jp2c" else position - file.tell())
