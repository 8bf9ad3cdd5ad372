"""Rolls a Python loop into a graph loop.

The body is traced with a tensor for each variable that changes. If it ends with other types than it
began with, the phi types widen and it is traced again. A loop that is not rolled is unrolled.
"""

from dataclasses import replace
from typing import NamedTuple

from pijit.capture.bytecode import statements
from pijit.capture.bytecode.flow import NaturalLoop
from pijit.capture.bytecode.instructions import Instr
from pijit.capture.control_flow import merging, regions, spilling
from pijit.capture.control_flow.counters import Counter, Inductions
from pijit.capture.control_flow.merging import Incoming
from pijit.capture.control_flow.phi_types import IGNORED, InvariantPhi, PhiType, TypeConflict
from pijit.capture.control_flow.speculation import (
    FrameSnapshot,
    RegionExit,
    SpeculationScope,
    control_point,
)
from pijit.capture.guards.aliasing import Exchange
from pijit.capture.handlers import safepoints, trap_checks, unrolling
from pijit.capture.model import explicit
from pijit.capture.model import values as v
from pijit.capture.model.exits import GraphEnds, ResumedIterator
from pijit.capture.model.plans import Retrace
from pijit.capture.protocols import conversions, iteration, ranges
from pijit.capture.protocols.packed import repeats, tables
from pijit.capture.registry import instruction
from pijit.capture.tracer import Tracer
from pijit.emitter.building import control, scalars
from pijit.emitter.building.tensor import Region, Storage, Tensor, Unsupported
from pijit.ir import ops
from pijit.ir.graph import OpKind
from pijit.ir.symbolic import Dim

MAX_ROUNDS = 8


@instruction("loop_head")
def _loop_head(
    t: Tracer, frame: v.AbstractFrame, arg: tuple[NaturalLoop, Instr | None]
) -> v.Value | None:
    """Try to roll the loop at its header. Return None to trace this trip as it is written.

    After a whole loop, return ``MOVED`` or whatever ``regions.settle`` gives.
    """
    loop, previous = arg
    header = frame.decoded.instructions[loop.header]
    iterator = frame.stack[-header.arg[0]] if header.op == "for_iter" else None
    if isinstance(iterator, v.LazyValue) and iterator.cls is ResumedIterator:
        is_refused = t.plans.of(control_point(t, frame, loop.header, True)).refusal
        if not is_refused and (rest := safepoints.take_up(t, iterator)):
            iterator = frame.stack[-header.arg[0]] = rest
    if iterator is not None:
        if repeats.takes_trip(t, frame, loop, iterator):
            return None
        if not isinstance(iterator, v.IteratorValue):
            return None
        is_deep = frame.flow.levels[loop.header] > ranges.UNROLLED_LEVELS
        if iterator.why_unrolled or not ranges.may_roll(
            t, iterator, 1 if is_deep else ranges.SHORT
        ):
            unrolling.check_for(t, frame, loop.header, iterator)
            safepoints.at_unrolled_trip(t)
            return None
        trips = iterator.position
    else:
        is_new = previous is None or previous.offset not in loop.offsets
        trips, nodes = (0, t.emitter.node_count) if is_new else frame.trips.get(loop.header, (0, 0))
        frame.trips[loop.header] = (trips + 1, nodes)
    point = control_point(t, frame, loop.header, True)
    plan = t.plans.of(point)
    is_explicit = frame.decoded.code is explicit.while_loop.__code__
    plan.is_wanted |= is_explicit or (iterator is None and _first_test_forked(t, frame, loop))
    if t.plans.is_a_long_loop and iterator is None and _is_outermost(t, frame, loop):
        plan.is_wanted = plan.is_long = True
    obstacle = None if frame.total else loop.obstacle
    if plan.refusal is None and not is_explicit and (frame.is_library or obstacle):
        plan.refusal = obstacle or "it is inside a library function"
        plan.is_reported = False
    if isinstance(iterator, v.IteratorValue):
        iterator.why_unrolled = plan.refusal
        plan.is_reported &= not (plan.refusal and loop.is_comprehension)
        unrolling.begin_for(t, plan, iterator)
    elif not plan.is_wanted or plan.refusal:
        # A branch inside the loop that is still open here has decided whether the loop goes on.
        forks = [b for b in t.open_regions if b.frame is frame and b.point.origin in loop.body]
        if forks and plan.refusal:
            raise t.plans.refuse(forks[-1].point, plan.refusal)
        if not plan.refusal and (forks or (trips > ranges.SHORT and t.emitter.node_count > nodes)):
            plan.is_wanted = True
            raise Retrace
        if not plan.refusal and trips == tables.LONG_WHILE and tables.are_indexed(t, frame, loop):
            plan.is_wanted = plan.is_long = True
            raise Retrace
        if plan.refusal and trips:
            unrolling.check_while(t, plan, trips, t.emitter.node_count - nodes)
        return None
    if isinstance(iterator, v.IteratorValue):
        iterator.is_peeled = not plan.refusal and trips < plan.peels
    if plan.refusal or trips < plan.peels:
        return None
    return _roll(SpeculationScope(t, frame, point), loop, iterator)


def _first_test_forked(t: Tracer, frame: v.AbstractFrame, loop: NaturalLoop) -> bool:
    """Return whether a ``while`` was entered by a copy of its test, which depended on data."""
    if not t.open_regions or (fork := t.open_regions[-1]).frame is not frame:
        return False
    instructions, origin = frame.decoded.instructions, fork.point.origin
    if fork.point.is_loop or origin in loop.body or origin != loop.header - 1:
        return False
    return any(instructions[at].position == instructions[origin].position for at in loop.body)


def _is_outermost(t: Tracer, frame: v.AbstractFrame, loop: NaturalLoop) -> bool:
    others = (each for each in frame.flow.loops.values() if each is not loop)
    return len(t.frames) == 1 and not any(loop.header in each.body for each in others)


def _roll(
    scope: SpeculationScope, loop: NaturalLoop, iterator: v.IteratorValue | None
) -> v.Value | None:
    t, plan = scope.t, scope.t.plans.of(scope.point)
    stores, entered = len(t.heap.effects), len(t.entered)
    is_outermost = not scope.point.outer_loops
    if is_outermost:
        safepoints.prepare_for_loop(t)
        if plan.follows_exit and stores:
            safepoints.exit_before_loop(t)
    scope.step = t.step + 1
    with scope.attempt():
        snapshot = _LoopRoller(scope, loop, iterator).roll()
    if is_outermost and stores and scope.safepoint and not plan.follows_exit:
        callees = t.entered[entered:]
        plan.follows_exit = safepoints.reads_a_stored_flag(t, scope.frame, loop, callees, stores)
        if plan.follows_exit:
            raise Retrace
    if not snapshot.exits:
        raise GraphEnds
    t.loops_rolled += 1
    return regions.settle(scope, snapshot) or v.MOVED


class _LoopResult(NamedTuple):
    """How one value gets out of a loop."""

    phi: PhiType
    known: PhiType
    """The phi type of just the values that it can have at the end."""
    start: v.Value
    final: v.Value
    is_late: bool
    """Whether the body was traced without it."""


class _LoopRoller:
    """Traces one loop's body until its phi types settle, and adds the loop to the graph."""

    def __init__(
        self, scope: SpeculationScope, loop: NaturalLoop, iterator: v.IteratorValue | None
    ) -> None:
        self.t, self.scope, self.loop, self.iterator = scope.t, scope, loop, iterator
        self.before = scope.save()
        self.bounds = iterator.remaining_bounds() if iterator else None
        self.trip_count: Dim | None = None
        self.runs = True
        """Whether there is sure to be a first trip."""
        if self.bounds:
            start, stop, step = self.bounds
            self.trip_count = self.t.emitter.sizes.trip_count(*self.bounds)
            distance = stop - start if step > 0 else start - stop
            self.runs = self.t.emitter.sizes.proves(distance - 1)
            scope.trips, scope.stride = self.trip_count, step
        self.inductions = Inductions()
        self.ends: list[tuple[FrameSnapshot, Region]] = []
        self.exchanged: Exchange = {}
        self.stores_before = len(self.t.tables.written)

    @property
    def needed(self) -> int:
        """A bit for each value that is live at the start of a trip."""
        return self.scope.mask(self.loop.header + (self.iterator is not None))

    def _counters(self) -> list[tuple[int, Counter]]:
        """Return each counter that the body changes, with its position in a snapshot."""
        cells = enumerate(self.scope.cells, len(self.scope.frame.slots))
        return [(position, cell) for position, cell in cells if isinstance(cell, Counter)]

    def _with_closed_forms(self, values: list[v.Value], trips: Dim) -> list[v.Value]:
        """Return the values, with each counter that has one as a formula of the number of trips."""
        values = list(values)
        for position, counter in self._counters():
            first = self.before.values[position]
            values[position] = self.inductions.after(counter, first, trips) or values[position]
        return values

    def _is_stored(self, position: int) -> bool:
        """Return whether the body may assign the variable at this position of a snapshot."""
        slots = self.scope.frame.slots
        if position < len(slots):
            return position in self.loop.stored and slots[position] not in self.scope.cells
        cells = self.scope.cells[position - len(slots) : position - len(slots) + 1]
        stored = (self.scope.frame.total, *(slots[n] for n in self.loop.stored))
        return any(x in cells for x in stored) or any(isinstance(x, v.Variable) for x in cells)

    def _header_phi(self, position: int) -> PhiType:
        value, is_stored = self.before.values[position], self._is_stored(position)
        if not self.needed >> position & 1:
            return InvariantPhi(IGNORED if is_stored else value)
        given = [
            snapshot.incoming(position, r) for snapshot, r in [(self.before, None), *self.ends]
        ]
        return merging.phi_type_of(self.t, self.scope.name(position), given, changes=is_stored)

    def _head(self) -> tuple[list[PhiType], merging.Peers]:
        """Return each variable's phi type at the header, given the trips traced so far."""
        for snapshot in (self.before, *(end for end, _ in self.ends)):
            self.scope.align(snapshot)
        phis = [self._header_phi(position) for position in range(len(self.before.values))]
        snapshots = [[s.seen(p) for p in range(len(phis))] for s, _ in self.ends]
        return phis, merging.find_peers(self.t, phis, [self.before.values, *snapshots])

    def roll(self) -> FrameSnapshot:
        t, first_step = self.t, self.t.step
        head = self._head()
        for _ in range(MAX_ROUNDS):
            t.rewind(first_step)
            self.scope.serial = next(v.serials)  # What an earlier round made is now from outside.
            t.emitter.origin, self.scope.is_stale = self.scope.step, False
            graph_loop = control.LoopBuilder(t.emitter, self.bounds)
            if t.plans.of(self.scope.point).is_long:
                graph_loop.body.trips = tables.TRIPS_OF_LONG_WHILE
            exchanged, moved = set(self.exchanged), len(t.tables.moved)
            with t.emitter.inside(graph_loop.body):
                end, exchange = self._trip(graph_loop, *head)
            if set(self.exchanged) != exchanged:
                head = self._head()
                continue
            # The trip may have read an older list's items before it moved them into a table.
            if any(x.source or x.serial < self.scope.serial for x in t.tables.moved[moved:]):
                head = self._head()
                continue
            self.ends.append((end, graph_loop.body))
            previous, head = head, self._head()
            if head == previous and not self.scope.is_stale:
                self.scope.resume_origin()
                return self._close(graph_loop, head[0], end, exchange)
        raise Unsupported("the types of its variables do not settle")

    def _trip(
        self, graph_loop: control.LoopBuilder, phis: list[PhiType], peers: merging.Peers
    ) -> tuple[FrameSnapshot, Exchange]:
        """Trace one trip. In the snapshot after it, swapped arrays go by their first names."""
        t, scope, point = self.t, self.scope, self.scope.point
        values = [f.build(t, map(graph_loop.carry, f.types()), point, f) for f in phis]
        merging.link_peers(t, phis, values, peers, point)
        if self.exchanged:
            values = t.aliases.rename(list(map(v.peek, values)), self.exchanged, point)
        if self.bounds:
            scope.trip = (graph_loop.index - self.bounds[0]) * scope.stride // scope.stride**2
            values = self._with_closed_forms(values, scope.trip)
        start = replace(self.before, values=values)
        scope.restore(start, self.loop.header)
        self.inductions.begin([counter for _, counter in self._counters()])
        if t.plans.labels_arrays:
            _count_trip(t, graph_loop.body)
        stand_in = None
        if self.iterator is not None:
            item = self.iterator.item
            stand_in = t.make_iterator(self.iterator.cls, lambda _: item(graph_loop.index))
            stand_in.sources = [self.iterator]
            stand_in.recipe, stand_in.skipped = self.iterator.recipe, self._taken(graph_loop.index)
            stack = scope.frame.stack
            stack[:] = [stand_in if x is self.iterator else x for x in stack]
        scope.safepoint = t.exits.add_safepoint()
        spilling.exit_if_large(scope)
        end = scope.run(self.loop.body - {self.loop.header}, is_entering=True)
        end.values = [self.iterator if self.iterator and x is stand_in else x for x in end.values]
        for each in end.exits.values():
            each.iterators.pop(stand_in, None)  # type: ignore[arg-type]
        found = [InvariantPhi(scope.initial[cell]) for cell in scope.cells[len(start.cells) :]]
        at = scope.result - len(found)
        phis = [*phis[:at], *found, *phis[at:]]
        scope.align(start)
        scope.align(self.before)
        for position, counter in self._counters() if self.bounds else ():
            counts = self.before.values[position], end.values[position]
            scope.is_stale |= self.inductions.end(counter, *counts, graph_loop.body)
        pairs = [(v.peek(value), v.peek(end.seen(p))) for p, value in enumerate(values)]
        exchange = t.aliases.find_exchange(
            pair for pair, phi in zip(pairs, phis, strict=True) if isinstance(phi, InvariantPhi)
        )
        if exchange.keys() - self.exchanged.keys():
            self.exchanged |= {storage: storage for storage in exchange}
        elif self.exchanged:
            exchange = self.exchanged | exchange
            renamed = t.aliases.rename(list(map(v.peek, end.values)), exchange, point)
            first = {_storage_of(v.peek(value)): v.peek(value) for value in self.before.values}
            end.values = [
                old if new is v.peek(old) else first[_storage_of(new)]
                for old, new in zip(end.values, renamed, strict=True)
            ]
        return end, exchange

    def _taken(self, index: Dim) -> Dim:
        """Return how many items the iterator has given before the trip with this index."""
        assert self.iterator is not None and self.bounds is not None
        start, _, step = self.bounds
        trips = (index - start if step > 0 else start - index) // abs(step)
        return self.iterator.skipped + self.iterator.position + trips

    def _exits(
        self, end: FrameSnapshot, goes_on: v.Value
    ) -> tuple[dict[int, RegionExit], int | None]:
        """Return the ways out of the loop, and which of them a ``for`` takes when it runs out."""
        header, exits = self.scope.frame.decoded.instructions[self.loop.header], {}
        _, depth, outer = self.before.exits[self.loop.header]
        if self.iterator is not None:
            outer = outer | {self.iterator: None}
        for index, each in end.exits.items():
            for inner in each.iterators.keys() - outer.keys():
                inner.sources = ()  # It is only waiting to be popped.
            exits[index] = each._replace(iterators=dict.fromkeys(each.iterators) | outer)
        exits.pop(self.loop.header, None)
        if self.iterator is None:
            return exits, None
        assert header.target is not None
        exits[header.target] = RegionExit(goes_on, depth - header.arg[1], outer)
        return exits, header.target

    def _outcome(
        self, position: int, head: PhiType, start: Incoming, final: Incoming
    ) -> _LoopResult:
        """Return how a value leaves the loop. One that no trip reads is carried just to get out."""
        is_unread = not self.needed >> position & 1 and final.value is not IGNORED
        is_late = is_unread or isinstance(head, TypeConflict) or head == InvariantPhi(IGNORED)
        if not is_late and not head.types():
            return _LoopResult(head, head, start.value, final.value, False)
        given = [final] if self.runs else [start, final]
        known = merging.phi_type_of(self.t, self.scope.name(position), given)
        if is_late:
            first = IGNORED if self.runs else start.value
            return _LoopResult(known, known, first, final.value, True)
        return _LoopResult(head, known, start.value, final.value, False)

    def _close(
        self,
        graph_loop: control.LoopBuilder,
        head: list[PhiType],
        end: FrameSnapshot,
        exchange: Exchange,
    ) -> FrameSnapshot:
        """Finish the graph loop, and return the snapshot after it."""
        scope, body = self.scope, graph_loop.body
        self._require_array_work(body)
        goes_on = end.exits[self.loop.header].flag if self.loop.header in end.exits else v.FALSE
        exits, exhausted = self._exits(end, goes_on)
        if not exits and (scope.safepoint is None or len(self.t.open_regions) > 1):
            raise Unsupported("it never ends")
        live, count = scope.live_at(exits), max(len(end.values), len(head))
        outcomes = []
        for position, phi in enumerate([*head, *[InvariantPhi(IGNORED)] * (count - len(head))]):
            start, final = self.before.incoming(position, None), end.incoming(position, body)
            if not live >> position & 1 and not phi.types():
                start = final = Incoming(IGNORED, None)
            outcomes.append(self._outcome(position, phi, start, final))
        if len(exits) > 1:  # A flag for each says which was taken.
            for index, each in exits.items():
                start = Incoming(v.boolean(index == exhausted), None)
                flag = Incoming(each.flag, body)
                outcomes.append(self._outcome(count, InvariantPhi(IGNORED), start, flag))
        may_break = self.iterator is not None and len(exits) > 1
        if may_break:  # An exit after a ``break`` may have to rebuild the iterator.
            taken = Incoming(self.t.symbols.value_of(self._taken(graph_loop.index) + 1), body)
            start = Incoming(v.Const(0), None)
            outcomes.append(self._outcome(count, InvariantPhi(IGNORED), start, taken))
        values = self._attach(graph_loop, outcomes, goes_on, exchange)
        if self.iterator is not None and may_break:
            self.iterator.final_position = values.pop()
        if not exits:
            return FrameSnapshot([], 0, {}, ())
        values, flags = self._renewed(values[:count]), values[count:] or [v.TRUE]
        if self.trip_count is not None and goes_on is v.TRUE:
            values = self._with_closed_forms(values, self.trip_count)
        self._note_constants_lost([x for at, x in enumerate(values) if live >> at & 1])
        for index, is_taken in zip(exits, flags, strict=True):
            exits[index] = exits[index]._replace(flag=is_taken)
        if exhausted is not None:
            self._visit_head(exits[exhausted].flag)
        return FrameSnapshot(values, live, exits, end.cells)

    def _visit_head(self, has_run_out: v.Value) -> None:
        """Log the visit at which a ``for`` finds that it has run out, which is never traced."""
        t, starts = self.t, self.scope.frame.decoded.analysis(statements.starts)
        ticks = starts.ticks.get(self.loop.header, [])
        if t.traps is not None and any(x.line for x in t.traps.on(line for line, _ in ticks)):
            trap_checks.stop_if(t, conversions.condition(t, has_run_out))
        if isinstance(has_run_out, v.GraphNumber):
            t.visits.add_if(_as_tensor(t, has_run_out), ticks, t.step)
        elif has_run_out is v.TRUE:
            t.visits.add(ticks, t.step)

    def _attach(
        self,
        graph_loop: control.LoopBuilder,
        outcomes: list[_LoopResult],
        goes_on: v.Value,
        exchange: Exchange,
    ) -> list[v.Value]:
        """Add the loop to the graph, and return the value of each outcome after it."""
        t, point = self.t, self.scope.point
        order = sorted(range(len(outcomes)), key=lambda position: outcomes[position].is_late)
        carried = [outcomes[position] for position in order]
        for type in (type for each in carried if each.is_late for type in each.phi.types()):
            graph_loop.carry(type)
        initial = [part for each in carried for part in each.phi.parts(t, each.start)]
        with t.emitter.inside(graph_loop.body):
            following = [part for each in carried for part in each.phi.parts(t, each.final)]
            again = None if goes_on is v.TRUE and self.bounds else _as_tensor(t, goes_on)
        condition = None if again is None else (t.emitter.constant(True), again)
        results = iter(graph_loop.close(initial, following, condition, exchange))
        values = [each.phi.build(t, results, point, each.known) for each in carried]
        phis, _, starts, finals, _ = zip(*carried, strict=True)
        peers = merging.find_peers(t, phis, [finals] if self.runs else [starts, finals])
        merging.link_peers(t, phis, values, peers, point)
        return [value for _, value in sorted(zip(order, values, strict=True))]

    def _renewed(self, values: list[v.Value]) -> list[v.Value]:
        """Replace the exchanged arrays from before the loop, which have gone stale."""
        fresh: dict[Storage | None, v.Value] = {
            storage: v.ArrayValue(Tensor(storage.first.type, storage)) for storage in self.exchanged
        }
        return [fresh.get(_storage_of(v.peek(value)), value) for value in values]

    def _could_unroll(self) -> bool:
        count = self.trip_count
        return isinstance(count, int) and count <= iteration.MAX_TRIPS

    def _require_array_work(self, body: Region) -> None:
        """Unroll a loop that computes only Python numbers, since tracing can fold those."""
        nodes = (each for node in body.nodes for r in node.regions for each in r.walk())
        working = (node for node in (*body.nodes, *nodes) if node.op not in ops.EXITS)
        values = (x for node in working for x in (node, *node.inputs))
        plain = (ops.CONST, ops.SCALAR, ops.INPUT)
        is_python_only = all(
            x.type.python or x.op.kind is OpKind.CONTROL or (x.op in plain and x.type.scalar)
            for x in values
            if not x.root.type.is_log
        )
        is_foldable = not any(isinstance(x, v.GRAPH_NUMBERS) for x in self.before.values)
        if self._could_unroll() and is_python_only and is_foldable:
            raise self.t.plans.refuse(self.scope.point, "it does no array work", False)

    def _note_constants_lost(self, values: list[v.Value]) -> None:
        """Note the loop if it leaves a number that unrolling would have made a constant."""
        is_new = any(isinstance(x, v.GraphNumber) and x not in self.before.values for x in values)
        is_new |= len(self.t.tables.written) > self.stores_before
        if is_new and (self.iterator is None or self._could_unroll()):
            self.t.unrollable.append(self.scope.point)


def _count_trip(t: Tracer, body: Region) -> None:
    """Count the start of a trip, which tells the arrays that it makes from all earlier ones."""
    labels = t.aliases.labels
    if not isinstance(labels.trips, Counter):
        labels.trips = Counter(t.emitter, "the count of trips")
    for scope in t.open_regions:
        scope.cover(labels.trips)
    labels.trips.increment()
    labels.births[body] = labels.trips.count


def _storage_of(value: v.Value) -> Storage | None:
    """Return the storage of an array that is not a view, or else None."""
    if isinstance(value, v.ArrayValue) and not value.tensor.view:
        return value.tensor.storage
    return None


def _as_tensor(t: Tracer, flag: v.Value) -> Tensor:
    if isinstance(flag, v.GraphNumber):
        assert isinstance(flag.number, Tensor)
        return flag.number
    return scalars.as_python(t.emitter.constant(flag is v.TRUE))
