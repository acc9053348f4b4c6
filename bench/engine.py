"""``python -m bench.engine``: the tile kernel's rate, and the gain from threads."""

import math
import sys
import time
from functools import partial
from importlib import import_module
from unittest import mock

import numpy as np

import covey
from bench.race import least_time
from bench.races import dbscan, kmeans
from covey.config import thread_count
from covey.ops import backend_for
from covey.ops.cpu.runtime import pool


def product_rates():
    print("| n x d, k | sgemm | float32 tiles | share of sgemm | as covey chooses |")
    print("|---|--:|--:|--:|--:|")
    for n, d, k in [(100_000, 40, 1024), (50_000, 128, 1024), (20_000, 768, 1024)]:
        blas, tiles, chosen = (2e-9 * n * d * k / seconds for seconds in product_times(n, d, k))
        print(
            f"| {n:,} x {d}, {k} | {blas:.0f} | {tiles:.0f} | {tiles / blas:.0%} | {chosen:.0f} |"
        )


def product_times(n, d, k):
    """For sgemm alone, and for a whole unpruned assignment, without and with the 8-bit filter."""
    X = np.random.default_rng(0).standard_normal((n, d), np.float32)
    ops, centers, out = backend_for(X), X[:k] / 3, np.empty((n, k), np.float32)
    assign = partial(ops.nearest_center, X, centers.astype(float), ops.value_range(X))
    with mock.patch.object(
        import_module("covey.ops.cpu.centers.assigner"), "_NARROWEST_WIDE", math.inf
    ):
        assign()
        tiles = least_time(assign)
    assign()
    chosen, blas = least_time(assign), least_time(lambda: np.matmul(X, centers.T, out=out))
    time.sleep(0.3)
    return blas, tiles, chosen


def scaling():
    print(f"\n| job | input | 1 thread over {thread_count()} | serial share |\n|---|---|--:|--:|")
    for race in kmeans.RACES + dbscan.RACES:
        fit = partial(race.covey, race.load())
        many = least_time(fit)
        with covey.config_context(n_threads=1):
            one = least_time(fit)
        share = serial_share(fit)
        print(f"| {race.job} | {race.input} | {one / many:.2f} | {share:.0%} |", flush=True)


def serial_share(fit, threads=16):
    """Of a fit that is planned for many threads and run on one, the part they could not share."""
    shared, plain_run = [], pool._run

    def run_alone(team, planned, kernel, job, *args):
        began = time.perf_counter()
        plain_run(None, planned, kernel, job, *args)
        if planned > 1:
            shared.append((time.perf_counter() - began) * (1 - 1 / job[pool.N_TASKS]))

    with mock.patch.object(pool, "_run", run_alone), covey.config_context(n_threads=threads):
        began = time.perf_counter()
        fit()
        return 1 - sum(shared) / (time.perf_counter() - began)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["product_rates", "scaling"]:
        globals()[part]()
