"""Tells whether two arrays lie in different memory maps of one file.

Such arrays may share elements, though their addresses are apart.
"""

import mmap
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pijit.ir.types import Array

_REGIONS = Path("/proc/self/maps")
"""On Linux, a line for each mapped region: addresses, permissions, offset, device and inode."""
_BASE = vars(np.ndarray)["base"]
_STRIDED_BASE: type[Any] = type(np.lib.stride_tricks.as_strided(np.empty(0)).base)
"""The class of what lies between a view from ``as_strided`` and the array that it shows."""
_files: weakref.WeakKeyDictionary[mmap.mmap, tuple[bytes, ...] | None] = weakref.WeakKeyDictionary()


def bases_of(array: Array) -> Iterator[Any]:
    """Yield an array, what it takes its memory from, and so on."""
    owner: Any = array
    while owner is not None:
        yield owner
        if issubclass(type(owner), np.ndarray):
            owner = _BASE.__get__(owner)
        elif type(owner) is memoryview:
            owner = owner.obj
        else:
            owner = owner.base if type(owner) is _STRIDED_BASE else None


def memory_map_of(array: Array) -> mmap.mmap | None:
    """Return the memory map that an array's elements are in, if there is one."""
    *_, owner = bases_of(array)
    return owner if issubclass(type(owner), mmap.mmap) else None


def _file_at(address: int) -> tuple[bytes, ...] | None:
    """Return the device and inode that are mapped at an address, or None if that is unknown."""
    try:
        lines = _REGIONS.read_bytes().splitlines()
    except OSError:
        return None
    for line in lines:
        span, _, _, device, inode = line.split()[:5]
        start, end = (int(number, 16) for number in span.split(b"-"))
        if start <= address < end:
            return device, inode
    return None


def _file_of(memory_map: mmap.mmap, array: Array) -> tuple[bytes, ...] | None:
    if memory_map not in _files:
        _files[memory_map] = _file_at(array.ctypes.data)
    return _files[memory_map]


def may_map_one_file(first: Array, second: Array) -> bool:
    """Return whether two arrays are in two maps that are not known to be of different files."""
    if (one := memory_map_of(first)) is None or (other := memory_map_of(second)) is None:
        return False
    if one is other or not first.size or not second.size:
        return False
    files = _file_of(one, first), _file_of(other, second)
    return None in files or files[0] == files[1]
