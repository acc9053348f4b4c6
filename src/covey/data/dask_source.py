"""A Dask array as a source: each block is computed where its chunk is.

A block's cache stays in its worker's process. It only saves work, so a task that moves to another
worker, or is run again after a failure, gives the same result without it.
"""

import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial, reduce
from operator import add, getitem
from typing import Any

import dask
import dask.array
import numpy as np

from covey.config import config_context, get_config
from covey.data.blocks import Part, call_on_block
from covey.data.containers import refuse_masked
from covey.ops import Array, namespace
from covey.ops.arrays import current_device, to_working_device

_FAN_IN = 8
_caches: dict[str, dict[Any, dict[Any, Any]]] = defaultdict(partial(defaultdict, dict))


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

    def map(self, *job: Any) -> Any:
        return dask.compute(*self._tasks(self._name, *job))

    def map_sum(self, *job: Any) -> Any:
        tasks = self._tasks(self._name, *job)
        while len(tasks) > 1:
            groups = (tasks[i : i + _FAN_IN] for i in range(0, len(tasks), _FAN_IN))
            tasks = [dask.delayed(reduce)(add, group) for group in groups]
        return tasks[0].compute()

    def join(
        self, parts: list[Part], key: object, function: Callable[..., Any], args: Any, like: Array
    ) -> Array:
        tasks, pieces = self.tasks(parts, key, function, args), []
        for part, task in zip(parts, tasks, strict=True):
            size = self.array.chunks[0][part.chunk] if part.kept is None else len(part.kept)
            pieces.append(dask.array.from_delayed(task, (size, *like.shape[1:]), meta=like[:0]))
        return dask.array.concatenate(pieces)

    def read(self, indices: np.ndarray) -> Array:
        runs = np.split(indices, np.searchsorted(indices, self.bounds[1:-1]))
        found = zip(self._chunks, runs, self.bounds, strict=False)
        pieces = dask.compute(
            *(dask.delayed(getitem)(c, run - first) for c, run, first in found if len(run))
        )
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
        run = task(_run, name=name, key=key, function=function, args=args)
        return [run(self._chunks[p.chunk], dask.delayed(partial(Part, *p))) for p in parts]


def task(function: Callable[..., Any], /, **fixed: Any) -> Any:
    """`function` as a Dask task, under the caller's settings.

    The `fixed` arguments are one opaque object for all its calls, which Dask then neither searches
    nor copies.
    """
    # The scheduler already runs a task on each core.
    settings = get_config()._replace(n_threads=1)._asdict()
    return dask.delayed(partial(_configured, settings, partial(function, **fixed)), traverse=False)


def kept_on_workers(tasks: list[Any]) -> list[Any]:
    """Tasks whose results are computed once, if there are workers that can spill them to disk."""
    return list(dask.persist(*tasks)) if _current_client() else tasks


def _configured(settings: dict[str, Any], function: Callable[..., Any], *args: Any) -> Any:
    with config_context(**settings):
        return function(*args)


def _run(
    values: Array,
    make_part: Callable[[], Part],
    name: str | None,
    key: object,
    function: Callable[..., Any],
    args: Any,
) -> Any:
    part = make_part()
    refuse_masked(values, "X", part.first)
    cache = {} if name is None else _caches[name][key, part.chunk]
    values = to_working_device(values, part.device)
    with current_device(values):
        return call_on_block(values, part, cache, function, args)


def _forget(name: str) -> None:
    _caches.pop(name, None)


def _current_client() -> Any:
    """The client of the user's scheduler, or None if that runs in this process."""
    return getattr(dask.base.get_scheduler(), "__self__", None)
