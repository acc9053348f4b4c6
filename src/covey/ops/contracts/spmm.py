"""Sparse times dense."""

from typing import Any, Protocol

from covey.ops.arrays import Array

# A backend's own form of a sparse matrix. Only that backend reads it.
type Matrix = Any
COLUMN_STEP = 8


class SparseProducts(Protocol):
    def sparse_matrix(self, starts: Array, columns: Array, values: Array) -> Matrix:
        """The matrix with these CSR arrays: int64, int32 and float64. No row is empty.

        It may wait for the device.
        """

    def multiply_sparse(
        self,
        matrix: Matrix,
        X: Array,
        Y: Array,
        out: Array,
        scale: float,
        shift: float,
        carry: float,
    ) -> None:
        """Set `out` to ``scale * (matrix @ X) + shift * Y + carry * out``.

        With `Y` as `X`, that is one step of a three-term recurrence. All three are float64, finite
        and in C order, with a width that is a multiple of `COLUMN_STEP`. `out` is not `X` or `Y`.
        """
