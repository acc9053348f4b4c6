"""A model's state as JSON and a list of arrays, and back.

Only estimators and the types in `schema` can be built, so reading a file runs none of its
author's code.
"""

import math
from enum import IntEnum
from functools import cache
from typing import Any

import array_api_compat as compat
import numpy as np
from scipy import sparse

import covey
from covey.estimator import Estimator
from covey.ops import to_host
from covey.storage.schema import ATTRIBUTES, RECORDS, SUBSTITUTES

_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
_RECORD_NAMES = {record.kind: name for name, record in RECORDS.items()}


@cache
def _estimators() -> dict[str, type[Estimator]]:
    public = {name: getattr(covey, name) for name in covey.__all__}
    return {k: v for k, v in public.items() if isinstance(v, type) and issubclass(v, Estimator)}


def _inverse(names: dict[str, str]) -> dict[str, str]:
    return {in_code: in_file for in_file, in_code in names.items()}


def encode(value: Any, arrays: list[np.ndarray], where: str) -> Any:
    """`value` as JSON, with its arrays added to `arrays`. `where` names it in errors."""

    def each(items: Any) -> list[Any]:
        return [encode(item, arrays, where) for item in items]

    def fields(state: dict[str, Any]) -> dict[str, Any]:
        return {name: encode(item, arrays, f"{where}.{name}") for name, item in state.items()}

    kind = type(value).__name__
    if _estimators().get(kind) is type(value):
        stored = _inverse(ATTRIBUTES)
        return {"object": [kind, fields({stored.get(k, k): v for k, v in vars(value).items()})]}
    if record := _RECORD_NAMES.get(type(value)):
        stored = _inverse(RECORDS[record].names)
        if isinstance(value, IntEnum):
            return {"enum": [record, stored[value.name]]}
        state = value._asdict() if hasattr(value, "_asdict") else vars(value)
        return {"object": [record, fields({stored[k]: v for k, v in state.items()})]}
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if type(value) in (list, tuple):
        return {kind: each(value)}
    if type(value) is dict:
        return {"dict": [each(pair) for pair in value.items()]}
    if isinstance(value, np.random.RandomState):
        return {"RandomState": encode(value.get_state(legacy=False), arrays, where)}
    if isinstance(value, np.random.Generator):
        return {"Generator": encode(value.bit_generator.state, arrays, where)}
    if sparse.issparse(value):
        rows = value.tocsr()
        parts = each([rows.data, rows.indices, rows.indptr, rows.shape])
        return {"csr_array" if isinstance(value, sparse.sparray) else "csr_matrix": parts}
    if compat.is_array_api_obj(value) or hasattr(value, "__array__"):
        array = to_host(value.compute() if compat.is_dask_array(value) else value)
        if array.dtype.hasobject:
            return {"objects": [each(array.ravel().tolist()), list(array.shape)]}
        arrays.append(array)
        return {"array": len(arrays) - 1}
    raise TypeError(f"{where} is a {kind}, which cannot be stored as arrays and JSON. Use pickle.")


def decode(data: Any, arrays: list[np.ndarray], device: str | None) -> Any:
    """The inverse of `encode`. Every estimator is given `device`."""
    if not isinstance(data, dict):
        return data

    def each(items: Any) -> list[Any]:
        return [decode(item, arrays, device) for item in items]

    ((tag, content),) = data.items()
    match tag:
        case "array":
            return arrays[content]
        case "float":
            return float(content)
        case "list":
            return each(content)
        case "tuple":
            return tuple(each(content))
        case "dict":
            return dict(map(each, content))
        case "objects":
            return np.fromiter(each(content[0]), object).reshape(content[1])
        case "enum":
            record = RECORDS[content[0]]
            return record.kind[record.names[content[1]]]
        case "object":
            state = dict(zip(content[1], each(content[1].values()), strict=True))
            return _build(content[0], state, device)
        case "csr_array" | "csr_matrix":
            *parts, shape = each(content)
            matrix = getattr(sparse, tag)(tuple(parts), shape)
            matrix.check_format()
            return matrix
        case "RandomState" | "Generator":
            state = decode(content, arrays, device)
            bits = getattr(
                np.random, _BIT_GENERATORS[_BIT_GENERATORS.index(state["bit_generator"])]
            )()
            generator = getattr(np.random, tag)(bits)
            bits.state = state
            return generator
    raise ValueError(f"unknown kind of value {tag!r}")


def _build(name: str, state: dict[str, Any], device: str | None) -> Any:
    if record := RECORDS.get(name):
        return record.kind(**{record.names[field]: value for field, value in state.items()})
    # Starting from the defaults gives a value to any parameter that is newer than the file.
    model: Estimator = _estimators()[name]()
    for missing, substitute in SUBSTITUTES.get(name, {}).items():
        if substitute in state:
            state.setdefault(missing, state[substitute])
    model.__dict__.update({ATTRIBUTES.get(k, k): v for k, v in state.items()}, device=device)
    return model
