"""Sparse times dense."""

from typing import Any, Protocol, TypeAlias

from covey.ops.arrays import Array

# A backend's own form of a square sparse matrix. Only that backend reads it.
Matrix: TypeAlias = Any
COLUMN_STEP = 8


class Sparse(Protocol):
    def matrix(self, starts: Array, columns: Array, values: Array) -> Matrix:
        """The square matrix with these CSR arrays: int64, int32 and float64. No row is empty.

        It may wait for the device.
        """

    def multiply(
        self, matrix: Matrix, X: Array, out: Array, scale: float, shift: float, carry: float
    ) -> None:
        """Set `out` to ``scale * (matrix @ X) + shift * X + carry * out``.

        That is one step of a three-term recurrence. `X` and `out` are different float64 arrays,
        finite and in C order, whose width is a multiple of `COLUMN_STEP`.
        """
