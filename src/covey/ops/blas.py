"""Keeps the host's BLAS to one thread, since its sums round differently on each number of them."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped, unused-ignore]


class _Hold:
    """The limit is the whole process's, so only the last of several fits may lift it."""

    def __init__(self) -> None:
        self.lock, self.users, self.limit = threading.Lock(), 0, ExitStack()


_hold = _Hold()
_libraries = cache(ThreadpoolController)


def _after_fork() -> None:
    global _hold
    _hold.limit.close()
    _hold = _Hold()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    hold = _hold
    with hold.lock:
        if not hold.users:
            hold.limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
        hold.users += 1
    try:
        yield
    finally:
        with hold.lock:
            hold.users -= 1
            if not hold.users:
                hold.limit.close()
