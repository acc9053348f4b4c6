"""Settings that hold for a block of code."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from covey.parameters import check_choice, check_integer, check_number


class Config(NamedTuple):
    memory_budget: int = 512 * 2**20
    n_threads: int | None = None
    backend: str = "auto"


_DEFAULT = Config()
_current = ContextVar("covey_config", default=_DEFAULT)


def get_config() -> Config:
    return _current.get()


def thread_count() -> int:
    """The threads that a CPU kernel may use."""
    chosen = get_config().n_threads
    if chosen is not None:
        return chosen
    # OpenMP allows a list, with one entry for each level of nesting.
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if requested.isdigit() and int(requested) > 0:
        return int(requested)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def config_context(
    *, memory_budget: float | None = None, n_threads: int | None = None, backend: str | None = None
) -> Iterator[None]:
    """Change covey's settings inside a ``with`` block, for the calling thread.

    The threads never change an answer, and the other settings change at most its float64 rounding.
    A setting left at None keeps its present value.

    Parameters
    ----------
    memory_budget : int, optional
        Bytes of scratch space that a call may use, beyond what grows in step with its input.
        The default is 512 MiB.
    n_threads : int, optional
        Threads for the CPU kernels. The default is ``OMP_NUM_THREADS``, or else every core.
    backend : {"auto", "kernels", "portable"}, optional
        "portable" uses array operations alone, and "kernels" always uses the Numba or Triton
        kernels. "auto", the default, uses the kernels except where a tiny input would have to
        wait for them to compile.

    Examples
    --------
    >>> import covey
    >>> with covey.config_context(n_threads=1, memory_budget=2**26):
    ...     covey.radius_counts([[0.0], [1.0], [5.0]], radius=1.5)
    array([2, 2, 1])
    """
    changes: dict[str, Any] = {}
    if memory_budget is not None:
        changes["memory_budget"] = int(check_number("memory_budget", memory_budget, at_least=1))
    if n_threads is not None:
        changes["n_threads"] = check_integer("n_threads", n_threads, at_least=1)
    if backend is not None:
        changes["backend"] = check_choice("backend", backend, ("auto", "kernels", "portable"))
    token = _current.set(get_config()._replace(**changes))
    try:
        yield
    finally:
        _current.reset(token)
