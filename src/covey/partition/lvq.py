"""Learning vector quantization: prototypes that learn from rows with classes."""

import math
from collections.abc import Callable
from typing import Any, Self

from sklearn.base import ClassifierMixin

from covey.data import Random, Rows, read_array, read_rows
from covey.data.classes import class_codes, read_classes
from covey.data.randomness import RowSampler, exact_running_sum
from covey.estimator import Estimator
from covey.ops import Array, to_host
from covey.parameters import ParameterError, check_choice, check_flag, check_integer, check_number
from covey.partition.kmeans.center_model import nearest_labels, nearest_squares, value_range_with
from covey.partition.kmeans.init import Starts
from covey.partition.kmeans.lloyd import Lloyd
from covey.partition.kmedians import medians
from covey.partition.online import Prototypes, rows_per_call
from covey.partition.scales import remote_limit

# Weights lengthen an epoch as repeated rows would, but not without end.
_MOST_WEIGHTED_STEPS = 2**20


class LVQ(ClassifierMixin, Estimator):
    """Kohonen's LVQ1, a classifier whose prototypes are also the centers of clusters.

    For each row in turn, the nearest prototype moves toward it if they have the same class, and
    away from it if not. A push that would take a prototype far from its start is skipped, and the
    start is then kept if it classifies more rows correctly. Remote rows move no prototype.

    Parameters
    ----------
    prototypes_per_class : int, default=1
        A class with fewer distinct rows has a prototype for each of them.
    init : {"k-means", "random"} or array of shape (n_prototypes, d), default="k-means"
        The centers of k-means within each class, rows of each class drawn by weight, or the
        prototypes themselves.
    prototype_classes : array-like of shape (n_prototypes,), optional
        The class of each row of an array `init`. By default those rows are
        `prototypes_per_class` for each of `classes_` in turn.
    learning_rate : float, default=0.03
        The share of its distance from the row that a prototype moves, up to 1.
    decay : bool, default=True
        Whether the rate falls in a straight line to 0 over the fit.
    max_iter : int, default=10
        The epochs, each of as many steps as there are rows.
    shuffle : bool, default=True
        Whether each step draws a row at random, or takes the next.
    verbose : int, default=0
        Whether to show a progress bar.
    random_state : int, Generator or RandomState, optional
    device : {None, "cpu", "cuda", "cuda:N"}, default=None
        Where to start and to predict. None follows the data. The steps run on the host.

    Attributes
    ----------
    classes_ : NumPy array of shape (n_classes,)
    cluster_centers_ : float64 array of shape (n_prototypes, d)
        The prototypes.
    prototype_classes_ : NumPy array of shape (n_prototypes,)
    labels_ : int32 array of shape (n,)
        Each row's nearest prototype.
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : array of str
        Only if `X` has column names.

    Examples
    --------
    >>> from covey import LVQ
    >>> X, y = [[0], [1], [5], [6], [10], [11]], ["out", "out", "in", "in", "out", "out"]
    >>> model = LVQ(2, random_state=0).fit(X, y)
    >>> model.predict([[-3], [4], [20]]).tolist()
    ['out', 'in', 'out']
    """

    classes_: Array
    cluster_centers_: Array
    prototype_classes_: Array
    labels_: Array
    n_iter_: int

    def __init__(
        self,
        prototypes_per_class: int = 1,
        *,
        init: Any = "k-means",
        prototype_classes: Any = None,
        learning_rate: float = 0.03,
        decay: bool = True,
        max_iter: int = 10,
        shuffle: bool = True,
        verbose: int = 0,
        random_state: Any = None,
        device: str | None = None,
    ) -> None:
        self.prototypes_per_class = prototypes_per_class
        self.init = init
        self.prototype_classes = prototype_classes
        self.learning_rate = learning_rate
        self.decay = decay
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.verbose = verbose
        self.random_state = random_state
        self.device = device

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the prototypes.

        Parameters
        ----------
        X : array-like of shape (n, d)
        y : array-like of shape (n,)
            The classes.
        sample_weight : array-like of shape (n,), optional
            How many rows each row stands for.

        Returns
        -------
        self
        """
        each = check_integer("prototypes_per_class", self.prototypes_per_class, at_least=1)
        rate = check_number("learning_rate", self.learning_rate, above=0, at_most=1)
        epochs = check_integer("max_iter", self.max_iter, at_least=0)
        decay, shuffle = check_flag("decay", self.decay), check_flag("shuffle", self.shuffle)
        if isinstance(self.init, str):
            check_choice("init", self.init, ("k-means", "random"))
            if self.prototype_classes is not None:
                raise ParameterError("prototype_classes needs an array of prototypes as init.")
        random = Random(self.random_state)
        with read_rows(X, sample_weight, device=self.device) as data:
            rows, y = data.drop_zero_weights(), read_classes(y, "y", data.n)
            y = y if data.weights is None else y[to_host(data.weights) > 0]
            classes, codes, start, owners = self._start(rows, y, each, random)
            prototypes = Prototypes(start, owners, *_scales(rows, start))
            steps = _epoch_length(rows)
            rows_at = _drawn(rows, random) if shuffle else _in_turn(rows, steps)
            total, size = epochs * steps, rows_per_call(start.shape[0], rows.d)
            fall = rate / total if decay and total else 0.0
            with self._progress(total, "step") as progress:
                for done in range(0, total, size):
                    picks = rows_at(done, min(size, total - done))
                    values = rows.xp.take(rows.X, picks, axis=0)
                    prototypes.learn(values, codes[to_host(picks)], rate - fall * done, fall)
                    progress.update(picks.shape[0])
            centers = rows.to_device(prototypes.centers)
            if prototypes.skipped:  # the rule has no stable point here, and may end anywhere
                before, after = (_weight_right(rows, c, owners, codes) for c in (start, centers))
                centers = rows.xp.asarray(start, copy=True) if bool(before > after) else centers
            self._store(
                X,
                data,
                classes_=classes,
                cluster_centers_=data.to_output(centers),
                prototype_classes_=classes[owners],
                labels_=data.to_output(nearest_labels(data, centers, spherical=False)),
                n_iter_=epochs,
            )
        return self

    def predict(self, X: Any) -> Array:
        """The class of each row's nearest prototype. Classes that are text stay on the host."""
        with self._read_new(X) as rows:
            centers = rows.to_device(self.cluster_centers_)
            found = rows.map_concat(_nearest_classes, centers, self.prototype_classes_)
            return rows.to_output(found) if _are_numbers(self.prototype_classes_) else found

    def predict_cluster(self, X: Any) -> Array:
        """The int32 index of each row's nearest prototype, with ties to the lowest."""
        with self._read_new(X) as rows:
            centers = rows.to_device(self.cluster_centers_)
            return rows.to_output(rows.map_concat(nearest_labels, centers, False))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The weighted share of the rows whose class is predicted."""
        with self._read_new(X, sample_weight) as rows:
            centers = rows.to_device(self.cluster_centers_)
            found = to_host(rows.map_concat(_nearest_classes, centers, self.prototype_classes_))
            right = rows.to_device(found == read_classes(y, "y", rows.n))
            right = rows.xp.astype(right, rows.xp.float64)
            return float(rows.weighted_sum(right) / rows.weighted_sum(rows.xp.ones_like(right)))

    def _start(self, rows: Rows, y: Array, each: int, random: Random) -> tuple[Array, ...]:
        """The classes, the rows' places among them, the first prototypes, and their places."""
        xp = rows.xp
        if self.prototype_classes is not None:
            start = read_array(self.init, rows, "init", (None, rows.d))
            named = read_classes(self.prototype_classes, "prototype_classes", start.shape[0])
            classes, codes, owners = class_codes(y, named)
            if missing := set(range(len(classes))) - set(owners.tolist()):
                raise ValueError(f"prototype_classes lacks the class {classes[min(missing)]} of y.")
            return classes, codes, start, owners
        classes, codes = class_codes(y)
        if isinstance(self.init, str):
            members = (rows.to_device((codes == c).nonzero()[0]) for c in range(len(classes)))
            parts = [_first_prototypes(rows.take(m), each, self.init, random) for m in members]
            start, counts = xp.concat(parts), [part.shape[0] for part in parts]
        else:
            start = read_array(self.init, rows, "init", (each * len(classes), rows.d))
            counts = [each] * len(classes)
        return classes, codes, start, to_host(rows.arange(len(classes))).repeat(counts)


def _are_numbers(classes: Array) -> bool:
    return classes.dtype.kind in "biuf"


def _nearest_classes(block: Rows, centers: Array, classes: Array) -> Array:
    found = classes[to_host(nearest_labels(block, centers, spherical=False))]
    return block.to_device(found) if _are_numbers(classes) else found


def _weight_right(rows: Rows, centers: Array, owners: Array, codes: Array) -> Array:
    right = rows.to_device(owners[to_host(nearest_labels(rows, centers, spherical=False))] == codes)
    return rows.weighted_sum(rows.xp.astype(right, rows.xp.float64))


def _scales(rows: Rows, start: Array) -> tuple[float, float]:
    """The squared distance to `start` beyond which a row is remote, and the others' mean."""
    xp, squares = rows.xp, nearest_squares(rows, start)
    limit = remote_limit(rows, squares, power=2)[0]
    near = xp.astype((squares <= limit) | (limit == 0), xp.float64)
    mean = rows.weighted_sum(squares * near) / rows.weighted_sum(near)
    limit, mean = to_host(xp.stack([limit, mean])).tolist()
    return limit or math.inf, mean


def _first_prototypes(rows: Rows, k: int, method: str, random: Random) -> Array:
    k = min(k, rows.n)
    if method == "random":
        return rows.values_at(random.distinct_rows(rows, k))
    if k == 1:  # with no prototype to spare for remote rows, they would drag the mean
        squares = nearest_squares(rows, medians(rows)[None, :])
        rows = rows.take(rows.xp.nonzero(squares <= remote_limit(rows, squares, power=2))[0])
    seeds = Starts("auto", 1, k, random_runs=1).draw(rows, random, spherical=False)
    solution = Lloyd(rows, k, value_range_with(rows, seeds)).run(seeds, 20, 1e-4, lambda: None)
    return solution.centers[: solution.n_filled, :]


def _epoch_length(rows: Rows) -> int:
    if rows.weights is None:
        return rows.n
    return max(rows.n, round(min(float(rows.xp.sum(rows.weights)), _MOST_WEIGHTED_STEPS)))


def _drawn(rows: Rows, random: Random) -> Callable[[int, int], Array]:
    """The rows of `count` steps from step `first` on, drawn by weight."""
    sampler = RowSampler(rows, random)
    return lambda first, count: sampler.draw(count)


def _in_turn(rows: Rows, steps: int) -> Callable[[int, int], Array]:
    """The same in order, where each row has its weight's share of an epoch's `steps`."""
    xp = rows.xp
    if rows.weights is None:
        return lambda first, count: (first + rows.arange(count)) % steps
    running = exact_running_sum(rows.weights)
    middles = (xp.astype(rows.arange(steps), xp.float64) + 0.5) * (running[-1] / steps)
    epoch = xp.searchsorted(running, middles)
    return lambda first, count: xp.take(epoch, (first + rows.arange(count)) % steps)
