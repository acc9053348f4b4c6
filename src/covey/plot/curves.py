"""The curves behind `select_k` and `suggest_eps`."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from covey.ops import to_host
from covey.plot.style import INK, PALETTE, axes_or_new
from covey.selection import EpsSuggestion, KSelection

# Each rule's curve, and its name for readers.
_CURVES = {
    "elbow": ("cost", "cost, elbow"),
    "silhouette": ("silhouette", "silhouette, highest"),
    "calinski_harabasz": ("calinski_harabasz", "Calinski-Harabasz, highest"),
    "davies_bouldin": ("davies_bouldin", "Davies-Bouldin, lowest"),
}


def k_curves(selection: KSelection, *, ax: Axes | None = None) -> Axes:
    """Draw the cost and the scores against k, with a ring at the choice of each.

    Their units differ, so each is stretched to run from 0 to 1. A line marks the recommendation.

    Parameters
    ----------
    selection : KSelection
        The result of `select_k`.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from covey import plot, select_k
    >>> found = select_k([[0], [1], [10], [11], [20], [21]], range(2, 5), random_state=0)
    >>> plot.k_curves(found).get_title()
    'k = 3 by silhouette'
    """
    _check_kind(selection, KSelection, "select_k")
    ax, ks = axes_or_new(ax), np.array(selection.ks)
    for (rule, (name, label)), color in zip(_CURVES.items(), PALETTE, strict=False):
        values = np.array(getattr(selection, name))
        finite = values[np.isfinite(values)]
        if finite.size:
            values = np.clip((values - finite.min()) / (np.ptp(finite) or 1), 0, 1)
        if (k := selection.choices.get(rule)) is not None:
            label += f" at {k}"
            ax.plot(k, values[ks == k], "o", ms=11, mfc="none", color=color)
        ax.plot(ks, values, ".-", color=color, label=label, lw=1 + (rule == selection.rule))
    ax.axvline(selection.k, color=INK, linestyle="--", linewidth=1)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="k", ylabel="each from its least to its greatest")
    ax.set_title(f"k = {selection.k} by {selection.rule}")
    # The curves reach every corner, so the legend gets a strip of its own above them.
    ax.set(ylim=(-0.05, 1.25), yticks=[0, 0.5, 1])
    ax.legend(fontsize="x-small", loc="upper center", ncols=2, framealpha=1)
    return ax


def eps_curve(suggestion: EpsSuggestion, *, ax: Axes | None = None) -> Axes:
    """Draw the k-distance curve and its knee, on the logarithmic scale where that was found.

    Parameters
    ----------
    suggestion : EpsSuggestion
        The result of `suggest_eps`.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from covey import plot, suggest_eps
    >>> found = suggest_eps([[0], [1], [2], [3], [10], [12], [14], [50]], min_samples=2)
    >>> plot.eps_curve(found).get_title()
    'eps = 2 for min_samples = 2'
    """
    _check_kind(suggestion, EpsSuggestion, "suggest_eps")
    ax, distances = axes_or_new(ax), to_host(suggestion.distances)
    ax.plot(np.arange(len(distances)), distances, color=PALETTE[0])
    ax.axhline(suggestion.eps, color=INK, linestyle="--", linewidth=1)
    ax.plot(suggestion.knee, suggestion.eps, "o", ms=11, mfc="none", color=INK)
    ax.set_yscale("log", nonpositive="mask")
    if distances[-1] < 1000 * distances[distances > 0][0]:  # too short for powers of ten alone
        ax.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
        ax.yaxis.set_major_formatter("{x:g}")
    ax.set(xlabel="rows, in order of this distance", ylabel="least eps that makes a core point")
    ax.set_title(f"eps = {suggestion.eps:.4g} for min_samples = {suggestion.min_samples}")
    return ax


def _check_kind(value: object, kind: type, maker: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"This draws the result of {maker}, but got a {type(value).__name__}.")
