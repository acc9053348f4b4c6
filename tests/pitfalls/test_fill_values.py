"""Many rows with a fill value in one column, which are all equally far from the other rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from sklearn.datasets import make_blobs

import covey
from covey.ops import EUCLIDEAN, cpu
from covey.ops.cpu.search import index, other_clusters
from tests.backends import CPU, host


def filled(n, d, fill, columns=(1,)):
    """Rows on a plane, of which half have the fill value, and which those are."""
    random = np.random.default_rng(2)
    X, has_fill = random.normal(size=(n, 2)) @ random.normal(size=(2, d)), random.permutation(n) % 2
    X[np.ix_(has_fill == 1, columns)] = fill
    return X, has_fill


def search_from(points, chosen):
    """The nearest of the other rows to the `chosen` ones."""
    n, limits = len(chosen), np.where(chosen, np.inf, -1.0)
    facts = chosen, np.zeros(n), np.full(n, 0.5), limits
    costs, rows = cpu.nearest_other_cluster(points, EUCLIDEAN, 1, *facts)
    return costs[chosen == 1, 0], rows[chosen == 1, 0]


@pytest.mark.parametrize(("d", "columns"), [(3, [1]), (6, [1]), (20, [1]), (20, [1, 4, 9])])
@pytest.mark.parametrize("fill", [1e20, 1e36])
def test_tied_tiles_are_not_visited(d, columns, fill):
    X, has_fill = filled(2048, d, fill, columns)
    points = cpu.build_index(X, EUCLIDEAN, cpu.value_range(X))
    points, first = index.without_filter(points, EUCLIDEAN), has_fill.argmin()
    # These tiles' boxes stay as they are, but a search that entered one would find a nearer row.
    rows = points.tree.rows
    decoys = ~has_fill[rows].any(axis=1) & (rows != first).all(axis=1)
    assert decoys.sum() == 31
    points.tree.tiles.values[decoys, 1] = fill
    costs, found = search_from(points, has_fill)
    assert_allclose(costs, len(columns) * fill**2)
    assert_array_equal(found, first)


@pytest.mark.parametrize(("fill", "gives_up"), [(-9999, True), (-9, False)])
def test_the_float32_filter_is_dropped_if_it_cannot_tell_pairs_apart(monkeypatch, fill, gives_up):
    (X, has_fill), calls = filled(4096, 6, fill), []
    X[has_fill == 0, 1] *= 0.1
    monkeypatch.setattr(index, "_filter_pays", lambda _: True)
    monkeypatch.setattr(
        other_clusters, "without_filter", lambda *a: calls.append(a) or index.without_filter(*a)
    )
    costs, _ = search_from(cpu.build_index(X, EUCLIDEAN, cpu.value_range(X)), 1 - has_fill)
    assert len(calls) == gives_up
    squares = covey.pairwise_distances(X[has_fill == 1], X[has_fill == 0], metric="sqeuclidean")
    assert costs.min() == squares.min()


@pytest.mark.parametrize("d", [3, 6, 20])
@pytest.mark.parametrize("fill", [-9999, 1e8, 1e36])
def test_single_linkage_is_exact(d, fill):
    X = filled(1500, d, fill)[0]
    with CPU.activate():
        heights = covey.linkage(X, "single")[:, 2]
    assert_allclose(heights, hierarchy.linkage(X, "single")[:, 2], rtol=1e-14)


def test_cure_keeps_the_filled_rows_together():
    blobs = make_blobs(3000, centers=[[0, 0], [12, 0], [0, 12], [12, 12]], random_state=0)[0]
    fills = np.c_[np.full(600, 9.96921e36), np.random.default_rng(0).normal(size=600)]
    with CPU.activate():
        labels = host(covey.CURE(5).fit_predict(np.r_[blobs, fills]))
    assert np.bincount(labels).tolist() == [750, 750, 750, 750, 600]
