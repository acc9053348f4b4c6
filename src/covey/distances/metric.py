"""Each metric, defined once: a transform of the rows, and then one of the kernels' distances."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from covey.data import Rows
from covey.data.blocks import Blocks
from covey.data.sparse_rows import SparseRows
from covey.distances import transforms, whitening
from covey.ops import EUCLIDEAN, SQUARED_EUCLIDEAN, Array, Distance, Finish, Term, to_host
from covey.parameters import ParameterError, check_choice, check_number

EARTH_RADIUS_KM = 6371.0088  # the IUGG's mean radius

_ALIASES = {"l1": "manhattan", "cityblock": "manhattan", "l2": "euclidean"}
_MINKOWSKI = {1.0: "manhattan", 2.0: "euclidean", math.inf: "chebyshev"}
_PARAMETERS = {"minkowski": "p", "seuclidean": "V", "mahalanobis": "VI", "haversine": "unit"}
_DISTANCES = {
    "euclidean": EUCLIDEAN,
    "sqeuclidean": SQUARED_EUCLIDEAN,
    "manhattan": Distance(Term.ABSOLUTE),
    "chebyshev": Distance(Term.MAXIMUM),
    "minkowski": Distance(Term.POWER),
    "seuclidean": EUCLIDEAN,
    "mahalanobis": EUCLIDEAN,
    # For unit rows, 1 - cos is half the squared distance.
    "cosine": Distance(Term.SQUARED, divisor=2.0),
    "correlation": Distance(Term.SQUARED, divisor=2.0),
    "jaccard": Distance(Term.JACCARD),
    "hamming": Distance(Term.UNEQUAL),
    "kl": Distance(Term.KL),
    "jensenshannon": Distance(Term.JENSEN_SHANNON, Finish.ROOT),
    "haversine": Distance(Term.SQUARED, Finish.ARC),
    "precomputed": Distance(Term.PRECOMPUTED),
}


@dataclass(frozen=True)
class Metric:
    """A metric with its parameters settled. Its arrays are on the host, so it can be stored."""

    name: str
    distance: Distance
    degrees: bool = False
    origin: Array | None = None
    scales: Array | None = None  # one for each column, or a matrix

    @property
    def is_precomputed(self) -> bool:
        return self.distance.term == Term.PRECOMPUTED

    def transform(self, rows: Rows) -> Rows:
        """The rows between which `self.distance` gives this metric."""
        if isinstance(rows, SparseRows):
            _check_sparse(self.name)
            return rows.directions() if self.name == "cosine" else rows
        if isinstance(rows, Blocks):
            return rows.mapped(self.transform)
        match self.name:
            case "cosine":
                return transforms.by_blocks(rows, rows.d + 1, transforms.directions)
            case "correlation":
                return transforms.by_blocks(rows, rows.d + 1, transforms.centered_directions)
            case "seuclidean":
                origin, scales = rows.to_device(self.origin), rows.to_device(self.scales)
                return transforms.by_blocks(rows, rows.d, lambda X: (X - origin) * scales)
            case "mahalanobis":
                origin, scales = rows.to_device(self.origin), rows.to_device(self.scales)
                return transforms.by_blocks(rows, rows.d, lambda X: (X - origin) @ scales)
            case "jaccard":
                return transforms.sets(rows)
            case "kl" | "jensenshannon":
                return transforms.distributions(rows, self.name == "kl", self.name)
            case "haversine":
                return transforms.on_sphere(rows, self.degrees)
        return rows


SQUARED = Metric("sqeuclidean", SQUARED_EUCLIDEAN)
PRECOMPUTED = Metric("precomputed", _DISTANCES["precomputed"])


def is_precomputed(metric: Any) -> bool:
    """The same as `Metric.is_precomputed`, for a user's unchecked value."""
    return isinstance(metric, str) and metric == PRECOMPUTED.name


def require_coordinates(metric: Any, what: str) -> None:
    if is_precomputed(metric):
        raise ParameterError(f"{what} needs rows of coordinates, not metric='precomputed'.")


def settle_metric(
    metric: Any, params: Any, *samples: Rows, p: Any = None, symmetric_for: str | None = None
) -> Metric:
    """Check a user's metric, and take any parameter that was left out from `samples`.

    `p` is an estimator's own parameter of that name, which only "minkowski" reads.
    `symmetric_for` names a method that cannot use an asymmetric distance.
    """
    name = check_choice("metric", metric, [*_DISTANCES, *_ALIASES])
    if name == "kl" and symmetric_for:
        raise ParameterError(
            f"{symmetric_for} needs a symmetric distance, which 'kl' is not. Use 'jensenshannon'."
        )
    value = _parameter(name, params)
    if name == "minkowski":
        value = p if value is None else value
        value = 2.0 if value is None else check_number("p", value, at_least=1, at_most=math.inf)
        name = _MINKOWSKI.get(value, name)
    name = _ALIASES.get(name, name)
    if samples and isinstance(samples[0], SparseRows):
        _check_sparse(name)
    distance = _DISTANCES[name]
    match name:
        case "minkowski":
            return Metric(name, distance._replace(p=value))
        case "hamming":
            return Metric(name, distance._replace(divisor=float(samples[0].d)))
        case "haversine" if check_choice("unit", value or "radians", ("radians", "km")) == "km":
            return Metric(name, distance._replace(divisor=1 / EARTH_RADIUS_KM), degrees=True)
        case "seuclidean" | "mahalanobis":
            origin = whitening.middle(samples)
            solve = whitening.column_scales if name == "seuclidean" else whitening.whitening_matrix
            scales = solve(samples, origin, value)
            return Metric(name, distance, origin=to_host(origin), scales=to_host(scales))
    return Metric(name, distance)


def _check_sparse(name: str) -> None:
    if name not in ("euclidean", "sqeuclidean", "cosine"):
        raise ParameterError(f"Sparse rows take metric='euclidean' or 'cosine', not {name!r}.")


def _parameter(name: str, params: Any) -> Any:
    """The value of the metric's one parameter, or None."""
    if params is not None and not isinstance(params, Mapping):
        raise ParameterError(f"metric_params must be a dict or None, got {params!r}.")
    given = {key: value for key, value in (params or {}).items() if value is not None}
    if "metric_params" in given:  # a function was given its keywords as an estimator takes them
        inner = _parameter(name, given.pop("metric_params"))
        return _parameter(name, given) if inner is None else inner
    value = given.pop(_PARAMETERS.get(name), None)
    # scikit-learn's signatures carry p=2 whatever the metric is.
    for key in given.keys() - ({"p"} if given.get("p") == 2 else set()):
        owners = [metric for metric, parameter in _PARAMETERS.items() if parameter == key]
        hint = f" It belongs to metric={owners[0]!r}." if owners else ""
        raise ParameterError(f"metric={name!r} has no parameter {key!r}.{hint}")
    return value
