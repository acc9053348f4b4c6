"""The linear maps under which standardised and Mahalanobis distances are Euclidean."""

from collections.abc import Iterator, Sequence
from typing import Any

from covey.data import Rows, read_array
from covey.ops import Array, namespace
from covey.ops.arrays import row_blocks

# Directions with less than this share of the greatest variance hold nothing but rounding error.
_NEGLIGIBLE = 1e-12


def middle(samples: Sequence[Rows]) -> Array:
    """The weighted mean of the rows. A constant column gives exactly its value."""
    xp = samples[0].xp
    first = samples[0].with_weight().values_at(samples[0].arange(1))[0, :]
    total = sum(xp.sum(w * X, axis=0) for X, w in _centred_blocks(samples, first))
    return first + total / _weight(samples)


def column_scales(samples: Sequence[Rows], origin: Array, V: Any) -> Array:
    """1 / sqrt(V). By default V is the sample variance, and constant columns are left out."""
    xp = samples[0].xp
    if V is not None:
        variances = read_array(V, samples[0], "V", (samples[0].d,))
        if not bool(xp.all(variances > 0)):
            raise ValueError(
                f"V must be positive, but is not in column {int(xp.argmin(variances))}."
            )
    else:
        total = sum(xp.sum(w * X * X, axis=0) for X, w in _centred_blocks(samples, origin))
        variances = total / _degrees_of_freedom(samples)
    return _inverse_roots(variances, 0.0)


def whitening_matrix(samples: Sequence[Rows], origin: Array, VI: Any) -> Array:
    """L with L L' = VI. By default VI inverts the covariance, in the directions that vary."""
    xp, d = samples[0].xp, samples[0].d
    if VI is None:
        total: Array = sum((w * X).T @ X for X, w in _centred_blocks(samples, origin))
        matrix = total / _degrees_of_freedom(samples)
    else:
        matrix = read_array(VI, samples[0], "VI", (d, d))
    # With a unit diagonal, the columns' units cannot decide which directions are negligible.
    diagonal = xp.abs(xp.linalg.diagonal(matrix))
    scales = xp.where(diagonal > 0, _inverse_roots(diagonal, 0.0), 1.0)[:, None]
    values, vectors = xp.linalg.eigh((matrix + matrix.T) / 2 * scales * scales.T)
    if VI is None:
        return scales * vectors * _inverse_roots(values, _NEGLIGIBLE * values[-1])
    # The tolerance admits a semi-definite matrix that was rounded to float32.
    if bool(values[0] < -1e-6 * xp.abs(values[-1])):
        raise ValueError("VI must be positive semi-definite, but has a negative eigenvalue.")
    return vectors * xp.sqrt(xp.clip(values, min=0.0)) / scales


def _centred_blocks(samples: Sequence[Rows], origin: Array) -> Iterator[tuple[Array, Array]]:
    for rows in (block for sample in samples for block in sample.blocks()):
        for block in row_blocks(rows.X, rows.n, min(rows.d, 128)):
            weights = 1.0 if rows.weights is None else rows.weights[block][:, None]
            yield rows.xp.astype(rows.X[block, :], rows.xp.float64) - origin, weights


def _weight(samples: Sequence[Rows]) -> float:
    return sum(
        rows.n if rows.weights is None else float(rows.xp.sum(rows.weights)) for rows in samples
    )


def _degrees_of_freedom(samples: Sequence[Rows]) -> float:
    weight = _weight(samples)
    return weight - 1 if weight >= 2 else weight


def _inverse_roots(values: Array, floor: Array) -> Array:
    xp = namespace(values)
    return xp.where(values > floor, 1 / xp.sqrt(xp.where(values > floor, values, 1.0)), 0.0)
