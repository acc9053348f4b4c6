"""The search primitives for a sparse graph of given distances, where a missing pair is far."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from covey.ops.distance import Distance
from covey.ops.exact_sums import Extent


class Points(NamedTuple):
    edges: sparse.coo_array
    chosen: np.ndarray  # whether each column is a target


def arrange(X: sparse.csr_array, distance: Distance, extent: Extent) -> Points:
    return Points(X.tocoo(), np.ones(X.shape[1], dtype=bool))


def arrange_beside(X: sparse.csr_array, points: Points) -> Points:
    return Points(X.tocoo(), np.ones_like(points.chosen))


def subset(points: Points, rows: np.ndarray) -> Points:
    chosen = np.zeros_like(points.chosen)
    chosen[rows] = True
    return Points(points.edges, chosen)


def radius_counts(
    queries: Points,
    targets: Points,
    limit: float,
    weights: np.ndarray | None = None,
    enough: float = math.inf,
) -> np.ndarray:
    rows, columns, _ = _edges(queries, targets, limit)
    weights = None if weights is None else weights[columns]
    counts = np.bincount(rows, weights, minlength=queries.edges.shape[0])
    return np.minimum(counts.astype(np.float64), enough)


def radius_components(points: Points, limit: float) -> np.ndarray:
    rows, columns, _ = _edges(points, points, limit)
    links = sparse.csr_array((np.ones(rows.size, dtype=bool), (rows, columns)), points.edges.shape)
    labels = connected_components(links[points.chosen][:, points.chosen], directed=False)[1]
    return np.unique(labels, return_index=True)[1][labels]


def nearest(
    queries: Points, targets: Points, k: int, limit: float = math.inf
) -> tuple[np.ndarray, np.ndarray]:
    rows, columns, keys = _edges(queries, targets, limit)
    by_row = np.argsort(rows, kind="stable")
    degrees = np.bincount(rows, minlength=queries.edges.shape[0])
    starts = np.cumsum(degrees) - degrees
    best = np.full((len(degrees), k), np.inf)
    found = np.full(best.shape, -1, dtype=np.int64)
    # Rows with equally many edges make a table, and many short sorts are quicker than a long one.
    for degree in np.unique(degrees[degrees > 0]):
        alike = np.flatnonzero(degrees == degree)
        edges = by_row[starts[alike, None] + np.arange(degree)]
        edges = np.take_along_axis(edges, np.lexsort((columns[edges], keys[edges]))[:, :k], axis=1)
        best[alike, :degree], found[alike, :degree] = keys[edges], columns[edges]
    return best, found


def _edges(queries: Points, targets: Points, limit: float) -> tuple[np.ndarray, ...]:
    rows, columns, keys = queries.edges.row, queries.edges.col, queries.edges.data
    if queries.edges is targets.edges:
        # A row is its own neighbour whether or not the graph says so.
        own, others = np.arange(queries.edges.shape[0]), rows != columns
        rows, columns = np.r_[own, rows[others]], np.r_[own, columns[others]]
        keys = np.r_[np.zeros(own.size), keys[others]]
    kept = (keys <= limit) & targets.chosen[columns]
    return rows[kept], columns[kept], keys[kept]
