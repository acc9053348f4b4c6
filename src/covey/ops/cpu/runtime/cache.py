"""Compiled kernels on disk.

Numba's own cache notices changes only to a kernel's own file, ignores its settings, and fails on a
damaged file or a full disk. Here each entry is one file, with a checksum, whose name is a digest of
all that went into it. There is no index to disagree with the files.
"""

import hashlib
import pickle
import sys
import uuid
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.serialize import dumps

from covey.ops.cpu.runtime.digest import digest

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
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(NullCache):
    """The entries of one kernel. It does nothing until it is used, which keeps imports quick."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    @property
    def cache_path(self) -> str | None:
        return None if self._store is None else self._store.locator.get_cache_path()

    def has_entries(self) -> bool:
        folder = self.cache_path
        return folder is not None and any(Path(folder).glob(f"{self._prefix()}.*.nbc"))

    def load_overload(self, signature: Any, context: Any) -> Any:
        """The compiled kernel, or None if it has to be compiled and its entry written anew."""
        context.refresh()
        if self._store is None:
            return None
        try:
            content = self._path(signature).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        try:
            reduced = pickle.loads(payload)
        except (AttributeError, ImportError):  # it names a class or a module that has moved
            return None
        return self._store.rebuild(context, reduced)

    def save_overload(self, signature: Any, result: Any) -> None:
        if self._store is None or not self._store.check_cachable(result):
            return
        payload, path = dumps(self._store.reduce(result)), self._path(signature)
        draft = path.with_name(f"{uuid.uuid4().hex}.part")
        # A failed write costs only the next process's time.
        with suppress(OSError):
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    @cached_property
    def _store(self) -> Any:
        """Numba's choice of a folder, and its way to turn machine code into data and back."""
        try:
            return CompileResultCacheImpl(self._kernel.py_func)
        except RuntimeError:  # neither the package's folder nor the user's cache can be written
            return None

    @cached_property
    def _code_digest(self) -> str:
        return digest(self._kernel)

    def _prefix(self) -> str:
        versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
        settings = [repr(getattr(numba.config, name)) for name in _SETTINGS]
        cpu = self._kernel.targetctx.codegen().magic_tuple()
        key = digest((self._code_digest, versions, settings, cpu))
        return f"{self._kernel.__module__.rpartition('.')[2]}.{self._kernel.__name__}.{key}"

    def _path(self, signature: Any) -> Path:
        return Path(str(self.cache_path), f"{self._prefix()}.{digest(signature)}.nbc")
