"""What the pictures share, so that a cluster has the same color in all of them."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from covey.data.labels import as_labels, find_groups
from covey.ops import to_host

# The strong colors of tab20 and then its pale ones, without the grays, which stand for noise.
PALETTE = [colormaps["tab20"](i) for i in (*range(0, 20, 2), *range(1, 20, 2)) if i not in (14, 15)]
GRAY, INK, NOISE = "0.6", "0.15", -1


class Coloring(NamedTuple):
    """Labels on the host: each row's group, and each group's label and place in `PALETTE`."""

    codes: np.ndarray
    names: np.ndarray
    shades: np.ndarray  # NOISE for the label -1


def read_coloring(labels: Any, n: int) -> Coloring:
    """The colors of `n` rows."""
    labels = to_host(as_labels(labels, "labels"))
    if len(labels) != n:
        raise ValueError(f"X has {n} rows, but there are {len(labels)} labels.")
    groups = find_groups(labels, "labels")
    names = np.empty(groups.k, labels.dtype)
    names[groups.codes] = labels
    # An integer keeps its own color, whichever others are present.
    numbers = names.astype(np.int64) if labels.dtype.kind in "iu" else np.arange(groups.k)
    is_noise = np.array([name == -1 for name in names.tolist()])
    return Coloring(groups.codes, names, np.where(is_noise, NOISE, numbers % len(PALETTE)))


def labels_for(X: Any, labels: Any) -> Any:
    """`labels` as they are, or a fitted model's. A mixture keeps none, so it is asked."""
    if not hasattr(labels, "fit"):
        return labels
    return labels.predict(X) if hasattr(labels, "means_") else fitted(labels, "labels_")


def color_of(shade: int) -> Any:
    return GRAY if shade == NOISE else PALETTE[shade % len(PALETTE)]


def fitted(model: Any, name: str) -> Any:
    if getattr(model, name, None) is None:
        raise ValueError(f"This {type(model).__name__} has no {name} to draw. Is it fitted?")
    return getattr(model, name)


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    # Importing pyplot chooses a GUI, which a caller who brings axes may not want.
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]
