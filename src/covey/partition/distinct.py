"""Finding rows that differ from each other, for centres that have no rows."""

from covey.data import Rows
from covey.ops import Array


def without_repeats(rows: Rows, indices: Array) -> Array:
    """`indices` without those whose row equals an earlier one's."""
    sample = rows.take(indices)
    first = rows.ops.nearest_centre(sample.X, rows.values_at(indices), rows.extent)
    return indices[rows.xp.astype(first, rows.xp.int64) == rows.arange(sample.n)]


def distinct_rows(rows: Rows, enough: int) -> Array:
    """The indices of `enough` distinct rows, or of all that there are."""
    xp = rows.xp
    found, left = rows.arange(0), rows.arange(rows.n)
    while left.shape[0]:
        stride = max(1, left.shape[0] // (2 * enough))
        found = xp.concat([found, without_repeats(rows, left[::stride])])
        if found.shape[0] >= enough:
            return found[:enough]
        known = rows.values_at(found)
        labels = rows.ops.nearest_centre(rows.X, known, rows.extent)
        left = xp.nonzero(rows.ops.paired_squares(rows.X, known, labels))[0]
    return found


def farthest_rows(rows: Rows, squares: Array, count: int) -> Array:
    """Up to `count` distinct rows with the greatest positive `squares`, greatest first."""
    xp = rows.xp
    # A few spare candidates allow for duplicates among them.
    spare = min(4 * count + 16, rows.n)
    least = xp.sort(squares, stable=False)[rows.n - spare]
    indices = xp.nonzero((squares >= least) & (squares > 0))[0]
    if indices.shape[0] == 0:
        return indices
    order = xp.argsort(-xp.take(squares, indices), stable=True)
    indices = without_repeats(rows, xp.take(indices, order[: min(spare, order.shape[0])]))
    return indices[: min(count, indices.shape[0])]


def replace_centres(centres: Array, chosen: Array, values: Array, rows: Rows) -> Array:
    """A copy of `centres` whose first few `chosen` ones, a mask, take the rows of `values`."""
    xp, count = rows.xp, values.shape[0]
    if count == 0:
        return centres
    ranks = xp.cumulative_sum(xp.astype(chosen, xp.int64)) - 1
    values = xp.take(values, xp.clip(ranks, min=0, max=count - 1), axis=0)
    return xp.where((chosen & (ranks < count))[:, None], values, centres)
