"""Decides where a graph gets safepoints, and takes up a loop again after an exit."""

import contextlib
from collections.abc import Iterable
from itertools import takewhile
from types import CodeType

from pijit.capture.bytecode.flow import NaturalLoop
from pijit.capture.model import values as v
from pijit.capture.model.breaks import BreakRequest
from pijit.capture.model.exits import CannotExit, GraphEnds, ResumedIterator
from pijit.capture.model.plans import Retrace
from pijit.capture.protocols import folding, iteration, ranges
from pijit.capture.registry import instruction
from pijit.capture.tracer import Tracer
from pijit.ir import ops, work

MAX_UNROLLED_SAFEPOINTS = 64
_LOADS = ("load_attr", "load_global", "load_const")


@instruction("try_start")
def _try_start(t: Tracer, frame: v.AbstractFrame, _: None) -> None:
    """Give a ``try`` inside a rolled loop a safepoint, so that its handlers see an interrupt."""
    loops = [scope for scope in t.open_regions if scope.point.is_loop]
    if loops and t.exits.add_safepoint() and loops[-1].safepoint:
        loops[-1].safepoint.is_throwable = False


@instruction("block_end")
def _block_end(t: Tracer, frame: v.AbstractFrame, last: int) -> None:
    """End a ``try`` or a ``with`` at a safepoint, so that an interrupt in it finds its handlers."""
    if frame.is_library or any(scope.point.is_loop for scope in t.open_regions):
        return
    nodes = takewhile(lambda x: x.op is not ops.SAFEPOINT, reversed(t.emitter.region.nodes))
    if work.may_take_long(nodes):
        t.exits.add_safepoint(raises_at=last)


def at_unrolled_trip(t: Tracer) -> None:
    """Put a safepoint between two unrolled trips, if an interrupt there has a handler to run."""
    has_handler = any(frame.flow.is_protected(frame.current) for frame in t.frames)
    if has_handler and not t.open_regions and len(t.exits.points) < MAX_UNROLLED_SAFEPOINTS:
        nodes = t.emitter.region.nodes
        if nodes and nodes[-1].op is not ops.SAFEPOINT:
            t.exits.add_safepoint()


def reads_a_stored_flag(
    t: Tracer, frame: v.AbstractFrame, loop: NaturalLoop, callees: Iterable[CodeType], stores: int
) -> bool:
    """Return whether a loop may read a flag that one of the first ``stores`` side effects sets.

    A signal handler or another thread may set that flag again, so the store cannot wait.
    """
    instructions = [frame.decoded.instructions[index] for index in loop.body]
    loaded = [each.arg for each in instructions if each.op in _LOADS]
    names = {name[0] if type(name) is tuple and name else name for name in loaded}
    for code in callees:
        names.update(code.co_names, (x for x in code.co_consts if type(x) is str))
    for effect in t.heap.effects[:stores]:
        if isinstance(effect.target, v.ListValue) and len(effect.operands) < 3:
            continue
        *place, value = [x.value if isinstance(x, v.Const) else x for x in effect.operands]
        if value is None or type(value) is bool:
            keys = [key for key in place if type(key) is str]
            if isinstance(effect.target, v.CellValue) or not keys or keys[0] in names:
                return True
    return False


def prepare_for_loop(t: Tracer) -> None:
    """Break if that gives the loop a safepoint. Inside a branch, retrace to break before that."""
    try:
        t.exits.prepare_for_loop()
    except BreakRequest:
        if not t.open_regions:
            raise
        if not (plan := t.plans.of(t.open_regions[0].point)).holds_loop:
            plan.holds_loop = True
            raise Retrace from None


def exit_before_loop(t: Tracer) -> None:
    """Leave the graph at the head of a loop, if there can be an exit there."""
    with contextlib.suppress(CannotExit):
        t.exits.add_exit("the function has changed a flag or a row that its loop reads")
        if not t.open_regions:
            raise GraphEnds


def _iterable(t: Tracer, recipe: v.Value) -> v.Value:
    """Trace the making of what a ``ResumedIterator`` runs over."""
    first, *args = iteration.drain(t, recipe)
    make = t.read(first)
    assert isinstance(make, v.Const)
    if make.value is iter:
        return args[0]
    if make.value is zip:
        args = [_iterable(t, inner) for inner in args]
    elif make.value is enumerate:
        args = [_iterable(t, args[0]), v.Const(folding.constant(t, args[1]))]
    return t.call(make, args)


def take_up(t: Tracer, resumed: v.LazyValue) -> v.IteratorValue | None:
    """Return a counted iterator over what is left of a ``ResumedIterator``, if there is one."""
    real, source, sizes = resumed.real, resumed.source, t.emitter.sizes
    t.heap.guard_type(source, ResumedIterator)
    recipe = t.heap.lazy(real.recipe, "{}.recipe", source, label="the loop's range")
    whole = iteration.get_iterator(t, _iterable(t, recipe))
    if not isinstance(whole, v.IteratorValue) or whole.bounds is None:
        return None
    position = t.guards.derive("{}.position", source, label="the trips so far")
    skipped = t.symbols.dim_of(v.DynamicScalar(real.position, position, is_changing=True))
    sizes.decide(skipped)
    sizes.learn(skipped)
    start, stop, step = whole.bounds
    start += skipped * step
    # A safepoint comes before a trip, so it leaves out what only the loop's end would need.
    room = (stop - start if step > 0 else start - stop) - 1
    if t.root_step == 0 and sizes.decide(room):
        sizes.learn(room)
    rest = ranges.counted(t, whole.cls, (start, stop, step), whole.item, [whole])
    rest.recipe, rest.skipped = whole.recipe, skipped
    t.tables.is_resuming = True
    return rest
