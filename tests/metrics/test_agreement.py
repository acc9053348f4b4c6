"""The scores that compare two partitions."""

import itertools
import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.stats import hypergeom
from sklearn.metrics import cluster as theirs

from covey import metrics
from tests.backends import host
from tests.memory import with_peak

SHARED = [
    "adjusted_mutual_info_score",
    "adjusted_rand_score",
    "completeness_score",
    "fowlkes_mallows_score",
    "homogeneity_score",
    "normalized_mutual_info_score",
    "rand_score",
    "v_measure_score",
]
UP_TO_ONE = [*SHARED, "purity_score", "inverse_purity_score"]


def related_labels(n, classes, clusters, seed=0):
    random = np.random.default_rng(seed)
    true = (classes * random.random(n) ** 2).astype(int)
    pred = np.where(random.random(n) < 0.6, true % clusters, random.integers(clusters, size=n))
    return true * 3 - 1, pred - 1


@pytest.mark.parametrize("shape", [(7, 3, 2), (60, 2, 40), (500, 12, 7), (3000, 3, 2)])
def test_scores_match_scikit_learn(backend, shape):
    true, pred = related_labels(*shape)
    given = backend.array(true), backend.array(pred)
    for name in [*SHARED, "mutual_info_score"]:
        score = getattr(metrics, name)(*given)
        assert type(score) is float
        assert score == pytest.approx(getattr(theirs, name)(true, pred), abs=1e-11), name
    for name in ("contingency_matrix", "pair_confusion_matrix"):
        table = getattr(metrics, name)(*given)
        assert type(table) is type(given[0])
        assert table.device == given[0].device
        np.testing.assert_array_equal(host(table), getattr(theirs, name)(true, pred))
    table = theirs.contingency_matrix(true, pred)
    assert metrics.purity_score(*given) == table.max(axis=0).sum() / len(true)
    assert metrics.inverse_purity_score(*given) == table.max(axis=1).sum() / len(true)


def test_options_match_scikit_learn(backend):
    true, pred = related_labels(200, 5, 8)
    given = backend.array(true), backend.array(pred)
    for name, method in itertools.product(
        ("normalized_mutual_info_score", "adjusted_mutual_info_score"),
        ("min", "geometric", "arithmetic", "max"),
    ):
        expected = getattr(theirs, name)(true, pred, average_method=method)
        assert getattr(metrics, name)(*given, average_method=method) == pytest.approx(expected)
    for beta in (0, 0.3, 4):
        expected = theirs.homogeneity_completeness_v_measure(true, pred, beta=beta)
        found = metrics.homogeneity_completeness_v_measure(*given, beta=beta)
        assert found == pytest.approx(expected)
    table = theirs.contingency_matrix(true, pred)
    np.testing.assert_array_equal(metrics.contingency_matrix(*given, sparse=True).toarray(), table)
    np.testing.assert_array_equal(host(metrics.contingency_matrix(*given, eps=0.5)), table + 0.5)
    padded = np.pad(table, 1)
    for own in (backend.array(padded), sparse.csr_matrix(padded)):
        found = metrics.mutual_info_score(None, None, contingency=own)
        assert found == pytest.approx(theirs.mutual_info_score(true, pred))


@pytest.mark.parametrize("labels", [[4], [0, 1], [2, 2, 2], [0, 1, 2, 3], [0, 0, 1, 5, 5, 5, 7]])
def test_identical_partitions_score_exactly_one(backend, labels):
    true, pred = backend.array(labels), backend.array(-np.array(labels))
    assert {name: getattr(metrics, name)(true, pred) for name in UP_TO_ONE} == dict.fromkeys(
        UP_TO_ONE, 1.0
    )
    assert metrics.v_measure_score(true, pred, beta=0.1) == 1


def test_every_pair_of_small_partitions():
    partitions = [
        [0, 0, 0, 0],
        [0, 0, 0, 1],
        [0, 0, 1, 1],
        [0, 1, 0, 1],
        [0, 0, 1, 2],
        [0, 1, 2, 3],
    ]
    for (true, pred), name in itertools.product(itertools.permutations(partitions, 2), SHARED):
        expected = getattr(theirs, name)(true, pred)
        assert getattr(metrics, name)(true, pred) == pytest.approx(expected, abs=1e-12), name
    # This one is 0 / 0, where scikit-learn's answer is rounding error.
    assert metrics.adjusted_mutual_info_score([0, 0, 1], [0, 1, 2], average_method="min") == 0


def test_chance_is_exact_for_large_groups():
    true, pred = related_labels(200_000, 2, 2)
    table, n = theirs.contingency_matrix(true, pred), len(true)
    chance = 0.0
    for a, b in itertools.product(table.sum(axis=1), table.sum(axis=0)):
        overlaps = a * b // n + np.arange(-1200, 1200)
        chances = np.exp(hypergeom.logpmf(overlaps, n, a, b))
        chance += np.average(overlaps / n * np.log(overlaps * n / (a * b)), weights=chances)
    most = max(theirs.mutual_info_score(labels, labels) for labels in (true, pred))
    expected = (theirs.mutual_info_score(true, pred) - chance) / (most - chance)
    found = metrics.adjusted_mutual_info_score(true, pred, average_method="max")
    assert found == pytest.approx(expected, abs=1e-11)


@pytest.mark.parametrize(
    "disguise",
    [
        lambda y: [f"class {label}" for label in y],
        lambda y: y.astype("U3"),
        lambda y: y.astype("S3"),
        lambda y: y / 4,
        lambda y: (y * 100 - 100).astype(np.int8),
        lambda y: y.astype(np.uint64) * np.uint64(2**63 - 1),
        lambda y: y.astype("datetime64[D]"),
        lambda y: pd.Series(y.astype(str), dtype="category"),
        lambda y: pd.Series(y, dtype="Int64"),
        lambda y: pl.Series(y.astype(str)),
    ],
)
def test_labels_of_any_kind(backend, disguise):
    true, pred = np.random.default_rng(0).integers(3, size=(2, 50))
    expected = theirs.contingency_matrix(true, pred)
    table = metrics.contingency_matrix(disguise(true), backend.array(pred))
    np.testing.assert_array_equal(host(table), expected)
    table = metrics.contingency_matrix(backend.array(pred), disguise(true))
    assert type(table) is type(backend.array(pred))
    np.testing.assert_array_equal(host(table), expected.T)


def test_noise_is_one_cluster_and_booleans_are_labels(backend):
    true, pred = backend.array([True, True, False, False]), backend.array([0, 0, -1, -1])
    assert metrics.adjusted_rand_score(true, pred) == 1


def test_memory_is_linear_with_many_clusters():
    true, pred = related_labels(60_000, 20_000, 20_000)
    scores, peak = with_peak(lambda: [getattr(metrics, name)(true, pred) for name in UP_TO_ONE])
    assert all(0 < score < 1 for score in scores)
    assert peak < 200 * len(true)
    with pytest.raises(MemoryError, match="sparse=True"):
        metrics.contingency_matrix(np.arange(10**6), np.arange(10**6))


@pytest.mark.parametrize(
    ("true", "pred", "message"),
    [
        ([0, 1], [0, 1, 2], "2 labels, but labels_pred has 3"),
        ([[0, 1]], [0, 1], "labels_true must be 1D"),
        ([], [], "labels_true is empty"),
        ([0, 1], [0, math.nan], "labels_pred has a missing value at row 1"),
        (["a", None], [0, 1], "missing value at row 1"),
        (["a", math.nan], [0, 1], "missing value at row 1"),
        (pd.Series(["a", None], dtype="string"), [0, 1], "missing value at row 1"),
        (np.ma.array([0, 1], mask=[0, 1]), [0, 1], "missing value at row 1"),
        (["1", 1], [0, 1], "no common order"),
    ],
)
def test_bad_labels(true, pred, message):
    with pytest.raises((ValueError, TypeError), match=message):
        metrics.rand_score(true, pred)


def test_bad_options():
    with pytest.raises(ValueError, match="'geometric'"):
        metrics.normalized_mutual_info_score([0], [0], average_method="mean")
    with pytest.raises(ValueError, match="beta"):
        metrics.v_measure_score([0], [0], beta=-1)
    with pytest.raises(ValueError, match="sparse=True"):
        metrics.contingency_matrix([0], [0], eps=1, sparse=True)
    for table in ([[1, -1]], [[0, 0]]):
        with pytest.raises(ValueError, match="must hold counts"):
            metrics.mutual_info_score(None, None, contingency=table)
