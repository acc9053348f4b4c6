"""The searches between clusters, against brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from covey.ops import SQUARED_EUCLIDEAN, Distance, Term, backend_for
from tests.backends import host
from tests.reference import lattice

DISTANCES = {"sqeuclidean": SQUARED_EUCLIDEAN, "cityblock": Distance(Term.ABSOLUTE)}
CASES = [("sqeuclidean", 2, 1), ("sqeuclidean", 3, 10), ("sqeuclidean", 40, 2), ("cityblock", 5, 1)]


def check_other_clusters(upload, ops, trees, metric, d, k):
    random, n = np.random.default_rng(0), 90
    X, groups = lattice(n, d, size=6), random.integers(30, size=n)
    floors, spreads = random.choice([0, 0.5, 2, np.inf], n), random.choice([0.25, 0.5, 3], n)
    limits = random.choice([-1, 1.5, np.inf, np.inf], n)
    points = ops.build_index(upload(X), DISTANCES[metric], ops.value_range(upload(X)))
    traits = map(upload, (groups, floors, spreads, limits))
    costs, rows = map(host, trees.nearest_other_cluster(points, DISTANCES[metric], k, *traits))
    every = cdist(X, X, metric) / np.add.outer(spreads, spreads)
    every = np.maximum(every, np.maximum.outer(floors, floors))
    every[(groups[:, None] == groups) | (every > limits[:, None])] = np.inf
    expected = np.sort(every)[:, :k]
    order = np.where(expected < np.inf, np.argsort(every, kind="stable")[:, :k], -1)
    certain = expected <= np.array([expected[groups == g, -1].min() for g in groups])[:, None]
    assert_array_equal(costs[certain], expected[certain])
    assert_array_equal(rows[certain], order[certain])
    assert (costs >= expected).all()


def check_groups(upload, trees, metric, d, sizes=(1, 3, 2, 1, 5, 1, 2)):
    random, starts = np.random.default_rng(0), np.cumsum([0, *sizes])
    X, distance = random.random((starts[-1], d)), DISTANCES[metric]
    for shares in (None, random.random(len(X))):
        fold, weights = (np.maximum, 1) if shares is None else (np.add, np.outer(shares, shares))
        expected = fold.reduceat(
            fold.reduceat(cdist(X, X, metric) * weights, starts[:-1]), starts[:-1], axis=1
        )
        given = upload(X), upload(starts), None if shares is None else upload(shares), distance
        assert_allclose(np.tril(host(trees.group_distances(*given)), -1), np.tril(expected, -1))
        np.fill_diagonal(expected, np.inf)
        values, found = map(host, trees.nearest_groups(*given, 3))
        assert_allclose(values, np.sort(expected)[:, :3])
        assert_array_equal(found, np.argsort(expected)[:, :3])


def backends_for(backend):
    X = backend.array(np.zeros((1, 1)))
    ops = backend_for(X)
    return ops, ops


@pytest.mark.parametrize(("metric", "d", "k"), CASES)
def test_nearest_outside(backend, metric, d, k):
    check_other_clusters(backend.array, *backends_for(backend), metric, d, k)


@pytest.mark.parametrize(("metric", "d"), [("cityblock", 2), ("sqeuclidean", 30)])
def test_groups(backend, metric, d):
    check_groups(backend.array, backends_for(backend)[1], metric, d, [1, 2, 7] * 15 + [100, 1])
