"""The `Space` of rows that are points. Sparse ones offer only searches and group sums."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from covey.data import Rows
from covey.distances.duplicates import first_duplicates
from covey.distances.equal_rows import EqualRows
from covey.distances.precomputed import Precomputed
from covey.distances.space import ALL, Selection, Space, sum_blocks
from covey.ops import Array, Term, ValueRange, to_host
from covey.ops.contracts import Searches, SearchIndex


@dataclass(frozen=True, eq=False)
class Coordinates(Space):
    others: Rows | None = None  # the transformed targets, unless they are the rows

    @property
    def targets(self) -> Rows:
        return self.others or self.rows

    @property
    def n_targets(self) -> int:
        return self.targets.n

    @property
    def n_coordinates(self) -> int:
        return self.rows.d

    @property
    def is_one_set(self) -> bool:
        return self.others is None

    def subset(self, indices: Array) -> Self:
        return replace(self, rows=self.rows.take(indices), _cache={})

    def queries(self, indices: Array) -> Self:
        return replace(self, rows=self.rows.take(indices), others=self.targets)

    def to(self, indices: Array) -> Self:
        return replace(self, others=self.targets.take(indices), _cache={})

    def block(self, sources: Selection = ALL, targets: Selection = ALL, dtype: Any = None) -> Array:
        X, Y = _selected(self.rows, sources), _selected(self.targets, targets)
        return self.rows.ops.pairwise(X, Y, self.distance, dtype or self.rows.xp.float64)

    def stored(self) -> Space:
        return Precomputed(
            replace(self.rows, X=self.block()), is_symmetric=self.distance.term.traits.symmetric
        )

    def sums_by_group(self, members: Array, starts: Array) -> Iterator[tuple[Array, Array]]:
        X, blocks = self.rows.take(members).X, sum_blocks(members.shape[0], starts.shape[0] - 1)
        for block in blocks:
            # With one array on both sides, each pair is measured once.
            own = X if len(blocks) == 1 else X[block, :]
            yield members[block], self.rows.ops.distance_sums(own, X, starts, self.distance)

    def coordinates_of(self, data: Rows, indices: Array) -> Array:
        return data.take(indices).X

    def are_duplicates(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        pairs = np.flatnonzero(one != other)
        for column in to_host(self.rows.X).T if len(pairs) else ():
            pairs = pairs[column[one[pairs]] == column[other[pairs]]]
        return pairs

    def nearest_distinct(self, equal: EqualRows, k: int) -> tuple[Array, Array]:
        return self.subset(self.rows.to_device(equal.firsts)).nearest(k)

    def nearest_target(self, limit: float = math.inf, among: Array | None = None) -> Array:
        """Of equally near targets, the first by coordinates wins, whatever the rows' order."""
        xp, ops, index = self.rows.xp, self._ops, self._index()
        among = self._needed(among, 1)
        rdists, found = ops.nearest(self._query_index(), self._target_index(among), 2, limit)
        nearest = xp.asarray(found[:, 0], copy=True)
        tied = (found[:, 1] >= 0) & (rdists[:, 0] == rdists[:, 1])
        if not bool(xp.any(tied)):
            return nearest
        # Ties are few, so only the targets near them are sorted and searched again.
        doubtful = self.queries(xp.nonzero(tied)[0])._query_index()
        reach = float(xp.max(xp.where(tied, rdists[:, 0], 0.0)))
        is_near = ops.radius_counts(index, doubtful, reach, enough=1) > 0
        rivals = xp.nonzero(is_near)[0] if among is None else among[xp.take(is_near, among)]
        rivals = xp.take(rivals, self.targets.take(rivals).coordinate_order())
        ordered = ops.index_queries(self.targets.take(rivals).X, index)
        nearest[tied] = xp.take(rivals, ops.nearest(doubtful, ordered, 1, reach)[1][:, 0])
        return nearest

    def nearest_other_cluster(
        self, k: int, groups: Array, floors: Array, spreads: Array, limits: Array
    ) -> tuple[Array, Array]:
        search = self.rows.dense_ops.nearest_other_cluster
        return search(self._index(), self.distance, k, groups, floors, spreads, limits)

    def nearest_center(self) -> tuple[Array, Array]:
        if self.distance.term != Term.SQUARED:
            return super().nearest_center()
        # `block` may round differently from the arithmetic that decides.
        rows, centers = self.rows, self.rows.xp.astype(self.targets.X, self.rows.xp.float64)
        labels = rows.ops.nearest_center(rows.X, centers, self._value_range)
        return labels, self.distance.from_rdists(rows.ops.paired_squares(rows.X, centers, labels))

    @property
    def _ops(self) -> Searches:
        return self.rows.ops

    @property
    def _value_range(self) -> ValueRange:
        return self.rows.value_range.including(self.targets.value_range)

    def _build_index(self) -> SearchIndex:
        return self._ops.build_index(self.targets.X, self.distance, self._value_range)

    def _needed(
        self, among: Array | None, k: int, enough: int = 0, weights: Array | None = None
    ) -> Array | None:
        targets = replace(self.targets, weights=weights)
        candidates = targets.arange(targets.n) if among is None else among
        kept = first_duplicates(targets, self.distance, candidates, k, enough)
        return among if kept is candidates else kept


def _selected(rows: Rows, selection: Selection) -> Array:
    if selection is ALL:
        return rows.X
    return rows.X[selection, :] if isinstance(selection, slice) else rows.take(selection).X
