"""The gallery's scripts run at a small size, and each is on its page with its picture."""

import runpy
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from PIL import Image

import covey
from tests.contract.cases import ESTIMATORS

DOCS = Path(__file__).parents[1] / "docs"
SCRIPTS = sorted((DOCS / "examples").glob("*.py"))
SMALL = {"grid": {"n": 60, "repeats": 1}, "starts": {"seeds": 2}}
matplotlib.use("agg")


def example(name):
    return runpy.run_path(str(DOCS / "examples" / f"{name}.py"))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", [script.stem for script in SCRIPTS])
def test_an_example_draws(name):
    with covey.config_context(backend="kernels"):
        figure = example(name)["draw"](**{"n": 400} | SMALL.get(name, {}))
    pyplot.close(figure)
    assert figure.axes and all(ax.has_data() for ax in figure.axes)
    page = (DOCS / "gallery.md").read_text(encoding="utf-8")
    assert f"(examples/{name}.py)" in page and f"(examples/{name}.png)" in page
    assert (DOCS / "examples" / f"{name}.png").is_file()


def test_the_grid_has_every_method():
    assert {type(model) for model in example("grid")["methods"](3, 0.1, 100)} == set(ESTIMATORS)


def test_the_photograph_can_be_the_users_own(tmp_path):
    Image.fromarray(np.arange(256, dtype=np.uint8).reshape(8, 32)).save(tmp_path / "gray.png")
    figure = example("photograph")["draw"](tmp_path / "gray.png")
    pyplot.close(figure)
    shown = [ax.images[0].get_array() for ax in figure.axes]
    assert [len(np.unique(image)) for image in shown] == [256, 4, 16, 64]
    assert shown[1].shape == (8, 32, 3)
