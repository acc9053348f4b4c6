import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from covey.partition import online
from covey.partition.lvq import LVQ
from tests.backends import host
from tests.reference import blobs, nearest_center


def test_the_watermelon_step(backend, data_folder):
    table = json.loads((data_folder / "reference" / "watermelon.json").read_text())
    X, example = np.array(table["X"]), table["lvq"]
    start = X[np.array(example["init_ids"]) - 1]
    options = {"learning_rate": example["eta"], "decay": False, "max_iter": 1}
    model = LVQ(init=start, prototype_classes=example["prototype_classes"], **options)
    model.fit(backend.array(X[:1]), table["y"][:1])
    assert_allclose(host(model.cluster_centers_), [*start[:4], example["computed"]["p5_after"]])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("decay", [False, True])
def test_steps_follow_the_rule(backend, monkeypatch, decay, weighted):
    monkeypatch.setattr(online, "_MOST_ROWS_PER_CALL", 70)
    X = blobs(100, 10, spread=4, dtype=np.float32)
    y, start = (X[:, 0] > 0).astype(int), X[:4].astype(float)
    counts = np.random.default_rng(0).integers(3, size=100) if weighted else np.ones(100, int)
    model = LVQ(2, init=start, decay=decay, max_iter=2, shuffle=False)
    model.fit(backend.array(X), backend.array(y), sample_weight=counts)
    centers, steps = start.copy(), np.tile(np.arange(100).repeat(counts), 2)
    for step, i in enumerate(steps):
        j = nearest_center(X[[i]], centers)[0]
        rate = 0.03 * (1 - decay * step / len(steps))
        centers[j] += (rate if j // 2 == y[i] else -rate) * (X[i] - centers[j])
    assert_allclose(host(model.cluster_centers_), centers)
    assert_array_equal(start, X[:4])
    labels, rows = nearest_center(X, centers), backend.array(X)
    assert_array_equal(host(model.labels_), labels)
    assert_array_equal(host(model.predict_cluster(rows)), labels)
    assert_array_equal(host(model.predict(rows)), labels // 2)
    assert type(model.predict(rows)) is type(rows)
    assert model.score(rows, y, counts) == pytest.approx(
        np.average(labels // 2 == y, weights=counts)
    )


def test_several_prototypes_learn_a_checkerboard(backend):
    X = np.random.default_rng(0).uniform(-1, 1, (600, 2))
    X, y = backend.array(X), np.where(X[:, 0] * X[:, 1] > 0, "even", "odd")
    assert LVQ(2, random_state=0).fit(X, y).score(X, y) > 0.93


def test_learning_improves_on_a_random_start(backend):
    X = np.random.default_rng(0).normal(size=(400, 8))
    X[200:] += 1.5
    X, y = backend.array(X), np.arange(400) // 200
    models = (LVQ(init="random", max_iter=epochs, random_state=0) for epochs in (0, 10))
    before, after = (model.fit(X, y).score(X, y) for model in models)
    assert before < after > 0.96


def test_a_small_class_has_fewer_prototypes(backend):
    X = backend.array([[0.0], [1], [2], [3], [9], [9], [9], [50], [70]])
    model = LVQ(3, random_state=0).fit(X, list("aaaabbbcd"), sample_weight=[1] * 8 + [0])
    assert model.prototype_classes_.tolist() == list("aaabc")


@pytest.mark.parametrize("options", [{}, {"learning_rate": 1, "max_iter": 100}])
def test_prototypes_do_not_run_away(backend, options):
    X, y = np.random.default_rng(0).normal(size=(500, 2)), np.arange(500) % 5
    model = LVQ(random_state=0, **options).fit(backend.array(X), y)
    assert abs(host(model.cluster_centers_)).max() < 2 * abs(X).max()


def test_ordinary_pushes_are_not_skipped(data_folder):
    letter = np.load(data_folder / "large" / "letter.npz")
    X, y = letter["X"], letter["y"]
    models = (LVQ(random_state=seed).fit(X[:16000], y[:16000]) for seed in range(3))
    scores = [model.score(X[16000:], y[16000:]) for model in models]
    assert_allclose(scores, [0.597, 0.623, 0.611], atol=0.005)  # those of LVQ1 with no limit


def test_overlapping_classes_are_learnt_as_well_as_by_their_means(backend):
    r, y = np.random.default_rng(0), np.arange(3000) % 5
    means = 0.7 * r.normal(size=(5, 2))
    X = r.normal(size=(3000, 2)) + means[y]
    score = LVQ(random_state=0).fit(backend.array(X), y).score(backend.array(X), y)
    assert score > np.mean(nearest_center(X, means) == y) - 0.02


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prototype_classes": [0, 1]}, "needs an array"),
        ({"init": [[0], [1]], "prototype_classes": [0, 0]}, "lacks the class 1"),
        ({"init": [[0], [1]], "prototype_classes": [0]}, "must have 2 entries"),
        ({"init": [[0], [1], [2]]}, "must have shape"),
        ({"learning_rate": 2}, "learning_rate"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        LVQ(**options).fit([[0], [1]], [0, 1])
