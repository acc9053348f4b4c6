"""Spectral clustering by the normalized cut."""

from typing import Any, Self

from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning

from covey.data import Random
from covey.estimator import Estimator, check_cluster_count, warn
from covey.labels import numbered_by_first_row
from covey.ops import Array
from covey.ops.blas import one_blas_thread
from covey.parameters import ParameterError, check_choice, check_integer, check_number
from covey.spectral.affinity import PRECOMPUTED, Affinity
from covey.spectral.assignment import METHODS
from covey.spectral.eigen.chebyshev import Eigenpairs, Limits
from covey.spectral.partition import Partitioner


class SpectralClustering(ClusterMixin, Estimator):
    """Clusters of any shape, from the eigenvectors of a graph of affinities.

    Parameters
    ----------
    n_clusters : int, default=8
    eigen_solver : {None, "arpack", "lobpcg", "amg"}, default=None
        Accepted for scikit-learn's sake, and does nothing: covey has one solver.
    n_components : int, optional
        The eigenvectors that "kmeans" clusters. By default `n_clusters`, and always more than the
        graph has components.
    random_state : int, Generator or RandomState, optional
    n_init : int, default=10
        The starts that "kmeans" tries.
    gamma : float, optional
        The kernel's coefficient. "rbf" and "laplacian" by default take it from the mean distance
        to the `n_neighbors`-th nearest distinct row, leaving out remote rows.
    affinity : str or callable, default="auto"
        "auto" is "nearest_neighbors", a sparse graph in linear memory, unless `gamma` is given,
        when it is "rbf". With "precomputed", `X` is a dense or sparse matrix of affinities, and
        with "precomputed_nearest_neighbors" one of distances. The kernels "rbf", "laplacian",
        "chi2", "cosine", "linear", "poly" and "sigmoid", and a function of two rows, make a dense
        matrix of n by n.
    n_neighbors : int, default=10
        The nearest rows that each row is joined to, itself included; at most all of them. Equal
        rows count once, and get one label.
    eigen_tol : float or "auto", default="auto"
        The largest residual of an eigenvector. "auto" sets it by the gaps between eigenvalues.
    assign_labels : {"kmeans", "discretize", "cluster_qr"}, default="kmeans"
    degree : float, default=3
        The power of "poly".
    coef0 : float, default=1
        The constant of "poly" and "sigmoid".
    kernel_params : dict, optional
        Keywords for a callable `affinity`.
    n_jobs : int, optional
        Accepted for scikit-learn's sake. Threads are set by `config_context`.
    metric : str, default="euclidean"
        For "nearest_neighbors", any metric that `pairwise_distances` computes.
    metric_params : dict, optional
        The metric's `p`, `V`, `VI` or `unit`.
    max_iter : int, default=50000
        The most products of the graph with the block of vectors. If they do not reach
        `eigen_tol`, a `ConvergenceWarning` says so.
    device : {None, "cpu", "cuda", "cuda:N"}, default=None
        Where to compute. None follows the data, and a sparse `X` is on the CPU.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    labels_ : int64 array of shape (n,)
        Clusters are numbered in the order of their first rows.
    affinity_matrix_ : scipy.sparse.csr_matrix or float64 array, of shape (n, n)
    eigenvalues_ : float64 array
        The normalized Laplacian's eigenvalues that were used, rising. Each component gives one 0.
    n_connected_components_ : int
    gamma_ : float or None
        The coefficient that the kernel used, if it has one.
    n_iter_ : int
        The products that the eigensolver took, or 1 where nothing had to be iterated.
    converged_ : bool
    n_features_in_ : int
    feature_names_in_ : array of str
        Only if `X` has column names.

    Examples
    --------
    >>> from covey import SpectralClustering
    >>> X = [[0, 0], [1, 0], [2, 0], [3, 0], [0, 5], [1, 5], [2, 5], [3, 5]]
    >>> SpectralClustering(2, n_neighbors=3, random_state=0).fit_predict(X)
    array([0, 0, 0, 0, 1, 1, 1, 1])
    """

    labels_: Array
    affinity_matrix_: Any
    eigenvalues_: Array
    n_connected_components_: int
    gamma_: float | None
    n_iter_: int
    converged_: bool

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        eigen_solver: str | None = None,
        n_components: int | None = None,
        random_state: Any = None,
        n_init: int = 10,
        gamma: float | None = None,
        affinity: Any = "auto",
        n_neighbors: int = 10,
        eigen_tol: float | str = "auto",
        assign_labels: str = "kmeans",
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        max_iter: int = 50_000,
        device: str | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.eigen_solver = eigen_solver
        self.n_components = n_components
        self.random_state = random_state
        self.n_init = n_init
        self.gamma = gamma
        self.affinity = affinity
        self.n_neighbors = n_neighbors
        self.eigen_tol = eigen_tol
        self.assign_labels = assign_labels
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.n_jobs = n_jobs
        self.metric = metric
        self.metric_params = metric_params
        self.max_iter = max_iter
        self.device = device
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : array-like of shape (n, d), or a matrix of shape (n, n) for a precomputed `affinity`
        y : ignored

        Returns
        -------
        self
        """
        k = size = check_integer("n_clusters", self.n_clusters, at_least=1)
        runs = check_integer("n_init", self.n_init, at_least=1)
        method = check_choice("assign_labels", self.assign_labels, METHODS)
        if self.n_components is not None:
            size = check_integer("n_components", self.n_components, at_least=1)
        if method != "kmeans" and size != k:
            raise ParameterError(f"assign_labels={method!r} needs n_components == n_clusters.")
        affinity, limits, random = Affinity(self), self._limits(), Random(self.random_state)
        with (
            one_blas_thread(),
            affinity.read(X, self.device, k) as (data, built),
            self._progress(None, "product") as progress,
        ):
            check_cluster_count(k, data)
            partitioner = Partitioner(k, size, method, runs, limits, random, progress.update)
            labels, found, count = partitioner.partition(built, data)
            _warn_of_doubts(found, count, k if built.few is None else int(built.few.max()) + 1, k)
            self._store(
                X,
                data,
                labels_=data.to_output(numbered_by_first_row(labels)),
                affinity_matrix_=data.to_output(built.matrix),
                eigenvalues_=data.to_output(data.xp.clip(1 - found.values, min=0.0)),
                n_connected_components_=count,
                gamma_=built.gamma,
                n_iter_=found.products,
                converged_=found.converged,
            )
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        is_matrix = self.affinity in PRECOMPUTED
        inputs = tags.input_tags
        inputs.pairwise = inputs.sparse = inputs.positive_only = is_matrix
        return tags

    def _limits(self) -> Limits:
        if self.eigen_solver is not None:
            check_choice("eigen_solver", self.eigen_solver, ("arpack", "lobpcg", "amg"))
        products = check_integer("max_iter", self.max_iter, at_least=1)
        if isinstance(self.eigen_tol, str) and check_choice("eigen_tol", self.eigen_tol, ("auto",)):
            return Limits(None, products)
        return Limits(check_number("eigen_tol", self.eigen_tol, at_least=0), products)


def _warn_of_doubts(found: Eigenpairs, components: int, distinct: int, k: int) -> None:
    if distinct < k:
        message = f"X has only {distinct} distinct rows, fewer than n_clusters={k}."
        warn(message, ConvergenceWarning)
    if not found.converged:
        message = (
            f"The eigenvectors have not converged: after {found.products} products a residual is "
            f"still {found.residual:.1e}. Raise max_iter or eigen_tol."
        )
        warn(message, ConvergenceWarning)
    if components > k > 1:
        message = (
            f"The graph has {components} components, more than n_clusters={k}, so the smaller ones "
            "were added to the largest. More neighbors or a smaller gamma would connect it."
        )
        warn(message)
