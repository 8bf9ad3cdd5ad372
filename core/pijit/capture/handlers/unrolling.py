"""Bounds the unrolling of loops. One that is too long runs in Python, around its compiled body."""

from pijit.capture.control_flow.speculation import control_point
from pijit.capture.model import values as v
from pijit.capture.model.breaks import BreakRequest, Reason
from pijit.capture.model.plans import RegionPlan, Retrace
from pijit.capture.tracer import Tracer

FREE_TRIPS = 32
"""This many trips are unrolled whatever they hold, as the layers of a model are."""
MAX_NODES = 400
"""More trips than that are unrolled up to this size, which takes about half a second to compile."""
_SAMPLED_TRIPS = 2


def _is_too_long(t: Tracer, trips: float, nodes: float) -> bool:
    return trips > FREE_TRIPS and nodes > MAX_NODES and not t.heap.dynamism.must_be_whole


def _too_long(plan: RegionPlan, move_to: int | None = None) -> Exception:
    """Return the break for a loop, or the ``Retrace`` that rolls it if that can be done."""
    if plan.unroll_cause:
        plan.refusal, plan.unroll_cause = None, False
        return Retrace()
    message = "the loop is too long to unroll"
    if plan.refusal:
        message += f", and it cannot join the graph: {plan.refusal}"
    return BreakRequest(Reason.LIMIT, message, move_to=move_to)


def begin_for(t: Tracer, plan: RegionPlan, iterator: v.IteratorValue) -> None:
    """Break before a ``for`` that has proved to be too long, with no guard on its length."""
    iterator.trips_before = t.trips_unrolled
    if plan.refusal and plan.is_too_long:
        raise _too_long(plan, iterator.created_at)


def check_for(t: Tracer, frame: v.AbstractFrame, header: int, iterator: v.IteratorValue) -> None:
    """Break before a trip of a ``for``, if the trips so far show that it is too long."""
    done = iterator.position
    if not done:
        iterator.trips_before = t.trips_unrolled
    t.trips_unrolled += bool(iterator.why_unrolled)
    is_vast = t.emitter.node_count - iterator.nodes_before > MAX_NODES
    if done < (1 if is_vast else _SAMPLED_TRIPS):
        return
    scale = max(iterator.length / done, 1)
    # The trips of loops inside it count too, or a nest of short loops would have no bound.
    trips = max(done, t.trips_unrolled - iterator.trips_before - 1)
    if _is_too_long(t, scale * trips, scale * (t.emitter.node_count - iterator.nodes_before)):
        plan = t.plans.of(control_point(t, frame, header, True))
        if iterator.why_unrolled and not plan.unroll_cause and not plan.is_too_long:
            plan.is_too_long = True
            raise Retrace
        raise _too_long(plan, iterator.created_at)


def check_while(t: Tracer, plan: RegionPlan, trips: int, nodes: int) -> None:
    """Break between the trips of a ``while`` that has proved to be too long."""
    if plan.is_too_long:
        raise _too_long(plan)
    if _is_too_long(t, trips, nodes):
        if plan.unroll_cause:
            raise _too_long(plan)
        plan.is_too_long = True
        raise Retrace
