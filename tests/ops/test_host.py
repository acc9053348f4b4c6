"""The interface of the sequential kernels, against brute force."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from covey.graphs.priority_queue import Tournament, set_key
from covey.ops import SQUARED_EUCLIDEAN, Distance, Term, host
from covey.ops.host import (
    NO_ID,
    DynamicTree,
    PointTable,
    farthest_point,
    fill_rdists,
    first_at_least,
    greatest,
    move_point,
    remove_point,
    search_table,
    search_tree,
)
from tests.reference import lattice


def empty_heap(k):
    return np.full(k, math.inf), np.full(k, NO_ID, np.int32)


def nearest_by_id(rdists, ids, k):
    return np.sort(ids[np.lexsort((ids, rdists))[:k]])


@pytest.mark.parametrize("n", [1, 31, 32, 100])
def test_the_greatest_value_and_its_first_place(n):
    values = np.random.default_rng(0).integers(-9, 0, n).astype(float)
    assert _first_greatest(values) == values.argmax()


@host.kernel
def _first_greatest(values):
    return first_at_least(values, greatest(values))


def test_a_table_settles_ties_by_id():
    @host.kernel
    def search(table, point, own, rdists, ids):
        search_table(table, len(table.ids), point, own, rdists, ids)
        return farthest_point(table, 70, point, False)

    X, ids = lattice(70, 2, size=4).astype(float), np.random.default_rng(0).permutation(70)
    table, squares = PointTable.of(X, ids), cdist(X, X, "sqeuclidean")
    for i in range(70):
        farthest = search(table, X[i], ids[i], *(heap := empty_heap(5)))
        assert_array_equal(
            np.sort(heap[1]), nearest_by_id(squares[i, ids != ids[i]], ids[ids != ids[i]], 5)
        )
        assert farthest == (ids[squares[i] == squares[i].max()].min(), squares[i].max())


@host.kernel
def _change_and_search(tree, removed, moved, point, id, rdists, ids):
    remove_point(tree, removed)
    move_point(tree, moved, point, id)
    search_tree(tree, moved, rdists, ids)


@pytest.mark.parametrize(
    ("metric", "distance"),
    [("sqeuclidean", SQUARED_EUCLIDEAN), ("cityblock", Distance(Term.ABSOLUTE))],
)
def test_a_tree_follows_its_points(metric, distance):
    X, random = lattice(200, 3, size=6).astype(float), np.random.default_rng(0)
    tree, live = DynamicTree.of(X, np.arange(200), distance), random.permutation(200)
    slots = np.argsort(tree.table.ids[:200])
    while len(live) > 6:
        removed, moved, others, live = live[0], live[1], live[2:], random.permutation(live[1:])
        X[moved], heap = random.integers(-3, 9, 3), empty_heap(4)
        _change_and_search(tree, slots[removed], slots[moved], X[moved], moved, *heap)
        expected = nearest_by_id(cdist(X[[moved]], X[others], metric)[0], others, 4)
        assert_array_equal(np.sort(heap[1]), expected)


def test_a_term_with_no_loop_is_refused():
    @host.kernel
    def fill(table, term, point):
        fill_rdists(table, 1, term, 2.0, point)

    table, point = PointTable.of(np.array([[0.5, 0.5]]), np.arange(1)), np.array([0.25, 0.75])
    fill(table, int(Term.ABSOLUTE), point)
    assert_allclose(table.rdists[0], 0.5)
    for term in (int(Term.PRECOMPUTED), max(Term) + 1):
        with pytest.raises(NotImplementedError, match="no loop for this term"):
            fill(table, term, point)


@pytest.mark.parametrize("with_ties", [False, True])
def test_a_queue_gives_its_items_in_order(with_ties):
    @host.kernel
    def drain(steps, queue, order):
        for step in host.each_step(steps):
            if step == len(order):
                return
            order[step] = queue.winners[1]
            set_key(queue, order[step], math.inf)

    random, order = np.random.default_rng(0), np.empty(77, np.int64)
    keys, ties = random.integers(5, size=77).astype(float), random.permutation(77)
    host.run_steps(drain, 1.0, Tournament.of(keys, ties if with_ties else None), order)
    assert_array_equal(order, np.lexsort((ties if with_ties else np.arange(77), keys)))
