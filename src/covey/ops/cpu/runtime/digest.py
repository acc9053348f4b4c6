"""A digest of everything that is compiled into a kernel.

It starts at the kernel and follows the global names that each function loads, to other functions
and to the values of constants. So it does not depend on comments, or on code that no kernel uses.
"""

import hashlib
import sys
from collections.abc import Iterator
from enum import Enum
from functools import cache
from opcode import opmap
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core import types
from numba.extending import is_jitted

_SCALARS = (type(None), int, float, complex, str, bytes, slice, range, np.generic, np.dtype)
_LOAD_GLOBAL = opmap["LOAD_GLOBAL"]


def digest(root: Any) -> str:
    """Of a kernel, a Numba type, a constant, or a tuple of them. It is the same in any process."""
    words: list[str] = []
    seen: dict[Any, int] = {}
    pending = [root]
    while pending:
        value = pending.pop()
        if isinstance(value, _SCALARS) and not isinstance(value, Enum):
            words.append(repr(value))
            continue
        if isinstance(value, FunctionType | ModuleType | type) or is_jitted(value):
            if value in seen:
                words.append(f"#{seen[value]}")
                continue
            seen[value] = len(seen)
        parts = _parts(value)
        words.append(f"{type(value).__name__}/{len(parts)}")
        pending += parts
    return hashlib.sha256(" ".join(words).encode()).hexdigest()[:16]


def _parts(value: Any) -> list[Any]:
    """The values that decide what `value` compiles to."""
    if is_jitted(value):
        return [value.targetoptions, *_function_parts(value.py_func)]
    if isinstance(value, Enum):
        return [type(value), value.name]
    if isinstance(value, tuple | list):
        return [*value, type(value)] if hasattr(value, "_fields") else list(value)
    if isinstance(value, set | frozenset):
        return sorted(map(digest, value))
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, np.ndarray):
        return [value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()]
    if isinstance(value, types.Type):
        # The name of a named tuple's type leaves out its fields, whose order the code relies on.
        return [str(value), getattr(value, "instance_class", None), getattr(value, "types", None)]
    if isinstance(value, ModuleType):
        if not _is_ours(value.__name__):
            return [value.__name__]
        return [_source_digest(value), *(v for k, v in vars(value).items() if k[:2] != "__")]
    if isinstance(value, type | FunctionType):
        return [value.__module__, value.__qualname__, *_definition_parts(value)]
    if hasattr(value, "__wrapped__"):  # an intrinsic, for one
        return [value.__wrapped__]
    state = getattr(value, "__dict__", None) if _is_ours(type(value).__module__) else None
    return [type(value), getattr(value, "__name__", None), state]


def _definition_parts(value: Any) -> list[Any]:
    """Of a class, or of a function that is not compiled itself."""
    if isinstance(value, type) and issubclass(value, Enum):
        return [(name, member.value) for name, member in value.__members__.items()]
    if hasattr(value, "_fields"):
        return [value._fields, getattr(value, "_field_defaults", None)]
    if not _is_ours(value.__module__):
        return []
    # This is code that generates code. Its module also registers types and operators with Numba,
    # which no name leads to, so the whole module counts.
    module = sys.modules[value.__module__]
    return [module] if isinstance(value, type) else [module, *_function_parts(value)]


def _function_parts(function: Any) -> list[Any]:
    code, loaded, names = _read_code(function.__code__)
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    values = [*cells, *map(function.__globals__.get, loaded)]
    used = [item for value in values for item in _through_modules(value, names)]
    return [code, function.__defaults__, function.__kwdefaults__, *used]


def _through_modules(value: Any, names: tuple[str, ...]) -> Iterator[Any]:
    """`value`, or for one of covey's modules, what ``value.name`` may stand for."""
    if not (isinstance(value, ModuleType) and _is_ours(value.__name__)):
        yield value
        return
    for name in filter(vars(value).__contains__, names):
        yield from _through_modules(vars(value)[name], tuple(n for n in names if n != name))


@cache
def _read_code(code: CodeType) -> tuple[str, tuple[str, ...], tuple[str, ...]]:
    """The digest of some code and the code inside it, the globals it loads, and all its names."""
    steps = zip(code.co_code[::2], code.co_code[1::2], strict=True)
    # The argument's one byte holds a flag, and the low 7 bits of the name's index.
    indices = {argument >> 1 for operation, argument in steps if operation == _LOAD_GLOBAL}
    loaded = tuple(name for i, name in enumerate(code.co_names) if i % 128 in indices)
    names, constants = code.co_names, list(code.co_consts)
    for i, constant in enumerate(constants):
        if isinstance(constant, CodeType):
            constants[i], inner_loaded, inner_names = _read_code(constant)
            loaded, names = loaded + inner_loaded, names + inner_names
    own = code.co_code, code.co_exceptiontable, code.co_argcount, code.co_varnames, names, constants
    return digest(own), loaded, names


@cache
def _source_digest(module: ModuleType) -> bytes:
    spec: Any = module.__spec__
    return hashlib.sha256(spec.loader.get_data(spec.origin)).digest()


def _is_ours(module: str | None) -> bool:
    return str(module).partition(".")[0] == "covey"
