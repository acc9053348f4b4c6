import pickle

import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning

import covey
from covey.hierarchy.birch.estimator import Birch
from tests.backends import host
from tests.reference import as_sets, blobs, lattice


@pytest.mark.parametrize(
    ("d", "threshold", "branching"), [(2, 0.3, 50), (3, 0.5, 2), (3, 0.4, 16), (20, 3.5, 7)]
)
def test_agrees_with_scikit_learn(backend, d, threshold, branching):
    X = blobs(700, d)
    options = {"threshold": threshold, "branching_factor": branching, "n_clusters": 6}
    model, peer = Birch(**options).fit(backend.array(X)), sklearn.cluster.Birch(**options).fit(X)
    # In scikit-learn, rounding decides which half of a split node comes first.
    centers, expected = host(model.subcluster_centers_), peer.subcluster_centers_
    assert_allclose(centers[centers[:, 0].argsort()], expected[expected[:, 0].argsort()])
    assert as_sets(host(model.labels_)) == as_sets(peer.labels_)
    assert host(model.subcluster_sizes_).sum() == len(X)
    assert_array_equal(host(model.predict(backend.array(X))), host(model.labels_))
    distances = host(model.transform(backend.array(X[:9])))
    assert_allclose(distances, cdist(X[:9], centers), atol=1e-9)


@pytest.mark.parametrize(("shift", "dtype"), [(2e4, np.float32), (1.8e9, np.float64)])
def test_knots_far_from_the_origin(backend, shift, dtype):
    knots = np.arange(400) % 8
    X = np.random.default_rng(0).uniform(-0.07, 0.07, (400, 2)) + np.outer(knots, [4, 0])
    model = Birch(n_clusters=None).fit(backend.array((X + shift).astype(dtype)))
    assert_array_equal(host(model.labels_), knots)


def test_a_deep_tree_round_trips_and_goes_on():
    X = np.arange(1500.0)[:, None]
    model = Birch(threshold=0.1, branching_factor=5, n_clusters=None).fit(X)
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.predict(X), model.labels_)
    assert len(copy.partial_fit(X + 0.5).subcluster_centers_) == 3000


@pytest.mark.parametrize("branching", [4, 10**12])
def test_batches_give_the_bits_of_one_fit(backend, branching):
    X = blobs(300, 3)
    whole = Birch(branching_factor=branching).fit(backend.array(X))
    model = Birch(branching_factor=branching, n_clusters=None)
    for batch in np.split(X, [1, 20, 200]):
        model.partial_fit(backend.array(batch))
    model.set_params(n_clusters=3).partial_fit()
    assert_array_equal(host(model.subcluster_centers_), host(whole.subcluster_centers_))
    assert_array_equal(host(model.predict(backend.array(X))), host(whole.labels_))


def test_rows_on_disk(tmp_path):
    X = blobs(3000, 3)
    np.save(tmp_path / "X.npy", X)
    with covey.config_context(memory_budget=2**15):
        model = Birch().fit(np.load(tmp_path / "X.npy", mmap_mode="r"))
    whole = Birch().fit(X)
    assert_array_equal(model.subcluster_centers_, whole.subcluster_centers_)
    assert_array_equal(model.labels_, whole.labels_)


def test_threshold_zero_keeps_the_distinct_rows():
    X = lattice(300, 2, size=5) * 0.1
    assert len(Birch(threshold=0).fit(X).subcluster_centers_) == 25


def test_another_estimator_as_the_global_step(backend):
    X, step = blobs(200, 2), covey.KMeans(4, random_state=0)
    model = Birch(n_clusters=step, compute_labels=False).fit(backend.array(X))
    assert not hasattr(step, "labels_") and not hasattr(model, "labels_")
    expected = step.fit_predict(host(model.subcluster_centers_))
    assert_array_equal(host(model.subcluster_labels_), expected)


def test_warns_of_too_few_subclusters():
    with pytest.warns(ConvergenceWarning, match="only 1 subclusters"):
        assert Birch(threshold=100).fit(blobs(50, 2)).labels_.max() == 0


def test_a_failed_batch_leaves_the_tree_as_it_was():
    X = blobs(200, 2)
    model = Birch().fit(X[:100])
    with pytest.raises(ValueError, match="n_clusters"):
        model.set_params(n_clusters=covey.KMeans(10**6)).partial_fit(X + 50)
    with pytest.raises(ValueError, match="branching_factor"):
        model.set_params(n_clusters=3, branching_factor=9).partial_fit(X + 50)
    model.set_params(branching_factor=50).partial_fit(X[100:])
    assert_array_equal(model.subcluster_centers_, Birch().fit(X).subcluster_centers_)
