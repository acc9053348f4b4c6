"""The other methods on a million rows, against covey on the host's cores."""

import time
from functools import partial

from sklearn.metrics import adjusted_rand_score

import covey
from covey.density.hdbscan.estimator import HDBSCAN
from covey.hierarchy.linkage.estimator import AgglomerativeClustering


def mixtures(card):
    model = covey.GaussianMixture(
        card.size(32, 2), max_iter=card.size(20, 1), tol=0, random_state=0
    )
    return _against_host(card, model, 16)


def silhouette(card):
    def score(X, device=None):
        return covey.metrics.silhouette_score(
            X, 2 * (X[:, 0] > 0) + (X[:, 1] > X[0, 1]), device=device
        )

    return _race(card, score, 16, lambda ours, theirs: {"difference": abs(ours - theirs)})


def ward(card):
    return _against_host(card, AgglomerativeClustering(card.size(32, 2)), 3)


def hdbscan(card):
    return _against_host(card, HDBSCAN(card.size(100, 3), min_samples=card.size(10, 2)), 3)


def spectral(card):
    toy = card.size({}, {"n_init": 1, "eigen_tol": 0.1})
    return _against_host(card, covey.SpectralClustering(card.size(8, 2), random_state=0, **toy), 3)


def _against_host(card, model, d):
    def fit(X, device=None):
        return model.set_params(device=device).fit_predict(X)

    def compare(ours, theirs):
        return {"adjusted Rand with the card": adjusted_rand_score(ours.get(), theirs)}

    return _race(card, fit, d, compare)


def _race(card, run, d, compare):
    X, first = card.blobs(card.size(1_000_000, 24), d, card.size(32, 2)), {}

    def on_card():
        run(X[: card.size(20_000, 12)])  # compiles
        first["seconds"], first["result"] = card.time(partial(run, X), 0)
        return {"seconds": first["seconds"]}

    def on_host():
        rows = X.get()
        with covey.config_context(backend=card.size("kernels", "portable")):
            run(rows[:20_000])
            start = time.perf_counter()
            result = run(rows)
        seconds = time.perf_counter() - start
        ratio = seconds / first["seconds"]
        return {"seconds": seconds, "times the card's": ratio, **compare(first["result"], result)}

    yield "on the card", on_card
    yield "on the card, from the host", partial(card.from_host, partial(run, device="cuda"), X)
    yield "on the host's cores", on_host
