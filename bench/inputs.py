"""The benchmarks' inputs. Real data comes from the folder that COVEY_DATA names."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.image import extract_patches_2d

Loader = Callable[[], np.ndarray]


def real(name: str, rows: int | None = None, dtype=np.float32, key: str = "X") -> Loader:
    def load():
        path = Path(os.environ.get("COVEY_DATA", ""), "large", f"{name}.npz")
        if not path.is_file():
            pytest.skip(f"COVEY_DATA does not name a folder with large/{name}.npz")
        return np.ascontiguousarray(np.load(path)[key][:rows], dtype)

    return load


def flower(n: int, side: int) -> Loader:
    """Random squares of a photograph, with three colors a pixel."""

    def load():
        image = load_sample_image("flower.jpg")
        patches = extract_patches_2d(image, (side, side), max_patches=n, random_state=0)
        return patches.reshape(n, -1).astype(np.float32)

    return load


def blobs(n: int, d: int, k: int, dtype=np.float32, seed: int = 0) -> Loader:
    """`k` Gaussians of unit variance, with their means uniform in [-10, 10]."""

    def load():
        random = np.random.default_rng(seed)
        X = random.standard_normal((n, d), dtype)
        X += random.uniform(-10, 10, (k, d)).astype(dtype)[random.integers(k, size=n)]
        return X

    return load


def embeddings(n: int, d: int, topics: int = 3000, seed: int = 0) -> Loader:
    """Unit rows from overlapping topics, with variances that fall off as a text encoder's do."""

    def load():
        random = np.random.default_rng(seed)
        X = random.standard_normal((n, d), np.float32)
        X += 0.8 * random.standard_normal((topics, d), np.float32)[random.integers(topics, size=n)]
        axes = np.linalg.qr(random.normal(size=(d, d)))[0] / np.sqrt(10 + np.arange(d))[:, None]
        X = X @ axes.astype(np.float32)
        return X / np.linalg.norm(X, axis=1, keepdims=True)

    return load


def uniform(n: int, d: int, dtype=np.float32, seed: int = 0) -> Loader:
    return lambda: np.random.default_rng(seed).random((n, d), dtype)
