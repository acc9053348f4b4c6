import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from covey.ops import backend_for
from tests.backends import host


def check_product(array, ops, n, width):
    random = np.random.default_rng(width)
    dense = np.eye(n) + random.random((n, n)) * (random.random((n, n)) < random.random((n, 1)) ** 6)
    dense = np.c_[dense, random.random((n, 3)).round()]
    A, (Y, before) = sparse.csr_array(dense), random.normal(size=(2, n, width))
    X = random.normal(size=(n + 3, width))
    matrix = ops.sparse_matrix(array(A.indptr.astype(np.int64)), array(A.indices), array(A.data))
    out = array(before.copy())
    ops.multiply_sparse(matrix, array(X), array(Y), out, 1.5, -0.25, 2.0)
    assert_allclose(host(out), 1.5 * dense @ X - 0.25 * Y + 2 * before, atol=1e-12)


@pytest.mark.parametrize("width", [8, 16, 24, 32, 72])
def test_multiply(backend, width):
    like = backend.array(np.zeros((1, 1)))
    check_product(backend.array, backend_for(like), 600, width)
