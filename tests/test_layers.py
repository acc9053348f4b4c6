"""Imports point down only, and only the primitives know a device."""

import ast
from collections import Counter
from pathlib import Path

import pytest

import covey
from covey.ops import host

ROOT = Path(covey.__file__).parent
LAYERS = [
    {"parameters"},
    {"config"},
    {"ops"},
    {"data", "labels"},
    {"distances", "estimator"},
    {"graphs"},
    {"partition", "hierarchy", "density", "spectral", "metrics"},
    {"selection"},
    {"plot", "storage", "precompile"},
    {"__init__", "__main__"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}
MODULES = sorted(path.relative_to(ROOT) for path in ROOT.rglob("*.py"))
# The sequential kernels, which run on the host wherever the data is.
HOST_KERNELS = {
    "density/hdbscan/condensed_tree.py",
    "density/mdca/seeds.py",
    "graphs/boruvka_mst.py",
    "graphs/linkage_matrix.py",
    "graphs/priority_queue.py",
    "hierarchy/birch/cf_tree.py",
    "hierarchy/cure/merging.py",
    "hierarchy/diana/splinter.py",
    "hierarchy/linkage/centroid.py",
    "hierarchy/linkage/clusters.py",
    "hierarchy/linkage/connectivity.py",
    "hierarchy/linkage/nn_chain.py",
    "partition/online.py",
    "spectral/eigen/amg.py",
}
MOST_FILES = 14


def imports(module):
    for node in ast.walk(ast.parse((ROOT / module).read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_down():
    upward = [
        (str(module), name)
        for module in MODULES
        for name in imports(module)
        if name.startswith("covey.")
        and LEVEL[name.split(".")[1]] > LEVEL[module.parts[0].removesuffix(".py")]
    ]
    assert upward == []


@pytest.mark.parametrize(
    ("library", "allowed"),
    [
        ("cupy", ("ops/cuda/", "ops/arrays.py")),
        ("triton", ("ops/cuda/",)),
        ("numba", ("ops/cpu/",)),
        ("llvmlite", ("ops/cpu/",)),
        ("covey.ops.cpu", ("ops/", "precompile/", "__main__.py")),
        ("sklearn.cluster", ()),
        ("sklearn.metrics", ()),
        ("sklearn.mixture", ()),
        ("sklearn.neighbors", ()),
    ],
)
def test_a_library_stays_in_its_place(library, allowed):
    users = {m.as_posix() for m in MODULES if any(n.startswith(library) for n in imports(m))}
    assert {user for user in users if not user.startswith(allowed)} == set()


def test_only_the_listed_kernels_use_the_host_interface():
    used = {
        (module.as_posix(), name)
        for module in MODULES
        for name in imports(module)
        if module.parts[0] != "ops" and f"{name}.".startswith("covey.ops.host.")
    }
    assert {module for module, _ in used} == HOST_KERNELS
    assert {name.removeprefix("covey.ops.host.") for _, name in used} <= set(host.__all__)


@pytest.mark.parametrize("root", [ROOT, Path(__file__).parent], ids=["source", "tests"])
def test_no_folder_is_crowded(root):
    files = (path for path in root.rglob("*.py") if path.name != "__init__.py")
    counts = Counter(path.parent.relative_to(root).as_posix() for path in files)
    assert {folder: count for folder, count in counts.items() if count > MOST_FILES} == {}
