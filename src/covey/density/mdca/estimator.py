"""The maximum density clustering algorithm."""

import math
from typing import Any, Self

from sklearn.base import ClusterMixin

from covey.density.mdca.seeds import basic_clusters, joined
from covey.distances.metric import require_coordinates
from covey.distances.reading import read_space
from covey.estimator import Estimator
from covey.labels import numbered_by_first_row
from covey.ops import Array, to_host
from covey.ops.arrays import coordinate_order
from covey.parameters import check_flag, check_integer, check_number


class MDCA(ClusterMixin, Estimator):
    """Clusters grown from the densest rows down, in linear memory.

    A row's density is the count of rows within `eps`, itself included, and is computed once. The
    densest unassigned row is a seed: of the `max_seed_size` unassigned rows nearest to it, itself
    included, the dense ones form a basic cluster. That repeats until no dense row is left. Then
    clusters merge whose closest rows are within `merge_distance`. Ties go to the row that is first
    in the order of coordinates, so the clusters do not depend on the order of the rows.

    Parameters
    ----------
    eps : float, default=0.5
        The radius that density is counted in. A row at exactly this distance is inside.
    min_density : int, default=5
        The density of a dense row.
    merge_distance : float, optional
        By default, `eps`.
    max_seed_size : int, default=1
        A seed takes its nearest rows however far they are. So where no sparse rows lie around a
        cluster, its last seed can join it to another. The default rules that out.
    keep_noise : bool, default=False
        Whether the rows that are not dense are labeled -1. Otherwise each joins the cluster of
        its nearest dense row.
    metric : str, default="euclidean"
        Any metric of `pairwise_distances` but "kl" and "precomputed".
    metric_params : dict, optional
        The metric's `p`, `V`, `VI` or `unit`.
    device : {None, "cpu", "cuda", "cuda:N"}, default=None
        Where to count, merge and label. None follows the data. Seeds are taken on the host.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    labels_ : int64 array of shape (n,)
        Clusters are numbered in the order of their first dense rows. With no dense row, all -1.
    density_ : int64 array of shape (n,)
    core_sample_indices_ : int64 array
        The dense rows.
    n_features_in_ : int
    feature_names_in_ : array of str
        Only if `X` has column names.

    Examples
    --------
    >>> from covey import MDCA
    >>> X = [[0], [1], [2], [10], [11], [12], [20]]
    >>> MDCA(eps=1, min_density=2, max_seed_size=3).fit_predict(X)
    array([0, 0, 0, 1, 1, 1, 1])
    >>> MDCA(eps=1, min_density=2, max_seed_size=3, keep_noise=True).fit_predict(X)
    array([ 0,  0,  0,  1,  1,  1, -1])
    """

    labels_: Array
    density_: Array
    core_sample_indices_: Array

    def __init__(
        self,
        eps: float = 0.5,
        min_density: int = 5,
        merge_distance: float | None = None,
        max_seed_size: int = 1,
        *,
        keep_noise: bool = False,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        device: str | None = None,
        verbose: int = 0,
    ) -> None:
        self.eps = eps
        self.min_density = min_density
        self.merge_distance = merge_distance
        self.max_seed_size = max_seed_size
        self.keep_noise = keep_noise
        self.metric = metric
        self.metric_params = metric_params
        self.device = device
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : array-like of shape (n, d)
        y : ignored

        Returns
        -------
        self
        """
        eps = reach = check_number("eps", self.eps, above=0, at_most=math.inf)
        if self.merge_distance is not None:
            reach = check_number(
                "merge_distance", self.merge_distance, at_least=0, at_most=math.inf
            )
        min_density = check_integer("min_density", self.min_density, at_least=1)
        size = check_integer("max_seed_size", self.max_seed_size, at_least=1)
        keep_noise = check_flag("keep_noise", self.keep_noise)
        require_coordinates(self.metric, "MDCA")
        with (
            read_space(
                X,
                self.metric,
                self.metric_params,
                device=self.device,
                symmetric_for="MDCA",
            ) as (data, space),
            self._progress(data.n, "row") as progress,
        ):
            rows, xp, distance = space.rows, data.xp, space.distance
            density = xp.astype(space.radius_counts(distance.rdist_limit(eps)), xp.int64)
            is_dense = density >= min(min_density, rows.n + 1)
            dense, others = xp.nonzero(is_dense)[0], xp.nonzero(~is_dense)[0]
            labels = xp.full(rows.n, -1, dtype=xp.int64, device=rows.device)
            if dense.shape[0]:
                groups = space.components(distance.rdist_limit(reach), dense)
                if min(size, dense.shape[0]) > 1:
                    ranks = xp.argsort(coordinate_order(data.X))
                    arrays = to_host(rows.X), to_host(ranks), to_host(density)
                    seeds = basic_clusters(*arrays, min_density, size, distance, progress.update)
                    groups = rows.to_device(joined(to_host(groups), seeds))
                labels[is_dense] = numbered_by_first_row(groups)
            if dense.shape[0] and others.shape[0] and not keep_noise:
                labels[~is_dense] = xp.take(
                    labels, space.queries(others).nearest_target(among=dense)
                )
            progress.update(rows.n - progress.n)
            self._store(
                X,
                data,
                labels_=data.to_output(labels),
                density_=data.to_output(density),
                core_sample_indices_=data.to_output(dense),
            )
        return self
