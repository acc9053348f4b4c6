"""Whether the kernels launch, and give the right answers."""

import subprocess
import sys
from functools import partial

import numpy as np
from numpy.testing import assert_array_equal
from sklearn.base import clone

import covey
from covey.ops import EUCLIDEAN, SumGrid, portable, to_host
from covey.ops.cuda import kernels
from covey.ops.cuda.trials import every_trial, for_centres, for_rows


def smoke(card):
    yield "a launch", partial(for_rows(np.float32).check, card.cupy.asarray)
    yield "tensor cores", partial(for_centres(np.float32, 128).check, card.cupy.asarray)


def trials(card):
    for trial in every_trial()[: card.size(None, 3)]:
        yield str(trial), partial(trial.check, card.cupy.asarray)


def agreement(card):
    """At sizes where programs overlap in time, which the interpreter cannot show."""
    for d in card.size((2, 7, 20, 128, 300), (2,)):
        X = card.blobs(card.size(20_000, 40), d, 10)
        yield f"primitives against the portable path, d={d}", partial(_primitives, card, X)
        for model in (
            covey.KMeans(card.size(100, 2), random_state=0, max_iter=card.size(300, 2)),
            covey.MiniBatchKMeans(card.size(100, 2), random_state=0, max_iter=2),
            covey.DBSCAN(0.1 if d == 2 else d**0.5 - 1),
        ):
            yield (
                f"{type(model).__name__} twice and on the CPU, d={d}",
                partial(_fits, card, model, X),
            )


def suite(card):
    """The tests that run on CuPy."""
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-m", "not cuda_offline"]
    for tests in card.size(
        [["tests/cuda"], ["--ignore=tests/cuda", "-k", "cuda"]], [["--version"]]
    ):
        yield f"pytest {' '.join(tests)}", partial(_command, [*command, *tests])


def large(card):
    def beyond_int32():
        X = card.blobs(card.size(2**24 + 2**16, 70), 128, 8)
        model = covey.KMeans(8, init=X[:8], max_iter=2).fit(X)
        last = portable.nearest_centre(X[-5000:], model.cluster_centers_, portable.extent(X[:8]))
        assert_array_equal(model.labels_[-5000:].get(), last.get())
        return {"numbers": X.size}

    yield "more than 2^31 numbers", beyond_int32


def sanitizer(card):
    # Without CuPy's pool each array is its own allocation, so an overrun cannot hide in the next.
    program = (
        "import cupy; cupy.cuda.set_allocator(None)\n"
        "from covey.ops.cuda.trials import every_trial\n"
        "for trial in every_trial(): trial.check(cupy.asarray)"
    )
    for tool in "memcheck", "racecheck":
        command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", sys.executable]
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
    extent, centres = portable.extent(X), X[:: card.size(67, 9)].astype(np.float64)
    grid, limit = SumGrid.for_rows(n, extent), 0.01 if d == 2 else d * 0.9

    def results(ops):
        yield np.array(ops.extent(X))
        yield (labels := ops.nearest_centre(X, centres, extent))
        yield ops.paired_squares(X, centres, labels)
        yield ops.move_rows(grid.zeros(len(centres), X), grid, X, None, None, labels)
        points = ops.arrange(X[:5000], EUCLIDEAN, extent)
        yield ops.radius_counts(points, points, limit)
        yield ops.radius_components(ops.subset(points, cupy.arange(1, min(n, 5000))), limit)
        yield from ops.nearest(points, points, card.size(20, 2))

    for step, (ours, expected) in enumerate(zip(results(kernels), results(portable), strict=True)):
        assert_array_equal(to_host(ours), to_host(expected), f"result {step}")


def _fits(card, model, X):
    first, second = clone(model).fit(X), clone(model).fit(X)
    for name in {"labels_", "cluster_centers_"} & set(vars(first)):
        assert_array_equal(getattr(first, name).get(), getattr(second, name).get(), name)
    with covey.config_context(backend=card.size("kernels", "portable")):
        assert_array_equal(first.labels_.get(), clone(model).fit_predict(X.get()))
