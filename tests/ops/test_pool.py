import threading
import weakref

import numpy as np

import covey
from covey.ops import cpu
from covey.ops.cpu import pool


def test_a_busy_pool_holds_up_no_job_and_keeps_none_of_its_arrays():
    X, release = np.ones((100_000, 8)), threading.Event()
    rows = weakref.ref(X)
    with covey.config_context(n_threads=2):
        for _ in range(2):
            pool._pool(2).submit(release.wait)
        try:
            squares = cpu.paired_squares(X, np.zeros((1, 8)), np.zeros(len(X), np.int32))
            del X
            assert rows() is None
        finally:
            release.set()
    assert (squares == 8).all()
