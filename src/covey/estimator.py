"""What all the estimators share."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data
from tqdm import tqdm

from covey.data import Rows
from covey.distances.metric import Metric, is_precomputed
from covey.distances.reading import read_for_metric
from covey.ops.arrays import is_on_cuda, to_host
from covey.parameters import check_integer

_PACKAGE = os.path.dirname(__file__) + os.sep


class Estimator(BaseEstimator):
    """A scikit-learn estimator with `device` and `verbose`, whose fits are all or nothing."""

    device: str | None
    verbose: int
    n_features_in_: int
    _takes_sparse = False  # whether X may be sparse rows

    def __init_subclass__(cls, **options: Any) -> None:
        # A user's own `fit` is left alone, since it may rename the columns before it calls ours.
        if cls.__module__.startswith("covey."):
            for name in vars(cls).keys() & {"fit", "partial_fit"}:
                setattr(cls, name, _checking_names_first(vars(cls)[name]))
        super().__init_subclass__(**options)

    def __getstate__(self) -> dict[str, Any]:
        # A pickle of a model that was fitted on a GPU must open where there is none.
        state = super().__getstate__()
        return {
            name: to_host(value) if is_on_cuda(value) else value for name, value in state.items()
        }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_precomputed(getattr(self, "metric", None))
        tags.input_tags.positive_only = tags.input_tags.pairwise
        tags.input_tags.sparse = self._takes_sparse
        return tags

    @contextmanager
    def _read_new(
        self,
        X: Any,
        sample_weight: Any = None,
        metric: Metric | None = None,
        is_search: bool = False,
    ) -> Iterator[Rows]:
        """Rows for a fitted model. They may be in blocks, so use `Rows.map_concat` and the like."""
        self._check_fitted()
        with read_for_metric(
            X,
            sample_weight,
            metric and metric.name,
            is_search=is_search,
            device=self.device,
            in_blocks=True,
            takes_sparse=self._takes_sparse,
        ) as rows:
            self._check_columns(X, rows)
            yield rows

    def _store(self, X: Any, rows: Rows, **fitted: Any) -> None:
        """Replace the fitted state. A fit calls this last, so that a failure changes nothing."""
        validate_data(self, X, skip_check_array=True)
        self.n_features_in_ = rows.d
        for name, value in fitted.items():
            setattr(self, name, value)

    def _check_fitted(self) -> None:
        check_is_fitted(self, "n_features_in_")

    def _check_columns(self, X: Any, rows: Rows) -> None:
        """Refuse rows whose columns are not those of the fit."""
        validate_data(self, X, skip_check_array=True, reset=False)
        if rows.d != self.n_features_in_:
            raise ValueError(
                f"X has {rows.d} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )

    def _progress(self, total: int | None, unit: str) -> tqdm:
        verbose = self.verbose is True or (
            self.verbose is not False and check_integer("verbose", self.verbose, at_least=0) > 0
        )
        return tqdm(total=total, unit=unit, desc=type(self).__name__, disable=not verbose)


def _checking_names_first(fit: Callable[..., Any]) -> Callable[..., Any]:
    """`fit`, which refuses before any work the column names that `_store` would refuse after it."""

    @wraps(fit)
    def checked(self: Estimator, *args: Any, **kwargs: Any) -> Any:
        X = args[0] if args else kwargs.get("X")
        if hasattr(X, "columns"):
            # The names are recorded on another object, so that a failed fit changes nothing.
            validate_data(BaseEstimator(), X, skip_check_array=True)
        return fit(self, *args, **kwargs)

    return checked


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's own line, however many of covey's calls lie in between."""
    warnings.warn(message, category, skip_file_prefixes=(_PACKAGE,))


def check_cluster_count(k: int, rows: Rows, name: str = "n_clusters") -> None:
    if k > rows.n:
        which = "rows" if rows.weights is None else "rows of positive weight"
        raise ValueError(f"{name}={k} is more than the {which} in X: n_samples={rows.n}.")


def warn_of_few_rows(found: int, k: int) -> None:
    if found < k:
        message = f"X has only {found} distinct rows, so {k - found} of the {k} clusters are empty."
        warn(message, ConvergenceWarning)
