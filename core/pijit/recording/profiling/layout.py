"""Finds where CPython keeps a thread's frames, by looking for known values in its own.

These structures are private and change with each version, so their offsets are not listed here.
"""

import ctypes
import os
import sys
import threading
from collections.abc import Callable
from types import CodeType, FrameType

from pijit.utils import llvm

CODE_START = CodeType.__basicsize__
"""The offset of a code object's first instruction."""
_WORD = 8
_SEARCHED_WORDS = 40
_FIRST_CHUNK_BYTES = 16 << 10
_PAGE_BYTES = 4096
_UNKNOWN = "this Python lays out its frames in a way that pijit does not know"
_Span = ctypes.c_uint64 * 2


class Unsupported(Exception):
    """This process cannot be profiled. The message says why."""


def _move(call: str, local: ctypes.Array[ctypes.c_uint64], address: int) -> bool:
    """Copy to or from an address by a system call, which fails where a load would crash."""
    size, long = ctypes.sizeof(local), ctypes.c_long
    here, there = _Span(ctypes.addressof(local), size), _Span(address, size)
    function = getattr(ctypes.pythonapi, call)
    return bool(function(os.getpid(), here, long(1), there, long(1), long(0)) == size)


def read_words(address: int, count: int = _SEARCHED_WORDS) -> list[int]:
    """Return the words at an address, with 0 for those that are not there."""
    words = (ctypes.c_uint64 * count)()
    _move("process_vm_readv", words, address)
    return list(words)


def write_words(address: int, *values: int) -> bool:
    """Store words at an address, and return whether it could be written."""
    return _move("process_vm_writev", (ctypes.c_uint64 * len(values))(*values), address)


def _offset(address: int, is_wanted: Callable[[int], bool]) -> int:
    for place, word in enumerate(read_words(address)):
        if is_wanted(word):
            return place * _WORD
    raise Unsupported(_UNKNOWN)


def offset_of(owner: object, part: object) -> int:
    """Return where an object points to one of its parts."""
    return _offset(id(owner), id(part).__eq__)


def pointer_from(function: str) -> int:
    """Call a function of CPython's that takes nothing and returns a pointer."""
    return int(ctypes.PYFUNCTYPE(ctypes.c_void_p)((function, ctypes.pythonapi))())


def _data_of(frame: FrameType) -> int:
    """Return the address of the interpreter's own frame, which follows ``f_back`` in the object."""
    return read_words(id(frame) + object.__basicsize__ + _WORD, 1)[0]


def _own_offsets() -> dict[str, int]:
    frame, state = sys._getframe(), pointer_from("PyThreadState_Get")
    assert frame.f_back is not None
    data, code = _data_of(frame), id(frame.f_code)
    instructions = range(code + CODE_START, code + CODE_START + len(frame.f_code.co_code))
    found = {
        "thread.next": _WORD,
        "thread.id": _offset(state, threading.get_native_id().__eq__),
        "frame.code": _offset(data, lambda word: word & -_WORD == code),
        "frame.caller": _offset(data, _data_of(frame.f_back).__eq__),
        "frame.instruction": _offset(data, instructions.__contains__),
        "code.file": offset_of(frame.f_code, frame.f_code.co_filename),
    }
    del frame
    if sys.version_info < (3, 13):  # The way leads through the C stack, and no longer changes.
        inner = _WORD if sys.version_info < (3, 12) else 0
        return found | {"thread.frame": 7 * _WORD, "cframe.frame": inner}
    # This very frame reads them, so that it is the thread's innermost.
    words = ctypes.cast(state, ctypes.POINTER(ctypes.c_uint64))[: found["thread.id"] // _WORD]
    if data not in words:
        raise Unsupported(_UNKNOWN)
    return found | {"thread.frame": words.index(data) * _WORD, "cframe.frame": -1}


def offsets() -> dict[str, int]:
    """Return the offsets that ``sampler.ll`` names, or raise ``Unsupported``."""
    if sys.platform != "linux" or ctypes.sizeof(ctypes.c_void_p) != _WORD:
        raise Unsupported("profiling needs 64-bit Linux")
    if llvm.why_unavailable():
        raise Unsupported(f"the profiler is machine code, and {llvm.why_unavailable()}")
    if "t" in sys.abiflags:
        raise Unsupported("profiling needs a Python that has the GIL")
    if read_words(id(None), 2)[1] != id(type(None)):
        raise Unsupported("this system forbids process_vm_readv, which profiling needs")
    return _own_offsets()


def lasting_memory() -> dict[str, int]:
    """Return the main thread's state and its first block of frames, if this is that thread.

    Python frees neither while it runs. So they can be read by plain loads, which are close enough
    in time to tell a short function from its caller.
    """
    frame = sys._getframe()
    while frame.f_back is not None:
        frame = frame.f_back
    start = _data_of(frame) & -_PAGE_BYTES
    # A greenlet has a block of its own, which does not last.
    is_program = frame.f_code.co_name in ("<module>", "_run_module_as_main")
    is_main = is_program and threading.get_ident() == threading.main_thread().ident
    if not is_main or read_words(start, 2) != [0, _FIRST_CHUNK_BYTES]:
        return {"main.state": 0, "main.frames": 0, "main.size": 0}
    state = pointer_from("PyThreadState_Get")
    return {"main.state": state, "main.frames": start, "main.size": _FIRST_CHUNK_BYTES}
