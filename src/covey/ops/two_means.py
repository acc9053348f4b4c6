"""Cutting clusters in two, by way of any backend's passes over the rows."""

from covey.ops.arrays import Array, namespace
from covey.ops.contracts.centers import Centers
from covey.ops.exact_sums import SumGrid, ValueRange

_FEWEST_BOUNDED = 2**13  # with fewer numbers, the calls that keep bounds cost more than they save


def nearer_child(ops: Centers, X: Array, clusters: Array, halves: Array) -> Array:
    """For each row, the nearer of ``halves[cluster]`` and ``halves[g + cluster]``."""
    seconds = clusters + halves.shape[0] // 2
    nearer = ops.paired_squares(X, halves, seconds) < ops.paired_squares(X, halves, clusters)
    return namespace(clusters).where(nearer, seconds, clusters)


def fit_two_means(
    ops: Centers,
    X: Array,
    weights: Array | None,
    value_range: ValueRange,
    grid: SumGrid,
    clusters: Array,
    halves: Array,
    max_steps: int,
    least_shifts: Array,
    spherical: bool,
) -> Array:
    xp, g = namespace(halves), halves.shape[0] // 2
    sums, old, moving = grid.zeros(2 * g, X), None, least_shifts >= 0
    is_large = X.shape[0] * X.shape[1] >= _FEWEST_BOUNDED
    assigner = ops.assigner(X, 2, value_range) if g == 1 and is_large else None
    for _ in range(max_steps):
        new = (
            nearer_child(ops, X, clusters, halves)
            if assigner is None
            else assigner.assign(X, halves)
        )
        sums, old = ops.move_rows(sums, grid, X, weights, old, new), new
        means, sizes, shifts = ops.means(sums, grid, halves, spherical)
        moves = (sizes > 0) & xp.concat([moving, moving])
        shifts, halves = xp.where(moves, shifts, 0.0), xp.where(moves[:, None], means, halves)
        moving = shifts[:g] + shifts[g:] > least_shifts
        if not bool(xp.any(moving)):
            break
    return halves
