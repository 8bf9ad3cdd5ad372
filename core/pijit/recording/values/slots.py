"""Reads and writes a running frame's slots: its variables, its cells, and the bottom of its stack.

Python offers neither the cells nor the stack, where each ``for`` keeps its iterator.
"""

import ctypes
import sys
from functools import cache
from types import CodeType, FrameType
from typing import Any

from pijit.capture.bytecode.instructions import NULL

_WORD = ctypes.sizeof(ctypes.c_void_p)
_TAGS = 3
"""From 3.14 a reference has flags in its low bits, and from 3.15 both mark a small int."""


def _word(address: int) -> int:
    return ctypes.c_size_t.from_address(address).value


def _data_of(frame: FrameType) -> int:
    """Return the address of the interpreter's own frame, which follows ``f_back`` in the object."""
    return _word(id(frame) + object.__basicsize__ + _WORD)


def _find_slots(first: object, second: object) -> int:
    data = _data_of(sys._getframe())
    for offset in range(0, 16 * _WORD, _WORD):
        if _word(data + offset) & ~_TAGS == id(first):
            assert _word(data + offset + _WORD) & ~_TAGS == id(second)
            return offset
    raise RuntimeError("this Python lays out its frames in a way that pijit does not know")


@cache
def _first_slot() -> int:
    return _find_slots(object(), object())


def names_of(code: CodeType) -> tuple[str, ...]:
    cells = tuple(name for name in code.co_cellvars if name not in code.co_varnames)
    return code.co_varnames + cells + code.co_freevars


def read_slots(frame: FrameType, first: int, count: int) -> list[Any]:
    """Return some slots, with ``NULL`` for an empty one. They must be known to be in use."""
    assert first + count <= len(names_of(frame.f_code)) + frame.f_code.co_stacksize
    start, found = _data_of(frame) + _first_slot() + first * _WORD, list[Any]()
    for word in (ctypes.c_size_t * count).from_address(start):
        if word & _TAGS == _TAGS:
            found.append(word >> 2)
        else:
            found.append(
                ctypes.cast(word & ~_TAGS, ctypes.py_object).value if word > _TAGS else NULL
            )
    return found


def write_variable(frame: FrameType, name: str, value: Any, copy: int | None = None) -> None:
    """Set a running function's variable that is no cell. ``copy`` is a slot that repeats it."""
    own = frame.f_locals
    own[name] = value
    if sys.version_info < (3, 13):
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))
        own.clear()
    if copy is not None:
        words = (ctypes.c_size_t * (copy + 1)).from_address(_data_of(frame) + _first_slot())
        old, words[copy] = words[copy], words[names_of(frame.f_code).index(name)]
        if not words[copy] & _TAGS:  # A reference with a flag is not counted.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
        if not old & _TAGS:
            ctypes.pythonapi.Py_DecRef(ctypes.c_void_p(old))
