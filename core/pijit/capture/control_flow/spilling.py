"""Bounds the memory of logs that hold more than the program keeps.

A set keeps one of each member, a dict one value for each key, and a list one pointer to an array
that it gets again. A log holds every entry in full. So once such logs are large, the loop leaves
the graph at its head, which flushes them, and Python enters it again.
"""

from msgspec.structs import replace

from pijit.capture.control_flow.logs import Length
from pijit.capture.control_flow.speculation import SpeculationScope
from pijit.emitter.building import control, scalars
from pijit.emitter.building.tensor import Region
from pijit.ir import ops
from pijit.ir.symbolic import Dim
from pijit.ir.types import NOTHING

MAX_BYTES = 1 << 26
_WHY = "the loop's logs are large, and are flushed"


def exit_if_large(loop: SpeculationScope) -> None:
    """Add that exit. It must come straight after the loop's safepoint, whose operands it shares."""
    t, emitter = loop.t, loop.t.emitter
    logs = [cell.log for cell in loop.cells if isinstance(cell, Length) and cell.log.may_repeat]
    room: Dim = MAX_BYTES - sum(log.length.count * log.entry_bytes for log in logs)
    if emitter.sizes.proves(room):
        return
    if loop.safepoint is None:
        emitter.require(room, "a loop's logs are not too large", invalid=False)
        return
    safepoint = emitter.region.nodes[-1]
    assert safepoint.op is ops.SAFEPOINT
    t.exits.points.append(point := replace(loop.safepoint, number=len(t.exits.points), why=_WHY))
    is_large = scalars.apply(emitter, "lt", emitter.tensor(room), 0)
    arms = [Region(emitter.region), Region(emitter.region)]
    with emitter.inside(arms[0]):
        attrs = {**safepoint.attrs, "number": point.number, "why": _WHY}
        emitter.append(ops.EXIT, safepoint.inputs, attrs, NOTHING)
    control.branch(emitter, is_large, arms, [[], []], [])
