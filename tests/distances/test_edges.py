"""The rows on which a metric's formula breaks down, and the input that is refused."""

import math

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import covey
from tests.backends import host
from tests.reference import blobs


@pytest.fixture
def measure(backend):
    def distances(X, metric="euclidean", **params):
        X = backend.array(np.asarray(X, float))
        return host(covey.pairwise_distances(X, metric=metric, **params))

    return distances


@pytest.mark.parametrize("d", [1, 15, 16, 60])
def test_a_distant_origin_costs_no_digits(backend, measure, d):
    X = np.pad(1.8e9 + np.array([[0], [2], [5], [11]]), [(0, 0), (0, d - 1)])
    np.testing.assert_array_equal(measure(X)[0], [0, 2, 5, 11])
    lengths = covey.nearest_neighbors(backend.array(X), 3)[0]
    np.testing.assert_array_equal(host(lengths)[0], [2, 5, 11])


def test_close_rows_far_from_the_rest(measure):
    X = blobs(40, 60, k=2, spread=1e-7)
    np.testing.assert_allclose(measure(X), cdist(X, X), rtol=1e-11)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_extreme_units(measure, scale):
    X = np.abs(blobs(10, 3))
    for metric in ("seuclidean", "mahalanobis", "cosine", "correlation", "kl", "jensenshannon"):
        np.testing.assert_allclose(measure(X * scale, metric), measure(X, metric), rtol=1e-8)
    found = measure(X * scale, "minkowski", p=40)
    np.testing.assert_allclose(found, scale * cdist(X, X, "minkowski", p=40), rtol=1e-11)


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_a_tiny_row_beside_large_ones_keeps_its_direction(measure, metric):
    X = blobs(4, 5)
    scales = np.array([1, 1e-160, 1e-200, 1e90])[:, None]
    np.testing.assert_allclose(measure(X * scales, metric), measure(X, metric), rtol=1e-9)


def test_rows_without_a_direction_or_members(measure):
    expected = [[0, 0, 1], [0, 0, 1], [1, 1, 0]]
    for metric, X in {
        "cosine": [[0, 0, 0], [0, 0, 0], [1, 2, 4]],
        "correlation": [[0.1, 0.1, 0.1], [7, 7, 7], [1, 2, 4]],
        "jaccard": [[0, 0, 0], [0, 0, 0], [1, -2, 0]],
    }.items():
        np.testing.assert_allclose(measure(X, metric), expected, rtol=1e-15)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_scales_come_from_the_columns_that_vary(backend, measure, metric):
    X = blobs(30, 3) * [1, 1e-8, 1e8]
    unit = X / X.std(axis=0)
    expected = cdist(unit[:10], unit[10:], metric)
    found = covey.pairwise_distances(backend.array(X[:10]), backend.array(X[10:]), metric)
    np.testing.assert_allclose(host(found), expected, rtol=1e-9)
    padded = np.c_[X, np.full(30, 0.1)]
    padded = np.c_[padded, unit[:, 0] + unit[:, 1]] if metric == "mahalanobis" else padded
    np.testing.assert_allclose(measure(padded, metric)[:10, 10:], expected, rtol=1e-9)
    assert not measure([[1, 2]], metric).any()


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_weights_count_in_the_scales(backend, metric):
    X = blobs(40, 3)
    weights = np.where(X[:, 0] > np.median(X[:, 0]), 20, np.arange(40) % 2)
    counts = covey.radius_counts(backend.array(X), 1.0, metric=metric, sample_weight=weights)
    repeated = covey.radius_counts(np.repeat(X, weights, axis=0), 1.0, metric=metric)
    np.testing.assert_array_equal(np.repeat(host(counts), weights), repeated)


def test_a_learned_metric_of_low_rank(measure):
    X, projection = blobs(12, 5), np.random.default_rng(0).normal(size=(5, 2))
    found = measure(X, "mahalanobis", VI=projection @ projection.T)
    np.testing.assert_allclose(found, cdist(X @ projection, X @ projection), rtol=1e-7)


def test_kl_is_infinite_where_the_second_row_has_a_zero(backend, measure):
    X = [[1.0, 0.0], [1.0, 1.0], [0.0, 2.0]]
    half, inf = math.log(2), math.inf
    np.testing.assert_allclose(measure(X, "kl"), [[0, half, inf], [inf, 0, inf], [inf, half, 0]])
    lengths, indices = covey.nearest_neighbors(backend.array(X), 2, metric="kl")
    np.testing.assert_allclose(host(lengths), [[half, inf], [inf, inf], [half, inf]])
    np.testing.assert_array_equal(host(indices), [[1, 2], [0, 2], [1, 0]])
    for radius, expected in [(1e300, [2, 1, 2]), (inf, [3, 3, 3])]:
        counts = covey.radius_counts(backend.array(X), radius, metric="kl")
        np.testing.assert_array_equal(host(counts), expected)


@pytest.mark.parametrize("gap", [1e-3, 1e-6, 1e-9])
def test_jensen_shannon_between_close_distributions(measure, gap):
    found = measure([[0.5, 0.5], [0.5 + gap, 0.5 - gap]], "jensenshannon")[0, 1]
    assert found == pytest.approx(gap / math.sqrt(2), rel=1e-5, abs=0)


def test_haversine_in_kilometers(measure):
    places = [[0, 0], [0, 180], [90, 0], [0, -179.5], [0, 1e-9]]
    degree = 6371.0088 * math.pi / 180
    found = measure(places, "haversine", unit="km")
    np.testing.assert_allclose(found[0, 1:] / degree, [180, 90, 179.5, 1e-9], rtol=1e-9)
    assert found[1, 3] / degree == pytest.approx(0.5)
    as_a_dict = measure(places, "haversine", metric_params={"unit": "km"})
    np.testing.assert_array_equal(as_a_dict, found)


def test_aliases(measure):
    X = blobs(6, 3)
    for metric, params, same in [
        ("l1", {}, "cityblock"),
        ("l2", {}, "euclidean"),
        ("minkowski", {}, "euclidean"),
        ("minkowski", {"p": 1}, "cityblock"),
        ("minkowski", {"p": math.inf}, "chebyshev"),
    ]:
        np.testing.assert_allclose(measure(X, metric, **params), cdist(X, X, same))


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([[1, 2]], {"metric": "cosin"}, "'cosine'"),
        ([[1, 2]], {"metric": "minkowski", "p": 0.5}, "at least 1"),
        ([[1, 2]], {"metric": "cosine", "p": 3}, "belongs to metric='minkowski'"),
        ([[1, 2]], {"metric": "seuclidean", "V": [1, 0]}, "column 1"),
        ([[1, 2]], {"metric": "mahalanobis", "VI": [[1, 2], [2, 1]]}, "semi-definite"),
        ([[1, 2]], {"metric": "mahalanobis", "VI": [[1]]}, r"shape \(2, 2\)"),
        ([[1, 2], [0, 0]], {"metric": "kl"}, "row 1"),
        ([[1, -1]], {"metric": "jensenshannon"}, "negative"),
        ([[48.9, 2.4]], {"metric": "haversine"}, "unit='km'"),
        ([[139.7, 35.7]], {"metric": "haversine", "unit": "km"}, "latitude within 90"),
        ([[0, 0]], {"metric": "haversine", "unit": "miles"}, "'km'"),
        ([[0, 0, 0]], {"metric": "haversine"}, "2 columns"),
        ([[0, -1]], {"metric": "precomputed"}, "Negative"),
        ([[0, 1]], {"metric": "precomputed", "Y": [[0, 1]]}, "Y must be None"),
        ([[0, 1]], {"Y": [[0]]}, "Y has 1"),
    ],
)
def test_refusals(backend, X, options, message):
    with pytest.raises(ValueError, match=message):
        covey.pairwise_distances(backend.array(X), **options)


def test_invalid_pairings_name_a_valid_one():
    X = np.abs(blobs(10, 2))
    with pytest.raises(ValueError, match="jensenshannon"):
        covey.DBSCAN(metric="kl").fit(X)
    with pytest.raises(ValueError, match="KMedoids"):
        covey.KMeans(2, metric="manhattan").fit(X)


def test_sizes_that_cannot_be_met():
    with pytest.raises(ValueError, match="2 other rows"):
        covey.nearest_neighbors(blobs(3, 2), 3)
    with pytest.raises(ValueError, match="2 rows to search"):
        covey.nearest_neighbors(blobs(3, 2), 3, blobs(2, 2))
    with pytest.raises(MemoryError, match="nearest_neighbors"):
        covey.pairwise_distances(np.zeros((10**6, 1)))
