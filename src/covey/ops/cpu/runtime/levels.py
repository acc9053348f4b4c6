"""Instruction-set levels, and the kernels that a wheel brings for them."""

import hashlib
import platform
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

import llvmlite
import numba
from numba.core.codegen import get_host_cpu_features

PACKAGE = Path(__file__).parents[3]
SHIPPED = PACKAGE / "compiled"

# Those of Numba's settings that change machine code, apart from the choice of CPU.
_SETTINGS = (
    "BOUNDSCHECK",
    "DEBUG_JIT",
    "DEBUGINFO_DEFAULT",
    "DISABLE_INTEL_SVML",
    "EXTEND_VARIABLE_LIFETIMES",
    "FULL_TRACEBACKS",
    "LOOP_VECTORIZE",
    "OPT",
    "SLP_VECTORIZE",
)


class Level(NamedTuple):
    cpu: str  # as LLVM names it
    features: frozenset[str]  # all that its code may use


_V3 = frozenset(
    {"cx16", "sahf", "popcnt", "sse3", "ssse3", "sse4.1", "sse4.2"}
    | {"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"}
)
_V4 = _V3 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}
_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
# The fastest first.
LEVELS = {
    "avx512-vnni": Level("x86-64-v4", _V4 | {"avx512vnni"}),
    "avx512": Level("x86-64-v4", _V4),
    "avx2-vnni": Level("x86-64-v3", _V3 | {"avxvnni"}),
    "avx2": Level("x86-64-v3", _V3),
    "baseline": Level("generic", frozenset()),
}
RELEASED_LEVELS = ("avx512-vnni", "avx2") if _IS_X86 else ("baseline",)


def toolchain() -> tuple[str, ...]:
    """All that a compiled kernel depends on, apart from its source and the CPU."""
    python = f"{sys.implementation.cache_tag}{getattr(sys, 'abiflags', '')}"
    settings = (repr(getattr(numba.config, name)) for name in _SETTINGS)
    return python, platform.machine(), numba.__version__, llvmlite.__version__, *settings


def cpu_features() -> frozenset[str]:
    """Those of this CPU, or those that Numba has been told to compile for."""
    chosen = numba.config.CPU_FEATURES
    listed = get_host_cpu_features() if chosen is None else chosen
    return frozenset(word[1:] for word in listed.split(",") if word.startswith("+"))


def runnable_levels() -> list[str]:
    features = cpu_features()
    return [name for name, level in LEVELS.items() if level.features <= features]


def folder_name(level: str) -> str:
    """It changes with any edit of the package, so that outdated kernels are never found."""
    return f"{level}-{_package_digest()}"


@cache
def _package_digest() -> str:
    digest = hashlib.sha256(repr(toolchain()).encode())
    for path in sorted(PACKAGE.rglob("*.py"), key=Path.as_posix):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


@cache
def shipped_level() -> str | None:
    """The fastest level that this CPU can run and that the installed package has kernels for."""
    levels = runnable_levels() if SHIPPED.is_dir() else []
    return next((level for level in levels if (SHIPPED / folder_name(level)).is_dir()), None)


def kernel_features() -> frozenset[str]:
    """The features that choose the kernels' layouts, on which shipped and new code must agree."""
    level = shipped_level()
    return cpu_features() if level is None else LEVELS[level].features
