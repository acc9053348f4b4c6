"""Compiling a self-check's variants side by side, before it launches them one at a time."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from covey.config import thread_count
from covey.ops.cuda import kernels
from covey.ops.cuda.runtime.launch import assembler_for, recording
from covey.ops.cuda.runtime.self_check import SelfCheck


def compile_variants(check: SelfCheck, capability: int) -> None:
    """Fill Triton's cache. Any error is left for the check itself to meet and report."""
    import cupy

    allocate = cupy.cuda.get_allocator()

    def zeroed(size: int) -> Any:
        memory = allocate(size)
        memory.memset_async(0, size)
        return memory

    # No kernel runs here, so its outputs must be harmless as indices, counts and flags.
    with suppress(Exception), recording() as variants, cupy.cuda.using_allocator(zeroed):
        check.results(kernels, cupy.asarray)
    # Triton's passes release the GIL, and its assembler is another process.
    with (
        assembler_for(capability, cupy.cuda.runtime.driverGetVersion()) as options,
        ThreadPoolExecutor(thread_count()) as pool,
    ):
        for variant in dict.fromkeys(variants):
            pool.submit(variant.compile_with, capability, options)
