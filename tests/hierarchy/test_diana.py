import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import fcluster, is_valid_linkage
from scipy.spatial.distance import cdist

import covey
from covey.hierarchy.diana.estimator import DIANA
from tests.backends import host
from tests.reference import as_sets, blobs, lattice

RANKS = {"diameter": np.max, "size": len, "error": lambda D: np.sum(D**2) / len(D)}


def by_definition(distances, k, split="diameter"):
    labels = np.zeros(len(distances), int)
    for new in range(1, k):
        ranks = [RANKS[split](distances[np.ix_(labels == c, labels == c)]) for c in range(new)]
        rest = list(np.flatnonzero(labels == np.argmax(ranks)))
        group = [rest.pop(distances[np.ix_(rest, rest)].sum(axis=1).argmax())]
        while len(rest) > 1:
            gains = distances[np.ix_(rest, rest)].sum(axis=1) / (len(rest) - 1)
            gains -= distances[np.ix_(rest, group)].mean(axis=1)
            if gains.max() <= 0:
                break
            group.append(rest.pop(gains.argmax()))
        labels[group] = new
    return labels


@pytest.mark.parametrize(
    ("name", "metric"), [("random", "euclidean"), ("random", "manhattan"), ("hepta", "euclidean")]
)
def test_matches_r(backend, data_folder, name, metric):
    record = json.loads((data_folder / "reference" / f"r_cluster_{name}.json").read_text())
    X, expected = backend.array(record["X"]), record[metric]["diana"]
    model = DIANA(metric=metric, compute_full_tree=True).fit(X)
    tree = host(model.linkage_matrix_)
    assert is_valid_linkage(tree)
    assert_allclose(tree[:, 2], expected["heights_sorted"], rtol=1e-12)
    assert_allclose(model.divisive_coefficient_, expected["coefficient"], rtol=1e-12)
    for k, labels in expected["labels"].items():
        assert as_sets(fcluster(tree, int(k), "maxclust")) == as_sets(labels)
        assert as_sets(host(DIANA(int(k), metric=metric).fit_predict(X))) == as_sets(labels)


@pytest.mark.parametrize(
    ("d", "metric", "split"),
    [
        (2, "euclidean", "diameter"),
        (30, "euclidean", "error"),
        (3, "cityblock", "size"),
        (4, "cosine", "diameter"),
    ],
)
def test_follows_its_definition(backend, d, metric, split):
    X = blobs(330, d, k=4, spread=3)
    distances = cdist(X, X, metric)
    expected = as_sets(by_definition(distances, 7, split))
    for values, name in (X, metric), (distances, "precomputed"):
        labels = DIANA(7, metric=name, split=split).fit_predict(backend.array(values))
        assert as_sets(host(labels)) == expected


def test_a_threshold_bounds_every_diameter():
    X = blobs(500, 2)
    tree = DIANA(compute_full_tree=True).fit(X).linkage_matrix_
    model = DIANA(None, distance_threshold=tree[-9, 2]).fit(X)
    assert model.n_clusters_ == 10 and model.linkage_matrix_ is None
    widths = [cdist(X[model.labels_ == c], X[model.labels_ == c]).max() for c in range(10)]
    assert_allclose(max(widths), tree[-10, 2])


def test_ties_fall_alike_on_every_backend_budget_and_shift(backend):
    X = lattice(300, 2, size=7)
    with covey.config_context(backend="kernels"):
        expected = DIANA(12).fit_predict(X)
    with covey.config_context(memory_budget=2**17, n_threads=3):
        assert_array_equal(host(DIANA(12).fit_predict(backend.array(X + 1.8e9))), expected)


def test_copies_are_parted_last(backend):
    X = np.repeat([0.0, 50, 53, 59], [200, 3, 3, 3])[:, None]
    model = DIANA(4, split="size", compute_full_tree=True).fit(backend.array(X))
    assert_array_equal(host(model.labels_), np.repeat(range(4), [200, 3, 3, 3]))
    assert_array_equal(host(model.linkage_matrix_)[-4:, 2], [0, 3, 9, 59])


def test_one_row():
    model = DIANA(1, compute_full_tree=True).fit([[1.0]])
    assert model.labels_.tolist() == [0] and model.linkage_matrix_.shape == (0, 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"distance_threshold": 1}, "Exactly one"),
        ({"n_clusters": None, "distance_threshold": 1, "split": "size"}, "diameter"),
        ({"split": "width"}, "'error'"),
        ({"n_clusters": 9}, "n_samples=4"),
        ({"metric": "precomputed"}, "square"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        DIANA(**options).fit(np.ones((4, 2)))
