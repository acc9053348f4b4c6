"""Checks of linkage matrices by brute force."""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from covey.hierarchy.linkage import reducible


@contextmanager
def matrix_of(most):
    """Make passes over lists until this many clusters are left, or with None as many as usual."""
    usual = reducible._largest_matrix
    with patch.object(reducible, "_largest_matrix", lambda *args: most or usual(*args)):
        yield


def assert_same_tree(tree, expected):
    assert_allclose(tree[:, 2], expected[:, 2], rtol=1e-8)
    assert_array_equal(tree[:, [0, 1, 3]], expected[:, [0, 1, 3]])


def assert_greedy(X, tree, method, graph=None, metric="euclidean"):
    """Each merge is at the true linkage of its clusters, and no pair that may merge is nearer."""
    n = len(X)
    distances = cdist(X, X, metric)
    linkages, allowed = np.zeros((2 * n, 2 * n)), np.zeros((2 * n, 2 * n), bool)
    linkages[:n, :n] = distances
    allowed[:n, :n] = True if graph is None else (graph + graph.T).toarray() != 0
    np.fill_diagonal(allowed, False)
    clusters = {i: (np.array([i]), np.ones(1)) for i in range(n)}

    def between(a, b):
        (rows, shares), (others, other_shares) = clusters[a], clusters[b]
        if method in ("ward", "centroid"):
            gap = np.linalg.norm(shares @ X[rows] - other_shares @ X[others])
            return gap * (2 / (1 / len(rows) + 1 / len(others))) ** 0.5 if method == "ward" else gap
        block = distances[rows][:, others]
        if method in ("single", "complete"):
            return block.min() if method == "single" else block.max()
        return shares @ block @ other_shares

    for new, (a, b, height, size) in enumerate(tree, n):
        a, b = int(a), int(b)
        assert allowed[a, b]
        assert_allclose([linkages[a, b], linkages[allowed].min()], height, rtol=1e-9, atol=1e-12)
        rows, shares = map(np.concatenate, zip(clusters.pop(a), clusters.pop(b), strict=True))
        assert size == len(rows)
        clusters[new] = rows, shares / 2 if method == "weighted" else np.full(len(rows), 1 / size)
        near = allowed[a] | allowed[b]
        allowed[new] = allowed[:, new] = near
        allowed[[a, b]] = allowed[:, [a, b]] = False
        for other in np.flatnonzero(allowed[new]):
            linkages[new, other] = linkages[other, new] = between(new, other)
    assert not allowed.any()
