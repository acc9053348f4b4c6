"""A stand-in for CuPy that keeps its arrays on the host, and counts synchronisations.

It is strict where CuPy is: its arrays do not mix with NumPy's, and are no indices or shapes.
"""

import operator
from collections import Counter
from types import ModuleType, SimpleNamespace

import numpy as np

counts = Counter()
# Whether fresh memory holds values that no right answer can be made from.
POISON = True

# NumPy has these, and CuPy 14 does not.
_MISSING = {"test", "concat", "vecdot", "unstack"}
# The size of their result is only known on the device.
_WAITING = {"nonzero", "flatnonzero", "unique", "bincount", "argwhere"}
_ON_HOST = {"issubdtype", "result_type", "can_cast", "broadcast_shapes"}


class Device:
    compute_capability = "90"
    mem_info = (2**36, 2**36)

    def __init__(self, device=None):
        self.id = int(getattr(device, "id", device or 0))

    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def synchronize(self):
        counts["synchronisations"] += 1


class ndarray:
    __array_ufunc__ = None
    __hash__ = None
    device = Device()

    def __init__(self, host):
        self.host = host

    def __getattr__(self, name):
        if name in ("shape", "dtype", "ndim", "size", "nbytes", "itemsize", "flags", "strides"):
            return getattr(self.host, name)
        if name in ("astype", "copy", "view", "reshape", "min", "max", "sum", "any", "all"):
            return _on_device(getattr(self.host, name), keeps_order=True)
        raise AttributeError(name)

    @property
    def T(self):
        return ndarray(self.host.T)

    @property
    def data(self):
        return SimpleNamespace(ptr=self.host.ctypes.data)

    def get(self):
        counts["synchronisations"] += 1
        counts["bytes to host"] += self.host.nbytes
        return self.host.copy()

    def __array__(self, *arguments, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __len__(self):
        return len(self.host)

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __getitem__(self, index):
        return _wrap(self.host[_index(index)])

    def __setitem__(self, index, values):
        counts["array operations"] += 1
        self.host[_index(index)] = _unwrap(values)


def _index(index):
    index = _unwrap(index)
    parts = index if isinstance(index, tuple) else (index,)
    counts["synchronisations"] += any(getattr(part, "dtype", None) == np.bool_ for part in parts)
    return index


def _unwrap(value):
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type numpy.ndarray")
    if isinstance(value, list | tuple):
        return type(value)(map(_unwrap, value))
    return value.host if isinstance(value, ndarray) else value


def _wrap(value, order="K"):
    if isinstance(value, list | tuple):
        return tuple(map(_wrap, value))
    is_array = isinstance(value, np.ndarray | np.generic)
    return ndarray(np.asarray(value, order=order)) if is_array else value


def _on_device(function, keeps_order=False):
    def call(*arguments, **options):
        counts["array operations"] += 1
        counts["synchronisations"] += function.__name__ in _WAITING
        options = {name: _unwrap(value) for name, value in options.items()}
        with np.errstate(all="ignore"):
            return _wrap(function(*_unwrap(arguments), **options), "K" if keeps_order else "C")

    call.__name__ = function.__name__
    return call


for _name in "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split():  # noqa: SIM905
    for _form in (f"__{_name}__", f"__r{_name}__", f"__i{_name}__"):
        setattr(ndarray, _form, _on_device(getattr(np.ndarray, _form), _form[2] == "i"))
for _name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert"):
    setattr(ndarray, f"__{_name}__", _on_device(getattr(operator, _name)))


def _array(values, dtype=None, copy=True):
    values = values.host if isinstance(values, ndarray) else np.array(values)
    return ndarray(np.array(values, dtype=dtype, copy=copy))


def _asarray(values, dtype=None):
    return _array(values, dtype, copy=None)


def _empty(shape, dtype=float):
    dtype = np.dtype(dtype)
    junk = np.nan if dtype.kind == "f" else np.iinfo(dtype).max if dtype.kind == "i" else 1
    return ndarray(np.full(shape, junk if POISON else 0, dtype=dtype))


def build():
    """The module."""
    cupy = ModuleType("cupy")
    for name in set(np.__all__) - _MISSING:
        value = getattr(np, name)
        plain = not callable(value) or isinstance(value, type) or name in _ON_HOST
        if not isinstance(value, ModuleType):
            setattr(cupy, name, value if plain else _on_device(value))
    for name in ("linalg", "fft"):
        inner, source = ModuleType(f"cupy.{name}"), getattr(np, name)
        vars(inner).update({n: _on_device(getattr(source, n)) for n in source.__all__})
        inner.__all__ = list(source.__all__)
        setattr(cupy, name, inner)
    cupy.ndarray, cupy.array, cupy.asarray, cupy.empty = ndarray, _array, _asarray, _empty
    cupy.broadcast_to = _on_device(np.broadcast_to, keeps_order=True)
    cupy.get_default_memory_pool = lambda: SimpleNamespace(free_bytes=lambda: 0)
    cupy.cuda = ModuleType("cupy.cuda")
    cupy.cuda.device = ModuleType("cupy.cuda.device")
    cupy.cuda.Device = cupy.cuda.device.Device = Device
    cupy.cuda.runtime = SimpleNamespace(
        getDeviceCount=lambda: 1, getDeviceProperties=lambda number: {"name": b"interpreter"}
    )
    return cupy
