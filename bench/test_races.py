"""Times every entrant of every race. See docs/benchmarks.md."""

import ctypes
import gc
import re
import sys
import time
from pathlib import Path

import pytest

import covey
from bench.races import all_races
from covey.ops.arrays import gpu_name

SECONDS_PER_ENTRANT, MOST_ROUNDS = 3, 15
BACKENDS = ["covey", "covey-cuda", "covey-portable"]
ENTRIES = [
    pytest.param(race, name, id=re.sub(r"\W+", "_", f"{race.job} {race.input}") + f"-{name}")
    for race in all_races()
    for name in [*BACKENDS, *race.peers]
]


@pytest.mark.parametrize(("race", "name"), ENTRIES)
def test_race(benchmark, race, name):
    X = race.load()
    run, rows = race.peers.get(name, race.covey), X
    if name == "covey-cuda":
        run, rows = on_gpu(run, X)
    with covey.config_context(backend="portable" if name == "covey-portable" else "kernels"):
        part = max(X.shape[0] // 10, min(X.shape[0], 3000))
        run(rows[:part])  # loads the code
        began = time.perf_counter()
        run(rows[:part])
        estimate = (time.perf_counter() - began) * X.shape[0] / part
        rounds = min(max(int(SECONDS_PER_ENTRANT / estimate), 1 + (name == "covey")), MOST_ROUNDS)
        time.sleep(0.3)  # the threads of the entrant before may still be spinning
        before = reset_peak_memory()
        result = benchmark.pedantic(run, (rows,), rounds=rounds)
    benchmark.extra_info.update(
        megabytes=None if before is None else (peak_memory() - before) / 1e6,
        job=race.job,
        input=race.input,
        entrant=name,
        quality=race.quality(X, result),
    )


def on_gpu(run, X):
    if not gpu_name():
        pytest.skip("there is no GPU")
    import cupy

    def synchronised(rows):
        result = run(rows)
        cupy.cuda.Device().synchronize()
        return result

    return synchronised, cupy.asarray(X)


def reset_peak_memory():
    """Make the process's peak its present size, and return that. Only Linux can."""
    if sys.platform != "linux":
        return None
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return peak_memory()


def peak_memory():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
