"""k-means by splitting one cluster in two until there are enough."""

import heapq
import itertools
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple, Self

from covey.data import Random, Rows, read_rows
from covey.estimator import check_cluster_count, warn_of_few_rows
from covey.ops import Array, to_host
from covey.ops.two_means import nearer_child
from covey.parameters import check_choice, check_flag, check_integer, check_number
from covey.partition.kmeans.center_model import CenterModel, counted, in_geometry, labeled_cost
from covey.partition.kmeans.splits import Node, Splitter

_STRATEGIES = {"biggest_inertia": attrgetter("cost"), "largest_cluster": attrgetter("weight")}


class SplitTree(NamedTuple):
    """Of m nodes, node i has its children at positions i and m + i. A row goes to the nearer.

    The first nodes are the clusters, which are their own children. The last is the root.
    """

    child_centers: Array
    children: Array
    depth: int


class BisectingKMeans(CenterModel):
    """k-means by repeated splits, which is quick for many clusters and gives a hierarchy of them.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"random", "k-means++"}, default="random"
        How a split's second seed is drawn from the rows that differ from its first: by weight, or
        by weight times squared distance.
    n_init : int, default=1
        The starts to try for each split.
    random_state : int, Generator or RandomState, optional
    max_iter : int, default=300
        The most iterations for each split.
    verbose : int, default=0
        Whether to show a progress bar.
    tol : float, default=1e-4
        A split stops when its centers' squared shift is at most this times the mean variance of
        the columns in the cluster being split, and is small beside the gap between its seeds.
    copy_x : bool, default=True
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        `copy_x` and `algorithm` are accepted for scikit-learn's sake, and do nothing.
    bisecting_strategy : {"biggest_inertia", "largest_cluster"}, default="biggest_inertia"
        Whether the cluster to split next is the one of greatest cost or of greatest weight.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" clusters directions, and has centers of length 1.
    device : {None, "cpu", "cuda", "cuda:N"}, default=None
        Where to compute. None follows the data.

    Attributes
    ----------
    cluster_centers_ : float64 array of shape (n_clusters, d)
    labels_ : int32 array of shape (n,)
        Where each row ends when it goes down the splits, which need not be its nearest center.
        `predict` and `score` follow the same rule.
    inertia_ : float
        The weighted sum of squared distances to the rows' own centers, or of cosine distances.
    n_features_in_ : int
    feature_names_in_ : array of str
        Only if `X` has column names.

    Examples
    --------
    >>> from covey import BisectingKMeans
    >>> model = BisectingKMeans(3, random_state=0).fit([[0], [1], [10], [11], [50], [51]])
    >>> sorted(model.cluster_centers_.ravel().tolist()), model.inertia_
    ([0.5, 10.5, 50.5], 1.5)
    """

    _tree: SplitTree

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str = "random",
        n_init: int = 1,
        random_state: Any = None,
        max_iter: int = 300,
        verbose: int = 0,
        tol: float = 1e-4,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        bisecting_strategy: str = "biggest_inertia",
        metric: str = "euclidean",
        device: str | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.random_state = random_state
        self.max_iter = max_iter
        self.verbose = verbose
        self.tol = tol
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.bisecting_strategy = bisecting_strategy
        self.metric = metric
        self.device = device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the splits.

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
        k = check_integer("n_clusters", self.n_clusters, at_least=1)
        score = _STRATEGIES[
            check_choice("bisecting_strategy", self.bisecting_strategy, _STRATEGIES)
        ]
        check_flag("copy_x", self.copy_x)
        check_choice("algorithm", self.algorithm, ("lloyd", "elkan"))
        spherical = self._is_spherical()
        options = (
            Random(self.random_state),
            check_choice("init", self.init, ("random", "k-means++")) == "k-means++",
            check_integer("n_init", self.n_init, at_least=1),
            check_integer("max_iter", self.max_iter, at_least=1),
            check_number("tol", self.tol, at_least=0),
            spherical,
        )
        with (
            read_rows(X, sample_weight, device=self.device, takes_sparse=True) as data,
            self._progress(k - 1, "split") as progress,
        ):
            data = in_geometry(data, spherical)
            rows, xp = counted(data, spherical), data.xp
            check_cluster_count(k, rows)
            splitter = Splitter(rows, rows.sum_grid(), *options)
            root = _root(splitter)
            split = _grow(root, k, splitter, score, progress.update)
            leaves, tree = _flatten(root, split, rows)
            warn_of_few_rows(len(leaves), k)
            centers = xp.stack([leaves[c % len(leaves)].center for c in range(k)])
            labels = (
                _labels_of(leaves, rows) if rows.n == data.n else _descend(data, tree, spherical)
            )
            self._store(
                X,
                data,
                cluster_centers_=data.to_output(centers),
                labels_=data.to_output(labels),
                inertia_=float(labeled_cost(data, centers, spherical, labels)),
                _tree=SplitTree(to_host(tree.child_centers), to_host(tree.children), tree.depth),
                _spherical=spherical,
            )
        return self

    def _rule(self, centers: Array) -> Callable[[Rows], Array]:
        return partial(_descend, tree=self._tree, spherical=self._spherical)


def _root(splitter: Splitter) -> Node:
    rows, grid, xp = splitter.rows, splitter.grid, splitter.rows.xp
    labels = xp.zeros(rows.n, dtype=xp.int32, device=rows.device)
    sums = rows.ops.move_rows(grid.zeros(1, rows.X), grid, rows.X, rows.weights, None, labels)
    first = rows.values_at(rows.arange(1))
    mean, weights, _ = rows.ops.means(sums, grid, first, splitter.spherical)
    cost = float(labeled_cost(rows, mean, False, labels))
    return Node(rows.arange(rows.n), mean[0, :], float(weights[0]), cost)


def _grow(
    root: Node,
    k: int,
    splitter: Splitter,
    score: Callable[[Node], float],
    tick: Callable[[], object],
) -> set[int]:
    """Split the best cluster until there are `k`. Returns the ids of the nodes that were split."""
    arrivals, split = itertools.count(), set[int]()
    waiting = [(0.0, next(arrivals), root)]
    while waiting and len(split) < k - 1:
        best = waiting[0][-1]
        if best.children is None:
            # A split does not depend on when it is made, so those likely to come next join in.
            likely = (entry[-1] for entry in heapq.nsmallest(k - 1 - len(split), waiting))
            splitter.split(
                [n for n in likely if n.children is None and score(n) >= score(best) / 4]
            )
        heapq.heappop(waiting)
        for child in best.children or ():
            heapq.heappush(waiting, (-score(child), next(arrivals), child))
        if best.children:
            split.add(id(best))
            tick()
    return split


def _flatten(root: Node, split: set[int], rows: Rows) -> tuple[list[Node], SplitTree]:
    """The leaves from left to right, and the tree as arrays."""
    leaves, inner, stack, depth = [], [], [(root, 0)], 0
    while stack:
        node, level = stack.pop()
        depth = max(depth, level)
        if id(node) in split:
            inner.append(node)
            stack += [(child, level + 1) for child in reversed(node.children or ())]
        else:
            leaves.append(node)
    numbers = {id(node): number for number, node in enumerate(leaves + inner[::-1])}
    pairs = [(leaf, leaf) for leaf in leaves] + [node.children for node in inner[::-1]]
    targets = [node for side in zip(*pairs, strict=True) for node in side]
    xp = rows.xp
    children = xp.asarray(
        [numbers[id(node)] for node in targets], dtype=xp.int32, device=rows.device
    )
    return leaves, SplitTree(xp.stack([node.center for node in targets]), children, depth)


def _labels_of(leaves: list[Node], rows: Rows) -> Array:
    xp = rows.xp
    ends = xp.asarray(
        list(itertools.accumulate(n.members.shape[0] for n in leaves)), device=rows.device
    )
    places = xp.argsort(xp.concat([node.members for node in leaves]), stable=False)
    return xp.astype(xp.searchsorted(ends, places, side="right"), xp.int32)


def _descend(block: Rows, tree: SplitTree, spherical: bool) -> Array:
    xp = block.xp
    centers, children = block.to_device(tree.child_centers), block.to_device(tree.children)
    nodes = xp.full(block.n, children.shape[0] // 2 - 1, dtype=xp.int32, device=block.device)
    for _ in range(tree.depth):
        nodes = xp.take(children, nearer_child(block.ops, block.X, nodes, centers))
    # A zero row is as far from one unit center as from another, and rounding must not choose.
    return xp.where(block.is_nonzero(), nodes, 0) if spherical else nodes
