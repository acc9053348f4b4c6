"""The clusters of an agglomeration, on the host, and the linkage between two of them."""

import math
from typing import NamedTuple

import numpy as np

from covey.ops import Distance, Finish, Term
from covey.ops.host import (
    Ints,
    PointTable,
    exact_square,
    fill_rdists,
    inline,
    kernel,
    put_point,
    routine,
)

METHODS = ("single", "complete", "average", "weighted", "ward", "centroid")
# From WARD on, a cluster is represented by its mean, and a linkage is the square of its height.
SINGLE, COMPLETE, AVERAGE, WEIGHTED, WARD, CENTROID = range(6)
END = -1

_SQUARED, _PRECOMPUTED = int(Term.SQUARED), int(Term.PRECOMPUTED)
_NONE, _ARC = int(Finish.NONE), int(Finish.ARC)
_ORIGIN_SAMPLE, _MOST_LOST = 64, 2.0**-26
_RUN = 32  # the rows of a cluster that are compared at once


class Clusters(NamedTuple):
    """A cluster is identified by the number of its first row, and its rows are a linked list."""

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
    run: PointTable  # scratch for a run of rows, with coordinates only if `fill_rdists` needs them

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
            run=PointTable.empty(_RUN, 0 if distance.term in (_SQUARED, _PRECOMPUTED) else d),
        )

    def members(self, live: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows of all the `live` clusters in turn, and where each cluster starts among them."""
        rows, starts = np.empty(len(self.X), np.int64), np.zeros(len(live) + 1, np.int64)
        _list_members(self.following, live, rows, starts)
        return rows, starts


def origin_of(X: np.ndarray) -> np.ndarray:
    """A point to measure rows from. Near it, means keep more digits wherever the data lies.

    It is the median, but 0 in a column where that is so remote, as a common fill value is, that
    subtracting it would erase other values.
    """
    origin = np.partition(X, len(X) // 2, axis=0)[len(X) // 2].astype(float)
    erased = np.abs(X - origin + origin - X) > _MOST_LOST * np.abs(X)
    return np.where(erased.any(axis=0), 0.0, origin)


@kernel
def _list_members(following: Ints, live: Ints, rows: Ints, starts: Ints) -> None:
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
    """The linkage to the union of a and b, for the methods that are not based on means."""
    low, high = min(to_a, to_b), max(to_a, to_b)
    if method == SINGLE:
        return low
    if method == COMPLETE or high == math.inf:
        return high
    # In this form, rounding never brings a union closer than the nearer of its two parts.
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
    X, following, weights, run = clusters.X, clusters.following, clusters.weights, clusters.run
    least, most, total = math.inf, 0.0, 0.0
    first = row = a
    while first != END:
        rest = b
        while rest != END:
            count, row = 0, first
            while rest != END and count < _RUN:
                put_point(run, count, X[rest], rest)
                rest, count = following[rest], count + 1
            for _ in range(_RUN):
                if row == END:
                    break
                if clusters.term != _SQUARED and clusters.term != _PRECOMPUTED:
                    fill_rdists(run, count, clusters.term, clusters.p, X[row])
                line = 0.0
                for j in range(count):
                    other = np.uint32(run.ids[j])
                    distance = _distance(clusters, row, other, j)
                    least, most = min(least, distance), max(most, distance)
                    line += distance * weights[other]
                total += line / clusters.masses[b] * weights[row]
                row = following[row]
        first = row
    mean = min(max(total / clusters.masses[a], least), most)
    chosen = least if clusters.method == SINGLE else most if clusters.method == COMPLETE else mean
    return chosen / clusters.divisor


@inline
def _distance(clusters: Clusters, row: int, other: np.uint32, slot: int) -> float:
    """From a row to `other`, which is in a slot of `clusters.run`, before the divisor."""
    if clusters.term == _SQUARED:
        rdist = exact_square(clusters.X, row, clusters.X, other)
    elif clusters.term == _PRECOMPUTED:
        rdist = clusters.X[row, other]
    else:
        rdist = clusters.run.rdists[slot]
    distance = rdist if clusters.finish == _NONE else math.sqrt(rdist)
    return 2 * math.asin(min(distance / 2, 1.0)) if clusters.finish == _ARC else distance
