"""The sparse table of the centers that are within reach of each row."""

import numpy as np
from scipy import sparse

from covey.data import Rows
from covey.ops import SQUARED_EUCLIDEAN, Array, to_host
from covey.ops.arrays import row_blocks
from covey.partition.kmeans.center_model import value_range_with


def membership(rows: Rows, centers: Array, labels: Array, limit: float) -> sparse.csr_array:
    """Which centers are within the squared distance `limit` of each row, or else its label."""
    ops, xp = rows.ops, rows.xp
    targets = ops.build_index(centers, SQUARED_EUCLIDEAN, value_range_with(rows, centers))
    blocks = list(row_blocks(rows.X, rows.n, 8))
    counts = [
        ops.radius_counts(ops.index_queries(rows.X[block, :], targets), targets, limit)
        for block in blocks
    ]
    sizes = np.maximum(to_host(xp.concat(counts)), 1).astype(np.int64)
    rows.check_room(int(sizes.sum()), xp.float64, "The canopies overlap too much: lower t1")
    starts = np.concatenate([[0], np.cumsum(sizes)])
    columns = np.empty(starts[-1], np.int32)
    columns[starts[:-1]] = to_host(labels)
    # Most rows are in one canopy alone, which is that of their label.
    shared = np.flatnonzero(sizes > 1)
    for block in row_blocks(rows.X, len(shared), int(sizes.max()) // 4):
        members = shared[block]
        queries = ops.index_queries(rows.take(rows.to_device(members)).X, targets)
        found = to_host(ops.nearest(queries, targets, int(sizes[members].max()), limit)[1])
        row, rank = np.nonzero(found >= 0)
        columns[starts[members[row]] + rank] = found[row, rank]
    if starts[-1] < 2**31:  # SciPy would widen the columns to the type of the starts
        starts = starts.astype(np.int32)
    shape = rows.n, centers.shape[0]
    table = sparse.csr_array((np.ones(len(columns), bool), columns, starts), shape=shape)
    table.sort_indices()
    return table
