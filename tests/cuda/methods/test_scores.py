"""The scores, the metrics and the choice of parameters, with their input on a GPU."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covey
from covey import metrics
from covey.selection import select_k, suggest_eps
from tests.backends import brute_force
from tests.distances.cases import NAMES, case
from tests.reference import blobs

X = blobs(40, 3, k=3)
TRUE, PRED = np.arange(40) % 3, (X[:, 0] > X[:, 0].mean()).astype(np.int32)
OF_ROWS = [name for name in metrics.__all__ if name.startswith(("sil", "cal", "dav"))]


def on_host(value):
    return value.get() if hasattr(value, "get") else value


@pytest.mark.parametrize("name", metrics.__all__)
def test_scores_equal_the_hosts(cupy, name):
    score, first = getattr(metrics, name), X if name in OF_ROWS else TRUE
    with brute_force():
        expected = score(first, PRED)
    for labels in (cupy.asarray(PRED), PRED.astype(str)):
        found = score(cupy.asarray(first), labels)
        assert isinstance(found, cupy.ndarray) == isinstance(expected, np.ndarray)
        assert_allclose(on_host(found), expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("name", NAMES)
def test_every_metric(cupy, name):
    found = case(name, 20, 3)
    rows, options = cupy.asarray(found.X), {"metric": found.metric, **found.params}
    expected = found.own_distances()
    assert_allclose(covey.pairwise_distances(rows, **options).get(), expected, atol=1e-9)
    lengths = covey.nearest_neighbors(rows, 3, **options)[0]
    assert_allclose(lengths.get(), np.sort(expected)[:, 1:4], atol=1e-9)


def test_precomputed_distances(cupy):
    distances = covey.pairwise_distances(cupy.asarray(X))
    found = metrics.silhouette_score(distances, PRED, metric="precomputed", sample_size=40)
    assert found == pytest.approx(metrics.silhouette_score(X, PRED))


def test_choices_equal_the_hosts(cupy):
    assert_array_equal(suggest_eps(cupy.asarray(X)).distances.get(), suggest_eps(X).distances)
    found = select_k(cupy.asarray(X), [2, 3, 4], random_state=0)
    assert found.choices == select_k(X, [2, 3, 4], random_state=0).choices
