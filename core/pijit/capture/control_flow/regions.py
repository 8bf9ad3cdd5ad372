"""Traces the arms of a branch on array data into the graph.

Each arm runs for as long as it meets only instructions that the other cannot reach. Where the arms
stop at different places, flags say which was reached, and tracing forks again on those. So ``and``,
``or``, ``break``, ``continue`` and ``return`` need no rules of their own.
"""

from collections.abc import Callable, Sequence

from pijit.capture.control_flow import merging, rare_arms
from pijit.capture.control_flow.merging import Incoming
from pijit.capture.control_flow.phi_types import (
    IGNORED,
    ArrayPhi,
    ContainerPhi,
    PhiType,
    SentinelPhi,
    ShrinkingArrayPhi,
    TypeConflict,
    items_of,
)
from pijit.capture.control_flow.speculation import (
    RETURN,
    FrameSnapshot,
    RegionExit,
    SpeculationScope,
    control_point,
    data_dependent_break,
)
from pijit.capture.model import values as v
from pijit.capture.model.breaks import BreakRequest, Reason
from pijit.capture.model.plans import ControlPoint, Retrace
from pijit.capture.tracer import Tracer
from pijit.emitter.building import control, scalars
from pijit.emitter.building.tensor import Region, Storage, Tensor, Unsupported
from pijit.ir.symbolic import Dim

MAX_APART = 3
"""Each branch whose arms are not joined doubles the code after it."""
CHEAP_TO_COPY = 64


def _kept_apart(t: Tracer) -> int:
    """Return how many of the open branches have arms that are not joined."""
    return sum(t.plans.of(scope.point).peels for scope in t.open_regions if not scope.point.is_loop)


def _avoid_copies(
    t: Tracer,
    point: ControlPoint,
    name: str,
    phi: PhiType,
    pair: Sequence[v.Value],
    arms: Sequence[Region],
) -> None:
    """Keep the arms apart if merging would copy a long view, or a long array on each trip."""
    if isinstance(phi, ContainerPhi) and IGNORED not in pair:
        for inner, *items in zip(phi.phis, *map(items_of, pair), strict=True):
            _avoid_copies(t, point, name, inner, items, arms)
    if not isinstance(phi, ArrayPhi) or t.plans.of(point).peels or _kept_apart(t) >= MAX_APART:
        return
    if isinstance(phi.type.size, int) and phi.type.size <= CHEAP_TO_COPY:
        return
    picked = [x.tensor for x in map(v.peek, pair) if isinstance(x, v.ArrayValue)]
    are_old = [x.storage.region not in arms for x in picked]
    if point.outer_loops and are_old == [True, True]:
        raise t.plans.peel_or_refuse(point, f"{name} would be copied on each trip")
    if len(picked) < 2 or isinstance(phi, ShrinkingArrayPhi) or t.plans.of(point).copies_views:
        return
    # An arm that has just computed all of an array loses little by copying it.
    pairs = zip(picked, are_old, strict=True)
    if views := [x for x, is_old in pairs if x.view and (is_old or not x.type.is_dense)]:
        repeats_elements = any(_is_larger_than_base(t, x) for x in views)
        t.plans.of(point).may_copy_views = not repeats_elements
        raise t.plans.peel_or_refuse(point, f"{name} is a view, which would be copied")


def _is_larger_than_base(t: Tracer, view: Tensor) -> bool:
    """Return whether a view may show elements more than once, as sliding windows do."""
    return not view.type.is_dense and not t.emitter.sizes.proves(
        view.base.type.size - view.type.size
    )


def _merge(
    t: Tracer,
    point: ControlPoint,
    condition: Tensor,
    arms: Sequence[Region],
    columns: Sequence[tuple[str, v.Value, v.Value]],
    among: Sequence[Sequence[v.Value]] = ((), ()),
) -> list[v.Value]:
    """Add the branch to the graph, and return one value for each name's two."""
    made: dict[tuple[int, int], v.Value] = {}
    phis: dict[tuple[int, int], PhiType] = {}
    pairs = []
    for name, *pair in columns:
        key = (id(pair[0]), id(pair[1]))
        flags = [x.value if isinstance(x, v.Const) and x.cls is bool else None for x in pair]
        if key in made or key in phis:
            continue
        if flags in ([True, False], [False, True]):
            flag = condition if flags[0] else scalars.negate(t.emitter, condition)
            made[key] = v.GraphNumber(flag)
        else:
            given = list(map(Incoming, pair, arms, among))
            phis[key] = merging.phi_type_of(t, name, given)
            pairs.append(pair)
            _avoid_copies(t, point, name, phis[key], pair, arms)
    snapshots, parts = [[pair[side] for pair in pairs] for side in (0, 1)], []
    for arm, values in zip(arms, snapshots, strict=True):
        with t.emitter.inside(arm):
            incoming = zip(phis.values(), values, strict=True)
            parts.append([part for phi, value in incoming for part in phi.parts(t, value)])
    types = [type for phi in phis.values() for type in phi.types()]
    has_work = types or any(arm.nodes or arm.retired for arm in arms)
    results = iter(control.branch(t.emitter, condition, arms, parts, types) if has_work else ())
    peers = merging.find_peers(t, [*phis.values()], snapshots)
    made |= {key: phi.build(t, results, point, phi) for key, phi in phis.items()}
    merging.link_peers(t, [*phis.values()], [made[key] for key in phis], peers, point)
    return [made[id(first), id(second)] for _, first, second in columns]


def choose(t: Tracer, condition: Tensor, ways: Sequence[Callable[[], v.Value]]) -> v.Value | None:
    """Select one of two computations that touch only the graph. Return None if types conflict."""
    arms, results = [Region(t.emitter.region) for _ in ways], []
    for arm, way in zip(arms, ways, strict=True):
        with t.emitter.inside(arm):
            results.append(way())
    phi = merging.phi_type_of(t, "", list(map(Incoming, results, arms)))
    if isinstance(phi, SentinelPhi):
        phi = phi.phi
    if isinstance(phi, TypeConflict | ContainerPhi) or getattr(phi, "twins", None):
        return None
    point = control_point(t, t.frames[-1], t.frames[-1].next, False, "choice")
    return _merge(t, point, condition, arms, [("the result", results[0], results[1])])[0]


def _exchange_arrays(
    scope: SpeculationScope, arms: Sequence[Region], snapshots: Sequence[FrameSnapshot]
) -> None:
    """Make the second arm trade arrays back, where the arms have them under other names."""
    t, (first, second) = scope.t, snapshots
    pairs = enumerate(zip(first.values, second.values, strict=False))
    live = first.live | second.live
    exchange = t.aliases.find_exchange(
        (v.peek(a), v.peek(b)) for position, (a, b) in pairs if live >> position & 1
    )
    if not exchange:
        return
    in_place = {storage: storage for storage in exchange}
    with t.emitter.inside(arms[0]):
        first.values = t.aliases.rename(list(map(v.peek, first.values)), in_place, scope.point)
    with t.emitter.inside(arms[1]):
        second.values = t.aliases.rename(list(map(v.peek, second.values)), exchange, scope.point)
        if exchange != in_place:
            control.exchange_now(t.emitter, exchange)
    stale, names = arms[0].retired | arms[1].retired, dict[Storage, v.Value]()
    for snapshot in snapshots:
        for position, x in enumerate(snapshot.values):
            if not isinstance(x, v.ArrayValue) or x.tensor.view or x.tensor in stale:
                continue
            if x.tensor.storage in exchange:
                snapshot.values[position] = names.setdefault(x.tensor.storage, x)


def _join(
    scope: SpeculationScope,
    condition: Tensor,
    arms: Sequence[Region],
    snapshots: Sequence[FrameSnapshot],
) -> FrameSnapshot:
    """Add the branch to the graph, and merge the snapshots at the ends of its arms."""
    for snapshot in snapshots:
        scope.align(snapshot)
    _exchange_arrays(scope, arms, snapshots)
    first, second = snapshots
    columns = []
    for position in range(max(len(first.values), len(second.values))):
        held = [s.values[position] if position < len(s.values) else IGNORED for s in snapshots]
        pair = held if held[0] is held[1] else [each.seen(position) for each in snapshots]
        columns.append((scope.name(position, first), pair[0], pair[1]))
    indices = list(first.exits | second.exits)
    for index in indices:
        flags = [each.exits[index].flag if index in each.exits else v.FALSE for each in snapshots]
        if len(indices) == 1:
            flags = [v.TRUE, v.TRUE]
        columns.append(("the way taken", flags[0], flags[1]))
    live_values = [snapshot.live_values for snapshot in snapshots]
    values = _merge(scope.t, scope.point, condition, arms, columns, live_values)
    exits = {}
    for index, flag in zip(indices, values[-len(indices) :], strict=True):
        own, *other = (snapshot.exits[index] for snapshot in snapshots if index in snapshot.exits)
        agreed = {
            x: at if all(each.iterators.get(x) == at for each in other) else None
            for x, at in own.iterators.items()
        }
        exits[index] = RegionExit(flag, own.depth, agreed)
    return FrameSnapshot(values[: -len(indices)], first.live | second.live, exits, first.cells)


def _at_exits(
    snapshot: FrameSnapshot, indices: Sequence[int], scope: SpeculationScope
) -> FrameSnapshot:
    """Return the snapshot as it is if the frame is at one of these exits."""
    exits = {index: snapshot.exits[index] for index in indices}
    if len(indices) == 1:
        exits[indices[0]] = exits[indices[0]]._replace(flag=v.TRUE)
    scope.align(snapshot)
    live = snapshot.live & scope.live_at(exits)
    return FrameSnapshot(list(snapshot.values), live, exits, snapshot.cells)


def _fork(
    scope: SpeculationScope, condition: Tensor, starts: Sequence[FrameSnapshot], fact: Dim = 0
) -> FrameSnapshot:
    """Trace an arm from each of two snapshots, and return the snapshot after the branch.

    If one arm can only raise, check at run time that it is not taken, and return the other's start.
    """
    t, frame, plan = scope.t, scope.frame, scope.t.plans.of(scope.point)
    flow, origin = frame.flow, scope.point.origin
    reach = [flow.reach(start.exits, origin, frame.within) for start in starts]
    only_raises = [flow.only_raises(start.exits) for start in starts]
    # A loop's first round takes a list that is yet to be appended to for empty, and so on.
    carried = sum(len(each.cells) for each in t.open_regions if each.point.is_loop)
    assumed_way = plan.assumed_way if carried <= plan.assumed_with else None
    if assumed_way is not None or only_raises[0] != only_raises[1]:
        way = only_raises[1] if assumed_way is None else assumed_way
        test = condition if way else scalars.negate(t.emitter, condition)
        t.emitter.check(test, "a branch that leads to an exception is not taken")
        t.emitter.sizes.learn(fact if way else 0)
        return starts[0] if way else starts[1]
    if plan.exit_way is not None:
        rare_arms.add_exit(scope, condition, starts)
        t.emitter.sizes.learn(0 if plan.exit_way else fact)
        return starts[1] if plan.exit_way else starts[0]
    if plan.refusal is not None:
        raise data_dependent_break(Reason.DATA_DEPENDENT_BRANCH, "this branch", plan.refusal)
    arms, ends = [Region(t.emitter.region) for _ in starts], []
    t.visits.add_arms(condition, arms)
    shared = reach[0] & reach[1]
    try:
        with scope.attempt():
            if plan.peels:  # Each arm runs on by itself, to the end of the trip or of the function.
                around = (header for header, loop in flow.loops.items() if origin in loop.body)
                heads = [header for header in around if shared >> header & 1]
                shared &= flow.reach(heads, origin, frame.within)
                if _kept_apart(t) > MAX_APART:
                    raise Unsupported("too many branches before it are kept apart")
            for side, (arm, start) in enumerate(zip(arms, starts, strict=True)):
                frame.within = within = flow.with_loops(reach[side] & ~shared)
                with t.emitter.inside(arm), rare_arms.ExitOnBreak(scope, starts, side):
                    t.emitter.sizes.learn(0 if side else fact)
                    ends.append(_run_from(scope, start, within))
            scope.resume_origin()
            return _join(scope, condition, arms, ends)
    except BreakRequest:
        if len(ends) == len(starts):
            raise t.plans.refuse(scope.point, "its results cannot be brought together") from None
        plan.assumed_way, plan.assumed_with = bool(ends), carried
        raise Retrace from None


def _run_from(
    scope: SpeculationScope, snapshot: FrameSnapshot, within: frozenset[int]
) -> FrameSnapshot:
    ended = settle(scope, snapshot)
    if ended is None:
        return scope.run(within)
    return ended if isinstance(ended, FrameSnapshot) else scope.save(ended)


def settle(scope: SpeculationScope, snapshot: FrameSnapshot) -> v.Value | None:
    """Fork until the frame is at one instruction, leave it there, and return None.

    Return instead the frame's result, or a snapshot for the enclosing branch or loop to deal with.
    """
    t, frame = scope.t, scope.frame
    while len(snapshot.exits) > 1:
        possible = [index for index, each in snapshot.exits.items() if each.flag is not v.FALSE]
        certain = [index for index in possible if snapshot.exits[index].flag is v.TRUE]
        if certain or len(possible) < len(snapshot.exits):
            snapshot = _at_exits(snapshot, certain or possible, scope)
            continue
        within = frame.within
        ahead = [i for i in snapshot.exits if i != RETURN and (within is None or i in within)]
        if not ahead:
            return snapshot
        origin = scope.point.origin
        index = frame.flow.first(ahead, origin)
        flag = snapshot.exits[index].flag
        others = [i for i in snapshot.exits if i != index]
        starts = [_at_exits(snapshot, [index], scope), _at_exits(snapshot, others, scope)]
        assert isinstance(flag, v.GraphNumber) and isinstance(flag.number, Tensor)
        scope.resume_origin()
        inner = SpeculationScope(t, frame, control_point(t, frame, origin, False, index))
        inner.cells, inner.initial = scope.cells, scope.initial
        inner.after_trips = scope.trips if scope.point.is_loop else scope.after_trips
        inner.iterators = [x for each in snapshot.exits.values() for x in each.iterators]
        if refusal := t.plans.of(inner.point).refusal:
            raise t.plans.refuse(scope.point, refusal)
        snapshot = _fork(inner, flag.number, starts)
    return scope.restore(snapshot, next(iter(snapshot.exits)))


def branch(
    t: Tracer, frame: v.AbstractFrame, condition: Tensor, go: Callable[[bool], None], fact: Dim = 0
) -> v.Value | None:
    """Trace both ways of the current instruction, and return what its handler should.

    ``go`` moves the frame on as it would for a known condition. Where the condition holds, ``fact
    >= 0``.
    """
    scope = SpeculationScope(t, frame, control_point(t, frame, frame.next - 1, False))
    if t.plans.of(scope.point).holds_loop and not t.open_regions:
        t.exits.prepare_for_loop()
    before, starts = scope.save(), []
    for way in (True, False):
        scope.restore(before, next(iter(before.exits)))
        go(way)
        starts.append(scope.save())
    return settle(scope, _fork(scope, condition, starts, fact))
