"""Each cluster's silhouettes, as a band."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from covey.metrics import silhouette_samples
from covey.ops import to_host
from covey.plot.style import INK, axes_or_new, color_of, labels_for, read_coloring

_MOST_STEPS, _MOST_TICKS = 1000, 30


def silhouette(X: Any, labels: Any, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Draw each cluster's silhouettes from best to worst, and a line at the mean of all.

    Parameters
    ----------
    X : array-like of shape (n, d)
    labels : array-like of shape (n,), or a fitted model
        A model also gives its metric, unless `options` name one.
    ax : matplotlib Axes, optional
    **options
        For `covey.metrics.silhouette_samples`, such as `metric`.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from covey import plot
    >>> ax = plot.silhouette([[0], [1], [10], [11]], ["low", "low", "high", "high"])
    >>> [text.get_text() for text in ax.get_yticklabels()]
    ['high', 'low']
    """
    if hasattr(labels, "fit") and "metric" not in options:
        options = {**_metric_of(labels), **options}
    labels = labels_for(X, labels)
    values = to_host(silhouette_samples(X, labels, **options))
    codes, names, shades = read_coloring(labels, len(values))
    sizes = np.bincount(codes)
    bands = np.split(values[np.lexsort((-values, codes))], np.cumsum(sizes)[:-1])
    tops = np.cumsum(sizes) - sizes + np.arange(len(sizes)) * len(values) / (10 * len(sizes) + 50)
    ax = axes_or_new(ax)
    for band, top, shade in zip(bands, tops, shades, strict=True):
        # A sorted band has no detail that a screen could show between this many steps.
        edges = np.linspace(0, len(band), min(len(band), _MOST_STEPS) + 1).astype(int)
        widths = np.append(band[edges[:-1]], band[-1])
        ax.fill_betweenx(top + edges, 0, widths, step="post", color=color_of(shade), linewidth=0)
    mean = ax.axvline(values.mean(), color=INK, linestyle="--", label=f"mean {values.mean():.3f}")
    ax.legend(handles=[mean], loc="lower right")
    shown = slice(None, None, -(-len(sizes) // _MOST_TICKS))
    ax.set_yticks((tops + sizes / 2)[shown], [str(name) for name in names[shown]])
    ax.set(xlabel="silhouette", ylabel="cluster", xlim=(min(values.min(), 0) - 0.05, 1))
    ax.yaxis.set_inverted(True)
    return ax


def _metric_of(model: Any) -> dict[str, Any]:
    options = {"metric": getattr(model, "metric", "euclidean")}
    if options["metric"] == "minkowski":
        options["p"] = getattr(model, "p", None)
    return {**options, **(getattr(model, "metric_params", None) or {})}
