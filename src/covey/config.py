"""Settings that hold for a block of code, and the limits of the process's container."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from covey.parameters import check_choice, check_integer, check_number


class Config(NamedTuple):
    memory_budget: int = 512 * 2**20
    n_threads: int | None = None
    backend: str = "auto"


_PROCESS = Path("/proc/self")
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
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quota = _cpu_quota()
    return quota if quota and quota < (cores or 1) else cores or 1


@cache
def _cpu_quota() -> int | None:
    """The cores' worth of time that the process's control groups allow, rounded up."""
    quotas = []
    for group in _control_groups("cpu"):
        match _numbers(group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"):
            case [quota, period]:
                quotas.append(math.ceil(quota / period))
    return min(quotas, default=None)


@cache
def memory_limit() -> int | None:
    """The bytes of memory that the process's control groups allow."""
    names = "memory.max", "memory.limit_in_bytes"
    files = [group / name for group in _control_groups("memory") for name in names]
    return min(_numbers(*files), default=None)


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of the process's cgroup, of version 1 or 2, and of the groups around it.

    joblib and psutil are no help here: the first reads only the outermost, and the second none.
    """
    try:
        lines = os.fsdecode((_PROCESS / "cgroup").read_bytes()).splitlines()
        mounts = os.fsdecode((_PROCESS / "mountinfo").read_bytes()).splitlines()
    except OSError:
        return
    groups = (line.split(":", 2) for line in lines)
    paths = {name: Path(path) for _, names, path in groups for name in names.split(",")}
    for fields in (mount.split(" ") for mount in mounts if " - cgroup" in mount):
        root, folder, kind, options = *fields[3:5], fields[-3], fields[-1].split(",")
        # Version 2 has one hierarchy, which goes by no name.
        path = paths.get("" if kind == "cgroup2" else controller)
        if path is not None and (kind == "cgroup2" or controller in options):
            # A container is shown only a subtree, which may start at its own group.
            inner = path.relative_to(root) if path.is_relative_to(root) else Path()
            yield from (folder / part for part in (inner, *inner.parents))


def _numbers(*files: Path) -> list[int]:
    """The numbers in those files that exist. No limit is written "max" or -1, and is left out."""
    words = []
    for file in files:
        with suppress(OSError):
            words += file.read_bytes().split()
    return [int(word) for word in words if word.isdigit()]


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
        Threads for the CPU kernels. The default is ``OMP_NUM_THREADS``, or else every core,
        up to a container's CPU quota.
    backend : {"auto", "kernels", "portable"}, optional
        "portable" uses array operations alone. "auto", the default, and "kernels" both use the
        Numba or Triton kernels wherever they can run.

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
