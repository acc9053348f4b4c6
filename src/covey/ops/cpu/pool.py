"""covey's own threads.

Numba's threading layers can hang after a fork or under other threads. Here every thread calls the
same kernel once, and the kernel claims numbered tasks from a shared counter until none is left.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
from numba.core import types
from numba.core.imputils import RefType, iternext_impl
from numba.core.types.common import SimpleIteratorType
from numba.extending import intrinsic, lower_builtin, register_model

from covey.config import thread_count
from covey.ops.cpu.jit import inline, result_of
from covey.ops.cpu.scalars import atomic_add

# Nanoseconds of work that are worth waking a thread for, and that a user may want to interrupt.
_WORTH_A_THREAD, _LONG = 50_000, 200_000_000


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, thread_name_prefix="covey")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def _claim(tasks: Any) -> int:
    """The next task's number, or -1."""
    task = atomic_add(tasks, 0, 1)
    return task if task < tasks[1] else -1


class _Claims(SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("claims", types.int64)


_TASKS = types.int64[::1]
register_model(_Claims)(lambda manager, _: manager.lookup(_TASKS))


@intrinsic
def claimed(_: Any, tasks: Any) -> Any:
    """An iterator over the tasks that this thread claims."""
    return _Claims()(_TASKS), lambda context, builder, signature, values: values[0]


@lower_builtin("iternext", _Claims)
@iternext_impl(RefType.UNTRACKED)
def _next_claim(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    task = context.compile_internal(builder, _claim, types.int64(_TASKS), values)
    result.set_valid(builder.icmp_signed(">=", task, task.type(0)))
    result.yield_(task)


@inline
def span(task: int, size: int, n: int) -> tuple[int, int]:
    """The start and stop of one of the chunks of `size` that cover `n`."""
    return task * size, min((task + 1) * size, n)


def chunks(n: int, size: int) -> int:
    return -(-n // size)


def threads_for(work: float) -> int:
    return 1 if work < 2 * _WORTH_A_THREAD else min(thread_count(), int(work / _WORTH_A_THREAD))


def run(
    kernel: Any, n_tasks: int, work: float, *args: Any, scratch: Callable[[], Any] | None = None
) -> list[Any]:
    """Call ``kernel(tasks, *args)`` on as many threads as `work`, in rough nanoseconds, merits.

    With `scratch`, each thread passes its own ``scratch()`` last, and those are returned.
    """
    tasks = np.array([0, n_tasks], np.int64)

    def take_part() -> Any:
        own = () if scratch is None else (scratch(),)
        kernel(tasks, *args, *own)
        return own[0] if own else None

    threads = max(1, min(threads_for(work), n_tasks))
    # Python handles Ctrl-C only between its own instructions, and only on the main thread. So for
    # a long job that thread just waits.
    joins = work < _LONG or threading.current_thread() is not threading.main_thread()
    if threads == 1 and joins:
        return [take_part()]
    futures = []
    try:
        futures += [_pool(thread_count()).submit(take_part) for _ in range(threads - joins)]
        results = [take_part()] if joins else [result_of(futures.pop(0))]
        results += [result_of(future) for future in futures if not future.cancel()]
    except BaseException:
        tasks[0] = n_tasks
        raise
    # A cancelled call stays in the pool's queue until a thread wakes, and must pin no arrays there.
    args, scratch = (), None
    return results
