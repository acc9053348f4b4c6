"""Every estimator under threads, a fork and Ctrl-C."""

import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import covey
from tests.backends import CPU
from tests.contract.cases import assert_same_bits, each, fit, labels, make, rows

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")
# Enough rows for the kernels to share out their work.
QUADRATIC = {"AgglomerativeClustering", "CURE", "DIANA", "KMedoids", "SpectralClustering"}


def many_rows(kind):
    return rows(1500 if kind.__name__ in QUADRATIC else 20_000, spread=2)[0]


def fit_on(threads, kind, X):
    with covey.config_context(n_threads=threads, backend="kernels"):
        return fit(make(kind, unit=0.5), X)


@each()
def test_the_same_bits_on_any_thread_count(kind):
    X = many_rows(kind)
    assert_same_bits(fit_on(1, kind, X), fit_on(5, kind, X))


@each()
def test_fits_from_several_threads_at_once(backend, kind):
    inputs = [backend.array(rows(90, spread=2, seed=seed)[0]) for seed in range(3)]

    def run(X):
        with backend.activate(), covey.config_context(n_threads=2):
            return fit(make(kind), X)

    with ThreadPoolExecutor(3) as pool:
        for X, model in zip(inputs, list(pool.map(run, inputs)), strict=True):
            assert_same_bits(model, run(X))


@posix
@each()
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_fit_after_a_fork(kind):
    X = many_rows(kind)
    expected = fit_on(2, kind, X)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_same_bits(fit_on(2, kind, X), expected)
    )
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0


@posix
@each()
def test_ctrl_c_stops_a_fit_and_leaves_the_model_as_it_was(kind):
    small = np.random.default_rng(0).random((300, 24), np.float32)
    large = np.random.default_rng(0).random((400_000, 24), np.float32)
    slow = {"eps": 1.2, "min_samples": 100, "t2": 0.1, "max_iter": 10**4, "tol": 0.0}
    slow |= {"max_no_improvement": None}
    model = make(kind, k=200, unit=0.1)
    with CPU.activate(), covey.config_context(n_threads=2):
        expected = labels(model, small)
        before, quick = dict(vars(model)), model.get_params()
        model.set_params(**{name: slow[name] for name in slow.keys() & quick.keys()})
        sent = []

        def interrupt():
            sent.append(time.process_time())
            os.kill(os.getpid(), signal.SIGINT)

        timer = threading.Timer(0.3, interrupt)
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            try:
                fit(model, large)
            finally:
                timer.cancel()
        # Processor time, which a busy machine does not stretch. The whole fit takes minutes.
        assert time.process_time() - sent[0] < 10
        model.set_params(**quick)
        assert all(vars(model)[name] is value for name, value in before.items())
        assert_array_equal(labels(model, small), expected)
