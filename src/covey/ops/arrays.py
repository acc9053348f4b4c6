"""Array namespaces, and moving arrays between libraries and devices."""

import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import array_api_compat as compat
import numpy as np
import psutil
from scipy import sparse

from covey.config import get_config, memory_limit
from covey.ops.cupy_namespace import tuned
from covey.parameters import ParameterError

type Array = Any

_DLPACK_CPU, _DLPACK_CUDA = 1, 2
_WORKING_BYTES_PER_ROW = 64


def namespace(array: Array) -> Any:
    """The array API namespace of `array`. NumPy's own conforms, and skips a wrapper's cost."""
    if isinstance(array, np.ndarray | sparse.sparray):
        return np
    if compat.is_cupy_array(array):
        return tuned(compat.array_namespace(array))
    return compat.array_namespace(array)


def to_host(array: Array) -> np.ndarray:
    """`array` as a NumPy array. For an array on a device this is a synchronization."""
    if compat.is_cupy_array(array):
        return array.get()
    if compat.is_torch_array(array):
        return array.detach().cpu().numpy()
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack__"):
        return np.asarray(array)
    if compat.is_array_api_strict_namespace(xp := namespace(array)):
        return np.from_dlpack(array.to_device(xp.Device("CPU_DEVICE"))).copy()
    return np.asarray(array)


def move(array: Array, xp: Any, device: Any) -> Array:
    """`array` in the namespace `xp` and on `device`, sharing its memory where that can be."""
    if xp is np:
        return to_host(array)
    if compat.is_array_api_obj(array) and namespace(array) is xp:
        return array if compat.device(array) == device else xp.asarray(array, device=device)
    if is_on_cuda(array) and not compat.is_array_api_strict_namespace(xp):
        return xp.asarray(xp.from_dlpack(array), device=device)
    return xp.asarray(to_host(array), device=device)


def to_working_device(array: Array, device: str | None) -> Array:
    """`array` where its kernels run: as NumPy on the host and as CuPy on a CUDA device.

    An array that neither can read stays as it is, and takes the portable path.
    """
    if compat.is_torch_array(array):
        array = array.detach()
    if device is None:
        if is_on_cuda(array) and not compat.is_cupy_array(array):
            return _cupy().from_dlpack(array) if gpu_name() else array
        return to_host(array) if is_on_host(array) else array
    if device == "cpu":
        return to_host(array)
    cupy = _cupy()
    number = device.partition(":")[2]
    if number and int(number) >= (found := cupy.cuda.runtime.getDeviceCount()):
        raise RuntimeError(f"device={device!r} was asked for, but there are {found} GPUs.")
    if is_on_cuda(array):
        array = to_working_device(array, None)
        if not number or int(number) == array.device.id:
            return array
        with _using(cupy.cuda.Device(int(number))):
            return array.copy()
    from covey.ops.cuda.runtime.transfer import upload

    with _using(cupy.cuda.Device(int(number) if number else None)):
        return upload(to_host(array) if compat.is_array_api_obj(array) else array)


def check_float64(array: Array) -> None:
    """Raise an error unless `array`'s device has float64, in which every decision is made."""
    if isinstance(array, np.ndarray) or compat.is_cupy_array(array):
        return
    xp, device = namespace(array), compat.device(array)
    # Some libraries refuse the type, and others quietly give float32.
    with suppress(TypeError, ValueError, RuntimeError):
        if xp.zeros(1, dtype=xp.float64, device=device).dtype == xp.float64:
            return
    raise TypeError(
        f"X is on the device {device}, which has no float64, and covey needs that for exact "
        "results. Move X to a device that has it, such as the CPU."
    )


def check_device(device: Any) -> str | None:
    if device is not None and not re.fullmatch(r"cpu|cuda(:\d+)?", str(device)):
        raise ParameterError(f"device must be None, 'cpu', 'cuda' or 'cuda:N', got {device!r}.")
    return None if device is None else str(device)


def current_device(array: Array) -> AbstractContextManager[None]:
    """Make `array`'s GPU the current one, since CuPy computes on that alone."""
    return _using(array.device) if compat.is_cupy_array(array) else nullcontext()


@contextmanager
def _using(gpu: Any) -> Iterator[None]:
    import cupy

    try:
        with gpu:
            yield
    except cupy.cuda.memory.OutOfMemoryError as error:
        raise MemoryError(
            f"GPU {gpu.id} is out of memory ({error}). Lower memory_budget with "
            "covey.config_context, free other arrays, or use device='cpu'. KMeans, "
            "MiniBatchKMeans and GaussianMixture can also stream a NumPy array with device='cuda'."
        ) from error


def contiguous(array: Array, dtype: Any) -> Array:
    """`array` as `dtype` and, where kernels will read it, aligned and in C order."""
    if isinstance(array, np.ndarray):
        return np.require(array, dtype, ("C", "A", "E"))
    if compat.is_cupy_array(array):
        return array.astype(dtype, order="C", copy=False)
    return namespace(array).astype(array, dtype, copy=False)


def row_blocks(like: Array, n: int, numbers_per_row: int) -> Iterator[slice]:
    """Split `n` rows so that a few float64 temporaries of each block fit the budget."""
    return slices(n, block_size(like) // max(1, numbers_per_row))


def block_size(like: Array, bytes_each: int = 64, most_on_host: int = 2**17) -> int:
    """How many items of scratch fit the budget. On the host, blocks that stay in cache are best."""
    size = get_config().memory_budget // bytes_each
    return min(size, most_on_host) if is_on_host(like) else size


def slices(n: int, size: int) -> Iterator[slice]:
    """`n` items in runs of `size`, or of one if that is 0."""
    size = max(1, size)
    return (slice(start, min(start + size, n)) for start in range(0, n, size))


def device_memory(array: Array) -> int:
    """The bytes of memory on `array`'s device, up to a container's limit."""
    if compat.is_cupy_array(array):
        return array.device.mem_info[1]
    total = psutil.virtual_memory().total
    return min(total, memory_limit() or total)


def fits_on_gpu(n: int, size: int, device: str) -> bool:
    """Whether `n` rows of `size` bytes in all leave a GPU room for the work on them."""
    cupy, number = _cupy(), device.partition(":")[2]
    if number and int(number) >= cupy.cuda.runtime.getDeviceCount():
        return True  # the upload names that error
    with cupy.cuda.Device(int(number) if number else None) as gpu:
        pool = cupy.get_default_memory_pool()
        room = gpu.mem_info[0] + pool.free_bytes()
        if limit := pool.get_limit():
            room = min(room, limit - pool.used_bytes())
    return 2 * size + _WORKING_BYTES_PER_ROW * n <= room


def gpu_name() -> str | None:
    """The name of the current GPU, or None if there is none that covey can use."""
    try:
        cupy = _cupy()
    except RuntimeError:
        return None
    return cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()


def is_on_cuda(array: Array) -> bool:
    if compat.is_cupy_array(array):
        return True
    if compat.is_torch_array(array):  # DLPack has no name for some of its devices, and raises
        return array.device.type == "cuda" and not sys.modules["torch"].version.hip
    return hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] == _DLPACK_CUDA


def is_on_host(array: Array) -> bool:
    if isinstance(array, np.ndarray | np.generic | sparse.sparray):
        return True
    if compat.is_cupy_array(array):
        return False
    if compat.is_torch_array(array):
        return array.device.type == "cpu"
    # array-api-strict's other devices stand in for accelerators, whatever DLPack says of them.
    if compat.is_array_api_strict_namespace(xp := namespace(array)):
        return array.device == xp.Device("CPU_DEVICE")
    return array.__dlpack_device__()[0] == _DLPACK_CPU


def _cupy() -> Any:
    try:
        import cupy

        cupy.cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError) as error:
        raise RuntimeError(
            "covey found no GPU that it can use. It needs an NVIDIA driver, and CuPy and Triton: "
            f"install covey with its 'cuda12' or 'cuda13' extra. ({error})"
        ) from error
    return cupy


def coordinate_order(X: Array) -> Array:
    """The order of the rows by their first column, then their second, and so on."""
    xp = namespace(X)
    order = xp.argsort(X[:, -1], stable=True)
    for column in range(X.shape[1] - 2, -1, -1):
        order = xp.take(order, xp.argsort(xp.take(X[:, column], order), stable=True))
    return order
