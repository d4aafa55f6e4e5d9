"""Reads and writes SER, the uncompressed video of planetary cameras."""

import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from mirestore._input.mosaic import parse_pattern
from mirestore.io.frame import Frame, Header, RefusedError, Result, native
from mirestore.io.metadata import marks

# Signature, camera, colour, byte order, columns, rows, bits, frames; observer, instrument, telescope, times.
_HEADER = struct.Struct("<14s7i136x")
MONO, RGB, BGR = 0, 100, 101
PATTERNS = {8: "RGGB", 9: "GRBG", 10: "GBRG", 11: "BGGR"}
SURVEYED_FRAMES, SURVEYED_ROWS = 16, 128
CLEARLY_SMOOTHER, FAR_SMALLER = 0.8, 0.25


def probe(path: Path) -> Header:
    frames, _, _ = _map(path)
    _, rows, columns, channels = frames.shape
    return Header((rows, columns, channels), count=len(frames), software=marks.at_end(path))


def decode(path: Path, indices: range) -> Iterator[Frame]:
    frames, colour, bits = _map(path)
    # Frames from all over the file decide, since any one of them may be clouded over or blank.
    surveyed = np.unique(np.linspace(0, len(frames) - 1, SURVEYED_FRAMES).astype(int)).tolist()
    if _is_swapped([frames[index] for index in surveyed]):
        frames = frames.view(frames.dtype.newbyteorder())
    # Some shift 12 bits to the top of 16 and still say 12; and 8 or fewer are always at the top.
    fills_type = bits in (*range(9), 16) or _is_shifted((frames[index] for index in {*surveyed, *indices}), bits)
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


def _is_shifted(frames: Iterable[np.ndarray], bits: int) -> bool:
    """Whether the values reach above `bits`, or leave the bits below them empty as a dark frame's would."""
    used = int(np.bitwise_or.reduce([np.bitwise_or.reduce(frame, axis=None) for frame in frames]))
    return used >= 2**bits or (used > 0 and used % 2 ** (16 - bits) == 0)


def _is_swapped(frames: list[np.ndarray]) -> bool:
    """Programs disagree on what the header's byte order means, so the values decide. The wrong order is like noise."""
    stated = np.stack([frame[:: 2 * max(1, len(frame) // SURVEYED_ROWS), ::2] for frame in frames])
    stated = stated.astype(frames[0].dtype)
    orders = [each.astype(np.float32) for each in (stated, stated.view(stated.dtype.newbyteorder()))]
    steps = np.array([np.abs(np.diff(each, axis=2)).sum() for each in orders])
    roughness = steps / [each.std(axis=(1, 2, 3)).sum() + 1e-9 for each in orders]
    if roughness.min() < CLEARLY_SMOOTHER * roughness.max():
        return bool(roughness[1] < roughness[0])
    # Dark frames are noise in either order, but far weaker in the right one. An empty byte would mislead that test.
    return bool(
        stated.view(np.uint8).reshape(-1, stated.itemsize).any(axis=0).all() and steps[1] < FAR_SMALLER * steps[0]
    )
