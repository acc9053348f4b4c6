"""The model file: a zip of ``model.json`` and NumPy arrays."""

import json
import os
import uuid
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

import covey
from covey.estimator import Estimator
from covey.ops.arrays import check_device, to_working_device
from covey.storage.codec import decode, encode

FORMAT, VERSION = "covey model", 1


def save(model: Estimator, path: str | os.PathLike[str]) -> None:
    """Store an estimator, with its parameters and fitted state, at exactly `path`.

    The file appears whole or not at all. Every later release of covey can open it.

    Parameters
    ----------
    model : a covey estimator
        Its parameters must be data: a callable `init`, for one, cannot be stored.
    path : str or path-like
        Any file there is replaced.

    Examples
    --------
    >>> import covey, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "groups.covey")
    ...     covey.save(covey.KMeans(2, init=[[0], [9]]).fit([[1], [8]]), path)
    ...     covey.load(path).predict([[7]])
    array([1], dtype=int32)
    """
    if not isinstance(model, Estimator):
        raise TypeError(f"save stores covey's estimators, not a {type(model).__name__}.")
    arrays: list[np.ndarray] = []
    state = encode(model, arrays, type(model).__name__)
    header = {"format": FORMAT, "version": VERSION, "covey": covey.__version__, "model": state}
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                archive.writestr("model.json", json.dumps(header, allow_nan=False))
                for number, array in enumerate(arrays):
                    with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, array, allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str], device: str | None = None) -> Any:
    """Open a file that `save` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path-like
    device : {None, "cpu", "cuda", "cuda:N"}, default=None
        The loaded model's `device`, whatever it was fitted on. None follows the data.

    Returns
    -------
    estimator
        Its fitted arrays are NumPy's.

    Examples
    --------
    See `save`.
    """
    device = check_device(device)
    to_working_device(np.empty(0), device)  # an absent GPU is an error now, not at the first use
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                # zipfile checks a member only at its last byte. A damaged shape would stop short of
                # that, or be allocated first, so all the checksums get a pass of their own.
                if (damaged := archive.testzip()) is not None:
                    raise ValueError(f"{damaged} does not match its checksum or its header")
                header = json.loads(archive.read("model.json"))
                if header["format"] != FORMAT:
                    raise ValueError(f"its format is {header['format']!r}")
                if header["version"] <= VERSION:
                    members = (archive.open(f"{i}.npy") for i in range(len(archive.namelist()) - 1))
                    arrays = [np.lib.format.read_array(m, allow_pickle=False) for m in members]
                    return decode(header["model"], arrays, device)
        except MemoryError:  # the checksums hold, so the model really is that large
            raise
        except Exception as error:  # zipfile and its decompressors have no common base class
            raise ValueError(f"{path} is not a covey model, or is damaged: {error!r}") from error
    raise ValueError(
        f"{path} has format version {header['version']}, from covey {header.get('covey')}. This "
        f"covey, {covey.__version__}, reads up to version {VERSION}: upgrade it."
    )
