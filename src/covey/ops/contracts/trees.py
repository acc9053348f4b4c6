"""The searches under hierarchical clustering: from a cluster to the nearest other clusters."""

from typing import Protocol

from covey.ops.arrays import Array
from covey.ops.contracts.searches import SearchIndex
from covey.ops.distance import Distance


class Trees(Protocol):
    def nearest_other_cluster(
        self,
        points: SearchIndex,
        distance: Distance,
        k: int,
        groups: Array,
        floors: Array,
        spreads: Array,
        limits: Array,
    ) -> tuple[Array, Array]:
        """The costs and int64 numbers of each row's `k` cheapest rows in other groups.

        `points` is a whole index of n rows for `distance`, and the other arrays go by row.
        `groups` are int64 below n, and `spreads` are positive. Rows i and j cost
        ``max(rdist / (spreads[i] + spreads[j]), floors[i], floors[j])``, which is Ward's criterion
        or a mutual reachability. Only finite costs up to ``limits[i]`` count for row i.

        Lists are cheapest first, and places that stay empty hold infinity and -1. A list is only
        certain up to the least `k`th cost of any row in its group: beyond that, it may lack rows.
        """

    def group_distances(
        self, X: Array, starts: Array, shares: Array | None, distance: Distance
    ) -> Array:
        """A matrix with the distances between groups of rows below its diagonal.

        Group g is ``X[starts[g]:starts[g + 1]]``, which is not empty; `starts` is int64. Two groups
        are at the sum of their rows' `pairwise` distances, each times both rows' `shares`, or
        without `shares` at the greatest. The rest of the matrix is undefined. May wait for the
        device once.
        """

    def nearest_groups(
        self, X: Array, starts: Array, shares: Array | None, distance: Distance, k: int
    ) -> tuple[Array, Array]:
        """The `group_distances` and int64 numbers of each group's `k` nearest other groups.

        They are nearest first, and there must be that many. May wait for the device once.
        """
