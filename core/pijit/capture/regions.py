"""Traces the arms of a branch on array data into the graph.

Each arm runs for as long as it meets only instructions that the other cannot reach. Where the arms
stop at different places, flags say which was reached, and tracing forks again on those. So ``and``,
``or``, ``break``, ``continue`` and ``return`` need no rules of their own.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from pijit.capture import merging
from pijit.capture import values as v
from pijit.capture.breaks import Break, Reason, raises
from pijit.capture.merging import IGNORED, Candidate, Form
from pijit.capture.plans import Place, Retrace
from pijit.emitter import control, scalars
from pijit.emitter.tensor import Region, Retired, Storage, Tensor, Unsupported
from pijit.ir.symbolic import Dim

if TYPE_CHECKING:
    from pijit.capture.tracer import Tracer

RETURN = -1
MAX_NESTING = 32


class Exit(NamedTuple):
    flag: v.Value
    """A bool: whether this is where the frame has got to."""
    depth: int
    iterators: dict[v.IteratorValue, Any]
    """The progress of those on the stack, or None where that depends on the path."""


@dataclass(eq=False)
class State(v.Value):
    """A frame at one of ``exits``. ``values`` are its slots, the cells, its result, its stack."""

    values: list[v.Value]
    live: int
    """A bit for each value that may be looked at."""
    exits: dict[int, Exit]

    def seen(self, position: int) -> v.Value:
        is_there = position < len(self.values) and self.live >> position & 1
        return self.values[position] if is_there else IGNORED

    @property
    def live_values(self) -> list[v.Value]:
        return [value for place, value in enumerate(self.values) if self.live >> place & 1]

    def candidate(self, position: int, region: Region | None) -> Candidate:
        return Candidate(self.seen(position), region, self.live_values)


class Workbench:
    """Takes a frame's state apart and puts it back, for one branch or loop."""

    def __init__(self, t: Tracer, frame: v.Frame, place: Place) -> None:
        self.t, self.frame, self.place = t, frame, place
        self.live = t.live_slots(frame)
        slots = (slot for each in t.frames for slot in (*each.slots, each.total))
        self.cells = list({x: None for x in slots if isinstance(x, v.CellValue) and not x.source})
        self.result = len(frame.slots) + len(self.cells)
        """The position of the frame's result among a state's values."""
        self.serial, self.step, self.instr = next(v.serials), frame.step, frame.current
        self.iterators = [x for x in frame.stack if isinstance(x, v.IteratorValue)]

    def may_change(self, value: v.Object | v.Transient) -> bool:
        if value.source is None and value.serial > self.serial:
            return True
        return value in self.cells or (value in self.iterators and not self.place.is_loop)

    def name(self, position: int) -> str:
        slots = self.frame.decoded.slots
        if position < len(slots):
            return slots[position]
        if position < self.result:
            cell = self.cells[position - len(slots)]
            owners = (each for each in self.t.frames if cell in each.slots)
            return next((f.decoded.slots[f.slots.index(cell)] for f in owners), "the sum")
        return "the result" if position == self.result else "a value"

    def mask(self, index: int) -> int:
        """Which values may be looked at from an instruction on."""
        slots, cells = len(self.frame.slots), len(self.cells)
        if index == RETURN:
            return (2 << cells) - 1 << slots
        return self.live[index] | (-1 << slots) & ~(1 << self.result)

    def live_at(self, exits: dict[int, Exit]) -> int:
        live = 0
        for index, (_, depth, _) in exits.items():
            live |= self.mask(index) & (1 << self.result + 1 + depth) - 1
        return live

    def save(self, result: v.Value | None = None) -> State:
        frame = self.frame
        index, stack = (frame.next, frame.stack) if result is None else (RETURN, [])
        contents = [cell.contents or v.UNBOUND for cell in self.cells]
        progress = {x: (x.position, x.advance) for x in stack if isinstance(x, v.IteratorValue)}
        values = [*frame.slots, *contents, result or IGNORED, *stack]
        live = self.mask(index) & (1 << len(values)) - 1
        return State(values, live, {index: Exit(v.TRUE, len(stack), progress)})

    def restore(self, state: State, index: int) -> v.Value | None:
        """Put the frame at one of the state's exits. Gives its result, if that is the exit."""
        frame, (_, depth, iterators) = self.frame, state.exits[index]
        values = [v.UNBOUND if value is IGNORED else value for value in state.values]
        frame.slots[:] = values[: len(frame.slots)]
        for cell, contents in zip(self.cells, values[len(frame.slots) :], strict=False):
            cell.contents = contents
        if index == RETURN:
            return v.usable(values[self.result])
        frame.stack[:] = map(v.usable, values[self.result + 1 : self.result + 1 + depth])
        frame.next = index
        for iterator, progress in iterators.items():
            iterator.position, iterator.advance = progress or (0, self._used_later)
            if progress is None:
                iterator.bounds, iterator.sources = None, ()
        return None

    def _used_later(self, _: int) -> v.Value:
        raise self.t.plans.refuse(self.place, "an iterator that it advances is used afterwards")

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Whatever stops tracing in here is held against the branch or the loop."""
        t, frame, within = self.t, self.frame, self.frame.within
        t.benches.append(self)
        try:
            if len(t.benches) > MAX_NESTING:
                raise Unsupported(f"branches and loops are nested more than {MAX_NESTING} deep")
            yield
        except Retired as error:
            raise t.aliases.refuse_exchange(error.tensor) from None
        except Unsupported as error:
            raise t.plans.refuse(self.place, str(error)) from None
        except Break as stop:
            if stop.reason is Reason.RAISES and not self.place.is_loop:
                raise
            site = (stop.stack or t.sites())[-1]
            where = "" if site == self.place.site else f" (line {site.position.line})"
            where = where if site.file == self.place.site.file else f" (in {site.function})"
            why = stop.why + where * (stop.why is stop.message)
            raise t.plans.refuse(self.place, why) from None
        finally:
            t.benches.pop()
            frame.within = within

    def run(self, within: frozenset[int], is_entering: bool = False) -> State:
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
        return ended if isinstance(ended, State) else self.save(ended)

    def resume_origin(self) -> None:
        self.frame.current = self.instr
        if not self.frame.is_library:
            self.t.emitter.origin = self.frame.step = self.step


def left_to_python(reason: Reason, what: str, why: str) -> Break:
    stop = Break(reason, f"{what} depends on an array's numbers and is not in the graph: {why}")
    stop.why = why
    return stop


def place_here(t: Tracer, frame: v.Frame, index: Any, is_loop: bool) -> Place:
    callers = [(id(each.decoded.code), each.next) for each in t.frames[:-1]]
    inside = tuple(bench.place.key for bench in t.benches if bench.place.is_loop)
    return Place((*callers, id(frame.decoded.code), index, is_loop), t.locate()[0], is_loop, inside)


def _merge(
    t: Tracer,
    place: Place,
    condition: Tensor,
    arms: Sequence[Region],
    columns: Sequence[tuple[str, v.Value, v.Value]],
    among: Sequence[Sequence[v.Value]] = ((), ()),
) -> list[v.Value]:
    """Attach the arms, and make one value of each name's two."""
    made: dict[tuple[int, int], v.Value] = {}
    forms: dict[tuple[int, int], Form] = {}
    pairs = []
    for name, *pair in columns:
        key = (id(pair[0]), id(pair[1]))
        flags = [x.value if isinstance(x, v.Const) and x.cls is bool else None for x in pair]
        if key in made or key in forms:
            continue
        if flags in ([True, False], [False, True]):
            made[key] = v.Computed(condition if flags[0] else scalars.negate(t.emitter, condition))
        else:
            given = list(map(Candidate, pair, arms, among))
            forms[key] = merging.form_of(t, name, given)
            pairs.append(pair)
    states, parts = [[pair[side] for pair in pairs] for side in (0, 1)], []
    for arm, values in zip(arms, states, strict=True):
        with t.emitter.inside(arm):
            parts.append(
                [p for f, x in zip(forms.values(), values, strict=True) for p in f.parts(t, x)]
            )
    types = [type for form in forms.values() for type in form.types()]
    has_work = types or any(arm.nodes or arm.retired for arm in arms)
    results = iter(control.branch(t.emitter, condition, arms, parts, types) if has_work else ())
    peers = merging.find_peers(t, [*forms.values()], states)
    made |= {key: form.build(t, results, place, form) for key, form in forms.items()}
    merging.link_peers(t, [*forms.values()], [made[key] for key in forms], peers, place)
    return [made[id(first), id(second)] for _, first, second in columns]


def choose(t: Tracer, condition: Tensor, ways: Sequence[Callable[[], v.Value]]) -> v.Value | None:
    """One of two computations that touch nothing but the graph. None if their results clash."""
    arms, results = [Region(t.emitter.region) for _ in ways], []
    for arm, way in zip(arms, ways, strict=True):
        with t.emitter.inside(arm):
            results.append(way())
    form = merging.form_of(t, "", list(map(Candidate, results, arms)))
    if isinstance(form, merging.Clash | merging.Items) or getattr(form, "twins", None):
        return None
    place = place_here(t, t.frames[-1], t.frames[-1].next, False)
    return _merge(t, place, condition, arms, [("the result", results[0], results[1])])[0]


def _exchange_arrays(bench: Workbench, arms: Sequence[Region], states: Sequence[State]) -> None:
    """Where the arms have the same arrays under other names, the second trades them back."""
    t, (first, second) = bench.t, states
    pairs = enumerate(zip(first.values, second.values, strict=False))
    live = first.live | second.live
    exchange = t.aliases.find_exchange(
        (t.peek(a), t.peek(b)) for position, (a, b) in pairs if live >> position & 1
    )
    if not exchange:
        return
    in_place = {storage: storage for storage in exchange}
    with t.emitter.inside(arms[0]):
        first.values = t.aliases.rename(list(map(t.peek, first.values)), in_place, bench.place)
    with t.emitter.inside(arms[1]):
        second.values = t.aliases.rename(list(map(t.peek, second.values)), exchange, bench.place)
        if exchange != in_place:
            control.exchange_now(t.emitter, exchange)
    stale, names = arms[0].retired | arms[1].retired, dict[Storage, v.Value]()
    for state in states:
        for position, x in enumerate(state.values):
            is_base = isinstance(x, v.ArrayValue) and not x.tensor.view and x.tensor not in stale
            if isinstance(x, v.ArrayValue) and is_base and x.tensor.storage in exchange:
                state.values[position] = names.setdefault(x.tensor.storage, x)


def _join(
    bench: Workbench, condition: Tensor, arms: Sequence[Region], states: Sequence[State]
) -> State:
    _exchange_arrays(bench, arms, states)
    first, second = states
    columns = []
    for position in range(max(len(first.values), len(second.values))):
        held = [
            each.values[position] if position < len(each.values) else IGNORED for each in states
        ]
        pair = held if held[0] is held[1] else [each.seen(position) for each in states]
        columns.append((bench.name(position), pair[0], pair[1]))
    indices = list(first.exits | second.exits)
    for index in indices:
        flags = [each.exits[index].flag if index in each.exits else v.FALSE for each in states]
        columns.append(("the way taken", *((v.TRUE, v.TRUE) if len(indices) == 1 else flags)))  # type: ignore[arg-type]
    values = _merge(
        bench.t, bench.place, condition, arms, columns, [state.live_values for state in states]
    )
    exits = {}
    for index, flag in zip(indices, values[-len(indices) :], strict=True):
        own, *other = (state.exits[index] for state in states if index in state.exits)
        agreed = {
            x: at if all(each.iterators.get(x) == at for each in other) else None
            for x, at in own.iterators.items()
        }
        exits[index] = Exit(flag, own.depth, agreed)
    return State(values[: -len(indices)], first.live | second.live, exits)


def _only(state: State, indices: Sequence[int], bench: Workbench) -> State:
    """The state, given that it is at one of these exits."""
    exits = {index: state.exits[index] for index in indices}
    if len(indices) == 1:
        exits[indices[0]] = exits[indices[0]]._replace(flag=v.TRUE)
    return State(list(state.values), state.live & bench.live_at(exits), exits)


def _fork(
    bench: Workbench, condition: Tensor, starts: Sequence[State], fact: Dim = 0
) -> State | bool:
    """Trace from each of two states. Gives instead the way to take, if the other can only raise."""
    t, frame, plan = bench.t, bench.frame, bench.t.plans.of(bench.place)
    flow = t.flow(frame)
    reach = [flow.reach(start.exits, bench.place.key[-2][0], frame.within) for start in starts]
    doomed = [flow.only_raises(start.exits) for start in starts]
    if plan.assumed is not None or doomed[0] != doomed[1]:
        way = doomed[1] if plan.assumed is None else plan.assumed
        test = condition if way else scalars.negate(t.emitter, condition)
        t.emitter.check(test, "a branch that leads to an exception is not taken")
        t.emitter.sizes.learn(fact if way else 0)
        return way
    if plan.refusal is not None:
        raise left_to_python(Reason.DATA_DEPENDENT_BRANCH, "this branch", plan.refusal)
    arms, ends = [Region(t.emitter.region) for _ in starts], []
    try:
        with bench.attempt():
            for side, (arm, start) in enumerate(zip(arms, starts, strict=True)):
                frame.within = within = flow.with_loops(reach[side] - reach[1 - side])
                with t.emitter.inside(arm):
                    t.emitter.sizes.learn(0 if side else fact)
                    ends.append(_run_from(bench, start, within))
            bench.resume_origin()
            return _join(bench, condition, arms, ends)
    except Break:
        if len(ends) == len(starts):
            raise t.plans.refuse(bench.place, "its results cannot be brought together") from None
        plan.assumed = bool(ends)
        raise Retrace from None


def _run_from(bench: Workbench, state: State, within: frozenset[int]) -> State:
    ended = settle(bench, state)
    if ended is None:
        return bench.run(within)
    return ended if isinstance(ended, State) else bench.save(ended)


def settle(bench: Workbench, state: State) -> v.Value | None:
    """Fork until the frame is at one instruction, and leave it there.

    Gives instead the frame's result, or a state that the enclosing branch or loop must deal with.
    """
    t, frame = bench.t, bench.frame
    while len(state.exits) > 1:
        possible = [index for index, each in state.exits.items() if each.flag is not v.FALSE]
        certain = [index for index in possible if state.exits[index].flag is v.TRUE]
        if certain or len(possible) < len(state.exits):
            state = _only(state, certain or possible, bench)
            continue
        ahead = [
            i for i in state.exits if i != RETURN and (frame.within is None or i in frame.within)
        ]
        if not ahead:
            return state
        origin = bench.place.key[-2][0]
        index = t.flow(frame).first(ahead, origin)
        flag = state.exits[index].flag
        starts = [
            _only(state, [index], bench),
            _only(state, [i for i in state.exits if i != index], bench),
        ]
        assert isinstance(flag, v.Computed) and isinstance(flag.number, Tensor)
        bench.resume_origin()
        inner = Workbench(t, frame, place_here(t, frame, (origin, index), False))
        inner.cells, inner.result = bench.cells, bench.result
        inner.iterators = [x for each in state.exits.values() for x in each.iterators]
        if refusal := t.plans.of(inner.place).refusal:
            raise t.plans.refuse(bench.place, refusal)
        forked = _fork(inner, flag.number, starts)
        state = forked if isinstance(forked, State) else starts[not forked]
    return bench.restore(state, next(iter(state.exits)))


def branch(
    t: Tracer, frame: v.Frame, condition: Tensor, go: Callable[[bool], None], fact: Dim = 0
) -> v.Value | None:
    """``go`` moves the frame on from the current instruction, as it would for a known condition.

    Where the condition holds, ``fact >= 0``.
    """
    bench = Workbench(t, frame, place_here(t, frame, (frame.next - 1,), False))
    before, starts = bench.save(), []
    for way in (True, False):
        bench.restore(before, next(iter(before.exits)))
        go(way)
        starts.append(bench.save())
    forked = _fork(bench, condition, starts, fact)
    return settle(bench, forked if isinstance(forked, State) else starts[not forked])
