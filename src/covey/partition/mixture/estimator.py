"""Mixtures of Gaussians."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any, Self

from sklearn.base import DensityMixin
from sklearn.exceptions import ConvergenceWarning

from covey.data import Random, Rows, read_rows
from covey.estimator import Estimator, check_cluster_count, warn
from covey.ops import Array, namespace, to_host
from covey.ops.arrays import move
from covey.ops.contracts.mixtures import Gaussians
from covey.parameters import check_choice, check_flag, check_integer, check_number
from covey.partition.mixture.block_sums import (
    labels_of,
    log_densities_of,
    log_likelihood_of,
    probabilities_of,
)
from covey.partition.mixture.covariances import COVARIANCE_TYPES, CovarianceType
from covey.partition.mixture.em import EM, Mixture, Run
from covey.partition.mixture.init import START_METHODS, complete_starts, read_start
from covey.partition.ties import TOLERANCE


class GaussianMixture(DensityMixin, Estimator):
    """A mixture of Gaussians, fitted by expectation maximization.

    Parameters
    ----------
    n_components : int, default=1
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
        A matrix for each component, one for them all, or for each component a variance for
        every column or a single variance.
    tol : float, default=1e-3
        Stop when the mean log likelihood changes by less than this.
    reg_covar : float or "auto", default="auto"
        What is added to every variance. "auto" is a millionth of that column's variance in `X`,
        without what remote rows and the gaps between groups add to it.
    max_iter : int, default=100
    n_init : int, default=1
        The starts to try; the likeliest result is kept.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default="kmeans"
        The first responsibilities: the clusters of k-means, those of its seeds, random numbers,
        or the clusters of rows drawn by weight.
    weights_init : array-like of shape (n_components,), optional
    means_init : array-like of shape (n_components, d), optional
    precisions_init : array-like, optional
        In the shape of `covariances_`. These three replace their part of the start.
    random_state : int, Generator or RandomState, optional
    warm_start : bool, default=False
        Whether a fit goes on from the one before.
    verbose : int, default=0
        Whether to show a progress bar.
    verbose_interval : int, default=10
        Accepted for scikit-learn's sake, and not needed.
    device : {None, "cpu", "cuda", "cuda:N"}, default=None
        Where to compute. None follows the data.

    Attributes
    ----------
    weights_ : float64 array of shape (n_components,)
    means_ : float64 array of shape (n_components, d)
    covariances_, precisions_, precisions_cholesky_ : float64 arrays
        By `covariance_type`, of shape (n_components, d, d), (d, d), (n_components, d) or
        (n_components,).
    converged_ : bool
    n_iter_ : int
    lower_bounds_ : list of float
        The mean log likelihood before each step.
    lower_bound_ : float
        The last of those.
    n_features_in_ : int
    feature_names_in_ : array of str
        Only if `X` has column names.

    Examples
    --------
    >>> from covey import GaussianMixture
    >>> X = [[0.0], [2.0], [20.0], [22.0]]
    >>> model = GaussianMixture(2, means_init=[[0], [20]], random_state=0).fit(X)
    >>> model.means_.ravel(), model.predict([[3.0], [17.0]])
    (array([ 1., 21.]), array([0, 1], dtype=int32))
    """

    weights_: Array
    means_: Array
    covariances_: Array
    precisions_: Array
    precisions_cholesky_: Array
    converged_: bool
    n_iter_: int
    lower_bound_: float
    lower_bounds_: list[float]
    _covariance_type: CovarianceType

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float | str = "auto",
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        device: str | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.device = device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the components.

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
        k = check_integer("n_components", self.n_components, at_least=1)
        kind = CovarianceType(
            check_choice("covariance_type", self.covariance_type, COVARIANCE_TYPES)
        )
        tol = check_number("tol", self.tol, at_least=0)
        max_iter = check_integer("max_iter", self.max_iter, at_least=0)
        runs = check_integer("n_init", self.n_init, at_least=1)
        method = check_choice("init_params", self.init_params, START_METHODS)
        check_integer("verbose_interval", self.verbose_interval, at_least=1)
        warm = check_flag("warm_start", self.warm_start) and hasattr(self, "means_")
        ridge, random = self._ridge(), Random(self.random_state)
        with (
            read_rows(X, sample_weight, device=self.device, in_blocks=True) as data,
            self._progress(None, "iteration") as progress,
        ):
            rows = data.drop_zero_weights()
            check_cluster_count(k, rows, "n_components")
            if not kind.is_diagonal:
                rows.check_room(8 * k * rows.d**2, rows.xp.float64, "Use covariance_type='diag'")
            if warm:
                known, bound = self._warm_start(X, rows, k, kind), self.lower_bound_
            else:
                chosen = self.weights_init, self.means_init, self.precisions_init
                known, bound = read_start(rows, k, kind, *chosen), -math.inf
            em = EM(rows, k, kind, ridge)
            starts = complete_starts(em, rows, k, known, method, runs, random)
            results = (em.run(start, bound, max_iter, tol, progress.update) for start in starts)
            best = reduce(_likelier, results)
            if max_iter and not best.converged:
                message = f"EM did not converge in max_iter={max_iter} steps. Raise it, or tol."
                warn(message, ConvergenceWarning)
            weights, means, covariances, factors = best.mixture
            self._store(
                X,
                rows,
                weights_=rows.to_output(weights),
                means_=rows.to_output(means),
                covariances_=rows.to_output(covariances),
                precisions_=rows.to_output(kind.precisions(factors)),
                precisions_cholesky_=rows.to_output(factors),
                converged_=best.converged,
                n_iter_=len(best.bounds),
                lower_bound_=best.bounds[-1] if best.bounds else bound,
                lower_bounds_=best.bounds,
                _covariance_type=kind,
            )
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """`fit`, then `predict` the same rows."""
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def predict(self, X: Any) -> Array:
        """The int32 index of each row's likeliest component, with ties to the lowest."""
        with self._read_with_gaussians(X) as (rows, gaussians):
            return rows.to_output(rows.map_concat(labels_of, gaussians))

    def predict_proba(self, X: Any) -> Array:
        """Each component's probability for each row: float32 if `X` is, and otherwise float64."""
        with self._read_with_gaussians(X) as (rows, gaussians):
            return rows.table(probabilities_of, self.means_.shape[0], gaussians)

    def score_samples(self, X: Any) -> Array:
        """The logarithm of the mixture's density at each row, as float64."""
        with self._read_with_gaussians(X) as (rows, gaussians):
            return rows.to_output(rows.map_concat(log_densities_of, gaussians))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean of `score_samples`."""
        total, count = self._log_likelihood(X, sample_weight)
        return total / count

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """The Bayesian information criterion on `X`. Lower is better."""
        total, count = self._log_likelihood(X, sample_weight)
        return -2 * total + self._n_parameters() * math.log(count)

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Akaike's information criterion on `X`. Lower is better."""
        return -2 * self._log_likelihood(X, sample_weight)[0] + 2 * self._n_parameters()

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Draw rows from the mixture, with `random_state`.

        Returns
        -------
        X : float64 array of shape (n_samples, d)
        y : int32 array of shape (n_samples,)
            The component of each row, in rising order.
        """
        self._check_fitted()
        n = check_integer("n_samples", n_samples, at_least=1)
        generator = Random(self.random_state).generator
        weights, means, covariances = map(to_host, (self.weights_, self.means_, self.covariances_))
        host, counts = namespace(means), generator.multinomial(n, weights / weights.sum())
        noises = (generator.standard_normal((count, means.shape[1])) for count in counts)
        parts = [
            means[j] + self._covariance_type.colored(z, covariances, j)
            for j, z in enumerate(noises)
        ]
        labels = host.repeat(host.arange(len(counts), dtype=host.int32), counts)
        home = namespace(self.means_), self.means_.device
        return move(host.concat(parts), *home), move(labels, *home)

    def _n_parameters(self) -> int:
        k, d = self.means_.shape
        return self._covariance_type.free_parameters(k, d) + k * d + k - 1

    def _ridge(self) -> float | None:
        if isinstance(self.reg_covar, str):
            check_choice("reg_covar", self.reg_covar, ("auto",))
            return None
        return check_number("reg_covar", self.reg_covar, at_least=0)

    def _mixture(self, rows: Rows) -> Mixture:
        fitted = self.weights_, self.means_, self.covariances_, self.precisions_cholesky_
        return Mixture(*map(rows.to_device, fitted))

    def _warm_start(self, X: Any, rows: Rows, k: int, kind: CovarianceType) -> Mixture:
        self._check_columns(X, rows)
        if (k, kind) != (self.means_.shape[0], self._covariance_type):
            raise ValueError("warm_start needs the last fit's n_components and covariance_type.")
        return self._mixture(rows)

    def _log_likelihood(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        """The sum over the rows, and how many they stand for."""
        with self._read_with_gaussians(X, sample_weight) as (rows, gaussians):
            count = rows.n if rows.weights is None else rows.xp.sum(rows.weights)
            return float(rows.map_sum(log_likelihood_of, gaussians)), float(count)

    @contextmanager
    def _read_with_gaussians(
        self, X: Any, sample_weight: Any = None
    ) -> Iterator[tuple[Rows, Gaussians]]:
        with self._read_new(X, sample_weight) as rows:
            weights, means, _, factors = self._mixture(rows)
            yield rows, self._covariance_type.gaussians(weights, means, factors)


def _likelier(best: Run, other: Run) -> Run:
    """A later run must win by more than rounding error."""
    return other if other.bounds and other.bounds[-1] > best.bounds[-1] + TOLERANCE else best
