"""Wraps the loop of another library's ufunc, which may warn through Python from where it runs.

The wrapper holds the GIL, mutes warnings as ``utils/muting.py`` does, and gives up after one.
It runs no Python code, in which a signal handler might raise.
"""

import itertools
import sys
import warnings
from collections.abc import Callable
from functools import partial

from pijit.ir.types import BOOL
from pijit.native.llvm.builder import LLVMValue
from pijit.native.llvm.linking import address, immortal, words
from pijit.native.routines.interface import INT32, BoundLoop, LoopBuilder, compiled
from pijit.utils.muting import FILTER, LISTENER

_DECLARATIONS = """
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare void @Py_DecRef(ptr)
declare ptr @PyObject_GetAttr(ptr, ptr)
declare i32 @PyList_Insert(ptr, i64, ptr)
declare i64 @PySequence_Index(ptr, ptr)
declare i32 @PySequence_DelItem(ptr, i64)
declare ptr @PyContextVar_Set(ptr, ptr)
declare i32 @PyContextVar_Reset(ptr, ptr)
declare ptr @PyIter_Next(ptr)
declare i64 @PyLong_AsLongLong(ptr)
declare ptr @PyErr_Occurred()
declare void @PyErr_Clear()"""
_COUNTER = itertools.count(1)
_OBJECTS = immortal((warnings, "filters", FILTER, LISTENER, partial(next, _COUNTER), _COUNTER))
"""The fifth is the listener. It says that the filter matches, and moves the counter on."""


def _wrapper() -> str:
    """Write the loop. Its context has the wrapped loop's three words, and then ``_OBJECTS``."""
    code = LoopBuilder(0, 0, 0)
    code.define("declarations", _DECLARATIONS)
    function, context, auxiliary, *objects = (code.word("%context", n, "ptr") for n in range(9))
    module, name, filter, variable, listener, counter = objects
    gil, status = code.register("call i32 @PyGILState_Ensure()"), code.variable("i32")
    code.store(status, code.constant(-1, INT32))

    def with_object(call: str, body: Callable[[str], None]) -> None:
        made = code.register(f"call ptr {call}")
        code.when(code.value(f"icmp ne ptr {made}, null", BOOL, 1), partial(body, made))
        code.statement(f"call void @Py_DecRef(ptr {made})")

    def value_of(number: str) -> LLVMValue:
        return code.integer(code.register(f"call i64 @PyLong_AsLongLong(ptr {number})"))

    def run(before: str) -> None:
        given = f"ptr {context}, ptr %pointers, ptr %sizes, ptr %steps, ptr {auxiliary}"
        own = code.value(f"call i32 {function}({given})", INT32, 1)
        error = code.register("call ptr @PyErr_Occurred()")
        code.statement("call void @PyErr_Clear()")

        def judge(after: str) -> None:
            is_quiet = (value_of(after) - value_of(before)).test("eq", 1)
            is_quiet &= code.value(f"icmp eq ptr {error}, null", BOOL, 1)
            code.store(status, is_quiet.select(own, -1))

        with_object(f"@PyIter_Next(ptr {counter})", judge)

    def listen(token: str) -> None:
        with_object(f"@PyIter_Next(ptr {counter})", run)
        code.statement(f"call i32 @PyContextVar_Reset(ptr {variable}, ptr {token})")

    def mute(filters: str) -> None:
        def run_and_remove() -> None:
            with_object(f"@PyContextVar_Set(ptr {variable}, ptr {listener})", listen)
            place = code.integer(code.register(f"call i64 @PySequence_Index({pair})"))
            remove = f"call i32 @PySequence_DelItem(ptr {filters}, {place})"
            code.when(place.test("ge", 0), lambda: code.statement(remove))

        pair = f"ptr {filters}, ptr {filter}"
        insert = f"call i32 @PyList_Insert(ptr {filters}, i64 0, ptr {filter})"
        code.when(code.value(insert, INT32, 1).test("eq", 0), run_and_remove)

    with_object(f"@PyObject_GetAttr(ptr {module}, ptr {name})", mute)
    code.statement(f"call void @PyGILState_Release(i32 {gil})")
    return code.module(code.load(status, INT32))


def muted(loop: BoundLoop) -> BoundLoop | None:
    """Return the wrapped loop, or None if this Python keeps its filters by context."""
    if getattr(sys.flags, "context_aware_warnings", False):
        return None
    return BoundLoop(compiled(_wrapper), address(immortal(words(*loop, *map(id, _OBJECTS)))))
