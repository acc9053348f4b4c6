"""What may not change any estimator's answer, and the edges of its input, on every backend."""

import array_api_compat as compat
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covey
from tests.backends import CPU, host
from tests.contract.cases import (
    CORNERS,
    assert_same_bits,
    each,
    fit,
    fitted,
    labels,
    make,
    parameters,
    predicts,
    rows,
    takes_weights,
)
from tests.reference import as_sets, lattice

# Clusters that any method finds, and ones that overlap, where small errors change labels.
PLAIN, Y = rows()
HARD = rows(spread=2.0)[0]
COUNTS = np.random.default_rng(0).integers(4, size=len(Y))
BY_DENSITY = {"DBSCAN", "HDBSCAN", "MDCA"}
# These draw no rows and visit them in no order, so only a tie could make the order matter.
WITHOUT_ORDER = BY_DENSITY | {"AgglomerativeClustering", "CURE", "DIANA", "KMedoids"}


def has_k(kind):
    return "n_clusters" in parameters(kind) or kind is covey.GaussianMixture


def on_cpu(model, X, y=None, **options):
    with CPU.activate():
        return labels(model, X, y, **options)


@each()
def test_plain_clusters_are_found(backend, kind):
    X = backend.array(PLAIN)
    model = make(kind)
    assert as_sets(labels(model, X)) == as_sets(Y)
    results = [model.predict(X)] if predicts(kind) else []
    for result in results + [v for n, v in vars(model).items() if n in ("labels_", "means_")]:
        assert type(result) is type(X) and compat.device(result) == compat.device(X)


@each()
@pytest.mark.parametrize(
    ("unit", "shift", "dtype"),
    [
        (1, 0, np.float32),
        (1, 2.0**31, np.float64),
        (1, -(2.0**13), np.float32),
        (2.0**-100, 0, np.float32),
        (2.0**100, 0, np.float32),
    ],
)
def test_exact_changes_of_units_and_backend_change_no_label(backend, kind, unit, shift, dtype):
    X = (HARD * unit + shift).astype(dtype)
    assert_array_equal(X.astype(float) - shift, HARD * unit)
    model = make(kind, unit=unit)
    assert_array_equal(labels(model, backend.array(X)), on_cpu(make(kind), HARD))
    if predicts(kind):
        wider = model.predict(backend.array(X.astype(np.float64)))
        assert_array_equal(host(wider), host(model.predict(backend.array(X))))


@each()
def test_ties_fall_alike_on_every_backend(backend, kind):
    X = lattice(90, 9)
    assert_array_equal(labels(make(kind), backend.array(X)), on_cpu(make(kind), X))


@each()
@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_extreme_magnitudes(backend, kind, unit):
    assert as_sets(labels(make(kind, unit=unit), backend.array(PLAIN * unit))) == as_sets(Y)


@each()
def test_row_order(backend, kind):
    X = HARD if kind.__name__ in WITHOUT_ORDER else PLAIN
    order = np.random.default_rng(0).permutation(len(X))
    found = labels(make(kind), backend.array(X[order]), Y[order])
    assert as_sets(found[np.argsort(order)]) == as_sets(on_cpu(make(kind), X))


@each(lambda kind: kind.__name__ in BY_DENSITY)
def test_row_order_decides_no_tie_of_a_density_method(backend, kind):
    X, order = lattice(150, 2, size=16), np.random.default_rng(0).permutation(150)
    found = labels(make(kind, unit=0.6), backend.array(X[order]))
    assert as_sets(found[np.argsort(order)]) == as_sets(on_cpu(make(kind, unit=0.6), X))


@each(takes_weights)
def test_a_row_of_no_weight_is_removed(backend, kind):
    X, y, weights = np.r_[[[1e5, 1e5, 1e5]], HARD], np.r_[0, Y], np.r_[0, COUNTS + 1.0]
    model, without = make(kind), make(kind)
    found = labels(model, backend.array(X), y, sample_weight=backend.array(weights))
    expected = labels(without, backend.array(HARD), sample_weight=COUNTS + 1)
    assert as_sets(found[1:]) == as_sets(expected)
    for name in fitted(model).keys() & {"cluster_centers_", "means_", "covariances_", "inertia_"}:
        assert_allclose(fitted(model)[name], fitted(without)[name], rtol=1e-12)


@each(takes_weights)
def test_weights_are_counts(backend, kind):
    # From the same start, where that would otherwise be drawn.
    start = {"KMeans": {"init": CORNERS}, "KMedians": {"init": CORNERS}}.get(kind.__name__, {})
    start |= {"shuffle": False} if kind is covey.LVQ else {}
    X = HARD if start or kind.__name__ in WITHOUT_ORDER else PLAIN
    weighted, repeated = make(kind, **start), make(kind, **start)
    found = labels(weighted, backend.array(X), sample_weight=COUNTS)
    expected = labels(repeated, backend.array(X.repeat(COUNTS, axis=0)), Y.repeat(COUNTS))
    assert as_sets(found.repeat(COUNTS)) == as_sets(expected)
    if kind is not covey.MiniBatchKMeans:
        for name in fitted(weighted).keys() & {"inertia_", "lower_bound_"}:
            assert getattr(weighted, name) == pytest.approx(getattr(repeated, name), rel=1e-9)


@each()
def test_duplicates_share_a_label(backend, kind):
    found = labels(make(kind), backend.array(np.r_[HARD, HARD]))
    assert_array_equal(found[:60], found[60:])


@each()
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_rows_that_are_all_equal(backend, kind):
    model = make(kind)
    assert len(labels(model, backend.array(np.full((12, 3), 7.0)))) == 12
    for name in fitted(model).keys() & {"cluster_centers_", "subcluster_centers_", "means_"}:
        assert_allclose(fitted(model)[name], 7)


@each()
def test_constant_columns_change_no_label(backend, kind):
    X = np.c_[np.full(60, 1e9), HARD, np.zeros((60, 14))]
    assert_array_equal(labels(make(kind), backend.array(X)), on_cpu(make(kind), HARD))


@each()
def test_one_row(backend, kind):
    least = {name: 1 for name in ("min_samples", "min_density") if name in parameters(kind)}
    found = labels(make(kind, k=1, **least), backend.array(PLAIN[:1]))
    # HDBSCAN's least cluster is two rows.
    assert found.tolist() == [-1 if kind.__name__ == "HDBSCAN" else 0]


@each()
def test_one_column(backend, kind):
    X = PLAIN[:, :1] - CORNERS[Y, :1] + 12 * Y[:, None]
    assert as_sets(labels(make(kind), backend.array(X))) == as_sets(Y)


@each(has_k)
def test_as_many_clusters_as_rows(backend, kind):
    assert sorted(labels(make(kind, k=7, unit=0.01), backend.array(HARD[:7]))) == list(range(7))


@each(lambda kind: has_k(kind) and kind.__name__ != "Birch")  # which warns, as scikit-learn's does
def test_more_clusters_than_rows(backend, kind):
    with pytest.raises(ValueError, match=r"=8 is more than the rows"):
        fit(make(kind, k=8), backend.array(HARD[:7]))


@each()
def test_the_input_is_left_alone_and_not_kept(backend, kind):
    X, weights = backend.array(HARD.copy()), backend.array(COUNTS + 1.0)
    options = {"sample_weight": weights} if takes_weights(kind) else {}
    model = fit(make(kind), X, **options)
    assert_array_equal(host(X), HARD)
    assert_array_equal(host(weights), COUNTS + 1)
    before = {name: np.copy(value) for name, value in fitted(model).items()}
    X[...] = 0.0
    np.testing.assert_equal({name: np.copy(v) for name, v in fitted(model).items()}, before)


@each()
def test_the_memory_budget_changes_nothing(backend, kind):
    X = backend.array(HARD)
    expected = labels(make(kind), X)
    with covey.config_context(memory_budget=20_000):
        assert_array_equal(labels(make(kind), X), expected)


@each()
def test_one_seed_gives_one_fit(backend, kind):
    X = backend.array(HARD)
    assert_same_bits(fit(make(kind), X), fit(make(kind), X))
