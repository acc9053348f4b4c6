"""Both forms of `Space` give SciPy's distances, through every way of selecting rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from covey.distances.reading import read_space
from tests.backends import host

X = np.random.default_rng(0).normal(size=(50, 3))
D = cdist(X, X, "cityblock")
SOME, OTHERS = np.array([41, 3, 17, 3]), np.arange(5, 50, 4)


@pytest.fixture(params=[(X, "manhattan"), (D, "precomputed")], ids=["coordinates", "precomputed"])
def space(request, backend):
    values, metric = request.param
    with read_space(backend.array(values), metric, None, device=None) as read:
        yield read[1]


def test_blocks(space):
    some, others = map(space.rows.to_device, (SOME, OTHERS))
    for whole in space, space.stored():
        assert_allclose(host(whole.block(targets=some)), D[:, SOME])
        assert_allclose(host(whole.block(slice(2, 9), slice(4, 6))), D[2:9, 4:6])
        assert_allclose(host(whole.queries(some).to(others).block()), D[SOME][:, OTHERS])
        assert_allclose(host(whole.subset(others).block()), D[OTHERS][:, OTHERS])


def test_searches_number_the_chosen_targets_from_zero(space):
    to_device, expected = space.rows.to_device, D[SOME][:, OTHERS]
    part, weights = space.queries(to_device(SOME)).to(to_device(OTHERS)), np.arange(1.0, 13)
    assert_array_equal(host(part.nearest(3)[1]), expected.argsort()[:, :3])
    assert_array_equal(host(part.nearest_center()[0]), expected.argmin(axis=1))
    late = host(part.nearest_target(2.0, among=to_device(np.arange(6, 12))))
    is_near = expected[:, 6:].min(axis=1) <= 2
    assert_array_equal(late, np.where(is_near, 6 + expected[:, 6:].argmin(axis=1), -1))
    assert_array_equal(host(part.radius_counts(3.0, to_device(weights))), (expected <= 3) @ weights)
    cores = [min(d for d in row if weights[row <= d].sum() >= 20) for row in expected]
    assert_allclose(host(part.core_neighbors(1, 20, to_device(weights)).core_rdists), cores)


def test_columns_that_do_not_rise_are_not_searched():
    with (
        read_space(D, "precomputed", None, device=None) as (_, space),
        pytest.raises(ValueError, match="must rise"),
    ):
        space.to(SOME).nearest(1)


@pytest.mark.parametrize("members", [OTHERS[::-1].copy(), np.arange(50) * 7 % 50])
def test_sums_by_group(space, members):
    starts = np.array([0, 5, len(members)])
    found = list(space.sums_by_group(*map(space.rows.to_device, (members, starts))))
    rows, sums = (
        np.concatenate([host(part) for part in parts]) for parts in zip(*found, strict=True)
    )
    assert sorted(rows) == sorted(members)
    assert_allclose(sums, np.add.reduceat(D[rows][:, members], starts[:-1], axis=1))
