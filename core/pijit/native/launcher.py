"""The code that runs a function's kernels: inline, by direct calls, or on the thread pool."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from pijit.fusion.control import Operand
from pijit.fusion.kernels import Core
from pijit.ir.symbolic import Dim
from pijit.native import frames
from pijit.native.builder import Code, Index
from pijit.native.codegen import emit_task, generate_kernel
from pijit.native.frames import Layout, Request
from pijit.native.indices import Indices
from pijit.native.plan import work_of
from pijit.tiling.program import Function, Operation, TileProgram

WORK_WORTH_SHARING = 400_000
"""Element operations. Below this, waking a worker takes longer than the work that it saves."""


class TaskGraph(NamedTuple):
    """Operations of fixed sizes, whose tasks the pool runs as their predecessors end."""

    function: Function
    calls: list[tuple[str, int]]
    """For each operation, its kernel's name and its first argument."""


class Slots:
    """Each slot's address is a local variable. So is the value of a scalar that loops use."""

    def __init__(self, code: Code, registers: dict[int, str]) -> None:
        self.code, self.registers = code, registers
        self._spilled: set[int] = set()

    def pointer(self, slot: int) -> str:
        if slot in self.registers and slot not in self._spilled:
            return f"%scalar{slot}"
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
    def __init__(
        self, layout: Layout, slots: Slots, ask: Callable[[Request, Indices], None]
    ) -> None:
        self.layout, self.slots, self.code, self.ask = layout, slots, slots.code, ask
        self.names: dict[int, str] = {}
        self.kernels: list[str] = []
        self.graphs: list[TaskGraph] = []
        self.may_share = False

    def run(self, function: Function, indices: Indices, in_loop: bool) -> Dim:
        """Gives roughly how much work that is."""
        total: Dim = 0
        operations = function.operations
        on_host = [operation.program.core is Core.HOST for operation in operations]
        for is_host, group in itertools.groupby(range(len(operations)), on_host.__getitem__):
            numbers = list(group)
            part = _part(function, range(numbers[0], numbers[-1] + 1))
            if is_host:
                for operation in part.operations:
                    with self.slots.in_memory(operation.operands):
                        self.ask(operation, indices)
                continue
            works = [work_of(operation.program) for operation in part.operations]
            total, work = total + sum(works), sum(works)
            is_large = isinstance(work, int) and work >= WORK_WORTH_SHARING
            is_cut = any(operation.program.tasks != 1 for operation in part.operations)
            if is_large and is_cut and len(numbers) > 1 and not function.symbols:
                self._run_graph(part, work, indices)
                continue
            for operation, own in zip(part.operations, works, strict=True):
                if in_loop and operation.program.tasks == 1:
                    self._run_inline(operation, indices)
                elif operation.program.tasks != 0:
                    self._run_grid(operation, own, indices)
        return total

    def _name(self, program: TileProgram) -> str:
        if id(program) not in self.names:
            name = self.names[id(program)] = f"kernel{len(self.names)}"
            kernel = generate_kernel(program, name, self.code.definitions)
            self.kernels.append(kernel.text)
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

    def _run_inline(self, operation: Operation, indices: Indices) -> None:
        pointers = [self.slots.address(operand, indices) for operand in operation.operands]
        scratch_size = emit_task(operation.program, pointers, indices, 0, "%scratch")
        self.layout.scratch_size = max(self.layout.scratch_size, scratch_size)

    def _helpers(self, work: Dim, tasks: Dim, indices: Indices) -> str:
        self.may_share = True
        worth = self.code.integer(indices(work)).binary("sdiv", WORK_WORTH_SHARING)
        return worth.intrinsic("smin", self.code.integer(indices(tasks - 1))).name

    def _run_grid(self, operation: Operation, work: Dim, indices: Indices) -> None:
        code, name, tasks = self.code, self._name(operation.program), operation.program.tasks

        def call(task: Index, _: object) -> None:
            code.statement(f"call void @{name}(ptr %arguments, i64 {task}, ptr %scratch)")

        with self.slots.in_memory(operation.operands):
            self._pass(operation, 0, indices)
            count = indices(tasks)
            if tasks == 1 or (isinstance(work, int) and work < WORK_WORTH_SHARING):
                code.loop(0, count, 1, call)
                return
            is_large = code.integer(indices(work)).test("ge", WORK_WORTH_SHARING)

            def share() -> None:
                helpers = self._helpers(work, tasks, indices)
                job = code.word("%frame", frames.GRID_JOB, "ptr")
                arguments = f"ptr %pool, ptr {job}, i64 {helpers}, ptr @{name}, i64 {count}"
                code.statement(f"call void @run_grid({arguments})")

            code.when(is_large, share)
            code.loop(0, is_large.select(0, code.integer(count)).name, 1, call)

    def _run_graph(self, function: Function, work: Dim, indices: Indices) -> None:
        code, calls, word = self.code, [], 0
        with self.slots.in_memory([x for each in function.operations for x in each.operands]):
            for operation in function.operations:
                calls.append((self._name(operation.program), word))
                word = self._pass(operation, word, indices)
            job = code.word(code.word("%frame", frames.GRAPH_JOBS, "ptr"), len(self.graphs), "ptr")
            helpers = self._helpers(work, function.most_vector_cores, indices)
            code.statement(f"call void @run_graph(ptr %pool, ptr {job}, i64 {helpers})")
        self.graphs.append(TaskGraph(function, calls))
