"""Finds the machine code of inner loops, and of the task that runs them."""

import ctypes
from functools import cache
from typing import Any

from pijit.ir.routines.forms import FOREIGN
from pijit.ir.routines.sweeps import InnerLoop, Sweep
from pijit.ir.types import DType
from pijit.native.llvm.compiler import Library
from pijit.native.llvm.linking import immortal, python_imports, source_of
from pijit.native.routines import foreign, fourier, histogram, searching, selecting, sorting
from pijit.native.routines.interface import BoundLoop, compiled
from pijit.native.runtime.pool import flag_taker

WORK_OF_A_TASK = 125_000
"""Element operations, beside which it costs little that a loop makes tables at each call."""
_CAPSULE = b"numpy_1.24_ufunc_call_info"
"""NumPy will change this name if it changes ``_CallInfo``."""


class _CallInfo(ctypes.Structure):
    """What ``ufunc._get_strided_loop`` fills in."""

    _fields_ = (
        ("loop", ctypes.c_size_t),
        ("context", ctypes.c_size_t),
        ("auxiliary", ctypes.c_size_t),
        ("needs_python", ctypes.c_bool),
    )


@cache
def sweep_runner() -> int | None:
    """Return the address of ``run_sweep``, or None if it cannot see this Python's exceptions."""
    source = source_of("flags.ll", "routines.ll")
    imports = python_imports(source) | {"take_flags": flag_taker()}
    library = immortal(Library(source, ["run_sweep", "find_error_word"], imports, level=0))
    prototype = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.py_object)
    is_found = prototype(library.address("find_error_word"))(LookupError, LookupError())
    return library.address("run_sweep") if is_found else None


def _of_ufunc(loop: InnerLoop) -> BoundLoop | None:
    ufunc: Any = loop.ufunc
    _, capsule = ufunc._resolve_dtypes_and_context(loop.dtypes)
    ufunc._get_strided_loop(immortal(capsule))
    prototype = ctypes.PYFUNCTYPE(ctypes.POINTER(_CallInfo), ctypes.py_object, ctypes.c_char_p)
    try:
        info = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, _CAPSULE).contents
    except ValueError:
        return None
    return None if info.needs_python else BoundLoop(info.loop, info.context, info.auxiliary)


def loop_of(sweep: Sweep) -> BoundLoop | None:
    """Return a loop that needs no GIL and lasts as long as the process, or None if none does."""
    return _bind(sweep.loop)


def _own_transform(sweep: Sweep) -> tuple[bool, int, DType] | None:
    """Return the direction, the length and the dtype of a transform that ``fourier`` may take."""
    name, dtype, rows = sweep.loop.name, sweep.loop.dtypes[0], sweep.shape[-1]
    if name not in ("fft", "ifft") or (isinstance(rows, int) and rows < fourier.lanes_for(dtype)):
        return None
    given, n = sweep.core_sizes
    if not isinstance(n, int) or given != n or not fourier.start(name == "ifft", n, dtype):
        return None
    return name == "ifft", n, dtype


def quickest(sweep: Sweep, loop: BoundLoop) -> BoundLoop:
    """Return the loop to link in place of ``loop_of``'s, which gives the same bits."""
    return fourier.bind(loop, *own) if (own := _own_transform(sweep)) else loop


def task_size(sweep: Sweep) -> tuple[int, int]:
    """Return a power of two that a task's rows should be a multiple of, and its least work."""
    if own := _own_transform(sweep):
        return fourier.lanes_for(own[-1]), WORK_OF_A_TASK // 4
    return 2 if "fft" in sweep.loop.name else 1, WORK_OF_A_TASK


@cache
def _bind(loop: InnerLoop) -> BoundLoop | None:
    if loop.ufunc is not None:
        own = _of_ufunc(loop)
        return foreign.muted(own) if own and loop.name == FOREIGN else own
    if loop.name == "search":
        return BoundLoop(compiled(searching.search, loop.dtypes[0], loop.option, is_optimized=True))
    if loop.name.endswith("partition"):
        return selecting.bind(loop.name, loop.dtypes, loop.option)
    if loop.name == "histogram":
        return BoundLoop(compiled(histogram.count, loop.dtypes, loop.option, is_optimized=True))
    if loop.name == "interpolate":
        return BoundLoop(compiled(searching.interpolate, is_optimized=True))
    return sorting.bind(loop.name, loop.dtypes[0], loop.option)
