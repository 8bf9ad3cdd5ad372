"""Turns a debugger's traps into checks in the graph. ``model.traps`` explains them."""

from collections.abc import Iterator
from contextlib import contextmanager

from pijit.auto.visits import Line
from pijit.capture.bytecode.instructions import NULL
from pijit.capture.bytecode.statements import Ticks, starts
from pijit.capture.control_flow.counters import Counter, as_value
from pijit.capture.handlers.variables import cell_contents
from pijit.capture.model import values as v
from pijit.capture.model.breaks import BreakRequest
from pijit.capture.model.plans import Retrace
from pijit.capture.model.traps import GLOBAL, NO_STOP, Condition, Trap, Traps
from pijit.capture.protocols import conversions
from pijit.capture.registry import instruction
from pijit.capture.tracer import Tracer
from pijit.emitter.building import scalars
from pijit.emitter.building.tensor import Tensor, Unsupported
from pijit.ir.types import Array


def _is_reached(left: Array, visits: int) -> bool:
    return bool(left[0] == visits)


def stop_if(t: Tracer, test: bool | Tensor) -> None:
    if test is not False:
        goes_on = t.emitter.constant(False) if test is True else scalars.negate(t.emitter, test)
        t.emitter.check(goes_on, NO_STOP)


def _count(t: Tracer, line: Line, amount: int) -> v.Value:
    """Count a visit, and return how many of the line's this run of the graph has made."""
    if line not in t.trap_counts:
        t.trap_counts[line] = Counter(t.emitter, "the count of a line's visits")
    counter = t.trap_counts[line]
    assert isinstance(counter, Counter)
    for scope in t.open_regions:
        scope.cover(counter)
    counter.increment(amount)
    return as_value(counter.count)


def _variable(
    t: Tracer, frame: v.AbstractFrame | None, condition: Condition, name: str
) -> v.Value | None:
    """Return a variable of a condition's frame, ``UNBOUND``, or None if the name is a global."""
    if frame is not None and name in (slots := frame.decoded.slots):
        code, slot = frame.decoded.code, slots.index(name)
        is_cell = name in code.co_cellvars or name in code.co_freevars
        value = cell_contents(t, frame, slot)[1] if is_cell else v.usable(frame.slots[slot])
    elif frame is not None and not condition.is_local(name):
        return None
    else:  # It is in a frame that has called the graph, or in that of an outlined loop's function.
        source = t.guards.call(type(condition).real_value, condition, name, label=name)
        value = v.LazyValue(condition.real_value(name), source)
        if t.heap.is_same(value, GLOBAL):
            return None
    return v.UNBOUND if type(value) is v.LazyValue and t.heap.is_same(value, NULL) else value


def _holds(t: Tracer, condition: Condition) -> bool | Tensor:
    frame = next((x for x in reversed(t.frames) if condition.is_for(x.decoded.code)), None)
    if frame is None and not condition.is_running:
        return False
    globals = frame.function.globals if frame else condition.globals
    if globals is None or condition.context() is NULL or condition in t.plans.opaque_calls:
        return True
    try:
        found = {name: _variable(t, frame, condition, name) for name in sorted(condition.names)}
        variables = {name: value for name, value in found.items() if value is not None}
        if v.UNBOUND in variables.values():
            return True
        source = t.guards.call(type(condition).context, condition, label="the watched value")
        context = v.LazyValue(condition.context(), source)
        function = v.FunctionValue(condition.code(tuple(variables)), globals)
        return conversions.condition(t, t.call(function, [context, *variables.values()]))
    except (BreakRequest, Unsupported, v.Raised) as error:
        if not isinstance(error, v.Raised):
            condition.note_uncompiled(error.why if isinstance(error, BreakRequest) else str(error))
        t.plans.opaque_calls.add(condition)
    raise Retrace


def _test(t: Tracer, trap: Trap, count: v.Value | None) -> bool | Tensor:
    if trap.visit and count is not None:
        source = t.guards.call(Trap.visits_left, trap, label="the visits up to a breakpoint")
        left = v.LazyValue(trap.visits_left(), source)
        return conversions.condition(t, t.call_python(_is_reached, left, count))
    return True if trap.condition is None else _holds(t, trap.condition)


@contextmanager
def _unvisited(t: Tracer) -> Iterator[Traps]:
    """Give the traps. The lines of a function that a condition calls are not visited."""
    armed, logged = t.traps, len(t.visits.ticks)
    assert armed is not None
    t.traps = None
    yield armed
    t.traps = armed
    del t.visits.ticks[logged:]


@instruction("trapped_visit")
def _trapped_visit(t: Tracer, frame: v.AbstractFrame, ticks: Ticks) -> None:
    with _unvisited(t) as armed:
        for line, amount in ticks:
            traps = sorted(armed.on([line]), key=lambda trap: trap.visit)
            count = _count(t, line, amount) if any(trap.visit for trap in traps) else None
            for trap in traps if amount > 0 else ():
                stop_if(t, _test(t, trap, count))


def before_jump(t: Tracer, frame: v.AbstractFrame) -> None:
    """Test the watches at the end of a trip, since a ``for``'s last visit is never traced."""
    target = frame.current.target if frame.current else None
    if target in frame.flow.loops and target in frame.decoded.analysis(starts).ticks:
        with _unvisited(t) as armed:
            for trap in (each for each in armed.traps if each.line is None):
                stop_if(t, _test(t, trap, None))
