"""Cutting clusters in two, by way of any backend's passes over the rows."""

from covey.ops.arrays import Array, namespace
from covey.ops.contract import Backend
from covey.ops.exact_sums import Extent, SumGrid

_FEWEST_BOUNDED = 2**13  # with fewer numbers, the calls that keep bounds cost more than they save


def sides(ops: Backend, X: Array, clusters: Array, halves: Array) -> Array:
    """For each row, the nearer of ``halves[cluster]`` and ``halves[g + cluster]``."""
    seconds = clusters + halves.shape[0] // 2
    nearer = ops.paired_squares(X, halves, seconds) < ops.paired_squares(X, halves, clusters)
    return namespace(clusters).where(nearer, seconds, clusters)


def settle_halves(
    ops: Backend,
    X: Array,
    weights: Array | None,
    extent: Extent,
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
    assigner = ops.assigner(X, 2, extent) if g == 1 and is_large else None
    for _ in range(max_steps):
        new = sides(ops, X, clusters, halves) if assigner is None else assigner.assign(X, halves)
        sums, old = ops.move_rows(sums, grid, X, weights, old, new), new
        means, sizes, shifts = ops.means(sums, grid, halves, spherical)
        moves = (sizes > 0) & xp.concat([moving, moving])
        shifts, halves = xp.where(moves, shifts, 0.0), xp.where(moves[:, None], means, halves)
        moving = shifts[:g] + shifts[g:] > least_shifts
        if not bool(xp.any(moving)):
            break
    return halves
