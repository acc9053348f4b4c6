"""Prints the table of ratios after the races."""

from collections import defaultdict
from statistics import geometric_mean

import pytest

from covey.ops.arrays import gpu_name

_finished = []


def pytest_addoption(parser):
    parser.addoption("--portable", action="store_true", help="also time covey's portable path")


def pytest_collection_modifyitems(config, items):
    unwanted = [] if config.getoption("--portable", False) else ["covey-portable]"]
    unwanted += [] if gpu_name() else ["covey-cuda]"]
    items[:] = [item for item in items if not item.name.endswith(tuple(unwanted))]


@pytest.fixture(autouse=True)
def _record(benchmark):
    yield
    if "entrant" in benchmark.extra_info:
        _finished.append({**benchmark.extra_info, "seconds": benchmark.stats.stats.min})


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter):
    write = terminalreporter.write_line
    races, ratios = defaultdict(dict), defaultdict(list)
    for entry in _finished:
        races[entry["job"], entry["input"]][entry["entrant"]] = entry
    write("| job | input | entrant | seconds | time over covey's | peak MB | quality |")
    write("|---|---|---|--:|--:|--:|---|")
    for (job, name), entries in races.items():
        own = entries.get("covey", {}).get("seconds")
        for entrant, entry in entries.items():
            labels = f"{job} | {name}" if entrant == next(iter(entries)) else " | "
            ratio = f"{entry['seconds'] / own:.1f}" if own and entrant != "covey" else ""
            memory = "" if entry["megabytes"] is None else f"{entry['megabytes']:,.0f}"
            cells = labels, entrant, f"{entry['seconds']:.3g}", ratio, memory, entry["quality"]
            write(f"| {' | '.join(cells)} |")
        peers = [entry["seconds"] for who, entry in entries.items() if not who.startswith("covey")]
        if own and peers:
            ratios[job].append(min(peers) / own)
    write("\n| job | inputs | fastest peer's time over covey's: geometric mean | least |")
    write("|---|--:|--:|--:|")
    for job, found in ratios.items():
        write(f"| {job} | {len(found)} | {geometric_mean(found):.1f} | {min(found):.1f} |")
