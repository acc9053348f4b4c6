"""Help with the two parameters that matter most: the number of clusters, and DBSCAN's radius."""

from covey.selection.cluster_count import KSelection, select_k
from covey.selection.radius import EpsSuggestion, suggest_eps

__all__ = ["EpsSuggestion", "KSelection", "select_k", "suggest_eps"]
