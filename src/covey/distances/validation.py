"""Checking distances that a user has computed, and allowing for how they were rounded."""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from covey.data import Rows
from covey.data.containers import place
from covey.ops import Array, to_host
from covey.ops.arrays import row_blocks
from covey.ops.dispatch import backend_for_distances

# Dot products in float32 leave errors of about this share of a distance.
_ROUNDING = 1e-3
# One less a float32 similarity errs by up to this, however small the distances are.
_SIMILARITY_ROUNDING = 4e-6
_SAMPLE_SIDE = 64


def without_rounding_below_zero(rows: Rows) -> Rows:
    """The distances clipped at 0. One that is further below than rounding explains is refused."""
    X, xp = rows.X, rows.xp
    values = X.data if sparse.issparse(X) else X
    if values.shape[0] == 0 or (least := float(xp.min(values))) >= 0:
        return rows
    # Rounding leaves only a few distinct values below 0, however many entries have them.
    sample = _sampled_values(rows)
    is_negated = len(sample[sample < 0]) > max(_SAMPLE_SIDE, len(sample[sample > 0]))
    if is_negated or -least > max(_ROUNDING * typical_entry(rows), _SIMILARITY_ROUNDING):
        first = int(xp.argmin(values))
        index = (X.tocoo().row[first], X.indices[first]) if sparse.issparse(X) else None
        where = place(index or divmod(first, rows.d))
        raise ValueError(f"Negative values in data: the distance at {where} of X is {least:g}.")
    clipped = xp.where(values < 0, 0.0, values)
    if sparse.issparse(X):
        clipped = sparse.csr_array((clipped, X.indices, X.indptr), X.shape)
    return replace(rows, X=clipped)


def with_both_triangles(rows: Rows) -> Rows:
    """A square matrix that has only zeros on its diagonal and on one side of it, mirrored."""
    X, xp, n = rows.X, rows.xp, rows.n
    if sparse.issparse(X) or n != rows.d or n == 1:
        return rows
    for matrix in (X, X.T):
        # One row settles it for all but a few matrices.
        if not bool(xp.any(matrix[-1, :-1] != 0)) and not any(
            bool(xp.any(xp.tril(matrix[block, :], k=block.start - 1) != 0))
            for block in row_blocks(X, n, n)
        ):
            is_mirrored = float(xp.max(xp.linalg.diagonal(X))) <= rounding_error(rows)
            return replace(rows, X=rows.to_device(xp.maximum(X, X.T))) if is_mirrored else rows
    return rows


def check_square(rows: Rows, symmetric_for: str | None = None) -> None:
    """Refuse distances that are not between the rows of one set."""
    if rows.n != rows.d:
        raise ValueError(f"A precomputed matrix must be square, but has shape {rows.X.shape}.")
    if symmetric_for is None or sparse.issparse(rows.X):
        return
    gap = float(backend_for_distances(rows.X).asymmetry(rows.X, _ROUNDING))
    if gap > 0 and gap > rounding_error(rows):
        raise ValueError(f"{symmetric_for} needs a symmetric matrix of distances, and X is not.")


def rounding_error(rows: Rows) -> float:
    """How far from its true value a distance near 0 may be."""
    of_similarities = min(_SIMILARITY_ROUNDING, _ROUNDING * rows.value_range.largest)
    return max(_ROUNDING * typical_entry(rows), of_similarities)


def typical_entry(rows: Rows) -> float:
    """The median of a sample's distinct entries, which no remote row or fill value can set."""
    sample = _sampled_values(rows)
    distinct = sample[(sample > 0) & (sample < math.inf)]
    return float(distinct[(len(distinct) - 1) // 2]) if distinct.size else 0.0


def _sampled_values(rows: Rows) -> np.ndarray:
    """The distinct values of a sample of the entries, rising."""
    X: Array = rows.X
    if sparse.issparse(X):
        return np.unique(X.data[:: max(1, X.nnz // _SAMPLE_SIDE**2)])
    down, across = (max(1, size // _SAMPLE_SIDE) for size in X.shape)
    return np.unique(to_host(X[::down, ::across]))
