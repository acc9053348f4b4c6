"""The dendrogram."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from covey.data.containers import as_array
from covey.graphs.linkage_matrix import labels_after
from covey.ops import to_host
from covey.parameters import check_integer
from covey.plot.style import GRAY, INK, axes_or_new, color_of, fitted

_MOST_TICKS = 80


def dendrogram(
    tree: Any,
    *,
    n_clusters: int | None = None,
    max_leaves: int = 40,
    names: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the top of a tree of merges.

    Parameters
    ----------
    tree : array-like of shape (n - 1, 4), or a fitted model
        A linkage matrix in SciPy's format, or a model with one as `linkage_matrix_`.
    n_clusters : int, optional
        Color the branches below the cut into this many clusters. By default, a model's own.
    max_leaves : int, default=40
        Lower merges are folded into leaves, which show their number of rows in brackets.
    names : sequence of length n, optional
        What to call a leaf that is a single row. By default, its number.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from covey import plot
    >>> ax = plot.dendrogram([[0, 2, 1.0, 2], [1, 3, 4.0, 3]], names=["a", "b", "c"])
    >>> [text.get_text() for text in ax.get_xticklabels()]
    ['b', 'a', 'c']
    """
    merges, n = _read_tree(tree)
    first_shown = max(0, n - check_integer("max_leaves", max_leaves, at_least=2))
    k = getattr(tree, "n_clusters_", None) if n_clusters is None else n_clusters
    if k is not None and check_integer("n_clusters", k, at_least=1) > n:
        raise ValueError(f"n_clusters={k} is more than the tree's {n} leaves.")
    names = range(n) if names is None else list(names)
    if len(names) != n:
        raise ValueError(f"The tree has {n} leaves, but there are {len(names)} names.")
    children, heights = merges[:, :2].astype(np.int64), merges[:, 2]
    leaves = _leaves_in_order(children, n, first_shown)
    below_cut = len(merges) if k is None else min(n - k, len(merges))
    labels, members = labels_after(merges, n, below_cut), _members(children, n)

    def color(node: int) -> Any:
        if k is None:
            return INK
        return color_of(labels[members[node]]) if node < n + below_cut else GRAY

    places = {leaf: (float(x), 0.0) for x, leaf in enumerate(leaves)}
    lines, colors = [], []
    for i in range(first_shown, len(merges)):
        middle = sum(places[child][0] for child in children[i]) / 2
        for child in children[i]:
            lines.append([places[child], (places[child][0], heights[i]), (middle, heights[i])])
            colors.append(color(child))
        places[n + i] = middle, heights[i]
    ax = axes_or_new(ax)
    ax.add_collection(LineCollection(lines, colors=colors, capstyle="projecting"))
    texts = [str(names[leaf]) if leaf < n else f"({merges[leaf - n, 3]:,.0f})" for leaf in leaves]
    texts = texts if len(texts) <= _MOST_TICKS else []
    ax.set_xticks(range(len(texts)), texts, rotation=90 * (len(texts) > 10), fontsize="small")
    ax.set(xlim=(-1, len(leaves)), ylim=(0, 1.05 * heights.max(initial=0) or 1), ylabel="height")
    return ax


def _read_tree(tree: Any) -> tuple[np.ndarray, int]:
    """A checked linkage matrix, and its number of leaves."""
    is_model = hasattr(tree, "fit")
    merges = to_host(as_array(fitted(tree, "linkage_matrix_") if is_model else tree, "tree"))
    if merges.ndim != 2 or merges.shape[1] != 4 or not np.isfinite(merges).all():
        raise ValueError("A linkage matrix has 4 columns of finite numbers.")
    # Where no edge joins some clusters, a model's matrix stops short of one root.
    children, n = merges[:, :2], getattr(tree, "n_leaves_", len(merges) + 1)
    exists = (children >= 0) & (children < n + np.arange(len(merges))[:, None])
    if not np.all(exists & (children % 1 == 0)) or np.unique(children).size < children.size:
        raise ValueError("Each row of a linkage matrix must merge two clusters that exist by then.")
    return merges.astype(np.float64), n


def _leaves_in_order(children: np.ndarray, n: int, first_shown: int) -> list[int]:
    """From left to right, the clusters that there are before merge `first_shown`."""
    waiting = np.setdiff1d(np.arange(n + len(children)), children)[::-1].tolist()
    leaves = []
    while waiting:  # a chain of merges would be too deep for recursion
        node = waiting.pop()
        if node < n + first_shown:
            leaves.append(node)
        else:
            waiting += children[node - n, ::-1].tolist()
    return leaves


def _members(children: np.ndarray, n: int) -> np.ndarray:
    """One row of each node, by following first children in strides that double."""
    members = np.r_[np.arange(n), children[:, 0]]
    while members.max() >= n:
        members = members[members]
    return members
