"""Telling the user why a first call is slow."""

import sys

_ADVICE = {"CPU": " `python -m covey compile` builds the common ones ahead.", "GPU": ""}
# Shown or silenced in this process.
announced: set[str] = set()


def announce_compiling(device: str) -> None:
    if device not in announced:
        announced.add(device)
        message = f"covey: compiling {device} kernels, which takes seconds. They are kept on disk."
        print(message + _ADVICE[device], file=sys.stderr)
