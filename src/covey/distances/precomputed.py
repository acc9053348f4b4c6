"""The `Space` of distances that are given: a matrix, or a graph whose missing pairs are far."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from covey.data import Rows
from covey.distances.equal_rows import EqualRows
from covey.distances.metric import PRECOMPUTED, Metric
from covey.distances.space import ALL, Selection, Space, sum_blocks
from covey.distances.validation import rounding_error
from covey.ops import Array, portable
from covey.ops.arrays import row_blocks
from covey.ops.contracts import Searches, SearchIndex
from covey.ops.dispatch import backend_for_distances


@dataclass(frozen=True, eq=False)
class Precomputed(Space):
    """Each of `rows` holds its distances. A graph can be searched, but has no blocks or sums."""

    metric: Metric = PRECOMPUTED
    # The targets' columns, unless the targets are the rows. They are never copied out.
    columns: Array | None = None
    is_symmetric: bool = False  # exactly, so that a row may be read in place of a column

    @property
    def graph(self) -> sparse.coo_array | None:
        return self.rows.X.tocoo() if sparse.issparse(self.rows.X) else None

    @property
    def n_targets(self) -> int:
        return self.rows.d if self.columns is None else self.columns.shape[0]

    @property
    def n_coordinates(self) -> int:
        return 0

    @property
    def is_one_set(self) -> bool:
        return self.columns is None

    def check_zero_diagonal(self) -> None:
        xp, diagonal = self.rows.xp, self.rows.xp.linalg.diagonal(self.rows.X)
        if float(xp.max(diagonal)) > rounding_error(self.rows):
            row = int(xp.argmax(diagonal))
            raise ValueError(f"A precomputed matrix needs a zero diagonal. See row {row}.")

    def subset(self, indices: Array) -> Self:
        rows = self.rows.take(indices)
        X = rows.X[:, indices] if sparse.issparse(rows.X) else rows.xp.take(rows.X, indices, axis=1)
        return replace(self, rows=replace(rows, X=X), _cache={})

    def queries(self, indices: Array) -> Self:
        return replace(self, rows=self.rows.take(indices), columns=self._columns(ALL), _cache={})

    def to(self, indices: Array) -> Self:
        return replace(self, columns=self._columns(indices))

    def block(self, sources: Selection = ALL, targets: Selection = ALL, dtype: Any = None) -> Array:
        X, xp = self.rows.X, self.rows.xp
        if self.is_one_set and isinstance(targets, slice) and isinstance(sources, slice):
            found = X[sources, targets]
        elif self.is_one_set and self.is_symmetric and sources is ALL:
            found = xp.take(X, targets, axis=0).T  # rows are read faster than columns
        elif isinstance(sources, slice):
            found = xp.take(X[sources, :], self._columns(targets), axis=1)
        else:
            found = X[sources[:, None], self._columns(targets)[None, :]]
        return xp.astype(found, dtype or xp.float64, copy=False)

    def stored(self) -> Space:
        return self

    def sums_by_group(self, members: Array, starts: Array) -> Iterator[tuple[Array, Array]]:
        X, size = self.rows.X, members.shape[0]
        column_sums = backend_for_distances(X).column_sums
        if size == self.n:
            for block in sum_blocks(size, starts.shape[0] - 1):
                yield self.rows.arange(size)[block], column_sums(X[block, :], members, starts)
            return
        for block in row_blocks(X, size, size):
            found = self.block(members[block], members)
            yield members[block], column_sums(found, self.rows.arange(size), starts)

    def coordinates_of(self, data: Rows, indices: Array) -> None:
        return None

    def are_duplicates(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.empty(0, np.int64)  # rows at a distance of 0 may differ in their other distances

    def nearest_distinct(self, equal: EqualRows, k: int) -> tuple[Array, Array]:
        if (graph := self.graph) is not None:
            return Precomputed(replace(self.rows, X=_between_sets(graph, equal))).nearest(k)
        xp, firsts = self.rows.xp, self.rows.to_device(equal.firsts)
        rdists, found = self.to(firsts).nearest(k)
        return xp.take(rdists, firsts, axis=0), xp.take(found, firsts, axis=0)

    def nearest_other_cluster(
        self, k: int, groups: Array, floors: Array, spreads: Array, limits: Array
    ) -> tuple[Array, Array]:
        index = portable.build_index(self.rows.X, self.distance, self.rows.value_range)
        return portable.nearest_other_cluster(
            index, self.distance, k, groups, floors, spreads, limits
        )

    def _columns(self, targets: Selection) -> Array:
        columns = self.rows.arange(self.rows.d) if self.columns is None else self.columns
        is_slice = isinstance(targets, slice)
        return columns[targets] if is_slice else self.rows.xp.take(columns, targets)

    @cached_property
    def _ops(self) -> Searches:
        return backend_for_distances(self.rows.X)

    def _index(self) -> SearchIndex:
        return self._build_index()  # it is only the matrix, so there is nothing to keep

    def _build_index(self) -> SearchIndex:
        return self._ops.build_index(self.rows.X, self.distance, self.rows.value_range)

    def _target_index(self, among: Array | None) -> SearchIndex:
        if self.columns is not None and bool(
            self.rows.xp.any(self.columns[1:] <= self.columns[:-1])
        ):
            raise ValueError("To be searched, the targets' indices must rise.")
        return super()._target_index(self.columns if among is None else self._columns(among))

    def _by_number(self, weights: Array | None) -> Array | None:
        if self.columns is None or weights is None:
            return weights
        # A column that is no target gets some weight too, which no search reads.
        places = self.rows.xp.searchsorted(self.columns, self.rows.arange(self.rows.d))
        return self.rows.xp.take(weights, places % self.n_targets)

    def _renumbered(self, found: Array) -> Array:
        if self.columns is None:
            return found
        return self.rows.xp.where(found < 0, -1, self.rows.xp.searchsorted(self.columns, found))


def _between_sets(graph: sparse.coo_array, equal: EqualRows) -> sparse.csr_array:
    """The least stored distance from each set to each other."""
    m, order = len(equal.firsts), np.argsort(graph.data, kind="stable")
    places = equal.sets[graph.row[order]] * m + equal.sets[graph.col[order]]
    places, least = np.unique(places, return_index=True)
    return sparse.csr_array((graph.data[order[least]], divmod(places, m)), (m, m))
