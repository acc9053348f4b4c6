"""The rows of a Dask array regrouped into cells, and the work on one cell or a pair of them.

In few dimensions the cells are boxes of space, and a cell is compared only with the rows of
other cells that lie near it (its halo).
In many dimensions boxes would all touch, so the cells are simply the chunks.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from covey.data import Rows
from covey.distances.coordinates import Coordinates
from covey.distances.metric import Metric
from covey.labels import labels_at
from covey.ops import Array, Term, ValueRange, namespace, to_host
from covey.ops.contracts import SearchIndex


class Cell(NamedTuple):
    rows: Rows
    ids: Array  # each row's number in the whole array
    labels: Array  # -1 where there is none yet

    def where(self, chosen: Array) -> "Cell | None":
        places = self.rows.xp.nonzero(chosen)[0]
        if places.shape[0] == 0:
            return None
        return Cell(self.rows.take(places), self.ids[chosen], self.labels[chosen])


class Reach(NamedTuple):
    """The neighborhood that is searched."""

    metric: Metric
    limit: float
    value_range: ValueRange

    @property
    def width(self) -> float:
        """No neighbors differ by more than this in any one column."""
        term = self.metric.distance.term
        if term.traits.box_term in (Term.ABSOLUTE, Term.MAXIMUM, Term.SQUARED):
            return (math.sqrt(self.limit) if term == Term.SQUARED else self.limit) * (1 + 1e-9)
        return math.inf

    def build_index(self, cell: Cell) -> SearchIndex:
        return cell.rows.ops.build_index(cell.rows.X, self.metric.distance, self.value_range)


def as_cell(block: Rows) -> Cell:
    ids = block.arange(block.n) + block.first
    return Cell(block, ids, block.xp.full_like(ids, -1))


def joined(*cells: Cell | None) -> Cell | None:
    found = [cell for cell in cells if cell is not None]
    if len(found) < 2:
        return found[0] if found else None
    rows, concat = found[0].rows, found[0].rows.xp.concat
    weights = None if rows.weights is None else concat([cell.rows.weights for cell in found])
    rows = replace(rows, X=concat([cell.rows.X for cell in found]), weights=weights)
    return Cell(rows, concat([c.ids for c in found]), concat([c.labels for c in found]))


def split_space(sample: np.ndarray, count: int) -> Any:
    """A k-d tree of up to `count` leaves: nested (column, threshold, left, right), or None."""
    if count == 1 or len(sample) < 2:
        return None
    column, share = int(sample.var(axis=0).argmax()), count // 2
    threshold = float(np.quantile(sample[:, column], share / count))
    left = sample[:, column] <= threshold
    return (
        column,
        threshold,
        split_space(sample[left], share),
        split_space(sample[~left], count - share),
    )


def scatter(cell: Cell | None, tree: Any) -> list[Cell | None]:
    """The parts of a cell in each leaf of a `split_space`."""
    if tree is None:
        return [cell]
    column, threshold, *children = tree
    halves: list[Cell | None] = [None, None]
    if cell is not None:
        left = cell.rows.X[:, column] <= threshold
        halves = [cell.where(left), cell.where(~left)]
    return [part for pair in zip(halves, children, strict=True) for part in scatter(*pair)]


def box_of(cell: Cell | None) -> np.ndarray | None:
    if cell is None:
        return None
    xp, X = cell.rows.xp, cell.rows.X
    return to_host(xp.stack([xp.min(X, axis=0), xp.max(X, axis=0)])).astype(float)


def halo(cell: Cell | None, box: np.ndarray, reach: Reach) -> Cell | None:
    """The rows of a cell that may have a neighbor in `box`."""
    if cell is None:
        return None
    X, bounds = cell.rows.X, cell.rows.to_device(box)
    near = (bounds[0, :] - X <= reach.width) & (X - bounds[1, :] <= reach.width)
    return cell.where(cell.rows.xp.all(near, axis=1))


def count_in(
    counts: Array | None, cell: Cell, other: Cell | None, reach: Reach, enough: int
) -> Array:
    """`counts` with each row's neighbors in `other` added."""
    xp, ops = cell.rows.xp, cell.rows.ops
    counts = xp.zeros_like(cell.ids, dtype=xp.float64) if counts is None else counts
    box = box_of(other)
    own = cell._replace(labels=cell.rows.arange(cell.rows.n)).where(counts < enough)
    if other is None or box is None or (own := halo(own, box, reach)) is None:
        return counts
    targets = reach.build_index(other)
    queries = targets if other is cell else ops.index_queries(own.rows.X, targets)
    counts = xp.asarray(counts, copy=True)
    counts[own.labels] += ops.radius_counts(
        queries, targets, reach.limit, other.rows.weights, enough
    )
    return counts


def core_rows(rows: Rows, counts: Array, enough: int) -> Array:
    """A row of no weight is as good as removed, and so is never a core."""
    return counts >= enough if rows.weights is None else (counts >= enough) & (rows.weights > 0)


def label_cores(cell: Cell, counts: Array, reach: Reach, enough: int) -> Cell:
    """The cell with each core row labeled by the least id in its component within the cell."""
    rows, is_core = cell.rows, core_rows(cell.rows, counts, enough)
    labels = rows.xp.full_like(cell.ids, -1)
    if (cores := cell.where(is_core)) is not None:
        labels[is_core] = cores.ids[
            rows.ops.radius_components(reach.build_index(cores), reach.limit)
        ]
    return cell._replace(labels=labels)


def labeled(cell: Cell | None, wanted: bool = True) -> Cell | None:
    return None if cell is None else cell.where((cell.labels >= 0) == wanted)


def links(*cells: Cell | None, reach: Reach) -> np.ndarray:
    """The distinct pairs of labels that are in one component of some cells' labeled rows."""
    cores = joined(*map(labeled, cells))
    if cores is None:
        return np.empty((0, 2), np.int64)
    firsts = cores.rows.ops.radius_components(reach.build_index(cores), reach.limit)
    pairs = to_host(namespace(firsts).stack([cores.labels, cores.labels[firsts]], axis=1))
    return np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0)


def nearest_labels(queries: Cell, cores: Cell | None, reach: Reach) -> Array:
    if cores is None:
        return queries.labels
    space = Coordinates(queries.rows, reach.metric, cores.rows)
    return labels_at(cores.labels, space.nearest_target(reach.limit))


def nearest_cores(queries: Cell | None, *cells: Cell | None, reach: Reach) -> Cell | None:
    """Those of some cells' labeled rows that are the nearest for one of the queries."""
    cores = joined(*map(labeled, cells))
    if queries is None or cores is None:
        return None
    places = nearest_labels(queries, cores._replace(labels=cores.rows.arange(cores.rows.n)), reach)
    chosen = cores.rows.xp.zeros_like(cores.ids, dtype=cores.rows.xp.bool)
    chosen[places[places >= 0]] = True
    return cores.where(chosen)
