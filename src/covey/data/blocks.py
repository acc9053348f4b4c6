"""Rows that are never all in memory at once, and are worked on a block at a time."""

import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from covey.data.containers import as_floats
from covey.data.rows import Rows, check_values, rebuild
from covey.ops import Array, ValueRange, to_host
from covey.ops.arrays import move, namespace, to_working_device


class Part(NamedTuple):
    """How one chunk of the source becomes a block. It is small enough to send to a worker."""

    chunk: int
    kept: np.ndarray | None  # the chunk's rows that are in the block, if not all
    first: int
    share: float
    weights: np.ndarray | None
    steps: tuple[Callable[[Rows], Rows], ...]
    value_range: ValueRange
    single: bool
    device: str | None

    def load(self, values: Array) -> Rows:
        X = to_working_device(values, self.device)
        if self.kept is not None:
            X = X[move(self.kept, namespace(X), X.device)]
        X = as_floats(X)
        rows = rebuild(X, self.value_range, self.single)
        for step in self.steps:
            rows = step(rows)
        weights = None if self.weights is None else rows.to_device(self.weights)
        return replace(rows, weights=weights, first=self.first, share=self.share)


class Source(Protocol):
    """Where the chunks are, and who computes on them.

    `function` is called as ``function(part.load(chunk), *args)``. The block comes with the cache
    that earlier calls left under `key`, if it still exists.
    """

    bounds: np.ndarray  # chunk i is the rows from bounds[i] to bounds[i + 1]

    def map(self, parts: list[Part], key: object, function: Callable[..., Any], args: Any) -> Any:
        """The results, in order."""

    def map_sum(
        self, parts: list[Part], key: object, function: Callable[..., Any], args: Any
    ) -> Any:
        """The sum of the results."""

    def join(
        self, parts: list[Part], key: object, function: Callable[..., Any], args: Any, like: Array
    ) -> Array:
        """The results end to end, where each has the type and the columns of `like`."""

    def read(self, indices: np.ndarray) -> Array:
        """Some rows, in rising order."""

    def chunks(self, parts: list[Part]) -> Iterator[Array]:
        """The parts' chunks, brought here one after another."""

    def close(self) -> None:
        """Forget all caches."""


@dataclass(frozen=True)
class Blocks(Rows):
    """`X` has the columns, type and device of the rows, but none of them. The weights are whole."""

    source: Source = field(kw_only=True)
    target: str | None = field(kw_only=True)  # the user's `device`
    kept: np.ndarray | None = None
    steps: tuple[Callable[[Rows], Rows], ...] = ()

    @property
    def n(self) -> int:
        return int(self.source.bounds[-1]) if self.kept is None else len(self.kept)

    def map(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        return list(self.source.map(*self._plan(), function, args))

    def map_sum(self, function: Callable[..., Any], *args: Any) -> Any:
        return self.source.map_sum(*self._plan(), function, args)

    def map_concat(self, function: Callable[..., Any], *args: Any) -> Array:
        like = function(self.take(self.arange(1)), *args)
        return self.source.join(*self._plan(), function, args, like)

    @property
    def is_distributed(self) -> bool:
        return hasattr(self.source, "tasks")

    def blocks(self) -> Iterator[Rows]:
        parts, _ = self._plan()
        for part, values in zip(parts, self.source.chunks(parts), strict=True):
            yield replace(part.load(values), home=self.home)

    def mapped(self, transform: Callable[[Rows], Rows]) -> Rows:
        changed = replace(self, steps=(*self.steps, transform))
        value_range = reduce(ValueRange.including, changed.map(_value_range_of))
        return replace(changed, value_range=value_range, X=changed.take(self.arange(1)).X[:0, :])

    def only(self, indices: Array) -> Rows:
        weights = None if self.weights is None else self.xp.take(self.weights, indices)
        return replace(self, kept=self._in_source(to_host(indices)), weights=weights)

    def take(self, indices: Array) -> Rows:
        wanted, places = np.unique(self._in_source(to_host(indices)), return_inverse=True)
        X = self._part(0, None, 0, 1.0, None).load(self.source.read(wanted)).X
        weights = None if self.weights is None else self.xp.take(self.weights, indices)
        X = self.xp.take(X, self.to_device(places), axis=0)
        return Rows(X, self.value_range, self.dense_ops, self.home, self.single, weights)

    def batches(self, indices: Array, size: int) -> Iterator[Rows]:
        return self.take(indices).batches(self.arange(indices.shape[0]), size)

    def tasks(self, function: Callable[..., Any]) -> list[Any]:
        """For a Dask array: `map` as Dask tasks, from which more can be built."""
        return cast(Any, self.source).tasks(*self._plan(), function, ())

    @property
    def firsts(self) -> list[int]:
        return [part.first for part in self._plan()[0]]

    def checked(self, name: str) -> "Blocks":
        """These rows with their true value range, after a pass that refuses bad values."""
        return replace(
            self, value_range=reduce(ValueRange.including, self.map(_checked_value_range, name))
        )

    def _in_source(self, indices: np.ndarray) -> np.ndarray:
        return indices if self.kept is None else self.kept[indices]

    def _plan(self) -> tuple[list[Part], object]:
        """The parts that have rows, and a key that is this object's own."""
        if "plan" not in self.cache:
            bounds, parts = self.source.bounds, []
            firsts = bounds if self.kept is None else np.searchsorted(self.kept, bounds)
            weights = None if self.weights is None else to_host(self.weights)
            for chunk in np.flatnonzero(np.diff(firsts)):
                span = slice(int(firsts[chunk]), int(firsts[chunk + 1]))
                kept = None if self.kept is None else self.kept[span] - bounds[chunk]
                # The caches of all the blocks together may take half of the budget.
                share = (span.stop - span.start) / self.n / 2
                own = None if weights is None else weights[span]
                parts.append(self._part(int(chunk), kept, span.start, share, own))
            self.cache["plan"] = parts, uuid.uuid4().hex
        return self.cache["plan"]

    def _part(self, chunk: int, kept: Any, first: int, share: float, weights: Any) -> Part:
        common = self.steps, self.value_range, self.single, self.target
        return Part(chunk, kept, first, share, weights, *common)


def call_on_block(
    values: Array, part: Part, cache: dict[Any, Any], function: Callable[..., Any], args: Any
) -> Any:
    block = part.load(values)
    block.cache.update(cache)
    result = function(block, *args)
    cache.update(block.cache)
    return result


def _value_range_of(block: Rows) -> ValueRange:
    return block.value_range


def _checked_value_range(block: Rows, name: str) -> ValueRange:
    value_range = block.ops.value_range(block.X)
    check_values(block.X, value_range, name, first_row=block.first)
    return value_range
