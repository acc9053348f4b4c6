"""The rows as points, colored by cluster."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from sklearn.utils.extmath import randomized_svd

from covey.data import Rows, read_array, read_rows
from covey.ops import Array, to_host
from covey.ops.arrays import row_blocks
from covey.plot.style import GRAY, INK, NOISE, axes_or_new, color_of, labels_for, read_coloring

_SAMPLE = 2000  # the rows that choose a projection
_MOST_AS_VECTORS = 5000
_LAYERS = 8


def clusters(
    X: Any,
    labels: Any,
    *,
    centers: Any = None,
    core_indices: Any = None,
    size: float | None = None,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw every row as a point in its cluster's color.

    Noise (-1) is a gray cross and a center is a star. Where the core points are known, the others
    are hollow. More than two columns are projected on their first two principal components.

    Parameters
    ----------
    X : array-like of shape (n, d)
    labels : array-like of shape (n,), or a fitted model
        A model also gives its centers and its core points, if it has them.
    centers : array-like of shape (k, d), optional
    core_indices : array-like of int, optional
        The rows that are core points.
    size : float, optional
        A point's diameter, in typographic points. By default it shrinks as n grows.
    legend : bool, default=True
        Whether to explain the markers, if there is more than one kind.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from covey import DBSCAN, plot
    >>> X = [[0, 0], [0, 1], [0, 2], [9, 9]]
    >>> ax = plot.clusters(X, DBSCAN(eps=1, min_samples=3).fit(X))
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['core', 'border', 'noise']
    """
    if centers is None:
        centers = getattr(labels, "cluster_centers_", getattr(labels, "means_", None))
    if core_indices is None:
        core_indices = getattr(labels, "core_sample_indices_", None)
    with read_rows(X) as rows:
        coloring = read_coloring(labels_for(X, labels), rows.n)
        project, titles = _projection(rows, getattr(X, "columns", None))
        points = project(rows.X)
        stars = None if centers is None else read_array(centers, rows, "centers", (None, rows.d))
        stars = None if stars is None else project(stars)
    shades = coloring.shades[coloring.codes]
    is_core = _core_mask(core_indices, rows.n)
    if rows.d == 1:
        points[:, 1] = np.arange(rows.n)
    size = min(6.0, max(0.7, 200 / math.sqrt(rows.n))) if size is None else size
    ax = axes_or_new(ax)
    keys: list[Line2D] = []
    style: dict[str, Any]
    for name, chosen, style in [
        ("noise", shades == NOISE, {"marker": "x", "mew": size / 6}),
        ("border", ~is_core & (shades != NOISE), {"marker": "o", "mew": size / 6, "mfc": "none"}),
        ("core", is_core & (shades != NOISE), {"marker": "o", "mew": 0}),
    ]:
        _draw_points(ax, points[chosen], shades[chosen], rows.n, {"ms": size, **style})
        if chosen.any() and (name != "core" or core_indices is not None):
            key: Any = {**style, "mew": 1, "ms": 5, "color": GRAY if name == "noise" else INK}
            keys.insert(0, Line2D([], [], linestyle="", label=name, **key))
    if stars is not None:
        stars[:, 1] += (rows.n - 1) / 2 if rows.d == 1 else 0
        width = min(14, max(4, 70 / math.sqrt(len(stars))))
        keys += ax.plot(*stars.T, "*", color=INK, ms=width, mec="white", mew=0.6, label="center")
    if legend and keys:
        # Left to choose a corner, matplotlib would test each against every point.
        ax.legend(handles=keys, loc="upper right" if rows.n > _MOST_AS_VECTORS else "best")
    ax.set(xlabel=titles[0], ylabel=titles[1])
    if rows.d > 1:
        ax.set_aspect("equal", adjustable="datalim")
    return ax


def _draw_points(ax: Axes, points: np.ndarray, shades: np.ndarray, n: int, style: Any) -> None:
    """Draw a line of markers for each color, which is many times quicker than `Axes.scatter`."""
    many = n > _MOST_AS_VECTORS
    # The colors take turns, or else the last would hide the rest wherever clusters overlap.
    layers = _LAYERS if many else 1
    for layer in range(layers):
        some, their_shades = points[layer::layers], shades[layer::layers]
        for shade in np.unique(their_shades):
            x, y = some[their_shades == shade].T
            ax.plot(x, y, linestyle="", color=color_of(shade), rasterized=many, **style)


def _projection(rows: Rows, columns: Any) -> tuple[Callable[[Array], np.ndarray], list[str]]:
    """The map from rows on their device to points on the host, and the titles of its axes."""
    xp = rows.xp
    if rows.d <= 2:
        origin, basis = np.zeros(rows.d), np.eye(rows.d, 2)
        titles = [""] * rows.d if columns is None else [str(column) for column in columns]
        titles += ["row"] * (2 - rows.d)
    else:
        chosen = np.random.default_rng(0).choice(rows.n, min(rows.n, _SAMPLE), replace=False)
        sample = to_host(rows.values_at(rows.to_device(chosen)))
        origin = sample.mean(axis=0)
        # The origin joins the sample, so that even one row has two components.
        sample = np.vstack([sample - origin, np.zeros(rows.d)])
        _, lengths, directions = randomized_svd(sample, 2, random_state=0)
        basis, shares = directions.T, lengths**2 / (np.vdot(sample, sample) or 1)
        titles = [f"component {i + 1} ({s:.0%} of the variance)" for i, s in enumerate(shares)]
    origin, basis = rows.to_device(origin), rows.to_device(basis)

    def project(X: Array) -> np.ndarray:
        blocks = (xp.astype(X[block, :], xp.float64) for block in row_blocks(X, *X.shape))
        return to_host(xp.concat([(block - origin) @ basis for block in blocks])).copy()

    return project, titles


def _core_mask(core_indices: Any, n: int) -> np.ndarray:
    is_core = np.full(n, core_indices is None)
    if core_indices is not None and (indices := to_host(core_indices)).size:
        if indices.dtype.kind not in "iu" or indices.min() < 0 or indices.max() >= n:
            raise ValueError(f"core_indices must be integers from 0 to {n - 1}.")
        is_core[indices] = True
    return is_core
