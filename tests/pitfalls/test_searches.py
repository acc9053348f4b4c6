"""Inputs that made searches quadratic: long lists, weights, wide ranges and duplicate rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import covey
from covey.data import read_rows
from covey.distances.duplicates import first_duplicates
from covey.ops import EUCLIDEAN, backend_for, cpu, portable
from covey.ops.core_distances import on_grid
from covey.ops.cpu.search import neighbors
from tests import reference
from tests.backends import CPU, host
from tests.memory import with_peak

FILL = 9.96921e36


def normal(n, d=2):
    return np.random.default_rng(0).normal(size=(n, d))


def sheet(n, d):
    return normal(n) @ np.random.default_rng(1).normal(size=(2, d))


def core_rdists(squares, weights, enough):
    order = np.argsort(squares, axis=1, kind="stable")
    is_enough = weights[order].cumsum(axis=1) >= enough
    return np.where(is_enough, np.take_along_axis(squares, order, axis=1), np.inf).min(axis=1)


def check_core_neighbors(upload, ops, X, weights, k, enough):
    points = ops.build_index(upload(X), EUCLIDEAN, portable.value_range(X))
    counts = None if weights is None else upload(on_grid(weights, enough))
    _, rows, cores = map(host, ops.core_neighbors(points, points, k, enough, counts))
    squares = cdist(X, X, "sqeuclidean")
    assert_array_equal(rows, np.argsort(squares, axis=1, kind="stable")[:, :k])
    expected = core_rdists(squares, np.ones(len(X)) if weights is None else weights, enough)
    assert_allclose(cores, expected, rtol=1e-13)


@pytest.mark.parametrize("X", [normal(450), reference.lattice(450, 9, size=3)], ids=["2", "9"])
@pytest.mark.parametrize(("k", "enough"), [(1, 3), (6, 130), (400, 2), (2, 10**6)])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("budget", [2**17, 2**29])
def test_core_distances(backend, X, k, enough, weighted, budget):
    weights = np.where(X[:, 0] < 1, 2.0**-10, 2.0 ** (np.arange(450) % 7)) if weighted else None
    with covey.config_context(memory_budget=budget):
        ops = backend_for(backend.array(X))
        check_core_neighbors(backend.array, ops, X, weights, k, enough)


@pytest.mark.parametrize("layout", ["rows", "sparse rows", "matrix", "graph"])
def test_long_lists(backend, layout):
    X, options = reference.lattice(500, 3, size=9) + 1, {"include_self": True}
    X = X[np.sort(np.unique(X, axis=0, return_index=True)[1])]
    X, k = np.r_[X, X + 20], 500
    D = cdist(X, X)
    data = X if "rows" in layout else D
    data = sparse.csr_array(data) if layout in ("sparse rows", "graph") else backend.array(data)
    metric = "euclidean" if "rows" in layout else "precomputed"
    found = covey.nearest_neighbors(data, k, metric=metric, **options)[1]
    assert_array_equal(host(found), np.argsort(D, axis=1, kind="stable")[:, :k])
    curve = covey.suggest_eps(data, k, metric=metric).distances
    assert_allclose(host(curve), np.sort(np.sort(D, axis=1)[:, k - 1]))


@pytest.fixture
def no_long_sorted_lists(monkeypatch):
    """Insertion into sorted lists is the step that costs k^2 a row."""
    new_lists = neighbors._new_lists

    def checked(k):
        assert k < 100
        return new_lists(k)

    monkeypatch.setattr(neighbors, "_new_lists", checked)
    with CPU.activate():
        yield


def test_heavy_rows_are_so_many_rows(backend):
    X = normal(4000 if backend is CPU else 300)
    heavy = covey.HDBSCAN(5000).fit_predict(backend.array(X), sample_weight=1000)
    assert_array_equal(host(heavy), host(covey.HDBSCAN(5).fit_predict(backend.array(X))))


def test_light_rows_and_large_sizes_need_no_long_sorted_list(no_long_sorted_lists):
    X = normal(2000)
    weights = np.where(X[:, 0] < 0, 2.0**-10, 1)
    for size, counts in (5, weights), (1000, np.ones(2000)), (5000, np.full(2000, 1000.0)):
        cores = covey.HDBSCAN(size).fit(X, sample_weight=counts)._hierarchy.cores
        assert_allclose(cores**2, core_rdists(cdist(X, X, "sqeuclidean"), counts, size))


def test_cities_by_population(data_folder, no_long_sorted_lists):
    cities = np.load(data_folder / "large" / "geonames_cities.npz")
    X, people = cities["X"][::8], cities["population"][::8]
    labels = covey.HDBSCAN(1_000_000).fit_predict(X, sample_weight=people)
    assert labels.max() > 20 and np.bincount(labels + 1, people)[1:].min() >= 1_000_000


def test_suggest_eps_keeps_to_the_budget(backend):
    X = backend.array(normal(30_000 if backend is CPU else 1500))
    with covey.config_context(memory_budget=2**23):
        assert with_peak(covey.suggest_eps, X, 500)[1] < 2**23


@pytest.mark.parametrize("remote", [1e4, FILL])
def test_a_remote_row_does_not_move_the_suggested_eps(backend, remote):
    X = reference.blobs(600, 2)
    with_remote = covey.suggest_eps(backend.array(np.r_[X, [[remote, 0]]])).eps
    assert with_remote == pytest.approx(covey.suggest_eps(X).eps, rel=0.05)


def wide_range(kind, n, d):
    X, random = sheet(n, d), np.random.default_rng(2)
    match kind:
        case "one fill":
            X[0, 1] = FILL
        case "remote row":
            X[n // 2] = -1e99
        case "many fills":
            X[::3, 1] = FILL
        case "constant fill":
            X[1:, 1] = FILL
        case "steps":
            X[:, 0] += 1e5 * random.integers(4, size=n)
        case "far groups":
            X += 1e9 * random.normal(size=(3, d))[random.integers(3, size=n)]
    return X


RANGES = ["one fill", "remote row", "many fills", "constant fill", "steps", "far groups"]


@pytest.mark.parametrize("kind", RANGES)
@pytest.mark.parametrize("d", [6, 20, 131])
def test_wide_ranges_are_searched_exactly(backend, kind, d):
    X = wide_range(kind, 1100 if backend is CPU else 150, d)
    D, rows = cdist(X, X), backend.array(X)
    found = covey.nearest_neighbors(rows, 4, include_self=True)[1]
    ordinary = abs(X).max(axis=1) < (np.inf if "fills" in kind or "constant" in kind else 1e30)
    ordinary[0] = False  # a remote row is equally far from all the others, up to rounding
    assert_array_equal(host(found)[ordinary], np.argsort(D, axis=1, kind="stable")[ordinary, :4])
    for radius in (0.3, 1e7, 1e20, 1e40):
        assert_array_equal(host(covey.radius_counts(rows, radius)), (radius >= D).sum(axis=1))


@pytest.mark.parametrize("kind", RANGES)
@pytest.mark.parametrize("d", [2, 6, 20, 60])
def test_wide_ranges_leave_each_tile_few_others_to_visit(kind, d):
    X = wide_range(kind, 8192, d)
    points = cpu.build_index(X, EUCLIDEAN, cpu.value_range(X))
    tree, keys = points.tree, points.layout.filter
    low, high = (ends[len(ends) // 2 :].astype(float) for ends in (tree.boxes.low, tree.boxes.high))
    gaps = np.maximum(low[:, None] - high, low - high[:, None]).clip(min=0)
    doubt = 0 if keys is None else keys.box_error.of_norm * tree.tiles.norms[:, :1] + 2.0**-100
    assert np.median((np.square(gaps).sum(axis=2) <= doubt).sum(axis=1)) < 24  # of 256
    if kind in ("one fill", "remote row") and d > 4:
        assert keys is not None


def test_float64_tiles_give_the_bits_of_the_portable_path():
    X = wide_range("far groups", 1100, 21)
    assert cpu.build_index(X, EUCLIDEAN, cpu.value_range(X)).layout.filter is None
    with CPU.activate():
        found = covey.nearest_neighbors(X, 3)[0]
    with covey.config_context(backend="portable"):
        assert_array_equal(found, covey.nearest_neighbors(X, 3)[0])


@pytest.mark.parametrize("d", [2, 20])
def test_only_the_first_duplicates_are_searched(backend, d):
    X, weights = normal(1200, d), np.full(1200, 0.25)
    X[::2] = 0
    for counts, enough, most in (None, 0, 3), (None, 7, 7), (weights, 7, 29):
        with read_rows(backend.array(X), counts) as rows:
            kept = first_duplicates(rows, EUCLIDEAN, rows.arange(1200), 3, enough)
        assert_array_equal(host(kept), np.union1d(np.arange(1, 1200, 2), np.arange(most) * 2))
    queries = X[:40] + 1e-4
    found = covey.nearest_neighbors(backend.array(queries), 5, backend.array(X))[1]
    assert_array_equal(host(found), np.argsort(cdist(queries, X), kind="stable")[:, :5])


@pytest.mark.parametrize("period", [2, 20, 32])
def test_periodic_duplicates_are_found(period):
    with read_rows(np.tile(normal(period), (2000, 1))) as rows:
        assert_array_equal(first_duplicates(rows, EUCLIDEAN, rows.arange(rows.n), 1), range(period))


def test_predict_near_many_duplicates(monkeypatch):
    X, nearest, searched = normal(3000), cpu.nearest, []
    X[:1500] = 0

    def counting(queries, targets, *args):
        searched.append((targets.X[targets.tree.rows[targets.is_alive]] == 0).all(axis=1).sum())
        return nearest(queries, targets, *args)

    with CPU.activate():
        model = covey.DBSCAN(0.1).fit(X)
        monkeypatch.setattr(cpu, "nearest", counting)
        labels = model.predict(X + 1e-4)
    distances = cdist(X + 1e-4, model.components_)
    nearest_labels = model.labels_[model.core_sample_indices_][distances.argmin(axis=1)]
    assert_array_equal(labels, np.where(distances.min(axis=1) <= 0.1, nearest_labels, -1))
    assert max(searched) == 1


@pytest.mark.parametrize("unit", ["km", "radians"])
@pytest.mark.parametrize(("longitudes", "middle"), [((179.9, -179.9), 180), ((350, 352), 351)])
def test_a_centroid_on_the_sphere(backend, unit, longitudes, middle):
    X = np.array([(a, b) for a in (-17, -17.1) for b in longitudes])
    scale = 1.0 if unit == "km" else np.pi / 180
    options = {"metric": "haversine", "metric_params": {"unit": unit}, "allow_single_cluster": True}
    model = covey.HDBSCAN(4, store_centers="centroid", **options).fit(backend.array(X * scale))
    latitude, longitude = host(model.centroids_)[0] / scale
    assert_allclose([latitude, abs(longitude)], [-17.05, middle], atol=0.06)
