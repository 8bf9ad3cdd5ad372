"""Captures one frame, from its start or from a resume point, up to its return or first break.

A break can come half-way through an instruction, deep in inlined calls. Nothing is undone: the
frame is traced again, and stopped just before that instruction.
"""

import types
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

import pijit.capture.handlers  # noqa: F401 (fills the registry)
from pijit.auto.visits import Line
from pijit.capture.bytecode import cfg, counting, pausing
from pijit.capture.bytecode.assembler import assemble_rest, assemble_throw
from pijit.capture.bytecode.decoder import decode
from pijit.capture.bytecode.flow import FlowGraph
from pijit.capture.bytecode.instructions import NULL, Decoded, Instr
from pijit.capture.codegen.exits import GraphExits, with_iterators
from pijit.capture.codegen.prelude import CannotRebuild, Prelude, PreludeWriter, reachable
from pijit.capture.guards.heap import DynamismProfile, Layout
from pijit.capture.guards.overlaps import guard_distinct_objects
from pijit.capture.model import sources as s
from pijit.capture.model import values as v
from pijit.capture.model.breaks import (
    BreakRequest,
    BudgetExceeded,
    FinalizerBreak,
    GraphBreak,
    Reason,
    Site,
)
from pijit.capture.model.describe import class_name, describe, describe_real
from pijit.capture.model.exits import GraphEnds
from pijit.capture.model.numpy_calls import NumPyCall
from pijit.capture.model.plans import DeclinedRegion, Plans, Retrace
from pijit.capture.model.sources import GuardSet, Reachability
from pijit.capture.model.visit_log import VisitLog
from pijit.capture.protocols import callers, calls, iteration
from pijit.capture.protocols.packed import packed_lists
from pijit.capture.registry import INSTRUCTIONS
from pijit.capture.tracer import Semantics, StepObserver, StopTracing, TooManySteps, Tracer
from pijit.ir.types import Array
from pijit.utils import redaction

GUARDS_KEPT_ON_GIVING_UP = 64
_MAY_WANT_A_CONSTANT = (
    Reason.DATA_DEPENDENT_VALUE,
    Reason.DATA_DEPENDENT_BRANCH,
    Reason.UNSUPPORTED_NUMPY,
    Reason.UNSUPPORTED_OBJECT,
    Reason.OPAQUE_CALL,
)
_SEMANTICS = Semantics(INSTRUCTIONS, calls.call, packed_lists.unpacked, GraphExits)
ENTRY = -1
"""The resume point of a call that is just starting. Its state holds only the parameters."""


class FrameCode:
    """A code object, with the analyses and assembled code that all its resume points share."""

    def __init__(self, code: types.CodeType) -> None:
        self.decoded = decode(code)
        self._assembled: dict[Any, types.CodeType] = {}
        self._pausing: dict[int, FrameCode] = {}
        self.varying: frozenset[str] = frozenset()
        """The variables that exits have handed over with a new value each time."""
        self.has_reader = False
        """Whether a function that it may call has been found to read its caller's variables."""
        self.is_a_long_loop = False
        """Whether it was made of one loop, which has been seen to run for many trips."""
        self.opaque_calls: set[Hashable] = set()
        """The calls into packages that did not inline, which no resumed capture tries again."""

    @property
    def has_loops(self) -> bool:
        return bool(self.decoded.analysis(FlowGraph).loops)

    @cached_property
    def _counting(self) -> Decoded:
        """The code as plain Python runs it, which under a recording counts its lines' visits."""
        return counting.with_ticks(self.decoded)

    def _assemble(self, assemble: Callable[..., types.CodeType], *args: Any) -> types.CodeType:
        if (assemble, *args) not in self._assembled:
            decoded = self._counting if assemble is assemble_rest else self.decoded
            self._assembled[assemble, *args] = assemble(decoded, *args)
        return self._assembled[assemble, *args]

    def step(self, index: int, depth: int, nulls: tuple[int, ...]) -> types.CodeType:
        """Return code that runs one instruction for real. See ``assemble_step``."""
        return self._assemble(counting.assemble_counted_step, index, depth, nulls)

    def throw(self, index: int, state: list[Any]) -> types.CodeType:
        """Return code like a step's that raises the last item of the state at an instruction."""
        return self._assemble(assemble_throw, index, len(state) - len(self.decoded.slots))

    def with_pauses(self, start: int) -> "FrameCode":
        """Return the same code, able to stop at the heads of its loops. See ``pausing``."""
        if start not in self._pausing:
            made = FrameCode(self.decoded.code)
            made.decoded = made._counting = pausing.with_pauses(self._counting, start)
            self._pausing[start] = made
        return self._pausing[start]

    def unwind(self, index: int, state: list[Any], error: BaseException) -> int | None:
        """Change ``state`` as an error at an instruction would, and return the handler if any."""
        handler = self.decoded.instructions[index].handler if index != ENTRY else None
        if handler is None or not state:
            return None
        del state[len(self.decoded.slots) + handler.depth :]
        state += [0, error] if handler.pushes_offset else [error]
        return handler.target

    def rest(self, index: int, state: list[Any]) -> types.CodeType:
        """Return code that runs the function from an instruction to its end, as plain Python."""
        stack = state[len(self.decoded.slots) :]
        nulls = tuple(len(stack) - at for at, value in enumerate(stack) if value is NULL)
        return self._assemble(assemble_rest, index, len(stack), nulls)


class Capture(Struct, frozen=True):
    """The result of capturing a frame: its guards, its prelude, and the break that ends it."""

    guards: GuardSet
    prelude: Prelude
    effects: list[tuple[str, Site, int]]
    """Under observation: each side effect's description, place and step."""
    stop: GraphBreak | None = None
    step: types.CodeType | None = None
    """Runs the breaking instruction on the state that the prelude gives."""
    stop_index: int = ENTRY
    """The instruction that the state belongs to. Without a ``step``, the frame resumes there."""
    gave_up: bool = False
    """Whether the prelude only checks the guards, and the frame then runs as plain Python."""
    observer: StepObserver | None = None
    root_steps: int = 0
    """How many of the frame's own instructions the prelude stands in for."""
    declined: Sequence[DeclinedRegion] = ()
    layouts: Mapping[str, Layout] = field(default_factory=dict)
    examples: Sequence[Array] = ()
    """The graph's inputs on this call."""
    numpy_calls: Mapping[int, NumPyCall] = field(default_factory=dict)
    """By node, the call that gives its warnings."""
    steps: int = 0
    """How many instructions were traced, in all frames."""
    visits: VisitLog | None = None
    """The visits that the prelude stands for, if any lines are counted."""
    lines: frozenset[Line] = frozenset()
    """Under a live debugger, the lines on which a trap would have changed it."""


class CaptureRequest:
    """A frame to capture. ``state`` has its slots and then its stack, as real objects."""

    def __init__(
        self,
        code: FrameCode,
        start: int,
        function: types.FunctionType,
        state: list[Any],
        dynamism: DynamismProfile | None = None,
        observe: Callable[[], StepObserver] | None = None,
    ) -> None:
        self.code, self.start, self.function, self.state = code, start, function, state
        self.dynamism, self.observe = dynamism or DynamismProfile(), observe
        self.vocabulary = redaction.Vocabulary(self.code.decoded.code)
        self.guards, self.plans = self.new_guards(), Plans()
        self.plans.is_a_long_loop = self.code.is_a_long_loop
        if self.start != ENTRY:
            self.plans.opaque_calls = self.code.opaque_calls

    def new_guards(self) -> GuardSet:
        root_globals = id(self.function.__globals__)
        return GuardSet(describe_real, self.vocabulary, root_globals, self.dynamism.is_copy)

    def attempt(self, stop_at: int | None) -> tuple[Tracer, v.AbstractFrame]:
        """Return a new tracer and the abstract frame for it to run."""
        decoded, name = self.code.decoded, self.function.__code__.co_qualname
        observer = self.observe() if self.observe else None
        dynamism = self.dynamism._replace(has_symbols=self.plans.has_symbols)
        t = Tracer(name, _SEMANTICS, self.guards, dynamism, stop_at, observer, self.plans)
        self.latest = t
        source = self.guards.derive("function", label=name)
        function = v.FunctionValue(decoded.code, self.function.__globals__, self.function, source)
        values: list[v.Value] = [
            v.LazyValue(real, self._source(index)) for index, real in enumerate(self.state)
        ]
        count = len(decoded.slots)
        if self.start == ENTRY:
            values += [v.UNBOUND] * (decoded.first_free - len(values))
            values += calls.closure_of(t, function)
        else:
            t.uncertain_slots = {value.source for value in values if value.source}
        start = max(self.start, 0)
        frame = v.AbstractFrame(decoded, function, values[:count], values[count:], start)
        frame.keeps_variables = self.plans.keeps_variables
        return t, frame

    def _source(self, index: int) -> s.Source:
        decoded = self.code.decoded
        slots, code = decoded.slots, decoded.code
        reachability = Reachability.PARAMETER if self.start == ENTRY else Reachability.RESUMED
        if index < code.co_argcount + code.co_kwonlyargcount:
            reachability |= Reachability.PARAMETER
        label = slots[index] if index < len(slots) else f"stack[{index - len(slots)}]"
        following = decoded.instructions[self.start]
        if index == len(self.state) - 1 >= len(slots) and following.op == "store_local":
            label = slots[following.arg]
        if label == ".0":  # A comprehension's iterator is here because of a break in its body.
            reachability = Reachability.RESUMED
        return self.guards.derive(f"state[{index}]", label=label, reachability=reachability)


def capture(request: CaptureRequest) -> Capture:
    """Trace a frame up to its return or its first break. The request is used up."""
    try:
        with redaction.using(request.vocabulary):
            return _redacted(_capture_until_settled(request))
    finally:
        request.guards.release()
        vars(request).clear()


def _capture_until_settled(request: CaptureRequest) -> Capture:
    """Trace the frame again each time that a loop or a branch changes its plan."""
    while True:
        try:
            captured, inputs = _capture(request), request.latest.inputs
        except Retrace:
            request.guards.release()
            request.guards = request.new_guards()
            request.plans.note_attempt(request.latest.steps_taken)
            most_steps = request.dynamism.most_steps
            if most_steps is not None and request.plans.wasted_steps > most_steps:
                raise TooManySteps from None
        else:
            declined = request.plans.declined()
            return replace(
                captured,
                declined=declined,
                layouts=inputs.layouts,
                examples=inputs.examples(),
                numpy_calls=inputs.numpy_calls.by_node,
                steps=request.latest.steps_taken,
                visits=request.latest.visits if request.latest.visits.ticks else None,
                lines=request.plans.lines,
            )


def _redacted(captured: Capture) -> Capture:
    """Take out of the messages any attribute or keyword whose name came from the run."""
    clean, stop = redaction.without_hidden_names, captured.stop
    if stop is not None:
        callee = stop.callee and clean(stop.callee)
        hints = tuple(map(clean, stop.hints))
        stop = replace(stop, message=clean(stop.message), hints=hints, callee=callee)
    declined = [each._replace(message=clean(each.message)) for each in captured.declined]
    return replace(captured, stop=stop, declined=declined)


def _effects(t: Tracer) -> list[tuple[str, Site, int]]:
    def name(value: v.Value) -> str:
        is_outside = isinstance(value, v.Object) and value.source is not None
        return value.source.label if value.source and is_outside else describe(value, nested=True)

    if not t.observer:
        return []
    return [
        (text or f"{describe_real(function)}({', '.join(map(name, operands))})", site, step)
        for function, operands, _, step, site, _, text in t.heap.effects
    ]


def _capture(request: CaptureRequest) -> Capture:
    """Trace the frame under the current plans, and again up to the break if there is one."""
    t, frame = request.attempt(None)
    try:
        result = _run(t, frame)
        if any(point.why for point in t.exits.points):
            _keep_variables_for_readers(request)
        return _finish_return(t, result)
    except BudgetExceeded as stop:
        # Plain Python is right for any input, so these only need to spare the clearly different.
        del request.guards.guards[GUARDS_KEPT_ON_GIVING_UP:]
        idle = Tracer("", _SEMANTICS, request.guards, request.dynamism)
        prelude = PreludeWriter(idle).write([], lambda _: "return state")
        return Capture(
            request.guards, prelude, [], stop.report(), gave_up=True, observer=t.observer
        )
    except BreakRequest as stop:
        # Tracebacks lead back to this frame. That cycle would hold the program's objects.
        stop.__context__ = None
        first, cause = t, stop.with_traceback(None)
    if cause.reason in _MAY_WANT_A_CONSTANT and cause.stack:
        request.plans.try_unrolling(cause.stack[-1], cause.message, first.unrollable)
        if cause.reason is Reason.UNSUPPORTED_NUMPY:
            request.plans.try_static_sizes(cause.stack[-1], bool(first.emitter.sizes.hints))
    stop_at = first.root_step if cause.move_to is None else cause.move_to
    while True:
        t, frame = request.attempt(stop_at)
        try:
            t.run(frame)
        except StopTracing:
            moved = stop_at != first.root_step
            try:
                _check_generators(t)
                return _finish_break(request, t, frame, cause, moved, first)
            except CannotRebuild as lost:
                assert lost.created_at < stop_at
                stop_at = lost.created_at
        else:
            raise AssertionError("a second attempt went past the first one's break")


def _run(t: Tracer, frame: v.AbstractFrame) -> v.Value:
    """Run the outermost frame, and turn whatever keeps it from returning into a break."""
    try:
        result = t.run(frame)
        _check_generators(t)
        reachable([result, *(x for effect in t.heap.effects for x in effect.operands)])
    except GraphEnds:
        t.heap.effects.clear()  # Each exit replays them. The prelude's end is never reached.
        return v.NONE
    except RecursionError:
        stop = BreakRequest(Reason.LIMIT, "objects refer to one another too deeply to trace")
        stop.stack = (t.locate()[0],)
        raise stop from None
    except v.Raised as raised:
        error = raised.value
        message = f"{class_name(error.cls)} is raised"
        stop = BreakRequest(Reason.RAISES, message, move_to=error.raised_at)
        stop.stack = error.sites
        raise stop from None
    except CannotRebuild as lost:
        message = f"a {class_name(lost.value.cls)} that is made here outlives the captured code"
        reason = Reason.ESCAPING_OBJECT if lost.site else Reason.FOLLOWS
        stop = BreakRequest(reason, message, move_to=lost.created_at)
        stop.stack = (lost.site or t.locate()[0],)
        raise stop from None
    return result


def _check_generators(t: Tracer) -> None:
    """Require that no unfinished generator has a ``finally`` or ``except`` block to run."""
    for generator in t.generators:
        if iteration.needs_cleanup(generator):
            raise CannotRebuild(generator, generator.created_at, generator.site)


def _write_prelude(t: Tracer, values: list[v.Value], ending: Callable[[list[str]], str]) -> Prelude:
    t.tables.finish()
    guard_distinct_objects(t.heap)
    t.inputs.overlaps.guard_the_rest()
    return PreludeWriter(t).write(values, ending)


def _finish_return(t: Tracer, result: v.Value) -> Capture:
    prelude = _write_prelude(t, [result], lambda names: f"return {names[0]}")
    return Capture(t.guards, prelude, _effects(t), observer=t.observer, root_steps=t.root_step + 1)


def _keep_variables_for_readers(request: CaptureRequest) -> None:
    """Retrace with no variable dead, if a callee may read this frame's."""
    code = request.code
    if request.start == ENTRY and not code.has_reader:  # A later callee may want what dies here.
        code.has_reader = callers.any_callee_may_read(request.function, request.state)
    if code.has_reader:
        request.plans.keep_variables()


def _finish_break(
    request: CaptureRequest,
    t: Tracer,
    frame: v.AbstractFrame,
    cause: BreakRequest,
    moved: bool,
    first: Tracer,
) -> Capture:
    """Write the capture of a frame that ``t`` has traced up to the break that ``first`` met.

    ``moved`` says that the break was moved back to an earlier instruction.
    """
    code, index = request.code, frame.next
    instr = code.decoded.instructions[index]
    is_finalizer = isinstance(cause, FinalizerBreak) and not moved
    operands = [] if is_finalizer else frame.stack[len(frame.stack) - instr.recipe.consumes_null :]
    t.last_site = t.last_site or cause.stack[0]
    is_null = [t.heap.is_same(operand, NULL) for operand in operands]
    callee = is_null.index(False) if operands else None
    owner = _owner_of_callee(instr, frame.stack)
    _keep_variables_for_readers(request)  # It may retrace, so the next search waits.
    if callee is not None:
        sees_frame = callers.callee_may_read(operands[callee], operands)
    else:
        sees_frame = owner is not None and callers.method_may_read(frame.stack[owner[0]], owner[1])
    if sees_frame:
        request.plans.keep_variables()
    live = (frame.debugged_live_slots or code.decoded.analysis(cfg.live_slots))[index]
    slots = [
        value if live >> slot & 1 or _is_worth_keeping(value, frame, sees_frame) else v.UNBOUND
        for slot, value in enumerate(frame.slots)
    ]
    # After a break in a peeled trip, the rest of the loop can still be rolled.
    values = slots + [
        t.exits.rebuildable(x) if isinstance(x, v.IteratorValue) and x.is_peeled else x
        for x in frame.stack
    ]

    def ending(names: list[str]) -> str:
        names = with_iterators(t, values, names)
        needs_stand_in = cause.in_user_callee or cause.callee == "warnings.warn"
        needs_stand_in &= not sees_frame  # It would count pijit's frames among its callers.
        if needs_stand_in and not moved and cause.reason is not Reason.RAISES:
            if callee is not None:
                at = len(names) - len(operands) + callee
                names[at] = f"nesting.callee({names[at]})"
            elif owner is not None:
                at, name, others = owner
                arguments = [names[at], repr(name), *(names[other] for other in others)]
                names[at] = f"nesting.owner({', '.join(arguments)})"
        return f"return [{', '.join(names)}]"

    prelude = _write_prelude(t, values, ending)
    nulls = tuple(len(operands) - at for at, null in enumerate(is_null) if null)
    return Capture(
        request.guards,
        prelude,
        _effects(t),
        cause.report(),
        step=None if is_finalizer else code.step(index, len(frame.stack), nulls),
        stop_index=index,
        observer=(t if moved else first).observer,
        root_steps=t.root_step,
    )


def _owner_of_callee(instr: Instr, stack: list[v.Value]) -> tuple[int, str, list[int]] | None:
    """Return whose method an instruction calls: its place on the stack, the name, any rival."""
    match instr.op, instr.arg:
        case ("load_attr", (name, _)) | ("store_attr", name) if not name.startswith("__"):
            return -1, name, []
        case "get_item" | "set_item", _:
            return -2, f"__{instr.op.replace('_', '')}__", []
        case "unary", name:
            return -1, f"__{name}__", []
        case "binary", (name, False) if stack[-2].cls in (int, float):
            return -1, f"__r{name}__", []
        case "binary", (name, False):
            return -2, f"__{name}__", [-1]
    return None


def _is_worth_keeping(value: v.Value, frame: v.AbstractFrame, sees_frame: bool) -> bool:
    """Return whether a dead local may be read, or is free to keep: it may hold a resource open."""
    if isinstance(value, v.PoisonValue):
        return sees_frame
    try:
        parts = [part for part in reachable([value]) if isinstance(part, v.IN_GRAPH)]
    except CannotRebuild:
        return False
    is_computed = (not (isinstance(x, v.ArrayValue) and x.tensor.storage.is_input) for x in parts)
    return frame.keeps_variables or not any(is_computed)
