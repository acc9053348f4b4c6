"""Measuring what a call allocates."""

import tracemalloc


def with_peak(function, *args):
    """The result of a call, and its peak of allocated bytes.

    The call is made twice, so that compiling and loading its kernels is not counted.
    """
    function(*args)
    tracemalloc.start()
    try:
        return function(*args), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
