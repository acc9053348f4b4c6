"""The float32 filters of cards with slow float64: the same answers, with little float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from covey.ops import EUCLIDEAN, SQUARED_EUCLIDEAN, Distance, Term, reference
from covey.ops.cuda import kernels
from tests.cuda.kernels.test_searches import assert_same, every_search
from tests.cuda.simulation import interpreter
from tests.cuda.simulation.simulator import HOPPER, on_card
from tests.ops.test_trees import check_other_clusters

pytestmark = pytest.mark.usefixtures("slow_float64")
offline = pytest.mark.cuda_offline


def calls_in(function, *arguments):
    interpreter.calls.clear()
    function(*arguments)
    return interpreter.calls.copy()


@pytest.mark.parametrize(
    ("d", "offset", "unit", "outlier"),
    [(1, 0, 1, 0), (2, 35, 1e-90, 0), (7, 1.8e9, 1, 0), (3, 0, 1, 1e8), (2, 0, 1, 1e60)],
)
def test_pairs_within_rounding_of_the_limit(cupy, d, offset, unit, outlier):
    X = (np.random.default_rng(d).integers(9 if d < 3 else 2, size=(40, d)) * 0.1 + offset) * unit
    X[:15] += outlier
    rdists = np.unique(reference.pairwise(X, X, SQUARED_EUCLIDEAN, np.float64))
    assert_same(cupy, every_search(rdists[2], 40), X)


@pytest.mark.parametrize(("term", "d"), [(Term.ABSOLUTE, 11), (Term.MAXIMUM, 2)])
def test_other_norms_are_filtered_too(cupy, term, d):
    X = np.random.default_rng(d).integers(9 if d < 3 else 2, size=(40, d)) * 0.1 + np.arange(d)
    X[:15] += 1e3
    rdists = np.unique(reference.pairwise(X, X, Distance(term), np.float64))
    assert_same(cupy, every_search(rdists[3], 40), X, distance=Distance(term))
    assert kernels.build_index(
        cupy.asarray(X), Distance(term), reference.value_range(X)
    ).frame.filtered


@pytest.mark.parametrize("term", [Term.SQUARED, Term.ABSOLUTE])
def test_whole_subtrees_are_counted_once(cupy, term):
    X, power = np.c_[np.arange(1100) * 0.1, np.arange(1100) % 2 * 0.1], 1 + (term == Term.SQUARED)

    def search(ops, upload, queries, targets):
        for limit in 3.2**power, 60.0**power, np.inf:
            yield ops.radius_counts(queries, targets, limit)
            yield ops.radius_counts(queries, targets, limit, upload(np.arange(1100.0)))

    assert_same(cupy, search, X, X[700:720], Distance(term))


def test_nearest_other_cluster(cupy):
    check_other_clusters(cupy.asarray, kernels, kernels, "sqeuclidean", 2, 1)


@offline
@pytest.mark.parametrize("outlier", [1, 1e37])
def test_a_search_prunes_in_float32_unless_an_outlier_blurs_it(simulated, outlier):
    X = np.random.default_rng(0).random((1100, 2))
    X[-1] = outlier

    def search():
        index = kernels.build_index(
            simulated.asarray(X), SQUARED_EUCLIDEAN, reference.value_range(X)
        )
        queries = kernels.index_queries(simulated.asarray(X[:32] * 0.05 + 0.3), index)
        kernels.radius_counts(queries, index, 0.03**2)

    calls = calls_in(search)
    with on_card(HOPPER):
        assert 0 < calls["tile_scores"] == calls_in(search)["tile_rdists"] < len(X) / 16 / 4
    if outlier == 1:
        assert calls["_test_exact_boxes"] == 0 and calls["compute_rdists"] <= 1


@pytest.mark.parametrize(("d", "outlier"), [(2, 0), (2, 1e40), (9, 0), (9, 1e7)])
def test_seeding_on_near_ties(cupy, d, outlier):
    """On a jittered grid, many rows are closer to a candidate by less than float32 can see."""
    random = np.random.default_rng(0)
    X = random.integers(3, size=(200, d)) + random.random((200, d)) * 1e-9
    X[0] += outlier
    ours = kernels.seeder(cupy.asarray(X), None, 0, reference.value_range(X), 5)
    closest = ((X - X[0]) ** 2).sum(axis=1)
    for candidates in np.arange(1, 9).reshape(4, 2):
        squares = ((X - X[candidates, None]) ** 2).sum(axis=2)
        gains = ours.gains(cupy.asarray(candidates)).get()
        assert_allclose(gains, np.maximum(closest - squares, 0).sum(axis=1), rtol=1e-13)
        ours.accept(cupy.asarray(1))
        closest = np.minimum(closest, squares[1])
        assert_allclose(ours._costs.closest.get(), closest, rtol=1e-15)


@offline
def test_seeding_measures_only_the_rows_that_come_closer(simulated):
    X = np.arange(2200.0)[:, None]
    seeder = kernels.seeder(simulated.asarray(X), None, 2100, reference.value_range(X), 2)
    assert calls_in(seeder.gains, simulated.asarray([2199]))["row_squares"] == 1
    assert calls_in(seeder.accept, simulated.asarray(0))["row_squares"] == 1
    closest = np.minimum((X - 2100) ** 2, (X - 2199) ** 2)
    assert_array_equal(seeder._costs.closest.get(), closest[:, 0])
    assert seeder._costs.totals.get().sum() == closest.sum()


@pytest.mark.parametrize(
    "distance", [EUCLIDEAN, Distance(Term.SQUARED, divisor=2.0)], ids=["root", "square"]
)
@pytest.mark.parametrize(("d", "offset", "unit"), [(1, 0, 1e-90), (3, 1.8e9, 1), (66, 5, 1e90)])
def test_distance_sums_keep_their_digits(cupy, distance, d, offset, unit):
    random = np.random.default_rng(0)
    # Each group is tighter than the last, down to copies of one row.
    radii = np.repeat([1, 0.03, 1e-4, 1e-9, 0], 3)[:, None]
    X = (
        np.repeat(random.normal(size=(5, d)), 3, axis=0)
        + random.normal(size=(15, d)) * radii
        + offset
    ) * unit
    starts = np.arange(0, 16, 3)
    weights = 10.0 ** random.integers(-60, 60, 15) if d == 3 else None
    shares = None if weights is None else cupy.asarray(weights)
    found = kernels.distance_sums(
        cupy.asarray(X), cupy.asarray(X), cupy.asarray(starts), distance, shares
    )
    distances = distance.from_rdists(((X[:, None] - X) ** 2).sum(axis=2))
    expected = np.add.reduceat(distances * (1 if weights is None else weights), starts[:-1], axis=1)
    assert_allclose(found.get(), expected, rtol=1e-11)


@offline
def test_distance_sums_of_ordinary_groups_need_no_float64_distance(simulated):
    X = np.random.default_rng(0).random((300, 2))
    given = X[:9], X, np.array([0, 270, 300])
    interpreter.calls.clear()
    found = kernels.distance_sums(*map(simulated.asarray, given), EUCLIDEAN)
    assert interpreter.calls["compute_rdists"] == 0
    assert_allclose(found.get(), reference.distance_sums(*given, EUCLIDEAN), rtol=1e-12)
