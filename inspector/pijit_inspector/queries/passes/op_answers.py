"""An op's history and its slices, as ``why --op`` prints them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pijit.trace.events import Line
from pijit_inspector.queries.backend.dumps import chosen_compiles
from pijit_inspector.queries.flow import slices
from pijit_inspector.queries.model import described, stages
from pijit_inspector.queries.model.capture import Moment, span_at
from pijit_inspector.queries.passes import history
from pijit_inspector.queries.store.trace import QueryError, Trace


class ChosenOp(NamedTuple):
    compile: int
    stage: str
    row: int
    line: Line


def chosen_ops(trace: Trace, stage: str, name: str, graph: int | None) -> list[ChosenOp]:
    """Find the ops that define a value of that name, or else all those of that kind."""
    named, of_kind = list[ChosenOp](), list[ChosenOp]()
    for compile in chosen_compiles(trace, stage, graph):
        stored = stages.stored_stage(trace, compile, stage)
        own = stored.name if stored else stage
        lines = stages.listing(trace, compile, own)
        for row, line in enumerate(described.described(trace, compile, own) if stored else ()):
            if line.op and not line.kind and line.name.lstrip("%") == name.lstrip("%"):
                named.append(ChosenOp(compile, own, row, lines[row]))
            elif line.op == name and not line.kind:
                of_kind.append(ChosenOp(compile, own, row, lines[row]))
    if not (found := named or of_kind):
        advice = "give a value, such as %12, or a kind of op, such as store"
        raise QueryError(f"{trace.path}: the stage {stage!r} has no op {name!r}: {advice}")
    return found


def _line_json(trace: Trace, compile: int, line: Line) -> dict[str, Any]:
    span = span_at(trace, Moment(compile, line.steps[0])) if line.steps else None
    return {
        "text": line.text.strip(),
        "file": span and trace.files[span.file].path,
        "line": span and span.line,
        "source_inferred": line.is_inferred,
    }


def _events(trace: Trace, op: ChosenOp) -> list[history.Event]:
    if not (events := history.of_line(trace, op.compile, op.stage, op.line)):
        raise QueryError(f"{trace.path}: the ops of the stage {op.stage!r} have no history")
    return events


def _slice(trace: Trace, op: ChosenOp, direction: str) -> list[Line]:
    if not (rows := slices.of_row(trace, op.compile, op.stage, op.row, direction == "forward")):
        raise QueryError(f"{trace.path}: the stage {op.stage!r} is no graph, so it has no slices")
    lines = stages.listing(trace, op.compile, op.stage)
    return [lines[row] for row in rows]


def text_lines(trace: Trace, ops: list[ChosenOp], direction: str | None) -> Iterator[str]:
    """Yield the history of each op, or its slice in that direction."""
    is_inferred = False
    for op in ops:
        graph = trace.compiles[op.compile].graph
        yield f"# graph {graph}: {trace.title(op.compile)}, {op.stage}: {op.line.text.strip()}"
        if direction:
            yield from (line.text for line in _slice(trace, op, direction))
            continue
        for event in _events(trace, op):
            is_inferred |= event.is_inferred
            yield f"{event}{' (inferred)' if event.is_inferred else ''}"
            yield f"  {event.line.text.strip()}"
    if direction:
        yield f"A slice goes {slices.LIMITS}."
    elif is_inferred:
        yield history.INFERRED


def as_json(trace: Trace, ops: list[ChosenOp], direction: str | None) -> dict[str, Any]:
    def answer(op: ChosenOp) -> dict[str, Any]:
        if direction:
            return {
                "slice": [_line_json(trace, op.compile, x) for x in _slice(trace, op, direction)]
            }
        events = [
            {"stage": x.stage, "event": x.verb, "note": x.note, "inferred": x.is_inferred}
            | _line_json(trace, op.compile, x.line)
            for x in _events(trace, op)
        ]
        return {"history": events}

    listed = [
        {"graph": trace.compiles[op.compile].graph, "name": trace.title(op.compile)}
        | {"stage": op.stage, **_line_json(trace, op.compile, op.line), **answer(op)}
        for op in ops
    ]
    return {"ops": listed}
