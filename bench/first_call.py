"""Whole scripts, each in a new process with an empty home and cache, against scikit-learn.

Run it as ``python bench/first_call.py`` where covey is installed from a wheel.
"""

import os
import subprocess
import sys
import tempfile
import time

SETUP = """
import numpy as np
{imports}
random = np.random.default_rng(0)
X = 5 * random.normal(size=(8, {d}))[random.integers(8, size={n})] + random.normal(size=({n}, {d}))
"""
SCRIPTS = {
    "KMeans, `transform` and a silhouette": (
        (50_000, 10),
        "model = KMeans(8, random_state=0).fit(X); model.transform(X)\n"
        "silhouette_score(X, model.labels_, sample_size=5000, random_state=0)",
    ),
    "KMeans": ((20_000, 384), "KMeans(50, random_state=0).fit(X.astype('float32'))"),
    "DBSCAN": ((100_000, 2), "DBSCAN(0.1).fit(X)"),
    "HDBSCAN": ((5000, 10), "HDBSCAN(copy=True).fit(X)"),
    "Ward and Birch": ((150, 4), "AgglomerativeClustering(3).fit(X); Birch().fit(X)"),
    "GaussianMixture": ((20_000, 8), "GaussianMixture(8, random_state=0).fit(X)"),
}
NAMES = "DBSCAN, HDBSCAN, AgglomerativeClustering, Birch, KMeans"
IMPORTS = {
    "covey": f"from covey import {NAMES}, GaussianMixture\n"
    "from covey.metrics import silhouette_score",
    "scikit-learn": f"from sklearn.cluster import {NAMES}\n"
    "from sklearn.metrics import silhouette_score; from sklearn.mixture import GaussianMixture",
}


def seconds(code):
    with tempfile.TemporaryDirectory() as home:
        settings = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), home)
        began = time.perf_counter()
        subprocess.run(
            [sys.executable, "-c", code], env=os.environ | settings, cwd=home, check=True
        )
        return time.perf_counter() - began


def row(name, *scripts):
    """The median of three runs, taken in turns."""
    runs = zip(*([seconds(script) for script in scripts] for _ in range(3)), strict=True)
    print(f"| {name} |", " | ".join(f"{sorted(times)[1]:.2f}" for times in runs), "|", flush=True)


if __name__ == "__main__":
    print("| script | covey, s | scikit-learn, s |\n|---|--:|--:|")
    row("the import alone", "import covey", "import sklearn.cluster")
    for name, ((n, d), code) in SCRIPTS.items():
        scripts = (SETUP.format(imports=lines, n=n, d=d) + code for lines in IMPORTS.values())
        row(f"{name}, {n:,} x {d}", *scripts)
