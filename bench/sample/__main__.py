"""``python -m bench.sample``: covey against its fastest peer on seeded random inputs.

Nothing is tuned on these, so a fresh ``--seed`` looks for slow corners.
"""

import argparse
import math
import sys
import tempfile
import time
import warnings
import zlib
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

import covey
from bench.race import least_time
from bench.sample.cases import draw_case
from bench.sample.jobs import JOBS

LARGE = 10_000


class Result(NamedTuple):
    ratio: float  # the fastest peer's time over covey's
    behind: float  # seconds, against the job's first peer
    is_large: bool
    words: str


def seconds_of(entrant, case, backend="kernels"):
    with covey.config_context(backend=backend):
        run = entrant(case)
        seconds = math.inf if run is None else least_time(run)
    time.sleep(0.1)  # its threads may still be spinning
    return seconds


def race(job, case):
    own = seconds_of(job.covey, case)
    peers = {name: seconds_of(entrant, case) for name, entrant in job.peers.items()}
    peers = peers or {"portable": seconds_of(job.covey, case, "portable")}
    fastest = min(peers, key=peers.get)
    words = f"{case.words}: {own * 1e3:.3g} ms, {fastest} {peers[fastest] * 1e3:.3g}"
    return Result(
        peers[fastest] / own, own - next(iter(peers.values())), len(case.X) >= LARGE, words
    )


def summary(name, results):
    large = [result for result in results if result.is_large]
    behind = max([0] + [result.behind for result in results if not result.is_large])
    mean = geometric_mean(result.ratio for result in results)
    worst = min(large or results)
    least = f"{worst.ratio:.1f}" if large else ""
    return f"| {name} | {mean:.1f} | {len(large)} | {least} | {behind * 1e3:.1f} | {worst.words} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--shapes", type=int, default=20, help="for each job")
    parser.add_argument("--seconds", type=float, default=3, help="a peer's rough most on one shape")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| job | mean | large inputs | their least | small ones: most ms behind | worst |")
    print("|---|--:|--:|--:|--:|---|")
    for name in options.jobs:
        job, results, most = JOBS[name], [], options.seconds * 1e9
        for shape in range(options.shapes):
            random = np.random.default_rng([options.seed, zlib.crc32(name.encode()), shape])
            # Few draws would be large if the peer's time is quadratic, so every other one must be.
            fewest = LARGE if shape % 2 and job.work(LARGE * 1.1, 4, 4) < most else 0
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                case = draw_case(random, job.work, most, fewest, folder)
                results.append(race(job, case))
            print(f"{results[-1].ratio:5.1f} {name} {shape}: {results[-1].words}", file=sys.stderr)
        print(summary(name, results), flush=True)


if __name__ == "__main__":
    main()
