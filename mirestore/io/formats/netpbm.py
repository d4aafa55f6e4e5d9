"""Reads and writes PGM and PPM. Pillow would rescale their counts, and cut deep colour to 8 bits."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from mirestore.io.frame import Frame, Header, RefusedError, Result
from mirestore.io.metadata import marks

_NUMBER = rb"(?:\s|#[^\r\n]*+)++(\d+)"
_HEADER = re.compile(rb"P([2356])" + 3 * _NUMBER + rb"\s")
LONGEST_HEADER = 1 << 16  # bytes, with comments


def probe(path: Path) -> Header:
    header, shape, white = _header(path)
    stored = math.prod(shape) * (1 if white < 256 else 2)
    if header[1] in b"56" and path.stat().st_size > header.end() + 2 * stored:
        raise RefusedError("it holds several pictures; save one in each file")
    return Header(shape, software=marks.find(header[0]))


def decode(path: Path, indices: range) -> Iterator[Frame]:
    header, _, white = _header(path)
    # Told that white is the top of the type, OpenCV leaves the counts as they are.
    data = path.read_bytes()
    data = data[: header.start(4)] + (b"255" if white < 256 else b"65535") + data[header.end(4) :] + b"\n"
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise RefusedError("it is truncated or damaged")
    yield Frame(pixels if pixels.ndim == 2 else pixels[..., ::-1].copy(), levels=(0.0, float(white)))


def encode(result: Result) -> bytes:
    rows, columns = result.pixels.shape[:2]
    white = int(result.white)
    header = f"P{5 if result.channels == 1 else 6}\n# {result.software}\n{columns} {rows}\n{white}\n"
    return header.encode() + result.pixels.astype("u1" if white < 256 else ">u2").tobytes()


def _header(path: Path) -> tuple[re.Match[bytes], tuple[int, int, int], int]:
    """The header, the picture's shape, and its white."""
    with path.open("rb") as file:
        header = _HEADER.match(file.read(LONGEST_HEADER))
    if not header or not 0 < int(header[4]) < 65536:
        raise RefusedError("it is not a PGM or PPM picture")
    return header, (int(header[3]), int(header[2]), 1 if header[1] in b"25" else 3), int(header[4])
