"""The GPU that the stages run on, or its stand-in in a rehearsal."""

import os
import platform
import shutil
import subprocess
import time
from functools import partial
from importlib.metadata import distributions
from typing import Any, NamedTuple

import numpy as np

from covey.ops.arrays import gpu_name

_PACKAGES = ("cupy", "flash", "numba", "numpy", "scikit-learn", "torch", "triton")


class Card(NamedTuple):
    cupy: Any
    rehearsing: bool

    def describe(self):
        found = {package.name or "": package.version for package in distributions()}
        git = ["git", "describe", "--always", "--dirty"]
        commit = shutil.which("git") and subprocess.run(git, capture_output=True, text=True).stdout
        return {
            "card": gpu_name(),
            "cores": os.cpu_count(),
            "commit": (commit or os.environ.get("COVEY_COMMIT", "unknown")).strip(),
            "python": platform.python_version(),
            **{name: found[name] for name in sorted(found) if name.startswith(_PACKAGES)},
        }

    def size(self, real, toy):
        return toy if self.rehearsing else real

    def blobs(self, n, d, k):
        """Float32 Gaussians of unit variance with means in [-10, 10], made on the card."""
        cupy, random = self.cupy, np.random.default_rng(0)
        means = cupy.asarray(random.uniform(-10, 10, (k, d)).astype(np.float32))
        X, size = cupy.empty((n, d), np.float32), 2**26 // d
        noise = random if self.rehearsing else cupy.random.default_rng(0)
        for start in range(0, n, size):
            m = min(size, n - start)
            block = cupy.asarray(noise.standard_normal((m, d), dtype=np.float32))
            X[start : start + m] = block + means[cupy.asarray(random.integers(k, size=m))]
        return X

    def time(self, function, runs=3):
        """The best seconds of `runs` after a warm-up, or of one cold run if 0, and the result."""
        times = []
        for _ in range(self.size(runs + 1, 1)):
            self.cupy.cuda.Device().synchronize()
            start = time.perf_counter()
            result = function()
            self.cupy.cuda.Device().synchronize()
            times.append(time.perf_counter() - start)
        return min(times[1:] or times), result

    def from_host(self, function, X):
        """Time a function of the same rows as a NumPy array, once its kernels are compiled."""
        return {"seconds": self.time(partial(function, X.get()), 0)[0]}
