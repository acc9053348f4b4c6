"""Hatchling's build backend, with the CPU kernels compiled into each wheel but an editable one.

The config setting ``levels`` is "native" (the default), "all", "none", or names with commas
between.
"""

import os
import sys
import tempfile
import tomllib
from importlib.metadata import version
from pathlib import Path

import hatchling.build
from hatchling.build import (  # noqa: F401
    build_editable,
    build_sdist,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
)
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).parent
# Hatchling loads this file a second time for the hook, and passes it no settings.
_KERNELS = "COVEY_BUILD_KERNELS"


def _levels_setting(config_settings):
    return (config_settings or {}).get("levels", "native")


def get_requires_for_build_wheel(config_settings=None):
    if _levels_setting(config_settings) == "none":
        return []
    return tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    if (chosen := _levels_setting(config_settings)) == "none":
        return hatchling.build.build_wheel(wheel_directory)
    sys.path.insert(0, str(ROOT / "src"))
    from covey.ops.cpu.runtime.levels import RELEASED_LEVELS, runnable_levels
    from covey.precompile import build_level

    levels = {"native": runnable_levels()[:1], "all": RELEASED_LEVELS}.get(
        chosen, chosen.split(",")
    )
    with tempfile.TemporaryDirectory() as folder:
        for level in levels:
            build_level(level, Path(folder))
        os.environ[_KERNELS] = folder
        return hatchling.build.build_wheel(wheel_directory)


class Hook(BuildHookInterface):
    def initialize(self, _, build_data):
        if self.target_name == "sdist":  # its wheels will require more than it does
            self.metadata.core.dynamic.append("dependencies")
        elif folder := os.environ.pop(_KERNELS, None):
            build_data["force_include"][folder] = "covey/compiled"
            build_data.update(pure_python=False, infer_tag=True)
            # Machine code that one version wrote does not load in another.
            build_data["dependencies"] += [f"{n}=={version(n)}" for n in ("numba", "llvmlite")]
