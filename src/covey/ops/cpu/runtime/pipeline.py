"""Numba's compiler, with LLVM run once for each kernel.

Numba optimizes every function three times and emits its machine code, and then does all that again
inside each caller. Here a helper stays as plain IR until it is linked into a kernel.
"""

from collections.abc import Iterator
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Library(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _HelperLibrary(_Library):
    """It stands in for its own code generator, which has no machine code to point anything at."""

    @property
    def codegen(self) -> "_HelperLibrary":
        return self

    def set_env(self, name: str, environment: Any) -> None:
        pass

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class _KernelLibrary(_Library):
    def finalize(self) -> None:
        # The linker takes only the functions that are called already, so callers come first.
        self._linking_libraries = list(_callees_first(self, set()))[-2::-1]
        super().finalize()

    def _optimize_final_module(self) -> None:
        manager, builder = self._codegen._module_pass_manager()
        manager.run(self._final_module, builder)


def _callees_first(library: Any, seen: set[Any]) -> Iterator[Any]:
    seen.add(library)
    # Any other library has its callees linked into it.
    if isinstance(library, _HelperLibrary) or len(seen) == 1:
        for callee in library._linking_libraries:
            if callee not in seen:
                yield from _callees_first(callee, seen)
    yield library


class Pipeline(Compiler):
    def compile_extra(self, function: Any) -> Any:
        state = self.state
        kind = _HelperLibrary if state.flags.no_cpython_wrapper else _KernelLibrary
        state.library = kind(state.targetctx.codegen(), function.__qualname__)
        state.library.enable_object_caching()
        return super().compile_extra(function)
