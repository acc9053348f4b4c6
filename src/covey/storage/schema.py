"""The names in a model file, and what each one stands for in the code.

Parameters and public attributes go by their own names. Every other name is listed here, and never
changes: a rename in the code changes only the right-hand side.
"""

from typing import Any, NamedTuple

from covey.density.hdbscan.membership import Hierarchy
from covey.distances.metric import Metric
from covey.hierarchy.birch.cf_tree import CFTree
from covey.ops import Distance, Finish, Term
from covey.partition.kmeans.bisecting import SplitTree
from covey.partition.mixture.covariances import CovarianceType


class Record(NamedTuple):
    kind: Any
    names: dict[str, str]  # for each field or member in the file, its name in `kind`


def _names(unchanged: str, **renamed: str) -> dict[str, str]:
    return {name: name for name in unchanged.split()} | renamed


RECORDS = {
    "CovarianceType": Record(CovarianceType, _names("name")),
    "Distance": Record(Distance, _names("term finish divisor p")),
    "FeatureTree": Record(
        CFTree, _names("branching children counts deviations means next_leaf origin sizes state")
    ),
    "Finish": Record(Finish, _names("NONE ROOT ARC")),
    "Metric": Record(Metric, _names("name distance degrees origin scales")),
    "Model": Record(
        Hierarchy, _names("metric min_samples alpha kept weights tree cores labels reaches deaths")
    ),
    "Term": Record(
        Term,
        _names(
            "SQUARED ABSOLUTE MAXIMUM UNEQUAL POWER JACCARD KL JENSEN_SHANNON", GIVEN="PRECOMPUTED"
        ),
    ),
    "Tree": Record(SplitTree, _names("depth", halves="child_centers", following="children")),
}

# The private attributes of all the estimators.
ATTRIBUTES = _names(
    "_core_labels _counts _limit _metric _prototypes _prototype_labels _rows _spherical _tree",
    _kind="_covariance_type",
    _model="_hierarchy",
)

# For an attribute that older files of an estimator lack, the attribute that takes its place.
SUBSTITUTES = {
    "CURE": {"_prototypes": "representatives_", "_prototype_labels": "representative_labels_"},
}
