"""Leaving out of a search the duplicate rows that can be in no list of neighbors.

Duplicates tie at every distance, so each query near them would have to visit them all.
"""

from covey.data import Random, Rows
from covey.data.sparse_rows import SparseRows
from covey.ops import Array, Distance
from covey.ops.arrays import row_blocks

# A row is frequent if it is in a sample of one row in 32 this often. Rarer ones cost little.
_STRIDE, _FREQUENT = 32, 8


def first_duplicates(
    rows: Rows, distance: Distance, among: Array, k: int, enough: int = 0
) -> Array:
    """`among`, less the duplicates that follow `k` others of `enough` weight, if they are many."""
    xp, n = rows.xp, among.shape[0]
    has_tree = distance.term.traits.box_term is not None and not isinstance(rows, SparseRows)
    if not has_tree or n < 4 * _STRIDE * _FREQUENT:
        return among
    # At random, since a stride would miss rows that repeat with a period.
    sample = xp.take(among, xp.astype(Random(0).uniform(rows, n // _STRIDE) * n, xp.int64))
    hashes = _hashes(rows, sample)
    order = xp.argsort(hashes, stable=False)
    rising = xp.take(hashes, order)
    places = xp.nonzero(rising[: 1 - _FREQUENT] == rising[_FREQUENT - 1 :])[0]
    if places.shape[0] == 0:
        return among
    frequent, hashes = xp.take(rising, places), _hashes(rows, among)
    groups = xp.clip(xp.searchsorted(frequent, hashes), max=places.shape[0] - 1)
    matches = xp.take(frequent, groups) == hashes
    matched, groups = rows.take(among[matches]), groups[matches]
    originals = xp.take(sample, xp.take(order, xp.take(places, groups)))
    is_equal = xp.all(matched.X == rows.take(originals).X, axis=1)
    # Rows that only share a hash go in a group of their own, and are all kept.
    is_kept = ~matches
    is_kept[matches] = ~is_equal | _is_early(matched, xp.where(is_equal, groups, -1), k, enough)
    return among[is_kept]


def _hashes(rows: Rows, indices: Array) -> Array:
    xp, direction = rows.xp, Random(0).uniform(rows, rows.d)
    blocks = row_blocks(rows.X, indices.shape[0], rows.d)
    return xp.concat([xp.vecdot(rows.values_at(indices[block]), direction) for block in blocks])


def _is_early(rows: Rows, groups: Array, k: int, enough: int) -> Array:
    """Whether the earlier rows of each row's group are fewer than `k`, or weigh under `enough`."""
    xp, order = rows.xp, rows.xp.argsort(groups, stable=True)
    firsts = xp.searchsorted(xp.take(groups, order), xp.take(groups, order))
    is_early = rows.arange(rows.n) - firsts < (max(k, enough) if rows.weights is None else k)
    if rows.weights is not None and enough:
        # In integers, and rounded down, since a running sum of floats would lose light rows.
        shares = xp.astype(
            xp.clip(xp.take(rows.weights, order) / enough, max=1.0) * 2**30, xp.int64
        )
        before = xp.cumulative_sum(shares) - shares
        is_early |= before - xp.take(before, firsts) <= 2**30
    return xp.take(is_early, xp.argsort(order, stable=False))
