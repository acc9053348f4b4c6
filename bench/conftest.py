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


def compared(own, peer):
    """The cells that set one of covey's entries beside a peer's, if there is one."""

    def cells(entry):
        memory = "" if entry["megabytes"] is None else f"{entry['megabytes']:,.0f}"
        return f"{entry['seconds']:.3g}", memory, entry["quality"]

    mine, theirs = cells(own), cells(peer) if peer else ("", "", "")
    name, ratio = (peer["entrant"], f"{peer['seconds'] / own['seconds']:.1f}") if peer else ("", "")
    quality = "the same" if theirs[2] and theirs[2] == mine[2] else theirs[2]
    return " | ".join([mine[0], name, theirs[0], ratio, mine[1], theirs[1], mine[2], quality])


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter):
    write = terminalreporter.write_line
    races, ratios = defaultdict(dict), defaultdict(list)
    for entry in _finished:
        races[entry["job"], entry["input"]][entry["entrant"]] = entry
    write(
        "| job | input | s | fastest peer | its s | ratio | MB | its MB | quality | its quality |"
    )
    write("|---|---|--:|---|--:|--:|--:|--:|---|---|")
    for (job, name), entries in races.items():
        peers = [entry for who, entry in entries.items() if not who.startswith("covey")]
        peer = min(peers, key=lambda entry: entry["seconds"], default=None)
        for who in (who for who in entries if who.startswith("covey")):
            title = job + who.removeprefix("covey").replace("-", ", ")
            write(f"| {title} | {name} | {compared(entries[who], peer)} |")
        if peer and "covey" in entries:
            ratios[job].append(peer["seconds"] / entries["covey"]["seconds"])
    write("\n| job | inputs | fastest peer's time over covey's: geometric mean | least |")
    write("|---|--:|--:|--:|")
    for job, found in ratios.items():
        write(f"| {job} | {len(found)} | {geometric_mean(found):.1f} | {min(found):.1f} |")
