import threading
import weakref

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import covey
from covey.ops import cpu
from covey.ops.cpu import pool
from covey.ops.cpu.scalars import atomic_add


def compiled(function):

    return numba.njit(function, nogil=True, _nrt=False)


@compiled
def count_visits(tasks, visits, own):
    for task in pool.claimed(tasks):
        atomic_add(visits, task, 1)
        own[0] += 1


@compiled
def fail_once(tasks, failing):
    for task in pool.claimed(tasks):
        if task == failing:
            raise IndexError("a fault")


@pytest.mark.parametrize("threads", [1, 2, 3, 16])
def test_each_task_is_done_once(threads):
    with covey.config_context(n_threads=threads):
        for n_tasks in [*range(40), 1000, 100_003] * 5:
            visits = np.zeros(n_tasks, np.int64)
            own = pool.run(count_visits, n_tasks, 1e8, visits, scratch=lambda: np.zeros(1))
            assert len(own) == max(1, min(threads, n_tasks))
            assert sum(own) == n_tasks
            assert_array_equal(visits, 1)


def test_threads_that_have_gone_to_sleep_come_back():
    @compiled
    def meet(tasks, arrived):
        for _ in pool.claimed(tasks):
            atomic_add(arrived, 0, 1)
            while atomic_add(arrived, 0, 0) < 3:
                pass

    with covey.config_context(n_threads=3):
        for _ in range(3):
            pool.run(meet, 3, 1e8, arrived := np.zeros(1, np.int64))
            assert arrived == 3
            threading.Event().wait(0.05)


@pytest.mark.parametrize("failing", [0, 999])
def test_a_fault_on_any_thread_is_raised_and_the_next_job_runs(failing):
    with covey.config_context(n_threads=3):
        with pytest.raises(RuntimeError, match="fail_once failed"):
            pool.run(fail_once, 1000, 1e8, failing)
        pool.run(fail_once, 1000, 1e8, -1)


def test_a_busy_team_holds_up_no_job_and_keeps_none_of_its_arrays():
    X = np.ones((100_000, 8))
    rows, args = weakref.ref(X), (np.zeros((1, 8)), np.zeros(len(X), np.int32))
    with covey.config_context(n_threads=2):
        assert_array_equal(cpu.paired_squares(X, *args), 8)
        with pool._team(2).lock:
            assert_array_equal(cpu.paired_squares(X, *args), 8)
    del X
    assert rows() is None
