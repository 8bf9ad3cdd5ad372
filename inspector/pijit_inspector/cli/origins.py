"""The command that follows a number back to where it came from."""

from argparse import Namespace
from collections.abc import Iterator
from itertools import islice
from typing import Any

from pijit_inspector.cli.output import tell, write_json, write_lines
from pijit_inspector.cli.values import about_visit, at_line
from pijit_inspector.queries.run.cursor import cursor_at
from pijit_inspector.queries.run.describing import number_for_json
from pijit_inspector.queries.run.origins import lines
from pijit_inspector.queries.run.origins.steps import Operand, Origins, Step
from pijit_inspector.queries.store.trace import QueryError, Trace

STEPS = 40


def _operand_json(operand: Operand) -> dict[str, Any]:
    return {
        "text": operand.text,
        "name": operand.text if operand.is_named else None,
        "index": list(operand.at),
        "value": number_for_json(operand.value),
        "through": list(operand.through),
    }


def _step_json(trace: Trace, step: Step) -> dict[str, Any]:
    visit, place = step.visit, step.place
    return {
        "file": trace.files[visit.file].path if visit else None,
        "line": visit.line if visit else None,
        "visit": (visit.number or None) if visit else None,
        "op": step.op,
        "index": list(place.at if place else step.at),
        "value": number_for_json(step.value),
        "kind": step.kind.value,
        "name": place.name if place else None,
        "text": step.text,
        "through": list(step.through),
        "operands": list(map(_operand_json, step.operands)),
        "other_terms": step.others,
        "note": step.note,
    }


def _text(trace: Trace, line: lines.Line) -> Iterator[str]:
    yield lines.equation(line.operand)
    step = line.step
    if visit := step.visit:
        number = f", visit {visit.number:,}" if visit.number else ""
        yield f"  {trace.files[visit.file].path}:{visit.line}{number}: {lines.source_of(step)}"
    if line.inputs:
        yield f"  from {', '.join(map(lines.equation, line.inputs))}"
    yield from (f"  {each}" for each in line.remarks)


def origin(options: Namespace) -> int:
    most = STEPS if options.steps is None else options.steps
    if not most:
        raise QueryError("--steps counts from 1")
    with at_line(options) as (trace, timeline, file, line):
        cursor, origins = cursor_at(timeline, file, line, options.visit), Origins(timeline)
        element, about = origins.element(cursor, options.element), about_visit(trace, cursor)
        if options.json:
            steps = list(islice(origins.chain(element), most))
            about |= {"element": options.element, "value": number_for_json(element.value)}
            about |= {"steps": [_step_json(trace, each) for each in steps]}
            write_json(about | {"has_more": steps[-1].cause is not None})
            return 0
        for found in lines.lines_back(origins, element):
            write_lines(_text(trace, found))
            if (most := most - len(found.steps)) <= 0 and found.has_cause:
                write_lines(["… and further back, with a larger --steps"])
                break
    if about["note"]:
        tell(about["note"])
    return 0
