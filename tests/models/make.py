"""Writes a tiny model file for each estimator that has none in the present format.

Run it as ``python -m tests.models.make``. Every later release must open these files, so it never
replaces one. Beside each is JSON of what the model held and answered before it was saved.
"""

import json
from pathlib import Path

import numpy as np

import covey
from covey.storage.files import VERSION
from tests.contract.cases import ESTIMATORS, METHODS, fit, fitted, make, rows

FOLDER = Path(__file__).parent


def record(model, X):
    """A model's parameters and attributes, and its answers for the rows `X`, as JSON's types."""
    return {
        "parameters": model.get_params(),
        "attributes": {name: np.asarray(value).tolist() for name, value in fitted(model).items()},
        "rows": X,
        "results": {m: getattr(model, m)(X).tolist() for m in METHODS if hasattr(model, m)},
    }


if __name__ == "__main__":
    for kind in ESTIMATORS:
        path = FOLDER / f"v{VERSION}" / f"{kind.__name__}.covey"
        if not path.exists():
            small = {"branching_factor": 4} if kind.__name__ == "Birch" else {}
            small |= {"n_neighbors": 5} if kind is covey.SpectralClustering else {}
            model = fit(make(kind, **small), rows(18)[0])
            path.parent.mkdir(exist_ok=True)
            content = record(model, rows(4, spread=1.5, seed=1)[0].tolist())
            path.with_suffix(".json").write_text(json.dumps(content) + "\n")
            covey.save(model, path)
