"""A race: one job on one input, run by covey and by its peers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pytest

from bench.inputs import Loader

Entrant = Callable[[np.ndarray], Any]


@dataclass(frozen=True)
class Race:
    job: str
    input: str
    load: Loader
    covey: Entrant
    peers: dict[str, Entrant] = field(default_factory=dict)
    # Words for how good an answer is, from the input and an entrant's result.
    quality: Callable[[np.ndarray, Any], str] = lambda X, result: ""


def peer(module: str) -> Any:
    """A peer's module. Its entry is skipped if it is not installed."""
    return pytest.importorskip(module)
