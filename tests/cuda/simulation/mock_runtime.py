"""The mock CuPy's two devices, with their memory, streams and events."""

import re
import threading
import weakref
from collections import Counter
from contextlib import contextmanager
from contextvars import ContextVar
from types import SimpleNamespace

import numpy as np

counts = Counter()
# Copies from pinned memory and launches, in the order that they were issued.
timeline = []
# The machine, which a test may patch.
machine = SimpleNamespace(capability=90, driver_version=13000, has_nvrtc=True)
# The most that a block may have, in KiB.
SHARED_MEMORY = {75: 64, 80: 163, 86: 99, 89: 99, 90: 227, 100: 227, 120: 99}


class _Thread(threading.local):
    """Each thread has its own current device, and starts on the first."""

    def __init__(self):
        self.devices = [0]


_thread = _Thread()


class OutOfMemoryError(MemoryError):
    pass


class Pool:
    """Counts the bytes of the live arrays. Like CuPy's pool, it can be given a limit."""

    TOTAL = 2**36

    def __init__(self):
        self.used = self.peak = self._limit = 0
        self._devices = {}

    def device_of(self, host):
        """The device of the allocation under `host`, which is the current one if it is new."""
        owner = host if host.base is None else host.base
        if id(owner) not in self._devices:
            if self.used + owner.nbytes > (self._limit or self.TOTAL):
                raise OutOfMemoryError(f"Out of memory allocating {owner.nbytes:,} bytes")
            self._devices[id(owner)] = Device()
            self.used += owner.nbytes
            self.peak = max(self.peak, self.used)
            weakref.finalize(owner, self._free, id(owner), owner.nbytes)
        return self._devices[id(owner)]

    def _free(self, key, size):
        del self._devices[key]
        self.used -= size

    def set_limit(self, size):
        self._limit = size

    def get_limit(self):
        return self._limit

    def used_bytes(self):
        return self.used

    def free_bytes(self):
        return 0

    def free_all_blocks(self):
        """It keeps none."""


pool = Pool()


class Device:
    def __init__(self, device=None):
        self.id = _thread.devices[-1] if device is None else int(getattr(device, "id", device))

    @property
    def compute_capability(self):
        return str(machine.capability)

    @property
    def mem_info(self):
        return pool.TOTAL - pool.used, pool.TOTAL

    def __enter__(self):
        _thread.devices.append(self.id)
        return self

    def __exit__(self, *error):
        _thread.devices.pop()

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def synchronize(self):
        counts["synchronizations"] += 1


def check_current(array):
    if array.device.id != _thread.devices[-1]:
        raise ValueError("The device where the array resides is different from the current device.")


def nvrtc_version():
    if not machine.has_nvrtc:
        raise RuntimeError('Failure finding "libnvrtc.so.13 or libnvrtc.so.12": No such file')
    return 13, 0


class Module:
    """Refuses the cubins that a driver would. Its functions record their launches."""

    def load(self, cubin):
        assert cubin.startswith(b"\x7fELF")
        release = re.search(rb"release (\d+)\.", cubin)
        if release and int(release[1]) > machine.driver_version // 1000:
            raise RuntimeError("CUDA_ERROR_INVALID_IMAGE: device kernel image is invalid")
        self._cubin = cubin

    def get_function(self, name):
        assert name.encode() in self._cubin
        return Function(name)


class Function:
    def __init__(self, name):
        self.name, self.ptr, self.shared_limit = name, self, 48 * 1024

    def __call__(self, grid, block, arguments, shared):
        if shared > self.shared_limit:
            raise RuntimeError("CUDA_ERROR_INVALID_VALUE: invalid argument")
        timeline.append(
            SimpleNamespace(
                name=self.name, grid=grid, block=block, arguments=arguments, shared=shared
            )
        )


def set_function_attribute(function, attribute, value):
    if attribute != 8 or value > SHARED_MEMORY[machine.capability] * 1024:
        raise RuntimeError("CUDA_ERROR_INVALID_VALUE: invalid argument")
    function.shared_limit = value


class Pinned(np.ndarray):
    """Host memory that a stream can copy from."""


class Stream:
    """Its copies happen as late as they may, which is when someone waits for them."""

    def __init__(self, non_blocking=False):
        self._queue, self._done = [], 0

    def copy(self, target, source):
        if not isinstance(source, Pinned):
            raise ValueError("A copy from memory that is not pinned overlaps nothing.")
        timeline.append("copy")
        self._queue.append((weakref.ref(target), weakref.ref(source)))

    def record(self):
        place = len(self._queue)
        return SimpleNamespace(synchronize=lambda: self._run_to(place))

    def wait_event(self, event):
        event.synchronize()

    def synchronize(self):
        self._run_to(len(self._queue))

    def _run_to(self, place):
        for target, source in self._queue[self._done : place]:
            if target() is None or source() is None:
                raise ReferenceError("A buffer was freed under a copy.")
            target()[...] = source()
        self._done = max(self._done, place)


class MemoryPointer:
    def __init__(self, size):
        self.size, self.zeros = size, 0

    def memset_async(self, value, size):
        self.zeros = 0 if value else size


_allocator = ContextVar("allocator", default=MemoryPointer)
get_allocator = _allocator.get


@contextmanager
def using_allocator(allocator):
    token = _allocator.set(allocator)
    try:
        yield
    finally:
        _allocator.reset(token)


def is_zeroed():
    """Whether this thread's allocator clears all the memory that it gives out."""
    return get_allocator()(64).zeros == 64
