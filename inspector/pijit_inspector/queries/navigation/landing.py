"""Where the cursor lands in another compiler's dump: on opening it, and in each stage."""

from collections.abc import Sequence
from dataclasses import replace

from pijit.trace.events import Graph, Line
from pijit_inspector.queries.model import stages
from pijit_inspector.queries.model.capture import Moment, span_at
from pijit_inspector.queries.navigation import rewrites, selection
from pijit_inspector.queries.navigation.rewrites import ChangedLine, Showing
from pijit_inspector.queries.navigation.selection import Selection
from pijit_inspector.queries.store.trace import Trace

ENOUGH_OPS = 50
START = "the start"
"""In the IR view's address, it stands for the place at which a dump opens."""


def last_size(graph: Graph) -> int:
    """Return the number of ops that a function's passes left."""
    last = (x.ops for x in reversed(graph.stages) if "optimized" in x.role.split())
    return graph.operations if (ops := next(last, None)) is None else ops


def first_function(trace: Trace) -> int:
    """Choose the compile to open with: the first that is not much smaller than the others."""
    sizes = {each.compile: last_size(each) for each in trace.graphs.values() if each.stages}
    enough = min(max(sizes.values(), default=0) / 2, ENOUGH_OPS)
    return next((compile for compile, size in sizes.items() if size >= enough), 0)


def on_line(trace: Trace, near: Selection, line: Line) -> Selection:
    """Select a line of a stage. The task stays, if it has a part in that line."""
    found = selection.of_line(trace, near.at, line)
    return selection.keeping_task(trace, near, found) if found else near


def in_function(trace: Trace, compile: int, stage: str) -> Selection:
    """Select a stage's first op that has a source line, and best one whose text is at hand."""

    def worth(line: Line) -> tuple[bool, bool]:
        span = span_at(trace, Moment(compile, line.steps[0])) if line.steps else None
        return bool(span and trace.has_whole_text(span.file)), bool(line.steps)

    start = selection.of_compile(trace, compile)
    ops = (each for each in stages.listing(trace, compile, stage) if each.op and not each.kind)
    return on_line(trace, start, best) if (best := max(ops, key=worth, default=None)) else start


def _first_change(near: Selection, rows: Sequence[ChangedLine]) -> int | None:
    """Return the first change to an op of the selected line, or else to any op, or else any."""

    def worth(row: int) -> tuple[bool, bool]:
        line = rows[row].line
        is_op = bool(line.op and not line.kind)
        return is_op, near.lights(line)

    changed = (row for row, each in enumerate(rows) if each.sign != rewrites.KEPT)
    return max(changed, key=worth, default=None)


def in_stage(
    trace: Trace, near: Selection, start: str, showing: Showing
) -> tuple[Selection, int | None]:
    """Return what to select on going from ``start`` to another stage, and its row if it is known.

    In a diff that is a change. Otherwise it is the op that the selected one became.
    """
    rows, row = rewrites.shown(trace, *showing), None
    if showing.against and (row := _first_change(near, rows)) is not None:
        return on_line(trace, near, rows[row].line), row
    old, new = (stages.stored_stage(trace, near.compile, x) for x in (start, showing.stage))
    if near.node is None or not (old and new) or old.notation != new.notation:
        return near, None
    if any(each.line.node == near.node for each in rows):
        return near, None
    after = rewrites.paired(trace, near.compile, old.name, new.name).successor(near.node)
    return replace(near, node=after.node) if after else near, None
