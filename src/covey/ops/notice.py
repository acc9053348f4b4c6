"""Telling the user why a first call is slow."""

import sys
from functools import cache

_ADVICE = {"CPU": " `python -m covey compile` builds the common ones ahead.", "GPU": ""}


@cache
def announce_compiling(device: str) -> None:
    """Say it once in a process."""
    message = f"covey: compiling {device} kernels, which takes seconds. They are kept on disk."
    print(message + _ADVICE[device], file=sys.stderr)
