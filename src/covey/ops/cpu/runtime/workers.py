"""Running one kernel on many threads, without the GIL.

Each thread has a worker record: a row of a table, which holds a call for it to make. Python fills
a record by calling the kernel as usual. When that call reaches `claimed`, it writes its arguments
to the record and returns. `dispatch` then has every thread make its call. So the other threads
never run Python, and can join a job in about a microsecond.
"""

import ctypes
import sys
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl
from numba.core.targetconfig import ConfigStack
from numba.core.types.common import SimpleIteratorType
from numba.core.types.containers import Tuple, UniTuple
from numba.core.types.misc import CPointer
from numba.extending import intrinsic, lower_builtin, register_model

from covey.ops.cpu.runtime.atomics import atomic_add, peek, swap_if
from covey.ops.cpu.runtime.jit import Ints, inline, kernel

# The words of a worker's record. A call's result and its error come before its arguments.
WORKER_WORDS = 1024
_STATE, _WAKE_LOCK, _STATUS, _ENTRY, _RESULT, _ERROR, _ARGUMENTS = 0, 1, 2, 3, 4, 5, 8
_IDLE, _ASLEEP, _CALLED, _BUSY = range(4)
# The words of a job. Each thread's three then have a cache line of their own.
N_TASKS, IS_FILLING, _THREADS, _N_ITEMS, _PER_TASK, _LINE = 0, 1, 2, 3, 4, 16
_NEXT, _TURN, _HAS_ARRIVED = 0, 1, 2
DONE, FAILED, UNFILLED = range(3)
# An idle thread stays awake for under a millisecond, since small steps come many in a row.
_YIELDS_BEFORE_SLEEP, _POLLS_BEFORE_YIELD = 1000, 100_000

if sys.platform == "win32":
    _YIELD = ctypes.windll.kernel32.SwitchToThread
else:
    _YIELD = ctypes.CDLL(None).sched_yield
binding.add_symbol("covey_yield", ctypes.cast(_YIELD, ctypes.c_void_p).value)
_yield_cpu = types.ExternalFunction("covey_yield", types.int32())
# Python's own locks need no GIL.
_new_lock = types.ExternalFunction("PyThread_allocate_lock", types.intp())
_acquire: Any = types.ExternalFunction(
    "PyThread_acquire_lock", types.int32(types.intp, types.int32)
)
_release = types.ExternalFunction("PyThread_release_lock", types.void(types.intp))

_WORD = ir.IntType(64)
_CALL = ir.FunctionType(ir.IntType(32), [_WORD.as_pointer()])
# A shared kernel's first argument: the job, a worker's record, and that worker's number.
type Tasks = tuple[Ints, Ints, int]
_TASKS = Tuple([types.int64[::1], types.int64[::1], types.int64])


def new_job(n_items: int, per_task: int, threads: int) -> np.ndarray:
    job = np.zeros(_LINE * (threads + 1), np.int64)
    job[N_TASKS], job[_THREADS] = -(-n_items // per_task), threads
    job[_N_ITEMS], job[_PER_TASK] = n_items, per_task
    return job


def has_arrived(job: np.ndarray) -> bool:
    """Whether the call for the first worker has reached `claimed`."""
    return job.item(_LINE + _HAS_ARRIVED) != 0


def _claim(job: Ints, own: int) -> tuple[int, int]:
    """The start and stop of the next task's items, which are equal if no task is left.

    A thread starts on its own share, whose rows its cache may still hold, and then helps the rest.
    """
    threads, turn = job[_THREADS], _LINE * (own + 1) + _TURN
    while job[turn] < threads:
        share, n_tasks = (own + job[turn]) % threads, peek(job, N_TASKS)
        task = share * n_tasks // threads + atomic_add(job, _LINE * (share + 1) + _NEXT, 1)
        if task < (share + 1) * n_tasks // threads:
            return task * job[_PER_TASK], min((task + 1) * job[_PER_TASK], job[_N_ITEMS])
        job[turn] += 1
    return 0, 0


class _Claims(SimpleIteratorType):
    """Its value is the kernel's `tasks`, and a pointer to the items left of the present task."""

    def __init__(self, item: Any) -> None:
        super().__init__(f"claims({item})", item)


_SPAN = UniTuple(types.int64, 2)
register_model(_Claims)(lambda manager, _: manager.lookup(Tuple([_TASKS, CPointer(_SPAN)])))


@intrinsic
def claimed(_: Any, tasks: Any) -> Any:
    """An iterator over the items of the tasks that this thread claims.

    The kernel itself must call this, and must neither return nor write to any array before it does.
    """
    return _Claims(types.int64)(_TASKS), _begin_claims


@intrinsic
def claimed_spans(_: Any, tasks: Any) -> Any:
    """As `claimed`, but it gives the start and stop of each task's items."""
    return _Claims(_SPAN)(_TASKS), _begin_claims


def _begin_claims(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    # Checked here, since Numba types an intrinsic only once for all of its callers.
    if ConfigStack().top().no_cpython_wrapper:
        raise TypeError("Only a kernel may call claimed, and not a function that it calls.")
    *arrays, number = cgutils.unpack_tuple(builder, values[0], 3)
    job, worker = (context.make_array(_TASKS[0])(context, builder, array).data for array in arrays)
    own = builder.gep(job, [builder.mul(number, _WORD(_LINE))])
    builder.store(_WORD(1), _at(builder, own, _LINE + _HAS_ARRIVED))
    with builder.if_then(cgutils.is_true(builder, builder.load(_at(builder, job, IS_FILLING)))):
        _write_call(builder, worker)
        context.call_conv.return_native_none(builder)
    left = cgutils.alloca_once_value(builder, context.get_constant_null(_SPAN))
    return cgutils.make_anonymous_struct(builder, [values[0], left])


@lower_builtin("iternext", _Claims)
@iternext_impl(RefType.UNTRACKED)
def _next_claim(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    tasks, left = cgutils.unpack_tuple(builder, values[0], 2)
    job, _, own = cgutils.unpack_tuple(builder, tasks, 3)
    is_spent = builder.icmp_signed("==", *cgutils.unpack_tuple(builder, builder.load(left), 2))
    with builder.if_then(is_spent):
        claim = _SPAN(_TASKS[0], _TASKS[2])
        builder.store(context.compile_internal(builder, _claim, claim, [job, own]), left)
    span, is_whole = builder.load(left), signature.args[0].yield_type == _SPAN
    start, stop = cgutils.unpack_tuple(builder, span, 2)
    result.set_valid(builder.icmp_signed("<", start, stop))
    result.yield_(span if is_whole else start)
    following = stop if is_whole else builder.add(start, _WORD(1))
    builder.store(builder.insert_value(span, following, 0), left)


def _at(builder: Any, words: Any, index: int, pointer: Any = None) -> Any:
    address = builder.gep(words, [_WORD(index)])
    return address if pointer is None else builder.bitcast(address, pointer)


def _write_call(builder: Any, worker: Any) -> None:
    """Write to `worker` the arguments of the function being built, and code that calls it."""
    function = builder.function
    result, error, *arguments = function.args
    # Numba has taken arrays and tuples apart, so that no argument is wider than a word.
    if _ARGUMENTS + len(arguments) > WORKER_WORDS:
        raise TypeError(f"{function.name} has more arguments than a worker's record holds.")
    entry = ir.Function(builder.module, _CALL, f"{function.name}.from_worker")
    entry.linkage = "internal"
    inner = ir.IRBuilder(entry.append_basic_block())
    (words,) = entry.args
    passed = [_at(inner, words, _RESULT, result.type), _at(inner, words, _ERROR, error.type)]
    for place, argument in enumerate(arguments, _ARGUMENTS):
        builder.store(argument, _at(builder, worker, place, argument.type.as_pointer()))
        passed.append(inner.load(_at(inner, words, place, argument.type.as_pointer())))
    inner.ret(inner.call(function, passed, attrs=("noinline",)))
    builder.store(builder.ptrtoint(entry, _WORD), _at(builder, worker, _ENTRY))


@intrinsic
def _make_call(_: Any, worker: Any) -> Any:
    """Returns Numba's status, which is positive if the kernel raised an error."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = context.make_array(worker)(context, builder, values[0]).data
        entry = builder.inttoptr(builder.load(_at(builder, words, _ENTRY)), _CALL.as_pointer())
        return builder.call(entry, [words])

    return types.int32(worker), emit


@kernel
def worker_loop(worker: Ints) -> None:
    """Make each call that is written to a worker's record. It never returns."""
    worker[_WAKE_LOCK], waited = _new_lock(), 0
    _acquire(worker[_WAKE_LOCK], 1)
    while True:
        if peek(worker, _STATE) == _CALLED and swap_if(worker, _STATE, _CALLED, _BUSY):
            worker[_STATUS], waited = _make_call(worker), 0
            swap_if(worker, _STATE, _BUSY, _IDLE)
        elif waited > _YIELDS_BEFORE_SLEEP and swap_if(worker, _STATE, _IDLE, _ASLEEP):
            _acquire(worker[_WAKE_LOCK], 1)
            waited = 0
        else:
            _yield_cpu()
            waited += 1


@kernel
def dispatch(job: Ints, workers: Ints) -> int:
    """Run a job, with this thread as worker 0. Returns `DONE`, `FAILED` or `UNFILLED`."""
    for number in range(job[_THREADS]):
        # Such a record holds no call, or one whose arrays have been freed.
        if not job[_LINE * (number + 1) + _HAS_ARRIVED]:
            return UNFILLED
    job[IS_FILLING] = False
    for number in range(1, job[_THREADS]):
        worker = workers[number]
        worker[_STATUS] = 0
        if not swap_if(worker, _STATE, _IDLE, _CALLED):
            swap_if(worker, _STATE, _ASLEEP, _CALLED)
            _release(worker[_WAKE_LOCK])
    status = _make_call(workers[0])
    for number in range(1, job[_THREADS]):
        status = max(status, _wait_for(workers[number]))
    return FAILED if status > 0 else DONE


@inline
def _wait_for(worker: Ints) -> int:
    """A thread that has not started yet is not waited for, since no task is left."""
    polls = 0
    if not swap_if(worker, _STATE, _CALLED, _IDLE):
        while peek(worker, _STATE) == _BUSY:
            polls += 1
            if polls > _POLLS_BEFORE_YIELD:
                _yield_cpu()
    return worker[_STATUS]
