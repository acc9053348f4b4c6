"""k-medoids: centers that are rows, under any metric."""

from typing import Any, Self

from sklearn.exceptions import ConvergenceWarning

from covey.data import Random, Rows, read_array
from covey.distances.reading import read_space
from covey.estimator import check_cluster_count, warn
from covey.ops import Array
from covey.parameters import check_choice, check_integer
from covey.partition.medoids.dissimilarities import Dissimilarities, greedy_medoids
from covey.partition.medoids.fasterpam import Swaps
from covey.partition.metric_model import MetricModel
from covey.partition.ties import is_cheaper

_INITS = ("auto", "build", "k-medoids++", "random")
# BUILD reads every pair once for each medoid. Up to this many readings, that costs little.
_MOST_BUILD_PAIRS = 2**24


class KMedoids(MetricModel):
    """k-medoids by FasterPAM: no swap of one medoid for another row would lower the cost.

    Time grows with the square of the rows, and memory only in step with them.

    Parameters
    ----------
    n_clusters : int, default=8
    metric : str, default="euclidean"
        Any metric of `pairwise_distances`. With "precomputed", ``X[i, j]`` is the distance from
        row i to row j, and need not be symmetric.
    metric_params : dict, optional
        The metric's parameters, as for `pairwise_distances`.
    init : {"auto", "build", "k-medoids++", "random"} or array of row indices, default="auto"
        PAM's own start, the best of a few rows drawn by their distance, or rows drawn by weight.
        "auto" is "build" for one run on a small input, and otherwise "k-medoids++".
    n_init : int, default=1
        The starts to try, if they are drawn; the cheapest result is kept.
    max_iter : int, default=300
        The most passes over the rows from one start. 0 keeps the start.
    verbose : int, default=0
        Whether to show a progress bar.
    random_state : int, Generator or RandomState, optional
    device : {None, "cpu", "cuda", "cuda:N"}, default=None
        Where to compute. None follows the data.

    Attributes
    ----------
    medoid_indices_ : int64 array of shape (n_clusters,)
    cluster_centers_ : float64 array of shape (n_clusters, d)
        Those rows of `X`, or None with "precomputed".
    labels_ : int32 array of shape (n,)
    inertia_ : float
        The weighted sum of the distances, not squared, to the nearest medoid.
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : array of str
        Only if `X` has column names.

    Examples
    --------
    >>> from covey import KMedoids
    >>> model = KMedoids(2).fit([[0], [1], [2], [10], [11], [15]])
    >>> sorted(model.medoid_indices_.tolist()), model.inertia_
    ([1, 4], 7.0)
    """

    medoid_indices_: Array
    n_iter_: int

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        init: Any = "auto",
        n_init: int = 1,
        max_iter: int = 300,
        verbose: int = 0,
        random_state: Any = None,
        device: str | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.metric_params = metric_params
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.verbose = verbose
        self.random_state = random_state
        self.device = device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the medoids.

        Parameters
        ----------
        X : array-like of shape (n, d), or (n, n) with ``metric="precomputed"``
        y : ignored
        sample_weight : array-like of shape (n,), optional
            How many rows each row stands for.

        Returns
        -------
        self
        """
        k = check_integer("n_clusters", self.n_clusters, at_least=1)
        method = check_choice("init", self.init, _INITS) if isinstance(self.init, str) else None
        runs = check_integer("n_init", self.n_init, at_least=1)
        max_iter = check_integer("max_iter", self.max_iter, at_least=0)
        random = Random(self.random_state)
        with (
            read_space(
                X,
                self.metric,
                self.metric_params,
                device=self.device,
                sample_weight=sample_weight,
            ) as (data, space),
            self._progress(None, "batch") as progress,
        ):
            counted, kept = space.drop_zero_weights()
            rows, xp = counted.rows, data.xp
            check_cluster_count(k, rows)
            table = Dissimilarities(counted)
            table.keep_matrix()
            if method == "auto":
                small = runs == 1 and k * rows.n**2 <= _MOST_BUILD_PAIRS
                method = "build" if small else "k-medoids++"

            def run() -> Swaps:
                if method is None:
                    start = _read_indices(self.init, rows, kept, k)
                elif method == "random":
                    start = random.distinct_rows(rows, k)
                else:
                    start = greedy_medoids(table, k, None if method == "build" else random)
                swaps = Swaps(table, start)
                swaps.run(max_iter, progress.update)
                return swaps

            best = run()
            for _ in range(0 if method in (None, "build") else runs - 1):
                other = run()
                best = other if is_cheaper(other.cost, than=best.cost) else best
            if max_iter and not best.converged:
                message = f"Swaps still lowered the cost after max_iter={max_iter} passes."
                warn(message, ConvergenceWarning)
            indices = xp.take(kept, best.medoids)
            centers = space.coordinates_of(data, indices)
            centers = None if centers is None else xp.astype(centers, xp.float64)
            self._store_nearest(
                X,
                data,
                space.to(indices),
                medoid_indices_=data.to_output(indices),
                cluster_centers_=None if centers is None else data.to_output(centers),
                n_iter_=best.n_iter,
            )
        return self

    @property
    def _n_features_out(self) -> int:
        return self.medoid_indices_.shape[0]


def _read_indices(init: Any, rows: Rows, kept: Array, k: int) -> Array:
    """A user's medoids, as places among the `kept` rows."""
    xp, wanted = rows.xp, read_array(init, rows, "init", (k,))
    indices = xp.astype(kept, xp.float64)
    places = xp.astype(xp.searchsorted(indices, wanted), xp.int64) % rows.n
    if (
        not bool(xp.all(xp.take(indices, places) == wanted))
        or xp.unique_values(places).shape[0] < k
    ):
        raise ValueError("init must hold the indices of different rows of X, each with a weight.")
    return places
