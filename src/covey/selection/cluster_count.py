"""A number of clusters, from the scores of a fit at each candidate."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from sklearn.base import clone
from tqdm import tqdm

from covey.data import Random, Rows
from covey.data.labels import read_groups
from covey.distances.metric import require_coordinates
from covey.distances.reading import read_space
from covey.estimator import check_cluster_count
from covey.metrics.centroids import Scatter, is_scorable
from covey.metrics.silhouette import draw_sample, sample_of, silhouettes
from covey.parameters import ParameterError, check_choice, check_integer
from covey.partition.kmeans.center_model import in_geometry
from covey.partition.kmeans.estimator import KMeans
from covey.selection.knee import find_knee

# For each score, 1 if more is better and -1 if less is.
SIGNS = {"silhouette": 1, "calinski_harabasz": 1, "davies_bouldin": -1}
RULES = (*SIGNS, "elbow")


@dataclass(frozen=True)
class KSelection:
    """What `select_k` found. Printing it shows a table.

    Attributes
    ----------
    k : int
        The recommendation.
    rule : str
        The rule that made it.
    choices : dict
        The k of every rule that has one. Where they agree, the structure is clear.
    ks : tuple of int
        The candidates, in rising order.
    cost, silhouette, calinski_harabasz, davies_bouldin : tuple of float
        One for each of `ks`. A score is NaN for one cluster, and for a cluster per row.
    model : estimator
        The fit with `k` clusters.
    """

    k: int
    rule: str
    choices: dict[str, int]
    ks: tuple[int, ...]
    cost: tuple[float, ...]
    silhouette: tuple[float, ...]
    calinski_harabasz: tuple[float, ...]
    davies_bouldin: tuple[float, ...]
    model: Any = field(compare=False, repr=False)

    def __str__(self) -> str:
        names = ("cost", *SIGNS)
        lines = [f"{'k':>5}" + "".join(f"{name:>19}" for name in names)]
        for i, k in enumerate(self.ks):
            lines.append(f"{k:>5}" + "".join(f"{getattr(self, name)[i]:>19.5g}" for name in names))
        others = ", ".join(f"{rule} {k}" for rule, k in self.choices.items() if rule != self.rule)
        return "\n".join([*lines, f"k = {self.k} by {self.rule}" + (others and f" ({others})")])


def select_k(
    X: Any,
    ks: Iterable[int] = range(2, 11),
    *,
    rule: str = "silhouette",
    estimator: Any = None,
    metric: str | None = None,
    sample_size: int | None = None,
    random_state: Any = None,
    device: str | None = None,
    verbose: int = 0,
) -> KSelection:
    """Cluster `X` at each of `ks`, score each result, and recommend one.

    Parameters
    ----------
    X : array-like of shape (n, d)
    ks : iterable of int, default=range(2, 11)
    rule : {"silhouette", "calinski_harabasz", "davies_bouldin", "elbow"}, default="silhouette"
        The best value of that score, or the knee of the logarithm of the cost against that of k.
        Ties go to the least k.
    estimator : estimator, default=KMeans()
        Any with `fit_predict`, and with `n_clusters` or `n_components`. It is cloned.
    metric : str, optional
        The metric of the fits and of the silhouette. By default it is the estimator's own, or
        Euclidean. With "cosine", the other scores are those of the rows scaled to length 1.
    sample_size : int, optional
        Take each silhouette on the same sample of this many rows. By default it is exact, which
        takes quadratic time.
    random_state : int, Generator or RandomState, optional
        For the sample and the fits. By default the estimator keeps its own.
    device : {None, "cpu", "cuda", "cuda:N"}, default=None
        Where to compute. None follows `X`.
    verbose : int, default=0
        Whether to show a progress bar.

    Returns
    -------
    KSelection
        With the recommended `k`, its `rule` and its fitted `model`, and the cost and the scores
        at each of `ks`. The cost is the fit's `inertia_`, or else the sum of squared distances to
        the clusters' means.

    Examples
    --------
    >>> from covey import select_k
    >>> found = select_k([[0], [1], [10], [11], [20], [21]], range(2, 5), random_state=0)
    >>> found.k, found.rule, found.cost
    (3, 'silhouette', (101.5, 1.5, 1.0))
    """
    ks, rule = _check_candidates(ks), check_choice("rule", rule, RULES)
    if rule == "elbow" and len(ks) < 3:
        raise ParameterError(f"An elbow needs at least 3 values in ks, got {ks}.")
    template, count_name = _prepare(estimator, metric, random_state, device)
    settings = template.get_params()
    metric = settings.get("metric", metric or "euclidean")
    require_coordinates(metric, "select_k")
    params, p = settings.get("metric_params"), settings.get("p")
    with read_space(X, metric, params, device=device, p=p) as (data, space):
        check_cluster_count(ks[-1], data, "k")
        rows = in_geometry(data, metric == "cosine")
        chosen = draw_sample(data, sample_size, random_state)
        curves: dict[str, list[float]] = {name: [] for name in ("cost", *SIGNS)}
        models = {}
        for k in tqdm(ks, desc="select_k", unit="fit", disable=not verbose):
            models[k] = clone(template).set_params(**{count_name: k})
            groups = read_groups(models[k].fit_predict(X), data)
            scatter = Scatter.of(rows, groups)
            scores = dict.fromkeys(SIGNS, math.nan)
            if is_scorable(groups):
                scores["calinski_harabasz"] = scatter.calinski_harabasz()
                scores["davies_bouldin"] = scatter.davies_bouldin()
            sample, drawn = (space, groups) if chosen is None else sample_of(space, groups, chosen)
            if is_scorable(drawn):
                scores["silhouette"] = float(data.xp.mean(silhouettes(sample, drawn)))
            scores["cost"] = float(getattr(models[k], "inertia_", scatter.within()))
            for name, score in scores.items():
                curves[name].append(score)
            if rule != "elbow":  # only the best so far can still be chosen
                leader = _best(ks, curves[rule], SIGNS[rule])
                models = {k: model for k, model in models.items() if k == leader}
        found = {name: _best(ks, curves[name], sign) for name, sign in SIGNS.items()}
        found["elbow"] = _elbow(ks, curves["cost"], data)
    choices = {name: k for name, k in found.items() if k is not None}
    if rule not in choices:
        raise ValueError(f"No fit has a {rule}, which needs from 2 to n_samples - 1 clusters.")
    columns = {name: tuple(curve) for name, curve in curves.items()}
    return KSelection(choices[rule], rule, choices, ks, model=models[choices[rule]], **columns)


def _check_candidates(ks: Any) -> tuple[int, ...]:
    if not isinstance(ks, Iterable) or not (ks := list(ks)):
        raise ParameterError(f"ks must hold numbers of clusters, as range(2, 11) does, got {ks!r}.")
    return tuple(sorted({check_integer("Each of ks", k, at_least=1) for k in ks}))


def _prepare(estimator: Any, metric: Any, random_state: Any, device: Any) -> tuple[Any, str]:
    """The estimator to clone for each fit, and the name of its number of clusters."""
    template = KMeans() if estimator is None else clone(estimator)
    settings = template.get_params()
    names = [name for name in ("n_clusters", "n_components") if name in settings]
    if not names:
        raise ParameterError(f"{type(template).__name__} takes no number of clusters to choose.")
    seed = None if random_state is None else int(Random(random_state).generator.integers(2**31))
    chosen = {"metric": metric, "random_state": seed, "device": device}
    changes = {key: value for key, value in chosen.items() if value is not None and key in settings}
    return template.set_params(**changes), names[0]


def _best(ks: tuple[int, ...], scores: list[float], sign: int) -> int | None:
    ranked = [(-sign * s, k) for k, s in zip(ks, scores, strict=False) if not math.isnan(s)]
    return min(ranked)[1] if ranked else None


def _elbow(ks: tuple[int, ...], costs: list[float], rows: Rows) -> int | None:
    """Without clusters the cost falls as a power of k, which these axes make a straight line."""
    if len(ks) < 3:
        return None
    if 0 in costs:
        return ks[costs.index(0)]
    axes = ([math.log(value / values[0]) for value in values] for values in (ks, costs))
    return ks[find_knee(*(rows.xp.asarray(axis, device=rows.device) for axis in axes))]
