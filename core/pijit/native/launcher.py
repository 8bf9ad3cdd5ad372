"""The code that runs a function's kernels: inline, by direct calls, or on the thread pool."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from pijit.fusion.control import Operand
from pijit.fusion.kernels import Core
from pijit.ir.symbolic import Dim
from pijit.native import frames
from pijit.native.builder import Code, Index
from pijit.native.codegen import emit_task, generate_kernel
from pijit.native.frames import Layout
from pijit.native.indices import Indices
from pijit.native.plan import work_of
from pijit.native.pool import WORK_WORTH_RELEASING, WORK_WORTH_SHARING
from pijit.native.services import Services
from pijit.native.timing import Label
from pijit.tiling.program import Function, Operation, TileProgram


class TaskGraph(NamedTuple):
    """Operations of fixed sizes, whose tasks the pool runs as their predecessors end."""

    function: Function
    calls: list[tuple[str, int, int]]
    """For each operation, its kernel's name, its first argument and its label."""


class Slots:
    """Each slot's address is a local variable. So is the value of a scalar that loops use."""

    def __init__(self, code: Code, registers: dict[int, str], fixed: Sequence[int]) -> None:
        self.code, self.registers = code, registers
        self.fixed = fixed
        """The slots that keep one block throughout, which no other slot's writes reach."""
        self._spilled: set[int] = set()

    def pointer(self, slot: int) -> str:
        if slot in self.registers and slot not in self._spilled:
            return f"%scalar{slot}"
        if slot in self.fixed:
            return f"%block{slot}"
        return self.code.register(f"load ptr, ptr %slot{slot}")

    def address(self, operand: Operand, indices: Indices) -> str:
        return self.code.offset(self.pointer(operand.slot), indices(operand.offset))

    def reload(self, slot: int) -> None:
        pointer = self.code.word("%frame", Layout.slot_word(slot, frames.POINTER), "ptr")
        self.code.statement(f"store ptr {pointer}, ptr %slot{slot}")

    def _move(self, slot: int, source: str, target: str) -> None:
        type = self.registers[slot]
        value = self.code.register(f"load {type}, ptr {source}, align 1")
        self.code.statement(f"store {type} {value}, ptr {target}, align 1")

    @contextmanager
    def in_memory(self, operands: Sequence[Operand]) -> Iterator[None]:
        """Other functions find the scalars among these in the frame, so variables stay local."""
        self._spilled = {operand.slot for operand in operands} & self.registers.keys()
        homes = {slot: self.pointer(slot) for slot in sorted(self._spilled)}
        for slot, home in homes.items():
            self._move(slot, f"%scalar{slot}", home)
        yield
        self._spilled = set()
        for slot, home in homes.items():
            self._move(slot, home, f"%scalar{slot}")


def _part(function: Function, chosen: range) -> Function:
    """A run of a function's operations, with the edges that stay inside it."""
    operations = []
    for operation in function.operations[chosen.start : chosen.stop]:
        inside = (edge for edge in operation.successors if edge.consumer in chosen)
        edges = tuple(replace(edge, consumer=edge.consumer - chosen.start) for edge in inside)
        operations.append(replace(operation, successors=edges))
    return replace(function, operations=tuple(operations), incasts=(), outcasts=())


class Launcher:
    def __init__(self, layout: Layout, slots: Slots, services: Services) -> None:
        self.layout, self.slots, self.code, self.services = layout, slots, slots.code, services
        self.names: dict[int, str] = {}
        self.kernels: list[str] = []
        self.definitions: dict[str, str] = {}
        """What the kernels share. They are a module of their own, which sees no passes."""
        self.graphs: list[TaskGraph] = []

    def run(self, function: Function, indices: Indices, depth: int) -> None:
        """``depth`` counts the loops around it."""
        operations = function.operations
        on_host = [operation.program.core is Core.HOST for operation in operations]
        for is_host, group in itertools.groupby(range(len(operations)), on_host.__getitem__):
            numbers = list(group)
            part = _part(function, range(numbers[0], numbers[-1] + 1))
            if is_host:
                for operation in part.operations:
                    self._run_on_host(operation, indices)
                continue
            works = [work_of(operation.program) for operation in part.operations]
            work = sum(works)
            if depth:
                self.services.spend(indices(work))
                if work >= WORK_WORTH_RELEASING if isinstance(work, int) else depth == 1:
                    self.services.look_for_signals()
            is_large = isinstance(work, int) and work >= WORK_WORTH_SHARING
            is_cut = any(operation.program.tasks != 1 for operation in part.operations)
            if is_large and is_cut and len(numbers) > 1 and not function.symbols:
                self._run_graph(part, work, indices)
                continue
            for operation, own in zip(part.operations, works, strict=True):
                if depth and operation.program.tasks == 1:
                    self._run_inline(operation, indices)
                elif operation.program.tasks != 0:
                    self._run_grid(operation, own, indices, depth > 0)

    def _name(self, program: TileProgram) -> str:
        if id(program) not in self.names:
            name = self.names[id(program)] = f"kernel{len(self.names)}"
            kernel = generate_kernel(program, name, self.definitions)
            self.kernels.append(kernel.text)
            self.code.define(name, f"declare void @{name}(ptr, i64, ptr) nounwind")
            self.layout.scratch_size = max(self.layout.scratch_size, kernel.scratch_size)
        return self.names[id(program)]

    def _pass(self, operation: Operation, first: int, indices: Indices) -> int:
        """Store an operation's arguments from word ``first`` on. Gives the word after them."""
        words: list[tuple[Index, str]]
        words = [(self.slots.address(each, indices), "ptr") for each in operation.operands]
        words += [(indices.symbols[name], "i64") for name in operation.program.symbols()]
        for number, word in enumerate(words, first):
            self.code.set_word("%arguments", number, *word)
        self.layout.arguments = max(self.layout.arguments, first + len(words))
        return first + len(words)

    def _run_on_host(self, operation: Operation, indices: Indices) -> None:
        with self.slots.in_memory(operation.operands), self.services.timed(Label(operation.kernel)):
            self.services.ask(operation, indices)

    def _run_inline(self, operation: Operation, indices: Indices) -> None:
        with self.services.timed(Label(operation.kernel)):
            pointers = [self.slots.address(operand, indices) for operand in operation.operands]
            scratch_size = emit_task(operation.program, pointers, indices, 0, "%scratch")
        self.layout.scratch_size = max(self.layout.scratch_size, scratch_size)

    def _run_grid(self, operation: Operation, work: Dim, indices: Indices, in_loop: bool) -> None:
        code, tasks = self.code, operation.program.tasks
        name, label = self._name(operation.program), self.layout.label(Label(operation.kernel))
        with self.slots.in_memory(operation.operands):
            self._pass(operation, 0, indices)
            count, amount = code.integer(indices(tasks)), code.integer(indices(work))

            def launch() -> None:
                self.services.call("run_grid", f"ptr @{name}, i64 {label}, {count}, {amount}")

            if not in_loop or isinstance(tasks, int):
                launch()
                return
            # A loop over slices that turn out to be short makes a plain call in each trip.
            is_short = count.test("eq", 1) & amount.test("lt", WORK_WORTH_RELEASING)
            is_plain = is_short & (self.services.is_timed ^ True)
            call = f"call void @{name}(ptr %arguments, i64 0, ptr %scratch)"
            code.when(is_plain, lambda: code.statement(call))
            code.when(is_plain ^ True, launch)

    def _run_graph(self, function: Function, work: Dim, indices: Indices) -> None:
        calls, word = [], 0
        with self.slots.in_memory([x for each in function.operations for x in each.operands]):
            for operation in function.operations:
                label = self.layout.label(Label(operation.kernel))
                calls.append((self._name(operation.program), word, label))
                word = self._pass(operation, word, indices)
            sizes = f"i64 {indices(work)}, i64 {indices(function.most_vector_cores)}"
            self.services.call("run_graph", f"i64 {len(self.graphs)}, {sizes}")
        self.graphs.append(TaskGraph(function, calls))
