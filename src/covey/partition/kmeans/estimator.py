"""k-means by Lloyd's algorithm."""

from typing import Any, Self

from covey.data import Random, read_rows
from covey.estimator import check_cluster_count
from covey.parameters import (
    check_choice,
    check_flag,
    check_flag_or_auto,
    check_integer,
    check_number,
)
from covey.partition.kmeans.center_model import (
    CenterModel,
    counted,
    in_geometry,
    value_range_with,
)
from covey.partition.kmeans.init import Starts
from covey.partition.kmeans.lloyd import Lloyd
from covey.partition.kmeans.refinement import refine
from covey.partition.ties import is_cheaper


class KMeans(CenterModel):
    """Exact k-means.

    Parameters
    ----------
    n_clusters : int or None, default=8
        None takes the number from `init`, which must then be a `Canopy` or an array.
    init : str, array of shape (n_clusters, d), Canopy or callable, default="auto"
        "k-means++" is greedy k-means++, which makes a pass over the data for each center.
        "k-means||" makes a few passes in all, and "coreset" makes one. "auto" takes whichever of
        the three is quickest for the size of `X`. "random" draws rows by weight. A callable is
        called as ``init(X, n_clusters, random_state)``.
    n_init : int or "auto", default="auto"
        The starts to try; the cheapest result is kept. "auto" is 10 for "random" or a callable,
        and otherwise 1.
    max_iter : int, default=300
        The most iterations from one start, those of the refinement included.
    tol : float, default=1e-4
        Stop when the centers' squared shift is at most this times the columns' mean variance,
        and is small beside the gaps between the centers, which remote rows do not widen.
        A run also stops when no label changes.
    verbose : int, default=0
        Whether to show a progress bar.
    random_state : int, Generator or RandomState, optional
    copy_x : bool, default=True
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        `copy_x` and `algorithm` are accepted for scikit-learn's sake, and do nothing: `X` is never
        written to, and bounds skip work wherever they can.
    refine : bool or "auto", default="auto"
        After Lloyd's algorithm has settled, merge centers that share a cluster, split those that
        serve several, and keep what lowers the cost. "auto" is True unless `init` is an array.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" is spherical k-means, which clusters directions and has centers of length 1.
    device : {None, "cpu", "cuda", "cuda:N"}, default=None
        Where to compute. None follows the data.

    Attributes
    ----------
    cluster_centers_ : float64 array of shape (n_clusters, d)
    labels_ : int32 array of shape (n,)
        Each row's nearest center. No cluster is empty if `X` has `n_clusters` distinct rows.
    inertia_ : float
        The weighted sum of squared distances to the nearest center, or of cosine distances.
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : array of str
        Only if `X` has column names.

    Examples
    --------
    >>> from covey import KMeans
    >>> model = KMeans(2, init=[[0, 0], [9, 9]]).fit([[1, 2], [1, 4], [10, 2], [10, 4]])
    >>> model.labels_, model.inertia_
    (array([0, 0, 1, 1], dtype=int32), 4.0)
    >>> model.cluster_centers_
    array([[ 1.,  3.],
           [10.,  3.]])
    """

    n_iter_: int

    def __init__(
        self,
        n_clusters: int | None = 8,
        *,
        init: Any = "auto",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        refine: bool | str = "auto",
        metric: str = "euclidean",
        device: str | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.refine = refine
        self.metric = metric
        self.device = device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centers.

        Parameters
        ----------
        X : array-like of shape (n, d)
        y : ignored
        sample_weight : array-like of shape (n,), optional
            How many rows each row stands for.

        Returns
        -------
        self
        """
        starts = Starts(self.init, self.n_init, self.n_clusters, random_runs=10)
        refines = check_flag_or_auto("refine", self.refine, auto=not starts.is_array)
        max_iter = check_integer("max_iter", self.max_iter, at_least=1)
        tol = check_number("tol", self.tol, at_least=0)
        check_flag("copy_x", self.copy_x)
        check_choice("algorithm", self.algorithm, ("lloyd", "elkan"))
        spherical, random = self._is_spherical(), Random(self.random_state)
        with (
            read_rows(
                X,
                sample_weight,
                device=self.device,
                in_blocks=True,
                takes_sparse=True,
            ) as data,
            self._progress(None, "iteration") as progress,
        ):
            data = in_geometry(data, spherical)
            rows = counted(data, spherical)
            check_cluster_count(starts.k or 1, rows)
            best: Any = None
            value_range = rows.value_range
            for _ in range(starts.runs):
                centers = starts.draw(rows, random, spherical)
                value_range = value_range_with(rows, centers).including(value_range)
                lloyd = Lloyd(rows, centers.shape[0], value_range, spherical)
                solution = lloyd.run(centers, max_iter, tol, progress.update)
                if refines:
                    solution = refine(lloyd, solution, random, max_iter, tol, progress.update)
                if best is None or is_cheaper(solution.cost, than=best.cost):
                    best = solution
                if best.cost == 0:
                    break
            self._store_solution(X, data, lloyd, best, n_iter_=best.n_iter)
        return self
