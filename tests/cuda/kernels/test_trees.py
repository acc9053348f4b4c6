"""The searches between clusters, and the methods on them, through the CUDA dispatch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy

from covey.density.hdbscan.estimator import HDBSCAN
from covey.hierarchy.linkage.tree import linkage
from covey.ops import to_host
from covey.ops.cuda import kernels
from tests.backends import brute_force
from tests.hierarchy.trees import assert_same_tree, matrix_of
from tests.ops.test_trees import CASES, check_groups, check_other_clusters
from tests.reference import blobs


@pytest.mark.parametrize(("metric", "d", "k"), CASES)
def test_nearest_other_cluster(cupy, metric, d, k):
    check_other_clusters(cupy.asarray, kernels, kernels, metric, d, k)


@pytest.mark.parametrize("metric", ["sqeuclidean", "cityblock"])
def test_groups(cupy, metric):
    check_groups(cupy.asarray, kernels, metric, 2)


@pytest.mark.parametrize("method", ["single", "ward", "average", "centroid"])
def test_linkage(cupy, method):
    X = blobs(70, 2)
    with matrix_of(32):
        tree = linkage(cupy.asarray(X), method)
    assert_same_tree(tree.get(), hierarchy.linkage(X, method))


def test_hdbscan(cupy):
    X, weights = blobs(70, 2), np.arange(70) % 3
    with brute_force():
        expected = HDBSCAN(store_centers="both").fit(X, sample_weight=weights)
    model = HDBSCAN(store_centers="both").fit(cupy.asarray(X), sample_weight=cupy.asarray(weights))
    assert expected.labels_.max() > 0
    assert_array_equal(model.predict(cupy.asarray(X)).get(), expected.labels_)
    for name in ("labels_", "probabilities_", "centroids_"):
        assert_allclose(to_host(getattr(model, name)), getattr(expected, name))
