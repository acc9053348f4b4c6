"""Runs a kernel's variant in Triton's interpreter, with the hardware's rounding and checked memory.

`TRITON_INTERPRET` is not used, since it would stop the same process from compiling.
"""

import dataclasses
from collections import Counter
from contextlib import ExitStack, contextmanager
from functools import cache
from unittest.mock import patch

import numpy as np
import triton.language as tl
from triton.language import core  # noqa: F401  (the interpreter patches the modules it finds here)
from triton.language.extra import libdevice
from triton.runtime import interpreter
from triton.runtime.jit import JITFunction

from covey.ops.cuda.runtime.launch import Fixed, map_leaves

builder = interpreter.interpreter_builder
# How often each Triton function has been called, by name.
calls = Counter()


def run(variant, programs, values):
    """Run the programs in a shuffled order, as a GPU may."""
    arrays = [value.host for value in values if not isinstance(value, np.generic)]
    remaining = iter(values)
    with _interpreting(arrays), np.errstate(all="ignore"):
        arguments = map_leaves(variant.types, lambda kind: _argument(kind, remaining))
        builder.set_grid_dim(programs, 1, 1)
        for program in np.random.default_rng(programs).permutation(programs):
            builder.set_grid_idx(int(program), 0, 0)
            variant.kernel.function(*arguments)


def _argument(kind, values):
    if isinstance(kind, Fixed):
        return kind.value
    value, dtype = next(values), tl.str_to_ty(kind.split()[0], None)
    data = np.array([value.data.ptr], dtype=np.uint64) if dtype.is_ptr() else np.array([value])
    return tl.tensor(interpreter.TensorHandle(data, dtype), dtype)


@cache
def _rewritten(function):
    return interpreter.FunctionRewriter(function).rewrite_ast()


def _call(function, *arguments, **options):
    calls[function.fn.__name__] += 1
    return _rewritten(function.fn)(*arguments, **options)


def _asin(x):
    return tl.tensor(builder.unary_op(x.handle, np.arcsin), x.type)


def _dot(a, b, total, precision, imprecise):
    """Tensor cores cut float32 inputs to TF32, and cut their float32 sums instead of rounding."""
    left, right, sums = a.data, b.data, total.data
    if left.dtype == np.float32 and precision.name == "TF32":
        left, right = ((x.view(np.int32) & -(2**13)).view(np.float32) for x in (left, right))
    for start in range(0, left.shape[1], 16):
        exact = sums + left[:, start : start + 16].astype(float) @ right[start : start + 16]
        if sums.dtype == np.float32:
            exact = (exact.view(np.int64) & -(2**29)).view(float)
        sums = exact.astype(sums.dtype)
    return interpreter.TensorHandle(sums, total.dtype.scalar)


def _fma(x, y, z):
    """The interpreter rounds the product too. That of two float32 numbers is exact in float64."""
    return interpreter.TensorHandle(
        (x.data.astype(float) * y.data + z.data).astype(z.data.dtype), z.dtype.scalar
    )


def _sqrt(x):
    """A card's float32 root is approximate, and takes subnormal numbers for 0."""
    root = np.sqrt(x.data)
    if root.dtype == np.float32:
        root = np.where(np.abs(x.data) < 2.0**-126, 0, root * np.float32(1 + 2.0**-23))
    return interpreter.TensorHandle(root, x.dtype.scalar)


def _checked(access, pointer_at, mask_at, arrays):
    """`access`, refusing addresses that are not all inside one of the kernel's arrays."""
    spans = [(array.ctypes.data, array.ctypes.data + array.nbytes) for array in arrays]

    def checked(*arguments):
        pointers = arguments[pointer_at]
        used = pointers.data[np.broadcast_to(arguments[mask_at].data, pointers.data.shape) != 0]
        if used.size:
            low = int(used.min())
            high = int(used.max()) + pointers.get_element_ty().primitive_bitwidth // 8
            if not any(start <= low and high <= end for start, end in spans):
                raise IndexError("A kernel reached outside its arrays.")
        return access(*arguments)

    return checked


def _load(pointers, mask, other, *hints):
    """A masked load with no `other` leaves junk on a GPU, where the interpreter leaves 0."""
    if other is None:
        dtype = pointers.get_element_ty()
        junk = np.nan if dtype.is_floating() else 2**30
        data = np.full(pointers.data.shape, junk, dtype=interpreter._get_np_dtype(dtype))
        other = interpreter.TensorHandle(data, dtype)
    return type(builder).create_masked_load(builder, pointers, mask, other, *hints)


def _binary(left, right, operation):
    """The interpreter gives a comparison its operands' type, which spoils a broadcast mask."""
    result = type(builder).binary_op(builder, left, right, operation)
    return interpreter.TensorHandle(result.data, tl.int1) if result.data.dtype == bool else result


@contextmanager
def _interpreting(arrays):
    replacements = {
        "options": dataclasses.replace(builder.options, sanitize_overflow=False),
        "binary_op": _binary,
        "create_dot": _dot,
        "create_fma": _fma,
        "create_sqrt": _sqrt,
        "create_masked_load": _checked(_load, 0, 1, arrays),
        "create_masked_store": _checked(builder.create_masked_store, 0, 2, arrays),
        "create_atomic_rmw": _checked(builder.create_atomic_rmw, 1, 3, arrays),
    }
    with ExitStack() as stack:
        scope = interpreter._patch_lang(_interpreting.__wrapped__)
        stack.callback(scope.restore)
        scope.set_attr(tl.tensor, "__index__", lambda self: int(self.handle.data.item()))
        scope.set_attr(JITFunction, "__call__", _call)
        scope.set_attr(libdevice, "asin", _asin)
        stack.enter_context(patch.multiple(builder, **replacements))
        yield
