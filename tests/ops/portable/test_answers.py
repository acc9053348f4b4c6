"""The portable primitives give the reference's bits on every library, and under TF32."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covey
from covey.ops import EUCLIDEAN, Distance, SumGrid, Term, portable, reference
from covey.ops.core_distances import on_grid
from covey.ops.portable import centers
from covey.ops.portable.filter import FLOAT64, Filter
from tests.backends import host
from tests.cuda.simulation.simulator import mocked_cupy
from tests.ops.portable.cases import KINDS, hard_rows, multiplying_in_tf32

# Each kind once, at widths on both sides of the eight lanes.
hard = pytest.mark.parametrize(
    ("kind", "d"), list(zip(KINDS, [19, 2, 3, 9, 2, 11, 3, 17, 4], strict=True))
)


def check(results, upload, budget=2**29):
    """`results(ops, upload)` yields the same from the portable path as from the reference."""
    with covey.config_context(memory_budget=budget):
        found = [host(result) for result in results(portable, upload)]
    for ours, expected in zip(found, results(reference, np.asarray), strict=True):
        assert_array_equal(ours, expected, strict=True)


def center_results(X):
    def results(ops, upload):
        random, rows, extent = np.random.default_rng(0), upload(X), reference.value_range(X)
        places, weights = X[:23].astype(float), upload(random.pareto(0.5, len(X)) + 1e-9)
        grid = SumGrid.for_rows(len(X), extent, reference.value_range(host(weights)[:, None]))
        assigner, sums, old = ops.assigner(rows, 23, extent), grid.zeros(23, rows), None
        yield np.array(ops.value_range(rows))
        for step in range(4):
            yield (new := assigner.assign(rows, upload(places)))
            yield ops.paired_squares(rows, upload(places), new)
            sums, old = ops.move_rows(sums, grid, rows, weights, old, new), new
            places = places + random.integers(-1, 2, places.shape) * abs(X[1]).min() / 8**step
        yield sums
        seeder = ops.seeder(rows, weights, 3, extent, 4)
        for step in range(3):
            yield (drawn := seeder.draw(upload(random.random(3))))
            yield np.float32(np.log(host(seeder.gains(drawn))))  # summed in another order
            seeder.accept(upload(np.array(step)))

    return results


def search_results(X, distance=EUCLIDEAN):
    n = len(X) - 40
    rdists = reference.pairwise(X[:50], X, Distance(distance.term, p=distance.p), np.float64)
    # Pairs lie exactly at both limits.
    near, far = (float(np.quantile(rdists, share, method="lower")) for share in (0.01, 0.4))

    def results(ops, upload):
        random = np.random.default_rng(0)
        points = ops.build_index(upload(X[:n]), distance, reference.value_range(X))
        queries = ops.index_queries(upload(X[n:]), points)
        some = ops.subset(points, upload(np.flatnonzero(random.random(n) < 0.8)))
        weights = upload(
            on_grid(np.where(X[:n, 0] < X[1, 0], 2.0**-12, random.integers(1, 4, n)), 9)
        )
        yield ops.radius_counts(points, points, near, enough=5)
        yield ops.radius_counts(queries, some, far, weights)
        yield ops.radius_components(some, near)
        yield from ops.nearest(points, points, 4)
        yield from ops.nearest(queries, some, 3, near)
        yield from ops.core_neighbors(queries, points, 2, 9, weights)
        yield ops.core_neighbors(queries, points, 1, 9, weights / 8).core_rdists
        floors, spreads = random.choice([0, near, math.inf], n), random.choice([0.25, 3], n)
        traits = np.arange(n), floors, spreads, random.choice([-1, far, math.inf], n)
        yield from ops.nearest_other_cluster(points, distance, 2, *map(upload, traits))
        # Only the cheapest edges of each group are certain.
        groups = (X[:n, 1] > X[1, 1]) + 2 * (X[:n, 0] > X[1, 0]).astype(np.int64)
        traits = groups, floors, np.full(n, 0.5), np.full(n, math.inf)
        costs, rows = map(
            host, ops.nearest_other_cluster(points, distance, 1, *map(upload, traits))
        )
        least = np.array([costs[groups == group].min() for group in groups])
        yield from (least, np.where(costs[:, 0] == least, rows[:, 0], -1))

    return results


@hard
def test_centers(upload, kind, d):
    check(center_results(hard_rows(kind, 300, d)), upload)


@pytest.mark.parametrize(("kind", "d"), [("lattice", 3), ("scattered fills", 11)])
def test_searches(upload, kind, d):
    check(search_results(hard_rows(kind, 330, d)), upload)


@hard
def test_searches_under_tf32(kind, d):
    with mocked_cupy() as cupy, multiplying_in_tf32(cupy.ndarray):
        check(search_results(hard_rows(kind, 640, d)), cupy.asarray)


@pytest.mark.parametrize("kind", KINDS)
def test_small_blocks(kind):
    X = hard_rows(kind, 700, 3)
    check(search_results(X), np.asarray, 2**19)
    check(center_results(hard_rows(kind, 900, 12)), np.asarray, 2**18)


@pytest.mark.parametrize("term", [Term.ABSOLUTE, Term.MAXIMUM, Term.UNEQUAL, Term.POWER])
def test_other_terms(term):
    check(search_results(hard_rows("lattice", 600, 3), Distance(term, p=3.0)), np.asarray)


@hard
def test_matrices(upload, kind, d):
    X, starts = hard_rows(kind, 90, 32 + d), np.array([0, 1, 2, 40, 64, 90])
    rows, weights = upload(X), np.linspace(1, 2, 90)
    expected = reference.pairwise(X, X, EUCLIDEAN, np.float64)
    with covey.config_context(memory_budget=2**17):
        found = host(portable.pairwise(rows, rows, EUCLIDEAN, upload(weights).dtype))
        assert_allclose(found, expected, rtol=1e-11)
        assert_array_equal(found, found.T)
        for some in rows, rows[:70, :]:
            sums = portable.distance_sums(some, rows, upload(starts), EUCLIDEAN, upload(weights))
            assert_allclose(
                host(sums),
                np.add.reduceat(expected * weights, starts[:-1], 1)[: some.shape[0]],
                rtol=1e-11,
            )


def test_tf32_misleads_a_filter_that_trusts_float32(monkeypatch):
    random = np.random.default_rng(0)
    X, places = random.random((400, 16)), random.random((20, 16))
    places = np.r_[places, places + 1e-4 * random.normal(size=places.shape)]
    expected = reference.nearest_center(X, places, extent := reference.value_range(X))
    with mocked_cupy() as cupy, multiplying_in_tf32(cupy.ndarray):
        given = cupy.asarray(X), cupy.asarray(places), extent
        assert_array_equal(host(portable.nearest_center(*given)), expected)
        monkeypatch.setattr(centers, "filters_for", lambda *_: (Filter(24), FLOAT64))
        assert (host(portable.nearest_center(*given)) != expected).any()
