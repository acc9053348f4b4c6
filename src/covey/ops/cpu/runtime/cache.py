"""Compiled kernels on disk: those that a wheel brings, and the user's cache of any others.

Numba's own cache notices changes only to a kernel's own file, ignores its settings, and fails on a
damaged file or a full disk. Here each entry is one file, with a checksum, whose name is a digest of
all that went into it. There is no index to disagree with the files.
"""

import hashlib
import pickle
import sys
import uuid
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from covey.ops.cpu.runtime.digest import digest
from covey.ops.cpu.runtime.levels import SHIPPED, folder_name, shipped_level, toolchain
from covey.ops.notice import announce_compiling

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_folder() -> Path:
    chosen = numba.config.CACHE_DIR
    return Path(chosen, "covey") if chosen else Path(user_cache_dir("covey", appauthor=False))


def shipped_name(entry: Path) -> str:
    """The name of an entry of the user's cache, without the digest that a wheel has no need of."""
    return entry.name.partition("-")[2]


class KernelCache(NullCache):
    """The entries of one kernel. It does nothing until it is used, which keeps imports quick."""

    write_error: OSError | None = None  # the last, which only compiling ahead must not ignore

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    def load_overload(self, signature: Any, context: Any) -> Any:
        """The compiled kernel, or None if it has to be compiled and its entry written anew."""
        context.refresh()
        for path in self._paths(signature):
            if (reduced := _read(path)) is not None:
                return CompileResult._rebuild(context, *reduced)
        announce_compiling("CPU")
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # it holds an address from this process
            return
        # The annotated source is of no use later, and names the folder that it was compiled in.
        payload = dumps(result._replace(type_annotation="")._reduce())
        path = self._cached_path(signature)
        draft = path.with_name(f"{uuid.uuid4().hex}.part")
        # A failed write costs only the next process's time.
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            draft.replace(path)
        except OSError as error:
            KernelCache.write_error = error
        finally:
            with suppress(OSError):
                draft.unlink()

    def _paths(self, signature: Any) -> Iterator[Path]:
        if level := shipped_level():
            yield SHIPPED / folder_name(level) / self._name(signature)
        yield self._cached_path(signature)

    def _name(self, signature: Any) -> str:
        module = self._kernel.__module__.removeprefix("covey.")
        return f"{module}.{self._kernel.__name__}.{digest(signature)}.nbc"

    def _cached_path(self, signature: Any) -> Path:
        cpu = self._kernel.targetctx.codegen().magic_tuple()
        key = digest((self._code_digest, sys.version, toolchain(), cpu))
        return cache_folder() / f"{key}-{self._name(signature)}"

    @cached_property
    def _code_digest(self) -> str:
        return digest(self._kernel)


def _read(path: Path) -> Any:
    """The content of an entry, or None if it is absent or damaged."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    if hashlib.sha256(payload).digest() != checksum:
        return None
    try:
        return pickle.loads(payload)
    except (AttributeError, ImportError):  # it names a class or a module that has moved
        return None
