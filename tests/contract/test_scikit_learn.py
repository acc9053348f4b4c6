"""Every estimator keeps scikit-learn's conventions."""

import inspect
import re

import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
import sklearn.mixture
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import covey
from tests.contract.cases import (
    assert_same_bits,
    each,
    fit,
    fitted,
    labels,
    make,
    parameters,
    predicts,
    rows,
)
from tests.reference import as_sets

X, Y = rows()
# Repeating a row changes which rows these draw, or the order that they meet them in.
DRAW_ROWS = {"BisectingKMeans", "Canopy", "KMeans", "KMedians", "LVQ", "MiniBatchKMeans"}
IMPLEMENTATIONS = {
    "copy": [False],
    "copy_x": [False],
    "eigen_solver": ["arpack", "lobpcg", "amg"],
    "leaf_size": [1, 1000],
    "n_jobs": [-1, 2],
}


def peer_of(kind):
    return getattr(sklearn.cluster, kind.__name__, getattr(sklearn.mixture, kind.__name__, None))


def options_of(kind):
    """The strings that the docstring lists in braces, for each parameter."""
    found = re.findall(r"^(\w+) : \{(.*?)\}", inspect.getdoc(kind), re.M | re.S)
    return {name: re.findall(r'"(.*?)"', listed) for name, listed in found if name != "device"}


@each()
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_check_estimator(kind):
    results = check_estimator(kind(), on_skip=None, on_fail=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    if kind.__name__ in DRAW_ROWS:
        failed = {name: why for name, why in failed.items() if "weight_equivalence" not in name}
    assert len(results) > 30 and failed == {}


@each()
def test_a_pipeline(kind):
    pipeline = make_pipeline(StandardScaler(), make(kind, unit=0.2))
    if hasattr(kind, "fit_predict"):
        assert as_sets(pipeline.fit_predict(X)) == as_sets(Y)
    if predicts(kind):
        assert as_sets(pipeline.fit(X, Y).predict(X)) == as_sets(Y)


@each()
def test_a_grid_search(kind):
    def score(model, X, y):
        found = model.predict(X) if predicts(kind) else model.labels_
        return covey.metrics.adjusted_rand_score(y, found)

    poor = {"n_clusters": 1, "n_components": 1, "eps": 1e3, "t2": 1e3, "min_cluster_size": 40}
    # Prototypes far from all the rows never learn.
    poor |= {"init": np.array([[0.0, 0, 0], [1e6, 0, 0], [0, 1e6, 0]])} if kind is covey.LVQ else {}
    name = next(name for name in poor if name in parameters(kind))
    model, everything = make(kind), np.arange(len(X))
    grid = {name: [poor[name], getattr(model, name)]}
    search = GridSearchCV(model, grid, scoring=score, cv=[(everything, everything)]).fit(X, Y)
    assert search.cv_results_["mean_test_score"][0] < search.best_score_ == 1
    assert getattr(search.best_estimator_, name) == getattr(model, name)


@each()
def test_a_clone_is_unfitted_and_fits_alike(kind):
    model = fit(make(kind), X)
    copy = clone(model)
    assert fitted(copy) == {} and copy.get_params() == model.get_params()
    if predicts(kind):
        with pytest.raises(NotFittedError):
            copy.predict(X)
    assert_same_bits(fit(copy, X), model)


@each(lambda kind: hasattr(kind, "transform"))
def test_set_output(kind):
    frame = pd.DataFrame(X, columns=list("abc"), index=np.arange(len(X)) + 7)
    model = make(kind).set_output(transform="pandas")
    for result in (model.fit_transform(frame), model.transform(frame)):
        assert list(result.columns) == list(model.get_feature_names_out())
        assert_array_equal(result.index, frame.index)
        assert_array_equal(result, make(kind).fit_transform(X))


@each()
def test_a_refit_keeps_nothing_of_the_last(kind):
    frame = pd.DataFrame(rows(90, seed=1)[0][:, :2], columns=["a", "b"])
    model = make(kind).fit(frame, frame.a > 5)
    assert_same_bits(fit(model, X), fit(make(kind), X))


@each(peer_of)
def test_scikit_learns_parameters_are_accepted(kind):
    ours, theirs = parameters(kind), parameters(peer_of(kind))
    assert theirs.keys() <= ours.keys()
    positional = [name for name, p in theirs.items() if p.kind is p.POSITIONAL_OR_KEYWORD]
    assert list(ours)[: len(positional)] == positional
    # "warn" and "deprecated" stand in for defaults that scikit-learn is changing.
    defaults = {n: p.default for n, p in theirs.items() if p.default not in ("warn", "deprecated")}
    assert len(labels(kind(**defaults), X)) == len(X)


@each(peer_of)
def test_scikit_learns_options_are_accepted(kind):
    for name, options in options_of(peer_of(kind)).items():
        for option in options:
            fit(make(kind, **{name: option}), X)


@each(peer_of)
def test_the_choice_of_an_implementation_changes_nothing(kind):
    overlapping = rows(spread=2)[0]
    expected = fit(make(kind), overlapping)
    choices = IMPLEMENTATIONS | {"algorithm": options_of(kind).get("algorithm")}
    for name in choices.keys() & parameters(kind):
        for value in choices[name]:
            assert_same_bits(fit(make(kind, **{name: value}), overlapping), expected)


@each()
def test_a_typo_lists_the_valid_options(kind):
    options = options_of(kind) | {"device": ["cpu", "cuda"]}
    texts = {name for name, p in parameters(kind).items() if isinstance(p.default, str)}
    for name in sorted(options.keys() | texts):
        with pytest.raises(ValueError, match=f"{name}.*'tpyo'") as error:
            fit(make(kind, **{name: "tpyo"}), X)
        for option in options.get(name) or [parameters(kind)[name].default]:
            assert repr(option) in str(error.value)


@each()
def test_every_listed_option_fits(kind):
    for name, options in options_of(kind).items():
        for option in options:
            assert len(labels(make(kind, **{name: option}), X)) == len(X)


@each()
def test_a_bad_number_is_named(kind):
    for name, parameter in parameters(kind).items():
        if type(parameter.default) in (int, float):
            for value in (np.nan, "3"):
                with pytest.raises(ValueError, match=name):
                    fit(make(kind, **{name: value}), X)


@each()
def test_only_verbose_shows_progress(kind, capsys):
    fit(make(kind), X)
    assert capsys.readouterr() == ("", "")
    fit(make(kind, verbose=1), X)
    assert kind.__name__ in capsys.readouterr().err


@each()
def test_every_parameter_and_attribute_is_documented(kind):
    entries = " ".join(re.findall(r"^(\S.*) : ", inspect.getdoc(kind), re.M))
    assert {*parameters(kind), *fitted(fit(make(kind), X))} <= set(re.findall(r"\w+", entries))
