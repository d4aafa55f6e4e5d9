"""The corrections that a DNG asks its reader to make. Those of lens shading are in `shading`."""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mirestore.io.frame import Frame, RefusedError

# Codes of the DNG specification.
FIX_VIGNETTE_RADIAL, FIX_BAD_CONSTANT, FIX_BAD_LIST, MAP_POLYNOMIAL, GAIN_MAP = 3, 4, 5, 8, 9
NAMES = {3: "FixVignetteRadial", 4: "FixBadPixelsConstant", 5: "FixBadPixelsList", 7: "MapTable", 8: "MapPolynomial"}
NAMES |= {9: "GainMap", 10: "DeltaPerRow", 11: "DeltaPerColumn", 12: "ScalePerRow", 13: "ScalePerColumn"}
# Warps and trims change no value. A result stays on the sensor's own grid.
GEOMETRY = {1, 2, 6, 14}
# By list: the first is for stored counts, the second for linear ones, and the third for demosaicked ones.
HANDLED = {
    1: {FIX_BAD_CONSTANT, FIX_BAD_LIST},
    2: {FIX_VIGNETTE_RADIAL, GAIN_MAP, MAP_POLYNOMIAL},
    3: {FIX_VIGNETTE_RADIAL, GAIN_MAP},
}
OPTIONAL = 1  # a flag
_HEADER = struct.Struct(">4I")
_POLYNOMIAL_HEADER = struct.Struct(">9I")


class Opcode(NamedTuple):
    code: int
    parameters: bytes


def of_page(page: Any) -> list[Opcode]:
    """The opcodes to apply. A file is refused if its values are wrong without one that is not supported."""
    opcodes = []
    for number, handled in HANDLED.items():
        for code, flags, parameters in _parse(page.tags.valueof(f"OpcodeList{number}", bytes(4))):
            if code in handled:
                opcodes.append(Opcode(code, parameters))
            elif code not in GEOMETRY and not flags & OPTIONAL:
                raise RefusedError(f"its opcode {NAMES.get(code, code)} in list {number} is not supported")
    return opcodes


def bad_pixels(opcodes: list[Opcode], counts: np.ndarray, margins: tuple[int, int]) -> np.ndarray:
    """Where the opcodes mark the visible `counts` as dead."""
    bad = np.zeros(counts.shape[:2], bool)
    for code, parameters in opcodes:
        if code == FIX_BAD_CONSTANT:
            bad |= np.atleast_3d(counts == int.from_bytes(parameters[:4])).any(axis=2)
        elif code == FIX_BAD_LIST:
            _phase, count, _, *numbers = np.frombuffer(parameters, ">u4").tolist()
            points = np.array(numbers[: 2 * count], int).reshape(-1, 2)
            boxes = np.vstack([np.hstack([points, points + 1]), np.array(numbers[2 * count :], int).reshape(-1, 4)])
            for top, left, bottom, right in (boxes - 2 * [*margins]).clip(0):
                bad[top:bottom, left:right] = True
    return bad


def apply_polynomials(opcodes: list[Opcode], frame: Frame, start: tuple[int, int]) -> None:
    """Map the values of a frame that starts at `start` in the active area. Lossy files undo their curve this way."""
    polynomials = [parameters for code, parameters in opcodes if code == MAP_POLYNOMIAL]
    if not polynomials or frame.levels is None:
        return
    black, white = frame.levels
    light = (frame.pixels.astype(np.float32) - black) / np.float32(white - black)
    for parameters in polynomials:
        top, left, bottom, right, plane, planes, row_pitch, column_pitch, _ = _POLYNOMIAL_HEADER.unpack_from(parameters)
        rows, columns = _span(top, bottom, row_pitch, start[0]), _span(left, right, column_pitch, start[1])
        part = np.atleast_3d(light)[rows, columns, plane : plane + planes]
        coefficients = np.frombuffer(parameters, ">f8", offset=_POLYNOMIAL_HEADER.size).astype(np.float32)
        part[...] = np.polynomial.polynomial.polyval(part, coefficients)
    if frame.pixels.dtype.kind == "f":
        frame.pixels, frame.levels = light, (0.0, 1.0)
    else:
        frame.pixels, frame.levels = np.rint(65535 * light.clip(0, 1)).astype(np.uint16), (0.0, 65535.0)
    frame.metadata["saturation"] = 1.0


def _span(first: int, stop: int, pitch: int, start: int) -> slice:
    return slice(first - start if first >= start else (first - start) % pitch, max(stop - start, 0), pitch)


def _parse(block: bytes) -> Iterator[tuple[int, int, bytes]]:
    position = 4
    for _ in range(int.from_bytes(block[:4])):
        code, _version, flags, length = _HEADER.unpack_from(block, position)
        position += _HEADER.size + length
        yield code, flags, block[position - length : position]
