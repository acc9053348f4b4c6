"""The linear maps under which standardized and Mahalanobis distances are Euclidean."""

from collections.abc import Iterator, Sequence
from typing import Any

from covey.data import Rows, read_array
from covey.ops import Array, namespace
from covey.ops.arrays import row_blocks

# Directions with less than this share of the greatest variance hold nothing but rounding error.
_NEGLIGIBLE = 1e-12
# A mean or a deviation of this many typical deviations is the work of remote rows.
_REMOTE = 1e3
_SAMPLE_ROWS, _SAMPLE_NUMBERS = 255, 2**20


def middle(samples: Sequence[Rows]) -> Array:
    """A point among the rows, which can be subtracted from them with no loss of digits.

    It is the weighted mean, or a median in columns where remote rows have dragged that away.
    A constant column gives exactly its value.
    """
    xp, (median, deviation) = samples[0].xp, _typical(samples[0])
    mean = _mean(samples, median)
    return xp.where(xp.abs(mean - median) > _REMOTE * deviation, median, mean)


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
        blocks = _centered_blocks(samples, _mean(samples, origin))
        total = sum(xp.sum(w * X * X, axis=0) for X, w in blocks)
        variances = total / _degrees_of_freedom(samples)
    return _inverse_roots(variances, 0.0)


def whitening_matrix(samples: Sequence[Rows], origin: Array, VI: Any) -> Array:
    """L with L L' = VI. By default VI inverts the covariance, in the directions that vary."""
    xp, d = samples[0].xp, samples[0].d
    if VI is None:
        blocks = _centered_blocks(samples, _mean(samples, origin))
        total: Array = sum((w * X).T @ X for X, w in blocks)
        matrix = total / _degrees_of_freedom(samples)
    else:
        matrix = read_array(VI, samples[0], "VI", (d, d))
    # With a unit diagonal, the columns' units cannot decide which directions are negligible.
    diagonal = xp.abs(xp.linalg.diagonal(matrix))
    scales = xp.where(diagonal > 0, _inverse_roots(diagonal, 0.0), 1.0)[:, None]
    values, vectors = _eigh((matrix + matrix.T) / 2 * scales * scales.T)
    if VI is None:
        floor = _NEGLIGIBLE * values[-1]
        result = scales * vectors * _inverse_roots(values, floor)
        if cut := int(xp.count_nonzero(values <= floor)):
            _, deviation = _typical(samples[0])
            units = xp.where(deviation > 0, deviation, 1 / scales[:, 0])[:, None]
            if bool(xp.any(_REMOTE * units * scales < 1)):
                result[:, :cut] = _hidden(samples, origin, scales * vectors[:, :cut], units)
        return result
    # The tolerance admits a semi-definite matrix that was rounded to float32.
    if bool(values[0] < -1e-6 * xp.abs(values[-1])):
        raise ValueError("VI must be positive semi-definite, but has a negative eigenvalue.")
    return vectors * xp.sqrt(xp.clip(values, min=0.0)) / scales


def _hidden(samples: Sequence[Rows], origin: Array, directions: Array, units: Array) -> Array:
    """The whitening within `directions`, which may be negligible only beside remote rows.

    They are measured again, and judged in the columns' typical `units`.
    """
    xp, weight = samples[0].xp, _weight(samples)
    basis = xp.linalg.qr(directions * units)[0] / units
    sums: Array = 0.0
    products: Array = 0.0
    for X, w in _centered_blocks(samples, origin):
        Y = X @ basis
        # What is left of a remote row in these directions is rounding error.
        Y = xp.where(xp.abs(Y) > _NEGLIGIBLE * (xp.abs(X) @ xp.abs(basis)), Y, 0.0)
        sums, products = sums + xp.sum(w * Y, axis=0), products + (w * Y).T @ Y
    matrix = (products - sums[:, None] * (sums / weight)) / _degrees_of_freedom(samples)
    values, vectors = _eigh((matrix + matrix.T) / 2)
    return basis @ vectors * _inverse_roots(values, _NEGLIGIBLE * (units.shape[0] + values[-1]))


def _eigh(matrix: Array) -> tuple[Array, Array]:
    """The eigenvalues and eigenvectors. CuPy reports no failure, so they are multiplied back."""
    xp = namespace(matrix)
    if bool(xp.all(xp.isfinite(matrix))):
        values, vectors = xp.linalg.eigh(matrix)
        errors = xp.abs((vectors * values) @ vectors.T - matrix)
        if bool(xp.max(errors) <= 1e-8 * xp.max(xp.abs(values))):
            return values, vectors
    raise ValueError("The eigenvectors of the covariance, or of VI, cannot be found. Rescale it.")


def _typical(rows: Rows) -> tuple[Array, Array]:
    """In a sample, each column's median, and the median of its deviations that are not 0."""
    rows, xp = rows.drop_zero_weights(), rows.xp
    size = min(rows.n, _SAMPLE_ROWS, max(9, _SAMPLE_NUMBERS // rows.d))
    X = rows.values_at(rows.arange(size) * rows.n // size)
    median = xp.sort(X, axis=0, stable=False)[(size - 1) // 2, :]
    deviations = xp.sort(xp.abs(X - median), axis=0, stable=False)
    places = size - 1 - xp.count_nonzero(deviations, axis=0, keepdims=True) // 2
    return median, xp.take_along_axis(deviations, places, axis=0)[0, :]


def _mean(samples: Sequence[Rows], origin: Array) -> Array:
    total = sum(samples[0].xp.sum(w * X, axis=0) for X, w in _centered_blocks(samples, origin))
    return origin + total / _weight(samples)


def _centered_blocks(samples: Sequence[Rows], origin: Array) -> Iterator[tuple[Array, Array]]:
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
