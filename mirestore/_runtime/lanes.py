"""Sixteen floats as one value in Numba kernels, which LLVM maps to the machine's vector registers.

Numba vectorises plain loops by itself, but not butterflies, transposes or short runs. Lanes are loaded from a row of a
2-D array and have its type, so complex ones hold eight numbers. Nothing here checks an index.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

REAL_LANES, COMPLEX_LANES = 16, 8
_ALL, _INDEX = list(range(REAL_LANES)), ir.IntType(32)
_FLAGS = ("contract", "nsz", "nnan")  # so that a factor of i costs no product with 0


class Lanes(types.Type):
    """The type of what `load` returns. It has +, −, × and, if real, ÷: with other lanes, or a number on the right."""

    def __init__(self, dtype: Any) -> None:
        super().__init__(f"Lanes({dtype})")
        self.dtype = dtype
        self.vector = ir.VectorType(ir.DoubleType() if dtype == types.float64 else ir.FloatType(), REAL_LANES)

    def __reduce__(self) -> tuple:
        return Lanes, (self.dtype,)


extending.register_model(Lanes)(lambda manager, kind: extending.models.PrimitiveModel(manager, kind, kind.vector))


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """A function for kernels. `definition` takes a context and its arguments' types, and says how to build it."""
    return extending.intrinsic(definition)


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """The lanes that start at array[row, column]."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=4)

    return Lanes(array.dtype)(array, types.intp, types.intp), build


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    """The counterpart of `load`."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[3], _address(context, builder, array, *values[:3]), align=4)

    return types.none(array, types.intp, types.intp, Lanes(array.dtype)), build


@intrinsic
def conjugate(_: Any, value: Any) -> Any:
    return value(value), lambda _, builder, __, values: builder.fmul(values[0], value.vector([1, -1] * COMPLEX_LANES))


@intrinsic
def delayed(_: Any, value: Any) -> Any:
    """Real lanes moved up by one, with 0 in the first."""
    picks = [REAL_LANES, *_ALL[:-1]]
    return value(value), lambda _, builder, __, values: _shuffle(builder, values[0], value.vector(None), picks)


@intrinsic
def leading(_: Any, value: Any, count: Any, rest: Any) -> Any:
    """The first `count` real lanes of `value`, and after them those of `rest`."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        limit = _repeated(builder, [values[1]])
        chosen = builder.icmp_signed("<", limit.type(_ALL), limit)
        return builder.select(chosen, values[0], _converted(context, builder, values[2], rest, value))

    return value(value, types.int32, rest), build


@intrinsic
def run_length(_: Any, array: Any, row: Any, column: Any) -> Any:
    """How many int32 from array[row, column] on are equal, up to REAL_LANES."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address = builder.bitcast(
            _address(context, builder, array, *values), ir.VectorType(_INDEX, REAL_LANES).as_pointer()
        )
        numbers = builder.load(address, align=4)
        differ = builder.icmp_signed("!=", numbers, _shuffle(builder, numbers, numbers, [0] * REAL_LANES))
        return builder.cttz(builder.bitcast(differ, ir.IntType(REAL_LANES)), ir.IntType(1)(0))

    return types.int16(array, types.intp, types.intp), build


@intrinsic
def transpose(_: Any, source: Any, top: Any, left: Any, target: Any, row: Any, column: Any) -> Any:
    """Copy a square, as wide as lanes are, from source[top, left] to target[row, column], transposed."""
    side = COMPLEX_LANES if source.dtype == types.complex64 else REAL_LANES
    half, parts = side // 2, REAL_LANES // side
    riffles = [
        [parts * (at + i // 2 + i % 2 * side) + part for i in range(side) for part in range(parts)] for at in (0, half)
    ]

    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        def lines(kind: Any, array: Any, first: Any, start: Any) -> list:
            return [
                _address(context, builder, kind, array, builder.add(first, first.type(i)), start) for i in range(side)
            ]

        square = [builder.load(line, align=4) for line in lines(source, *values[:3])]
        for _ in range(side.bit_length() - 1):
            square = [_shuffle(builder, square[i], square[i + half], picks) for i in range(half) for picks in riffles]
        for value, line in zip(square, lines(target, *values[3:]), strict=True):
            builder.store(value, line, align=4)

    return types.none(source, types.intp, types.intp, target, types.intp, types.intp), build


def _address(context: Any, builder: Any, kind: Any, array: Any, row: Any, column: Any) -> Any:
    pointer = cgutils.get_item_pointer(
        context, builder, kind, context.make_array(kind)(context, builder, array), [row, column]
    )
    return builder.bitcast(pointer, Lanes(kind.dtype).vector.as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, REAL_LANES)(picks))


def _repeated(builder: Any, parts: list) -> Any:
    vector = ir.VectorType(parts[0].type, REAL_LANES)(None)
    for index, part in enumerate(parts):
        vector = builder.insert_element(vector, part, _INDEX(index))
    return _shuffle(builder, vector, vector, [lane % len(parts) for lane in _ALL])


def _converted(context: Any, builder: Any, value: Any, kind: Any, wanted: Lanes) -> Any:
    """A number, or lanes that are no wider, as `wanted` lanes."""
    if isinstance(kind, Lanes):
        return value if kind == wanted else builder.fpext(value, wanted.vector)
    number = context.cast(builder, value, kind, wanted.dtype)
    return _repeated(builder, cgutils.unpack_tuple(builder, number, 2) if wanted.dtype == types.complex64 else [number])


def _complex_product(builder: Any, first: Any, second: Any) -> Any:
    real, imaginary = (_shuffle(builder, second, second, [lane // 2 * 2 + part for lane in _ALL]) for part in (0, 1))
    signed = builder.fmul(imaginary, first.type([-1, 1] * COMPLEX_LANES), flags=_FLAGS)
    crossed = builder.fmul(_shuffle(builder, first, first, [lane ^ 1 for lane in _ALL]), signed, flags=_FLAGS)
    return builder.fadd(builder.fmul(first, real, flags=_FLAGS), crossed, flags=_FLAGS)


def _define(symbol: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, first: Any, second: Any) -> Any:
        def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
            operands = values[0], _converted(context, builder, values[1], second, first)
            if instruction == "fmul" and first.dtype == types.complex64:
                return _complex_product(builder, *operands)
            return getattr(builder, instruction)(*operands, flags=_FLAGS)

        return first(first, second), build

    @extending.overload(symbol)
    def _(first, second):  # type: ignore[no-untyped-def]
        return (lambda first, second: apply(first, second)) if isinstance(first, Lanes) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
