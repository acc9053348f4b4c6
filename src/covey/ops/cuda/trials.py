"""Tiny runs of each primitive, which between them launch every variant of every kernel.

A trial runs once on the GPU before its kernels are first trusted. The offline tests run all of
them in the interpreter, and compile all that they launch.
"""

from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, NamedTuple

import numpy as np

from covey.ops import contracts, cuda, portable
from covey.ops.arrays import Array, to_host
from covey.ops.contract import Backend
from covey.ops.cuda import kernels
from covey.ops.cuda.coarse import MOST_HELD, padded_width
from covey.ops.cuda.filters import WIDE
from covey.ops.cuda.points import is_filtered
from covey.ops.distance import Distance, Finish, Term
from covey.ops.exact_sums import SumGrid

Upload = Callable[[np.ndarray], Array]


class Trial(NamedTuple):
    """A run, with the settings that choose among its kernels' variants."""

    run: Callable[..., Iterable[Array]]
    settings: tuple[Any, ...]
    family: str | None = None

    @property
    def kernels(self) -> Any:
        return import_module(f"{cuda.__name__}.{self.family}") if self.family else kernels

    @property
    def portable(self) -> Any:
        return import_module(f"{portable.__name__}.{self.family}") if self.family else portable

    def results(self, ops: Any, upload: Upload) -> list[np.ndarray]:
        return [to_host(result) for result in self.run(ops, upload, *self.settings)]

    def check(self, upload: Upload) -> None:
        """Raise an error unless the kernels agree with the portable path on the host."""
        expected = self.results(self.portable, np.asarray)
        for step, pair in enumerate(zip(self.results(self.kernels, upload), expected, strict=True)):
            if not np.allclose(*pair, rtol=1e-9 if self.family else 1e-11, atol=0):
                raise ArithmeticError(f"Result {step} differs from the portable path's.")

    def __str__(self) -> str:
        words = (getattr(setting, "name", str(setting)).lower() for setting in self.settings)
        return "-".join([self.run.__name__.strip("_"), *words])


def for_rows(dtype: Any) -> Trial:
    return Trial(_rows, (np.dtype(dtype),))


def for_sums(dtype: Any, weighted: bool) -> Trial:
    return Trial(_sums, (np.dtype(dtype), weighted))


def for_seeding(dtype: Any, weighted: bool) -> Trial:
    return Trial(_seeding, (np.dtype(dtype), weighted))


def for_centres(dtype: Any, d: int) -> Trial:
    return Trial(_centres, (np.dtype(dtype), d if d < WIDE else padded_width(min(d, 192)) - 3))


def for_searches(term: Term, d: int) -> Trial:
    return Trial(_searches, (term, 37 if is_filtered(term, d) else 3))


def for_matrices(term: Term) -> Trial:
    return Trial(_matrices, (term,))


def for_family(name: str) -> Trial:
    return Trial(_family, (name,), name)


def every_trial() -> list[Trial]:
    dtypes, widths = (np.float32, np.float64), range(1, 2 * MOST_HELD)
    terms = [term for term in Term if term != Term.GIVEN]
    trials = [
        *(for_rows(dtype) for dtype in dtypes),
        *(f(dtype, w) for f in (for_sums, for_seeding) for dtype in dtypes for w in (False, True)),
        *(for_centres(dtype, d) for dtype in dtypes for d in widths),
        *(for_searches(term, d) for term in terms for d in widths),
        *(for_matrices(term) for term in terms),
        *(for_family(name) for name in sorted(_modules_of(contracts) & _modules_of(cuda))),
    ]
    return list(dict.fromkeys(trials))


def _modules_of(package: Any) -> set[str]:
    return {module.name for module in iter_modules(package.__path__)}


def sample_rows(n: int, d: int, term: Term = Term.SQUARED, seed: int = 0) -> np.ndarray:
    """Float64 rows that are valid for `term`."""
    random = np.random.default_rng(seed)
    if term in (Term.UNEQUAL, Term.JACCARD):
        return random.integers(2 if term == Term.JACCARD else 5, size=(n, d)).astype(np.float64)
    X = random.random((n, d))
    if term in (Term.KL, Term.JENSEN_SHANNON):
        X /= X.sum(axis=1, keepdims=True)
    return np.hstack([X, np.log(X)]) if term == Term.KL else X


def _family(ops: Any, upload: Upload, name: str) -> Iterable[Array]:
    return for_family(name).kernels.trial(ops, upload)


def _rows(ops: Backend, upload: Upload, dtype: Any) -> Iterator[Array]:
    X, labels = upload(sample_rows(150, 11).astype(dtype)), np.arange(150, dtype=np.int32) % 3
    yield np.array(ops.extent(X))
    yield ops.paired_squares(X, upload(sample_rows(3, 11, seed=1)), upload(labels))


def _sums(ops: Backend, upload: Upload, dtype: Any, weighted: bool) -> Iterator[Array]:
    rows, weights = sample_rows(400, 3).astype(dtype), sample_rows(400, 1)
    grid = SumGrid.for_rows(400, portable.extent(rows), portable.extent(weights))
    X, w = upload(rows), upload(weights[:, 0].copy()) if weighted else None
    old, new = (upload(np.arange(400, dtype=np.int32) % k) for k in (2, 3))
    sums = ops.move_rows(grid.zeros(3, X), grid, X, w, None, old)
    yield ops.move_rows(sums, grid, X, w, old, new)


def _seeding(ops: Backend, upload: Upload, dtype: Any, weighted: bool) -> Iterator[Array]:
    weights = upload(sample_rows(150, 1)[:, 0]) if weighted else None
    X = sample_rows(150, 9).astype(dtype)
    seeder = ops.seeder(upload(X), weights, 7, portable.extent(X), 3)
    for _ in range(2):
        yield (candidates := seeder.draw(upload(np.array([0.3, 0.95]))))
        yield seeder.gains(candidates)
        seeder.accept(upload(np.array(1)))


def _centres(ops: Backend, upload: Upload, dtype: Any, d: int) -> Iterator[Array]:
    rows, centres = sample_rows(100, d).astype(dtype), sample_rows(70, d, seed=1)
    centres[-9:] = centres[:9] * (1 + 1e-9)  # ties that only float64 can break
    X = upload(rows)
    extent = portable.extent(np.vstack([rows, centres]))
    yield ops.nearest_centre(X[:20], upload(centres[[*range(9), *range(61, 70)]]), extent)
    assigner = ops.assigner(X, 70, extent)
    yield assigner.assign(X, upload(centres))
    yield assigner.assign(X, upload(centres * 0.99))


def _searches(ops: Backend, upload: Upload, term: Term, d: int) -> Iterator[Array]:
    rows, distance = sample_rows(70, d, term), Distance(term, p=3.0)
    keys = portable.pairwise(rows, rows, distance, np.float64)
    limit = float(np.sort(keys, axis=None)[150]) * (1 + 1e-9)
    points = ops.arrange(upload(rows), distance, portable.extent(rows))
    yield ops.radius_counts(points, points, limit)
    singles = ops.arrange(upload(rows[:20].astype(np.float32)), distance, portable.extent(rows))
    yield ops.nearest(ops.arrange_beside(upload(rows[40:]), singles), singles, 2)[1]
    if term != Term.KL:
        yield ops.radius_components(ops.subset(points, upload(np.arange(3, 70))), limit)


def _matrices(ops: Backend, upload: Upload, term: Term) -> Iterator[Array]:
    X, Y = (upload(sample_rows(n, 4, term, seed=n)) for n in (3, 7))
    distance = Distance(term, Finish.ARC, 2.0, 3.0)
    yield ops.pairwise(X, Y, distance, X.dtype)
    yield ops.distance_sums(X, Y, upload(np.array([0, 2, 7])), distance)
