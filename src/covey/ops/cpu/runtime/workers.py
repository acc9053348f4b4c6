"""Running one kernel on many threads, without the GIL.

Each thread has a seat: a row of a table, which holds a call for it to make. Python fills a seat by
calling the kernel as usual. When that call reaches `claimed`, it writes its own arguments to the
seat and returns. `lead` then has every thread make its call. So the other threads never run Python,
and can join a job in about a microsecond.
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
from numba.core.types.containers import Tuple
from numba.extending import intrinsic, lower_builtin, register_model

from covey.ops.cpu.runtime.atomics import atomic_add, peek, swap_if
from covey.ops.cpu.runtime.jit import inline, kernel

# The words of a seat. A call's result and its error come before its arguments.
SEAT_WORDS = 1024
_STATE, _BELL, _STATUS, _ENTRY, _RESULT, _ERROR, _ARGUMENTS = 0, 1, 2, 3, 4, 5, 8
_IDLE, _ASLEEP, _CALLED, _BUSY = range(4)
# The words of a job. Each thread's three then have a cache line of their own.
N_TASKS, IS_FILLING, _THREADS, _LINE = 0, 1, 2, 16
_NEXT, _TURN, _HAS_ARRIVED = 0, 1, 2
DONE, FAILED, UNFILLED = range(3)
# An idle thread stays awake for under a millisecond, since small steps come many in a row.
_YIELDS_BEFORE_SLEEP, _LOOKS_BEFORE_YIELD = 1000, 100_000

if sys.platform == "win32":
    _YIELD = ctypes.windll.kernel32.SwitchToThread
else:
    _YIELD = ctypes.CDLL(None).sched_yield
binding.add_symbol("covey_yield", ctypes.cast(_YIELD, ctypes.c_void_p).value)
_give_way = types.ExternalFunction("covey_yield", types.int32())
# Python's own locks need no GIL.
_new_lock = types.ExternalFunction("PyThread_allocate_lock", types.intp())
_acquire: Any = types.ExternalFunction(
    "PyThread_acquire_lock", types.int32(types.intp, types.int32)
)
_release = types.ExternalFunction("PyThread_release_lock", types.void(types.intp))

_WORD = ir.IntType(64)
_CALL = ir.FunctionType(ir.IntType(32), [_WORD.as_pointer()])
# A kernel's first argument: the job, a seat, and the seat's number.
_TASKS = Tuple([types.int64[::1], types.int64[::1], types.int64])


def new_job(n_tasks: int, threads: int) -> np.ndarray:
    job = np.zeros(_LINE * (threads + 1), np.int64)
    job[N_TASKS], job[_THREADS] = n_tasks, threads
    return job


def has_arrived(job: np.ndarray) -> bool:
    """Whether the call for the first seat has reached `claimed`."""
    return job.item(_LINE + _HAS_ARRIVED) != 0


def _claim(job: Any, own: int) -> int:
    """The next task's number, or -1.

    A thread starts on its own share, whose rows its cache may still hold, and then helps the rest.
    """
    threads, turn = job[_THREADS], _LINE * (own + 1) + _TURN
    while job[turn] < threads:
        share, n_tasks = (own + job[turn]) % threads, peek(job, N_TASKS)
        task = share * n_tasks // threads + atomic_add(job, _LINE * (share + 1) + _NEXT, 1)
        if task < (share + 1) * n_tasks // threads:
            return task
        job[turn] += 1
    return -1


class _Claims(SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("claims", types.int64)


register_model(_Claims)(lambda manager, _: manager.lookup(_TASKS))


@intrinsic
def claimed(_: Any, tasks: Any) -> Any:
    """An iterator over the tasks that this thread claims.

    The kernel itself must call this, and must neither return nor write to any array before it does.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # Checked here, since Numba types an intrinsic only once for all of its callers.
        if ConfigStack().top().no_cpython_wrapper:
            raise TypeError("Only a kernel may call claimed, and not a function that it calls.")
        job, seat = (
            context.make_array(_TASKS[i])(
                context, builder, builder.extract_value(values[0], i)
            ).data
            for i in range(2)
        )
        own = builder.gep(job, [builder.mul(builder.extract_value(values[0], 2), _WORD(_LINE))])
        builder.store(_WORD(1), _at(builder, own, _LINE + _HAS_ARRIVED))
        with builder.if_then(cgutils.is_true(builder, builder.load(_at(builder, job, IS_FILLING)))):
            _write_call(builder, seat)
            context.call_conv.return_native_none(builder)
        return values[0]

    return _Claims()(_TASKS), emit


@lower_builtin("iternext", _Claims)
@iternext_impl(RefType.UNTRACKED)
def _next_claim(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    job, _, own = cgutils.unpack_tuple(builder, values[0], 3)
    task = context.compile_internal(builder, _claim, types.int64(_TASKS[0], _TASKS[2]), [job, own])
    result.set_valid(builder.icmp_signed(">=", task, task.type(0)))
    result.yield_(task)


def _at(builder: Any, words: Any, index: int, pointer: Any = None) -> Any:
    address = builder.gep(words, [_WORD(index)])
    return address if pointer is None else builder.bitcast(address, pointer)


def _write_call(builder: Any, seat: Any) -> None:
    """Put in `seat` the arguments of the function being built, and code that calls it with them."""
    function = builder.function
    result, error, *arguments = function.args
    # Numba has taken arrays and tuples apart, so that no argument is wider than a word.
    if _ARGUMENTS + len(arguments) > SEAT_WORDS:
        raise TypeError(f"{function.name} has more arguments than a seat holds.")
    entry = ir.Function(builder.module, _CALL, f"{function.name}.from_seat")
    entry.linkage = "internal"
    inner = ir.IRBuilder(entry.append_basic_block())
    (words,) = entry.args
    passed = [_at(inner, words, _RESULT, result.type), _at(inner, words, _ERROR, error.type)]
    for place, argument in enumerate(arguments, _ARGUMENTS):
        builder.store(argument, _at(builder, seat, place, argument.type.as_pointer()))
        passed.append(inner.load(_at(inner, words, place, argument.type.as_pointer())))
    inner.ret(inner.call(function, passed, attrs=("noinline",)))
    builder.store(builder.ptrtoint(entry, _WORD), _at(builder, seat, _ENTRY))


@intrinsic
def _make_call(_: Any, seat: Any) -> Any:
    """Returns Numba's status, which is positive if the kernel raised an error."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = context.make_array(seat)(context, builder, values[0]).data
        entry = builder.inttoptr(builder.load(_at(builder, words, _ENTRY)), _CALL.as_pointer())
        return builder.call(entry, [words])

    return types.int32(seat), emit


@kernel
def serve(seat: Any) -> None:
    """Make each call that comes to a seat, for ever."""
    seat[_BELL], waited = _new_lock(), 0
    _acquire(seat[_BELL], 1)
    while True:
        if peek(seat, _STATE) == _CALLED and swap_if(seat, _STATE, _CALLED, _BUSY):
            seat[_STATUS], waited = _make_call(seat), 0
            swap_if(seat, _STATE, _BUSY, _IDLE)
        elif waited > _YIELDS_BEFORE_SLEEP and swap_if(seat, _STATE, _IDLE, _ASLEEP):
            _acquire(seat[_BELL], 1)
            waited = 0
        else:
            _give_way()
            waited += 1


@kernel
def lead(job: Any, seats: Any) -> int:
    """Run a job from the first of its seats. Returns `DONE`, `FAILED` or `UNFILLED`."""
    for number in range(job[_THREADS]):
        # Such a seat holds no call, or one whose arrays have been freed.
        if not job[_LINE * (number + 1) + _HAS_ARRIVED]:
            return UNFILLED
    job[IS_FILLING] = False
    for number in range(1, job[_THREADS]):
        seat = seats[number]
        seat[_STATUS] = 0
        if not swap_if(seat, _STATE, _IDLE, _CALLED):
            swap_if(seat, _STATE, _ASLEEP, _CALLED)
            _release(seat[_BELL])
    status = _make_call(seats[0])
    for number in range(1, job[_THREADS]):
        status = max(status, _wait_for(seats[number]))
    return FAILED if status > 0 else DONE


@inline
def _wait_for(seat: Any) -> int:
    """A thread that has not come yet is not waited for, since no task is left."""
    looks = 0
    if not swap_if(seat, _STATE, _CALLED, _IDLE):
        while peek(seat, _STATE) == _BUSY:
            looks += 1
            if looks > _LOOKS_BEFORE_YIELD:
                _give_way()
    return seat[_STATUS]
