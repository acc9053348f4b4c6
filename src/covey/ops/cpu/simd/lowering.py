"""How `covey.ops.cpu.simd.vector`'s type and operations become LLVM code, for this CPU."""

import inspect
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.containers import BaseTuple
from numba.core.types.misc import VarArg
from numba.extending import lower_builtin, models, register_model, type_callable

from covey.ops.cpu.runtime.levels import kernel_features

LANES = 32  # the rows in a tile

_features = kernel_features()
AVX512 = "avx512f" in _features
VNNI = ("avx512vnni" if AVX512 else "avxvnni") in _features
# How many times as fast as float32 the CPU multiplies bytes. At 1, it has no way that pays.
BYTE_RATE = 4 if VNNI else 2 if "avx2" in _features and not AVX512 else 1
# A block of sums takes half of the vector registers, and leaves the rest for its operands.
REGISTER_BITS = 512 if AVX512 else 256
BLOCK_BITS = (16 if AVX512 else 8) * REGISTER_BITS
# The lanes, of float32 and of float64, for which several running values fit the registers.
HELD_LANES, HELD_DOUBLES = (LANES, LANES) if AVX512 else (16, 8)
I32 = ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, dtype: Any, width: int, depth: int = 1) -> None:
        self.dtype, self.width, self.depth = dtype, width, depth
        super().__init__(f"VectorType({dtype}, {width}, {depth})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        row = ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.width)
        super().__init__(manager, kind, ir.ArrayType(row, kind.depth))


class Emitter:
    """The LLVM code of one operation. Values are lists of `depth` LLVM vectors."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.values = context, builder, values
        self.kinds, self.result = signature.args, signature.return_type

    def rows(self, position: int, like: VectorType | None = None) -> list[Any]:
        """An argument, broadcast to the type `like`."""
        kind, value = self.kinds[position], self.values[position]
        like = like or kind
        if not isinstance(kind, VectorType):
            value = self.context.cast(self.builder, value, kind, like.dtype)
            return [self.splat(value, like.width)] * like.depth
        return [self.builder.extract_value(value, i % kind.depth) for i in range(like.depth)]

    def splat(self, scalar: Any, width: int) -> Any:
        single = self.builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, I32(0))
        return self.shuffle(single, single, [0] * width)

    def shuffle(self, a: Any, b: Any, picks: Any) -> Any:
        return self.builder.shuffle_vector(a, b, ir.VectorType(I32, len(picks))(list(picks)))

    def join(self, rows: list[Any]) -> Any:
        while len(rows) > 1:
            both = range(2 * rows[0].type.count)
            rows = [self.shuffle(a, b, both) for a, b in zip(rows[::2], rows[1::2], strict=True)]
        return rows[0]

    def by_register(self, emit: Callable[..., Any], *rows: Any) -> Any:
        """Apply `emit` to a register of each at a time, so that its temporaries need only one."""
        kind = rows[0].type
        width = min(kind.count, REGISTER_BITS // (64 if kind.element == ir.DoubleType() else 32))
        parts = (range(i, i + width) for i in range(0, kind.count, width))
        return self.join([emit(*(self.shuffle(x, x, part) for x in rows)) for part in parts])

    def call(self, name: str, *rows: Any) -> Any:
        kind = rows[0].type
        return self.intrinsic(f"{name}.v{kind.count}{kind.element.intrinsic_name}", kind, *rows)

    def intrinsic(self, name: str, result: Any, *args: Any) -> Any:
        signature = ir.FunctionType(result, [arg.type for arg in args])
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{name}")
        return self.builder.call(function, args)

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
        if not isinstance(kind, BaseTuple):
            return [self.context.cast(self.builder, value, kind, types.intp)]
        pairs = zip(cgutils.unpack_tuple(self.builder, value), kind, strict=True)
        return [self.context.cast(self.builder, v, k, types.intp) for v, k in pairs]

    def address(
        self, position: int, index: list[Any], width: int, skip: int = 0, checked: bool = True
    ) -> Any:
        """A pointer to `width` numbers of an array argument, `skip` numbers past `index`."""
        kind, builder = self.kinds[position], self.builder
        array = self.context.make_array(kind)(self.context, builder, self.values[position])
        offset = cgutils.intp_t(0)
        for axis, length in enumerate(cgutils.unpack_tuple(builder, array.shape)):
            offset = builder.mul(offset, length)
            offset = builder.add(offset, index[axis]) if axis < len(index) else offset
        offset = builder.add(offset, offset.type(skip))
        if checked and self.context.enable_boundscheck:
            for end in (offset, builder.add(offset, offset.type(width - 1))):
                cgutils.do_boundscheck(self.context, builder, end, array.nitems)
        element = self.context.get_data_type(kind.dtype)
        target = ir.VectorType(element, width) if width > 1 else element
        return builder.bitcast(builder.gep(array.data, [offset]), target.as_pointer())

    def load(self, position: int, index: list[Any], width: int, skip: int = 0) -> Any:
        value = self.builder.load(self.address(position, index, width, skip), align=1)
        return value if width > 1 else self.splat(value, 1)

    def load_first(self, position: int, index: list[Any], width: int, count: Any) -> Any:
        """`load`, with zeros past the first `count` numbers, whose memory is not touched."""
        first = self.address(position, index, 1, checked=False)
        kind = ir.VectorType(self.context.get_data_type(self.kinds[position].dtype), width)
        lanes = ir.VectorType(I32, width)(list(range(width)))
        mask = self.builder.icmp_signed(
            "<", lanes, self.splat(self.builder.trunc(count, I32), width)
        )
        args = self.builder.bitcast(first, kind.as_pointer()), I32(1), mask, kind(None)
        return self.intrinsic(f"masked.load.v{width}{kind.element.intrinsic_name}.p0", kind, *args)

    def prefetch(self, address: Any) -> None:
        address = self.builder.bitcast(address, cgutils.voidptr_t)
        self.intrinsic("prefetch.p0", ir.VoidType(), address, I32(0), I32(3), I32(1))

    def store(self, row: Any, index: list[Any], skip: int) -> None:
        row = self.convert(row, self.kinds[0].dtype)
        address = self.address(0, index, row.type.count, skip)
        self.builder.store(row, self.builder.bitcast(address, row.type.as_pointer()), align=1)

    def picked(self, position: int, index: list[Any], skip: int) -> Any:
        """One number of an integer array argument, as an index."""
        value = self.builder.load(self.address(position, index, 1, skip))
        return self.context.cast(self.builder, value, self.kinds[position].dtype, types.intp)


def operation(typer: Callable[..., Any], name: Any = None) -> Callable[[Any], Any]:
    """Register a function of an `Emitter` as an operation, whose result's type `typer` gives."""

    def register(emit: Callable[[Emitter], Any]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            result = emit(Emitter(context, builder, signature, values))
            if isinstance(result, list):
                return cgutils.pack_array(builder, result)
            return context.get_dummy_value() if result is None else result

        type_callable(name or emit)(lambda context: typer)
        if name is None:
            lower_builtin(emit, VarArg(types.Any))(lower)
        else:
            for kinds in (
                (VectorType, VectorType),
                (VectorType, types.Number),
                (types.Number, VectorType),
            ):
                lower_builtin(name, *kinds)(lower)
        return emit

    return register


def common_type(*kinds: Any) -> Any:
    """The type that the arguments broadcast to, or None if there is none."""
    vectors = [kind for kind in kinds if isinstance(kind, VectorType)]
    if len({(kind.dtype, kind.width) for kind in vectors}) != 1:
        return None
    return max(vectors, key=lambda kind: kind.depth)


def width_of(kind: Any) -> Any:
    return LANES if kind is None else getattr(kind, "width", getattr(kind, "literal_value", None))


def elementwise(emit: Callable[..., Any], name: Any = None, is_test: bool = False) -> Any:
    def result(*kinds: Any) -> Any:
        kind = common_type(*kinds)
        return VectorType(types.boolean, kind.width, kind.depth) if kind and is_test else kind

    def apply(e: Emitter) -> list[Any]:
        operands = [e.rows(i, common_type(*e.kinds)) for i in range(len(e.kinds))]
        return [emit(e, *rows) for rows in zip(*operands, strict=True)]

    typers: list[Any] = [
        lambda a: result(a),
        lambda a, b: result(a, b),
        lambda a, b, c: result(a, b, c),
    ]
    return operation(typers[len(inspect.signature(emit).parameters) - 2], name)(apply)
