"""What only shows in a process of its own: the compile cache, Ctrl-C and the demo."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import covey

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
        model.fit(X[:{rows}])
print(len(recorder.buffer))
"""


def test_a_tiny_first_fit_compiles_nothing(tmp_path):
    assert run(COMPILES.format(rows=1000), NUMBA_CACHE_DIR=str(tmp_path)) == "0"


def test_a_later_process_compiles_nothing():
    run(COMPILES.format(rows=6000))
    assert run(COMPILES.format(rows=6000)) == "0"


def test_kernels_work_with_nowhere_to_cache_them():
    before = "import numba; numba.core.caching._CacheLocator.ensure_cache_path = lambda _: open('')"
    code = """
    from covey.ops import cpu
    print(cpu.is_compiled("centres"), cpu.extent(X).largest == abs(X).max())
    """
    assert run(code, before) == "False True"


def test_a_changed_helper_outdates_the_kernels_that_use_it(tmp_path):
    shutil.copytree(
        Path(covey.__file__).parent, tmp_path / "covey", ignore=lambda *_: ["__pycache__"]
    )
    code = """
    from covey.ops import cpu
    print(cpu.paired_squares(X * 0, X[:1] * 0, np.zeros(len(X), np.int32))[0])
    """
    assert run(code, PYTHONPATH=str(tmp_path)) == "0.0"
    helper = tmp_path / "covey/ops/cpu/tiles.py"
    helper.write_text(helper.read_text().replace("d - d % 8, 0.0", "d - d % 8, 7.00"))
    assert run(code, PYTHONPATH=str(tmp_path)) == "7.0"


@posix
def test_ctrl_c_stops_a_kernel_and_leaves_the_process_usable():
    # Left to finish, this one search would outlast the subprocess's time limit.
    code = """
    import os, signal, threading
    wide = np.random.default_rng(0).random((3_000_000, 16), np.float32)
    model = covey.DBSCAN(0.9, min_samples=10**6)
    before = model.fit(wide[:3000]).labels_

    from covey.ops.cpu import counts
    run = counts.run

    def run_and_interrupt(*args, **options):
        counts.run = run
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        return run(*args, **options)

    counts.run = run_and_interrupt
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
        cpu.extent(X)
    except KeyboardInterrupt:
        print(cpu.extent(X).largest == abs(X).max())
    """
    assert run(code, NUMBA_CACHE_DIR=str(tmp_path)) == "True"


@posix
def test_a_ctrl_c_that_wakes_no_wait_is_still_heard():
    code = """
    import signal, threading, time
    from covey.ops.cpu import pool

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
