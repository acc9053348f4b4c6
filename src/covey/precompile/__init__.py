"""Compiling the common CPU kernels ahead of their first use, for a user or for a wheel."""

import gc
import io
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr
from multiprocessing import get_context
from pathlib import Path

from tqdm import tqdm

from covey.config import config_context, thread_count
from covey.ops.cpu.runtime.cache import KernelCache, shipped_name
from covey.ops.cpu.runtime.levels import LEVELS, PACKAGE, folder_name, runnable_levels
from covey.ops.notice import announce_compiling
from covey.precompile.workload import PARTS


def compile_kernels() -> None:
    """Fill the user's cache, on all the cores. Numba compiles on one thread in each process."""
    with ProcessPoolExecutor(min(thread_count(), len(PARTS)), get_context("spawn")) as pool:
        list(tqdm(pool.map(_run, PARTS), total=len(PARTS), desc="covey compile", unit="part"))


def _run(part: Callable[[], None]) -> None:
    with redirect_stderr(io.StringIO()):  # the progress bar takes its place
        announce_compiling("CPU")
    gc.disable()  # the compiler makes many objects and little garbage
    # With two threads, the kernels that start and run threads are needed too.
    with warnings.catch_warnings(action="ignore"), config_context(n_threads=2):
        part()
    gc.collect()
    if KernelCache.write_error:
        raise KernelCache.write_error


def build_level(level: str, destination: Path) -> None:
    """Put the kernels for one of `LEVELS` in a folder of `destination`, as a wheel holds them."""
    if level not in runnable_levels():  # the kernels are found by running them
        raise ValueError(f"This CPU can build the levels {runnable_levels()}, and not {level!r}.")
    cpu, features = LEVELS[level]
    with tempfile.TemporaryDirectory() as cache:
        # Numba reads these once, at import, so only a new process can compile for another CPU.
        settings = {
            "NUMBA_CACHE_DIR": cache,
            "NUMBA_CPU_NAME": cpu,
            "NUMBA_CPU_FEATURES": ",".join(f"+{name}" for name in sorted(features)),
            "PYTHONSAFEPATH": "",  # so that the working folder's covey is found before any other
        }
        command = [sys.executable, "-m", "covey", "compile"]
        subprocess.run(command, env=os.environ | settings, cwd=PACKAGE.parent, check=True)
        (folder := destination / folder_name(level)).mkdir(parents=True)
        for entry in Path(cache).rglob("*.nbc"):
            shutil.move(entry, folder / shipped_name(entry))
