"""Runs one stage. Each step is logged at once, so that a crash loses only the steps after it."""

import json
import sys
import traceback
import warnings
from contextlib import nullcontext
from importlib import import_module

from bench.gpu_stages.card import Card
from covey.ops.arrays import gpu_name
from covey.ops.cuda import KernelWarning


def main(module, stage, log, rehearse):
    warnings.simplefilter("error", KernelWarning)
    rehearsing = rehearse == "True"
    if rehearsing:
        device = import_module("tests.cuda.simulation.simulator").simulated_gpu(rehearsing=True)
    elif gpu_name():
        device = nullcontext(import_module("cupy"))
    else:
        sys.exit("There is no GPU that CuPy can use. --rehearse needs none.")
    with device as cupy, open(log, "a") as file:
        card = Card(cupy, rehearsing)
        print(json.dumps(card.describe()), file=file, flush=True)
        for name, step in getattr(import_module(f"bench.gpu_stages.{module}"), stage)(card):
            try:
                result = step() or {}
            except Exception as error:
                traceback.print_exc()
                result = {"error": repr(error)[:2000]}
            print(json.dumps({"step": name, **result}), file=file, flush=True)
            print(f"  {name}: {result or 'ok'}")


if __name__ == "__main__":
    main(*sys.argv[1:])
