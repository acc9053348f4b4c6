"""Inputs that defeat filters and trees, and a matrix product as coarse as a GPU's may be."""

from unittest.mock import patch

import numpy as np

FILL = 9.96921e36
KINDS = ["plain", "equal", "lattice", "remote", "fills", "scattered fills", "units", "far", "tiny"]


def hard_rows(kind, n, d):
    """Rows near a plane, so that a tree can prune at any width."""
    random = np.random.default_rng(d)
    X = random.normal(size=(n, 2)) @ random.normal(size=(2, d))
    match kind:
        case "plain":
            X = X.astype(np.float32)
        case "equal":
            X[::2] = X[0]
        case "lattice":
            X = np.round(2 * X).astype(np.float32)
        case "remote":
            X[n // 2] = -1e99
        case "fills":
            X[::3, 1] = FILL
            X = X.astype(np.float32)
        case "scattered fills":
            X[random.random(X.shape) < 0.02] = FILL
        case "units":
            X[:, 0] += 1e5 * random.integers(4, size=n)
        case "far":
            X += 1e9 * random.normal(size=(3, d))[random.integers(3, size=n)]
        case "tiny":
            X *= 1e-90
    return X


def multiplying_in_tf32(array_type):
    """Makes the simulated CuPy cut the operands of a float32 product to 11 bits."""
    multiply = array_type.__matmul__

    def cut(array):
        if array.dtype != np.float32:
            return array
        return array_type((array.host.view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32))

    return patch.object(array_type, "__matmul__", lambda a, b: multiply(cut(a), cut(b)))
