import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.spatial.distance import cdist

from covey.hierarchy.cure.estimator import CURE
from tests.backends import host
from tests.reference import as_sets, blobs, lattice


def representatives(members, count, shrink):
    mean = members.mean(axis=0)
    chosen = [cdist(members, [mean]).argmax()]
    while len(chosen) < min(count, len(members)):
        chosen.append(cdist(members, members[chosen]).min(axis=1).argmax())
    return members[chosen] + shrink * (mean - members[chosen])


def by_definition(X, k, count, shrink):
    labels, points, owners = np.arange(len(X)), X, np.arange(len(X))
    for _ in range(len(X) - k):
        distances = np.where(owners[:, None] < owners, cdist(points, points), np.inf)
        a, b = min(map(tuple, owners[np.argwhere(distances == distances.min())]))
        labels[labels == b] = a
        new, kept = representatives(X[labels == a], count, shrink), ~np.isin(owners, (a, b))
        points, owners = np.r_[points[kept], new], np.r_[owners[kept], [a] * len(new)]
    return labels, points


def test_matches_pyclustering(backend, data_folder):
    record = json.loads((data_folder / "reference" / "cure_hepta.json").read_text())
    for run in record["runs"]:
        model = CURE(run["n_clusters"], run["n_representatives"], run["shrink"])
        labels = host(model.fit_predict(backend.array(record["X"])))
        assert as_sets(labels) == as_sets(run["labels_cpp"])


@pytest.mark.parametrize(("d", "count", "shrink"), [(1, 3, 0.2), (2, 5, 0.3), (40, 4, 0.6)])
def test_follows_its_definition(backend, d, count, shrink):
    X = blobs(220, d, spread=2, dtype=np.float32)
    labels, points = by_definition(X.astype(float), 6, count, shrink)
    model = CURE(6, count, shrink).fit(backend.array(X))
    assert as_sets(host(model.labels_)) == as_sets(labels)
    found = host(model.representatives_)
    assert_allclose(np.sort(found, axis=0), np.sort(points, axis=0), atol=1e-12)
    own = host(model.predict(model.representatives_))
    assert_array_equal(own, host(model.representative_labels_))


@pytest.mark.parametrize(("method", "count", "shrink"), [("single", 10**6, 0), ("centroid", 1, 1)])
def test_its_limits_are_known_linkages(method, count, shrink):
    X = blobs(900, 3)
    tree = linkage(X, method)
    tree[:, 2] = np.arange(len(tree))  # cut by the order of the merges, despite inversions
    labels = CURE(20, count, shrink).fit_predict(X)
    assert as_sets(labels) == as_sets(cut_tree(tree, 20)[:, 0])


def test_ties_go_to_the_first_rows_in_any_units(backend):
    X = lattice(120, 2, size=12)
    expected = as_sets(by_definition(X, 30, 120, 0)[0])
    assert as_sets(host(CURE(30, 120, 0).fit_predict(backend.array(X)))) == expected
    labels = host(CURE(9).fit_predict(backend.array(X)))
    for unit in (2.0**-100, 2.0**100):
        assert_array_equal(host(CURE(9).fit_predict(backend.array((X + 2**31) * unit))), labels)


def test_a_sample_labels_every_row(backend):
    truth = np.arange(900) % 3
    X = blobs(900, 2, k=1) + 20 * truth[:, None]
    model = CURE(3, sample_size=60, random_state=0).fit(backend.array(X))
    assert as_sets(host(model.labels_)) == as_sets(truth)


def test_removing_outliers_frees_their_clusters(backend):
    truth = np.r_[np.arange(300) % 2, 0, 0, 0, 0, 1]
    X = blobs(305, 2, k=1) + 15 * truth[:, None]
    X[300:304] -= 60
    X[304] += 90
    assert as_sets(host(CURE(2).fit_predict(backend.array(X)))) != as_sets(truth)
    model = CURE(2, remove_outliers=True).fit(backend.array(X))
    assert as_sets(host(model.labels_)) == as_sets(truth)
    assert set(range(300, 305)) <= set(host(model.outlier_indices_))


@pytest.mark.parametrize("prune", [False, True])
@pytest.mark.parametrize(("n", "k"), [(1, 1), (2, 1), (5, 5), (200, 3)])
def test_equal_rows_still_give_k_clusters(n, k, prune):
    labels = CURE(k, remove_outliers=prune).fit_predict(np.ones((n, 2)))
    assert set(labels) == set(range(k))


@pytest.mark.parametrize("options", [{"shrink": 2}, {"sample_size": 1}, {"n_representatives": 0}])
def test_refusals(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        CURE(**options).fit(np.ones((4, 2)))
