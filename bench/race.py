"""A race: one job on one input, run by covey and by its peers."""

import time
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


def least_time(run: Callable[[], Any]) -> float:
    """The least of up to nine runs within about 0.3 s, and of two at least: one may compile."""
    times = []
    while len(times) < 2 or (len(times) < 9 and sum(times) < 0.3):
        began = time.perf_counter()
        run()
        times.append(time.perf_counter() - began)
    return min(times)


def peer(module: str) -> Any:
    """A peer's module. Its entry is skipped if it is not installed."""
    return pytest.importorskip(module)
