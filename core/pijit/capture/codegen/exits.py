"""Adds exits and safepoints to a graph, each with the Python that rebuilds the frames there."""

from collections.abc import Iterator

from pijit.capture.codegen.prelude import CannotRebuild, PreludeWriter, reachable
from pijit.capture.model import values as v
from pijit.capture.model.breaks import BreakRequest, Reason
from pijit.capture.model.describe import class_name
from pijit.capture.model.exits import CannotExit, ExitPoint, ResumedIterator
from pijit.capture.model.plans import Retrace
from pijit.capture.model.sources import Source
from pijit.capture.protocols import iteration
from pijit.capture.tracer import Tracer
from pijit.emitter.building.tensor import Storage, Tensor
from pijit.ir import ops
from pijit.ir.graph import Node
from pijit.ir.symbolic import Sym
from pijit.ir.types import NOTHING

MAX_REBUILT_VALUES = 20_000
"""For all the exits of one graph. Each rebuilds whole frames, so their sum can be quadratic."""


class _IteratorParts(v.TupleValue):
    """The arguments of a ``ResumedIterator``. That is made last, once its containers are filled."""


def with_iterators(t: Tracer, values: list[v.Value], names: list[str]) -> list[str]:
    """Return the expressions for rebuilt values, with each iterator made from its parts."""
    return [
        f"{t.guards.constant(ResumedIterator).variable}(*{name})"
        if isinstance(value, _IteratorParts)
        else name
        for value, name in zip(values, names, strict=True)
    ]


class _ExitWriter(PreludeWriter):
    """Writes the code of one exit. The prelude has fetched its sources, before the graph ran."""

    def __init__(self, t: Tracer, is_safepoint: bool) -> None:
        super().__init__(t)
        self._is_safepoint = is_safepoint
        self.sources: dict[Source, None] = {}
        self.windows: dict[str, Node] = {}
        self.integers: dict[Sym, str] = {}

    def fetch(self, wanted: Source) -> str:
        self.sources[wanted] = None
        return wanted.variable

    def _output(self, tensor: Tensor) -> str:
        if tensor.storage.region not in self.t.emitter.region.enclosing():
            raise CannotExit
        # The rest of the traced code has been shown not to tell a copy from its original.
        if not self._is_safepoint:
            self.t.aliases.before_escape(tensor.storage, self.results)
        return self._result(tensor.storage)

    def window(self, view: Tensor) -> str:
        name = f"window{len(self.windows)}"
        self.windows[name] = self.t.emitter.read(view)
        return name

    def _refuse_retired(self, tensor: Tensor) -> Exception:
        return CannotExit()

    def _number(self, number: Sym | Tensor) -> str:
        if isinstance(number, Sym) and not self.t.emitter.sizes.is_backed(number):
            return self.integers.setdefault(number, f"integers[{len(self.integers)}]")
        return super()._number(number)


def _poison_in(roots: list[v.Value]) -> Iterator[v.PoisonValue]:
    pending, seen = list(roots), set()
    while pending:
        if id(value := pending.pop()) not in seen:
            seen.add(id(value))
            if isinstance(value, v.PoisonValue):
                yield value
            pending += value.referents()


def _varies(value: v.Value) -> bool:
    """Return whether a value is an int that is likely to differ each time the exit is taken."""
    is_changing = isinstance(value, v.DynamicScalar) and value.is_changing
    return is_changing or isinstance(value, v.GRAPH_NUMBERS)


class GraphExits:
    """The exits and safepoints of one attempt at a frame."""

    def __init__(self, t: Tracer) -> None:
        self.t = t
        self.points: list[ExitPoint] = []
        self.has_handlers = False
        """Whether the function that was entered has a ``try`` or a ``with``."""
        self._values_rebuilt = 0

    def rebuildable(self, value: v.Value) -> v.Value:
        """Return what to rebuild in place of a value on a frame's stack."""
        if not isinstance(value, v.IteratorValue) or value.recipe is None:
            return value
        if value.has_known_position:
            position = self.t.symbols.value_of(value.skipped + value.position)
        elif value.final_position is not None:
            position = value.final_position
        else:
            return value
        return _IteratorParts([value.recipe, position])

    def _state(self, frame: v.AbstractFrame, raises_at: int | None = None) -> list[v.Value]:
        """Return a frame's slots and stack. A dead variable that costs nothing to keep is kept."""
        is_caller = frame is not self.t.frames[-1]
        live = frame.live_slots[frame.next - is_caller]
        if raises_at is not None and not is_caller:
            handler = frame.decoded.instructions[raises_at].handler
            assert handler is not None
            live |= frame.live_slots[handler.target]
        slots = [
            value if live >> slot & 1 or value.source is not None else v.UNBOUND
            for slot, value in enumerate(frame.slots)
        ]
        return [*slots, *map(self.rebuildable, frame.stack)]

    def _roots(self, states: list[list[v.Value]]) -> list[v.Value]:
        roots: list[v.Value] = [frame.function for frame in self.t.frames]
        roots += (value for state in states for value in state)
        return roots + [x for effect in self.t.heap.effects for x in effect.operands]

    def _require_no_cleanup(self) -> None:
        for generator in self.t.generators:
            if iteration.needs_cleanup(generator):
                raise CannotRebuild(generator, generator.created_at, generator.site)

    def prepare_for_loop(self) -> None:
        """Break if that would let the loop that starts here have a safepoint."""
        t = self.t
        if indirect := [frame for frame in t.frames[1:] if not frame.is_direct]:
            is_generator = any(frame.total or frame.decoded.is_generator for frame in indirect)
            if is_generator or any(frame.is_library for frame in t.frames):
                return
            raise BreakRequest(Reason.FOLLOWS, "a method with a loop gets a frame of its own")
        roots = self._roots([self._state(frame) for frame in t.frames])
        if any(_poison_in(roots)):
            return
        try:
            self._require_no_cleanup()
            reachable(roots)
        except CannotRebuild as lost:
            message = f"Python makes a {class_name(lost.value.cls)} that a loop's exits need"
            raise BreakRequest(Reason.FOLLOWS, message, move_to=lost.created_at) from None

    def add_safepoint(self, raises_at: int | None = None) -> ExitPoint | None:
        """Add a safepoint before the innermost frame's next instruction, if there can be one."""
        try:
            return self.add_exit("", raises_at)
        except CannotExit:
            return None

    def add_exit(self, why: str, raises_at: int | None = None) -> ExitPoint:
        """Add an exit before the innermost frame's next instruction, or raise ``CannotExit``."""
        t, frames = self.t, self.t.frames
        resumes = (frame.decoded.instructions[frame.next].resume_offset for frame in frames)
        if None in resumes or not all(frame.is_direct for frame in frames[1:]):
            raise CannotExit
        states = [self._state(frame, raises_at) for frame in frames]
        self._require_rebuildable(self._roots(states))
        writer = _ExitWriter(t, is_safepoint=not why)
        text = self._write(writer, states)
        written = [storage for storage in t.inputs.sources if storage.is_written]
        storages: list[Storage] = list(dict.fromkeys([*writer.results, *written]))
        attrs = {"number": len(self.points), "integers": tuple(writer.integers)}
        operands = [*writer.windows.values(), *(storage.latest for storage in storages)]
        if why:
            t.emitter.append(ops.EXIT, operands, {**attrs, "why": why}, NOTHING)
        else:
            t.emitter.append(ops.SAFEPOINT, operands, attrs, NOTHING)
        self.has_handlers = bool(frames[0].decoded.code.co_exceptiontable)
        site, step = t.locate()
        if not frames[-1].is_library:
            site = site._replace(position=frames[-1].decoded.instructions[frames[-1].next].position)
        step += not why  # A safepoint comes before a step, and an exit after a branch's.
        point = ExitPoint(len(self.points), why, site, step, text, (*writer.sources,), raises_at)
        point.depth = sum(scope.point.is_loop for scope in t.open_regions)
        self.points.append(point)
        t.visits.exits[point.number] = len(t.visits.ticks)
        return point

    def _require_rebuildable(self, roots: list[v.Value]) -> None:
        if self._values_rebuilt > MAX_REBUILT_VALUES:
            raise CannotExit
        for poison in _poison_in(roots):
            # A variable that a loop binds for the first time has a value once a trip is peeled.
            plan = self.t.plans.of(poison.point)
            if poison.point.is_loop and not plan.peels:
                plan.peels = 1
                raise Retrace
            raise CannotExit
        try:
            self._require_no_cleanup()
            self._values_rebuilt += len(reachable(roots))
        except CannotRebuild:
            raise CannotExit from None

    def _write(self, writer: _ExitWriter, states: list[list[v.Value]]) -> str:
        """Return the code that sets ``frames``: for each, the fields of a ``ResumedFrame``."""
        frames = self.t.frames
        values = [frame.function for frame in frames] + [x for state in states for x in state]
        names, lines = writer.rebuild(values)
        remaining = iter(with_iterators(self.t, values, names)[len(frames) :])
        described = []
        for frame, function, state in zip(frames, names, states, strict=False):
            items = ", ".join(next(remaining) for _ in state)
            slots = zip(frame.decoded.slots, state, strict=False)
            varying = tuple(name for name, value in slots if _varies(value))
            described.append(f"({function}, {frame.next}, [{items}], {varying})")
        outputs = "".join(f"{name}, " for name in (*writer.windows, *writer.results.values()))
        return "\n".join([f"[{outputs}*_] = values", *lines, f"frames = [{', '.join(described)}]"])
