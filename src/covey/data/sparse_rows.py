"""Rows that are mostly zeros, and stay in CSR form."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from covey.data.containers import place
from covey.data.rows import LARGEST, MOST_ROWS, Rows, check_shape, refuse_value
from covey.ops import Array, Backend, backend_for


@dataclass(frozen=True)
class SparseRows(Rows):
    """`X` is a float64 CSR array with sorted columns and no duplicates."""

    @property
    def ops(self) -> Backend:
        from covey.ops import csr

        return csr

    def take(self, indices: Array) -> Rows:
        weights = None if self.weights is None else self.weights[indices]
        return replace(self, X=self.X[indices], weights=weights)

    def values_at(self, indices: Array) -> Array:
        return self.X[indices].toarray()

    def holding(self, values: Array, weights: Array | None = None) -> Rows:
        return replace(self, X=sparse.csr_array(values), weights=weights)

    def with_values(self, X: Array) -> Rows:
        return replace(self, X=X, value_range=self.ops.value_range(X))

    def is_nonzero(self) -> Array:
        return np.diff(self.X.indptr) > 0

    def unit_length(self) -> Rows:
        """The rows scaled to length 1. A zero row stays zero."""
        X, sizes = self.X.copy(), np.diff(self.X.indptr)
        firsts, sizes = X.indptr[:-1][sizes > 0], sizes[sizes > 0]
        # A power of two first brings each row to where its squares cannot underflow.
        exponents = np.frexp(np.maximum.reduceat(abs(X.data), firsts))[1]
        X.data = np.ldexp(X.data, -exponents.repeat(sizes))
        X.data /= np.sqrt(np.add.reduceat(X.data**2, firsts)).repeat(sizes)
        return self.with_values(X)

    def directions(self) -> Rows:
        """As `covey.distances.transforms.directions`."""
        extra = sparse.csr_array((~self.is_nonzero())[:, None], dtype=np.float64)
        return self.with_values(sparse.hstack([self.unit_length().X, extra], format="csr"))

    def coordinate_order(self) -> Array:
        def key(i: int) -> list[tuple[float, ...]]:
            span = slice(*self.X.indptr[i : i + 2])
            pairs = zip(self.X.indices[span].tolist(), self.X.data[span].tolist(), strict=True)
            # Against a row with 0 in that column, a positive value is later and a negative earlier.
            return [*((1, -c, v) if v > 0 else (-1, c, v) for c, v in pairs), (0,)]

        return np.array(sorted(range(self.n), key=key))


def read_sparse(X: Any, device: str | None, name: str = "X") -> SparseRows:
    from covey.ops import csr

    if device not in (None, "cpu"):
        raise ValueError("Sparse rows are clustered on the CPU. Use device='cpu'.")
    check_shape(X.shape, name, most_columns=MOST_ROWS)
    if X.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} has dtype {X.dtype}.")
    matrix = sparse.csr_array(X, dtype=np.float64)
    if not (matrix.has_canonical_format and matrix.data.all()):
        matrix = matrix.copy()  # the user's arrays are never written to
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    value_range = csr.value_range(matrix)
    if not value_range.largest <= LARGEST:
        bad = np.argmin(abs(matrix.data) <= LARGEST)
        where = place((np.searchsorted(matrix.indptr, bad, side="right") - 1, matrix.indices[bad]))
        refuse_value(matrix.data[bad], name, where)
    return SparseRows(
        matrix, value_range, backend_for(matrix.data), (np, "cpu"), X.dtype == np.float32
    )
