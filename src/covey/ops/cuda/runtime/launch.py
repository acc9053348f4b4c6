"""Compiles Triton kernels and launches them through CuPy, with no torch and no C compiler."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import get_ptxas, ptx_get_version
from triton.compiler import ASTSource, CompiledKernel

from covey.ops.arrays import Array
from covey.ops.notice import announce_compiling

_POINTERS = {
    np.dtype(name): f"*{name.replace('float', 'fp').replace('int', 'i')}"
    for name in ("float16", "float32", "float64", "int16", "int32", "int64")
}
_ALIGNED = " aligned"
_DEFAULT_SHARED_MEMORY = 48 * 1024
# Enough to fill any card, for kernels whose programs stride over the work.
MAX_PROGRAMS = 4096
_CUDA_13 = 13000  # as a driver reports its version
# Triton adds two parameters for scratch memory, which none of these kernels uses.
_SCRATCH = (np.uint64(0), np.uint64(0))
_assembler_lock = threading.Lock()


@dataclass(frozen=True)
class Fixed:
    """An argument that is compiled in. Each value makes another variant."""

    value: int | str | None


@dataclass(frozen=True)
class Aligned:
    """An array that starts on a 16-byte boundary, which wide and asynchronous loads need."""

    array: Array


# Fields of named tuples that have one type on the host and another inside a kernel.
type Constant = Any  # a `Fixed`, and then its value
type AlignedArray = Any  # an `Aligned`, and then a pointer

type Argument = Array | int | float | Fixed | Aligned | tuple[Argument, ...] | None
type ArgumentType = str | Fixed | tuple[ArgumentType, ...]  # a str is Triton's name of a type
type Value = Array | np.generic  # what CuPy passes to a kernel


class Variant(NamedTuple):
    """All that decides a kernel's machine code."""

    kernel: "Kernel"
    types: tuple[ArgumentType, ...]
    warps: int
    stages: int
    registers: int

    def compile(self, capability: int, driver_version: int = _CUDA_13) -> CompiledKernel:
        with assembler_for(capability, driver_version) as assembler_options:
            return self.compile_with(capability, assembler_options)

    def compile_with(self, capability: int, assembler_options: dict[str, int]) -> CompiledKernel:
        """`compile`, on any thread, while one thread is inside `assembler_for`."""
        constants, hints = {}, {}
        for path, kind in _leaves(self.types):
            if isinstance(kind, Fixed):
                constants[path] = kind.value
            elif kind.endswith(_ALIGNED):
                hints[path] = [["tt.divisibility", 16]]
        plain = map_leaves(
            self.types,
            lambda kind: "constexpr" if isinstance(kind, Fixed) else kind.removesuffix(_ALIGNED),
        )
        function = self.kernel.function
        signature = dict(zip(function.arg_names, plain, strict=True))
        options = {
            "num_warps": self.warps,
            "num_stages": self.stages,
            # A fused multiply-add rounds once where the other backends round twice.
            "enable_fp_fusion": False,
            # With no limit given, the assembler spills a few registers to reach a round number.
            "maxnreg": self.registers,
        }
        source, target = (
            _Source(function, signature, constants, hints),
            GPUTarget("cuda", capability, 32),
        )
        return triton.compile(source, target, options | assembler_options)


class _Source(ASTSource):
    def make_ir(self, *args: Any, **kwargs: Any) -> Any:
        """Triton calls this only for a variant that its cache lacks."""
        announce_compiling("GPU")
        return super().make_ir(*args, **kwargs)


_recorded: ContextVar[list[Variant] | None] = ContextVar("recorded", default=None)


@contextmanager
def recording() -> Iterator[list[Variant]]:
    """List the variants that this thread would launch, and run none of them."""
    variants: list[Variant] = []
    token = _recorded.set(variants)
    try:
        yield variants
    finally:
        _recorded.reset(token)


@contextmanager
def assembler_for(capability: int, driver_version: int) -> Iterator[dict[str, int]]:
    """Make Triton use a `ptxas` whose cubins the driver can load, and give the options for it.

    Triton 3.9 has one from CUDA 12 and one from CUDA 13, and prefers the second from sm_90 up.
    """
    tools = triton.knobs.nvidia
    with _assembler_lock:
        if driver_version >= _CUDA_13 or get_ptxas(capability).version.startswith("12."):
            yield {}
            return
        with tools.scope():
            tools.ptxas_blackwell = tools.ptxas.path
            # Triton memoizes the assembler's version, so only an option keeps its cache keys apart.
            yield {"ptx_version": ptx_get_version(tools.ptxas.version)}


class Kernel:
    """Decorates a Triton function, which is then called as ``kernel(programs, *arguments)``.

    An argument is a C-ordered CuPy array, an int (int32), a float (float64), None, `Fixed`,
    `Aligned`, or a named tuple of these. No value but a `Fixed` one is specialized on. Triton's
    tuples keep the names `type` and `values` for themselves.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self.function = triton.jit(function)

    def __call__(
        self,
        programs: int,
        *arguments: Argument,
        warps: int = 4,
        stages: int = 1,
        registers: int = 255,
    ) -> None:
        values: list[Value] = []
        types = map_leaves(arguments, lambda argument: _describe(argument, values))
        variant = Variant(self, types, warps, stages, registers)
        if (recorded := _recorded.get()) is not None:
            recorded.append(variant)
        elif programs:
            load(variant, _device_of(values))(programs, values)

    def __repr__(self) -> str:
        return self.function.__name__


def _device_of(values: list[Value]) -> int:
    """The number of the GPU that holds a launch's arrays."""
    return next(value.device.id for value in values if not isinstance(value, np.generic))


@cache
def load(variant: Variant, device: int) -> Callable[[int, list[Value]], None]:
    """A function that queues `variant` on the current stream of GPU number `device`."""
    import cupy

    with cupy.cuda.Device(device) as gpu:
        compiled = variant.compile(
            int(gpu.compute_capability), cupy.cuda.runtime.driverGetVersion()
        )
        # Neither CuPy nor the driver counts the arguments, and a missing one is read as garbage.
        passed = sum(isinstance(kind, str) for _, kind in _leaves(variant.types)) + len(_SCRATCH)
        if (expected := len(parameter_sizes(compiled))) != passed:
            raise TypeError(f"{variant.kernel} takes {expected} arguments, and not {passed}.")
        module = cupy.cuda.Module()
        module.load(compiled.asm["cubin"])
        function = module.get_function(compiled.metadata.name)
        shared, driver = compiled.metadata.shared, cupy.cuda.driver
        if shared > _DEFAULT_SHARED_MEMORY:
            limit = driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            driver.funcSetAttribute(function.ptr, limit, shared)
    block = (32 * compiled.metadata.num_warps,)
    return lambda programs, values: function((programs,), block, (*values, *_SCRATCH), shared)


def parameter_sizes(compiled: CompiledKernel) -> list[int]:
    """The bytes of each parameter in the PTX signature."""
    signature = compiled.asm["ptx"].partition(".entry ")[2].partition(")")[0]
    return [int(bits) // 8 for bits in re.findall(r"\.param \.[a-z](\d+)", signature)]


def blocks_of(n: int, size: int) -> int:
    """How many blocks of `size` cover `n`."""
    return -(-n // size)


def map_leaves(tree: Any, change: Callable[[Any], Any]) -> Any:
    """Nested tuples, plain or named, with `change` applied to all that is not a tuple."""
    if not isinstance(tree, tuple):
        return change(tree)
    return tuple.__new__(type(tree), [map_leaves(branch, change) for branch in tree])


def _leaves(tree: Any, path: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], Any]]:
    if isinstance(tree, tuple):
        for index, branch in enumerate(tree):
            yield from _leaves(branch, (*path, index))
    else:
        yield path, tree


def _describe(argument: Argument, values: list[Value]) -> str | Fixed:
    """The type of `argument`. What the kernel receives for it is added to `values`."""
    if argument is None or isinstance(argument, Fixed):
        return argument or Fixed(None)
    if isinstance(argument, int | np.integer):
        values.append(np.int32(argument))
        return "i32"
    if isinstance(argument, float):
        values.append(np.float64(argument))
        return "fp64"
    aligned = isinstance(argument, Aligned)
    array: Array = argument.array if isinstance(argument, Aligned) else argument
    if not array.flags.c_contiguous or (aligned and array.data.ptr % 16):
        raise ValueError("A kernel was given an array that is strided or misaligned.")
    values.append(array)
    return _POINTERS[array.dtype] + _ALIGNED * aligned
