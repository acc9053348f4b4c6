"""What the pictures hold, read back from their artists."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.cluster import hierarchy
from sklearn import decomposition, metrics

import covey
from covey.selection import select_k, suggest_eps
from tests.backends import host
from tests.reference import as_sets, blobs, dbscan

pytest.importorskip("matplotlib")
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from covey import plot

X = blobs(60, 2, k=3)


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.draw_without_rendering()


def texts(artists):
    return [artist.get_text() for artist in artists]


def drawn(ax, points):
    """For each of the points, the one line that draws it."""
    lines = [
        (line, xy) for line in ax.lines if line.get_marker() != "*" for xy in line.get_xydata()
    ]
    assert len(lines) == len(points)
    gaps, places = covey.nearest_neighbors(points, 1, [xy for _, xy in lines])
    assert gaps.max() < 1e-6
    return [lines[place][0] for place in places[:, 0]]


def by_color(colors):
    return np.unique([to_rgba(color) for color in colors], axis=0, return_inverse=True)[1]


def test_clusters_with_centers(backend, ax):
    model = covey.KMeans(3, random_state=0).fit(backend.array(X))
    assert plot.clusters(backend.array(X), model, ax=ax) is ax
    colors = by_color(line.get_color() for line in drawn(ax, X))
    assert as_sets(colors) == as_sets(host(model.labels_))
    np.testing.assert_array_equal(ax.lines[-1].get_xydata(), host(model.cluster_centers_))


def test_a_mixture_is_drawn_by_its_predictions(ax):
    model = covey.GaussianMixture(3, random_state=0).fit(X)
    plot.clusters(X, model, ax=ax)
    colors = by_color(line.get_color() for line in drawn(ax, X))
    assert as_sets(colors) == as_sets(model.predict(X))
    assert len(plot.silhouette(X, model, ax=ax.figure.add_subplot()).get_yticks()) == 3


def test_core_border_and_noise_are_told_apart(backend, ax):
    plot.clusters(backend.array(X), covey.DBSCAN(0.8).fit(backend.array(X)), ax=ax)
    labels, cores = dbscan(X, 0.8, 5)
    lines = drawn(ax, X)
    np.testing.assert_array_equal([line.get_marker() == "x" for line in lines], labels < 0)
    filled = [line.get_marker() == "o" and line.get_mfc() != "none" for line in lines]
    np.testing.assert_array_equal(np.flatnonzero(filled), cores)
    assert texts(ax.get_legend().get_texts()) == ["core", "border", "noise"]


def test_a_fit_that_is_all_noise(backend, ax):
    plot.clusters(X, covey.DBSCAN(1e-9).fit(backend.array(X)), ax=ax)
    assert {line.get_marker() for line in drawn(ax, X)} == {"x"}


def test_wide_rows_and_their_centers_share_a_projection(backend, ax):
    wide = blobs(50, 6) + 1e6
    plot.clusters(backend.array(wide), ["a", "b"] * 25, centers=wide[:2], ax=ax)
    expected = decomposition.PCA(2, svd_solver="full").fit_transform(wide)
    stars = ax.lines[-1].get_xydata()
    expected *= np.sign(stars[0] * expected[0])
    np.testing.assert_allclose(stars, expected[:2], atol=1e-6)
    assert as_sets(by_color(line.get_color() for line in drawn(ax, expected))) == as_sets(
        [0, 1] * 25
    )


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (4, 1), (4, 3)])
def test_rows_with_no_spread(ax, shape):
    plot.clusters(np.ones(shape), [0] * shape[0], ax=ax)
    assert ax.lines[0].get_xydata().shape == (shape[0], 2)
    assert np.isfinite(ax.lines[0].get_xydata()).all()


def test_columns_name_the_axes(ax):
    plot.clusters(pd.DataFrame(X, columns=["east", "north"]), np.zeros(60), ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_legend()) == ("east", "north", None)


def test_many_points_take_few_artists_and_none_is_dropped(ax):
    plot.clusters(blobs(50_000, 3), np.arange(50_000) // 7, ax=ax)
    assert sum(len(line.get_xdata()) for line in ax.lines) == 50_000
    assert len(ax.lines) < 200
    assert all(line.get_rasterized() for line in ax.lines)


def test_silhouette_bands(backend, ax):
    model = covey.DBSCAN(1.2, metric="minkowski", p=1).fit(backend.array(X))
    assert plot.silhouette(backend.array(X), model, ax=ax) is ax
    labels = host(model.labels_)
    values = metrics.silhouette_samples(X, labels, metric="manhattan")
    assert texts(ax.get_yticklabels()) == [str(label) for label in np.unique(labels)]
    assert ax.lines[0].get_xdata()[0] == pytest.approx(values.mean())
    for band, label in zip(ax.collections, np.unique(labels), strict=True):
        widths = np.unique(band.get_paths()[0].vertices[:, 0])
        np.testing.assert_allclose(widths, np.unique([0, *values[labels == label]]))


@pytest.mark.parametrize("method", ["ward", "single", "centroid"])
@pytest.mark.parametrize("max_leaves", [7, 60])
def test_dendrogram_matches_scipy(backend, ax, method, max_leaves):
    tree = hierarchy.linkage(X, method)
    assert plot.dendrogram(backend.array(tree), max_leaves=max_leaves, ax=ax) is ax
    expected = hierarchy.dendrogram(tree, max_leaves, "lastp", no_plot=True)
    assert texts(ax.get_xticklabels()) == expected["ivl"]
    corners = {tuple(line[1]) for line in ax.collections[0].get_segments()}
    links = zip(expected["icoord"], expected["dcoord"], strict=True)
    assert corners == {((x[i] - 5) / 10, y[i]) for x, y in links for i in (1, 2)}


def test_a_models_dendrogram_is_colored_by_its_clusters(ax):
    tree = hierarchy.linkage(X, "average")
    model = SimpleNamespace(fit=None, linkage_matrix_=tree, n_clusters_=4)
    plot.dendrogram(model, max_leaves=60, ax=ax)
    lines, colors = ax.collections[0].get_segments(), ax.collections[0].get_colors()
    feet = {int(line[0, 0]): c for line, c in zip(lines, colors, strict=True) if line[0, 1] == 0}
    places = np.argsort(hierarchy.leaves_list(tree))
    expected = hierarchy.cut_tree(tree, 4)[:, 0]
    assert as_sets(by_color(feet[place] for place in places)) == as_sets(expected)


def test_a_deep_chain_and_a_forest(ax):
    n = 5000
    chain = np.c_[
        np.r_[0, n + np.arange(n - 2)], np.arange(1, n), np.ones(n - 1), 2 + np.arange(n - 1)
    ]
    plot.dendrogram(chain, n_clusters=2, max_leaves=n, ax=ax)
    assert len(ax.collections[0].get_segments()) == 2 * (n - 1)
    ax.clear()
    merges = np.array([[0, 2, 1.0, 2], [1, 3, 2.0, 2]])
    plot.dendrogram(SimpleNamespace(fit=None, linkage_matrix_=merges, n_leaves_=4), ax=ax)
    assert texts(ax.get_xticklabels()) == ["0", "2", "1", "3"]


def test_k_curves(ax):
    found = select_k(X, range(1, 7), random_state=0)
    assert plot.k_curves(found, ax=ax) is ax
    curve = next(line for line in ax.lines if line.get_label().startswith("silhouette"))
    ks, heights = curve.get_xydata().T
    assert (tuple(ks), ks[np.nanargmax(heights)]) == (found.ks, found.k)
    rings = [line.get_xdata()[0] for line in ax.lines if line.get_marker() == "o"]
    assert sorted(rings) == sorted(found.choices.values())


def test_k_curves_with_infinite_scores(ax):
    found = select_k([[0], [0], [1], [1], [5], [5]], [2, 3], random_state=0)
    plot.k_curves(found, ax=ax)
    curve = next(line for line in ax.lines if line.get_label().startswith("Calinski"))
    np.testing.assert_array_equal(curve.get_ydata(), [0, 1])


def test_eps_curve(backend, ax):
    found = suggest_eps(backend.array(np.r_[X, X[[0] * 5]]))
    assert plot.eps_curve(found, ax=ax) is ax
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), host(found.distances))
    np.testing.assert_array_equal(ax.lines[-1].get_xydata(), [[found.knee, found.eps]])


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.clusters(X, [0, 1]), "60 rows, but there are 2 labels"),
        (lambda: plot.clusters(X, covey.KMeans()), "Is it fitted"),
        (lambda: plot.clusters(X, [0] * 60, centers=[[1]]), "centers must have shape"),
        (lambda: plot.clusters(X, [0] * 60, core_indices=[60]), "from 0 to 59"),
        (lambda: plot.dendrogram(covey.KMeans()), "no linkage_matrix_"),
        (lambda: plot.dendrogram(X), "4 columns"),
        (lambda: plot.dendrogram([[0, 2, 1, 2]]), "clusters that exist"),
        (lambda: plot.dendrogram([[0, 1, 1, 2]], n_clusters=3), "2 leaves"),
        (lambda: plot.dendrogram([[0, 1, 1, 2]], names=["a"]), "1 names"),
        (lambda: plot.k_curves(X), "select_k"),
        (lambda: plot.eps_curve(X), "suggest_eps"),
    ],
)
def test_refusals(draw, message):
    with pytest.raises((ValueError, TypeError), match=message):
        draw()


def test_only_plot_needs_matplotlib():
    script = "import sys; sys.modules['matplotlib'] = None\n"
    script += "import covey; print('ok'); import covey.plot"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout == "ok\n"
    assert "'plot' extra" in run.stderr
