"""Times every entrant of every race. See docs/benchmarks.md."""

import ctypes
import gc
import math
import re
import sys
import time
from pathlib import Path

import pytest

import covey
from bench.races import all_races
from covey.ops.arrays import gpu_name

SECONDS_PER_ENTRANT, MOST_ROUNDS = 1.5, 15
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
        rounds = int(SECONDS_PER_ENTRANT / warm_up(run, rows))
        rounds = min(max(rounds, 1 + (name == "covey")), MOST_ROUNDS)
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


def warm_up(run, rows):
    """Run on small parts, which loads the code, and estimate the seconds for all the rows."""
    n, is_square = rows.shape[0], rows.shape[0] == rows.shape[1]  # distances, which stay whole
    part, seconds = max(n // 16, min(n, 3000)), []
    for size in (part // 2, part // 2, part):
        began = time.perf_counter()
        run(rows if is_square else rows[:size])
        seconds.append(time.perf_counter() - began)
    power = min(max(math.log2(seconds[2] / seconds[1]), 1), 2)
    return seconds[2] * (1 if is_square else n / part) ** power


def on_gpu(run, X):
    if not gpu_name():
        pytest.skip("there is no GPU")
    import cupy

    def synchronized(rows):
        result = run(rows)
        cupy.cuda.Device().synchronize()
        return result

    return synchronized, cupy.asarray(X)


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
