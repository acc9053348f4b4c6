"""Finding rows that differ from each other, for centers that have no rows."""

from covey.data import Rows
from covey.ops import Array
from covey.ops.arrays import coordinate_order


def distinct_rows(rows: Rows, enough: int) -> Array:
    """The values of `enough` distinct rows, or else of all that there are, in a fixed order."""
    xp = rows.xp
    stride = max(1, rows.n // (2 * enough))
    found = _without_repeats(
        rows, rows.values_at(rows.arange(min(rows.n // stride, 2 * enough)) * stride)
    )
    if found.shape[0] < enough:
        merged = xp.concat(rows.map(_distinct_in_block, enough))
        found = _distinct_in_block(rows.holding(merged), enough)
        found = xp.take(found, coordinate_order(found), axis=0)
    return found[: min(enough, found.shape[0]), :]


def far_candidates(block: Rows, squares: Array, count: int) -> tuple[Array, Array]:
    """The squares and values of a block's rows that `farthest_rows` could choose."""
    indices = _greatest(block, squares, count)
    return block.xp.take(squares, indices), block.values_at(indices)


def farthest_rows(rows: Rows, found: list[tuple[Array, Array]], count: int) -> tuple[Array, Array]:
    """The squares and values of up to `count` distinct candidates, greatest square first."""
    xp = rows.xp
    squares, values = (xp.concat(part) for part in zip(*found, strict=True))
    order = _greatest(rows, squares, count)
    squares, values = xp.take(squares, order), xp.take(values, order, axis=0)
    kept = xp.nonzero(_is_first(rows, values) & (squares > 0))[0]
    kept = kept[: min(count, kept.shape[0])]
    return xp.take(squares, kept), xp.take(values, kept, axis=0)


def _greatest(rows: Rows, squares: Array, count: int) -> Array:
    xp, n = rows.xp, squares.shape[0]
    spare = min(4 * count + 16, n)  # allows for duplicates among them
    indices = xp.nonzero(squares >= xp.sort(squares, stable=False)[n - spare])[0]
    return xp.take(indices, xp.argsort(-xp.take(squares, indices), stable=True)[:spare])


def _is_first(rows: Rows, values: Array) -> Array:
    """Whether each of some rows' values differs from all those before it."""
    first = rows.ops.nearest_center(rows.stored(values), values, rows.value_range)
    return rows.xp.astype(first, rows.xp.int64) == rows.arange(values.shape[0])


def _without_repeats(rows: Rows, values: Array) -> Array:
    return rows.xp.take(values, rows.xp.nonzero(_is_first(rows, values))[0], axis=0)


def _distinct_in_block(block: Rows, enough: int) -> Array:
    xp, found, left = block.xp, block.values_at(block.arange(0)), block.arange(block.n)
    while left.shape[0]:
        sample = block.values_at(left[:: max(1, left.shape[0] // (2 * enough))])
        found = xp.concat([found, _without_repeats(block, sample)])
        if found.shape[0] >= enough:
            break
        labels = block.ops.nearest_center(block.X, found, block.value_range)
        left = xp.nonzero(block.ops.paired_squares(block.X, found, labels))[0]
    return found


def replace_centers(centers: Array, chosen: Array, values: Array, rows: Rows) -> Array:
    """A copy of `centers` whose first few `chosen` ones, a mask, take the rows of `values`."""
    xp, count = rows.xp, values.shape[0]
    if count == 0:
        return centers
    ranks = xp.cumulative_sum(xp.astype(chosen, xp.int64)) - 1
    values = xp.take(values, xp.clip(ranks, min=0, max=count - 1), axis=0)
    return xp.where((chosen & (ranks < count))[:, None], values, centers)
