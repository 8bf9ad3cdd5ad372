"""The interpreter's loop, which runs the handlers: frames, budgets, exceptions and the step log."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from types import CodeType
from typing import Any, NamedTuple, Protocol

from pijit.auto.visits import Line
from pijit.capture.bytecode import cfg, statements
from pijit.capture.guards.aliasing import Aliases
from pijit.capture.guards.heap import DynamismProfile, GuardedHeap
from pijit.capture.guards.inputs import GraphInputs
from pijit.capture.guards.places import Places, Scope
from pijit.capture.guards.tables import Tables
from pijit.capture.model import traps
from pijit.capture.model import values as v
from pijit.capture.model.breaks import BreakRequest, BudgetExceeded, FinalizerBreak, Reason, Site
from pijit.capture.model.describe import class_name
from pijit.capture.model.exits import ExitPoint
from pijit.capture.model.plans import ControlPoint, Plans
from pijit.capture.model.sources import GuardSet, Source
from pijit.capture.model.visit_log import VisitLog
from pijit.emitter.building.graph_builder import GraphBuilder, Storage
from pijit.emitter.building.tensor import Region
from pijit.ir.symbolic import Dim

MAX_STEPS = 400_000
MAX_IDLE_STEPS = 100_000
MAX_NODES = 50_000
MAX_DEPTH = 48


class StepObserver(Protocol):
    """Watches an attempt at a frame, as a recording does."""

    def before_step(self, tracer: "Tracer", frame: v.AbstractFrame, offset: int) -> None: ...

    def note_change(self, changed: object) -> None:
        """Note that a value or a storage may be described differently from the next step on."""

    def forget_after(self, step: int) -> None: ...


class OpenRegion(Scope, Protocol):
    """A branch or a loop that is being traced into the graph."""

    frame: v.AbstractFrame
    serial: int
    region: Region
    trips: Dim | None
    safepoint: ExitPoint | None

    @property
    def has_long_body(self) -> bool: ...


class Exits(Protocol):
    """Adds exits and safepoints to the graph. ``codegen.exits`` describes the methods."""

    points: list[ExitPoint]
    has_handlers: bool

    def rebuildable(self, value: v.Value) -> v.Value: ...
    def prepare_for_loop(self) -> None: ...
    def add_safepoint(self, raises_at: int | None = None) -> ExitPoint | None: ...
    def add_exit(self, why: str) -> ExitPoint: ...


InstructionHandler = Callable[["Tracer", v.AbstractFrame, Any], v.Value | None]
"""Gets the instruction's argument, and returns a value only to leave the frame."""


class Semantics(NamedTuple):
    """What instructions and calls do. The modules that say so import the tracer."""

    instructions: Mapping[str, InstructionHandler]
    call: Callable[["Tracer", v.Value, list[v.Value], dict[str, v.Value]], v.Value]
    unpack: Callable[["Tracer", v.Object], list[v.Value]]
    new_exits: Callable[["Tracer"], Exits]


class StopTracing(Exception):
    """The outermost frame has reached the step at which this attempt was told to stop."""


class TooManySteps(Exception):
    """The capture has cost more than its caller allows, and is dropped."""


class Tracer:
    """One attempt at tracing a frame, with the calls that it inlines.

    A *step* is one instruction traced. ``root_step`` and ``stop_at`` count only the outermost
    frame's.
    """

    def __init__(
        self,
        name: str,
        semantics: Semantics,
        guards: GuardSet,
        dynamism: DynamismProfile,
        stop_at: int | None = None,
        observer: StepObserver | None = None,
        plans: Plans | None = None,
    ) -> None:
        self._instructions, self._call, unpack, new_exits = semantics
        self.guards, self.plans = guards, plans or Plans()
        self.frames: list[v.AbstractFrame] = []
        self.emitter = GraphBuilder(name)
        self.visits = VisitLog(self.emitter)
        self.traps = traps.armed
        self.trap_counts: dict[Line, v.Variable] = {}
        self.heap = GuardedHeap(guards, dynamism, self.locate)
        self.inputs = GraphInputs(self.emitter, self.heap, self.plans)
        self.aliases = Aliases(self.emitter, self.heap, self.plans, self.frames)
        self.tables = Tables(self.heap, self.inputs, self.plans)
        self.heap.unpack = partial(unpack, self)
        self.read, self.symbols = self.heap.read, self.inputs.symbols
        self.emitter.before_write = self._before_write
        self.heap.read_array, self.heap.before_change = self.inputs.read, self.before_change
        self.open_regions: list[OpenRegion] = []
        """The branches and loops that are being traced into the graph, outermost first."""
        self.places = Places(self.emitter, self.heap, self.plans, self.open_regions)
        self.heap.carry_store = self.places.store
        self.exits = new_exits(self)
        self.entered: list[CodeType] = []
        """The code of each frame that has been traced, in order."""
        self.loops_rolled = self.trips_unrolled = 0
        self.callees: list[tuple[v.Value, str]] = []
        """Of each call so far, with the instruction that made it."""
        self.unrollable: list[ControlPoint] = []
        """Rolled loops that leave numbers which unrolling would have made constants."""
        self.stop_at, self.observer = stop_at, observer
        if observer:
            self.heap.note_change = self.emitter.note_change = observer.note_change
        self.root_step = self.step = -1
        """``step`` counts the steps that are shown, which leaves out library code."""
        self.steps_taken = self._nesting = 0
        self.package_deadline: int | None = None
        """Inside a call of an installed function, the ``steps_taken`` by which it must return."""
        self._last_growth = (0, 0)
        """The size of the graph, and the step at which it was first seen to have that size."""
        self.handled: list[v.ExceptionValue | None] = [None]
        """The exception being handled, at the outermost level and in each running generator."""
        self.outer_exception: object = None if sys.exception() is None else BaseException
        """Stands for what Python was handling when the frame was entered."""
        self.generators: list[v.GeneratorValue] = []
        self.must_release = False
        """Whether Python must get a turn, to finalize something that the frame has dropped."""
        self.last_site: Site | None = None
        self._located: object = None
        self.uncertain_slots: set[Source] = set()
        """The locals of a resumed frame, which may be unbound."""

    def _before_write(self, storage: Storage) -> None:
        self.tables.before_write(self.aliases.with_twins(storage))
        self.aliases.before_write(storage)
        self.inputs.before_write(storage)

    def before_change(self, value: v.Object | v.TraceOnlyValue) -> None:
        """Break if an open branch or loop changes an object: a graph cannot repeat or skip that."""
        if not all(scope.may_change(value) for scope in self.open_regions):
            is_named = value.source is not None and isinstance(value, v.ListValue | v.SetValue)
            what = value.source.label if value.source and is_named else f"a {class_name(value.cls)}"
            if isinstance(value, v.DictValue) and (value.label or value.is_attributes):
                what = "an attribute or a global variable"
            verb = "changes" if isinstance(value, v.Object) else "advances"
            raise BreakRequest(Reason.FOLLOWS, f"it {verb} {what}")

    def call(
        self, callee: v.Value, args: list[v.Value], kwargs: dict[str, v.Value] | None = None
    ) -> v.Value:
        """Trace a call of any callable, and return its result."""
        return self._call(self, callee, args, kwargs or {})

    def call_python(self, function: Any, /, *args: v.Value, **kwargs: v.Value) -> v.Value:
        """Trace a call of one of pijit's own Python functions."""
        return self._call(self, self.heap.wrap(function), list(args), kwargs)

    def make_iterator(
        self, cls: type, advance: Callable[[int], v.Value | None], length: int = 0
    ) -> v.IteratorValue:
        made = v.IteratorValue(cls, self.root_step, self.locate()[0])
        made.advance, made.length, made.nodes_before = advance, length, self.emitter.node_count
        return made

    def rewind(self, step: int) -> None:
        """Show no step after this one, since a loop's body is about to be traced again."""
        self.step = step
        if self.observer:
            self.observer.forget_after(step)

    def sites(self) -> tuple[Site, ...]:
        """Return where each of the user's frames has got to, outermost first."""
        return tuple(_site(frame) for frame in self.frames if not frame.is_library)

    def locate(self) -> tuple[Site, int]:
        """Return the current site in the user's code, and the number of the current step."""
        for frame in reversed(self.frames):
            if not frame.is_library:
                if frame.current is not self._located or self.last_site is None:
                    self.last_site, self._located = _site(frame), frame.current
                break
        assert self.last_site is not None
        return self.last_site, max(self.step, 0)

    def run(self, frame: v.AbstractFrame) -> v.Value:
        """Interpret a frame until it returns or yields."""
        if len(self.frames) >= MAX_DEPTH:
            raise BreakRequest(Reason.LIMIT, f"calls are nested more than {MAX_DEPTH} deep")
        is_users = not frame.is_library and self.package_deadline is None
        self.guards.vocabulary.add(frame.decoded.code, with_file=is_users)
        if self.traps is not None:
            self._prepare_for_traps(frame, self.traps)
        self.frames.append(frame)
        self.entered.append(frame.decoded.code)
        try:
            result = self.interpret(frame)
            assert result is not None
            return result
        except BreakRequest as stop:
            if not stop.stack:
                stop.stack = self.sites()
                stop.in_user_callee = len(self.frames) > 1 and not self.frames[1].is_library
            raise
        finally:
            self.frames.pop()
            caller = next((each for each in reversed(self.frames) if not each.is_library), frame)
            self.emitter.origin = caller.step

    def _prepare_for_traps(self, frame: v.AbstractFrame, armed: traps.Traps) -> None:
        self.plans.lines |= frame.decoded.analysis(traps.lines_of)
        if self.frames and armed.misses_a_line(frame.decoded):
            raise BreakRequest(Reason.FOLLOWS, "it has a breakpoint on a line with no instruction")
        if reads := armed.reads(frame.decoded):
            frame.debugged_live_slots = cfg.live_slots(frame.decoded, reads)

    def interpret(self, frame: v.AbstractFrame, is_entering: bool = False) -> v.Value | None:
        """Run instructions, and return the frame's result, or None on leaving ``frame.within``.

        ``is_entering`` starts a loop's body at its header.
        """
        instructions, loops, within = frame.decoded.instructions, frame.flow.loops, frame.within
        handlers, try_starts = self._instructions, frame.flow.try_starts
        block_ends, starts = frame.flow.block_ends, frame.decoded.analysis(statements.starts)
        starts.note_use()
        is_root = len(self.frames) == 1 and within is None
        while within is None or frame.next in within or is_entering:
            previous, instr = frame.current, instructions[frame.next]
            frame.current = instr
            if is_root:
                self._begin_root_step(instr.resume_offset is not None)
            if block_ends and frame.next in block_ends and not is_entering:
                handlers["block_end"](self, frame, block_ends[frame.next])
            if is_entering:
                is_entering = False
            elif frame.next in loops:  # A handler may trace the whole loop into the graph.
                result = handlers["loop_head"](self, frame, (loops[frame.next], previous))
                if result is v.MOVED:
                    continue
                if result is not None:
                    return result
            if try_starts and frame.next in try_starts:
                handlers["try_start"](self, frame, None)
            self.steps_taken += 1
            if not self.steps_taken & 1023:
                self._check_budgets()
            if not frame.is_library:
                self.step += 1
                if self.observer:
                    self.observer.before_step(self, frame, instr.offset)
                self.emitter.origin = frame.step = self.step
                if frame.next in starts.ticks:
                    if self.traps is not None and self.traps.traps:
                        handlers["trapped_visit"](self, frame, starts.ticks[frame.next])
                    self.visits.add(starts.ticks[frame.next], self.step)
            frame.next += 1
            try:
                result = handlers[instr.op](self, frame, instr.arg)
            except v.Raised as raised:
                if within is not None or not self.catch(frame, raised.value):
                    raise
            else:
                if result is not None:
                    return result
        return None

    def _begin_root_step(self, can_resume: bool) -> None:
        self.root_step += 1
        if self.root_step == self.stop_at:
            raise StopTracing
        if self.must_release and can_resume and self.stop_at is None:
            raise FinalizerBreak(Reason.FOLLOWS, "an object that was dropped may have a finalizer")

    def _check_budgets(self) -> None:
        most_steps = self.heap.dynamism.most_steps
        if most_steps is not None and self.plans.wasted_steps + self.steps_taken > most_steps:
            raise TooManySteps
        if self.package_deadline is not None and self.steps_taken > self.package_deadline:
            raise BudgetExceeded(Reason.LIMIT, "a library's function runs too many instructions")
        if self.steps_taken > MAX_STEPS:
            message = f"the function runs more than {MAX_STEPS} instructions"
            raise BudgetExceeded(Reason.LIMIT, message)
        if self.emitter.node_count != self._last_growth[0]:
            self._last_growth = (self.emitter.node_count, self.steps_taken)
        if self.steps_taken - self._last_growth[1] > MAX_IDLE_STEPS:
            what = f"more than {MAX_IDLE_STEPS} instructions with no array work"
            raise BudgetExceeded(Reason.LIMIT, f"the function runs {what}")
        if self.emitter.node_count > MAX_NODES:
            raise BudgetExceeded(Reason.LIMIT, f"the graph has more than {MAX_NODES} nodes")

    def catch(self, frame: v.AbstractFrame, error: v.ExceptionValue) -> bool:
        """Unwind to the handler of the current instruction, and return whether there is one."""
        if error.raised_at is None:
            error.raised_at, error.sites = self.root_step, self.sites()
            if (context := self.current_exception()) is not None and context is not error:
                error.fields["__context__"] = context
        handler = frame.current.handler if frame.current else None
        if handler is None:
            return False
        del frame.stack[handler.depth :]
        frame.stack += [v.Const(0), error] if handler.pushes_offset else [error]
        frame.next = handler.target
        return True

    @contextmanager
    def nested(self) -> Iterator[None]:
        """Bound a descent into containers, which may hold themselves."""
        self._nesting += 1
        try:
            if self._nesting > MAX_DEPTH:
                message = f"containers are nested more than {MAX_DEPTH} deep"
                raise BreakRequest(Reason.LIMIT, message)
            yield
        finally:
            self._nesting -= 1

    def current_exception(self) -> v.ExceptionValue | None:
        return next(filter(None, reversed(self.handled)), None)


def _site(frame: v.AbstractFrame) -> Site:
    code = frame.decoded.code
    instr = frame.current or frame.decoded.instructions[frame.next]
    return Site(code.co_filename, code.co_qualname, instr.position)
