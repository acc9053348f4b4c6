"""How the CPU kernels are compiled.

They release the GIL and allocate nothing: without reference counts, threads that share an array
do not fight over its counter, and views cost nothing.
"""

import ctypes
import math
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from typing import Any

import numba
import numpy as np
from llvmlite.binding import ffi
from numba.core.compiler_lock import global_compiler_lock
from numpy.typing import NDArray

from covey.ops.cpu.runtime.cache import KernelCache
from covey.ops.cpu.runtime.pipeline import Pipeline

type Floats = NDArray[np.floating]
type Ints = NDArray[np.integer]
type Flags = NDArray[np.bool]

_OPTIONS = {
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "pipeline_class": Pipeline,
}

# A fork waits for any other thread to leave the compiler. The child would otherwise inherit its
# half-changed state, and locks that nobody releases. The last lock here is taken first.
if hasattr(os, "register_at_fork"):
    for _lock in (ffi.lib._lock._lock, global_compiler_lock._lock):
        os.register_at_fork(
            before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
        )


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and keep it on disk."""
    compiled = numba.njit(function, nogil=True, **_OPTIONS)
    if hasattr(compiled, "_compile_for_args"):  # it is absent under NUMBA_DISABLE_JIT
        compiled._cache = KernelCache(compiled)
        compiled._compile_for_args = partial(interruptibly, compiled._compile_for_args)
    return compiled


def interruptibly(function: Callable[..., Any], *args: Any) -> Any:
    """Call a function on another thread, if that leaves this one free to handle Ctrl-C.

    Python handles it only between its own instructions, and loses it in a callback from LLVM.
    """
    main = threading.main_thread()
    # Only the main thread handles signals, and once it has ended no thread can be started.
    if threading.current_thread() is not main or not main.is_alive():
        return function(*args)
    executor = ThreadPoolExecutor(1, thread_name_prefix="covey")
    try:
        future = executor.submit(function, *args)
        # A wait with no limit would miss a Ctrl-C that came just before it, and any on Windows.
        while not future.done():
            wait([future], timeout=0.1)
        return future.result()
    finally:
        executor.shutdown(wait=False)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a small function into the kernels that call it."""
    return numba.njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)


def routine(function: Callable[..., Any]) -> Any:
    """Compile a larger function that only kernels call."""
    return numba.njit(function, no_cpython_wrapper=True, **_OPTIONS)


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view, so that read-only and writable inputs share one compiled kernel."""
    view = array.view()
    view.flags.writeable = False
    return view


def aligned(shape: tuple[int, ...], dtype: Any, new: Any = np.zeros) -> np.ndarray:
    """An array that starts on a cache line, so that no vector load spans two."""
    raw = new(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(
        shape, dtype, raw, -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % 64
    )


# What a kernel is given in place of weights that are all 1.
NO_WEIGHTS = frozen(np.empty(0))


def or_no_weights(weights: np.ndarray | None) -> np.ndarray:
    return NO_WEIGHTS if weights is None else frozen(np.ascontiguousarray(weights))
