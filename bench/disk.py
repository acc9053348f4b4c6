"""``python -m bench.disk``: KMeans on a 4 GB file, with the process's data capped at 1.5 GB.

Also times a file that fits the budget against the same rows in memory. The cap needs Linux.
"""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np

import covey
from bench.inputs import blobs
from covey.metrics import adjusted_rand_score

ROWS, COLUMNS, K = 16_000_000, 128, 64
BUDGET, CAP = 256 * 10**6, 1500 * 10**6


def timed(X):
    began = time.perf_counter()
    model = covey.KMeans(K, random_state=0).fit(X)
    return model, time.perf_counter() - began


def small_file(folder):
    X = blobs(400_000, COLUMNS, K)().astype(np.float16)
    np.save(folder / "small.npy", X)
    timed(X)
    (in_memory, base), (mapped, seconds) = map(timed, (X, np.load(folder / "small.npy", "r")))
    same = np.array_equal(in_memory.labels_, mapped.labels_)
    print(f"0.1 GB: {base:.2f} s in memory, {seconds:.2f} s mapped, same labels: {same}")


def large_file(folder):
    random, step = np.random.default_rng(0), 100_000
    means, noise = random.uniform(-10, 10, (K, COLUMNS)), random.normal(size=(2 * step, COLUMNS))
    truth = random.integers(K, size=ROWS, dtype=np.int8)
    with open(folder / "large.f16", "wb") as file:
        for start in range(0, ROWS, step):
            rows = means[truth[start : start + step]] + noise[random.integers(2 * step, size=step)]
            rows.astype(np.float16).tofile(file)
    del noise, rows
    X = np.memmap(folder / "large.f16", np.float16, "r", shape=(ROWS, COLUMNS))
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
    model, seconds = timed(X)
    score = adjusted_rand_score(truth[::16], model.labels_[::16])
    print(f"4.1 GB: {seconds:.0f} s, {model.n_iter_} iterations, adjusted Rand {score:.4f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, covey.config_context(memory_budget=BUDGET):
        small_file(Path(name))
        large_file(Path(name))
