"""Builtin functions made of native code, which Python calls with no ctypes in between.

They read arrays' fields, so they are offered only if this process has the layout that they expect.
"""

import ctypes
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from pijit.capture.codegen.shortcuts import DisjointTest, ShortcutTest
from pijit.native.llvm.compiler import Library
from pijit.native.llvm.linking import (
    address,
    function_table,
    immortal,
    python_imports,
    source_of,
    words,
)

_METH_O, _METH_FASTCALL = 0x08, 0x80
SOURCES = ("calls.ll", "guards.ll")
_NUMPY_ABI = 0x02000000
_GET_ABI, _NEW_FROM_DESCR, _ZEROS = 0, 94, 183
"""Places in NumPy's table of C functions, which hold for as long as its ABI does."""
_BUILTINS = {"call_graph": _METH_FASTCALL, "has_form": _METH_O, "are_apart": _METH_FASTCALL}
_FLAG_BITS = {"C_CONTIGUOUS": 0x0001, "WRITEABLE": 0x0400}
_ANY = (-(1 << 63), (1 << 63) - 1)


class _ArrayFields(ctypes.Structure):
    """The start of NumPy's array struct, which is ``%Array`` in ``calls.ll``."""

    _fields_ = (
        ("references", ctypes.c_int64),
        ("type", ctypes.c_uint64),
        ("data", ctypes.c_uint64),
        ("rank", ctypes.c_int32),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("base", ctypes.c_uint64),
        ("dtype", ctypes.c_uint64),
        ("flags", ctypes.c_int32),
    )


class _MethodDef(ctypes.Structure):
    """CPython's ``PyMethodDef``."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def _arrays_are_as_expected() -> bool:
    """Return whether this process lays out an array as ``_ArrayFields`` says.

    The pointers are followed only after all the fields around them have proved right.
    """
    if np.ndarray.__basicsize__ < ctypes.sizeof(_ArrayFields):
        return False
    base = np.empty((3, 5, 7), np.int16)
    array = base[:, ::2, 1:]
    seen = _ArrayFields.from_address(id(array))
    plain = (seen.type, seen.data, seen.rank, seen.base, seen.dtype, seen.flags)
    if plain != (id(np.ndarray), address(array), 3, id(base), id(array.dtype), array.flags.num):
        return False
    return (*seen.shape[:3], *seen.strides[:3]) == (*array.shape, *array.strides)


def numpy_functions() -> Any:
    """Return NumPy's table of C functions, or None if it has another ABI."""
    capsule = np._core._multiarray_umath._ARRAY_API  # type: ignore[attr-defined]
    table = function_table(capsule)
    return table if ctypes.PYFUNCTYPE(ctypes.c_uint)(table[_GET_ABI])() == _NUMPY_ABI else None


@cache
def library() -> Library | None:
    """Return the builtins' code, or None if this process cannot have them."""
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    if not has_gil or not _arrays_are_as_expected() or not (table := numpy_functions()):
        return None
    source = source_of(*SOURCES)
    imports = python_imports(source) | {
        "PyArray_NewFromDescr": table[_NEW_FROM_DESCR],
        "PyArray_Zeros": table[_ZEROS],
        "PyArray_Type": id(np.ndarray),
        "address.name": id(immortal(sys.intern("address"))),
    }
    return immortal(Library(source, [*_BUILTINS, "make_output"], imports, level=0))


@cache
def _definition(name: str, function: int) -> _MethodDef:
    return immortal(_MethodDef(name.encode(), function, _BUILTINS[name], None))


def output_maker() -> int:
    """Return the address of ``make_output``, or 0 if Python must allocate outputs."""
    return code.address("make_output") if (code := library()) else 0


def builtin(name: str, *self: object) -> Callable[..., Any] | None:
    """Return a function of ``calls.ll`` bound to the tuple ``self``, or None if unavailable."""
    if (code := library()) is None:
        return None
    pointer = ctypes.c_void_p
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, pointer, ctypes.py_object, pointer)
    make = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
    definition = _definition(name, code.address(name))
    function: Callable[..., Any] = make(ctypes.addressof(definition), self, None)
    return function


def shortcut(test: ShortcutTest) -> Callable[..., bool] | None:
    """Return a compiled test that stands for a group of guards, or None if there can be none."""
    if isinstance(test, DisjointTest):
        return builtin("are_apart", words(test.written))
    if test.dtype is None or test.rank is None:
        return None
    form = [id(test.dtype), test.rank, sum(_FLAG_BITS[flag] for flag in test.flags)]
    for axis in range(test.rank):
        form += test.sizes.get(axis, _ANY)
        form += [test.strides[axis]] * 2 if axis in test.strides else _ANY
    return builtin("has_form", words(*form), test.dtype)
