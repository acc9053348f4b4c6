"""Sparse times dense by gathers. With no scatter to add by, rows are padded to a few lengths."""

from typing import NamedTuple

from covey.ops.arrays import Array, namespace, row_blocks


class Matrix(NamedTuple):
    bands: list[tuple[Array, Array]]  # the columns and the values of the rows of one padded length
    places: Array  # where each row is among the bands' rows


def sparse_matrix(starts: Array, columns: Array, values: Array) -> Matrix:
    xp = namespace(values)
    lengths = starts[1:] - starts[:-1]
    bands, order = [], []
    for power in range((int(xp.max(lengths)) - 1).bit_length() + 1):
        width = 2**power
        rows = xp.nonzero((lengths > width // 2) & (lengths <= width))[0]
        if rows.shape[0]:
            steps = xp.arange(width, dtype=xp.int64, device=values.device)
            real = steps < xp.take(lengths, rows)[:, None]
            entries = xp.reshape(xp.where(real, xp.take(starts, rows)[:, None] + steps, 0), (-1,))
            picked, weights = (
                xp.reshape(xp.take(a, entries), real.shape) for a in (columns, values)
            )
            bands.append((picked, xp.where(real, weights, 0.0)))
            order.append(rows)
    return Matrix(bands, xp.argsort(xp.concat(order)))


def multiply_sparse(
    matrix: Matrix, X: Array, Y: Array, out: Array, scale: float, shift: float, carry: float
) -> None:
    xp, width = namespace(X), X.shape[1]
    sums = []
    for columns, values in matrix.bands:
        count, length = columns.shape
        for block in row_blocks(X, count, length * width):
            gathered = xp.take(X, xp.reshape(columns[block, :], (-1,)), axis=0)
            terms = xp.reshape(gathered, (-1, length, width))
            sums.append((values[block, None, :] @ terms)[:, 0, :])
    out *= carry
    out += scale * xp.take(xp.concat(sums), matrix.places, axis=0) + shift * Y
