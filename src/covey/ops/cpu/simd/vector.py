"""A SIMD vector type for Numba, whose auto-vectorizer will not keep a block in registers.

A value is `depth` vectors of `width` numbers; one with a depth above 1 is called a block.
Operations broadcast scalars over vectors, and vectors over blocks. LLVM splits a vector into as
many registers as the CPU needs, so the same kernels serve AVX-512, AVX2 and NEON.

An index is an integer or a tuple, and any axes that it leaves out are 0. With ``tile`` of shape
(d, LANES), ``load(tile, c)`` is therefore all of ``tile[c]``.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from covey.ops.cpu.simd.lowering import (
    BLOCK_BITS,
    I32,
    LANES,
    REGISTER_BITS,
    VNNI,
    Emitter,
    VectorType,
    common_type,
    elementwise,
    operation,
    width_of,
)

type Vector = Any  # a value of `VectorType`, which exists only in compiled code


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(e: Emitter, a: Any, b: Any) -> Any:
        is_integer = isinstance(a.type.element, ir.IntType)
        return (e.builder.icmp_signed if is_integer else e.builder.fcmp_ordered)(symbol, a, b)

    return emit


def _bit_operation(emit: Callable[..., Any]) -> Any:
    """An operation on the bits of float64 numbers."""

    def apply(e: Emitter, a: Any) -> Any:
        integers = ir.VectorType(ir.IntType(64), a.type.count)
        bits = emit(
            e.builder, e.builder.bitcast(a, integers), lambda n: integers([n] * a.type.count)
        )
        return e.builder.bitcast(bits, a.type)

    return elementwise(apply)


def _arithmetic(name: str) -> Callable[..., Any]:
    def emit(e: Emitter, a: Any, b: Any) -> Any:
        return getattr(e.builder, name if isinstance(a.type.element, ir.IntType) else f"f{name}")(
            a, b
        )

    return emit


def _fma_bytes(e: Emitter, unsigned: Any, signed: Any, sums: Any) -> Any:
    """Add four products of bytes to each 32-bit lane. Only for a CPU whose `BYTE_RATE` is above 1.

    Without `VNNI`, the sum of two products must fit 16 bits.
    """

    def in_register(sums: Any, *operands: Any) -> Any:
        if VNNI:
            return e.intrinsic(f"x86.avx512.vpdpbusd.{REGISTER_BITS}", sums.type, sums, *operands)
        shorts = ir.VectorType(ir.IntType(16), 16)
        as_bytes = (e.builder.bitcast(x, ir.VectorType(ir.IntType(8), 32)) for x in operands)
        pairs = e.intrinsic("x86.avx2.pmadd.ub.sw", shorts, *as_bytes)
        fours = e.intrinsic("x86.avx2.pmadd.wd", sums.type, pairs, shorts([1] * 16))
        return e.builder.add(sums, fours)

    return e.by_register(in_register, sums, unsigned, signed)


def _add_square_gap(e: Emitter, a: Any, b: Any, sums: Any) -> Any:
    """``sums + (a - b)**2``"""

    def in_register(a: Any, b: Any, sums: Any) -> Any:
        gap = e.builder.fsub(a, b)
        return e.call("fmuladd", gap, gap, sums)

    return e.by_register(in_register, a, b, sums)


fma_bytes, add_square_gap = elementwise(_fma_bytes), elementwise(_add_square_gap)
elementwise(_arithmetic("add"), operator.add)
elementwise(_arithmetic("sub"), operator.sub)
elementwise(lambda e, a, b: e.builder.fmul(a, b), operator.mul)
elementwise(lambda e, a, b: e.builder.fdiv(a, b), operator.truediv)
for _symbol, _name in {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "!=": "ne"}.items():
    elementwise(_comparison(_symbol), getattr(operator, _name), is_test=True)

fma = elementwise(lambda e, a, b, c: e.call("fmuladd", a, b, c))
sqrt = elementwise(lambda e, a: e.call("sqrt", a))
absolute = elementwise(lambda e, a: e.call("fabs", a))
# These two give their second argument if either is NaN, which makes them one instruction.
minimum = elementwise(lambda e, a, b: e.builder.select(e.builder.fcmp_ordered("<", a, b), a, b))
maximum = elementwise(lambda e, a, b: e.builder.select(e.builder.fcmp_ordered(">", a, b), a, b))
# For x = m * 2**e with m in [1, 2): m; 2**52 + 1023 + e; and 2**e from the latter.
mantissa = _bit_operation(lambda b, x, n: b.or_(b.and_(x, n(2**52 - 1)), n(1023 << 52)))
biased_exponent = _bit_operation(lambda b, x, n: b.or_(b.lshr(x, n(52)), n(1075 << 52)))
power_of_two = _bit_operation(lambda b, x, n: b.shl(x, n(52)))


@operation(lambda mask, a, b: common_type(a, b))
def where(e: Emitter) -> Any:
    """where(mask, a, b)"""
    operands = zip(*(e.rows(i, e.result) for i in range(3)), strict=True)
    return [e.builder.select(*rows) for rows in operands]


@operation(lambda like, value: like)
def full_like(e: Emitter) -> Any:
    """full_like(like, value)"""
    return e.rows(1, e.result)


@operation(
    lambda values, like: VectorType(getattr(like, "dtype", like), values.width, values.depth)
)
def convert(e: Emitter) -> Any:
    """convert(values, like): to the float type of an array, a vector or a scalar."""
    return [e.convert(row, e.result.dtype) for row in e.rows(0)]


@operation(lambda mask: types.int64)
def bits(e: Emitter) -> Any:
    """bits(mask): an integer with one bit for each lane."""
    packed = e.builder.bitcast(e.rows(0)[0], ir.IntType(e.kinds[0].width))
    return e.builder.zext(packed, ir.IntType(64))


@operation(lambda integer: VectorType(types.boolean, LANES))
def mask_of(e: Emitter) -> Any:
    """mask_of(integer): the inverse of `bits`."""
    packed = e.builder.trunc(e.index(0)[0], ir.IntType(LANES))
    return [e.builder.bitcast(packed, ir.VectorType(ir.IntType(1), LANES))]


def _reduction(combine: Callable[..., Any]) -> Any:
    """Combine a vector's two halves until one number is left."""

    def apply(e: Emitter) -> Any:
        row = e.rows(0)[0]
        while (half := row.type.count // 2) > 0:
            halves = (e.shuffle(row, row, range(i, i + half)) for i in (0, half))
            row = combine(e.builder, *halves)
        return e.builder.extract_element(row, I32(0))

    return operation(lambda values: values.dtype)(apply)


total = _reduction(lambda b, x, y: b.fadd(x, y))
lowest = _reduction(lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))
highest = _reduction(lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))


@operation(
    lambda array, index, width=None: width_of(width) and VectorType(array.dtype, width_of(width))
)
def load(e: Emitter) -> Any:
    """load(array, index, width=LANES), where `width` is a constant or a vector that has it."""
    return [e.load(0, e.index(1), e.result.width)]


@operation(lambda array, index, count: VectorType(array.dtype, 8))
def load_first(e: Emitter) -> Any:
    """load_first(array, index, count): `count` numbers, and zeros to make 8."""
    return [e.load_first(0, e.index(1), 8, *e.index(2))]


@operation(lambda array, picks, first: VectorType(array.dtype, LANES))
def gather(e: Emitter) -> Any:
    """gather(array, picks, first): ``array[picks[first:first + LANES]]``.

    Plain loads are as quick as a gather instruction on some CPUs, and much quicker on others.
    """
    row = ir.VectorType(e.context.get_data_type(e.result.dtype), LANES)(None)
    for lane in range(LANES):
        value = e.builder.load(e.address(0, [e.picked(1, e.index(2), lane)], 1))
        row = e.builder.insert_element(row, value, I32(lane))
    return [row]


@operation(lambda array, index, values: types.none)
def store(e: Emitter) -> Any:
    """store(array, index, values): a vector, or a block's vectors LANES apart."""
    for i, row in enumerate(e.rows(2)):
        e.store(row, e.index(1), i * LANES)


@operation(lambda array, index, width=None: width_of(width) and types.none)
def prefetch(e: Emitter) -> Any:
    """prefetch(array, index, width=LANES): start to bring what `load` would read from memory."""
    for skip in range(
        0, width_of(e.kinds[2] if len(e.kinds) > 2 else None), 512 // e.kinds[0].dtype.bitwidth
    ):
        e.prefetch(e.address(0, e.index(1), 1, skip))


def _block(array: Any) -> VectorType:
    """A block that was wider than four registers would spend longer on loads than on products."""
    width = min(LANES, 4 * REGISTER_BITS // array.dtype.bitwidth)
    return VectorType(array.dtype, width, BLOCK_BITS // (width * array.dtype.bitwidth))


@operation(lambda array, index, like=None: like or _block(array))
def load_block(e: Emitter) -> Any:
    """load_block(array, index, like=None): as many vectors as the registers can add to at once."""
    return [e.load(0, e.index(1), e.result.width, i * LANES) for i in range(e.result.depth)]


@operation(lambda block: VectorType(block.dtype, block.width, block.depth // 2))
def first_half(e: Emitter) -> Any:
    """first_half(block)"""
    return e.rows(0)[: e.result.depth]


@operation(lambda array: types.intp)
def block_depth(e: Emitter) -> Any:
    """block_depth(array): the vectors in a `load_block`. It divides 8."""
    return cgutils.intp_t(_block(e.kinds[0]).depth)


@operation(lambda array: types.intp)
def block_width(e: Emitter) -> Any:
    """block_width(array): the lanes in a `load_block`. For 32-bit numbers, that is all of them."""
    return cgutils.intp_t(_block(e.kinds[0]).width)


@operation(lambda array, index, picks, first, like=None: like or _block(array))
def spread(e: Emitter) -> Any:
    """spread(array, index, picks, first, like=None): ``array[index][picks[first + i]]`` fills i."""
    index = e.index(1)
    lanes = (e.picked(2, e.index(3), i) for i in range(e.result.depth))
    return [e.splat(e.builder.load(e.address(0, [*index, j], 1)), e.result.width) for j in lanes]


@operation(lambda array, first, column: _block(array))
def spread_rows(e: Emitter) -> Any:
    """spread_rows(array, first, column): vector i is all ``array[first + i, column]``."""
    (first,), column = e.index(1), e.index(2)
    rows = (e.builder.add(first, first.type(i)) for i in range(e.result.depth))
    return [
        e.splat(e.builder.load(e.address(0, [row, *column], 1)), e.result.width) for row in rows
    ]


def _rows_in(e: Emitter, position: int) -> list[Any]:
    """A vector of 8 row numbers as indices. Unlike an array's, they can stay in registers."""
    (row,) = e.rows(position)
    return [
        e.builder.sext(e.builder.extract_element(row, I32(i)), cgutils.intp_t) for i in range(8)
    ]


@operation(lambda X, rows, column: VectorType(X.dtype, 8, 8))
def load_square(e: Emitter) -> Any:
    """load_square(X, rows, column): ``X[rows, column:column + 8]``, for a vector of 8 rows."""
    return [e.load(0, [row, *e.index(2)], 8) for row in _rows_in(e, 1)]


@operation(lambda X, rows, column: types.none)
def prefetch_square(e: Emitter) -> Any:
    """prefetch_square(X, rows, column)"""
    for row in _rows_in(e, 1):
        e.prefetch(e.address(0, [row, *e.index(2)], 1))


@operation(lambda X, rows, first: VectorType(X.dtype, 8, 8))
def load_short_rows(e: Emitter) -> Any:
    """load_short_rows(X, rows, first): ``X[rows[first:first + 8]]``, if it has under 8 columns."""
    shape = e.context.make_array(e.kinds[0])(e.context, e.builder, e.values[0]).shape
    d = e.builder.extract_value(shape, 1)
    return [e.load_first(0, [e.picked(1, e.index(2), i)], 8, d) for i in range(8)]


# Lines a gap apart swap numbers, then pairs, then halves. Each shuffle is one x86 instruction;
# left to find its own way, LLVM takes three times as many.
_TRANSPOSING = (
    (1, (0, 8, 1, 9, 4, 12, 5, 13), (2, 10, 3, 11, 6, 14, 7, 15)),
    (2, (0, 1, 8, 9, 4, 5, 12, 13), (2, 3, 10, 11, 6, 7, 14, 15)),
    (4, (0, 1, 2, 3, 8, 9, 10, 11), (4, 5, 6, 7, 12, 13, 14, 15)),
)


@operation(lambda array, index, square, count=None: types.none)
def store_transposed(e: Emitter) -> Any:
    """store_transposed(array, (row, column), square, count=8): `count` columns, as rows."""
    lines = [e.convert(row, e.kinds[0].dtype) for row in e.rows(2)]
    for gap, *picks in _TRANSPOSING:
        for i in (i for i in range(8) if not i & gap):
            lines[i], lines[i + gap] = [e.shuffle(lines[i], lines[i + gap], p) for p in picks]
    row, column = e.index(1)
    (count,) = e.index(3) if len(e.kinds) > 3 else (row.type(8),)
    for i, line in enumerate(lines[j] for j in (0, 2, 1, 3, 4, 6, 5, 7)):
        with e.builder.if_then(e.builder.icmp_signed("<", row.type(i), count)):
            e.store(line, [e.builder.add(row, row.type(i)), column], 0)
