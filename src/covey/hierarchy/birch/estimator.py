"""Balanced iterative reducing and clustering using hierarchies."""

from typing import Any, Self

from array_api_compat import is_dask_array
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin, clone
from sklearn.exceptions import ConvergenceWarning

from covey.data import Rows, read_rows
from covey.estimator import Estimator, warn
from covey.hierarchy.birch.cf_tree import CFTree, new_tree, subclusters, with_rows
from covey.hierarchy.linkage.estimator import AgglomerativeClustering
from covey.hierarchy.representatives import labels_of_nearest
from covey.ops import EUCLIDEAN, Array, to_host
from covey.parameters import ParameterError, check_flag, check_integer, check_number


class Birch(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    """Summarizes rows as small subclusters in one pass, and then clusters those.

    A row goes down a tree to a near subcluster, and joins it if the radius stays within
    `threshold`. Otherwise it starts a new one. The result depends on the order of the rows, but not
    on how they are divided among calls of `partial_fit`.

    Parameters
    ----------
    threshold : float, default=0.5
        The greatest radius of a subcluster: the root mean square distance from its mean.
    branching_factor : int, default=50
        The most entries in a node of the tree.
    n_clusters : int, clusterer or None, default=3
        The clusters that Ward's linkage makes of the subclusters' means; or an estimator, a clone
        of which clusters them; or None, to leave each subcluster as a cluster.
    compute_labels : bool, default=True
        Whether a fit also labels its rows, in a second pass.
    copy : bool, default=True
        Accepted for scikit-learn's sake, and does nothing: `X` is never written to.
    device : {None, "cpu", "cuda", "cuda:N"}, default=None
        Where to cluster the subclusters and label rows. None follows the data. The tree is built
        on the host.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    subcluster_centers_ : float64 array of shape (m, d)
    subcluster_sizes_ : int64 array of shape (m,)
        The rows that each subcluster took in.
    subcluster_labels_ : int64 array of shape (m,)
    labels_ : int64 array of shape (n,)
        The cluster of each row's nearest subcluster, for the rows of the last call that had any.
        Only with `compute_labels`.
    n_features_in_ : int
    feature_names_in_ : array of str
        Only if `X` has column names.

    Examples
    --------
    >>> from covey import Birch
    >>> model = Birch(threshold=0.5, n_clusters=2).fit([[0], [1], [3], [10], [11]])
    >>> model.subcluster_centers_.ravel(), model.labels_
    (array([ 0.5,  3. , 10.5]), array([0, 0, 0, 1, 1]))
    >>> model.partial_fit([[40]]).predict([[0], [10], [39]])
    array([0, 0, 1])
    """

    subcluster_centers_: Array
    subcluster_sizes_: Array
    subcluster_labels_: Array
    labels_: Array
    _tree: CFTree

    def __init__(
        self,
        *,
        threshold: float = 0.5,
        branching_factor: int = 50,
        n_clusters: Any = 3,
        compute_labels: bool = True,
        copy: bool = True,
        device: str | None = None,
        verbose: int = 0,
    ) -> None:
        self.threshold = threshold
        self.branching_factor = branching_factor
        self.n_clusters = n_clusters
        self.compute_labels = compute_labels
        self.copy = copy
        self.device = device
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the tree, and cluster its subclusters.

        Parameters
        ----------
        X : array-like of shape (n, d)
            It may be on disk, and is then read a block at a time.
        y : ignored

        Returns
        -------
        self
        """
        return self._grow(None, X)

    def partial_fit(self, X: Any = None, y: Any = None) -> Self:
        """Add rows to the tree, and cluster its subclusters again.

        Parameters
        ----------
        X : array-like of shape (n, d), optional
            Without rows, only the subclusters are clustered again, by the present `n_clusters`.
        y : ignored

        Returns
        -------
        self
        """
        if X is not None:
            return self._grow(getattr(self, "_tree", None), X)
        self._check_fitted()
        self._check_global_step()
        with read_rows(self.subcluster_centers_, device=self.device) as rows:
            self.subcluster_labels_ = rows.to_output(self._cluster(self._tree, rows))
        return self

    def fit_predict(self, X: Any, y: Any = None) -> Array:
        """`fit`, and return the rows' labels."""
        self.fit(X)
        return self.labels_ if self.compute_labels else self.predict(X)

    def predict(self, X: Any) -> Array:
        """The cluster of each row's nearest subcluster.

        Parameters
        ----------
        X : array-like of shape (n, d)

        Returns
        -------
        int64 array of shape (n,)
        """
        with self._read_new(X) as rows:
            fitted = map(rows.to_device, (self.subcluster_centers_, self.subcluster_labels_))
            return rows.to_output(rows.map_concat(labels_of_nearest, *fitted))

    def transform(self, X: Any) -> Array:
        """The distance from each row to each subcluster's mean.

        Parameters
        ----------
        X : array-like of shape (n, d)

        Returns
        -------
        array of shape (n, m)
            float32 if `X` is, and otherwise float64.
        """
        with self._read_new(X) as rows:
            centers = rows.to_device(self.subcluster_centers_)
            return rows.table(_distances, self._n_features_out, centers)

    @property
    def _n_features_out(self) -> int:
        return self.subcluster_centers_.shape[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _grow(self, tree: CFTree | None, X: Any) -> Self:
        threshold = check_number("threshold", self.threshold, at_least=0)
        branching = check_integer("branching_factor", self.branching_factor, at_least=2)
        with_labels = check_flag("compute_labels", self.compute_labels)
        check_flag("copy", self.copy)
        self._check_global_step()
        if tree is not None and tree.branching != branching:
            raise ParameterError("branching_factor cannot change between calls of partial_fit.")
        # The tree is built in one place, so the rows of a Dask array would all have to come here.
        is_new, in_blocks = tree is None, not is_dask_array(X)
        with (
            read_rows(X, device=self.device, in_blocks=in_blocks) as rows,
            self._progress(rows.n, "row") as progress,
        ):
            if not is_new:
                self._check_columns(X, rows)
            for block in rows.blocks():
                values = to_host(block.X)
                if tree is None:  # from an origin of 0, the mean of equal rows stays equal to them
                    tree = new_tree(values[0] * (threshold > 0), branching)
                tree = with_rows(tree, values, threshold, progress.update)
            assert tree is not None
            means, counts = subclusters(tree)
            centers, labels = rows.to_device(means + tree.origin), self._cluster(tree, rows)
            fitted = {
                "subcluster_centers_": rows.to_output(centers),
                "subcluster_sizes_": rows.to_output(rows.to_device(counts, rows.xp.int64)),
                "subcluster_labels_": rows.to_output(labels),
                "_tree": tree,
            }
            if with_labels:
                fitted["labels_"] = rows.to_output(
                    rows.map_concat(labels_of_nearest, centers, labels)
                )
            if is_new:
                self._store(X, rows, **fitted)
            else:  # the names of the columns stay those of the first call
                self.__dict__.update(fitted)
            if not with_labels:
                self.__dict__.pop("labels_", None)
        return self

    def _check_global_step(self) -> None:
        if self.n_clusters is not None and not hasattr(self.n_clusters, "fit_predict"):
            check_integer("n_clusters", self.n_clusters, at_least=1)

    def _cluster(self, tree: CFTree, rows: Rows) -> Array:
        """The label of each subcluster, on the rows' device."""
        means, k = subclusters(tree)[0], self.n_clusters
        if hasattr(k, "fit_predict"):
            labels = clone(k, safe=False).fit_predict(means + tree.origin)
            return rows.to_device(labels, rows.xp.int64)
        if k is not None and k < len(means):
            return AgglomerativeClustering(k).fit(rows.to_device(means)).labels_
        if k is not None and k > len(means):
            message = (
                f"Birch found only {len(means)} subclusters, fewer than n_clusters={k}. "
                "A smaller threshold would find more."
            )
            warn(message, ConvergenceWarning)
        return rows.arange(len(means))


def _distances(block: Rows, centers: Array, dtype: Any) -> Array:
    return block.ops.pairwise(block.X, centers, EUCLIDEAN, dtype)
