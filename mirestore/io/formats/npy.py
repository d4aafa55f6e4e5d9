"""Reads and writes NumPy's own files: one image, or a stack."""

from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

import numpy as np

from mirestore._input import checks
from mirestore.io.frame import Frame, Header, RefusedError, Result, native
from mirestore.io.metadata import marks


def probe(path: Path) -> Header:
    stack = _map(path)
    rows, columns, channels = np.atleast_3d(stack[0]).shape
    may_be_channels = stack.ndim == 3 and len(stack) in (3, 4)
    return Header((rows, columns, channels), len(stack), marks.at_end(path), may_be_channels)


def decode(path: Path, indices: range) -> Iterator[Frame]:
    stack = _map(path)
    for index in indices:
        yield Frame(native(stack[index]))


def encode(result: Result) -> bytes:
    file = BytesIO()
    np.save(file, result.pixels, allow_pickle=False)
    file.write(result.software.encode())
    return file.getvalue()


def _map(path: Path) -> np.ndarray:
    """The frames on disk. Mapping also rules out pickles."""
    array: np.ndarray = np.lib.format.open_memmap(path, "r")
    if array.ndim not in (2, 3, 4) or array.dtype.kind not in "buif" or not array.size:
        raise RefusedError(f"an array of {array.dtype} with shape {array.shape} is neither an image nor a stack")
    lone = array.ndim == 2 or (array.ndim == 3 and array.shape[2] < checks.USUAL_SIDE)
    stack = array[None] if lone else array
    checks.channels_last(stack.shape[1:], f"each frame of {path}")
    return stack[..., 0] if stack.shape[3:] == (1,) else stack
