"""A stand-in for CuPy that keeps its arrays on the host, and counts synchronizations.

It is strict where CuPy is: its arrays mix neither with NumPy's nor with another device's, and
are no indices or shapes. Its linear algebra raises nothing, and its operations need NVRTC.
"""

import operator
from contextlib import suppress
from types import ModuleType, SimpleNamespace

import numpy as np
from scipy.linalg import lapack

from tests.cuda.simulation import mock_runtime
from tests.cuda.simulation.mock_runtime import (
    Device,
    check_current,
    counts,
    machine,
    nvrtc_version,
    pool,
)

# Whether fresh memory holds values that no right answer can be made from.
POISON = True

# NumPy has these, and CuPy 14 does not.
_MISSING = {"test", "vecdot", "unstack"}
_MISSING_LINALG = {"diagonal", "matrix_norm", "outer", "svdvals", "trace", "vecdot", "vector_norm"}
# The size of their result is only known on the device.
_WAITING = {"nonzero", "flatnonzero", "unique", "bincount", "argwhere", "repeat"}
# These give views, or keep their argument's layout. Every other result is in C order.
_KEEPING_ORDER = {
    *("broadcast_to", "diagonal", "expand_dims", "flip", "moveaxis", "reshape", "squeeze"),
    *("swapaxes", "transpose", "empty_like", "full_like", "ones_like", "zeros_like"),
}
_ON_HOST = {"issubdtype", "result_type", "can_cast", "broadcast_shapes"}


class ndarray:
    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, host):
        self.host, self.device = host, pool.device_of(host)

    def __getattr__(self, name):
        if name in ("shape", "dtype", "ndim", "size", "nbytes", "itemsize", "flags", "strides"):
            return getattr(self.host, name)
        if name in ("astype", "view", "reshape", "ravel", "min", "max", "sum", "any", "all"):
            return _on_device(getattr(self.host, name), order="K")
        raise AttributeError(name)

    @property
    def T(self):
        return ndarray(self.host.T)

    @property
    def data(self):
        return SimpleNamespace(ptr=self.host.ctypes.data)

    def get(self):
        counts["synchronizations"] += 1
        counts["bytes to host"] += self.host.nbytes
        return self.host.copy()

    def set(self, values, stream):
        assert (values.shape, values.dtype) == (self.shape, self.dtype)
        counts["bytes to device"] += values.nbytes
        stream.copy(self.host, values)

    def copy(self):
        """Onto the current device, from any."""
        counts["array operations"] += 1
        return ndarray(self.host.copy())

    def tolist(self):
        return self.get().tolist()

    def __reduce__(self):
        return _array, (self.get(),)

    def __array_function__(self, function, types, arguments, options):
        return _on_device(function)(*arguments, **options)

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
        # CuPy uploads a host array that is used as an index.
        return _wrap(self.host[index if isinstance(index, np.ndarray) else _index(index)])

    def __setitem__(self, index, values):
        counts["array operations"] += 1
        self.host[_index(index)] = _unwrap(values)


def _index(index):
    index = _unwrap(index)
    parts = index if isinstance(index, tuple) else (index,)
    counts["synchronizations"] += any(getattr(part, "dtype", None) == np.bool_ for part in parts)
    return index


def _unwrap(value):
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type numpy.ndarray")
    if isinstance(value, list | tuple):
        return type(value)(map(_unwrap, value))
    if isinstance(value, ndarray):
        check_current(value)
        return value.host
    return value


def _wrap(value, order="K"):
    if isinstance(value, list | tuple):
        return tuple(_wrap(part, order) for part in value)
    is_array = isinstance(value, np.ndarray | np.generic)
    return ndarray(np.asarray(value, order=order)) if is_array else value


def _on_device(function, order="C"):
    def call(*arguments, **options):
        nvrtc_version()
        counts["array operations"] += 1
        counts["synchronizations"] += function.__name__ in _WAITING
        options = {name: _unwrap(value) for name, value in options.items()}
        with np.errstate(all="ignore"):
            return _wrap(function(*_unwrap(arguments), **options), order)

    call.__name__ = function.__name__
    return call


for _name in "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split():  # noqa: SIM905
    for _form in (f"__{_name}__", f"__r{_name}__", f"__i{_name}__"):
        setattr(
            ndarray, _form, _on_device(getattr(np.ndarray, _form), "K" if _form[2] == "i" else "C")
        )
for _name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert"):
    setattr(ndarray, f"__{_name}__", _on_device(getattr(operator, _name)))


def _array(values, dtype=None, copy=True):
    if isinstance(values, ndarray):
        return ndarray(np.array(values.host, dtype, copy=copy or values.device != Device() or None))
    values = np.array(values, dtype)
    if values.dtype.kind not in "biufc" or values.dtype == np.longdouble:
        raise ValueError(f"Unsupported dtype {values.dtype}")
    counts["bytes to device"] += values.nbytes
    return ndarray(values.astype(values.dtype.newbyteorder("="), copy=False))


def _asarray(values, dtype=None):
    return _array(values, dtype, copy=None)


def _empty(shape, dtype=float):
    dtype = np.dtype(dtype)
    junk = np.nan if dtype.kind == "f" else np.iinfo(dtype).max if dtype.kind == "i" else 1
    return ndarray(
        np.full(shape, junk if POISON and not mock_runtime.is_zeroed() else 0, dtype=dtype)
    )


def _failed_cholesky(matrix):
    """What LAPACK leaves: the columns before the bad pivot are done, and the rest are not."""
    return np.tril(lapack.dpotrf(np.nan_to_num(matrix), lower=True)[0])


def _silent(function, junk):
    """cuSOLVER's status is not read, so each matrix that fails gives finite `junk`."""

    def call(matrices):
        if matrices.ndim > 2:
            results = [call(matrix) for matrix in matrices]
            is_tuple = isinstance(results[0], tuple)
            return (
                tuple(map(np.stack, zip(*results, strict=True))) if is_tuple else np.stack(results)
            )
        with suppress(np.linalg.LinAlgError):
            if np.isfinite(matrices).all():
                return function(matrices)
        return junk(matrices)

    return call


_LINALG = {
    "cholesky": _silent(np.linalg.cholesky, _failed_cholesky),
    "inv": _silent(np.linalg.inv, np.ones_like),
    "eigh": _silent(np.linalg.eigh, lambda matrix: (np.ones(len(matrix)), np.eye(len(matrix)))),
}


def build():
    """The modules, by name."""
    cupy = ModuleType("cupy")
    for name in set(np.__all__) - _MISSING:
        value = getattr(np, name)
        plain = not callable(value) or isinstance(value, type) or name in _ON_HOST
        if not isinstance(value, ModuleType):
            order = "K" if name in _KEEPING_ORDER else "C"
            setattr(cupy, name, value if plain else _on_device(value, order))
    for name in ("linalg", "fft"):
        inner, source = ModuleType(f"cupy.{name}"), getattr(np, name)
        inner.__all__ = sorted(set(source.__all__) - _MISSING_LINALG)
        # cuSOLVER works by columns.
        vars(inner).update(
            {n: _on_device(_LINALG.get(n, getattr(source, n)), "F") for n in inner.__all__}
        )
        setattr(cupy, name, inner)
    cupy.ndarray, cupy.array, cupy.asarray, cupy.empty = ndarray, _array, _asarray, _empty
    cupy.get_default_memory_pool = lambda: pool
    cupy.cuda = ModuleType("cupy.cuda")
    cupy.cuda.device = ModuleType("cupy.cuda.device")
    cupy.cuda.Device = cupy.cuda.device.Device = Device
    cupy.cuda.runtime = SimpleNamespace(
        getDeviceCount=lambda: 2,
        driverGetVersion=lambda: machine.driver_version,
        getDeviceProperties=lambda number: {"name": b"interpreter"},
    )
    cupy.cuda.nvrtc, cupy.cuda.Module = (
        SimpleNamespace(getVersion=nvrtc_version),
        mock_runtime.Module,
    )
    cupy.cuda.driver = SimpleNamespace(
        CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES=8,
        funcSetAttribute=mock_runtime.set_function_attribute,
    )
    cupy.cuda.Stream = cupy.cuda.get_current_stream = mock_runtime.Stream
    cupy.cuda.get_allocator = mock_runtime.get_allocator
    cupy.cuda.using_allocator = mock_runtime.using_allocator
    cupy.cuda.memory = SimpleNamespace(OutOfMemoryError=mock_runtime.OutOfMemoryError)
    cupyx = ModuleType("cupyx")
    cupyx.empty_pinned = mock_runtime.Pinned
    parts = cupy, cupy.linalg, cupy.fft, cupy.cuda, cupy.cuda.device, cupyx
    return {part.__name__: part for part in parts}
