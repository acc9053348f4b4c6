"""The benchmarks' inputs. Real data comes from the folder that COVEY_DATA names."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest

Loader = Callable[[], np.ndarray]


def real(name: str, rows: int | None = None, dtype=np.float32, key: str = "X") -> Loader:
    def load():
        path = Path(os.environ.get("COVEY_DATA", ""), "large", f"{name}.npz")
        if not path.is_file():
            pytest.skip(f"COVEY_DATA does not name a folder with large/{name}.npz")
        return np.ascontiguousarray(np.load(path)[key][:rows], dtype)

    return load


def blobs(n: int, d: int, k: int, dtype=np.float32, seed: int = 0) -> Loader:
    """`k` Gaussians of unit variance, with their means uniform in [-10, 10]."""

    def load():
        random = np.random.default_rng(seed)
        X = random.standard_normal((n, d), dtype)
        X += random.uniform(-10, 10, (k, d)).astype(dtype)[random.integers(k, size=n)]
        return X

    return load


def uniform(n: int, d: int, dtype=np.float32, seed: int = 0) -> Loader:
    return lambda: np.random.default_rng(seed).random((n, d), dtype)
