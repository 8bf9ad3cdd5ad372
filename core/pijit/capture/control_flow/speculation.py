"""Saves and restores a frame, so that a branch or a loop can be traced on trial.

If the trial fails, its plan is changed and the whole frame is traced again.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from pijit.capture.control_flow.merging import Incoming
from pijit.capture.control_flow.phi_types import IGNORED
from pijit.capture.model import values as v
from pijit.capture.model.breaks import BreakRequest, Reason, raises
from pijit.capture.model.exits import ExitPoint
from pijit.capture.model.plans import ControlPoint
from pijit.capture.tracer import Tracer
from pijit.emitter.building.tensor import Region, Retired, Unsupported
from pijit.ir.symbolic import Dim

RETURN = -1
"""In place of an instruction's index: the frame has returned."""
MAX_NESTING = 32
Cell = v.CellValue | v.Variable


class RegionExit(NamedTuple):
    """An instruction at which the frame may be once a branch or a loop has been traced."""

    flag: v.Value
    """A bool: whether this is where the frame has got to."""
    depth: int
    iterators: dict[v.IteratorValue, Any]
    """The progress of those on the stack, or None where that depends on the path."""


LONG_BODY = 60


@dataclass(eq=False)
class FrameSnapshot(v.Value):
    """A frame at one of ``exits``. ``values`` are its slots, the cells, its result and its stack.

    It is a ``Value`` so that a handler can return it to the enclosing branch or loop.
    """

    values: list[v.Value]
    live: int
    """A bit for each value that may be looked at."""
    exits: dict[int, RegionExit]
    cells: tuple[Cell, ...]

    def seen(self, position: int) -> v.Value:
        """Return the value at a position, or ``IGNORED`` if it is dead or not there."""
        is_there = position < len(self.values) and self.live >> position & 1
        return self.values[position] if is_there else IGNORED

    @property
    def live_values(self) -> list[v.Value]:
        return [value for index, value in enumerate(self.values) if self.live >> index & 1]

    def incoming(self, position: int, region: Region | None) -> Incoming:
        return Incoming(self.seen(position), region, self.live_values)


class SpeculationScope:
    """Takes snapshots of a frame and restores them, for one branch or loop."""

    after_trips: Dim | None = 1
    """For a branch on how a loop ended, that loop's most trips, or None for a ``while``."""
    safepoint: ExitPoint | None = None

    def __init__(self, t: Tracer, frame: v.AbstractFrame, point: ControlPoint) -> None:
        self.t, self.frame, self.point = t, frame, point
        self.live = frame.live_slots
        self.region = t.emitter.region
        """The graph's region around the branch or the loop."""
        slots = (slot for each in t.frames for slot in (*each.slots, each.total))
        own = {x: None for x in slots if isinstance(x, v.CellValue) and not x.source}
        self.cells: list[Cell] = list(own)
        """The frames' own cells, and then each variable that the region has been seen to change."""
        self.initial: dict[Cell, v.Value] = {}
        """What each of those variables held when the region began."""
        self.is_stale = False
        """Whether the trip that is being traced began without something that it has since found."""
        self.trips: Dim | None = None
        self.trip: Dim | None = None
        self.stride = 1
        """For a ``for``: its most trips, the number of this one, and the step of its index."""
        self._commit([])
        self.serial, self.step, self.instr = next(v.serials), frame.step, frame.current
        self.iterators = [x for x in frame.stack if isinstance(x, v.IteratorValue)]

    @property
    def result(self) -> int:
        """The position of the frame's result among a snapshot's values."""
        return len(self.frame.slots) + len(self.cells)

    def cover(self, variable: v.Variable) -> None:
        """Have snapshots cover a variable that is about to change."""
        if variable not in self.initial:
            self.cells.append(variable)
            self.initial[variable], self.is_stale = variable.contents, True

    def align(self, snapshot: FrameSnapshot, is_current: bool = False) -> None:
        """Give a snapshot this scope's cells.

        One that it lacks is as it was when the region began. If the snapshot ``is_current``, having
        just come from an inner region, that cell is as it is now.
        """
        if snapshot.cells == (cells := tuple(self.cells)):
            return
        first, last = len(self.frame.slots), len(self.frame.slots) + len(snapshot.cells)
        held = dict(zip(snapshot.cells, snapshot.values[first:last], strict=True))
        for cell in (cell for cell in held if cell not in cells):  # The region made its object.
            cell.set(held[cell])
        others = {cell: cell.contents or v.UNBOUND for cell in cells}
        held = others | ({} if is_current else self.initial) | held
        snapshot.values[first:last] = [held[cell] for cell in cells]
        slots, rest = snapshot.live & ((1 << first) - 1), snapshot.live >> last
        snapshot.live = slots | ((1 << len(cells)) - 1) << first | rest << self.result
        snapshot.cells = cells

    def _commit(self, roots: list[v.Value]) -> None:
        for cell in (cell for scope in self.t.open_regions for cell in scope.cells):
            if isinstance(cell, v.Variable):
                cell.commit(roots)

    def may_change(self, value: v.Object | v.TraceOnlyValue) -> bool:
        """Return whether the region may change an object: it made it, or snapshots cover it."""
        if value.source is None and value.serial > self.serial:
            return True
        return value in self.cells or (value in self.iterators and not self.point.is_loop)

    def name(self, position: int, snapshot: FrameSnapshot | None = None) -> str:
        """Return what to call the value at a position of a snapshot, in a message."""
        slots = self.frame.decoded.slots
        if snapshot and position == len(snapshot.values) - 1 > self.result:
            following = self.frame.decoded.instructions[max(snapshot.exits)]
            position = following.arg if following.op == "store_local" else position
        if position < len(slots):
            return slots[position]
        if position < self.result:
            cell = self.cells[position - len(slots)]
            if isinstance(cell, v.Variable):
                return cell.name
            owners = (each for each in self.t.frames if cell in each.slots)
            return next((f.decoded.slots[f.slots.index(cell)] for f in owners), "the sum")
        return "the result" if position == self.result else "a value"

    def mask(self, index: int) -> int:
        """Return a bit for each position of a snapshot that is live at an instruction."""
        slots, cells = len(self.frame.slots), len(self.cells)
        if index == RETURN:
            return ((2 << cells) - 1) << slots  # The cells and the result.
        return self.live[index] | (-1 << slots) & ~(1 << self.result)

    def live_at(self, exits: dict[int, RegionExit]) -> int:
        live = 0
        for index, (_, depth, _) in exits.items():
            live |= self.mask(index) & ((1 << (self.result + 1 + depth)) - 1)
        return live

    @property
    def has_long_body(self) -> bool:
        """Whether this loop has so many instructions that each unrolled trip is slow to compile."""
        return len(self.frame.flow.loops[self.point.origin].body) > LONG_BODY

    def save(self, result: v.Value | None = None) -> FrameSnapshot:
        frame = self.frame
        index, stack = (frame.next, frame.stack) if result is None else (RETURN, [])
        contents = [cell.contents or v.UNBOUND for cell in self.cells]
        progress = {x: (x.position, x.advance) for x in stack if isinstance(x, v.IteratorValue)}
        values = [*frame.slots, *contents, result or IGNORED, *stack]
        live = self.mask(index) & ((1 << len(values)) - 1)
        exits = {index: RegionExit(v.TRUE, len(stack), progress)}
        return FrameSnapshot(values, live, exits, tuple(self.cells))

    def restore(self, snapshot: FrameSnapshot, index: int) -> v.Value | None:
        """Put the frame at one of a snapshot's exits. Return its result if that is ``RETURN``."""
        self.align(snapshot)
        frame, (_, depth, iterators) = self.frame, snapshot.exits[index]
        values = [v.UNBOUND if value is IGNORED else value for value in snapshot.values]
        frame.slots[:] = values[: len(frame.slots)]
        for cell, contents in zip(self.cells, values[len(frame.slots) :], strict=False):
            cell.set(contents)
            self.t.heap.note_change(getattr(cell, "target", None) or cell)
        if index == RETURN:
            return v.usable(values[self.result])
        frame.stack[:] = map(v.usable, values[self.result + 1 : self.result + 1 + depth])
        frame.next = index
        for iterator, progress in iterators.items():
            iterator.position, iterator.advance = progress or (0, self._used_later)
            iterator.has_known_position = progress is not None
            if progress is None:
                iterator.bounds, iterator.sources = None, ()
        return None

    def _used_later(self, _: int) -> v.Value:
        raise self.t.plans.refuse(self.point, "an iterator that it advances is used afterwards")

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Open the region. Whatever stops tracing inside it keeps it out of the graph."""
        # From Python 3.12, an error's traceback leads through ``contextlib`` back to the error.
        # That cycle would hold every frame of the call, so each handler drops the traceback.
        t, frame, within = self.t, self.frame, self.frame.within
        t.open_regions.append(self)
        try:
            if len(t.open_regions) > MAX_NESTING:
                raise Unsupported(f"branches and loops are nested more than {MAX_NESTING} deep")
            yield
        except Retired as error:
            error.__traceback__ = error.__context__ = None
            raise t.aliases.refuse_exchange(error.tensor) from None
        except Unsupported as error:
            error.__traceback__ = error.__context__ = None
            raise t.plans.refuse(self.point, str(error)) from None
        except BreakRequest as stop:
            if stop.reason is Reason.RAISES and not self.point.is_loop:
                raise
            stop.__traceback__ = stop.__context__ = None
            site = (stop.stack or t.sites())[-1]
            why = stop.why
            if why is stop.message and site.file != self.point.site.file:
                why += f" (in {site.function})"
            elif why is stop.message and site != self.point.site:
                why += f" (line {site.position.line})"
            raise t.plans.refuse(self.point, why) from None
        finally:
            t.open_regions.pop()
            frame.within = within

    def run(self, within: frozenset[int], is_entering: bool = False) -> FrameSnapshot:
        """Trace the frame until it leaves ``within``."""
        frame, handled = self.frame, self.t.handled[-1]
        frame.within = within
        try:
            ended = self.t.interpret(frame, is_entering)
        except v.Raised:
            here = frame.current.handler if frame.current else None
            if self.instr and here and here != self.instr.handler:
                raise Unsupported("it catches an exception") from None
            raise raises("it raises an exception") from None
        if frame.suspended:
            raise Unsupported("it yields")
        if self.t.handled[-1] is not handled:
            raise Unsupported("it leaves an except block")
        if isinstance(ended, FrameSnapshot):
            self.align(ended, is_current=True)
            return ended
        self._commit([ended] if ended else [])
        return self.save(ended)

    def resume_origin(self) -> None:
        """Charge new nodes to the instruction that starts the branch or the loop again."""
        self.frame.current = self.instr
        if not self.frame.is_library:
            self.t.emitter.origin = self.frame.step = self.step


def data_dependent_break(reason: Reason, what: str, why: str) -> BreakRequest:
    """Return the break for a branch or a loop on array data that could not join the graph."""
    message = f"{what} depends on an array's numbers and is not in the graph: {why}"
    stop = BreakRequest(reason, message)
    stop.why = why
    return stop


def control_point(
    t: Tracer, frame: v.AbstractFrame, origin: int, is_loop: bool, variant: object = None
) -> ControlPoint:
    """Identify the loop or branch at instruction ``origin``. ``variant`` tells several apart."""
    callers = [(id(each.decoded.code), each.next) for each in t.frames[:-1]]
    key = (*callers, id(frame.decoded.code), origin, variant, is_loop)
    outer_loops = tuple(scope.point.key for scope in t.open_regions if scope.point.is_loop)
    return ControlPoint(key, t.locate()[0], origin, is_loop, outer_loops)
