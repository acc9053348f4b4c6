"""The GPU that the stages run on, or its stand-in in a rehearsal."""

import os
import platform
import shutil
import subprocess
import time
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
        if self.rehearsing:
            X = cupy.asarray(random.standard_normal((n, d), np.float32))
        else:
            X = cupy.random.default_rng(0).standard_normal((n, d), dtype=np.float32)
        means = cupy.asarray(random.uniform(-10, 10, (k, d)).astype(np.float32))
        X += means[cupy.asarray(random.integers(k, size=n, dtype=np.int32))]
        return X

    def time(self, function, runs=3):
        """The best seconds after one warm-up, with the device synchronised, and the result."""
        times = []
        for _ in range(self.size(runs + 1, 1)):
            self.cupy.cuda.Device().synchronize()
            start = time.perf_counter()
            result = function()
            self.cupy.cuda.Device().synchronize()
            times.append(time.perf_counter() - start)
        return min(times[1:] or times), result
