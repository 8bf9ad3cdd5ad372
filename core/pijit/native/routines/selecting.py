"""Inner loops for ``partition`` and ``argpartition``, which call NumPy's C API with the GIL.

NumPy exposes no function for one row, and only its own algorithm leaves the rest in its order.
"""

from functools import cache

import numpy as np

from pijit.ir.types import BOOL, DType
from pijit.native.llvm.compiler import Library
from pijit.native.llvm.linking import address, immortal, python_imports, words
from pijit.native.routines.interface import INT32, BoundLoop, LoopBuilder
from pijit.native.runtime.calls import numpy_functions

_FUNCTIONS = {"NewFromDescr": 94, "CopyInto": 50, "Partition": 296, "ArgPartition": 297}
"""Places in NumPy's table of C functions."""
_WRITEABLE = 0x0400
_DECLARATIONS = """
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare void @Py_IncRef(ptr)
declare void @Py_DecRef(ptr)
declare ptr @PyArray_NewFromDescr(ptr, ptr, i32, ptr, ptr, ptr, i32, ptr)
declare i32 @PyArray_CopyInto(ptr, ptr)
declare i32 @PyArray_Partition(ptr, ptr, i32, i32)
declare ptr @PyArray_ArgPartition(ptr, ptr, i32, i32)"""


def _loop(gives_indices: bool) -> str:
    """Write the loop. Its context has the array class, both operands' dtypes, and ``kth``."""
    code = LoopBuilder(2, 1, 2)
    code.define("declarations", _DECLARATIONS)
    cls, *dtypes, kth = (code.word("%context", n, "ptr") for n in range(4))
    gil = code.register("call i32 @PyGILState_Ensure()")

    def matrix(operand: int) -> str:
        strides = code.variable("[2 x i64]")
        for axis, steps in enumerate((code.row_steps, code.core_steps)):
            code.set_word(strides, axis, steps[operand])
        code.statement(f"call void @Py_IncRef(ptr {dtypes[operand]})")
        form = f"ptr {cls}, ptr {dtypes[operand]}, i32 2, ptr %sizes, ptr {strides}"
        memory = f"ptr {code.starts[operand]}, i32 {_WRITEABLE * operand}, ptr null"
        return code.register(f"call ptr @PyArray_NewFromDescr({form}, {memory})")

    def status_of(function: str, given: str) -> None:
        code.store(status, code.value(f"call i32 @PyArray_{function}({given})", INT32, 1))

    def select() -> None:
        options = f"ptr {kth}, i32 1, i32 0"
        if gives_indices:
            indices = code.register(f"call ptr @PyArray_ArgPartition(ptr {source}, {options})")
            is_made = code.value(f"icmp ne ptr {indices}, null", BOOL, 1)
            code.when(is_made, lambda: status_of("CopyInto", f"ptr {target}, ptr {indices}"))
            code.statement(f"call void @Py_DecRef(ptr {indices})")
        else:
            status_of("CopyInto", f"ptr {target}, ptr {source}")
            is_copied = code.load(status, INT32).test("eq", 0)
            code.when(is_copied, lambda: status_of("Partition", f"ptr {target}, {options}"))

    source, target, status = matrix(0), matrix(1), code.variable("i32")
    code.store(status, code.constant(-1, INT32))
    has_source, has_target = (
        code.value(f"icmp ne ptr {x}, null", BOOL, 1) for x in (source, target)
    )
    code.when(has_source & has_target, select)
    for each in (source, target):
        code.statement(f"call void @Py_DecRef(ptr {each})")
    code.statement(f"call void @PyGILState_Release(i32 {gil})")
    return code.module(code.load(status, INT32))


@cache
def _function(gives_indices: bool) -> int:
    text, table = _loop(gives_indices), numpy_functions()
    imports = python_imports(text) | {f"PyArray_{k}": table[n] for k, n in _FUNCTIONS.items()}
    return immortal(Library(text, ["loop"], imports, level=0)).address("loop")


def bind(name: str, dtypes: tuple[DType, ...], kth: tuple[int, ...]) -> BoundLoop | None:
    """Return the loop of "partition" or "argpartition", or None if NumPy has another ABI."""
    if numpy_functions() is None:
        return None
    objects = immortal((np.ndarray, *dtypes, np.array(kth, np.intp)))
    return BoundLoop(_function(name == "argpartition"), address(immortal(words(*map(id, objects)))))
