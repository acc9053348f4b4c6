import os
import threading
import weakref

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import covey
from covey import config
from covey.ops import cpu
from covey.ops.arrays import device_memory
from covey.ops.cpu.runtime import pool
from covey.ops.cpu.runtime.atomics import atomic_add
from covey.ops.cpu.runtime.jit import inline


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


@compiled
def count_in_spans(tasks, visits, per_task):
    for start, stop in pool.claimed_spans(tasks):
        for item in range(start, stop):
            atomic_add(visits, item, 1 if start % per_task == 0 else 2)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("n_items", [0, 1, 7, 8, 1000])
def test_each_item_of_a_longer_task_is_done_once(threads, n_items):
    visits = np.zeros(n_items, np.int64)
    with covey.config_context(n_threads=threads):
        pool.run(count_visits, n_items, 1e8, visits, per_task=7, scratch=lambda: np.zeros(1))
        pool.run(count_in_spans, n_items, 1e8, visits, 7, per_task=7)
    assert_array_equal(visits, 2)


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
        with pool._team.lock:
            assert_array_equal(cpu.paired_squares(X, *args), 8)
    del X
    assert rows() is None


def test_every_thread_count_shares_one_team(monkeypatch):
    monkeypatch.setattr(pool, "_team", pool._Team())
    before = set(threading.enumerate())
    for threads in range(2, 9):
        with covey.config_context(n_threads=threads):
            pool.run(fail_once, 1000, 1e8, -1)
    assert len(set(threading.enumerate()) - before) == 7


@compiled
def leave_early(tasks, leaving_worker, raises, visits):
    if tasks[2] == leaving_worker:
        if raises:
            raise IndexError("a fault")
        return
    for task in pool.claimed(tasks):
        atomic_add(visits, task, 1)


@pytest.mark.parametrize(("threads", "worker"), [(1, 0), (3, 0), (3, 2)])
def test_a_kernel_that_leaves_before_claimed_is_an_error_and_runs_no_old_call(threads, worker):
    visits = np.zeros(100, np.int64)
    with covey.config_context(n_threads=threads):
        pool.run(leave_early, 100, 1e8, -1, False, visits)
        with pytest.raises(IndexError):
            pool.run(leave_early, 100, 1e8, worker, True, visits)
        with pytest.raises(RuntimeError, match="leave_early returned before it reached claimed"):
            pool.run(leave_early, 100, 1e8, worker, False, visits)
        pool.run(leave_early, 100, 1e8, -1, False, visits)
    assert_array_equal(visits, 2)


def test_only_the_kernel_itself_may_call_claimed():
    @inline
    def helper(tasks):
        for _ in pool.claimed(tasks):
            pass

    with pytest.raises(Exception, match="Only a kernel may call claimed"):
        pool.run(compiled(lambda tasks: helper(tasks)), 1, 1.0)


V2 = "30 20 0:26 / {}/v2 rw shared:4 - cgroup2 cgroup2 rw,nsdelegate"
V1 = """31 20 0:27 /docker/a {0}/cpu rw - cgroup cgroup rw,cpu,cpuacct
32 20 0:28 /docker/a {0}/memory rw - cgroup cgroup rw,memory"""
CONTAINERS = {
    "version 2": ("0::/", V2, {"v2/cpu.max": "250000 100000", "v2/memory.max": "4096"}),
    "version 2, nested": (
        "0::/pod/job/step",
        V2,
        {
            "v2/pod/cpu.max": "150000 50000",
            "v2/pod/memory.max": "8192",
            "v2/pod/job/cpu.max": "800000 100000",
            "v2/pod/job/memory.max": "4096",
            "v2/pod/job/step/cpu.max": "max 100000",
            "v2/pod/job/step/memory.max": "max",
            "v2/other/memory.max": "1",
        },
    ),
    "version 1, nested": (
        "4:memory:/docker/a/job\n2:cpu,cpuacct:/docker/a/job\n0::/",
        f"{V1}\n{V2.format('{0}')}",
        {
            "cpu/cpu.cfs_quota_us": "300000",
            "cpu/cpu.cfs_period_us": "100000",
            "cpu/job/cpu.cfs_quota_us": "-1",
            "cpu/job/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": "9223372036854771712",
            "memory/job/memory.limit_in_bytes": "4096",
        },
    ),
}


@pytest.fixture
def process_folder(tmp_path, monkeypatch):
    """Stands in for /proc/self, on a machine with 64 cores."""
    monkeypatch.setattr(config, "_PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    config._cpu_quota.cache_clear(), config.memory_limit.cache_clear()
    yield tmp_path
    config._cpu_quota.cache_clear(), config.memory_limit.cache_clear()


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_containers_limits_hold(process_folder, name):
    groups, mounts, files = CONTAINERS[name]
    for path, text in (files | {"cgroup": groups, "mountinfo": mounts}).items():
        (process_folder / path).parent.mkdir(parents=True, exist_ok=True)
        (process_folder / path).write_text(text.format(process_folder) + "\n")
    assert config.thread_count() == 3 and device_memory(np.zeros(1)) == 4096
    with pytest.raises(MemoryError):
        covey.pairwise_distances(np.zeros((100, 1)))
    with covey.config_context(n_threads=5):
        assert config.thread_count() == 5


def test_without_control_groups_there_is_no_limit(process_folder):
    assert config.thread_count() == 64 and device_memory(np.zeros(1)) > 2**28
