"""A built wheel, outside the checkout. Run these with ``pytest -m wheel``; they take minutes."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import distributions, version
from pathlib import Path

import pytest

from covey.ops.cpu.runtime.levels import runnable_levels

ROOT = Path(__file__).parents[2]
SHIPPED_LEVEL = "from covey.ops.cpu.runtime.levels import shipped_level; print(shipped_level())"
pytestmark = [pytest.mark.wheel, pytest.mark.timeout(900)]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder, ROOT]
    subprocess.run(command, check=True)
    return folder


def run(site, home, *arguments, **settings):
    """Python with only the wheel's covey, and an empty home and cache."""
    settings |= dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(home))
    settings["PYTHONPATH"] = os.pathsep.join(map(str, (site, ROOT)))
    command, environment = [sys.executable, *arguments], os.environ | settings
    done = subprocess.run(command, env=environment, cwd=home, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_nothing_public_is_left_to_compile(site, tmp_path):
    done = run(site, tmp_path, "-m", "tests.wheel.calls")
    assert (done.stdout, done.stderr) == ("", "")
    assert not list(tmp_path.rglob("*.nbc"))


def test_the_wheel_names_its_python_its_platform_and_its_numba(site):
    (installed,) = distributions(path=[str(site)])
    assert f"numba=={version('numba')}" in installed.requires
    python = f"cp{sys.version_info.major}{sys.version_info.minor}"
    assert f"Tag: {python}-{python}" in installed.read_text("WHEEL")
    assert "-any" not in installed.read_text("WHEEL")


@pytest.mark.skipif(runnable_levels() == ["baseline"], reason="no CPU can run less")
def test_a_lesser_cpu_loads_none_of_it(site, tmp_path):
    assert run(site, tmp_path, "-c", SHIPPED_LEVEL).stdout.strip() == runnable_levels()[0]
    code = f"{SHIPPED_LEVEL}; import covey; print(covey.pairwise_distances([[0], [2]])[0, 1])"
    done = run(site, tmp_path, "-c", code, NUMBA_CPU_NAME="generic")
    assert done.stdout.split() == ["None", "2.0"] and done.stderr.count("compiling") == 1


def test_an_edited_package_loads_none_of_it(site, tmp_path):
    edited = shutil.copytree(site, tmp_path / "site")
    with (edited / "covey" / "labels.py").open("a") as file:
        file.write("# Edited.\n")
    assert run(edited, tmp_path, "-c", SHIPPED_LEVEL).stdout.strip() == "None"
