"""Reads and writes SER, the uncompressed video of planetary cameras."""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mirestore._input.mosaic import parse_pattern
from mirestore.io.frame import Frame, Header, RefusedError, Result, native
from mirestore.io.metadata import marks

# Signature, camera, colour, byte order, columns, rows, bits, frames; observer, instrument, telescope, times.
_HEADER = struct.Struct("<14s7i136x")
MONO, RGB, BGR = 0, 100, 101
PATTERNS = {8: "RGGB", 9: "GRBG", 10: "GBRG", 11: "BGGR"}
CLEARLY_SMOOTHER = 0.8


def probe(path: Path) -> Header:
    frames, _, _ = _map(path)
    _, rows, columns, channels = frames.shape
    return Header((rows, columns, channels), count=len(frames), software=marks.at_end(path))


def decode(path: Path, indices: range) -> Iterator[Frame]:
    frames, colour, bits = _map(path)
    # Programs disagree on what the header's byte order means, so the values decide. The wrong order is like noise.
    middle, swapped = frames[len(frames) // 2], frames.dtype.newbyteorder()
    if _roughness(middle.view(swapped)) < CLEARLY_SMOOTHER * _roughness(middle):
        frames = frames.view(swapped)
    # Some shift 12 bits to the top of 16 and still say 12; and 8 or fewer are always at the top.
    fills_type = bits <= 8 or frames[len(frames) // 2].max() >= 2**bits
    levels = None if fills_type else (0.0, 2.0**bits - 1)
    cfa = parse_pattern(PATTERNS[colour], (0, 0)) if colour in PATTERNS else None
    for index in indices:
        pixels = (
            frames[index, ..., ::-1] if colour == BGR else frames[index] if colour == RGB else frames[index, ..., 0]
        )
        yield Frame(native(pixels), levels=levels, cfa=cfa, encoding=None if cfa is None else "linear")


def encode(result: Result) -> bytes:
    rows, columns = result.pixels.shape[:2]
    bits = 8 if result.pixels.itemsize == 1 else max(9, int(result.white).bit_length())
    header = _HEADER.pack(b"LUCAM-RECORDER", 0, MONO if result.channels == 1 else RGB, 0, columns, rows, bits, 1)
    # With no start time in the header, readers look for no time stamps after the frames.
    return header + result.pixels.astype(f"<u{result.pixels.itemsize}").tobytes() + result.software.encode()


def _map(path: Path) -> tuple[np.ndarray, int, int]:
    """The (frames, rows, columns, channels) on disk, their colour code and their bits."""
    with path.open("rb") as file:
        _, _, colour, big_endian, columns, rows, bits, count = _HEADER.unpack(file.read(_HEADER.size))
    if not 1 <= bits <= 16 or min(rows, columns, count) < 1:
        raise RefusedError("it is not a SER file with frames")
    if colour not in (MONO, RGB, BGR, *PATTERNS):
        raise RefusedError(f"its colour filter (ColorID {colour}) is not of red, green and blue")
    dtype = np.dtype("u1" if bits <= 8 else ">u2" if big_endian else "<u2")
    shape = count, rows, columns, 3 if colour in (RGB, BGR) else 1
    return np.memmap(path, dtype, "r", _HEADER.size, shape), colour, bits


def _roughness(frame: np.ndarray) -> float:
    """The step between samples of one colour, as a share of their spread."""
    values = frame[::2, ::2].astype(np.float32)
    return float(np.abs(np.diff(values, axis=1)).sum() / (values.std() + 1e-9))
