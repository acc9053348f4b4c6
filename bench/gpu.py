"""Checks and times the CUDA path on a GPU, from a checkout, with no network and no install.

Each stage runs in its own process for under five minutes, and a failure stops nothing else.
The results go to bench/results/gpu.json, beside those of earlier runs of the same commit and card.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "bench" / "results" / "gpu.json"
SECONDS = 290
# Most telling first. Each is a function of a module in `gpu_stages`.
STAGES = {
    "smoke": "checks",
    "self_checks": "checks",
    "agreement": "checks",
    "estimators": "checks",
    "suite": "checks",
    "ceilings": "passes",
    "sweep": "passes",
    "lloyd": "races",
    "dbscan": "races",
    "neighbors": "races",
    "defaults": "races",
    "mixtures": "methods",
    "silhouette": "methods",
    "ward": "methods",
    "hdbscan": "methods",
    "spectral": "methods",
    "streaming": "checks",
    "large": "checks",
    "sanitizer": "checks",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", help=f"any of: {', '.join(STAGES)}; by default all")
    parser.add_argument(
        "--rehearse",
        action="store_true",
        help="use Triton's interpreter at toy sizes, with no GPU, and write no results",
    )
    options = parser.parse_args()
    if unknown := set(options.stages) - set(STAGES):
        parser.error(f"there is no stage {min(unknown)!r}")
    passed = True
    with tempfile.TemporaryDirectory() as folder:
        environment = _environment(Path(folder))
        for stage in options.stages or STAGES:
            setup, result = _run(stage, Path(folder), environment, options.rehearse)
            passed &= result["passed"]
            print(f"{stage}: {'passed' if result['passed'] else 'FAILED'}", flush=True)
            if setup and not options.rehearse:
                save(RESULTS, setup, stage, result)
    return 0 if passed else 1


def save(path, setup, stage, result):
    record = json.loads(path.read_text()) if path.exists() else {}
    stages = record["stages"] if record.get("setup") == setup else {}
    path.parent.mkdir(exist_ok=True)
    text = json.dumps({"setup": setup, "stages": {**stages, stage: result}}, indent=1)
    path.write_text(text + "\n")


def _environment(folder):
    paths = [ROOT / "src", ROOT, folder, os.environ.get("PYTHONPATH", "")]
    if not find_spec("array_api_compat"):
        # GPU images often lack it, but scikit-learn carries a copy.
        copy = Path(find_spec("sklearn").origin).parent / "externals" / "array_api_compat"
        (folder / copy.name).symlink_to(copy)
    return {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, paths)), "PYTHONUNBUFFERED": "1"}


def _run(stage, folder, environment, rehearse):
    """The machine's description, if the stage found a GPU, and all that the stage reported."""
    log, start = folder / f"{stage}.jsonl", time.monotonic()
    log.write_text("")
    command = [sys.executable, "-m", "bench.gpu_stages", STAGES[stage], stage, log, str(rehearse)]
    process = psutil.Popen(command, env=environment, cwd=ROOT)
    try:
        status = process.wait(SECONDS)
    except psutil.TimeoutExpired:
        for running in [*process.children(recursive=True), process]:
            running.kill()
        status = "out of time"
    setup, *steps = [json.loads(line) for line in log.read_text().splitlines()] or [None]
    passed = status == 0 and not any("error" in step for step in steps)
    seconds = round(time.monotonic() - start, 1)
    return setup, {"passed": passed, "status": status, "seconds": seconds, "steps": steps}


if __name__ == "__main__":
    sys.exit(main())
