"""Rows under a metric: all that a method needs in order to measure and search."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from covey.config import get_config
from covey.data import Rows
from covey.distances.equal_rows import EqualRows
from covey.distances.metric import Metric
from covey.ops import Array, Distance, to_host
from covey.ops.arrays import row_blocks
from covey.ops.contracts import Searches, SearchIndex
from covey.ops.core_distances import CoreNeighbors, on_grid

type Selection = slice | Array
ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Space(ABC):
    """The distances from `n` rows to `n_targets` targets, which at first are the same rows.

    Its two forms are `Coordinates` and `Precomputed`. Blocks and sums are of distances. Searches
    take and give rdists, as in `covey.ops.contracts.searches`, which has their exact rules. Their
    `among` are the rising numbers of the only targets to consider.
    """

    rows: Rows  # after the metric's transform
    metric: Metric
    _cache: dict[str, SearchIndex] = field(default_factory=dict, kw_only=True)

    @property
    def n(self) -> int:
        return self.rows.n

    @property
    def weights(self) -> Array | None:
        return self.rows.weights

    @property
    def distance(self) -> Distance:
        return self.metric.distance

    @property
    def graph(self) -> sparse.coo_array | None:
        """The known distances, if all the other pairs are infinitely far apart."""
        return None

    @property
    @abstractmethod
    def n_targets(self) -> int: ...

    @property
    @abstractmethod
    def n_coordinates(self) -> int:
        """How many numbers are read to measure one pair. 0 if it is only looked up."""

    @property
    @abstractmethod
    def is_one_set(self) -> bool:
        """Whether the targets are the rows themselves."""

    @abstractmethod
    def subset(self, indices: Array) -> Self:
        """Of one set, the distances between some of its rows."""

    @abstractmethod
    def queries(self, indices: Array) -> Self:
        """The distances from some of the rows to all the targets."""

    @abstractmethod
    def to(self, indices: Array) -> Self:
        """The distances to some targets, numbered from 0. For a search, `indices` must rise."""

    @abstractmethod
    def block(self, sources: Selection = ALL, targets: Selection = ALL, dtype: Any = None) -> Array:
        """A matrix of distances, float64 by default. It may be a view of the user's input."""

    @abstractmethod
    def stored(self) -> "Space":
        """The same space with every distance computed once and kept, in quadratic memory."""

    @abstractmethod
    def sums_by_group(self, members: Array, starts: Array) -> Iterator[tuple[Array, Array]]:
        """Each member's sum of distances to each group ``members[starts[g]:starts[g + 1]]``.

        They come in blocks within the memory budget, each as the rows' numbers and their sums.
        """

    @abstractmethod
    def coordinates_of(self, data: Rows, indices: Array) -> Array | None:
        """Some of the untransformed rows `data` for a model to keep, if those are coordinates."""

    @abstractmethod
    def are_duplicates(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """The positions of the pairs of rows that are known to be interchangeable."""

    @abstractmethod
    def nearest_distinct(self, equal: EqualRows, k: int) -> tuple[Array, Array]:
        """`nearest`, from and to the sets of equal rows."""

    def check_zero_diagonal(self) -> None:  # noqa: B027
        """Refuse a row that is not at 0 from itself, which coordinates always are."""

    def with_weights(self, weights: Array | None) -> Self:
        return replace(self, rows=replace(self.rows, weights=weights))

    def host_weights(self) -> np.ndarray:
        return np.ones(self.n) if self.weights is None else np.array(to_host(self.weights))

    def drop_zero_weights(self) -> tuple[Self, Array]:
        """The subset of positive weight, and its rows' numbers."""
        rows = self.rows
        kept = rows.arange(self.n) if rows.weights is None else rows.xp.nonzero(rows.weights)[0]
        return self if kept.shape[0] == self.n else self.subset(kept), kept

    def radius_counts(
        self, limit: float, weights: Array | None = None, enough: float = math.inf
    ) -> Array:
        """The weight of the targets within `limit` of each row, counted up to `enough`."""
        found = self._query_index(), self._target_index(None)
        return self._ops.radius_counts(*found, limit, self._by_number(weights), enough)

    def components(self, limit: float, among: Array | None = None) -> Array:
        """Of one set, the position in `among` of the first row of each one's component."""
        return self._ops.radius_components(self._target_index(among), limit)

    def nearest(
        self, k: int, limit: float = math.inf, among: Array | None = None
    ) -> tuple[Array, Array]:
        """The rdists and numbers of each row's `k` nearest targets, or else infinity and -1."""
        targets = self._target_index(self._needed(among, k))
        rdists, found = self._ops.nearest(self._query_index(), targets, k, limit)
        return rdists, self._renumbered(found)

    def nearest_target(self, limit: float = math.inf, among: Array | None = None) -> Array:
        """Each row's nearest target within `limit`, or -1. Coordinates, if any, settle a tie."""
        return self.nearest(1, limit, among)[1][:, 0]

    def core_neighbors(self, k: int, enough: int, weights: Array | None = None) -> CoreNeighbors:
        """`nearest`, and the core rdist, within which a row has `enough` weight of targets."""
        targets = self._target_index(self._needed(None, k, enough, weights))
        weights = None if weights is None else self._by_number(on_grid(weights, enough))
        found = self._ops.core_neighbors(self._query_index(), targets, k, enough, weights)
        return found._replace(rows=self._renumbered(found.rows))

    @abstractmethod
    def nearest_other_cluster(
        self, k: int, groups: Array, floors: Array, spreads: Array, limits: Array
    ) -> tuple[Array, Array]:
        """Of one set, as in `covey.ops.contracts.trees`."""

    def nearest_center(self) -> tuple[Array, Array]:
        """The int32 number of each row's nearest target, the lowest in a tie, and its distance."""
        xp, parts = self.rows.xp, []
        for sources in row_blocks(self.rows.X, self.n, self.n_targets):
            found = self.block(sources)
            least = xp.argmin(found, axis=1, keepdims=True)
            parts.append((xp.astype(least, xp.int32), xp.take_along_axis(found, least, axis=1)))
        labels, distances = (xp.concat(part)[:, 0] for part in zip(*parts, strict=True))
        return labels, distances

    def drop_index(self) -> None:
        """Free the search index, which the next search would build again."""
        self._cache.clear()

    @property
    @abstractmethod
    def _ops(self) -> Searches: ...

    @abstractmethod
    def _build_index(self) -> SearchIndex: ...

    def _index(self) -> SearchIndex:
        if "index" not in self._cache:
            self._cache["index"] = self._build_index()
        return self._cache["index"]

    def _query_index(self) -> SearchIndex:
        index = self._index()
        return index if self.is_one_set else self._ops.index_queries(self.rows.X, index)

    def _target_index(self, among: Array | None) -> SearchIndex:
        return self._index() if among is None else self._ops.subset(self._index(), among)

    def _needed(
        self, among: Array | None, k: int, enough: int = 0, weights: Array | None = None
    ) -> Array | None:
        """`among`, less any targets that cannot be in a list of `k`, or of `enough` weight."""
        return among

    def _by_number(self, weights: Array | None) -> Array | None:
        """The targets' weights as the index numbers them."""
        return weights

    def _renumbered(self, found: Array) -> Array:
        """The inverse of `_by_number`, for targets that a search found."""
        return found


def sum_blocks(n: int, groups: int) -> list[slice]:
    """Blocks of rows whose sums by group fit the memory budget."""
    numbers = get_config().memory_budget // 8
    # A whole set against itself holds two sums per group for each row, and 128 numbers more.
    # Otherwise the sums of one block are still held while the next are made.
    size = n if n * (2 * groups + 128) <= numbers else max(1, numbers // (4 * groups))
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]
