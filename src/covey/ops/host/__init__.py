"""All that a sequential kernel beside its method may use. Such kernels run on the host only.

Kernels are compiled by Numba without reference counts, so they cannot allocate: their callers pass
in outputs and scratch space.

- Compiling: `kernel` for what Python calls, and `inline` and `routine` for what kernels call.
- Ctrl-C: loop over `each_step` under `run_steps`, or return to Python after `WORK_PER_CALL`.
- Distances: `exact_square` for one pair, a `PointTable` or an array of columns from one point to
  many, and a `DynamicTree` for the nearest of many points that move.
- Union-find: `root_of`.
"""

from typing import Any

from covey.config import config_context
from covey.ops.cpu.runtime.jit import (
    Flags,
    Floats,
    Ints,
    aligned,
    frozen,
    inline,
    kernel,
    or_no_weights,
    routine,
)
from covey.ops.cpu.runtime.pool import Tasks as Steps
from covey.ops.cpu.runtime.pool import claimed as each_step
from covey.ops.cpu.runtime.pool import run as _run
from covey.ops.cpu.simd.tiles import exact_square
from covey.ops.cpu.union_find import root_of
from covey.ops.host.dynamic_tree import DynamicTree, move_point, remove_point, search_tree
from covey.ops.host.scans import (
    COLUMN_STEP,
    NO_ID,
    PointTable,
    column_squares,
    farthest_point,
    fill_rdists,
    first_at_least,
    greatest,
    nearest_column,
    put_point,
    search_table,
)

__all__ = [
    "COLUMN_STEP",
    "NO_ID",
    "WORK_PER_CALL",
    "DynamicTree",
    "Flags",
    "Floats",
    "Ints",
    "PointTable",
    "Steps",
    "aligned",
    "column_squares",
    "each_step",
    "exact_square",
    "farthest_point",
    "fill_rdists",
    "first_at_least",
    "frozen",
    "greatest",
    "inline",
    "kernel",
    "move_point",
    "nearest_column",
    "or_no_weights",
    "put_point",
    "remove_point",
    "root_of",
    "routine",
    "run_steps",
    "search_table",
    "search_tree",
]

# The work, in the units that `search_tree` returns, after which a kernel should return to Python.
WORK_PER_CALL = 2**22


def run_steps(loop: Any, work: float, *args: Any) -> None:
    """Call ``loop(steps, *args)`` on one thread. `work` is its rough time in nanoseconds.

    The kernel loops over ``each_step(steps)``, which counts from 0 until the kernel returns or
    Ctrl-C ends it. Before that loop, it must neither return nor write to an array.
    """
    with config_context(n_threads=1):
        _run(loop, 2**62, work, *args)
