"""covey's own threads.

Numba's threading layers can hang after a fork or under other threads. Here every thread calls the
same kernel once, and the kernel claims numbered tasks until none is left.
"""

import math
import os
import threading
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from covey.config import thread_count
from covey.ops.cpu.runtime.jit import inline, interruptibly
from covey.ops.cpu.runtime.workers import (
    FAILED,
    IS_FILLING,
    N_TASKS,
    UNFILLED,
    WORKER_WORDS,
    Tasks,
    claimed,
    claimed_spans,
    dispatch,
    has_arrived,
    new_job,
    worker_loop,
)

__all__ = ["Tasks", "chunks", "claimed", "claimed_spans", "run", "span", "threads_for"]

# Nanoseconds: what giving a worker its call costs, and work that a user may want to interrupt.
_WORTH_A_WORKER, _LONG = 10_000, 200_000_000
# Threads keep their records' addresses, so the table cannot move. Its unused rows are never
# touched.
_MOST_THREADS = 1024
_NO_WORKER = np.empty(0, np.int64)


class _Team:
    """Threads that start when they are first needed, and work for one caller at a time."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._table = np.zeros((_MOST_THREADS, WORKER_WORDS), np.int64)
        self._workers = [self._table[0]]

    def share(self, kernel: Any, job: np.ndarray, calls: list[tuple[Any, ...]]) -> None:
        for worker in self._table[len(self._workers) : len(calls)]:
            worker_loop.compile((worker_loop.typeof_pyval(worker),))
            # In this order Ctrl-C may leave a record with no thread, which is safe, but not with
            # two.
            self._workers.append(worker)
            threading.Thread(target=worker_loop, args=(worker,), name="covey", daemon=True).start()
        job[IS_FILLING] = True
        for number, args in enumerate(calls):
            kernel((job, self._workers[number], number), *args)
        outcome = dispatch(job, self._table)
        if outcome == UNFILLED:
            _refuse_early_return(kernel)
        if outcome == FAILED:
            raise RuntimeError(f"{kernel.__name__} failed. With n_threads=1 it will say why.")


_team = _Team()


def _after_fork() -> None:
    global _team
    _team = _Team()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@inline
def span(task: int, size: int, n: int) -> tuple[int, int]:
    """The start and stop of one of the chunks of `size` that cover `n`."""
    return task * size, min((task + 1) * size, n)


def chunks(n: int, size: int) -> int:
    return -(-n // size)


def threads_for(work: float, most: int | None = None) -> int:
    """Workers get their calls in turn, so the best number grows as the work's square root."""
    wanted = int(math.sqrt(work / _WORTH_A_WORKER))
    return 1 if wanted < 2 else min(wanted, most or thread_count(), _MOST_THREADS)


def run(
    kernel: Any,
    n_items: int,
    work: float,
    *args: Any,
    per_task: int = 1,
    scratch: Callable[[], Any] | None = None,
    spares: list[Any] | None = None,
) -> list[Any]:
    """Call ``kernel(tasks, *args)`` on as many threads as `work`, in rough nanoseconds, merits.

    The kernel loops over ``claimed(tasks)``, which deals out `n_items`, `per_task` at a time.

    With `scratch`, each thread passes its own ``scratch()`` last, and those are returned. A thread
    may get no task. Any `spares` are used first, and new scratch is added to them for next time.
    """
    n_tasks = chunks(n_items, per_task)
    most = 1 if n_tasks < 2 or work < 4 * _WORTH_A_WORKER else thread_count()
    threads = 1 if most == 1 else threads_for(work, min(most, n_tasks))
    own = [] if spares is None else spares
    if scratch is not None:
        own += (scratch() for _ in range(len(own), threads))
    job = new_job(n_items, per_task, threads)
    own, team = own[:threads], _team if threads > 1 else None
    if work < _LONG:
        _run(team, threads, kernel, job, args, own)
        return own
    try:
        interruptibly(_run, team, threads, kernel, job, args, own)
    except BaseException:
        job[N_TASKS] = 0
        raise
    return own


def _run(
    team: _Team | None, threads: int, kernel: Any, job: np.ndarray, args: Any, own: list[Any]
) -> None:
    # A caller that finds the team busy takes every share itself.
    if team is None or not team.lock.acquire(blocking=False):
        kernel((job, _NO_WORKER, 0), *args, *own[:1])
        # Harmless on one thread, but refused so that a test on a small input finds it.
        if not has_arrived(job):
            _refuse_early_return(kernel)
        return
    try:
        team.share(kernel, job, [(*args, *own[i : i + 1]) for i in range(threads)])
    finally:
        team.lock.release()


def _refuse_early_return(kernel: Any) -> NoReturn:
    raise RuntimeError(f"{kernel.__name__} returned before it reached claimed(tasks).")
