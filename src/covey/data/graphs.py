"""A sparse matrix of precomputed distances."""

from typing import Any

import numpy as np
from scipy import sparse

from covey.data.containers import place
from covey.data.rows import MOST_ROWS, Rows, attach_weights, check_shape
from covey.ops import ValueRange, backend_for
from covey.ops.arrays import check_device
from covey.ops.dispatch import is_sound_graph


def read_graph(X: Any, sample_weight: Any, device: Any) -> Rows:
    """A checked CSR copy of `X`. A stored 0 is a distance of 0, and a missing pair is far."""
    if check_device(device) not in (None, "cpu"):
        raise ValueError("A sparse distance graph is searched on the CPU. Use device='cpu'.")
    check_shape(X.shape, "X", most_columns=MOST_ROWS)
    matrix = sparse.csr_array(X, copy=True).astype(np.float64, casting="same_kind", copy=False)
    if not is_sound_graph(matrix):
        matrix.check_format()
        matrix.sum_duplicates()
        _check_entries(matrix)
    rows = Rows(matrix, ValueRange(0.0, np.inf, 53), backend_for(matrix.data), (np, "cpu"))
    return rows if sample_weight is None else attach_weights(rows, sample_weight)


def _check_entries(matrix: sparse.csr_array) -> None:
    bad = np.flatnonzero(np.isnan(matrix.data))
    if bad.size:
        index = np.searchsorted(matrix.indptr, bad[0], side="right") - 1, matrix.indices[bad[0]]
        raise ValueError(f"X contains NaN at {place(index)}.")


def neighbor_graph(values: np.ndarray, indices: np.ndarray, width: int) -> sparse.csr_matrix:
    """A CSR matrix with `values` at each row's `indices`."""
    n, k = indices.shape
    return sparse.csr_matrix((values.ravel(), indices.ravel(), np.arange(n + 1) * k), (n, width))
