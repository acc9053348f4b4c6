"""Whole jobs against their peers. A peer that is not installed is reported as missing."""

import time
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from numpy.testing import assert_array_equal
from sklearn import cluster
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

import covey
from bench.gpu_stages.checks import check_labels

_COMPARED, _PORTABLE_ROWS = 100_000, 20_000


def lloyd(card):
    for n, d, k in card.size([(10_000_000, 128, 1024), (1_000_000, 768, 4096)], [(40, 9, 3)]):
        X, rounds = card.blobs(n, d, k), card.size(50, 2)
        model = covey.KMeans(k, init=X[:k], max_iter=rounds, tol=0)
        start = partial(_flash_lloyd, k, rounds)
        peers = {
            "flashlib": lambda peer, x, start=start: start(peer.flash_kmeans, x),
            "flash_kmeans": lambda peer, x, start=start: start(peer.batch_kmeans_Euclid, x),
        }
        yield from _race(card, f"{n} x {d}, k={k}", model, X, peers)
        yield f"{n} x {d}, k={k}: exact labels", partial(check_labels, model, X)
        short = clone(model).set_params(max_iter=2)
        yield f"{n} x {d}, k={k}: portable path", partial(_against_portable, card, short, X)


def _flash_lloyd(k, rounds, fit, x):
    return fit(x[None], k, max_iters=rounds, tol=0.0, init_centroids=x[None, :k].clone())[0][0]


def dbscan(card):
    for n, d in card.size([(1_000_000, 2), (37_000_000, 3), (1_000_000, 128)], [(40, 2)]):
        X = card.blobs(n, d, 100)
        # The radius within which a typical row has 30 neighbors.
        distances, _ = covey.nearest_neighbors(X[: card.size(1000, 2)], card.size(31, 11), X)
        eps = float(np.median(distances[:, -1].get()))
        peers = {"flashlib": lambda peer, x, eps=eps: peer.flash_dbscan(x, eps, 10)}
        model = covey.DBSCAN(eps, min_samples=10)
        yield from _race(card, f"{n} x {d}", model, X, peers if n <= 1_000_000 else {})
        yield f"{n} x {d}: exact cores", partial(_check_cores, model, X)
        yield f"{n} x {d}: portable path", partial(_against_portable, card, model, X)


def _check_cores(model, X):
    step = max(1, len(X) // 200)
    with covey.config_context(backend="portable"):
        counts = covey.radius_counts(X[::step], model.eps, X).get()
    is_core = np.isin(np.arange(0, len(X), step), model.core_sample_indices_.get())
    assert_array_equal(is_core, counts >= model.min_samples)


def _against_portable(card, model, X):
    """On few rows, since the portable path is the slower."""
    fit, seconds = partial(clone(model).fit, X[:_PORTABLE_ROWS]), {}
    for backend in "kernels", "portable":
        with covey.config_context(backend=backend):
            seconds[f"{backend}, seconds"] = card.time(fit, 1)[0]
    return {"rows": min(len(X), _PORTABLE_ROWS), **seconds}


def neighbors(card):
    (n, m), k = card.size((16_384, 100_000), (3, 20)), card.size(16, 2)
    rows = card.blobs(n + m, card.size(128, 2), 100)
    X, Y, found = rows[:n], rows[n:], []

    def entrant(search):
        seconds, (_, indices) = card.time(search)
        found.append(indices.get() if hasattr(indices, "get") else indices.cpu().numpy())
        return {"seconds": seconds, "same as covey": float(np.mean(found[-1] == found[0]))}

    def flash(peer, tensor):
        return entrant(partial(peer.flash_knn, tensor(X), tensor(Y), k))

    yield "covey", partial(entrant, partial(covey.nearest_neighbors, X, k, Y))
    from_host = partial(covey.nearest_neighbors, n_neighbors=k, Y=Y.get(), device="cuda")
    yield "covey from the host", partial(card.from_host, from_host, X)
    yield "flashlib", partial(_with_peer, card, "flashlib", flash)


def defaults(card):
    n, d, k = card.size((10_000_000, 64, 256), (40, 9, 2))
    X, settings = card.blobs(n, d, k), {"random_state": 0, **card.size({}, {"max_iter": 2})}

    def on_host(name):
        rows, start = X.get(), time.perf_counter()
        model = getattr(cluster, name)(k, **settings).fit(rows)
        return {"seconds": time.perf_counter() - start, **_summary(model)}

    def portable():
        model = covey.MiniBatchKMeans(k, compute_labels=False, **settings)
        with covey.config_context(backend="portable"):
            return {"seconds": card.time(partial(model.fit, X), 1)[0], **_summary(model)}

    for name in "KMeans", "MiniBatchKMeans":
        yield from _race(card, name, getattr(covey, name)(k, **settings), X, {})
    yield "MiniBatchKMeans with no last pass: portable path on CuPy", portable
    for name in "MiniBatchKMeans", "KMeans":
        yield f"{name}: scikit-learn", partial(on_host, name)


def _race(card, job, model, X, peers):
    """Time `model` on the card and from the host, then each peer's function of a torch tensor."""

    def ours():
        return {"seconds": card.time(partial(model.fit, X), 2)[0], **_summary(model)}

    def theirs(fit, peer, tensor):
        seconds, labels = card.time(partial(fit, peer, tensor(X)), 2)
        both = labels[:_COMPARED].cpu().numpy(), model.labels_[:_COMPARED].get()
        return {"seconds": seconds, "adjusted Rand with covey": adjusted_rand_score(*both)}

    uploading = clone(model).set_params(device="cuda")
    yield f"{job}: covey", ours
    yield f"{job}: covey from the host", partial(card.from_host, uploading.fit, X)
    for name, fit in peers.items():
        yield f"{job}: {name}", partial(_with_peer, card, name, partial(theirs, fit))


def _with_peer(card, name, run):
    if card.rehearsing or not find_spec(name):
        return {"missing": name}
    # CuPy and torch each keep the memory that they have freed.
    torch = import_module("torch")
    card.cupy.get_default_memory_pool().free_all_blocks()
    try:
        return run(import_module(name), torch.from_dlpack)
    finally:
        torch.cuda.empty_cache()


def _summary(model):
    names = "inertia_", "n_iter_", "n_steps_"
    return {name: float(getattr(model, name)) for name in names if hasattr(model, name)}
