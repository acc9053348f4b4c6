"""Sparse rows as the kernels see them."""

from typing import Any, NamedTuple

import numpy as np

from covey.ops.cpu.runtime.jit import frozen, inline

# Dot products lose too many digits for a pair whose rdist is below this share of its norms.
CANCELED = 1e-3


class Csr(NamedTuple):
    starts: np.ndarray
    columns: np.ndarray  # rising within each row
    values: np.ndarray


def as_csr(X: Any) -> Csr:
    columns = X.indices.astype(np.int32, copy=False).view(np.uint32)
    return Csr(X.indptr.astype(np.uint64), frozen(columns), frozen(X.data))


@inline
def entries(X: Csr, i: int) -> range:
    return range(X.starts[i], X.starts[i + 1])


@inline
def squared_norm(X: Csr, i: int) -> float:
    total = 0.0
    for e in entries(X, i):
        total += X.values[e] * X.values[e]
    return total
