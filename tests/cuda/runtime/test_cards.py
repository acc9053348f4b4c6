"""Which kernels each card gets, and machines that lack a part of CUDA."""

import tomllib
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import covey
from covey.ops.cupy_namespace import tuned
from tests.backends import brute_force
from tests.cuda.simulation.mock_runtime import counts, machine
from tests.cuda.simulation.simulator import on_card
from tests.reference import blobs

pytestmark = [
    pytest.mark.cuda_offline,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]
NARROW, WIDE = (blobs(40, d, k=2, spread=3) for d in (2, 9))
KMEANS = covey.KMeans(2, max_iter=1, random_state=0)
MIXTURE = covey.GaussianMixture(2, means_init=NARROW[:2], max_iter=1)


@pytest.mark.parametrize(
    ("capability", "model", "X", "used", "unused"),
    [
        (70, KMEANS, NARROW, [], ["launches"]),
        (75, KMEANS, NARROW, ["_filter", "_filtered_gains"], ["_gains"]),
        (75, KMEANS, WIDE, ["_move_rows"], ["_filter"]),
        (75, covey.DBSCAN(4), WIDE, ["_value_range"], ["_count"]),
        (86, covey.DBSCAN(4), WIDE, ["_count"], []),
        (100, KMEANS, WIDE, ["_filter", "_gains"], ["_filtered_gains"]),
        (100, MIXTURE, NARROW, [], ["_squares", "_add_products"]),
        (120, clone(MIXTURE).set_params(covariance_type="diag"), NARROW, ["_add_squares"], []),
    ],
)
def test_a_card_gets_the_kernels_that_suit_it(simulated, capability, model, X, used, unused):
    """With no warning, which would fail the test."""
    counts.clear()
    with on_card(capability):
        labels = clone(model).fit_predict(simulated.asarray(X)).get()
    assert [name for name in [*used, *unused] if counts[name]] == used
    with brute_force():
        assert_array_equal(labels, clone(model).fit_predict(X))


@pytest.mark.parametrize("on_host", [False, True])
def test_a_machine_with_only_a_driver_gets_a_clear_error(simulated, on_host):
    tuned.cache_clear()
    with patch.object(machine, "has_nvrtc", False):
        X = np.eye(3, dtype=np.int8) if on_host else simulated.asarray(np.eye(3))
        with pytest.raises(RuntimeError, match=r"cannot load NVRTC.*\[ctk\]"):
            covey.KMeans(2, device="cuda").fit(X)


def test_the_extras_bring_the_cuda_libraries():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    for version in (12, 13):
        assert project["optional-dependencies"][f"cuda{version}"][0].startswith(
            f"cupy-cuda{version}x[ctk]"
        )
