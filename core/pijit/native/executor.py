"""Compiles an encoded module to machine code, and runs it."""

import ctypes
from collections.abc import Callable, Collection
from functools import partial
from typing import NoReturn

from pijit.encoding import memory
from pijit.encoding.decoder import decode
from pijit.encoding.instance import instantiate
from pijit.errors import CheckFailed, NoMemoryAfterWrite
from pijit.ir import exits, signature
from pijit.ir.listening import Listener
from pijit.ir.types import Array
from pijit.native.control.codegen import ENTRY, SIZES, ControlProgram
from pijit.native.control.services import (
    EXITED,
    FIRST_FAILURE,
    OUT_OF_MEMORY,
    OUT_OF_MEMORY_AFTER_WRITE,
    STATUS_BITS,
)
from pijit.native.kernels.library import KernelCode
from pijit.native.llvm import compiler
from pijit.native.llvm.linking import address, words
from pijit.native.runtime import calls, frames
from pijit.native.runtime.frames import CallFrame, IdleFrames
from pijit.native.runtime.pool import KernelCall, TaskTable, shared_pool
from pijit.native.runtime.requests import NOTHING, allocator
from pijit.native.runtime.timing import RunTimes, TaskLog, symbols_given
from pijit.program import control
from pijit.program.buffers import Role

_Entry = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)
_DIVERTED = 0
"""The word of a ``Signature`` that sends calls the slow way."""


def _fail(failures: list[control.Check | control.Assume], status: int) -> NoReturn:
    """Raise the exception that a control program's positive status stands for."""
    passed, status = divmod(status, 1 << STATUS_BITS)
    if (watch := exits.WATCH.get()) is not None:
        watch.passed = passed
        if status == EXITED:
            raise watch.take_exit()
    if status == OUT_OF_MEMORY:
        raise MemoryError("there is no memory to save an array in before it is written")
    if status == OUT_OF_MEMORY_AFTER_WRITE:
        raise NoMemoryAfterWrite("there is no memory for an array")
    failure = failures[status - FIRST_FAILURE]
    raise CheckFailed(failure.that, failure.node)


class NativeFunction:
    """A callable that runs encoded bytes as machine code.

    ``at_risk`` has the inputs that a failed call should leave as they were. ``is_listed`` says that
    ``assembly`` will be asked for. ``unbounded`` has the nodes whose arrays may be too large for
    memory, so that an input that is written before them is at risk too. ``listener`` hears of
    floating-point errors, and a call that it fails is undone. ``is_hasty`` spares LLVM's passes.
    ``is_fresh`` says that this process has just encoded the bytes.
    """

    make_shortcut = staticmethod(calls.shortcut)

    def __init__(
        self,
        encoded: bytes,
        at_risk: Collection[int] = (),
        is_listed: bool = False,
        unbounded: Collection[int] = (),
        listener: Listener | None = None,
        is_hasty: bool = False,
        is_fresh: bool = False,
    ) -> None:
        module = self.module = decode(encoded, is_fresh)
        kernels = self._kernels = KernelCode(is_listed)
        program = ControlProgram(module, at_risk, unbounded, listener, kernels.add, is_hasty)
        self.is_hasty = program.is_hasty
        """Whether it has a tight loop that was left unoptimized."""
        kernels.compile_the_rest()
        self.undone = program.undone
        """The inputs that a failed call puts back as they were."""
        self.loop_notes, launcher = program.loop_notes, program.launcher
        """By node, how each loop runs, or why its trips were not stitched."""
        self.draws_in_python = program.draws_in_python
        """The number of draws that have no machine code, and so are host ops."""
        self.kernel_names = launcher.kernel_names
        """By kernel, its functions in the IR and the assembly. One that is only inline has none."""
        self.beside_blas = launcher.beside_blas
        """The kernels that are kept to one thread, since BLAS's are awake around them."""
        self._control_text = program.text
        library = self._library = compiler.Library(
            program.text, [ENTRY, SIZES], None, program.runs_passes, program.level, is_listed
        )
        instances = [instantiate(each.function, {}, stitched=False) for each in launcher.graphs]
        self.pool, addresses = shared_pool(), kernels.link()
        library.link(
            self.pool.imports | program.draws.imports | launcher.routines.imports() | addresses
        )
        self.was_cached = library.was_cached and kernels.was_cached
        """Whether the machine code came from the disk cache."""
        self._entry = _Entry(library.address(ENTRY))
        self._tables = [
            TaskTable(instance, [KernelCall(addresses[name], *rest) for name, *rest in graph.calls])
            for instance, graph in zip(instances, launcher.graphs, strict=True)
        ]
        self.layout = program.layout
        """It has the labels that calls post, and the counts of calls and trips."""
        self._origins = memory.input_origins(module)
        passed = [module.buffers[slot] for slot in self.layout.passed]
        self._types = [each.type for each in passed if each.type]
        self._inputs = sum(each.role is Role.INPUT for each in passed)
        self._allocators = list(map(allocator, passed[self._inputs :]))
        self._idle_frames = IdleFrames()
        self._observers: list[Callable[[RunTimes], object]] = []
        self._fail = partial(_fail, program.failures)
        self._signature, *self._signature_tables = self._describe(program.shape_arguments)

    @property
    def llvm_ir(self) -> str:
        return f"{self._control_text}\n\n; The kernels' module\n\n{self._kernels.text}"

    def assembly(self) -> str:
        """Return the host CPU's assembly for the control program and the kernels."""
        return self._library.assembly() + self._kernels.assembly()

    def measure_next(self, observer: Callable[[RunTimes], object]) -> None:
        """Have the next call time itself and tell ``observer``, even if it fails.

        This takes the place of an observer that is still waiting.
        """
        self._observers[:] = [observer]
        self._signature[_DIVERTED] = 1

    def quickest(
        self, on_error: Callable[[BaseException], None]
    ) -> Callable[..., list[Array]] | None:
        """Return a builtin that does the same, or None if this process can have none.

        It trusts its inputs to have the right types. ``on_error`` sees any exception, and may raise
        another in its place.
        """
        return calls.builtin("call_graph", self._signature, on_error, self)

    def _describe(self, shape_arguments: list[int]) -> list[Array]:
        """Return the ``Signature`` of ``calls.ll``, and the tables that it points to."""
        layout, types, library = self.layout, self._types, self._library
        passed = zip(layout.passed, types, [0] * self._inputs + shape_arguments, strict=True)
        origins = [
            (layout.symbol_word(name), i, axis, types[i].dtype.itemsize if is_stride else 0)
            for name, (i, axis, is_stride) in self._origins.items()
        ]
        tables = [
            words(*(x for s, t, at in passed for x in (s, id(t.dtype), t.rank, at)), *[-1] * 4),
            words(*(x for origin in origins for x in origin), *[-1] * 4),
            words(*self.module.outputs),
            words(*layout.passed, *layout.late_outputs, -1),
        ]
        passed_at, origins_at, outputs_at, released_at = map(address, tables)
        signature = words(
            *(0, id(self._idle_frames), id(self), id(self._fail)),
            *(library.address(ENTRY), library.address(SIZES), self._inputs, passed_at, origins_at),
            *(len(self.module.outputs), outputs_at, released_at, id(NOTHING)),
        )
        return [signature, *tables]

    def __call__(self, *inputs: Array) -> list[Array]:
        if not self._observers:
            return self._run(inputs, None)
        self._signature[_DIVERTED] = 0
        try:
            observer = self._observers.pop()
        except IndexError:  # Another thread's call is the one that is measured.
            return self._run(inputs, None)
        log = TaskLog(list(self.layout.labels), symbols_given(self.module, inputs))
        try:
            return self._run(inputs, log)
        finally:
            observer(log.finish(self.pool.threads))

    def _run(self, inputs: tuple[Array, ...], log: TaskLog | None) -> list[Array]:
        try:
            frame = self._idle_frames.pop()
        except IndexError:
            frame = CallFrame(self.layout, self._tables, self.pool, self._idle_frames)
        symbols, first = signature.bind(self._origins, inputs), self.layout.first_symbol
        frame.words[first : first + len(symbols)] = list(symbols.values())
        frame.borrow((*inputs, *[allocate(symbols) for allocate in self._allocators]))
        frame.words[frames.LOG] = log.address if log else 0
        # After an exception the frame is dropped, since Python may have left it half updated.
        status = self._entry(frame.address)
        frame.words[frames.LOG] = 0
        outputs = [frame.held_by(slot) for slot in self.module.outputs]
        frame.give_back()
        if status:
            self._fail(status)
        return outputs
