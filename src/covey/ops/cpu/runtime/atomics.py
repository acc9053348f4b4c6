"""Atomic and bit operations that Numba lacks."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic

# In a kernel every integer is a machine one, so a cast gives what the annotations call an int.
int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """The place of ``array[index]`` in a flat array, which are the first two arguments."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(array.data, [values[1]])


def _atomic(operation: str) -> Any:
    def typer(_: Any, array: Any, index: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            address = _address(context, builder, signature, values)
            return builder.atomic_rmw(operation, address, values[2], "monotonic")

        return array.dtype(array, types.intp, array.dtype), emit

    return intrinsic(typer)


# (array, index, value), for integer arrays. Both return the value from before.
atomic_add, atomic_or = _atomic("add"), _atomic("or")


@intrinsic
def peek(_: Any, array: Any, index: Any) -> Any:
    """``array[index]``, which another thread may be changing."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values)
        return builder.load_atomic(address, "acquire", array.dtype.bitwidth // 8)

    return array.dtype(array, types.intp), emit


@intrinsic
def swap_if(_: Any, array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Set ``array[index]`` to `value` if it still is `expected`, and say whether it was."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values)
        outcome = builder.cmpxchg(address, values[2], values[3], "seq_cst", "seq_cst")
        return builder.extract_value(outcome, 1)

    return types.boolean(array, types.intp, array.dtype, array.dtype), emit


@intrinsic
def first_bit(_: Any, mask: Any) -> Any:
    """The position of the lowest set bit."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], context.get_constant(types.boolean, False))

    return types.int64(types.int64), emit


@intrinsic
def count_bits(_: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, values: builder.ctpop(values[0])
