"""Checks that take minutes or gigabytes. Run them with ``pytest -m slow``."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covey

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
KERNEL_TESTS = [
    "tests/ops",
    "tests/hierarchy",
    "tests/data/test_sparse.py",
    "tests/distances",
    "tests/contract/test_properties.py",
]
HASWELL = "+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+popcnt,+sse4.1,+sse4.2,+ssse3"


@pytest.mark.parametrize(
    "settings",
    [
        {"NUMBA_BOUNDSCHECK": "1"},
        {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": HASWELL},
        {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""},
    ],
    ids=["native", "haswell", "generic"],
)
def test_the_cpu_kernels_with_bounds_checks(settings, tmp_path):
    if settings.get("NUMBA_CPU_NAME") == "haswell" and platform.machine() not in (
        "x86_64",
        "AMD64",
    ):
        pytest.skip("this processor cannot run Haswell's instructions")
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", "-k", "not portable and not strict"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, *KERNEL_TESTS],
        cwd=ROOT,
        env=os.environ | settings | {"NUMBA_CACHE_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-5000:]


def test_more_than_two_to_the_31_numbers():
    n, d = 2**23 + 4096, 256
    if psutil.virtual_memory().available < 2**31:
        pytest.skip("needs 2 GiB of memory")
    # Pages that are only read are never allocated, so these 8 GiB take almost no memory.
    X = np.zeros((n, d), np.float32)
    X[-2000:-1000], X[-1000:] = 1, 5
    expected = np.repeat([0, 1, 2], [n - 2000, 1000, 1000])
    assert X.size > 2**31 + 2000 * d

    model = covey.KMeans(3, random_state=0).fit(X)
    order = np.argsort(model.cluster_centers_[:, 0])
    assert_array_equal(model.cluster_centers_[order], np.full((d, 3), [0, 1, 5]).T)
    assert_array_equal(model.labels_, order[expected])
    assert_array_equal(model.predict(X), model.labels_)
    assert_array_equal(covey.pairwise_distances(X, X[-1:])[:, 0], np.array([80, 64, 0])[expected])

    mixture = covey.GaussianMixture(3, covariance_type="diag", means_init=X[[0, -2000, -1]]).fit(X)
    assert_allclose(mixture.weights_ * n, [n - 2000, 1000, 1000])
