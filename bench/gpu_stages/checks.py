"""Whether the kernels launch, and give the right answers."""

import subprocess
import sys
from functools import partial
from importlib.util import find_spec

import numpy as np
from numpy.testing import assert_array_equal
from sklearn.base import clone

import covey
from covey.ops import EUCLIDEAN, SumGrid, reference, to_host
from covey.ops.cuda import kernels
from covey.ops.cuda.runtime.card import card_of
from covey.ops.cuda.runtime.self_check import every_check, for_centers, for_rows


def smoke(card):
    yield "a launch", partial(for_rows(np.float32).verify, card.cupy.asarray)
    if card_of(card.cupy.empty(0)).has_float16_products:
        yield "tensor cores", partial(for_centers(np.float32, 128).verify, card.cupy.asarray)


def self_checks(card):
    for check in every_check(card_of(card.cupy.empty(0)))[: card.size(None, 3)]:
        yield str(check), partial(check.verify, card.cupy.asarray)


def agreement(card):
    """At sizes where programs overlap in time, which the interpreter cannot show."""
    for d in card.size((2, 7, 20, 128, 300), (2,)):
        X = card.blobs(card.size(20_000, 40), d, 10)
        yield f"primitives against the reference, d={d}", partial(_primitives, card, X)
        for model in (
            covey.KMeans(card.size(100, 2), random_state=0, max_iter=card.size(300, 2)),
            covey.MiniBatchKMeans(card.size(100, 2), random_state=0, max_iter=2),
            covey.DBSCAN(0.1 if d == 2 else d**0.5 - 1),
        ):
            yield (
                f"{type(model).__name__} twice and on the CPU, d={d}",
                partial(_fits, card, model, X),
            )


def estimators(card):
    X = card.blobs(card.size(3000, 16), card.size(12, 2), 5)
    settings = {"n_clusters": 5, "n_components": 5, "eps": 3.5, "random_state": 0}
    kinds = [kind for name in covey.__all__ if isinstance(kind := getattr(covey, name), type)]
    for kind in card.size(kinds, [covey.DBSCAN, covey.KMedoids]):
        model = kind(**{name: settings[name] for name in settings.keys() & kind().get_params()})
        yield f"{kind.__name__} twice and on the CPU", partial(_fits, card, model, X)


def streaming(card):
    """Host rows that are four times the memory which CuPy is allowed."""
    (n, d, k), pool = (
        card.size((20_000_000, 128, 256), (200, 64, 2)),
        card.cupy.get_default_memory_pool(),
    )
    rows = card.blobs(n, d, k).get()

    def fit(model):
        labels = model.fit_predict(rows)
        seconds = card.time(partial(model.fit, rows), 0)[0]
        pool.free_all_blocks()
        pool.set_limit(size=pool.used_bytes() + int(rows.nbytes * card.size(0.25, 1.9)))
        try:
            with covey.config_context(memory_budget=card.size(None, rows.nbytes * 3)):
                streamed, found = card.time(partial(model.fit_predict, rows), 0)
        finally:
            pool.set_limit(size=0)
        assert_array_equal(found, labels)
        return {"uploaded once, seconds": seconds, "streamed, seconds": streamed}

    options = {"max_iter": card.size(5, 1), "device": "cuda"}
    yield "KMeans", partial(fit, covey.KMeans(k, init=rows[:k], **options))
    if not card.rehearsing:
        mixture = covey.GaussianMixture(4, covariance_type="diag", means_init=rows[:4], **options)
        yield "GaussianMixture", partial(fit, mixture)


def suite(card):
    """The tests that run on CuPy."""
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-m", "not cuda_offline"]
    command += ["--continue-on-collection-errors", *(["-n", "8"] if find_spec("xdist") else [])]
    for tests in card.size(
        [["tests/cuda"], ["tests", "--ignore=tests/cuda", "-k", "cuda"]], [["--version"]]
    ):
        yield f"pytest {' '.join(tests)}", partial(_command, [*command, *tests])


def large(card):
    """Rows, and then a result, of more than 2^31 numbers."""
    X = card.blobs(card.size(2**24 + 2**16, 20), card.size(128, 2), 8)

    def centers():
        check_labels(covey.KMeans(8, init=X[:8], max_iter=2).fit(X), X)

    def search():
        found = covey.nearest_neighbors(X[-10:], 1, X)[1]
        assert_array_equal(found.get()[:, 0], np.arange(len(X) - 10, len(X)))

    def matrix():
        last = covey.pairwise_distances(rows := X[:50_000])[-10:]
        assert_array_equal(last.get(), covey.pairwise_distances(rows[-10:], rows).get())

    return [("KMeans", centers), ("neighbors", search), ("a distance matrix", matrix)]


def check_labels(model, X):
    """The last rows' labels are those of float64 brute force."""
    last = reference.nearest_center(X[-5000:], model.cluster_centers_, reference.value_range(X[:8]))
    assert_array_equal(model.labels_[-5000:].get(), last.get())


def sanitizer(card):
    # Without CuPy's pool each array is its own allocation, so an overrun cannot hide in the next.
    program = (
        "import cupy; cupy.cuda.set_allocator(None)\n"
        "from covey.ops.cuda.runtime.card import card_of\n"
        "from covey.ops.cuda.runtime.self_check import every_check\n"
        "for check in every_check(card_of(cupy.empty(0))): check.verify(cupy.asarray)"
    )
    for tool in "memcheck", "racecheck":
        command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1"]
        command += ["--report-api-errors", "no", sys.executable]  # CuPy probes with calls that fail
        rehearsal = [sys.executable, "-c", f"compile({program!r}, '', 'exec')"]
        yield tool, partial(_command, card.size([*command, "-c", program], rehearsal))


def _command(command):
    done = subprocess.run(command, capture_output=True, text=True)
    output = (done.stdout + done.stderr).strip()
    if done.returncode:
        print(output[-8000:])
        raise RuntimeError(output[-1500:])
    return {"output": output.rpartition("\n")[2]}


def _primitives(card, X):
    cupy, (n, d) = card.cupy, X.shape
    value_range, centers = reference.value_range(X), X[:: card.size(67, 9)].astype(np.float64)
    grid, limit = SumGrid.for_rows(n, value_range), 0.01 if d == 2 else d * 0.9

    def results(ops):
        yield np.array(ops.value_range(X))
        yield ops.nearest_center(X[:100], centers, value_range)
        yield (labels := ops.assigner(X, len(centers), value_range).assign(X, centers))
        yield ops.paired_squares(X, centers, labels)
        yield ops.move_rows(grid.zeros(len(centers), X), grid, X, None, None, labels)
        points = ops.build_index(X[:5000], EUCLIDEAN, value_range)
        yield ops.radius_counts(points, points, limit)
        yield ops.radius_components(ops.subset(points, cupy.arange(1, min(n, 5000))), limit)
        yield from ops.nearest(points, points, card.size(20, 2))

    for step, (ours, expected) in enumerate(zip(results(kernels), results(reference), strict=True)):
        assert_array_equal(to_host(ours), to_host(expected), f"result {step}")


def _fits(card, model, X):
    classes = np.arange(len(X)) % 3  # for LVQ

    def labels(fitted, rows):
        return to_host(fitted.labels_ if hasattr(fitted, "labels_") else fitted.predict(rows))

    first, second = clone(model).fit(X, classes), clone(model).fit(X, classes)
    for name, value in vars(first).items():
        if isinstance(value, card.cupy.ndarray):
            assert_array_equal(value.get(), getattr(second, name).get(), name)
    with covey.config_context(backend=card.size("kernels", "portable")):
        expected = labels(clone(model).fit(X.get(), classes), X.get())
    assert_array_equal(labels(first, X), expected)
