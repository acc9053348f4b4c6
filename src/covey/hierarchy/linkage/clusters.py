"""The clusters of an agglomeration, on the host, and the linkage between two of them."""

import math
from typing import Any, NamedTuple

import numpy as np

from covey.ops import Distance, Finish, Term
from covey.ops.cpu.runtime.jit import aligned, inline, kernel, routine
from covey.ops.cpu.simd.terms import fill_terms
from covey.ops.cpu.simd.tiles import ALL_LANES, exact_square
from covey.ops.cpu.simd.vector import LANES

METHODS = ("single", "complete", "average", "weighted", "ward", "centroid")
# From WARD on, a cluster is known by its mean, and a linkage is the square of its height.
SINGLE, COMPLETE, AVERAGE, WEIGHTED, WARD, CENTROID = range(6)
END = -1

_SQUARED, _PRECOMPUTED = int(Term.SQUARED), int(Term.PRECOMPUTED)
_NONE, _ARC = int(Finish.NONE), int(Finish.ARC)
_ORIGIN_SAMPLE, _MOST_LOST = 64, 2.0**-26


class Clusters(NamedTuple):
    """A cluster goes by the number of its first row, and its rows are a linked list."""

    method: int
    X: np.ndarray  # the rows, or the clusters' means
    weights: np.ndarray  # by row
    masses: np.ndarray  # by cluster: the sum of its weights, or 0 once it has joined another
    following: np.ndarray  # by row: the next in its cluster, or END
    last: np.ndarray  # by cluster
    term: int
    p: float
    finish: int
    divisor: float
    lanes: np.ndarray
    tiles: np.ndarray  # scratch for two runs of rows, and for the rdists between them
    rdists: np.ndarray

    @classmethod
    def of_rows(
        cls, method: int, X: np.ndarray, weights: np.ndarray, distance: Distance
    ) -> "Clusters":
        """Each row on its own."""
        n, d = X.shape
        if method >= WARD:
            X = X - origin_of(X[:: max(1, n // _ORIGIN_SAMPLE)])
        weights = np.ones(n) if method in (SINGLE, COMPLETE, WEIGHTED) else weights.copy()
        return cls(
            method=method,
            X=np.require(X, float, ("C", "W")),
            weights=weights,
            masses=weights.copy(),
            following=np.full(n, END, np.int32),
            last=np.arange(n, dtype=np.int32),
            term=int(distance.term),
            p=distance.p,
            finish=int(distance.finish),
            divisor=distance.divisor,
            lanes=ALL_LANES,
            tiles=aligned((2, 0 if distance.term in (_SQUARED, _PRECOMPUTED) else d, LANES), float),
            rdists=aligned((LANES, LANES), float),
        )

    def members(self, live: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows of all the `live` clusters in turn, and where each cluster starts among them."""
        rows, starts = np.empty(len(self.X), np.int64), np.zeros(len(live) + 1, np.int64)
        _list_members(self.following, live, rows, starts)
        return rows, starts


def origin_of(X: np.ndarray) -> np.ndarray:
    """A point to measure rows from. Means keep more digits near 0, and round alike in any shift.

    It is the median, but 0 in a column where that is so remote, as a common fill value is, that
    subtracting it would erase other values.
    """
    origin = np.partition(X, len(X) // 2, axis=0)[len(X) // 2].astype(float)
    erased = np.abs(X - origin + origin - X) > _MOST_LOST * np.abs(X)
    return np.where(erased.any(axis=0), 0.0, origin)


@kernel
def _list_members(following: Any, live: Any, rows: Any, starts: Any) -> None:
    count = 0
    for i in range(len(live)):
        row = live[i]
        while row != END:
            rows[count], row = row, following[row]
            count += 1
        starts[i + 1] = count


@inline
def share_of(method: int, mass: float, other_mass: float) -> float:
    """How much a cluster counts for in its union with another."""
    return 0.5 if method == WEIGHTED else mass / (mass + other_mass)


@inline
def blend(method: int, to_a: float, to_b: float, share_of_b: float) -> float:
    """The linkage to the union of a and b, for the methods that are not known by their means."""
    low, high = min(to_a, to_b), max(to_a, to_b)
    if method == SINGLE:
        return low
    if method == COMPLETE or high == math.inf:
        return high
    # In this form, rounding never brings a union closer than its nearer half.
    return low + (high - low) * (share_of_b if to_b > to_a else 1 - share_of_b)


@routine
def join(clusters: Clusters, a: int, b: int) -> None:
    """Make cluster `b` a part of cluster `a`."""
    X, masses, following = clusters.X, clusters.masses, clusters.following
    following[clusters.last[a]], clusters.last[a] = b, clusters.last[b]
    if clusters.method >= WARD:
        heavy, light = (a, b) if masses[a] >= masses[b] else (b, a)
        share = masses[light] / (masses[a] + masses[b])
        for c in range(X.shape[1]):
            X[a, c] = X[heavy, c] + (X[light, c] - X[heavy, c]) * share
    masses[a], masses[b] = masses[a] + masses[b], 0.0
    if clusters.method == WEIGHTED:
        row, masses[a] = a, 1.0
        while row != END:
            clusters.weights[row] /= 2
            row = following[row]


@inline
def linkage_of(clusters: Clusters, a: int, b: int) -> float:
    """The linkage between two clusters, over all their rows."""
    if clusters.method < WARD:
        return _over_members(clusters, a, b)
    square = exact_square(clusters.X, a, clusters.X, b)
    if clusters.method == CENTROID:
        return square
    return square / (0.5 / clusters.masses[a] + 0.5 / clusters.masses[b])


@routine
def _over_members(clusters: Clusters, a: int, b: int) -> float:
    following, weights, rdists = clusters.following, clusters.weights, clusters.rdists
    is_tiled = clusters.tiles.size > 0
    least, most, total = math.inf, 0.0, 0.0
    run = a
    while run != END:
        count, after_run = _next_run(clusters, run, clusters.tiles[0])
        other_run = b
        while other_run != END:
            other_count, after_other_run = _next_run(clusters, other_run, clusters.tiles[1])
            if is_tiled:
                tile, others = clusters.tiles[1], clusters.tiles[0]
                fill_terms(clusters.term, clusters.p, tile, others, clusters.lanes, count, rdists)
            row = run
            for i in range(count):
                other, line = other_run, 0.0
                for j in range(other_count):
                    if is_tiled:
                        rdist = rdists[i, j]
                    elif clusters.term == _PRECOMPUTED:
                        rdist = clusters.X[row, other]
                    else:
                        rdist = exact_square(clusters.X, row, clusters.X, other)
                    distance = rdist if clusters.finish == _NONE else math.sqrt(rdist)
                    if clusters.finish == _ARC:
                        distance = 2 * math.asin(min(distance / 2, 1.0))
                    least, most = min(least, distance), max(most, distance)
                    line += distance * weights[other]
                    other = following[other]
                total += line / clusters.masses[b] * weights[row]
                row = following[row]
            other_run = after_other_run
        run = after_run
    mean = min(max(total / clusters.masses[a], least), most)
    chosen = least if clusters.method == SINGLE else most if clusters.method == COMPLETE else mean
    return chosen / clusters.divisor


@inline
def _next_run(clusters: Clusters, row: Any, tile: Any) -> tuple[int, Any]:
    """Copy up to LANES rows of a list into `tile`. Returns their count and the row after them."""
    count = 0
    while row != END and count < LANES:
        for c in range(len(tile)):
            tile[c, count] = clusters.X[row, c]
        row, count = np.int64(clusters.following[row]), count + 1
    return count, row
