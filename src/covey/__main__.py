"""``python -m covey``: say what was found, and cluster a million generated points.

``python -m covey compile``: compile the common CPU kernels into the user's cache.
"""

import argparse
import time
from importlib.metadata import PackageNotFoundError, version

import numpy as np

import covey
from covey.config import thread_count
from covey.metrics import adjusted_rand_score
from covey.ops.arrays import gpu_name
from covey.ops.cpu.runtime.levels import shipped_level
from covey.precompile import compile_kernels

ROWS, SIDE = 1_000_000, 5


def main() -> None:
    parser = argparse.ArgumentParser("python -m covey", description="With no command, run a demo.")
    parser.add_argument("command", nargs="?", choices=["compile"], help="compile the CPU kernels")
    if parser.parse_args().command:
        compile_kernels()
    else:
        demo()


def demo() -> None:
    gpu = gpu_name()
    print(f"covey {covey.__version__}")
    print(f"  portable  NumPy {np.__version__}")
    kernels = f"prebuilt for {level}" if (level := shipped_level()) else "compiled on first use"
    print(f"  cpu       Numba {version('numba')}, {thread_count()} threads, kernels {kernels}")
    if gpu:
        print(f"  cuda      {gpu}, {_triton()}")
    else:
        print("  cuda      not found (it needs an NVIDIA GPU, and the cuda12 or cuda13 extra)")

    random, k = np.random.default_rng(0), SIDE * SIDE
    truth = random.integers(k, size=ROWS)
    X = (10 * np.c_[truth // SIDE, truth % SIDE] + random.normal(size=(ROWS, 2))).astype(np.float32)
    device = "cuda" if gpu else "cpu"
    print(f"\n{ROWS:,} points in {k} clusters, on the {device}.")
    print(f"  {'':16}{'first fit':>10}{'next fit':>10}{'clusters':>10}{'adjusted Rand':>15}")
    for model in (
        covey.KMeans(k, random_state=0, device=device),
        covey.MiniBatchKMeans(k, random_state=0, device=device),
        covey.DBSCAN(0.3, min_samples=20, device=device),
    ):
        print(f"  {type(model).__name__:16}", end="", flush=True)
        for _ in range(2):
            began = time.perf_counter()
            labels = model.fit_predict(X)
            print(f"{time.perf_counter() - began:8.3f} s", end="", flush=True)
        print(f"{labels.max() + 1:10}{adjusted_rand_score(truth, labels):15.4f}")


def _triton() -> str:
    try:
        return f"Triton {version('triton')}"
    except PackageNotFoundError:
        return "without Triton, so on the portable path"


if __name__ == "__main__":
    main()
