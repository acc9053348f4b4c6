"""What the portable path spends, counted: pairs, array calls, waits and memory."""

import math
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial import KDTree

import covey
from covey.ops import EUCLIDEAN, portable
from covey.ops.core_distances import on_grid
from covey.ops.portable import centers
from covey.ops.portable.search.blocks import Block
from tests.backends import PORTABLE
from tests.cuda.simulation.mock_runtime import counts
from tests.cuda.simulation.simulator import mocked_cupy
from tests.memory import with_peak
from tests.ops.portable.cases import KINDS, hard_rows


def index(X):
    return portable.build_index(X, EUCLIDEAN, portable.value_range(X))


def other_clusters(X, upload):
    n = len(X)
    traits = (
        (np.arange(n) % 3 == 0).astype(np.int64),
        np.zeros(n),
        np.full(n, 0.5),
        np.full(n, math.inf),
    )
    return portable.nearest_other_cluster(index(upload(X)), EUCLIDEAN, 1, *map(upload, traits))


def light_half(X, upload):
    weights = upload(on_grid(np.where(X[:, 0] < 0, 1e-9, 1.0), 5))
    return portable.core_neighbors(points := index(upload(X)), points, 1, 5, weights)


def lloyd(X, upload):
    with PORTABLE.activate():
        return covey.KMeans(40, init=X[1:80:2], max_iter=4, tol=0).fit(upload(X))


SEARCHES = {
    "counts": lambda X, up: portable.radius_counts(p := index(up(X)), p, 20 / len(X), enough=9),
    "components": lambda X, up: portable.radius_components(index(up(X)), 20 / len(X)),
    "one component": lambda X, up: portable.radius_components(index(up(X)), 4.0),
    "neighbors": lambda X, up: portable.nearest(p := index(up(X)), p, 5),
    "other clusters": other_clusters,
}
JOBS = {
    **SEARCHES,
    "lloyd": lloyd,
    "sums": lambda X, up: portable.distance_sums(
        up(X), up(X[:200]), up(np.array([0, 9, 200])), EUCLIDEAN
    ),
}


@pytest.fixture
def pairs(monkeypatch):
    """A function that runs a search, and returns how many pairs it scored."""
    seen, select = Counter(), Block.select

    def counted(block, *args):
        seen["pairs"] += math.prod(block.rows.shape) * block.others.shape[2]
        return select(block, *args)

    monkeypatch.setattr(Block, "select", counted)

    def run(search, X):
        seen.clear()
        search(X, np.asarray)
        return seen["pairs"]

    return run


@pytest.mark.parametrize("kind", KINDS)
def test_a_row_meets_few_others(pairs, kind):
    X = hard_rows(kind, 8000, 2)
    searches = SEARCHES | ({"light rows": light_half} if kind == "plain" else {})
    found = {name: pairs(search, X) // len(X) for name, search in searches.items()}
    assert max(found.values()) < len(X) // 6, found


def test_fill_values_in_every_column_leave_the_boxes_useful(pairs):
    X = hard_rows("scattered fills", 8000, 8)
    assert pairs(SEARCHES["neighbors"], X) < len(X) ** 2 / 4


def test_queries_that_are_sparser_than_the_targets_meet_few_of_them(pairs):
    targets, queries = np.random.default_rng(0).random((2, 12_000, 2))
    queries = 100 * queries - 50

    def search(X, _):
        with PORTABLE.activate():
            found = covey.nearest_neighbors(X, 5, targets)[1]
        assert_array_equal(found, KDTree(targets).query(X, 5)[1])

    assert 0 < pairs(search, queries) < len(queries) * len(targets) / 5


def test_settled_rows_are_skipped(monkeypatch):
    X, searched, nearest = hard_rows("plain", 5000, 8), [], centers._Search.nearest
    places = X[:20].astype(float)
    assigner = portable.assigner(X, 20, portable.value_range(X))
    assigner.assign(X, places)
    monkeypatch.setattr(
        centers._Search, "nearest", lambda *a: searched.append(len(a[1])) or nearest(*a)
    )
    assigner.assign(X, places + 1e-3)
    assert 0 < sum(searched) < 250


@pytest.mark.parametrize("job", JOBS)
def test_calls_and_waits_follow_the_budget_and_not_the_tiles(job):
    def spent(n, budget):
        with mocked_cupy() as cupy, covey.config_context(memory_budget=budget):
            counts.clear()
            JOBS[job](hard_rows("plain", n, 2), cupy.asarray)
            return np.array([counts["array operations"], counts["synchronizations"]])

    few, many = spent(2000, 2**32), spent(16_000, 2**32)
    assert (many <= 3 * few).all(), (few, many)  # for eight times the tiles, and a deeper tree
    assert many[1] < 120
    tight, tighter = spent(4000, 2**22), spent(4000, 2**21)
    assert tight[0] < tighter[0] < 2.5 * tight[0]


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize(("kind", "d"), [("plain", 2), ("scattered fills", 24)])
def test_scratch_stays_within_the_budget(job, kind, d):
    X, budget = hard_rows(kind, 1500, d), 2**21
    with covey.config_context(memory_budget=budget):
        peak = with_peak(JOBS[job], X, np.asarray)[1]
    assert peak < budget + X.nbytes + 200 * len(X)  # the index and the results are not scratch
