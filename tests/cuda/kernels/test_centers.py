"""The kernels under k-means, against the reference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covey
from covey.ops import SumGrid, reference
from covey.ops.cuda import kernels

DTYPES = [np.float32, np.float64]


def near_ties(n, k, d, offset, dtype):
    """Rows on the planes between pairs of centers, as nearly as `dtype` allows, and others."""
    random = np.random.default_rng(d)
    centers = random.normal(size=(k, d)) + offset
    centers[-1] = centers[0]
    X = centers[random.integers(k, size=(2, n))].mean(axis=0)
    X[::3] += random.normal(size=X[::3].shape) * 10.0 ** random.integers(-9, 1, (len(X[::3]), 1))
    return X.astype(dtype), centers


def check_both_searches(cupy, X, centers, value_range):
    """The filter, and the brute force that small batches get."""
    expected = reference.nearest_center(X, centers, value_range)
    X, centers = cupy.asarray(X), cupy.asarray(centers)
    filtered = kernels.assigner(X, len(centers), value_range).assign(X, centers)
    assert_array_equal(filtered.get(), expected, strict=True)
    direct = kernels.nearest_center(X[:35], centers, value_range)
    assert_array_equal(direct.get(), expected[:35], strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("n", "k", "d", "offset", "unit"),
    [
        (1, 1, 1, 0, 1),
        (300, 17, 2, 1.8e9, 1),
        (257, 35, 7, 10, 1e-30),
        (129, 3, 8, 0, 1e30),
        (200, 65, 33, 10, 1),
        (70, 9, 128, 1.8e9, 1),
        (130, 130, 131, 10, 1),
    ],
)
def test_nearest_center_on_near_ties(cupy, n, k, d, offset, unit, dtype):
    X, centers = near_ties(n, k, d, offset, dtype)
    X, centers = X * dtype(unit), centers * unit
    value_range = reference.value_range(np.vstack([X, centers]))
    check_both_searches(cupy, X, centers, value_range)


@pytest.mark.parametrize("d", [3, 20])
@pytest.mark.parametrize("outlier", [1e6, 1e100])
def test_one_remote_center_changes_no_label(cupy, d, outlier):
    X, centers = near_ties(100, 6, d, 0, np.float64)
    centers[2] = outlier
    value_range = reference.value_range(centers)
    check_both_searches(cupy, X, centers, value_range)


@pytest.mark.parametrize("d", [2, 19])
def test_bounds_skip_rows_and_change_no_label(cupy, d):
    random = np.random.default_rng(0)
    X, centers = near_ties(600, 12, d, 5, np.float32)
    X[:400] = centers[1 + np.arange(400) % 10] + random.normal(size=(400, d)) * 0.01
    value_range = reference.value_range(X * 4)
    assigner = kernels.assigner(cupy.asarray(X), 12, value_range)
    for step in [0, 0, 1e-12, 1e-7, 1e-3, 0.1, 1, 1e-3]:
        centers = centers + random.normal(size=centers.shape) * step * (
            random.random((12, 1)) < 0.7
        )
        labels = assigner.assign(cupy.asarray(X), cupy.asarray(centers)).get()
        assert_array_equal(labels, reference.nearest_center(X, centers, value_range))
        if step < 1e-6:
            assert assigner.last_lengths.get()[0] <= 200
    assert not assigner._rounded_rows


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("d", [1, 7, 8, 29])
def test_paired_squares_have_the_reference_bits(cupy, d, dtype):
    X, centers = near_ties(131, 5, d, 1, dtype)
    given = X, centers, np.arange(131, dtype=np.int32) % 5
    squares = kernels.paired_squares(*map(cupy.asarray, given)).get()
    assert_array_equal(squares, reference.paired_squares(*given))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("odd", [0.0, -1e-40, -7e30, np.inf, np.nan])
def test_value_range(cupy, odd, dtype):
    for X in np.zeros((700, 3), dtype), np.ones((1, 1), dtype):
        X[-1, -1] = odd
        assert kernels.value_range(cupy.asarray(X)) == reference.value_range(X)


@pytest.mark.parametrize("budget", [1, 2**29])
@pytest.mark.parametrize(("n", "d", "unit"), [(1500, 2, 1), (33, 70, 1e-300), (3, 1100, 1)])
def test_sums_have_the_reference_bits(cupy, n, d, unit, budget):
    random = np.random.default_rng(0)
    X = random.normal(size=(n, d)) * 10.0 ** random.integers(-12, 3, (n, d)) * unit
    weights = random.random(n)
    grid = SumGrid.for_rows(n, reference.value_range(X), reference.value_range(weights[:, None]))
    old, new = random.integers(3, size=(2, n), dtype=np.int32)
    rows, up = (cupy.asarray(X), cupy.asarray(weights)), cupy.asarray
    with covey.config_context(memory_budget=budget):
        sums = kernels.move_rows(grid.zeros(3, rows[0]), grid, *rows, None, up(old))
        sums = kernels.move_rows(sums, grid, *rows, up(old), up(new))
    assert_array_equal(
        sums.get(), reference.move_rows(grid.zeros(3, X), grid, X, weights, None, new)
    )


@pytest.mark.parametrize("spherical", [False, True])
@pytest.mark.parametrize(("k", "d"), [(1, 1), (9, 32), (17, 70)])
def test_means(cupy, k, d, spherical):
    random = np.random.default_rng(0)
    X, centers = (
        random.normal(size=(40, d)) * 10.0 ** random.integers(-9, 9, (40, 1)),
        random.random((k, d)),
    )
    labels = np.arange(40, dtype=np.int32) % max(1, k - 1)  # the last group is empty
    X[labels == 1] = 0  # and this one has no direction
    grid = SumGrid.for_rows(40, reference.value_range(X))
    sums = reference.move_rows(grid.zeros(k, X), grid, X, None, None, labels)
    for counts in None, np.arange(k) % 3 * 1.0 * (np.arange(k) != 1):
        expected = reference.means(sums, grid, centers, spherical, counts)
        on_gpu = None if counts is None else cupy.asarray(counts)
        found = kernels.means(cupy.asarray(sums), grid, cupy.asarray(centers), spherical, on_gpu)
        assert_allclose(found.centers.get(), expected.centers, rtol=1e-15 * spherical, strict=True)
        assert_array_equal(found.weights.get(), expected.weights, strict=True)
        assert_allclose(found.shifts.get(), expected.shifts, rtol=1e-14, strict=True)


@pytest.mark.parametrize("weighted", [False, True])
def test_seeder(cupy, either_card, weighted):
    random = np.random.default_rng(0)
    X = random.normal(size=(390, 11)) + 1e9
    X[100:300] = X[0]
    weights = random.integers(3, size=390).astype(float) if weighted else None
    ours = kernels.seeder(
        cupy.asarray(X), cupy.asarray(weights) if weighted else None, 0, reference.value_range(X), 4
    )
    oracle = reference.seeder(X, weights, 0, reference.value_range(X), 4)
    for position in range(3):
        uniforms = np.r_[0.0, random.random(3), 1 - 1e-12]
        drawn = ours.draw(cupy.asarray(uniforms))
        assert_array_equal(drawn.get(), oracle.draw(uniforms), strict=True)
        assert_allclose(ours.gains(drawn).get(), oracle.gains(drawn.get()), rtol=1e-13)
        ours.accept(cupy.asarray(position))
        oracle.accept(np.array(position))


def test_draws_span_many_scans_and_avoid_rows_that_cost_nothing(cupy):
    n, costly = 2**19 + 5, [3, 2**18 - 1, 2**18 + 200]
    seeder = kernels.seeder(cupy.zeros((1, 1)), None, 0, reference.value_range(np.zeros((1, 1))), 2)
    assert seeder.draw(cupy.asarray([0.5])).get() == [0]
    closest = np.zeros(n)
    closest[costly] = 1
    totals = np.add.reduceat(closest, np.arange(0, n, 128))
    seeder._costs = type(seeder._costs)(cupy.asarray(closest), None, cupy.asarray(totals), n)
    drawn = seeder.draw(cupy.asarray([0, 1 / 3, 0.5, 0.7, 1 - 2.0**-53])).get()
    assert_array_equal(drawn, np.take(costly, [0, 1, 1, 2, 2]))
