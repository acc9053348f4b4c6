"""Each primitive, on each backend, against float64 brute force."""

import math
from fractions import Fraction
from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

import covey
from covey.ops import EUCLIDEAN, SumGrid, backend_for
from tests import reference
from tests.backends import CPU, host

WIDTHS = [1, 2, 4, 7, 9, 16, 17, 33, 60, 171]


def ops_for(X):
    return backend_for(X)


def hard_rows(kind, n, d, seed):
    match kind:
        case "flat":
            return reference.flat_blobs(n, d, seed, np.float32)
        case "lattice":
            return reference.lattice(n, d, seed, dtype=np.float32)
        case "far apart":  # float32 cannot tell the rows within a group apart
            X = reference.blobs(n, d, seed=seed, spread=1e-7) * 1e6
            X[0] = 1e30
            return X


@pytest.fixture
def wide_search(monkeypatch):
    """From 48 columns on. Left alone, the number of centers that it needs depends on the CPU."""
    monkeypatch.setattr(import_module("covey.ops.cpu.centers.assigner"), "_FEWEST_WIDE", 0)


hard = pytest.mark.parametrize("kind", ["flat", "lattice", "far apart"])


@pytest.mark.parametrize("size", [1, 31, 32, 70_001])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_value_range(backend, size, dtype):
    X = np.random.default_rng(size).normal(size=(size, 1)).astype(dtype)
    X[1::3] = 0
    ops = ops_for(backend.array(X))
    assert ops.value_range(backend.array(X))[:2] == (abs(X).max(), abs(X[X != 0]).min())
    for place in {0, size // 2, size - 1}:
        for bad in (np.nan, -np.inf):
            spoiled = X.copy()
            spoiled[place] = bad
            assert not math.isfinite(ops.value_range(backend.array(spoiled)).largest)


@hard
@pytest.mark.parametrize("d", WIDTHS)
def test_assigner_follows_moving_centers(backend, kind, d):
    X, random = hard_rows(kind, 301, d, d), np.random.default_rng(d)
    centers, rows = X[:37].astype(float), backend.array(X)
    ops = ops_for(rows)
    assigner = ops.assigner(rows, 37, ops.value_range(rows))
    for step in range(6):
        labels = assigner.assign(rows, backend.array(centers))
        assert_array_equal(host(labels), reference.nearest_center(X, centers))
        squares = host(ops.paired_squares(rows, backend.array(centers), labels))
        assert_allclose(squares, ((X - centers[host(labels)]) ** 2).sum(axis=1), rtol=1e-14)
        centers = centers + random.integers(-1, 2, centers.shape) * 4.0 ** -(step + 1)
        if step == 3:
            centers[5] = X[-1]


@hard
@pytest.mark.parametrize(
    ("n", "d"), [(15_000, 1), (15_000, 3), (15_000, 16), (999, 65), (500, 1100)]
)
def test_many_centers(wide_search, kind, n, d):
    X, random = hard_rows(kind, n, d, d), np.random.default_rng(d)
    centers = X[:333].astype(float)
    with CPU.activate():
        assigner = ops_for(X).assigner(X, 333, ops_for(X).value_range(X))
        for _ in range(3):
            assert_array_equal(assigner.assign(X, centers), reference.nearest_center(X, centers))
            centers = centers + random.integers(-1, 2, centers.shape) / 16


def test_rows_whose_8_bit_codes_are_all_extreme(wide_search):
    random = np.random.default_rng(0)
    X = random.choice([-1, 0, 1], (400, 1)) * random.uniform(0.999, 1, (400, 128))
    X *= random.uniform(1, 2, (400, 1))
    with CPU.activate():
        labels = ops_for(X).nearest_center(X, X[:60], ops_for(X).value_range(X))
    assert_array_equal(labels, reference.nearest_center(X, X[:60]))


@pytest.mark.parametrize("budget", [2**30, 2**18, 2**16, 1])
def test_bounds_of_any_size_give_the_same_labels(wide_search, budget):
    X = reference.flat_blobs(1000, 200, dtype=np.float32)
    with CPU.activate(), covey.config_context(memory_budget=budget):
        model = covey.KMeans(100, init=X[:100], max_iter=8, tol=0).fit(X)
    assert_array_equal(model.labels_, reference.lloyd(X, X[:100], 8)[1])


@pytest.mark.parametrize("d", [1, 11])
def test_sums_are_exact_after_rows_leave(backend, d):
    random = np.random.default_rng(d)
    X = random.normal(size=(90, d)) * 10.0 ** random.integers(-20, 20, (90, 1))
    weights = 2.0 ** random.integers(-5, 5, 90)
    old, new = random.integers(4, size=(2, 90), dtype=np.int32)
    rows, w, old_groups, new_groups = map(backend.array, (X, weights, old, new))
    ops = ops_for(rows)
    grid = SumGrid.for_rows(90, ops.value_range(rows), ops.value_range(w[:, None]))
    sums = ops.move_rows(grid.zeros(5, rows), grid, rows, w, None, old_groups)
    sums = host(ops.move_rows(sums, grid, rows, w, old_groups, new_groups))
    values = np.c_[X, np.full(90, grid.unit)] * weights[:, None]
    for group, c in np.ndindex(5, d + 1):
        assert sum(map(Fraction, sums[:, group, c])) == sum(map(Fraction, values[new == group, c]))


@pytest.mark.parametrize("spherical", [False, True])
@pytest.mark.parametrize("counted", [False, True])
def test_means(backend, spherical, counted):
    random = np.random.default_rng(0)
    X, groups = random.normal(size=(60, 11)), random.integers(3, size=60, dtype=np.int32)
    centers, counts = random.normal(size=(4, 11)), np.array([0.0, 2, 7, 1]) * counted
    rows, ops = backend.array(X), ops_for(backend.array(X))
    grid = SumGrid.for_rows(60, ops.value_range(rows))
    sums = ops.move_rows(grid.zeros(4, rows), grid, rows, None, None, backend.array(groups))
    found = ops.means(
        sums, grid, backend.array(centers), spherical, backend.array(counts) if counted else None
    )
    expected = centers.copy()
    for g in range(3):
        mean = np.r_[X[groups == g], np.tile(centers[g], (int(counts[g]), 1))].mean(axis=0)
        expected[g] = mean / np.linalg.norm(mean) if spherical else mean
    assert_allclose(host(found.centers), expected, rtol=1e-12)
    assert_array_equal(host(found.weights), np.bincount(groups, minlength=4))
    assert_allclose(host(found.shifts), [*((expected - centers) ** 2).sum(axis=1)[:3], np.inf])


@pytest.mark.parametrize(("d", "trials"), [(2, 3), (9, 11), (70, 8)])
def test_seeder(backend, d, trials):
    X, random = reference.blobs(1500, d, 9), np.random.default_rng(0)
    weights, rows = random.uniform(0.5, 2, 1500), backend.array(X)
    seeder = ops_for(rows).seeder(
        rows, backend.array(weights), 7, ops_for(rows).value_range(rows), 12
    )
    closest = cdist(X, X[7:8], "sqeuclidean")[:, 0]
    for step in range(11):
        uniforms, running = random.random(trials), np.cumsum(closest * weights)
        drawn = seeder.draw(backend.array(uniforms))
        assert_array_equal(host(drawn), np.searchsorted(running, uniforms * running[-1], "right"))
        squares = np.minimum(cdist(X[host(drawn)], X, "sqeuclidean"), closest)
        gains, expected = host(seeder.gains(drawn)), (closest - squares) @ weights
        assert gains.argmax() == expected.argmax()
        assert_allclose(gains, expected, rtol=1e-3)
        seeder.accept(backend.array(np.int64(step % trials)))
        closest = squares[step % trials]


@hard
@pytest.mark.parametrize("d", [2, 40])
def test_rival_gains_are_exact(backend, kind, d):
    X = hard_rows(kind, 700, d, d).astype(float)[1:]
    X[2] = X[1] * (1 + 1e-9)
    rows, closest = backend.array(X), cdist(X, X[9:10], "sqeuclidean")[:, 0]
    seeder = ops_for(rows).seeder(rows, None, 9, ops_for(rows).value_range(rows), 2)
    gains = seeder.gains(backend.array(np.array([1, 2])))
    expected = (closest - cdist(X[1:3], X, "sqeuclidean")).clip(min=0).sum(axis=1)
    assert_allclose(host(gains), expected, rtol=1e-12, atol=1e-15 * closest.sum())


@hard
@pytest.mark.parametrize("d", WIDTHS)
def test_searches(backend, kind, d):
    n = 563 if backend.setting == "kernels" else 150
    X, random = hard_rows(kind, n + 77, d, d), np.random.default_rng(d)
    value_range = ops_for(backend.array(X)).value_range(backend.array(X))
    X, Y = X[:n], X[n:]
    own, cross = cdist(X, X, "sqeuclidean"), cdist(Y, X, "sqeuclidean")
    ops = ops_for(backend.array(X))
    points = ops.build_index(backend.array(X), EUCLIDEAN, value_range)
    queries = ops.index_queries(backend.array(Y), points)
    weights = random.integers(4, size=n).astype(float)
    for share, kept in [(0.01, 0.9), (0.02, 0.3), (0.7, 0.5)]:
        limit = float(np.quantile(own, share, method="lower")) * (1 if kind == "lattice" else 1.001)
        near, rows = own <= limit, np.flatnonzero(random.random(n) < kept)
        assert_array_equal(host(ops.radius_counts(points, points, limit)), near.sum(axis=1))
        counts = ops.radius_counts(points, points, limit, enough=4)
        assert_array_equal(host(counts), near.sum(axis=1).clip(max=4))

        some = ops.subset(points, backend.array(rows))
        counts = ops.radius_counts(queries, some, limit, backend.array(weights))
        assert_array_equal(host(counts), (cross[:, rows] <= limit) @ weights[rows])

        labels = connected_components(near[np.ix_(rows, rows)])[1]
        firsts = np.unique(labels, return_index=True)[1][labels]
        assert_array_equal(host(ops.radius_components(some, limit)), firsts)

        for reach in (limit, math.inf):
            keys, found = map(host, ops.nearest(queries, some, 5, reach))
            order = rows[np.argsort(cross[:, rows], axis=1, kind="stable")[:, :5]]
            expected = np.take_along_axis(cross, order, axis=1)
            assert_array_equal(found, np.where(expected <= reach, order, -1))
            assert_allclose(keys, np.where(expected <= reach, expected, np.inf), rtol=1e-13)


@hard
@pytest.mark.parametrize("d", [1, 9, 30, 131])
@pytest.mark.parametrize("same", [True, False])
def test_matrices(backend, kind, d, same):
    X = hard_rows(kind, 203, d, d)
    Y = X if same else X[:75].copy()
    rows = backend.array(X)
    others, ops, expected = rows if same else backend.array(Y), ops_for(rows), cdist(X, Y)
    float64 = backend.array(np.zeros(1)).dtype
    assert_allclose(host(ops.pairwise(rows, others, EUCLIDEAN, float64)), expected, rtol=1e-11)
    starts, weights = np.array([0, 1, 2, 40, 64, len(Y)]), np.linspace(1, 2, len(Y))
    sums = ops.distance_sums(rows, others, backend.array(starts), EUCLIDEAN, backend.array(weights))
    assert_allclose(
        host(sums), np.add.reduceat(expected * weights, starts[:-1], axis=1), rtol=1e-11
    )
