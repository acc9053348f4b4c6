"""A Dask array as a source: each block is computed where its chunk is.

A block's cache stays in its worker's process. It only saves work, so a task that moves to another
worker, or is run again after a failure, gives the same result without it.
"""

import pickle
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple

import cloudpickle
import dask
import dask.array
import numpy as np

from covey.config import config_context, get_config
from covey.data.blocks import Part, call_on_block
from covey.data.containers import as_floats, refuse_masked
from covey.ops import Array, namespace
from covey.ops.arrays import current_device, fits_on_gpu, is_on_cuda, to_working_device

_FAN_IN = 8
_caches: dict[str, dict[Any, dict[Any, Any]]] = defaultdict(partial(defaultdict, dict))
_uploads: dict[str, dict[int, Array]] = defaultdict(dict)


class Cluster:
    def __init__(self, array: Any) -> None:
        self._client = _current_client()
        if array.numblocks[1] > 1:
            array = array.rechunk({1: -1})
        (array,) = kept_on_workers([array.copy()])
        if np.isnan(array.shape).any():
            array = array.compute_chunk_sizes()
        self.array = array
        self.bounds = np.cumsum([0, *array.chunks[0]])
        self._chunks = array.to_delayed(optimize_graph=False)[:, 0]
        self._name: str = uuid.uuid4().hex

    def chunks(self, parts: list[Part]) -> Iterator[Array]:
        return (self._chunks[part.chunk].compute() for part in parts)

    def map(self, parts: list[Part], *job: Any) -> Any:
        return computed(self._tasks(self._name, parts, *job))

    def map_sum(self, parts: list[Part], *job: Any) -> Any:
        tasks, total = self._tasks(self._name, parts, *job), Tasks(parts[0].device)(_total)
        while len(tasks) > 1:
            groups = (tasks[i : i + _FAN_IN] for i in range(0, len(tasks), _FAN_IN))
            tasks = [total(*group) for group in groups]
        return computed(tasks)[0]

    def join(
        self, parts: list[Part], key: object, function: Callable[..., Any], args: Any, like: Array
    ) -> Array:
        sizes = [self.array.chunks[0][p.chunk] if p.kept is None else len(p.kept) for p in parts]
        return as_dask_array(self.tasks(parts, key, function, args), sizes, like)

    def read(self, indices: np.ndarray) -> Array:
        runs = np.split(indices, np.searchsorted(indices, self.bounds[1:-1]))
        found = zip(self._chunks, runs, self.bounds, strict=False)
        pieces = dask.compute(
            *(dask.delayed(rows_at)(c, run - first) for c, run, first in found if len(run))
        )
        with current_device(pieces[0]):
            return namespace(pieces[0]).concat(pieces)

    def close(self) -> None:
        _forget(self._name)
        if self._client:
            self._client.run(_forget, self._name, on_error="ignore")

    def tasks(self, *job: Any) -> list[Any]:
        """`map`, not yet run. These tasks may run long after the fit, so they cache nothing."""
        return self._tasks(None, *job)

    def _tasks(
        self,
        name: str | None,
        parts: list[Part],
        key: object,
        function: Callable[..., Any],
        args: Any,
    ) -> list[Any]:
        run = Tasks(parts[0].device)(_run, name=name, key=key, function=function, args=args)
        return [run(self._chunks[p.chunk], dask.delayed(partial(Part, *p))) for p in parts]


class Tasks(NamedTuple):
    """Makes Dask tasks that run under the caller's settings, and on the GPU that `device` names.

    Their results are read with `computed` or `as_dask_array`, or by more such tasks.
    """

    device: str | None

    def __call__(self, function: Callable[..., Any], /, **fixed: Any) -> Any:
        """`fixed` is one opaque object for all calls, which Dask neither searches nor copies."""
        # The scheduler already runs a task on each core.
        settings = get_config()._replace(n_threads=1)._asdict()
        work = _wrapped(partial(function, **fixed), self.device)
        return dask.delayed(partial(_configured, settings, self.device, work), traverse=False)


def computed(tasks: list[Any]) -> list[Any]:
    return [_unwrapped(result) for result in dask.compute(*tasks)]


def as_dask_array(tasks: list[Any], sizes: list[int], like: Array) -> Array:
    """The results end to end. Each has one of `sizes` rows, and the type and columns of `like`."""
    chunks = (
        dask.array.from_delayed(
            dask.delayed(_unwrapped)(task), (size, *like.shape[1:]), meta=like[:0]
        )
        for task, size in zip(tasks, sizes, strict=True)
    )
    return dask.array.concatenate(list(chunks))


def rows_at(values: Array, indices: np.ndarray) -> Array:
    with current_device(values):
        return values[indices]


def kept_on_workers(tasks: list[Any]) -> list[Any]:
    """Tasks whose results are computed once, if there are workers that can spill them to disk."""
    return list(dask.persist(*tasks)) if _current_client() else tasks


@dataclass(frozen=True)
class _OnGPU:
    """A value with arrays on a numbered GPU. CuPy alone would unpickle them onto the first."""

    value: Any
    device: str

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (cloudpickle.dumps(self.value), self.device)


def _unpickled(content: bytes, device: str) -> _OnGPU:
    with _current(device):
        return _OnGPU(pickle.loads(content), device)


def _wrapped(value: Any, device: str | None) -> Any:
    return _OnGPU(value, device) if device and ":" in device else value


def _unwrapped(value: Any) -> Any:
    return value.value if isinstance(value, _OnGPU) else value


def _current(device: str | None) -> AbstractContextManager[None]:
    """Make a numbered GPU the current one. Each of a worker's threads starts on the first."""
    if device and ":" in device:
        return current_device(to_working_device(np.empty(0), device))
    return nullcontext()


def _configured(settings: dict[str, Any], device: str | None, work: Any, *args: Any) -> Any:
    with config_context(**settings), _current(device):
        return _wrapped(_unwrapped(work)(*map(_unwrapped, args)), device)


def _total(*terms: Any) -> Any:
    return reduce(add, terms)


def _run(
    values: Array,
    make_part: Callable[[], Part],
    name: str | None,
    key: object,
    function: Callable[..., Any],
    args: Any,
) -> Any:
    part = make_part()
    cache = {} if name is None else _caches[name][key, part.chunk]
    values = _on_device(values, part, {} if name is None else _uploads[name])
    with current_device(values):
        return call_on_block(values, part, cache, function, args)


def _on_device(values: Array, part: Part, uploads: dict[int, Array]) -> Array:
    """The chunk on its working device. Host chunks stay on a GPU while it has room for them."""
    if part.chunk in uploads:
        return uploads[part.chunk]
    refuse_masked(values, "X", part.first)
    if part.device in (None, "cpu") or is_on_cuda(values):
        return to_working_device(values, part.device)
    kept, size = list(uploads.values()), values.size * as_floats(values[:0]).itemsize
    n = len(values) + sum(map(len, kept))
    # Room is needed for twice this size: for the work on the chunks that are already there, for
    # this one and the work on it, and for one more that is only passing through.
    stays = fits_on_gpu(n, sum(chunk.nbytes for chunk in kept) // 2 + 2 * size, part.device)
    values = to_working_device(values, part.device)
    if stays:
        with current_device(values):
            uploads[part.chunk] = values = as_floats(values)
    return values


def _forget(name: str) -> None:
    _caches.pop(name, None)
    _uploads.pop(name, None)


def _current_client() -> Any:
    """The client of the user's scheduler, or None if that runs in this process."""
    return getattr(dask.base.get_scheduler(), "__self__", None)
