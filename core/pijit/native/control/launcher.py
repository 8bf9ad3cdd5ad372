"""Emits the code that runs a function's kernels: inline, by direct calls, or on the pool."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from pijit.ir.symbolic import Dim, static
from pijit.native.control.blas import WORK_WORTH_SHARING_BESIDE_BLAS
from pijit.native.control.effort import is_worth_inlining
from pijit.native.control.journals import Journals
from pijit.native.control.services import RuntimeCalls
from pijit.native.control.slots import SlotVariables
from pijit.native.kernels.codegen import NativeKernel, emit_task, generate_kernel
from pijit.native.kernels.plan import work_of
from pijit.native.llvm.builder import Index, LLVMValue
from pijit.native.math.indices import IndexEmitter
from pijit.native.routines import codegen as routines
from pijit.native.runtime.frames import FrameLayout
from pijit.native.runtime.pool import WORK_WORTH_RELEASING
from pijit.native.runtime.timing import Label
from pijit.program.control import HostCall, Operand
from pijit.program.cores import WORK_WORTH_SHARING, CoreKind
from pijit.program.functions import DeviceFunction
from pijit.program.operations import Operation

MAX_INLINED = 128
"""A loop calls a longer run of kernels, since LLVM's time grows faster than a function does."""
OnKernel = Callable[[str, NativeKernel], None]
"""Hears of each kernel as soon as its code is written, so that compiling it can begin."""


class TaskGraph(NamedTuple):
    """Operations of fixed sizes, whose tasks the pool runs as their predecessors end."""

    function: DeviceFunction
    calls: list[tuple[str, int, int]]
    """For each operation, its kernel's name, its first argument and its label."""


class Around(NamedTuple):
    """The innermost loop around the code that is being emitted."""

    is_tight: bool = False
    keeps_blas_awake: bool = False


def _part(function: DeviceFunction, chosen: range) -> DeviceFunction:
    """Return a range of a function's operations, with the edges that stay inside it."""
    operations = []
    for operation in function.operations[chosen.start : chosen.stop]:
        inside = (edge for edge in operation.successors if edge.consumer in chosen)
        edges = tuple(replace(edge, consumer=edge.consumer - chosen.start) for edge in inside)
        operations.append(replace(operation, successors=edges))
    return replace(function, operations=tuple(operations), incasts=(), outcasts=())


def _plain_call(name: str) -> str:
    return f"call void @{name}(ptr %arguments, i64 0, ptr %scratch)"


class Launcher:
    """The emitter of launches, which writes the kernels and task graphs that they need."""

    def __init__(
        self,
        layout: FrameLayout,
        slots: SlotVariables,
        services: RuntimeCalls,
        journals: Journals,
        on_kernel: OnKernel,
        is_hasty: bool,
    ) -> None:
        self.journals, self._on_kernel, self._is_hasty = journals, on_kernel, is_hasty
        self.layout, self.slots, self.code, self.services = layout, slots, slots.code, services
        self.names: dict[int, str] = {}
        self.kernel_names: dict[int, set[str]] = {}
        self.around = Around()
        self.beside_blas: set[int] = set()
        """The kernels that are kept to one thread, since BLAS's are awake."""
        self.graphs: list[TaskGraph] = []
        self.routines = routines.RoutineWriter(self.code.definitions)

    def run(self, number: int, indices: IndexEmitter, depth: int) -> None:
        """Emit one run of a function, with ``depth`` loops around it."""
        function = self.layout.module.functions[number]
        self.journals.before_run(number, indices)
        guarded = [self.journals.guards_scatter(number, each) for each in function.operations]
        alone = [
            is_guarded or operation.program.core is CoreKind.HOST
            for is_guarded, operation in zip(guarded, function.operations, strict=True)
        ]
        for is_alone, group in itertools.groupby(range(len(alone)), alone.__getitem__):
            places = list(group)
            if not is_alone:
                self._run_part(_part(function, range(places[0], places[-1] + 1)), indices, depth)
                continue
            for place in places:
                if guarded[place]:
                    self.journals.before_scatter(function.operations[place], indices)
                    self._run_part(_part(function, range(place, place + 1)), indices, depth)
                else:
                    self._run_on_host(function.operations[place], indices)

    def _run_part(self, part: DeviceFunction, indices: IndexEmitter, depth: int) -> None:
        """Emit operations as one task graph if that is worth it, and otherwise one by one."""
        works = [work_of(operation.program) for operation in part.operations]
        work = sum(works)
        if depth:
            self.services.spend(indices(work))
            may_be_long = work >= WORK_WORTH_RELEASING if isinstance(work, int) else depth == 1
            if may_be_long:
                self.services.look_for_signals()
        is_modest = isinstance(work, int) and work < WORK_WORTH_SHARING_BESIDE_BLAS
        is_alone = is_modest and self.around.keeps_blas_awake
        is_large = isinstance(work, int) and work >= WORK_WORTH_SHARING and not is_alone
        is_cut = any(operation.program.tasks != 1 for operation in part.operations)
        if is_large and is_cut and len(works) > 1 and not part.symbols:
            self.run_graph(part, indices)
            return
        for operation, own in zip(part.operations, works, strict=True):
            if depth and operation.program.tasks == 1:
                may_inline = self.around.is_tight and len(works) <= MAX_INLINED
                if may_inline and is_worth_inlining(operation, self._is_hasty):
                    self._run_inline(operation, indices)
                else:
                    self._call(operation, indices)
            elif operation.program.tasks != 0:
                # In a loop with this much work the workers stay awake, so any kernel is shared.
                is_busy = depth > 0 and is_large and isinstance(own, int)
                amount = max(static(own), WORK_WORTH_SHARING) if is_busy else own
                if is_alone:
                    amount = min(static(own), WORK_WORTH_SHARING - 1)
                    self.beside_blas.add(operation.kernel)
                self._run_grid(operation, amount, indices, depth > 0)

    def _name(self, operation: Operation) -> str:
        """Return the name of an operation's kernel, generating its code on first use."""
        program = operation.program
        if id(program) not in self.names:
            name = self.names[id(program)] = f"kernel{len(self.names)}"
            kernel = generate_kernel(program)
            self._on_kernel(name, kernel)
            self.code.define(name, f"declare void @{name}(ptr, i64, ptr) nounwind")
            self.layout.scratch_size = max(self.layout.scratch_size, kernel.scratch_size)
        self.kernel_names.setdefault(operation.kernel, set()).add(self.names[id(program)])
        return self.names[id(program)]

    def _pass(self, operation: Operation, first: int, indices: IndexEmitter) -> int:
        """Store an operation's arguments from word ``first`` on, and return the word after them."""
        return self._store(operation.operands, operation.program.symbols(), first, indices)

    def _store(
        self, operands: Sequence[Operand], symbols: Iterable[str], first: int, indices: IndexEmitter
    ) -> int:
        words: list[tuple[Index, str]]
        words = [(self.slots.address(each, indices), "ptr") for each in operands]
        words += [(indices.symbols[name], "i64") for name in symbols]
        for number, word in enumerate(words, first):
            self.code.set_word("%arguments", number, *word)
        self.layout.arguments = max(self.layout.arguments, first + len(words))
        return first + len(words)

    def _run_on_host(self, operation: Operation, indices: IndexEmitter) -> None:
        with self.slots.in_memory(operation.operands), self.services.timed(Label(operation.kernel)):
            self.services.ask(operation, indices)

    def _run_inline(self, operation: Operation, indices: IndexEmitter) -> None:
        with self.services.timed(Label(operation.kernel), work_of(operation.program)):
            pointers = [self.slots.address(operand, indices) for operand in operation.operands]
            self.code.kernel = operation.kernel
            scratch_size = emit_task(operation.program, pointers, indices, 0, "%scratch")
        self.layout.scratch_size = max(self.layout.scratch_size, scratch_size)

    def _call(self, operation: Operation, indices: IndexEmitter) -> None:
        """Emit a plain call of a kernel that has one task."""
        with self.slots.in_memory(operation.operands), self.services.timed(Label(operation.kernel)):
            self._pass(operation, 0, indices)
            self.code.statement(_plain_call(self._name(operation)))

    def _run_grid(
        self, operation: Operation, work: Dim, indices: IndexEmitter, in_loop: bool
    ) -> None:
        code, tasks = self.code, operation.program.tasks
        name, label = self._name(operation), self.layout.label(Label(operation.kernel))
        with self.slots.in_memory(operation.operands):
            self.services.post(label)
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
            code.when(is_plain, lambda: code.statement(_plain_call(name)))
            code.when(is_plain ^ True, launch)

    def run_routine(
        self, step: HostCall, routine: routines.Bound, indices: IndexEmitter, depth: int
    ) -> LLVMValue:
        """Emit the run of a host op's routine, and return whether Python must make the call."""
        operands = [each.operand for each in step.arguments + step.results]
        name, label = self.routines.function(routine), self.layout.label(Label(node=step.node))
        if depth:
            self.services.spend(indices(routine.work))
        with self.slots.in_memory(operands):
            self.services.post(label)
            self._store(operands, routine.symbols, routines.FIRST_POINTER, indices)
            call = f"call i64 @{name}(ptr %frame, ptr %arguments, i64 {label})"
            status = self.code.integer(self.code.register(call))
            self.services.exit_if_raised(status.test("ne", routines.RAISED))
        return status.test("eq", routines.NEEDS_PYTHON)

    def run_graph(self, function: DeviceFunction, indices: IndexEmitter) -> None:
        """Emit a launch of a task graph. Operations that repeat share their arguments."""
        calls, word, firsts = [], 0, {}
        with self.slots.in_memory([x for each in function.operations for x in each.operands]):
            for operation in function.operations:
                if (key := (operation.kernel, operation.operands)) not in firsts:
                    firsts[key], word = word, self._pass(operation, word, indices)
                label = self.layout.label(Label(operation.kernel))
                calls.append((self._name(operation), firsts[key], label))
            work = sum(work_of(operation.program) for operation in function.operations)
            sizes = f"i64 {indices(work)}, i64 {indices(function.most_vector_cores)}"
            self.services.call("run_graph", f"i64 {len(self.graphs)}, {sizes}")
        self.graphs.append(TaskGraph(function, calls))
