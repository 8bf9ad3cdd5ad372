"""Compiles a module's control program into one LLVM function, which runs a whole call."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from pijit.encoding.memory import input_origins
from pijit.ir import ops
from pijit.ir.draws import is_draw
from pijit.ir.generators import has_reentrant_locks
from pijit.ir.listening import Listener
from pijit.ir.symbolic import Dim, name_of
from pijit.ir.types import BOOL, INT64, DType, TensorType
from pijit.native.control import effort
from pijit.native.control.assumptions import all_hold
from pijit.native.control.blas import keeps_blas_awake
from pijit.native.control.dirty import DirtyTracking
from pijit.native.control.journals import Journals, runs_at_risk
from pijit.native.control.launcher import Around, Launcher, OnKernel
from pijit.native.control.loops import LoopWriter, Stitched, fixed_work, is_inline
from pijit.native.control.reserving import inputs_written, reserve_early, runs_in
from pijit.native.control.services import FIRST_FAILURE, RuntimeCalls
from pijit.native.control.slots import SlotVariables
from pijit.native.control.stitching import stitch
from pijit.native.control.watching import FlagTest, with_flag_test
from pijit.native.llvm.builder import FunctionBuilder, Index, LLVMValue, element_type
from pijit.native.llvm.places import NodePlace
from pijit.native.math.indices import IndexEmitter
from pijit.native.random import codegen as draws
from pijit.native.routines import codegen as routines
from pijit.native.runtime import frames
from pijit.native.runtime.frames import FrameLayout
from pijit.native.runtime.quick_draws import MESSAGE_BYTES
from pijit.native.runtime.timing import Label
from pijit.program import control
from pijit.program.buffers import Buffer, Role
from pijit.program.control import Operand, Step
from pijit.program.module import Module

ENTRY = "control"
"""The function that runs a call on a frame. It returns 0, or a status from ``services``."""
SIZES = "sizes"
"""The function that writes the shapes of a call's first outputs, or returns false if too large."""
MAX_OPTIMIZED_STEPS = 256
"""A control program with more steps and buffers than this, and no tight loop, is not optimized."""


def _storage_type(buffer: Buffer) -> str:
    assert buffer.type is not None
    dtype = buffer.type.dtype
    if dtype.kind == "c":
        return f"[2 x {element_type(ops.part_dtype(dtype))}]"
    return "i8" if dtype == BOOL else element_type(dtype)


def _layout_words(type: TensorType, is_zeroed: bool) -> list[Dim]:
    """Return the words that tell ``pass`` in ``calls.ll`` how to allocate an output."""
    if is_zeroed:
        return [2 if type.is_c_contiguous else 3]
    if type.is_c_contiguous:
        return [0]
    return [1, *(stride * type.dtype.itemsize for stride in type.strides)]


def _place_of(step: Step) -> NodePlace | None:
    return None if isinstance(step, control.Run) or step.node < 0 else NodePlace(step.node)


def _symbols_of(module: Module) -> list[str]:
    """Return the names of all the module's symbols, those of the inputs first."""
    names = list(input_origins(module))
    for step in control.walk(module.steps):
        names += control.symbols_defined(step)
        if isinstance(step, control.Loop) and step.symbol:
            names.append(step.symbol)
    return list(dict.fromkeys(names))


class ControlProgram:
    """The LLVM IR of a module: ``text`` for its steps, and a ``launcher`` with their kernels.

    ``at_risk`` has the inputs that a failed check should leave as they were, and ``unbounded`` the
    nodes for which a lack of memory should.
    """

    def __init__(
        self,
        module: Module,
        at_risk: Collection[int] = (),
        unbounded: Collection[int] = (),
        listener: Listener | None = None,
        on_kernel: OnKernel = lambda name, kernel: None,
        is_hasty: bool = False,
    ) -> None:
        module, short_of_memory = reserve_early(module, unbounded)
        self.undone = frozenset([*at_risk, *short_of_memory])
        if listener and listener.watched:
            module, before_the_test = with_flag_test(module, self.undone)
            self.undone |= before_the_test
        tracked = set(runs_at_risk(module.steps))
        self._final_writers = {
            function
            for function, inputs in enumerate(inputs_written(module))
            if inputs and not (function in tracked and inputs <= self.undone)
        }
        """The functions whose writes to inputs cannot be undone."""
        self._tracking = DirtyTracking(module, self.undone, tracked)
        module = self._tracking.module
        self.module, self.code = module, FunctionBuilder({})
        self.layout = FrameLayout(module, _symbols_of(module), listener)
        self.failures: list[control.Check | control.Assume] = []
        loops = (step for step in control.walk(module.steps) if isinstance(step, control.Loop))
        self._tight = {id(loop) for loop in loops if effort.is_tight(module, loop)}
        self.is_optimized = bool(self._tight)
        """Whether ``text`` is written for LLVM's passes."""
        self.is_hasty = is_hasty and self.is_optimized
        self.runs_passes = self.is_optimized and not is_hasty
        self.level = 2 if self.is_optimized else 0
        """The effort that should go into choosing its instructions and registers."""
        scalars = ((s, each) for s, each in enumerate(module.buffers) if each.role is Role.SCALAR)
        registers = {slot: _storage_type(each) for slot, each in scalars if self.is_optimized}
        swaps = (step for step in control.walk(module.steps) if isinstance(step, control.Swap))
        self._swapped = {slot for step in swaps for slot in (step.first, step.second)}
        stay = (s for s, each in enumerate(module.buffers) if not each.late and s not in registers)
        fixed = [slot for slot in stay if slot not in self._swapped and self.is_optimized]
        self.slots = SlotVariables(self.code, registers, fixed)
        self.services = RuntimeCalls(self.code, self.layout)
        self.journals = Journals(self._tracking, self.undone, self.slots, self.services)
        self.launcher = Launcher(
            self.layout, self.slots, self.services, self.journals, on_kernel, is_hasty
        )
        self.draws = draws.DrawWriter(self.code, self.slots.address, self.services.call_with_gil)
        self.draws_in_python = 0
        self.loop_notes: dict[int, str] = {}
        self._depth = 0
        with self._weighing(module.steps):
            self._steps(module.steps, self._begin())
        self.services.end()
        if self.is_hasty:
            self.level = 0
        self.shape_arguments: list[int] = []
        """For each output that a call starts with, the argument where ``SIZES`` puts its shape."""
        functions = [*self._entry(), self._sizes(), *self.code.definitions.values()]
        self.text = "\n\n".join([f"; {self._effort_in_words}", *functions])

    @property
    def _effort_in_words(self) -> str:
        if self.is_hasty:
            return "The control program should run only briefly, so its loops are not optimized."
        if self.is_optimized:
            return "The control program has a tight loop, so LLVM's passes run on it."
        if self.level:
            return "The control program has a loop over elements, so its code is chosen with care."
        return "The control program only stands between kernels, so it is not optimized."

    @contextmanager
    def _weighing(self, steps: Sequence[Step]) -> Iterator[None]:
        """Raise ``level`` if the steps' code, emitted inside, loops over many elements itself."""
        before, self.code.trips = self.code.trips, 0
        yield
        if self.code.trips * effort.WORK_TO_HIDE_A_TRIP > effort.least_work(self.module, steps):
            self.level = 2
        self.code.trips += before

    def _entry(self) -> list[str]:
        """Return the entry function, and the function of the steps that it calls.

        There are two because only a parameter can be declared free of aliases.
        """
        code, fixed = FunctionBuilder({}), self.slots.fixed
        pointers = {"%scratch": frames.SCRATCH}
        pointers |= {f"%block{s}": self.layout.slot_word(s, frames.POINTER) for s in fixed}
        given = "".join(f", ptr {code.word('%frame', word, 'ptr')}" for word in pointers.values())
        code.statement(f"ret i64 {code.register(f'call i64 @steps(ptr %frame{given})')}")
        parameters = "".join(f", ptr noalias {name}" for name in pointers)
        return [
            code.function(f"i64 @{ENTRY}(ptr %frame)"),
            self.code.function(
                f"internal i64 @steps(ptr %frame{parameters}) {self._optimization_attributes}"
            ),
        ]

    @property
    def _optimization_attributes(self) -> str:
        """The attributes that say how hard LLVM should work on the steps.

        Its time grows faster than a function does, and code that runs once gains little.
        """
        size = len(self.module.buffers) + sum(1 for _ in control.walk(self.module.steps))
        is_too_long = size > MAX_OPTIMIZED_STEPS and not self.is_optimized
        return "noinline optnone" if is_too_long else "noinline"

    def _input_symbols(self, code: FunctionBuilder) -> IndexEmitter:
        words = {name: self.layout.symbol_word(name) for name in input_origins(self.module)}
        return IndexEmitter(code, {name: code.word("%frame", word) for name, word in words.items()})

    def _sizes(self) -> str:
        """Return the ``SIZES`` function. It writes each shape, and then its layout."""
        code, layout = FunctionBuilder(self.code.definitions), self.layout
        indices, too_large, word = self._input_symbols(code), code.constant(False, BOOL), 0
        for buffer in (self.module.buffers[slot] for slot in layout.passed):
            if buffer.role is Role.OUTPUT and (type := buffer.type):
                self.shape_arguments.append(word)
                for dim in (*type.shape, *_layout_words(type, buffer.is_zeroed)):
                    code.set_word("%frame", layout.first_argument + word, indices(dim))
                    if not isinstance(dim, int) and not name_of(dim):
                        too_large |= indices.may_wrap(dim)
                    word += 1
        layout.arguments = max(layout.arguments, word)
        code.statement(f"ret {too_large ^ True}")
        attributes = " noinline optnone" if word > MAX_OPTIMIZED_STEPS else ""
        return code.function(f"i1 @{SIZES}(ptr %frame){attributes}")

    def _begin(self) -> IndexEmitter:
        """Emit the prologue, and return the symbols that the inputs define."""
        code, layout = self.code, self.layout
        for slot in range(len(self.module.buffers)):
            code.statement(f"%slot{slot} = alloca ptr")
        for slot, type in self.slots.registers.items():
            code.statement(f"%scalar{slot} = alloca {type}")
            code.statement(f"store {type} zeroinitializer, ptr %scalar{slot}")
        code.statement(f"%arguments = getelementptr i64, ptr %frame, i64 {layout.first_argument}")
        self.services.begin()
        if any(isinstance(step, FlagTest) for step in self.module.steps):
            self.services.watch_flags()
        # Python and the workers reach these through the frame, which LLVM has to allow for.
        code.statement(
            f"store volatile ptr %scratch, ptr {code.offset('%frame', 8 * frames.SCRATCH)}"
        )
        for slot in self.slots.fixed:
            word = code.offset("%frame", 8 * layout.slot_word(slot, frames.POINTER))
            code.statement(f"store volatile ptr %block{slot}, ptr {word}")
        for slot in sorted(self._swapped.intersection(layout.passed)):
            code.set_word("%frame", layout.slot_word(slot, frames.ROOM), -1)
            code.set_word("%frame", layout.slot_word(slot, frames.BLOCK), slot)
        for slot in layout.late_outputs:
            self._set_slot(slot, (0, 0, slot))
        for slot in range(len(self.module.buffers)):
            if slot not in self.slots.fixed:
                self.slots.reload(slot)
        indices = self._input_symbols(code)
        self.draws.declare(self.module.steps, indices)
        self.journals.declare(indices)
        for step in self._tracking.reserves:
            self._reserve(step, indices)
        self.journals.open(indices)
        return indices

    def _set_slot(self, slot: int, words: Sequence[Index]) -> None:
        for part, word in enumerate(words):
            self.code.set_word("%frame", self.layout.slot_word(slot, part), word)

    def _read(self, source: Operand, dtype: DType, indices: IndexEmitter) -> LLVMValue:
        return self.code.load(self.slots.address(source, indices), dtype)

    def _require(self, test: LLVMValue, step: control.Check | control.Assume) -> None:
        """Emit an exit with this step's own status, unless the test holds."""
        self.failures.append(step)
        self.services.exit_unless(test, FIRST_FAILURE + len(self.failures) - 1)

    def _assume(self, steps: Sequence[control.Assume], indices: IndexEmitter) -> None:
        """Emit assumptions as one test, and again one by one only to say which has failed."""
        code, name = self.code, self.code.fresh("assumed")
        if len(steps) > 1:
            holds = all_hold([step.at_least_zero for step in steps], indices)
            self.services.branch_likely(holds, name, f"{name}.which")
            code.start_block(f"{name}.which")
        for step in steps:
            self._require(code.integer(indices(step.at_least_zero)).test("ge", 0), step)
        code.jump(name)
        code.start_block(name)

    def _steps(self, steps: Sequence[Step], indices: IndexEmitter) -> None:
        for kind, group in itertools.groupby(steps, type):
            if kind is control.Assume:
                self._assume([step for step in group if isinstance(step, control.Assume)], indices)
                continue
            for step in group:
                with self.code.serving(_place_of(step)):
                    indices = self._step(step, indices)

    def _step(self, step: Step, indices: IndexEmitter) -> IndexEmitter:
        """Emit one step, and return the symbols that the next step sees."""
        if isinstance(step, control.Run | control.Loop):
            self.services.is_past_undoing |= not self._final_writers.isdisjoint(runs_in([step]))
        match step:
            case control.Run(number):
                self.launcher.run(number, indices, self._depth)
            case control.Reserve():
                self._reserve(step, indices)
            case control.Swap(_, first, second):
                self._swap(first, second)
            case control.Extract(_, source, symbol):
                return indices.with_symbols({symbol: self._read(source, INT64, indices).name})
            case FlagTest():
                self.services.test_flags(is_last=True)
            case control.Check(_, source):
                self._require(self._read(source, BOOL, indices), step)
            case control.Exit():
                self._exit(step, indices)
            case control.Branch():
                self._branch(step, indices)
            case control.Loop() if is_inline(self.module, step.body):
                with self.services.timed(Label(node=step.node), fixed_work(self.module, [step])):
                    self._loop(step, indices)
            case control.Loop():
                self._loop(step, indices)
            case control.HostCall() if is_draw(step.call):
                with self.services.timed(Label(node=step.node), draws.work_of(step)):
                    self._draw(step, indices)
            case control.HostCall() if routine := routines.bound(step):
                self._routine(step, routine, indices)
            case control.HostCall():
                return self._call(step, indices)
        return indices

    def _reserve(self, step: control.Reserve, indices: IndexEmitter) -> None:
        """Emit code that grows a slot that is too small: natively if it can, or in Python."""
        code, buffer = self.code, self.module.buffers[step.slot]
        room_word = self.layout.slot_word(step.slot, frames.ROOM)
        size, may_wrap = indices(step.size), indices.may_wrap(step.size)

        def make(type: TensorType, maker: str) -> None:
            shape = list(map(indices, type.shape))
            self.services.make_output(step.slot, shape, maker, buffer.is_zeroed)
            code.set_word("%frame", room_word, code.add(size, 1))

        def grow() -> None:
            is_quick = code.constant(False, BOOL)
            if buffer.role is Role.OUTPUT and (type := buffer.type) and type.is_c_contiguous:
                maker = code.word("%frame", frames.MAKE_OUTPUT, "ptr")
                is_quick = code.value(f"icmp ne ptr {maker}, null", BOOL, 1)
                for doubt in (may_wrap, *map(indices.may_wrap, type.shape)):
                    is_quick &= doubt ^ True
                code.when(is_quick, partial(make, type, maker))
            code.when(is_quick ^ True, partial(self.services.ask, step, indices))
            self.slots.reload(step.slot)

        if buffer.is_zeroed:  # What it holds has been written to, so is of no use.
            grow()
            return
        is_short = code.value(f"icmp uge i64 {size}, {code.word('%frame', room_word)}", BOOL, 1)
        code.when(is_short | may_wrap, grow)

    def _swap(self, first: int, second: int) -> None:
        code, buffer = self.code, self.module.buffers[first]
        if buffer.role is Role.SCALAR:
            type, places = _storage_type(buffer), [self.slots.pointer(x) for x in (first, second)]
            values = [code.register(f"load {type}, ptr {place}, align 1") for place in places]
            for place, value in zip(places, reversed(values), strict=True):
                code.statement(f"store {type} {value}, ptr {place}, align 1")
            return
        words = [
            [code.word("%frame", self.layout.slot_word(slot, part)) for part in range(3)]
            for slot in (second, first)
        ]
        for slot, new in zip((first, second), words, strict=True):
            self._set_slot(slot, new)
            self.slots.reload(slot)

    def _call(self, step: control.HostCall, indices: IndexEmitter) -> IndexEmitter:
        operands = [each.operand for each in step.arguments + step.results]
        with self.slots.in_memory(operands), self.services.timed(Label(node=step.node)):
            self.services.ask(step, indices)
        for result in step.results:
            self.slots.reload(result.operand.slot)
        words = {name: self.layout.symbol_word(name) for name in step.symbols}
        return indices.with_symbols(
            {k: self.code.word("%frame", word) for k, word in words.items()}
        )

    def _routine(
        self, step: control.HostCall, routine: routines.Bound, indices: IndexEmitter
    ) -> None:
        """Emit a host op that calls inner loops, and asks Python only if they have trouble."""
        for result in step.results:  # An older module leaves it to the op to bring its memory.
            if self.module.buffers[slot := result.operand.slot].late:
                size = result.type.size * result.type.dtype.itemsize
                self._reserve(control.Reserve(step.node, slot, size), indices)
        needs_python = self.launcher.run_routine(step, routine, indices, self._depth)

        def ask() -> None:
            self._call(step, indices)

        self.code.when(needs_python, ask)

    def _draw(self, step: control.HostCall, indices: IndexEmitter) -> None:
        """Emit a draw, by the first way that can make it: a sampler, a message or a request."""
        code, services, name = self.code, self.services, self.code.fresh("draw")
        if sampler := draws.sampler_of(step):
            fits = self.draws.is_in_domain(step, sampler, indices)
            services.branch_likely(fits, name, f"{name}.slow")
            code.start_block(name)
            services.spend(indices(draws.work_of(step)))
            code.branch(self.draws.draw(step, sampler, indices), f"{name}.end", f"{name}.slow")
            code.start_block(f"{name}.slow")
        self.draws_in_python += sampler is None
        is_made = code.constant(False, BOOL)
        if has_reentrant_locks():
            is_made = self.draws.send_message(step, len(self.layout.requests), indices)
            self.layout.scratch_size = max(self.layout.scratch_size, MESSAGE_BYTES)
            services.spend(draws.WORK_OF_A_MESSAGE)
        code.branch(is_made, f"{name}.end", f"{name}.ask")
        code.start_block(f"{name}.ask")
        self._call(step, indices)
        code.jump(f"{name}.end")
        code.start_block(f"{name}.end")
        if not self._depth:  # Other threads need not wait for the rest of the graph.
            code.statement("call void @hold_gil(ptr %frame)")

    def _exit(self, step: control.Exit, indices: IndexEmitter) -> None:
        def leave() -> None:
            self.services.test_flags()
            with self.slots.in_memory([each.operand for each in step.arguments]):
                self.services.ask(step, indices)
            self.services.exit_if_told()

        if step.is_safepoint:
            self.services.at_safepoint(leave)
        else:
            leave()

    def _branch(self, step: control.Branch, indices: IndexEmitter) -> None:
        code, name = self.code, self.code.fresh("if")
        code.branch(self._read(step.source, BOOL, indices), f"{name}.then", f"{name}.else")
        for label, steps in (("then", step.then), ("else", step.otherwise)):
            code.start_block(f"{name}.{label}")
            self._steps(steps, indices)
            code.jump(f"{name}.end")
        code.start_block(f"{name}.end")

    def _stitched(self, loop: control.Loop, indices: IndexEmitter) -> Stitched | None:
        """Return how to run several trips of a loop at once, if it can be done, and note why."""
        if is_inline(self.module, loop.body):
            self.loop_notes[loop.node] = "runs inline, as plain loops on one thread"
            return None
        window = stitch(self.module, loop)
        if not isinstance(window, str) and self.journals.has_writes_in(loop.body):
            window = "what it writes must be saved trip by trip"
        if isinstance(window, str):
            self.loop_notes[loop.node] = f"not stitched: {window}"
            return None
        self.loop_notes[loop.node] = f"stitched, {window.trips} trips at a time"
        return Stitched(window, partial(self.launcher.run_graph, window.function, indices))

    def _loop(self, loop: control.Loop, indices: IndexEmitter) -> None:
        should_continue = partial(self._read, loop.source, BOOL, indices) if loop.source else None
        self._depth += 1
        outside = self.launcher.around
        self.launcher.around = Around(id(loop) in self._tight, keeps_blas_awake(self.module, loop))
        with self.journals.saved_for(loop, indices), self._weighing(loop.body):
            stitched = self._stitched(loop, indices)
            writer = LoopWriter(self.module, loop, self.services, self._steps, should_continue)
            writer.write(indices, stitched)
        self.launcher.around = outside
        self._depth -= 1
