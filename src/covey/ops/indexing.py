"""Reading and writing by arrays of indices, which the array API offers only in part."""

import array_api_compat as compat
import numpy as np

from covey.ops.arrays import Array, namespace


def arange(n: int, like: Array) -> Array:
    xp = namespace(like)
    return xp.arange(n, dtype=xp.int64, device=like.device)


def flat(array: Array) -> Array:
    return namespace(array).reshape(array, (-1,))


def true_places(mask: Array) -> Array:
    """The flat indices at which `mask` holds. Waits for the device."""
    return namespace(mask).nonzero(flat(mask))[0]


def gather(array: Array, indices: Array, axis: int = 0) -> Array:
    """`take`, for indices of any shape."""
    if isinstance(array, np.ndarray):
        return array.take(indices, axis)
    xp = namespace(array)
    shape = (*array.shape[:axis], *indices.shape, *array.shape[axis + 1 :])
    return xp.reshape(xp.take(array, flat(indices), axis=axis), shape)


def put(array: Array, indices: Array, values: Array) -> None:
    """``array[indices] = values``, along the first axis. Repeated indices must have one value."""
    if isinstance(array, np.ndarray) or compat.is_cupy_array(array) or compat.is_torch_array(array):
        array[indices] = values
    elif 0 not in indices.shape:
        # The standard has no such assignment, so each place looks for itself among the indices.
        xp, indices, places = namespace(array), flat(indices), arange(array.shape[0], array)
        order = xp.argsort(indices, stable=False)
        sources = gather(order, xp.searchsorted(gather(indices, order), places) % order.shape[0])
        is_set = xp.reshape(gather(indices, sources) == places, (-1,) + (1,) * (array.ndim - 1))
        values = gather(xp.reshape(values, (-1, *array.shape[1:])), sources)
        array[...] = xp.where(is_set, values, array)


def padded(array: Array, multiple: int) -> Array:
    """`array` with its last axis lengthened to a multiple, by copies of its last item."""
    xp, extra = namespace(array), -array.shape[-1] % multiple
    if not extra:
        return array
    return xp.concat([array, xp.broadcast_to(array[..., -1:], (*array.shape[:-1], extra))], axis=-1)


def in_runs(array: Array, length: int) -> Array:
    """`array` with its last axis `padded`, and cut into runs of `length` along a new one."""
    return namespace(array).reshape(padded(array, length), (*array.shape[:-1], -1, length))


def order_by(first: Array, second: Array) -> Array:
    """The order along the last axis by `first`, with ties by `second`."""
    xp = namespace(first)
    order = xp.argsort(second, axis=-1, stable=False)
    return along(order, xp.argsort(along(first, order), axis=-1, stable=True))


def along(array: Array, indices: Array) -> Array:
    """`take_along_axis` on the last of one or two axes. NumPy's own is three times as slow."""
    if array.ndim == 2:
        indices = indices + arange(array.shape[0], array)[:, None] * array.shape[1]
    return gather(flat(array), indices)
