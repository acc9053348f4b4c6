"""A SIMD vector type for Numba, whose auto-vectoriser will not keep a block in registers.

A value is `depth` vectors of `width` numbers; one with a depth above 1 is called a block.
Operations broadcast scalars over vectors, and vectors over blocks. LLVM splits a vector into as
many registers as the CPU needs, so the same kernels serve AVX-512, AVX2 and NEON.

An index is an integer or a tuple, and any axes that it leaves out are 0. With ``tile`` of shape
(d, LANES), ``load(tile, c)`` is therefore all of ``tile[c]``.
"""

import inspect
import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.codegen import get_host_cpu_features
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 32  # the rows in a tile

_features = (
    get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES
)
_AVX512 = "+avx512f" in _features
MULTIPLIES_BYTES = ("+avx512vnni" if _AVX512 else "+avxvnni") in _features.split(",")
# A block of sums takes half of the vector registers, and leaves the rest for its operands.
_BLOCK_BITS = 16 * 512 if _AVX512 else 8 * 256
_I32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int, depth: int = 1) -> None:
        self.dtype, self.width, self.depth = dtype, width, depth
        super().__init__(f"Vector({dtype}, {width}, {depth})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        row = ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.width)
        super().__init__(manager, kind, ir.ArrayType(row, kind.depth))


class _Emitter:
    """The LLVM code of one operation. Values are lists of `depth` LLVM vectors."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.values = context, builder, values
        self.kinds, self.result = signature.args, signature.return_type

    def rows(self, position: int, like: Vector | None = None) -> list[Any]:
        """An argument, broadcast to the type `like`."""
        kind, value = self.kinds[position], self.values[position]
        like = like or kind
        if not isinstance(kind, Vector):
            value = self.context.cast(self.builder, value, kind, like.dtype)
            return [self.splat(value, like.width)] * like.depth
        return [self.builder.extract_value(value, i % kind.depth) for i in range(like.depth)]

    def splat(self, scalar: Any, width: int) -> Any:
        single = self.builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, _I32(0))
        return self.shuffle(single, single, [0] * width)

    def shuffle(self, a: Any, b: Any, picks: Any) -> Any:
        return self.builder.shuffle_vector(a, b, ir.VectorType(_I32, len(picks))(list(picks)))

    def join(self, rows: list[Any]) -> Any:
        while len(rows) > 1:
            both = range(2 * rows[0].type.count)
            rows = [self.shuffle(a, b, both) for a, b in zip(rows[::2], rows[1::2], strict=True)]
        return rows[0]

    def call(self, name: str, *rows: Any) -> Any:
        kind = rows[0].type
        name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
        signature = ir.FunctionType(kind, [kind] * len(rows))
        return self.builder.call(
            cgutils.get_or_insert_function(self.builder.module, signature, name), rows
        )

    def convert(self, row: Any, dtype: Any) -> Any:
        wanted = ir.VectorType(self.context.get_value_type(dtype), row.type.count)
        if wanted == row.type:
            return row
        if isinstance(row.type.element, ir.IntType):
            return self.builder.sitofp(row, wanted)
        if isinstance(wanted.element, ir.IntType):
            return self.builder.fptosi(row, wanted)
        return (self.builder.fpext if dtype.bitwidth == 64 else self.builder.fptrunc)(row, wanted)

    def index(self, position: int) -> list[Any]:
        kind, value = self.kinds[position], self.values[position]
        if not isinstance(kind, types.BaseTuple):
            return [self.context.cast(self.builder, value, kind, types.intp)]
        pairs = zip(cgutils.unpack_tuple(self.builder, value), kind, strict=True)
        return [self.context.cast(self.builder, v, k, types.intp) for v, k in pairs]

    def address(self, position: int, index: list[Any], width: int, skip: int = 0) -> Any:
        """A pointer to `width` numbers of an array argument, `skip` numbers past `index`."""
        kind, builder = self.kinds[position], self.builder
        array = self.context.make_array(kind)(self.context, builder, self.values[position])
        offset = cgutils.intp_t(0)
        for axis, length in enumerate(cgutils.unpack_tuple(builder, array.shape)):
            offset = builder.mul(offset, length)
            offset = builder.add(offset, index[axis]) if axis < len(index) else offset
        offset = builder.add(offset, offset.type(skip))
        if self.context.enable_boundscheck:
            for end in (offset, builder.add(offset, offset.type(width - 1))):
                cgutils.do_boundscheck(self.context, builder, end, array.nitems)
        element = self.context.get_data_type(kind.dtype)
        target = ir.VectorType(element, width) if width > 1 else element
        return builder.bitcast(builder.gep(array.data, [offset]), target.as_pointer())

    def load(self, position: int, index: list[Any], width: int, skip: int = 0) -> Any:
        value = self.builder.load(self.address(position, index, width, skip), align=1)
        return value if width > 1 else self.splat(value, 1)

    def store(self, row: Any, index: list[Any], skip: int) -> None:
        row = self.convert(row, self.kinds[0].dtype)
        address = self.address(0, index, row.type.count, skip)
        self.builder.store(row, self.builder.bitcast(address, row.type.as_pointer()), align=1)

    def picked(self, position: int, index: list[Any], skip: int) -> Any:
        """One number of an integer array argument, as an index."""
        value = self.builder.load(self.address(position, index, 1, skip))
        return self.context.cast(self.builder, value, self.kinds[position].dtype, types.intp)


def _operation(typer: Callable[..., Any], name: Any = None) -> Callable[[Any], Any]:
    """Register a function of an `_Emitter` as an operation, whose result's type `typer` gives."""

    def register(emit: Callable[[_Emitter], Any]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            result = emit(_Emitter(context, builder, signature, values))
            if isinstance(result, list):
                return cgutils.pack_array(builder, result)
            return context.get_dummy_value() if result is None else result

        type_callable(name or emit)(lambda context: typer)
        if name is None:
            lower_builtin(emit, types.VarArg(types.Any))(lower)
        else:
            for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
                lower_builtin(name, *kinds)(lower)
        return emit

    return register


def _common(*kinds: Any) -> Any:
    """The type that the arguments broadcast to, or None if there is none."""
    vectors = [kind for kind in kinds if isinstance(kind, Vector)]
    if len({(kind.dtype, kind.width) for kind in vectors}) != 1:
        return None
    return max(vectors, key=lambda kind: kind.depth)


def _width(kind: Any) -> int | None:
    return LANES if kind is None else getattr(kind, "width", getattr(kind, "literal_value", None))


def _elementwise(emit: Callable[..., Any], name: Any = None, is_test: bool = False) -> Any:
    def result(*kinds: Any) -> Any:
        kind = _common(*kinds)
        return Vector(types.boolean, kind.width, kind.depth) if kind and is_test else kind

    def apply(e: _Emitter) -> list[Any]:
        operands = [e.rows(i, _common(*e.kinds)) for i in range(len(e.kinds))]
        return [emit(e, *rows) for rows in zip(*operands, strict=True)]

    typers = [lambda a: result(a), lambda a, b: result(a, b), lambda a, b, c: result(a, b, c)]
    return _operation(typers[len(inspect.signature(emit).parameters) - 2], name)(apply)


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(e: _Emitter, a: Any, b: Any) -> Any:
        is_integer = isinstance(a.type.element, ir.IntType)
        return (e.builder.icmp_signed if is_integer else e.builder.fcmp_ordered)(symbol, a, b)

    return emit


def _bit_operation(emit: Callable[..., Any]) -> Any:
    """An operation on the bits of float64 numbers."""

    def apply(e: _Emitter, a: Any) -> Any:
        integers = ir.VectorType(ir.IntType(64), a.type.count)
        bits = emit(
            e.builder, e.builder.bitcast(a, integers), lambda n: integers([n] * a.type.count)
        )
        return e.builder.bitcast(bits, a.type)

    return _elementwise(apply)


def _arithmetic(name: str) -> Callable[..., Any]:
    def emit(e: _Emitter, a: Any, b: Any) -> Any:
        return getattr(e.builder, name if isinstance(a.type.element, ir.IntType) else f"f{name}")(
            a, b
        )

    return emit


def _fma_bytes(e: _Emitter, unsigned: Any, signed: Any, sums: Any) -> Any:
    """Add four products of bytes to each 32-bit lane. Only for a CPU that `MULTIPLIES_BYTES`."""
    width = 16 if _AVX512 else 8
    register = ir.VectorType(_I32, width)
    name = f"llvm.x86.avx512.vpdpbusd.{32 * width}"
    function = cgutils.get_or_insert_function(
        e.builder.module, ir.FunctionType(register, [register] * 3), name
    )
    parts = (range(i, i + width) for i in range(0, LANES, width))
    return e.join(
        [
            e.builder.call(function, [e.shuffle(x, x, part) for x in (sums, unsigned, signed)])
            for part in parts
        ]
    )


fma_bytes = _elementwise(_fma_bytes)
_elementwise(_arithmetic("add"), operator.add)
_elementwise(_arithmetic("sub"), operator.sub)
_elementwise(lambda e, a, b: e.builder.fmul(a, b), operator.mul)
_elementwise(lambda e, a, b: e.builder.fdiv(a, b), operator.truediv)
for _symbol, _name in {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "!=": "ne"}.items():
    _elementwise(_comparison(_symbol), getattr(operator, _name), is_test=True)

fma = _elementwise(lambda e, a, b, c: e.call("fmuladd", a, b, c))
sqrt = _elementwise(lambda e, a: e.call("sqrt", a))
absolute = _elementwise(lambda e, a: e.call("fabs", a))
# These two give their second argument if either is NaN, which makes them one instruction.
minimum = _elementwise(lambda e, a, b: e.builder.select(e.builder.fcmp_ordered("<", a, b), a, b))
maximum = _elementwise(lambda e, a, b: e.builder.select(e.builder.fcmp_ordered(">", a, b), a, b))
# For x = m * 2**e with m in [1, 2): m; 2**52 + 1023 + e; and 2**e from the latter.
mantissa = _bit_operation(lambda b, x, n: b.or_(b.and_(x, n(2**52 - 1)), n(1023 << 52)))
biased_exponent = _bit_operation(lambda b, x, n: b.or_(b.lshr(x, n(52)), n(1075 << 52)))
power_of_two = _bit_operation(lambda b, x, n: b.shl(x, n(52)))


@_operation(lambda mask, a, b: _common(a, b))
def where(e: _Emitter) -> Any:
    """where(mask, a, b)"""
    operands = zip(*(e.rows(i, e.result) for i in range(3)), strict=True)
    return [e.builder.select(*rows) for rows in operands]


@_operation(lambda like, value: like)
def full_like(e: _Emitter) -> Any:
    """full_like(like, value)"""
    return e.rows(1, e.result)


@_operation(lambda values, like: Vector(getattr(like, "dtype", like), values.width, values.depth))
def convert(e: _Emitter) -> Any:
    """convert(values, like): to the float type of an array, a vector or a scalar."""
    return [e.convert(row, e.result.dtype) for row in e.rows(0)]


@_operation(lambda mask: types.int64)
def bits(e: _Emitter) -> Any:
    """bits(mask): an integer with one bit for each lane."""
    packed = e.builder.bitcast(e.rows(0)[0], ir.IntType(e.kinds[0].width))
    return e.builder.zext(packed, ir.IntType(64))


@_operation(lambda integer: Vector(types.boolean, LANES))
def mask_of(e: _Emitter) -> Any:
    """mask_of(integer): the inverse of `bits`."""
    packed = e.builder.trunc(e.index(0)[0], ir.IntType(LANES))
    return [e.builder.bitcast(packed, ir.VectorType(ir.IntType(1), LANES))]


def _reduction(combine: Callable[..., Any]) -> Any:
    """Combine a vector's two halves until one number is left."""

    def apply(e: _Emitter) -> Any:
        row = e.rows(0)[0]
        while (half := row.type.count // 2) > 0:
            halves = (e.shuffle(row, row, range(i, i + half)) for i in (0, half))
            row = combine(e.builder, *halves)
        return e.builder.extract_element(row, _I32(0))

    return _operation(lambda values: values.dtype)(apply)


total = _reduction(lambda b, x, y: b.fadd(x, y))
lowest = _reduction(lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))
highest = _reduction(lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))


@_operation(lambda array, index, width=None: _width(width) and Vector(array.dtype, _width(width)))
def load(e: _Emitter) -> Any:
    """load(array, index, width=LANES), where `width` is a constant or a vector that has it."""
    return [e.load(0, e.index(1), e.result.width)]


@_operation(lambda array, index, values: types.none)
def store(e: _Emitter) -> Any:
    """store(array, index, values): a vector, or a block's vectors one after another."""
    for i, row in enumerate(e.rows(2)):
        e.store(row, e.index(1), i * row.type.count)


@_operation(lambda array, index, width=None: _width(width) and types.none)
def prefetch(e: _Emitter) -> Any:
    """prefetch(array, index, width=LANES): start to bring what `load` would read from memory."""
    signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
    function = cgutils.get_or_insert_function(e.builder.module, signature, "llvm.prefetch.p0")
    for skip in range(
        0, _width(e.kinds[2] if len(e.kinds) > 2 else None), 512 // e.kinds[0].dtype.bitwidth
    ):
        address = e.builder.bitcast(e.address(0, e.index(1), 1, skip), cgutils.voidptr_t)
        e.builder.call(function, [address, _I32(0), _I32(3), _I32(1)])


def _block(array: Any) -> Vector:
    return Vector(array.dtype, LANES, max(1, _BLOCK_BITS // (LANES * array.dtype.bitwidth)))


@_operation(lambda array, index: _block(array))
def load_block(e: _Emitter) -> Any:
    """load_block(array, index): as many whole vectors as the registers can add to at once."""
    return [e.load(0, e.index(1), LANES, i * LANES) for i in range(e.result.depth)]


@_operation(lambda array: types.intp)
def block_depth(e: _Emitter) -> Any:
    """block_depth(array): the vectors in a `load_block`. It divides 8."""
    return cgutils.intp_t(_block(e.kinds[0]).depth)


@_operation(lambda array, index, picks, first: _block(array))
def spread(e: _Emitter) -> Any:
    """spread(array, index, picks, first): vector i is all ``array[index][picks[first + i]]``."""
    index = e.index(1)
    lanes = (e.picked(2, e.index(3), i) for i in range(e.result.depth))
    return [e.splat(e.builder.load(e.address(0, [*index, j], 1)), LANES) for j in lanes]


@_operation(lambda array, first, column: _block(array))
def spread_rows(e: _Emitter) -> Any:
    """spread_rows(array, first, column): vector i is all ``array[first + i, column]``."""
    (first,), column = e.index(1), e.index(2)
    rows = (e.builder.add(first, first.type(i)) for i in range(e.result.depth))
    return [e.splat(e.builder.load(e.address(0, [row, *column], 1)), LANES) for row in rows]


@_operation(lambda X, rows, first, column: Vector(X.dtype, 8, 8))
def load_square(e: _Emitter) -> Any:
    """load_square(X, rows, first, column): ``X[rows[first:first + 8], column:column + 8]``."""
    return [e.load(0, [e.picked(1, e.index(2), i), *e.index(3)], 8) for i in range(8)]


@_operation(lambda array, index, square: types.none)
def store_transposed(e: _Emitter) -> Any:
    """store_transposed(array, (row, column), square): an 8 by 8 block, turned over."""
    flat = e.join([e.convert(row, e.kinds[0].dtype) for row in e.rows(2)])
    turned = e.shuffle(flat, flat, [8 * (i % 8) + i // 8 for i in range(64)])
    row, column = e.index(1)
    for i in range(8):
        line = e.shuffle(turned, turned, range(8 * i, 8 * i + 8))
        e.store(line, [e.builder.add(row, row.type(i)), column], 0)
