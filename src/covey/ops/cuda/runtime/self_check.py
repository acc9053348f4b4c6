"""Small runs of each primitive, which between them launch every variant of every kernel.

A self-check runs once on the GPU before its kernels are first trusted. The offline tests run all of
them in the interpreter, and compile all that they launch.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from covey.ops import reference
from covey.ops.arrays import Array, namespace, to_host
from covey.ops.contracts import Backend, DenseBackend
from covey.ops.contracts.mixtures import Gaussians
from covey.ops.contracts.spmm import COLUMN_STEP
from covey.ops.cuda import kernels
from covey.ops.cuda.centers.scores import MAX_HELD_COLUMNS, padded_width
from covey.ops.cuda.error_bounds import WIDE
from covey.ops.cuda.runtime.card import Card
from covey.ops.cuda.search.index import is_wide
from covey.ops.distance import EUCLIDEAN, Distance, Finish, Term
from covey.ops.exact_sums import SumGrid

type Upload = Callable[[np.ndarray], Array]


class Sizes(NamedTuple):
    rows: int
    centers: int
    tiles: int  # of a search


# Enough for programs that run side by side, for a loop of three stages to reuse its buffers, which
# takes four turns, and for a tree of two levels, which takes 17 tiles.
SIZES = Sizes(rows=2100, centers=400, tiles=18)
_STREAMED_COLUMNS = 5 * 64


class SelfCheck(NamedTuple):
    """A run, with the settings that choose among its kernels' variants."""

    run: Callable[..., Iterable[Array]]
    settings: tuple[np.dtype | Term | int, ...]
    tolerance: float = 1e-11
    float16_products: bool = False  # whether its kernels need them
    float64_products: bool = False

    def suits(self, card: Card) -> bool:
        lacks_float16 = self.float16_products and not card.has_float16_products
        return not lacks_float16 and (card.has_float64_products or not self.float64_products)

    def results(self, ops: DenseBackend, upload: Upload) -> list[np.ndarray]:
        return [to_host(result) for result in self.run(ops, upload, *self.settings)]

    def verify(self, upload: Upload) -> None:
        """Raise an error unless the kernels agree with float64 brute force on the host."""
        expected = self.results(reference, np.asarray)
        for step, pair in enumerate(zip(self.results(kernels, upload), expected, strict=True)):
            if not np.allclose(*pair, rtol=self.tolerance, atol=0):
                raise ArithmeticError(f"Result {step} differs from the reference's.")

    def __str__(self) -> str:
        words = (getattr(setting, "name", str(setting)).lower() for setting in self.settings)
        return "-".join([self.run.__name__.strip("_"), *words])


def for_rows(dtype: DTypeLike) -> SelfCheck:
    return SelfCheck(_rows, (np.dtype(dtype),))


def for_sums(dtype: DTypeLike, weighted: bool) -> SelfCheck:
    return SelfCheck(_sums, (np.dtype(dtype), weighted))


def for_seeding(dtype: DTypeLike, weighted: bool, d: int) -> SelfCheck:
    return SelfCheck(_seeding, (np.dtype(dtype), weighted, 3 if d < WIDE else 37))


def for_centers(dtype: DTypeLike, d: int) -> SelfCheck:
    if d < WIDE:
        return SelfCheck(_centers, (np.dtype(dtype), d))
    width = padded_width(d) if d <= MAX_HELD_COLUMNS else _STREAMED_COLUMNS
    return SelfCheck(_centers, (np.dtype(dtype), width - 3), float16_products=True)


def for_searches(term: Term, d: int) -> SelfCheck:
    wide = is_wide(term, d)
    return SelfCheck(_searches, (term, 37 if wide else 3), float16_products=wide)


def for_other_clusters(wide: bool) -> SelfCheck:
    return SelfCheck(_other_clusters, (37 if wide else 3,), 1e-9, float16_products=wide)


def for_mixtures(diagonal: bool) -> SelfCheck:
    return SelfCheck(_mixtures, (diagonal,), 1e-9, float64_products=not diagonal)


def for_matrices(term: Term) -> SelfCheck:
    return SelfCheck(_matrices, (term,))


def every_check(card: Card) -> list[SelfCheck]:
    """The checks of all the kernels that are used on `card`."""
    both = False, True
    dtypes, widths = (np.float32, np.float64), range(1, 2 * MAX_HELD_COLUMNS)
    terms = [term for term in Term if term != Term.PRECOMPUTED]
    checks = [
        *(for_rows(dtype) for dtype in dtypes),
        *(for_sums(dtype, weighted) for dtype in dtypes for weighted in both),
        *(for_seeding(dtype, w, d) for dtype in dtypes for w in both for d in widths),
        *(for_centers(dtype, d) for dtype in dtypes for d in widths),
        *(for_searches(term, d) for term in terms for d in widths),
        *(for_matrices(term) for term in terms),
        *map(for_other_clusters, both),
        *map(for_mixtures, both),
        *(MEANS, GROUPS, MEDOIDS, SPARSE_PRODUCTS),
    ]
    return [check for check in dict.fromkeys(checks) if check.suits(card)]


def sample_rows(n: int, d: int, term: Term = Term.SQUARED, seed: int = 0) -> np.ndarray:
    """Float64 rows that are valid for `term`."""
    random = np.random.default_rng(seed)
    if term in (Term.UNEQUAL, Term.JACCARD):
        return random.integers(2 if term == Term.JACCARD else 5, size=(n, d)).astype(np.float64)
    X = random.random((n, d))
    if term in (Term.KL, Term.JENSEN_SHANNON):
        X /= X.sum(axis=1, keepdims=True)
    return np.hstack([X, np.log(X)]) if term == Term.KL else X


def _rows(ops: Backend, upload: Upload, dtype: DTypeLike) -> Iterator[Array]:
    X, labels = upload(sample_rows(150, 11).astype(dtype)), np.arange(150, dtype=np.int32) % 3
    yield np.array(ops.value_range(X))
    yield ops.paired_squares(X, upload(sample_rows(3, 11, seed=1)), upload(labels))


def _sums(ops: Backend, upload: Upload, dtype: DTypeLike, weighted: bool) -> Iterator[Array]:
    rows, weights = sample_rows(400, 3).astype(dtype), sample_rows(400, 1)
    grid = SumGrid.for_rows(400, reference.value_range(rows), reference.value_range(weights))
    X, w = upload(rows), upload(weights[:, 0].copy()) if weighted else None
    old, new = (upload(np.arange(400, dtype=np.int32) % k) for k in (2, 3))
    sums = ops.move_rows(grid.zeros(3, X), grid, X, w, None, old)
    yield ops.move_rows(sums, grid, X, w, old, new)


def _means(ops: Backend, upload: Upload) -> Iterator[Array]:
    rows, centers = sample_rows(30, 35), upload(sample_rows(11, 35, seed=1))
    grid = SumGrid.for_rows(30, reference.value_range(rows))
    labels = np.arange(30, dtype=np.int32) % 10
    sums = upload(reference.move_rows(grid.zeros(11, rows), grid, rows, None, None, labels))
    yield from ops.means(sums, grid, centers, False)
    yield from ops.means(sums, grid, centers, True, upload(np.arange(11.0)))


def _seeding(
    ops: Backend, upload: Upload, dtype: DTypeLike, weighted: bool, d: int
) -> Iterator[Array]:
    weights = upload(sample_rows(SIZES.rows, 1)[:, 0]) if weighted else None
    X = sample_rows(SIZES.rows, d).astype(dtype)
    seeder = ops.seeder(upload(X), weights, 7, reference.value_range(X), 3)
    for _ in range(2):
        yield (candidates := seeder.draw(upload(np.array([0.3, 0.95]))))
        yield seeder.gains(candidates)
        seeder.accept(upload(np.array(1)))


def _centers(ops: Backend, upload: Upload, dtype: DTypeLike, d: int) -> Iterator[Array]:
    rows, centers = sample_rows(SIZES.rows, d).astype(dtype), sample_rows(SIZES.centers, d, seed=1)
    centers[-9:] = centers[:9] * (1 + 1e-9)  # ties that only float64 can break
    X = upload(rows)
    value_range = reference.value_range(np.vstack([rows, centers]))
    yield ops.nearest_center(X[:20], upload(centers[[*range(9), *range(-9, 0)]]), value_range)
    assigner = ops.assigner(X, SIZES.centers, value_range)
    yield assigner.assign(X, upload(centers))
    yield assigner.assign(X, upload(centers * 0.99))


def _search_rows(term: Term, d: int) -> np.ndarray:
    return sample_rows(SIZES.tiles * (64 if is_wide(term, d) else 32) + 6, d, term)


def _searches(ops: Backend, upload: Upload, term: Term, d: int) -> Iterator[Array]:
    rows, distance = _search_rows(term, d), Distance(term, p=3.0)
    rdists = reference.pairwise(rows[:50], rows, distance, np.float64)
    limit = float(np.sort(rdists, axis=None)[120]) * (1 + 1e-9)  # one or two neighbors each
    points = ops.build_index(upload(rows), distance, reference.value_range(rows))
    yield ops.radius_counts(points, points, limit)
    singles = ops.build_index(
        upload(rows[3:].astype(np.float32)), distance, reference.value_range(rows)
    )
    queries = ops.index_queries(upload(rows[:40]), singles)
    yield ops.nearest(queries, singles, 2)[1]
    yield ops.radius_counts(
        ops.index_queries(upload(rows[:9]), points),
        points,
        limit,
        upload(np.arange(len(rows)) % 4 / 2),
    )
    if term != Term.KL:
        yield ops.radius_components(ops.subset(points, upload(np.arange(3, len(rows)))), limit)


def _matrices(ops: Backend, upload: Upload, term: Term) -> Iterator[Array]:
    X, Y = (upload(sample_rows(n, 4, term, seed=n)) for n in (3, 7))
    distance = Distance(term, Finish.ARC, 2.0, 3.0)
    yield ops.pairwise(X, Y, distance, X.dtype)
    yield ops.distance_sums(X, Y, upload(np.array([0, 2, 7])), distance)
    if term == Term.SQUARED:
        rows = sample_rows(140, 67)
        rows[:5] = 9 + rows[:5] * 1e-9  # too close together for float pairs
        X, starts = upload(rows), upload(np.array([0, 5, 14]))
        yield ops.distance_sums(X, X[:14], starts, EUCLIDEAN)
        yield ops.distance_sums(X, X[:14], starts, Distance(term), upload(rows[-14:, 0].copy()))


def _sparse_products(ops: DenseBackend, upload: Upload) -> Iterator[Array]:
    random = np.random.default_rng(0)
    links = sparse.csr_array(np.eye(40) + random.random((40, 40)).round(1) * np.tri(40))
    parts = links.indptr.astype(np.int64), links.indices.astype(np.int32), links.data
    X = upload(random.random((40, 2 * COLUMN_STEP)))
    out = namespace(X).ones_like(X)
    ops.multiply_sparse(ops.sparse_matrix(*map(upload, parts)), X, X * X, out, 2.0, 0.5, 3.0)
    yield out


def _mixtures(ops: DenseBackend, upload: Upload, diagonal: bool) -> Iterator[Array]:
    random, n = np.random.default_rng(0), SIZES.centers  # a few strips of rows
    means, offsets = upload(-random.random((2, 17))), upload(random.random(2))
    factors = random.random((1, 17)) if diagonal else np.triu(random.random((2, 17, 17)))
    for dtype in (np.float32, np.float64):
        X = upload(random.random((n, 17)).astype(dtype))
        densities, shares = ops.posteriors(X, Gaussians(means, upload(factors / 4), offsets))
        yield from (densities, shares, ops.moments(X, shares, means, diagonal))


def _medoids(ops: DenseBackend, upload: Upload) -> Iterator[Array]:
    random = np.random.default_rng(0)
    first, more, weights = map(upload, random.random((3, 200)))
    distances, labels = upload(2 * random.random((200, 35))), upload(random.integers(2, size=200))
    yield ops.swap_changes(distances, labels, first, first + more, weights, 3)


def _other_clusters(ops: DenseBackend, upload: Upload, d: int) -> Iterator[Array]:
    rows, random = _search_rows(Term.SQUARED, d), np.random.default_rng(1)
    n = len(rows)
    core_distances, half_inverse_sizes = random.random(n) / 50, random.random(n) + 0.1
    clusters = np.arange(n), core_distances, half_inverse_sizes, np.full(n, np.inf)
    index = ops.build_index(upload(rows), EUCLIDEAN, reference.value_range(rows))
    yield from ops.nearest_other_cluster(index, EUCLIDEAN, 2, *map(upload, clusters))


def _groups(ops: DenseBackend, upload: Upload) -> Iterator[Array]:
    X, starts = upload(sample_rows(7, 2)), upload(np.array([0, 1, 4, 6, 7]))
    for shares in (None, upload(np.arange(1, 8) / 7)):
        yield from ops.nearest_groups(X, starts, shares, EUCLIDEAN, 3)


MEANS, GROUPS, MEDOIDS, SPARSE_PRODUCTS = (
    SelfCheck(run, (), 1e-9) for run in (_means, _groups, _medoids, _sparse_products)
)
