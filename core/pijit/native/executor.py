"""Compiles an encoded module to machine code, and runs it."""

import ctypes
from typing import Any

import numpy as np

from pijit.encoding import memory
from pijit.encoding.decoder import decode
from pijit.encoding.instance import instantiate
from pijit.errors import CheckFailed
from pijit.fusion import control
from pijit.fusion.kernels import Role
from pijit.ir import signature
from pijit.ir.symbolic import resolve
from pijit.ir.types import Array, TensorType
from pijit.native import llvm
from pijit.native.control import ENTRY, ControlProgram
from pijit.native.frames import Frame
from pijit.native.pool import TaskTable, shared_pool

_Entry = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.py_object, ctypes.py_object)


def _array_arguments(type: TensorType) -> tuple[Any, ...]:
    """For ``np.ndarray``, with sizes that may be symbolic."""
    if type.is_c_contiguous:
        return type.shape, type.dtype
    return type.shape, type.dtype, None, 0, tuple(n * type.dtype.itemsize for n in type.strides)


class NativeFunction:
    """Works from the encoded bytes alone."""

    def __init__(self, encoded: bytes) -> None:
        module = self.module = decode(encoded)
        self.pool, program = shared_pool(), ControlProgram(module)
        self.llvm_ir, launcher = program.text, program.launcher
        exported, optimized = [ENTRY, *launcher.names.values()], [ENTRY] * program.has_loops
        library = self._library = llvm.Library(program.text, exported, self.pool.imports, optimized)
        self._entry = _Entry(library.address(ENTRY))
        self._tables = [
            TaskTable(
                instantiate(function, {}, stitched=False),
                [(library.address(name), word) for name, word in calls],
            )
            for function, calls in launcher.graphs
        ]
        self._layout, self._failures = program.layout, program.failures
        self._may_share, self._origins = launcher.may_share, memory.input_origins(module)
        passed = [module.buffers[slot] for slot in self._layout.passed]
        outputs = (each.type for each in passed if each.role is Role.OUTPUT and each.type)
        self._output_layouts = tuple(map(_array_arguments, outputs))
        swaps = any(isinstance(step, control.Swap) for step in control.walk(module.steps))
        self._is_plain = not (self._layout.requests or swaps)
        """Whether Python has no part in a call, and the outputs are where they were passed."""
        self._places = [self._layout.passed.index(s) for s in module.outputs if self._is_plain]
        self._idle_frames: list[Frame] = []

    def __call__(self, *inputs: Array) -> list[Array]:
        try:
            frame = self._idle_frames.pop()
        except IndexError:
            frame = Frame(self._layout, self._tables, self.pool)
        layouts = self._output_layouts
        if self._origins:
            symbols, first = signature.bind(self._origins, inputs), self._layout.first_symbol
            frame.words[first : first + len(symbols)] = list(symbols.values())
            layouts = resolve(layouts, symbols)
        arrays = (*inputs, *[np.ndarray(*layout) for layout in layouts])
        if self._may_share and not self.pool.started:
            self.pool.start_workers()
        # After an exception the frame is dropped, since Python may have left it half updated.
        if self._is_plain:
            status = self._entry(frame.address, arrays, None)
            outputs = [arrays[place] for place in self._places]
        else:
            frame.borrow(arrays)
            status = self._entry(frame.address, arrays, frame.serve)
            outputs = [frame.held_by(slot) for slot in self.module.outputs]
            frame.give_back()
        self._idle_frames.append(frame)
        if status:
            raise CheckFailed(self._failures[status - 1].that, self._failures[status - 1].node)
        return outputs
