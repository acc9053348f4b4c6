"""Prints the tables of docs/selection.md: `select_k` and `suggest_eps` on the labeled sets.

Run it as ``python -m bench.selection_report``, with COVEY_DATA set.
"""

import os
import sys
from pathlib import Path

import numpy as np

import covey
from covey.metrics import adjusted_rand_score
from covey.selection import select_k, suggest_eps
from covey.selection.cluster_count import RULES

MIN_SAMPLES, SAMPLE_SIZE = (5, 10), 10_000


def labelled_sets():
    paths = sorted(Path(os.environ.get("COVEY_DATA", ""), "labelled").glob("*.npz"))
    if not paths:
        sys.exit("COVEY_DATA does not name a folder with labelled/*.npz")
    return {path.stem: (np.load(path)["X"], np.load(path)["y"]) for path in paths}


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_head(*names):
    print_row("set", *names)
    print("|---|" + "--:|" * len(names))


def report_k(sets):
    print_head("classes", "ks", *RULES)
    hits = dict.fromkeys(RULES, 0)
    for name, (X, y) in sets.items():
        k = y.max() + 1
        ks = range(2, 2 * k + 7) if k <= 50 else range(10, 2 * k + 1, 10)
        choices = select_k(X, ks, sample_size=SAMPLE_SIZE, random_state=0).choices
        hits = {rule: hits[rule] + (choices[rule] == k) for rule in RULES}
        cells = (f"**{k}**" if choices[rule] == k else choices[rule] for rule in RULES)
        print_row(name, k, f"{ks[0]} to {ks[-1]}" + f" by {ks.step}" * (ks.step > 1), *cells)
    print_row(f"right, of {len(sets)}", "", "", *hits.values())


def agreements(X, y, min_samples):
    """The adjusted Rand index at the suggested eps, and the best that the labels can pick."""
    found = suggest_eps(X, min_samples)
    grid = np.geomspace(found.distances[len(X) // 10], 2 * found.distances[-1], 30)
    fits = (covey.DBSCAN(eps, min_samples=min_samples).fit(X) for eps in [found.eps, *grid])
    scores = [adjusted_rand_score(y, model.labels_) for model in fits]
    return scores[0], max(scores)


def report_eps(sets):
    print_head(*(f"{which}, {m}" for m in MIN_SAMPLES for which in ("suggested", "best")))
    table = []
    for name, (X, y) in sets.items():
        table.append([score for m in MIN_SAMPLES for score in agreements(X, y, m)])
        print_row(name, *(f"{score:.2f}" for score in table[-1]))
    print_row("mean", *(f"{score:.2f}" for score in np.mean(table, axis=0)))


if __name__ == "__main__":
    report_k(labelled_sets())
    print()
    report_eps(labelled_sets())
