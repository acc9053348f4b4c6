"""HDBSCAN's condensed tree, and the choice of clusters from it. All of it is on the host.

Density, or lambda, is one over a distance. As it rises, components whose mass is below
`min_cluster_size` fall out of a cluster, until it splits into several large ones or nothing is
left. Merges of equal height count as one merge of many components, so row order cannot matter.
"""

import math
from typing import NamedTuple

import numpy as np

from covey.ops.host import Flags, Floats, Ints, inline, kernel


class Condensed(NamedTuple):
    """Cluster 0 is the root, and each cluster comes after its parent."""

    parents: np.ndarray
    births: np.ndarray  # the distance at which its parent splits
    deaths: np.ndarray  # the distance at which it splits or vanishes
    masses: np.ndarray
    stabilities: np.ndarray


def condense(
    tree: np.ndarray, cores: np.ndarray, weights: np.ndarray, min_cluster_size: int
) -> tuple[Condensed, np.ndarray, np.ndarray]:
    """The clusters, and for each row the last that holds it and the distance where it leaves."""
    n, children, least = len(cores), tree[:, :2].astype(np.uint32), float(min_cluster_size)
    # A row is a node too, at its core distance, since that is where duplicates of it would merge.
    heights, masses = np.concatenate([cores, tree[:, 2]]), np.concatenate([weights, tree[:, 3]])
    n_large = np.empty(2 * n - 1, np.int32)
    most = 1 + _count_large(children, heights, masses, least, n_large)
    clusters = Condensed(np.zeros(most, np.int64), *np.zeros((4, most)))
    clusters.deaths[:] = np.inf
    holders, exits = np.zeros(2 * n - 1, np.int32), np.full(2 * n - 1, np.nan)
    count = _condense(children, heights, masses, least, n_large, holders, exits, clusters)
    return Condensed(*(field[:count] for field in clusters)), holders[:n], exits[:n]


def select(
    clusters: Condensed, by_mass: bool, allow_root: bool, epsilon: float, most: float
) -> np.ndarray:
    """For each cluster, the chosen one that it is or lies within, or else -1."""
    count = len(clusters.parents)
    chosen, owners = np.bincount(clusters.parents[1:], minlength=count) == 0, np.full(count, -1)
    _choose(clusters, by_mass, allow_root, epsilon, most, np.zeros(count), chosen, owners)
    return owners


@kernel
def _count_large(
    children: Ints, heights: Floats, masses: Floats, least: float, n_large: Ints
) -> int:
    """Set each node's mass, and how many large components it splits into just below its height.

    Returns how many nodes are large.
    """
    n, count = len(children) + 1, 0
    for node in range(2 * n - 1):
        n_large[node] = 0
        if node >= n:
            masses[node] = masses[children[node - n, 0]] + masses[children[node - n, 1]]
            for child in children[node - n]:
                is_level = heights[child] >= heights[node]
                n_large[node] += n_large[child] if is_level else np.int32(masses[child] >= least)
        count += masses[node] >= least
    return count


@kernel
def _condense(
    children: Ints,
    heights: Floats,
    masses: Floats,
    least: float,
    n_large: Ints,
    holders: Ints,
    exits: Floats,
    clusters: Condensed,
) -> int:
    n, count = len(children) + 1, 1
    clusters.births[0], clusters.masses[0] = math.inf, masses[-1]
    for node in range(2 * n - 2, -1, -1):
        holder, height, is_held = holders[node], heights[node], math.isnan(exits[node])
        if is_held:
            clusters.deaths[holder] = min(clusters.deaths[holder], height)
        if node < n:
            if is_held:
                exits[node] = height
                _add_stability(clusters, holder, masses[node], height)
            continue
        for child in children[node - n]:
            holders[child], exits[child] = holder, exits[node]
            if not is_held:
                continue
            if masses[child] < least:
                exits[child] = height
                _add_stability(clusters, holder, masses[child], height)
            elif heights[child] >= height:
                n_large[child] = n_large[node]
            elif n_large[node] > 1:
                _add_stability(clusters, holder, masses[child], height)
                clusters.parents[count], clusters.births[count] = holder, height
                clusters.masses[count], holders[child] = masses[child], count
                count += 1
    return count


@inline
def _add_stability(clusters: Condensed, cluster: int, mass: float, height: float) -> None:
    clusters.stabilities[cluster] += mass * (1 / height - 1 / clusters.births[cluster])


@kernel
def _choose(
    clusters: Condensed,
    by_mass: bool,
    allow_root: bool,
    epsilon: float,
    most: float,
    below: Floats,
    chosen: Flags,
    owners: Ints,
) -> None:
    """Excess of mass, or leaf selection. `chosen` begins as the leaves; the topmost chosen win."""
    parents, count = clusters.parents, len(chosen)
    for c in range(count - 1 if by_mass else -1, -1, -1):
        chosen[c] = clusters.stabilities[c] >= below[c] and clusters.masses[c] <= most
        below[parents[c]] += clusters.stabilities[c] if chosen[c] else below[c]
    chosen[0] &= allow_root
    for c in range(count - 1, 0, -1):
        # A split at less than epsilon does not count.
        if chosen[c] and clusters.births[c] < epsilon and (allow_root or parents[c] > 0):
            chosen[parents[c]] = True
    for c in range(count):
        above = owners[parents[c]]
        owners[c] = above if above >= 0 or not chosen[c] else c
