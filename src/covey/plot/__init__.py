"""Pictures of clusterings. Each function draws on `ax`, or on a new figure, and returns the axes.

They take arrays from any device. They need matplotlib, which the rest of covey never imports.
"""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError(
        "covey.plot needs matplotlib: install covey with its 'plot' extra."
    ) from error

from covey.plot.curves import eps_curve, k_curves
from covey.plot.scatter import clusters
from covey.plot.silhouettes import silhouette
from covey.plot.trees import dendrogram

__all__ = ["clusters", "dendrogram", "eps_curve", "k_curves", "silhouette"]
