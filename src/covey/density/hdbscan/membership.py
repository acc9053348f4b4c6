"""Which of HDBSCAN's clusters a row belongs to, how strongly, and the clusters' centers."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from covey.data import Rows
from covey.density.border import label_by_nearest
from covey.density.hdbscan.condensed_tree import Condensed
from covey.density.hdbscan.reachability import core_rdists, stretched
from covey.distances.metric import Metric
from covey.hierarchy.linkage.tree import take_columns
from covey.ops import Array, namespace, to_host


class Model(NamedTuple):
    """What is known of the rows of positive weight, on the host."""

    metric: Metric
    min_samples: int
    alpha: float
    kept: np.ndarray  # their numbers among all the rows
    weights: np.ndarray | None
    tree: np.ndarray
    cores: np.ndarray
    labels: np.ndarray
    reaches: np.ndarray  # by label: the greatest reachability that is inside the cluster
    deaths: np.ndarray  # by label


def label_rows(
    clusters: Condensed, owners: np.ndarray, holders: np.ndarray, exits: np.ndarray, epsilon: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `labels`, `reaches` and `deaths` of a `Model`."""
    chosen = np.flatnonzero(owners == np.arange(len(owners)))
    traits = clusters.deaths, clusters.births, -clusters.masses
    chosen = chosen[np.lexsort([trait[chosen] for trait in traits])]
    numbers = np.full(len(owners) + 1, -1)
    numbers[chosen] = np.arange(len(chosen))
    labels, reaches = numbers[owners][holders], np.nextafter(clusters.births[chosen], 0)
    if owners[0] == 0:
        # No birth sets the root off from the noise, so it keeps the rows that stay the longest.
        reaches[0] = epsilon or clusters.deaths[0]
        labels[exits > reaches[0]] = -1
    return labels, reaches, clusters.deaths[chosen]


def place_rows(queries: Rows, rows: Rows | None, model: Model) -> tuple[np.ndarray, np.ndarray]:
    """The labels of new rows, and their reachability from the nearest of the fitted `rows`."""
    metric = model.metric
    if rows is None or metric.is_precomputed:
        rows = queries = take_columns(queries, queries.to_device(model.kept))
    rows = replace(rows, weights=None if model.weights is None else rows.to_device(model.weights))
    points = rows.ops.build_index(
        rows.X, metric.distance, rows.value_range.including(queries.value_range)
    )
    arranged = rows.ops.index_queries(queries.X, points)
    cores, near = core_rdists(arranged, points, rows, metric.distance, model.min_samples)
    nearest = near.rows[:, 0]
    if not metric.is_precomputed:
        nearest = to_host(
            label_by_nearest(queries, rows, points, rows.arange(rows.n), metric, math.inf)
        )
    # Computed as in the fit, so that a fitted row ties with itself.
    rdists = np.maximum(stretched(cores, metric.distance, model.alpha), near.rdists[:, 0])
    exits = np.maximum(metric.distance.from_rdists(rdists) / model.alpha, model.cores[nearest])
    labels = model.labels[nearest]
    return np.where(exits <= np.append(model.reaches, 0)[labels], labels, -1), exits


def strengths_of(labels: np.ndarray, exits: np.ndarray, deaths: np.ndarray) -> np.ndarray:
    ends = np.append(deaths, 0)[labels]
    strengths = np.divide(ends, exits, out=np.ones(len(exits)), where=exits > ends)
    return np.where(labels < 0, 0.0, strengths)


def centers_of(
    which: str | None,
    data: Rows,
    rows: Rows,
    metric: Metric,
    labels: np.ndarray,
    pulls: np.ndarray,
) -> dict[str, Array]:
    """The attributes that ``store_centers=which`` asks for. `rows` is `data`, transformed."""
    if which is None:
        return {}
    xp, order = data.xp, np.argsort(labels, kind="stable")
    starts = np.searchsorted(labels[order], np.arange(labels.max() + 2))
    names = [f"{kind}s_" for kind in ("centroid", "medoid") if which in (kind, "both")]
    shape = len(starts) - 1, data.d
    centers = {name: xp.empty(shape, dtype=xp.float64, device=data.device) for name in names}
    for c in range(shape[0]):
        members = order[starts[c] : starts[c + 1]]
        members = members[pulls[members] > 0]
        values = data.values_at(indices := data.to_device(members))
        shares = data.to_device(pulls[members] / pulls[members].sum())
        if "centroids_" in centers and metric.name == "haversine":
            mean = shares @ xp.take(rows.X, indices, axis=0)
            centers["centroids_"][c, :] = data.to_device(
                _position_under(mean, values, metric.degrees)
            )
        elif "centroids_" in centers:
            gaps = shares[:, None] * (values - values[0, :])
            centers["centroids_"][c, :] = values[0, :] + xp.sum(gaps, axis=0)
        if "medoids_" in centers:
            X, whole = xp.take(rows.X, indices, axis=0), rows.to_device(np.array([0, len(members)]))
            sums = rows.ops.distance_sums(X, X, whole, metric.distance, shares)
            centers["medoids_"][c, :] = values[int(xp.argmin(sums[:, 0])), :]
    return {name: data.to_output(values) for name, values in centers.items()}


def _position_under(point: Array, members: Array, degrees: bool) -> np.ndarray:
    """The latitude and longitude under a point in the sphere, in the range that `members` use."""
    (x, y, z), half_turn = to_host(point), 180.0 if degrees else math.pi
    position = np.arctan2([z, y], [math.hypot(x, y), x]) * (half_turn / math.pi)
    if bool(namespace(members).any(members[:, 1] > half_turn)):
        position[1] %= 2 * half_turn
    return position
