"""The commands that give the values of a run."""

import contextlib
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from pijit_inspector.cli.output import tell, write_json, write_lines
from pijit_inspector.cli.reading import opened
from pijit_inspector.exports.arrays import save_arrays
from pijit_inspector.queries.arrays import sparkline, text
from pijit_inspector.queries.arrays.history import Point
from pijit_inspector.queries.diagnostics.why import position
from pijit_inspector.queries.run import describing
from pijit_inspector.queries.run import history as histories
from pijit_inspector.queries.run.cursor import Cursor, cursor_at
from pijit_inspector.queries.run.evaluating import Expression
from pijit_inspector.queries.run.timeline import Timeline, timeline_of
from pijit_inspector.queries.store.progress_bar import on_terminal
from pijit_inspector.queries.store.trace import Trace

_ROWS_OF_A_HISTORY, _SPARKLINE_WIDTH = 20, 60


@contextlib.contextmanager
def at_line(options: Namespace) -> Iterator[tuple[Trace, Timeline, int, int]]:
    """Open a command's trace, and give the file and the line that it names."""
    with opened(options.file, simulates=False) as trace, on_terminal():
        timeline = timeline_of(trace)
        file, line = position(trace, options.position)
        yield trace, timeline, file, timeline.line_at(file, line)


def about_visit(trace: Trace, cursor: Cursor) -> dict[str, Any]:
    """Say which visit a cursor is at, and whether its values are the run's own."""
    visit, verdict = cursor.visit, cursor.verdict()
    return {
        "file": trace.files[visit.file].path,
        "line": visit.line,
        "visit": visit.number,
        "visits": cursor.timeline.visits_of(visit.file, visit.line),
        "function": cursor.frames[-1].name,
        "recomputed": not verdict.is_exact,
        "note": verdict.note,
    }


def _saved(values: dict[str, Any], is_all: bool) -> dict[str, Any]:
    arrays = {name: describing.as_array(value) for name, value in values.items()}
    if is_all:
        return {name: x for name, x in arrays.items() if x is not None and not x.dtype.hasobject}
    name, value = values.popitem()
    return {
        name if name.isidentifier() else "value": value if arrays[name] is None else arrays[name]
    }


def value(options: Namespace) -> int:
    expression = Expression(options.expression) if options.expression is not None else None
    with at_line(options) as (trace, timeline, file, line):
        timeline.snapshots.is_on = False
        cursor = cursor_at(timeline, file, line, options.visit)
        about = about_visit(trace, cursor)
        if expression:
            values = {expression.text: cursor.evaluate(expression)}
        else:
            cursor.recall()
            values = {k: v for k, v in cursor.variables().items() if describing.is_data(v)}
        if options.out:
            save_arrays(options.out, _saved(dict(values), expression is None))
        if options.json:
            described = {name: describing.as_json(each) for name, each in values.items()}
            more = (
                {"expression": expression.text, **described[expression.text]}
                if expression
                else {"variables": described}
            )
        elif expression:
            lines = describing.in_full(values[expression.text])
        else:
            width = max(map(len, values), default=0)
            visit = f"visit {about['visit']:,} of {about['visits']:,}"
            lines = [f"{about['file']}:{line} · {visit} · {about['function']}"]
            lines += [
                f"{name:{width}}  {describing.one_line(x, True)}" for name, x in values.items()
            ]
    if options.json:
        write_json(about | more)
        return 0
    write_lines(lines)
    if about["note"]:
        tell(about["note"])
    return 0


def _history_lines(title: str, points: list[Point]) -> Iterator[str]:
    yield title
    sizes = list(map(histories.size_of, points))
    yield sparkline.sparkline(sizes, _SPARKLINE_WIDTH)
    count = min(_ROWS_OF_A_HISTORY, len(points))
    places = {n * (len(points) - 1) // max(count - 1, 1) for n in range(count)}
    first_nan = next((n for n, each in enumerate(points) if each.nans), 0)
    is_scalar = all(each.low == each.high or each.low != each.low for each in points)
    yield (
        f"{'visit':>10}{'value':>14}"
        if is_scalar
        else f"{'visit':>10}{'low':>14}{'mean':>14}{'high':>14}"
    )
    for each in (points[n] for n in sorted({*places, max(first_nan - 1, 0), first_nan})):
        numbers = [each.high] if is_scalar else [each.low, each.mean, each.high]
        row = "".join(f"{text.number_text(x, 6):>14}" for x in numbers)
        yield f"{each.visit:>10,}{row}" + (f"  {each.nans:,} NaN" if each.nans else "")


def history(options: Namespace) -> int:
    expression, points = Expression(options.name), list[Point]()
    with at_line(options) as (trace, timeline, file, line):
        histories.collect(timeline, file, line, expression, points)
        total, path = timeline.visits_of(file, line), trace.files[file].path
    if options.json:
        rows = [{k: describing.number_for_json(v) for k, v in x._asdict().items()} for x in points]
        write_json(
            {"file": path, "line": line, "name": expression.text, "visits": total, "points": rows}
        )
    else:
        title = f"{expression.text} at {path}:{line} · {len(points):,} of {total:,} visits"
        write_lines(_history_lines(title, points))
    return 0
