"""Random inputs: their shape, structure, type and container."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

LIMITS = (200, 10_000_001), (1, 1537), (2, 10_001)  # rows, columns and clusters
MOST_NUMBERS = 2e8


class Case(NamedTuple):
    X: Any  # an array, a frame or a memory map
    k: int
    weights: np.ndarray | None
    start: np.ndarray  # k of the rows
    labels: np.ndarray  # k groups that have nothing to do with the rows
    eps: float  # about thirty neighbors a row
    words: str


def draw_rows(random, n, d, kind):
    X = random.standard_normal((n, d), np.float32)
    if kind == "clustered":
        count = random.integers(3, 200)
        X += random.uniform(-6, 6, (count, d)).astype(np.float32)[random.integers(count, size=n)]
    elif kind == "flat":
        rank = min(d, 30)
        axes = random.normal(size=(rank, d)) / np.sqrt(1 + np.arange(rank))[:, None]
        X = 0.2 * X + random.standard_normal((n, rank), np.float32) @ axes.astype(np.float32)
    elif kind == "duplicates":
        X = X[random.integers(n // 5, size=n)]
    return X


def draw_case(random, work, most_work, fewest_rows, folder):
    """A case whose ``work(n, d, k)`` is below `most_work`. A file may go in `folder`."""
    while True:
        n, d, k = (int(np.exp(random.uniform(*np.log(limits)))) for limits in LIMITS)
        if k < n / 25 and fewest_rows <= n and n * d < MOST_NUMBERS and work(n, d, k) < most_work:
            break
    kind = random.choice(["clustered", "structureless", "flat", "duplicates"])
    dtype = random.choice(["float32", "float32", "float64", "uint8"])
    container = random.choice(["array", "array", "array", "frame", "memory map"])
    X = draw_rows(random, n, d, kind)
    X = ((X - X.min()) / np.ptp(X) * 255 if dtype == "uint8" else X).astype(dtype)
    weights = random.integers(1, 5, n).astype(float) if random.random() < 0.2 else None
    start, labels = X[random.choice(n, k, replace=False)].astype(float), random.permutation(n) % k
    eps = max(np.median(np.partition(cdist(X[:5], X), 30)[:, 30]), 1e-6)
    if container == "frame":
        X = pd.DataFrame(X)
    elif container == "memory map":
        np.save(path := Path(folder, "X.npy"), X)
        X = np.load(path, mmap_mode="r")
    words = f"{n:,} x {d}, k={k}, {kind}, {dtype} {container}"
    return Case(X, k, weights, start, labels, eps, words + ", weighted" * (weights is not None))
