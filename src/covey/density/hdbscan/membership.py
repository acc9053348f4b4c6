"""Which of HDBSCAN's clusters a row belongs to, how strongly, and the clusters' centers."""

import math
from typing import NamedTuple

import numpy as np

from covey.data import Rows
from covey.density.hdbscan.condensed_tree import Condensed
from covey.density.hdbscan.reachability import stretched
from covey.distances.metric import Metric
from covey.distances.space import Space
from covey.ops import Array, namespace, to_host


class Hierarchy(NamedTuple):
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
    """The `labels`, `reaches` and `deaths` of a `Hierarchy`."""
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


def place_rows(space: Space, hierarchy: Hierarchy) -> tuple[np.ndarray, np.ndarray]:
    """The labels of new rows, and their reachability from the nearest target, a fitted row."""
    weights = None if hierarchy.weights is None else space.rows.to_device(hierarchy.weights)
    rdists, _, cores = map(to_host, space.core_neighbors(1, hierarchy.min_samples, weights))
    nearest = to_host(space.nearest_target())
    # Computed as in the fit, so that a fitted row ties with itself.
    rdists = np.maximum(stretched(cores, space.distance, hierarchy.alpha), rdists[:, 0])
    exits = np.maximum(
        space.distance.from_rdists(rdists) / hierarchy.alpha, hierarchy.cores[nearest]
    )
    labels = hierarchy.labels[nearest]
    return np.where(exits <= np.append(hierarchy.reaches, 0)[labels], labels, -1), exits


def strengths_of(labels: np.ndarray, exits: np.ndarray, deaths: np.ndarray) -> np.ndarray:
    ends = np.append(deaths, 0)[labels]
    strengths = np.divide(ends, exits, out=np.ones(len(exits)), where=exits > ends)
    return np.where(labels < 0, 0.0, strengths)


def centers_of(
    which: str | None, data: Rows, space: Space, labels: np.ndarray, weights: np.ndarray
) -> dict[str, Array]:
    """The attributes that ``store_centers=which`` asks for."""
    if which is None:
        return {}
    rows, metric = space.rows, space.metric
    xp, order = data.xp, np.argsort(labels, kind="stable")
    starts = np.searchsorted(labels[order], np.arange(labels.max() + 2))
    names = [f"{kind}s_" for kind in ("centroid", "medoid") if which in (kind, "both")]
    shape = len(starts) - 1, data.d
    centers = {name: xp.empty(shape, dtype=xp.float64, device=data.device) for name in names}
    for c in range(shape[0]):
        members = order[starts[c] : starts[c + 1]]
        members = members[weights[members] > 0]
        values = data.values_at(indices := data.to_device(members))
        shares = data.to_device(weights[members] / weights[members].sum())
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
