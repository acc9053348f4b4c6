"""The nearest of some rows, with ties settled so that the order of the rows cannot matter."""

from covey.data import Rows
from covey.distances.duplicates import first_duplicates
from covey.distances.metric import Metric
from covey.ops import Array
from covey.ops.contracts import SearchIndex


def label_by_nearest(
    queries: Rows, rows: Rows, points: SearchIndex, labels: Array, metric: Metric, limit: float
) -> Array:
    """The label of each query's nearest labeled row with an rdist up to `limit`, or else -1.

    `points` is the arrangement of `rows`, and `labels` is -1 for the rows to leave out. Of equally
    near rows, the first in the order of their coordinates wins.
    """
    xp, ops = queries.xp, queries.ops
    labeled = first_duplicates(rows, metric.distance, xp.nonzero(labels >= 0)[0], 1)
    targets = ops.subset(points, labeled)
    rdists, found = ops.nearest(ops.index_queries(queries.X, points), targets, 2, limit)
    nearest = found[:, 0]
    result = xp.where(nearest >= 0, xp.take(labels, xp.clip(nearest, min=0)), -1)
    tied = (found[:, 1] >= 0) & (rdists[:, 0] == rdists[:, 1])
    # Given distances come with no coordinates, so there the lowest index stands.
    if metric.is_precomputed or not bool(xp.any(tied)):
        return result

    # Ties are few, so only the rows near them are sorted and searched again.
    doubtful = ops.index_queries(queries.take(xp.nonzero(tied)[0]).X, points)
    reach = float(xp.max(xp.where(tied, rdists[:, 0], 0.0)))
    near = ops.radius_counts(points, doubtful, reach, enough=1) > 0
    rivals = labeled[xp.take(near, labeled)]
    rivals = xp.take(rivals, rows.take(rivals).coordinate_order())
    winners = ops.nearest(doubtful, ops.index_queries(rows.take(rivals).X, points), 1, reach)[1]
    result[tied] = xp.take(labels, xp.take(rivals, winners[:, 0]))
    return result
