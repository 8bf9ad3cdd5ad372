"""The form of an inner loop, which is that of NumPy's strided loops, and help in writing one."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from pijit.ir.types import BOOL
from pijit.native.llvm.builder import FunctionBuilder, Index, LLVMValue
from pijit.native.llvm.compiler import Library
from pijit.native.llvm.linking import immortal, python_imports

INT32 = np.dtype(np.int32)


class BoundLoop(NamedTuple):
    """The addresses of a loop, and of its first and last arguments."""

    function: int
    context: int = 0
    auxiliary: int = 0


class LoopBuilder(FunctionBuilder):
    """The body of an inner loop. It returns 0, or anything else to leave the op to Python."""

    def __init__(self, operands: int, core_sizes: int, core_steps: int) -> None:
        super().__init__({})
        self.starts = [self.word("%pointers", n, "ptr") for n in range(operands)]
        self.rows, *self.sizes = (self.word("%sizes", n) for n in range(1 + core_sizes))
        steps = [self.word("%steps", n) for n in range(operands + core_steps)]
        self.row_steps, self.core_steps = steps[:operands], steps[operands:]

    def at(self, pointer: str, index: Index, step: Index) -> str:
        return self.offset(pointer, self.scale(index, step))

    def row(self, index: Index) -> list[str]:
        """Return where each operand's row starts."""
        return [
            self.at(p, index, step) for p, step in zip(self.starts, self.row_steps, strict=True)
        ]

    def give_up_if(self, test: LLVMValue) -> None:
        name = self.fresh("fit")
        self.branch(test, f"{name}.not", name)
        self.start_block(f"{name}.not")
        self.statement("ret i32 -1")
        self.start_block(name)

    def allocate(self, size: Index) -> str:
        """Return memory that ``free`` must be given. Neither needs the GIL."""
        self.define("", "declare ptr @PyMem_RawMalloc(i64)")
        memory = self.register(f"call ptr @PyMem_RawMalloc(i64 {size})")
        self.give_up_if(self.value(f"icmp eq ptr {memory}, null", BOOL, 1))
        return memory

    def free(self, memory: str) -> None:
        self.define("", "declare void @PyMem_RawFree(ptr)")
        self.statement(f"call void @PyMem_RawFree(ptr {memory})")

    def module(self, status: LLVMValue | None = None) -> str:
        """End the loop, and return the IR of a module in which it is ``@loop``."""
        self.statement(f"ret {status or 'i32 0'}")
        signature = "i32 @loop(ptr %context, ptr %pointers, ptr %sizes, ptr %steps, ptr %auxiliary)"
        return "\n\n".join([self.function(signature), *self.definitions.values()])


@cache
def started(write: Callable[..., str], *options: object, is_optimized: bool = False) -> Library:
    """Return the library of the module that ``write`` gives. LLVM may still be at work on it."""
    text = write(*options)
    return immortal(Library(text, ["loop"], python_imports(text), is_optimized))


def compiled(write: Callable[..., str], *options: object, is_optimized: bool = False) -> int:
    """Return the address of that module's loop."""
    return started(write, *options, is_optimized=is_optimized).address("loop")
