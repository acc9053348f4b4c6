"""How often a fit waits for its device, counted on array-api-strict's stand-in for one."""

import sys

import array_api_strict as xp
import numpy as np
import pytest

import covey
from covey.ops.reference import searches
from tests import reference
from tests.backends import STRICT

X = reference.blobs(400, 3, spread=6)


@pytest.fixture
def waits(monkeypatch):
    """A function that fits a model, and returns the times that covey needed a value on the host."""
    seen, array = [], type(xp.asarray(0))

    def count(owner, name, applies=lambda *args: True):
        original = getattr(owner, name)

        def counted(*args, **options):
            if sys._getframe(1).f_globals["__name__"].startswith("covey") and applies(*args):
                seen.append(name)
            return original(*args, **options)

        monkeypatch.setattr(owner, name, counted)

    for name in ("__bool__", "__int__", "__float__", "__index__", "to_device"):
        count(array, name)
    for name in ("__getitem__", "__setitem__"):  # a mask's size is only known on the device
        count(array, name, lambda _, key, *value: isinstance(key, array) and key.dtype == xp.bool)
    for name in ("nonzero", "unique_values", "unique_counts", "unique_inverse", "repeat"):
        count(xp, name)

    def fit(model, rows=X):
        seen.clear()
        model.fit(STRICT.array(rows))
        return len(seen)

    return fit


def test_one_for_each_lloyd_iteration(waits):
    short, long = (waits(covey.KMeans(8, init=X[:8], max_iter=n, tol=0)) for n in (2, 7))
    assert long - short == 5 and short <= 8


@pytest.mark.parametrize("init", ["k-means++", "k-means||"])
def test_none_for_each_seeded_center(waits, init):
    few, many = (waits(covey.KMeans(k, init=init, max_iter=1, random_state=0)) for k in (3, 40))
    assert many <= few + (10 if init == "k-means||" else 0)  # it ends with up to ten iterations


def test_none_for_each_batch(waits):
    options = {"batch_size": 40, "max_no_improvement": None, "random_state": 0}
    short, long = (waits(covey.MiniBatchKMeans(4, max_iter=n, **options)) for n in (1, 11))
    assert long - short <= 20  # for a hundred more batches


def test_one_for_each_dbscan_round(waits, monkeypatch):
    rounds, run = [], searches.components_by_rounds

    def counting(least_label, *args):
        return run(lambda labels: rounds.append(None) or least_label(labels), *args)

    monkeypatch.setattr(searches, "components_by_rounds", counting)
    chain = np.random.default_rng(0).permutation(400)[:, None] * 1.0
    assert waits(covey.DBSCAN(1, min_samples=3), chain) <= len(rounds) + 8
    assert 3 < len(rounds) < 12
