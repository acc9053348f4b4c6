"""What only shows in a process of its own: the compile cache, Ctrl-C and the demo."""

import errno
import inspect
import os
import shutil
import subprocess
import sys
import textwrap
from collections import namedtuple
from pathlib import Path

import numba
import pytest

import covey
from covey.hierarchy.linkage.clusters import blend
from covey.ops.contracts import mixtures
from covey.ops.cpu.runtime.digest import digest
from covey.ops.cpu.runtime.jit import kernel
from covey.ops.cpu.simd import vector

PRELUDE = """
import numpy as np
import covey
from numba.core import event

X = np.random.default_rng(0).normal(size=(6000, 3))
"""
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals")


def run(code, before="", **environment):
    command = [sys.executable, "-c", before + PRELUDE + textwrap.dedent(code)]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


COMPILES = """
with event.install_recorder("numba:compile") as recorder:
    for model in covey.KMeans(), covey.MiniBatchKMeans(), covey.DBSCAN():
        model.fit(X)
print(len(recorder.buffer))
"""


def test_a_later_process_compiles_nothing():
    run(COMPILES)
    assert run(COMPILES) == "0"


SMALL_KERNELS = """
import sys
from covey.ops import cpu
sys.stderr = sys.stdout
print([float(cpu.value_range(X.astype(t)).largest) == abs(X.astype(t)).max().item() for t in "fd"])
"""


def test_compiling_is_announced_once_and_kept_for_the_user(tmp_path):
    home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path), "NUMBA_CACHE_DIR": ""}
    notice, result = run(SMALL_KERNELS, **home).splitlines()
    assert notice.startswith("covey: compiling") and result == "[True, True]"
    assert sys.platform == "win32" or len(list(tmp_path.rglob("*.nbc"))) == 2
    assert run(SMALL_KERNELS, **home) == result


def test_kernels_work_with_nowhere_to_cache_them(tmp_path):
    (tmp_path / "file").touch()
    assert run(SMALL_KERNELS, NUMBA_CACHE_DIR=str(tmp_path / "file")).endswith("[True, True]")


def test_a_users_own_functions_compile_as_numba_would():
    code = """
    import numba
    covey.pairwise_distances(X[:5])
    own = numba.njit(lambda x: x + 1)
    own(1)
    print(type(own.overloads[own.signatures[0]].library).__name__, numba.config.CPU_NAME)
    """
    assert run(code) == "JITCodeLibrary None"


def test_an_edit_outdates_the_kernels_that_use_it_and_no_others(tmp_path):
    root = Path(covey.__file__).parent
    shutil.copytree(root, tmp_path / "covey", ignore=lambda *_: ["__pycache__"])
    (tmp_path / "covey/tiny.py").write_text(
        textwrap.dedent(f"""
        import {mixtures.__name__} as mixtures
        from {blend.__module__} import COMPLETE, blend
        from {kernel.__module__} import kernel
        from {vector.__name__} import load, total

        @kernel
        def helper(x): return blend(COMPLETE, x[0], x[1], 0.5)
        @kernel
        def constant(x): return mixtures.ADDED
        @kernel
        def operator(x): return total(load(x, 0, 2) * load(x, 0, 2))
        @kernel
        def unchanged(x): return x[0]
        """)
    )

    def edit(owner, old, new):
        path = tmp_path / "covey" / Path(inspect.getfile(owner)).relative_to(root)
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new, 1))

    settings = dict.fromkeys(("PYTHONPATH", "NUMBA_CACHE_DIR"), str(tmp_path))
    code = """
    from covey import tiny
    for kernel in tiny.helper, tiny.constant, tiny.operator, tiny.unchanged:
        print(kernel(np.array([2.0, 3.0])), len(kernel.stats.cache_hits), end=", ")
    """
    edit(mixtures, "\nclass ", "\nADDED = 1.5\nclass ")
    assert run(code, **settings) == "3.0 0, 1.5 0, 13.0 0, 2.0 0,"
    edit(blend.py_func, "        return high\n", "        return 2 * high\n")
    edit(mixtures, "ADDED = 1.5", "ADDED = 12.5")
    edit(vector, "e.builder.fmul(a, b), operator.mul", "e.builder.fadd(a, b),  operator.mul")
    edit(covey.KMeans, '"""', '"""Edited. ')
    assert run(code, **settings) == "6.0 0, 12.5 0, 10.0 0, 2.0 1,"


def test_the_order_of_a_named_tuples_fields_is_part_of_a_signature():
    first, second = (namedtuple("Pair", names)(1, 2) for names in ("a b", "b a"))
    assert digest(numba.typeof((first, 0.0))) != digest(numba.typeof((second, 0.0)))


@pytest.fixture
def fresh_kernel(tmp_path, monkeypatch):
    """Makes one small kernel anew, as a later process would, with its cache in `tmp_path`."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def double(x):
        return 2 * x

    return lambda: kernel(double)


def is_loaded(compiled):
    assert compiled(21) == 42
    return bool(compiled.stats.cache_hits)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:500] + bytes([data[500] ^ 1]) + data[501:],
    ],
    ids=["empty", "cut", "flipped"],
)
def test_a_damaged_cache_file_is_replaced(fresh_kernel, tmp_path, damage):
    assert not is_loaded(fresh_kernel())
    (path,) = (path for path in tmp_path.rglob("*") if path.is_file())
    path.write_bytes(damage(path.read_bytes()))
    assert not is_loaded(fresh_kernel())
    assert is_loaded(fresh_kernel())


def test_a_full_disk_breaks_no_call_and_keeps_no_file(fresh_kernel, tmp_path, monkeypatch):
    def write_half(path, data):
        with path.open("wb") as file:
            file.write(data[: len(data) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_half)
    assert not is_loaded(fresh_kernel()) and not is_loaded(fresh_kernel())
    assert not any(path.is_file() for path in tmp_path.rglob("*"))


def test_code_with_bounds_checks_is_cached_apart(fresh_kernel, monkeypatch):
    for expected in (False, True):
        for checks in (None, 1):
            monkeypatch.setattr(numba.config, "BOUNDSCHECK", checks)
            assert is_loaded(fresh_kernel()) is expected


@posix
def test_a_child_that_is_forked_during_a_compile_can_compile(tmp_path):
    code = """
    import os, signal, threading, time
    from covey.ops.cpu.runtime.jit import kernel
    began = threading.Event()

    class Slow(event.RecordingListener):
        def on_start(self, _):
            if not began.is_set():
                began.set()
                time.sleep(0.3)  # the fork is asked for by now

    event.register("numba:compile", Slow())
    double, triple = kernel(lambda x: 2 * x), kernel(lambda x: 3 * x)
    threading.Thread(target=double, args=(1,)).start()
    began.wait()
    if not os.fork():
        signal.alarm(60)
        os._exit(double(1) + triple(1))
    print(os.waitstatus_to_exitcode(os.wait()[1]), triple(2))
    """
    assert run(code, NUMBA_CACHE_DIR=str(tmp_path)) == "5 6"


@posix
def test_ctrl_c_stops_a_kernel_and_leaves_the_process_usable():
    # Left to finish, this one search would outlast the subprocess's time limit.
    code = """
    import os, signal, threading
    wide = np.random.default_rng(0).random((3_000_000, 16), np.float32)
    model = covey.DBSCAN(0.9, min_samples=10**6)
    before = model.fit(wide[:3000]).labels_

    from covey.ops.cpu.search import traversal
    run = traversal.run

    def run_and_interrupt(*args, **options):
        traversal.run = run
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        return run(*args, **options)

    traversal.run = run_and_interrupt
    try:
        model.fit(wide)
    except KeyboardInterrupt:
        print(model.labels_ is before, covey.radius_counts(X, 100).min())
    """
    assert run(code) == "True 6000"


@posix
def test_ctrl_c_is_not_lost_inside_the_compiler(tmp_path):
    code = """
    import os, signal
    from numba.core.codegen import CPUCodeLibrary
    from numba.core.registry import cpu_target
    from covey.ops import cpu

    def interrupt_once(*args):
        if not sent:
            sent.append(os.kill(os.getpid(), signal.SIGINT))
        CPUCodeLibrary._object_compiled_hook(*args)

    sent = []
    engine = cpu_target.target_context.codegen()._engine
    engine.set_object_cache(interrupt_once, CPUCodeLibrary._object_getbuffer_hook)
    try:
        cpu.value_range(X)
    except KeyboardInterrupt:
        print(cpu.value_range(X).largest == abs(X).max())
    """
    assert run(code, NUMBA_CACHE_DIR=str(tmp_path)) == "True"


@posix
def test_a_ctrl_c_that_wakes_no_wait_is_still_heard():
    code = """
    import signal, threading, time
    from covey.ops.cpu.runtime import pool

    def kernel(tasks):
        time.sleep(0.3)  # the caller is waiting by now
        signal.pthread_kill(threading.get_ident(), signal.SIGINT)
        while tasks[0][pool.N_TASKS]:
            time.sleep(0.01)

    try:
        pool.run(kernel, 1, 1e12)
    except KeyboardInterrupt:
        print("heard")
    """
    assert run(code) == "heard"


def test_plot_is_imported_when_it_is_first_used():
    code = "import sys; print('matplotlib' in sys.modules, covey.plot.clusters.__name__)"
    assert run(code) == "False clusters"


def test_the_demo(tmp_path):
    command = [sys.executable, "-m", "covey"]
    lines = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    scores = {line.split()[0]: float(line.split()[-1]) for line in lines.splitlines()[-3:]}
    assert scores.keys() == {"KMeans", "MiniBatchKMeans", "DBSCAN"} and min(scores.values()) > 0.9


def test_compiling_ahead_fails_if_it_cannot_keep_its_work(tmp_path):
    (tmp_path / "file").touch()
    code = """
    from covey import precompile
    try:
        precompile._run(lambda: covey.ops.backend_for(X).value_range(X))
    except OSError as error:
        print(type(error).__name__)
    """
    assert run(code, NUMBA_CACHE_DIR=str(tmp_path / "file")).endswith("Error")
