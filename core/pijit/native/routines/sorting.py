"""Inner loops that give each row to the function that NumPy sorts it with."""

import ctypes

from pijit.ir.types import BOOL, DType
from pijit.native.llvm.builder import Index, LLVMValue
from pijit.native.routines.interface import INT32, BoundLoop, LoopBuilder, compiled
from pijit.native.runtime.calls import numpy_functions

_GET_ARRAY_FUNCTIONS = 365
"""A place in NumPy's table of C functions."""
_FIRST_SORT, _FIRST_ARGSORT, _STABLE = 33, 36, 2
"""Places in a dtype's ``PyArray_ArrFuncs``, which has a function for each of three kinds."""


def bind(name: str, dtype: DType, is_stable: bool) -> BoundLoop | None:
    """Return the loop of "sort" or "argsort", or None if NumPy does not expose its function."""
    if (table := numpy_functions()) is None:
        return None
    prototype = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.py_object)
    functions = prototype(table[_GET_ARRAY_FUNCTIONS])(dtype)
    function = functions[(_FIRST_SORT if name == "sort" else _FIRST_ARGSORT) + _STABLE * is_stable]
    return (
        BoundLoop(compiled(_loop, dtype.itemsize, name == "argsort"), function)
        if function
        else None
    )


def _copy(
    code: LoopBuilder, size: int, target: tuple[str, Index], source: tuple[str, Index]
) -> None:
    """Emit a copy of a row, given a start and a step for each side, unless the starts are one."""
    (to, to_step), (start, step), length = target, source, code.sizes[0]

    def one(index: Index) -> None:
        item = code.register(f"load i{8 * size}, ptr {code.at(start, index, step)}, align 1")
        code.statement(f"store i{8 * size} {item}, ptr {code.at(to, index, to_step)}, align 1")

    def whole() -> None:
        code.define("", "declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)")
        count = code.scale(length, size)
        code.statement(
            f"call void @llvm.memcpy.p0.p0.i64(ptr {to}, ptr {start}, i64 {count}, i1 0)"
        )

    is_needed = code.value(f"icmp ne ptr {to}, {start}", BOOL, 1)
    is_dense = code.integer(step).test("eq", size) & code.integer(to_step).test("eq", size)
    code.when(is_needed & is_dense, whole)
    code.when(is_needed & (is_dense ^ True), lambda: code.repeat(0, length, 1, one))


def _loop(size: int, gives_indices: bool) -> str:
    """Write the loop for elements of this size. NumPy's functions take only contiguous rows."""
    code = LoopBuilder(2, 1, 2)
    (length,), (step, result_step) = code.sizes, code.core_steps
    result_size = 8 if gives_indices else size
    has_gaps = code.integer(step).test("ne", size) & gives_indices
    result_has_gaps = code.integer(result_step).test("ne", result_size)
    count = code.integer(length)
    result_bytes = result_has_gaps.select(count * result_size, 0)
    spare_result = code.allocate((result_bytes + has_gaps.select(count * size, 0)).name)
    spare = code.offset(spare_result, result_bytes.name)

    def sort_row(index: Index, status: LLVMValue | None) -> LLVMValue:
        assert status is not None
        source, target = code.row(index)
        result = code.register(f"select {result_has_gaps}, ptr {spare_result}, ptr {target}")
        given = f"ptr {result}, i64 {length}, ptr null"
        if gives_indices:
            values = code.register(f"select {has_gaps}, ptr {spare}, ptr {source}")
            _copy(code, size, (values, size), (source, step))
            code.repeat(0, length, 1, lambda n: code.store(code.at(result, n, 8), code.integer(n)))
            given = f"ptr {values}, {given}"
        else:
            _copy(code, size, (result, size), (source, step))
        own = code.value(f"call i32 %context({given})", INT32, 1)
        _copy(code, result_size, (target, result_step), (result, result_size))
        return status | own

    status = code.loop(0, code.rows, 1, sort_row, code.constant(0, INT32))
    code.free(spare_result)
    return code.module(status)
