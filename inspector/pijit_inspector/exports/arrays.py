"""Saves one array as ``.npy``, or several values as ``.npz``. Nothing is ever pickled."""

import zipfile
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from pijit_inspector.exports import kinds
from pijit_inspector.exports.destination import Destination, WriteError
from pijit_inspector.queries.store import progress

SUFFIXES = (".npy", ".npz")


class _Reporting:
    """A file that reports how much has been written. NumPy writes to such a one in pieces."""

    def __init__(self, file: IO[bytes], total: int) -> None:
        self._file, self._done, self._total = file, 0, total

    def write(self, data: bytes) -> None:
        progress.report("Saving", self._done, self._total)
        self._done += self._file.write(data if self._done else _marked(data))


def _marked(header: bytes) -> bytes:
    """Return an ``.npy`` header with more padding, by which the file is known again."""
    start = npy.MAGIC_LEN + (2 if header[npy.MAGIC_LEN - 2] == 1 else 4)
    text = header[start:-1] + f"{kinds.ARRAY_MARK}\n".encode()
    return header[: npy.MAGIC_LEN] + len(text).to_bytes(start - npy.MAGIC_LEN, "little") + text


def _storable(path: str, name: str, value: object) -> NDArray[Any]:
    if isinstance(value, np.ma.MaskedArray):
        raise WriteError(f"{path} was not written: {name} would lose its mask")
    if not isinstance(value, np.ndarray | np.generic | int | float | complex | str | bytes):
        raise WriteError(f"{path} was not written: {name} is no array, number or string")
    array = np.asarray(value)
    if array.dtype.hasobject:
        raise WriteError(
            f"{path} was not written: {name} has the dtype {array.dtype}, "
            "which only a pickle can store"
        )
    return array.view(npy.drop_metadata(array.dtype)) if array.dtype.metadata else array


def _write(file: IO[bytes], array: NDArray[Any]) -> None:
    npy.write_array(_Reporting(file, array.nbytes), array, allow_pickle=False)


def save_arrays(path: str, values: Mapping[str, object]) -> None:
    """Write a file that only its owner can read, or raise a ``WriteError``.

    The path's suffix gives the format. It reports its progress, and if cancelled leaves no file.
    """
    if not path.endswith(SUFFIXES):
        raise WriteError(f"{path} was not written: the name must end in .npy or .npz")
    if path.endswith(".npy") and len(values) != 1:
        raise WriteError(f"{path} was not written: an .npy file holds one array, so use .npz")
    arrays = {name: _storable(path, name, value) for name, value in values.items()}
    kind = kinds.ARRAY if path.endswith(".npy") else kinds.ARRAYS
    with Destination(path, kind, is_private=True, may_be_stream=False).open() as file:
        if path.endswith(".npy"):
            _write(file, *arrays.values())
            return
        with zipfile.ZipFile(file, "w") as archive:
            archive.comment = kinds.ARRAYS_MARK.encode()
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    _write(member, array)
