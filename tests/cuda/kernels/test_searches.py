"""The search and matrix kernels, against the reference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from covey.ops import SQUARED_EUCLIDEAN, Distance, Finish, Term, reference, to_host
from covey.ops.cuda import kernels
from covey.ops.cuda.runtime.self_check import sample_rows
from tests.cuda.simulation import interpreter
from tests.pitfalls.test_searches import check_core_neighbors

TERMS = [term for term in Term if term != Term.PRECOMPUTED]


def assert_same(cupy, search, X, Y=None, distance=SQUARED_EUCLIDEAN, rtol=0.0):
    """`search(ops, upload, queries, targets)` yields the same on both backends."""
    results = []
    for ops, upload in (kernels, cupy.asarray), (reference, np.asarray):
        value_range = reference.value_range(X if Y is None else np.vstack([X, Y]))
        targets = ops.build_index(upload(X), distance, value_range)
        queries = targets if Y is None else ops.index_queries(upload(Y), targets)
        results.append([to_host(result) for result in search(ops, upload, queries, targets)])
    for ours, expected in zip(*results, strict=True):
        assert_allclose(ours, expected, rtol=rtol, strict=True)


def every_search(limit, n, k=3):
    def search(ops, upload, queries, targets):
        weights = upload(np.arange(n) % 4 / 2)
        some = ops.subset(targets, upload(np.flatnonzero(np.arange(n) % 5 != 1)))
        yield ops.radius_counts(queries, targets, limit)
        yield ops.radius_counts(queries, some, limit, weights, 2.5)
        yield ops.radius_components(some, limit)
        yield from ops.nearest(queries, some, k, limit)

    return search


@pytest.mark.parametrize(
    ("n", "d", "offset", "dtype"),
    [
        (1, 1, 0, np.float64),
        (97, 2, 35, np.float32),
        (65, 7, 1.8e9, np.float64),
        (70, 8, 35, np.float32),
        (66, 33, 1.8e9, np.float64),
    ],
)
def test_pairs_within_rounding_of_the_limit(cupy, n, d, offset, dtype):
    """On a grid of tenths, many rdists differ from the limit only in their last bits."""
    X = np.random.default_rng(d).integers(9 if d < 3 else 2, size=(n, d)) * 0.1 + offset
    X = X.astype(dtype)
    rdists = np.sort(reference.pairwise(X, X, SQUARED_EUCLIDEAN, np.float64), axis=None)
    assert_same(cupy, every_search(rdists[min(4 * n, n * n - 1)], n), X)


@pytest.mark.parametrize("term", TERMS[1:], ids=lambda term: term.name)
def test_each_term(cupy, term):
    X, Y = sample_rows(45, 9, term), sample_rows(5, 9, term, seed=1)
    X[7] = X[3] = Y[0]
    if term == Term.KL:
        X[8:20, 0], X[8:20, 9], Y[1, 0], Y[1, 9] = 0, -np.inf, 0, -np.inf
    distance = Distance(term, p=2.5)
    limit = np.sort(reference.pairwise(Y, X, distance, np.float64), axis=None)[30] * (1 + 1e-12)

    def search(ops, upload, queries, targets):
        yield ops.radius_counts(queries, targets, limit)
        yield from ops.nearest(queries, targets, 40 if term == Term.KL else 4)

    assert_same(cupy, search, X, Y, distance, rtol=1e-13)


@pytest.mark.parametrize("term", TERMS[:5], ids=lambda term: term.name)
def test_a_tree_of_three_levels(cupy, term):
    random = np.random.default_rng(0)
    X = random.integers(200, size=(8300, 2)).astype(np.float32)
    Y = np.vstack([X[:1] + random.integers(3, size=(30, 2)), [[-500, 900], [100, 100]]])
    limit = {Term.SQUARED: 1600, Term.UNEQUAL: 0}.get(term, 20.5)

    def search(ops, upload, queries, targets):
        yield ops.radius_counts(queries, targets, limit)
        yield from ops.nearest(queries, targets, 2, limit)

    assert_same(cupy, search, X, Y, Distance(term, p=3.0), rtol=1e-14)


@pytest.mark.parametrize("d", [2, 9])
def test_whole_subtrees_are_counted_once(cupy, d):
    X = np.random.default_rng(0).random((2200, d)) * 0.1
    X[:, 0] = np.linspace(0, 100, 2200)

    def search(ops, upload, queries, targets):
        for limit in 30.0**2, 70.0**2, np.inf:
            yield ops.radius_counts(queries, targets, limit, upload(np.arange(2200.0)))

    assert_same(cupy, search, X, X[1500:1520])


@pytest.mark.parametrize("d", [2, 9])
def test_components_of_long_shuffled_chains(cupy, d):
    turns = np.delete(np.arange(600.0), [200, 201, 202, 450, 451, 452]) / 40
    X = np.zeros((turns.size, d))
    X[:, :2] = np.c_[np.cos(turns), np.sin(turns)] * (20 + turns[:, None])
    X = np.random.default_rng(0).permutation(X)
    assert_same(cupy, lambda ops, _, __, points: [ops.radius_components(points, 1.0)], X)


@pytest.mark.parametrize("d", [2, 9])
@pytest.mark.parametrize("k", [1, 17, 50])
def test_neighbors_in_several_passes_with_duplicates(cupy, d, k):
    X = np.random.default_rng(0).integers(2, size=(40, d)).astype(np.float32)
    X[20:] = X[0]
    assert_same(cupy, lambda ops, _, queries, targets: ops.nearest(queries, targets, k), X, X[:5])


@pytest.mark.cuda_offline
def test_the_traversal_skips_most_pairs(simulated):
    X = np.random.default_rng(0).random((4096, 2))
    points = kernels.build_index(simulated.asarray(X), SQUARED_EUCLIDEAN, reference.value_range(X))
    near = kernels.index_queries(simulated.asarray(X[:32] * 0.05 + 0.3), points)
    dense = kernels.subset(points, simulated.arange(256))

    def pairs(search, *arguments):
        interpreter.calls.clear()
        search(*arguments)
        return interpreter.calls["tile_rdists"] * 32 * 16

    everything = 32 * 4096
    assert 0 < pairs(kernels.radius_counts, near, points, 0.03**2) < everything / 15
    assert 0 < pairs(kernels.nearest, near, points, 3) < everything / 15
    # Subtrees inside the radius count whole, and are enough to stop early.
    assert 0 < pairs(kernels.radius_counts, near, points, 0.7**2) < everything / 3
    assert pairs(kernels.radius_counts, near, points, 0.7**2, None, 10) < everything / 30
    # Once labels agree, a round opens no tile.
    assert pairs(kernels.radius_components, dense, 2.1) == 0


@pytest.mark.parametrize("term", TERMS, ids=lambda term: term.name)
def test_matrices(cupy, term):
    X, Y = sample_rows(18, 3, term).astype(np.float32), sample_rows(131, 3, term, seed=1)
    Y[5] = X[2]
    if term == Term.JENSEN_SHANNON:
        Y[6] = X[2] * np.array([1 + 1e-9, 1, 1.03])
    distance = Distance(term, Finish(term % 3), 1.0 + term % 2, 1.5)
    for dtype, rtol in (np.float32, 2e-7), (np.float64, 1e-11):
        matrix = kernels.pairwise(cupy.asarray(X[:3]), cupy.asarray(Y), distance, dtype).get()
        assert_allclose(matrix, reference.pairwise(X[:3], Y, distance, dtype), rtol, strict=True)
        assert matrix[2, 5] == 0
    given, weights = (Y, X, np.array([0, 1, 18])), np.arange(1.0, 19)
    sums = kernels.distance_sums(*map(cupy.asarray, given), distance, cupy.asarray(weights))
    assert_allclose(sums.get(), reference.distance_sums(*given, distance, weights), rtol=1e-11)


@pytest.mark.parametrize("weighted", [False, True])
def test_core_neighbors(cupy, weighted):
    X = np.random.default_rng(0).random((40, 2))
    weights = np.where(X[:, 0] < 0.5, 2.0**-6, 2.0) if weighted else None
    check_core_neighbors(cupy.asarray, kernels, X, weights, 2, 5)


def test_very_long_lists_are_sorted_whole(cupy):
    X = np.random.default_rng(0).integers(30, size=(1100, 2)).astype(np.float32)
    assert_same(
        cupy, lambda ops, _, queries, targets: ops.nearest(queries, targets, 1090), X, X[:5]
    )


def test_a_remote_row_leaves_the_other_tiles_compact(cupy):
    X = np.random.default_rng(0).random((300, 3))
    X[0] = 1e36
    points = kernels.build_index(cupy.asarray(X), SQUARED_EUCLIDEAN, reference.value_range(X))
    tiles = X[to_host(points.rows)[:288]].reshape(9, 32, 3)
    assert np.median(np.ptp(tiles, axis=1).prod(axis=1)) < 1.5 * 32 / 300
