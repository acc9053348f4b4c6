"""Imports point down only, and only the primitives know a device."""

import ast
from pathlib import Path

import pytest

import covey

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
    {"plot", "storage"},
    {"__init__", "__main__"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}
MODULES = sorted(path.relative_to(ROOT) for path in ROOT.rglob("*.py"))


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
        ("sklearn.cluster", ()),
        ("sklearn.metrics", ()),
        ("sklearn.mixture", ()),
        ("sklearn.neighbors", ()),
    ],
)
def test_a_library_stays_in_its_place(library, allowed):
    users = {m.as_posix() for m in MODULES if any(n.startswith(library) for n in imports(m))}
    assert {user for user in users if not user.startswith(allowed)} == set()
