"""DBSCAN on a Dask array: the same three searches, between pairs of cells on the workers.

The client sees a small sample, each cell's box, and the pairs of labels to merge across cells.
"""

import itertools
from collections.abc import Callable
from operator import getitem
from typing import Any

import dask
import dask.array
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from covey.data import Rows, read_rows
from covey.data.blocks import Blocks
from covey.data.dask_source import Cluster, Tasks, as_dask_array, computed, kept_on_workers, rows_at
from covey.density.dbscan import cells
from covey.density.dbscan.cells import Cell, Reach
from covey.distances.metric import Metric
from covey.ops import Array, namespace, to_host
from covey.ops.arrays import is_on_cuda

_WIDEST_SPLIT, _SAMPLE_PER_CELL = 8, 32


def fit_partitioned(data: Any, rows: Blocks, reach: Reach, min_samples: int) -> tuple[Array, ...]:
    """Dask arrays of the labels, and of the cores' indices, values and labels."""
    task, sizes, like = _tasks_for(rows), _chunk_sizes(rows), rows.arange(0)
    # Two numbers a row are kept on any scheduler, so that the searches are not run again.
    found = list(dask.persist(*_label(task, rows, reach, min_samples)))
    counts = computed(list(map(task(_count_cores), found)))
    array = data.source.array.rechunk({0: tuple(sizes)})
    chunks, no_values = array.to_delayed()[:, 0], array._meta.reshape(0, array.shape[1])
    with_cores = [chunk for chunk, count in enumerate(counts) if count] or [0]

    def of_cores(function: Callable[..., Array], others: Any, like: Array) -> Array:
        tasks = [task(function)(found[c], others[c]) for c in with_cores]
        return as_dask_array(tasks, [counts[c] for c in with_cores], like)

    return (
        as_dask_array(list(map(task(lambda chunk: chunk[:, 0]), found)), sizes, like),
        of_cores(lambda chunk, first: _core_rows(chunk) + first, rows.firsts, like),
        of_cores(lambda chunk, X: rows_at(X, to_host(_core_rows(chunk))), chunks, no_values),
        of_cores(lambda chunk, _: chunk[_core_rows(chunk), 0], rows.firsts, like),
    )


def _tasks_for(rows: Rows) -> Tasks:
    """Tasks on the GPU that holds `rows`. The first needs no number, since threads start on it."""
    is_elsewhere = is_on_cuda(rows.X) and rows.device.id != 0
    return Tasks(f"cuda:{rows.device.id}" if is_elsewhere else None)


def _chunk_sizes(rows: Blocks) -> list[int]:
    return np.diff([*rows.firsts, rows.n]).tolist()


def _core_rows(chunk: Array) -> Array:
    return namespace(chunk).nonzero(chunk[:, 1])[0]


def _count_cores(chunk: Array) -> int:
    return _core_rows(chunk).shape[0]


def _label(task: Tasks, rows: Blocks, reach: Reach, min_samples: int) -> list[Any]:
    """For each chunk, a task that gives two columns: each row's label, and whether it is a core."""
    chunks = rows.tasks(cells.as_cell)
    own = kept_on_workers(_by_space(task, rows, chunks) if rows.d <= _WIDEST_SPLIT else chunks)
    found = zip(own, computed(list(map(task(cells.box_of), own))), strict=True)
    own, boxes = map(list, zip(*(pair for pair in found if pair[1] is not None), strict=True))
    low, high = np.stack(boxes, axis=1)
    gaps = (np.maximum(low - box[1], box[0] - high).max(axis=1) for box in boxes)
    near = [
        [int(b) for b in np.flatnonzero(gap <= reach.width) if b != a] for a, gap in enumerate(gaps)
    ]

    def halo(of: Any, b: int, a: int) -> Any:
        return task(cells.halo, box=boxes[a], reach=reach)(of[b])

    count = task(cells.count_in, reach=reach, enough=min_samples)
    cored = []
    for a, cell in enumerate(own):
        counts = task(_count_own, reach=reach, enough=min_samples)(cell)
        for b in near[a]:
            counts = count(counts, cell, halo(own, b, a))
        cored.append(task(cells.label_cores, reach=reach, enough=min_samples)(cell, counts))
    cored = kept_on_workers(cored)

    link = task(cells.links, reach=reach)
    pairs = [
        link(halo(cored, a, b), halo(cored, b, a))
        for a in range(len(own))
        for b in near[a]
        if a < b
    ]
    both = computed([*map(task(_roots), cored), *pairs])
    roots, pairs = both[: len(cored)], both[len(cored) :]
    finish = task(_finish, numbering=_number_clusters(roots, pairs), reach=reach)

    results = []
    for a, cell in enumerate(cored):
        queries = task(cells.labeled, wanted=False)(cell)
        candidates = _nearest_among(
            task, queries, [cell, *(halo(cored, b, a) for b in near[a])], reach
        )
        results.append(finish(cell, candidates))
    return _by_chunk(task, rows, results)


def predict_partitioned(
    queries: Rows, values: Array, labels: Array, metric: Metric, limit: float
) -> Array:
    """The label of each query's nearest core, where the cores' `values` are a Dask array."""
    task = _tasks_for(queries)
    device = task.device or ("cuda" if is_on_cuda(queries.X) else "cpu")
    with read_rows(values, device=device, in_blocks=True) as data:
        cores = metric.transform(data)
        assert isinstance(cores, Blocks)
        reach = Reach(metric, limit, cores.value_range.including(queries.value_range))
        labels = labels.rechunk((tuple(_chunk_sizes(cores)),)).to_delayed()
        own = list(map(task(_with_labels), cores.tasks(cells.as_cell), labels))

    def label(cell: Any) -> Any:
        return task(cells.nearest_labels, reach=reach)(cell, _nearest_among(task, cell, own, reach))

    if isinstance(queries, Blocks) and isinstance(queries.source, Cluster):
        found = list(map(label, queries.tasks(cells.as_cell)))
        return as_dask_array(found, _chunk_sizes(queries), queries.arange(0))
    answers = (computed([label(task(cells.as_cell, block=b)())])[0] for b in queries.blocks())
    return queries.xp.concat(list(answers))


def _by_space(task: Tasks, rows: Blocks, chunks: list[Any]) -> list[Any]:
    size = min(_SAMPLE_PER_CELL * len(chunks), rows.n)
    sample = to_host(
        rows.values_at(rows.to_device(np.random.default_rng(0).integers(rows.n, size=size)))
    )
    tree = cells.split_space(sample, len(chunks))
    parts = list(map(task(cells.scatter, tree=tree), chunks))
    leaves = range(len(cells.scatter(None, tree)))
    return [task(cells.joined)(*(task(getitem)(part, leaf) for part in parts)) for leaf in leaves]


def _nearest_among(task: Tasks, queries: Any, others: list[Any], reach: Reach) -> Any:
    """The cores that are nearest to some query. No task ever holds more than two cells of them."""
    candidates = None
    for other in others:
        candidates = task(cells.nearest_cores, reach=reach)(queries, candidates, other)
    return candidates


def _number_clusters(roots: Any, pairs: Any) -> tuple[np.ndarray, np.ndarray]:
    """The cells' labels, rising, and their clusters in the order of their first cores."""
    roots = np.sort(np.concatenate(roots))
    edges = np.searchsorted(roots, np.concatenate([np.empty((0, 2), np.int64), *pairs])).T
    graph = sparse.coo_array((np.ones(edges.shape[1]), tuple(edges)), (len(roots), len(roots)))
    return roots, connected_components(graph, directed=False)[1].astype(np.int64)


def _by_chunk(task: Tasks, rows: Blocks, results: list[Any]) -> list[Any]:
    bounds = [*rows.firsts, rows.n]
    parts = list(map(task(_split_by_id, bounds=bounds), results))
    return [
        task(_in_order)(*(task(getitem)(part, c) for part in parts))
        for c in range(len(rows.firsts))
    ]


def _count_own(cell: Cell, reach: Reach, enough: int) -> Array:
    return cells.count_in(None, cell, cell, reach, enough)


def _roots(cell: Cell) -> np.ndarray:
    return to_host(cell.ids[cell.labels == cell.ids])


def _with_labels(cell: Cell, labels: Array) -> Cell:
    return cell._replace(labels=cell.rows.to_device(labels))


def _finish(
    cell: Cell, candidates: Cell | None, numbering: tuple[np.ndarray, ...], reach: Reach
) -> Array:
    """Each row's id, cluster and whether it is a core."""
    xp, is_core = cell.rows.xp, cell.labels >= 0
    roots, numbers = map(cell.rows.to_device, numbering)
    labels = xp.asarray(cell.labels, copy=True)
    if (queries := cell.where(~is_core)) is not None:
        labels[~is_core] = cells.nearest_labels(queries, candidates, reach)
    found = labels >= 0
    labels[found] = numbers[xp.searchsorted(roots, labels[found])]
    return xp.stack([cell.ids, labels, xp.astype(is_core, xp.int64)], axis=1)


def _split_by_id(result: Array, bounds: list[int]) -> list[Array]:
    xp = namespace(result)
    cuts = to_host(xp.searchsorted(result[:, 0], xp.asarray(bounds))).tolist()
    return [result[start:stop, :] for start, stop in itertools.pairwise(cuts)]


def _in_order(*parts: Array) -> Array:
    result = namespace(parts[0]).concat(parts)
    return result[namespace(result).argsort(result[:, 0]), 1:]
