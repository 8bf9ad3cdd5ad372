"""A variable over the run: at every visit of a line, or at a few for a sparkline."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pijit.interpreter.machine import Machine
from pijit_inspector.queries.arrays import elements, summary
from pijit_inspector.queries.arrays.history import Point
from pijit_inspector.queries.run.cursor import scope_of
from pijit_inspector.queries.run.describing import as_array
from pijit_inspector.queries.run.evaluating import EvaluationError, Expression
from pijit_inspector.queries.run.timeline import Timeline
from pijit_inspector.queries.store.trace import QueryError

MOST_POINTS = 100_000
"""Of a line with more visits, only every so many are taken, and the last."""
SAMPLES = 10


def point_of(visit: int, value: Any, is_exact: bool = True) -> Point | None:
    """Return the range and the mean of a value's finite elements, or None if it has no numbers."""
    if type(value) in (int, float, np.float64) and abs(value) < 1e300:
        return Point(visit, float(value), float(value), float(value))
    array = as_array(value)
    if array is None or not array.size or not elements.is_numeric(array.dtype):
        return None
    found = (summary.exact_summary if is_exact else summary.quick_summary)(array)
    low, high = found.limits if found.low is not None else (math.nan, math.nan)
    if found.infinities and array.dtype.kind == "f":
        low, high = (
            x if (array == x).any() else own for x, own in ((-math.inf, low), (math.inf, high))
        )
    return Point(visit, low, math.nan if found.mean is None else found.mean, high, found.nans)


def collect(
    timeline: Timeline, file: int, line: int, expression: Expression, points: list[Point]
) -> None:
    """Append a point for each visit of a line that has one, as the whole run is replayed.

    It raises ``QueryError`` if no visit has one.
    """
    index, total = timeline.program.index[file, line], timeline.visits_of(file, line)
    stride, problems = -(-total // MOST_POINTS), list[str]()

    def note(machine: Machine) -> bool:
        visit = machine.counts[index] + 1
        if machine.index != index or (points and visit <= points[-1].visit):
            return False
        if (visit - 1) % stride == 0 or visit == total:
            try:
                point = point_of(visit, expression.value(machine, scope_of(machine.frames[-1])))
                problems[:] = [f"{expression.text} has no numbers to plot"]
                points.extend([point] if point else [])
            except EvaluationError as error:
                problems[:] = [str(error)]
        return False

    for first, end in timeline.stretches(0, timeline.end, [index]):
        # The next checkpoint may lack the variable, so this replay goes on to one more visit.
        timeline.scan(
            first, min(2 * end - first, timeline.end), _until_past(end, index, note), keeps=False
        )
    if not points:
        raise QueryError(problems[0] if problems else f"{timeline.place(file, line)} never ran")


def _until_past(end: int, index: int, note: Callable[[Machine], bool]) -> Callable[[Machine], bool]:
    return lambda machine: note(machine) or (machine.time >= end and machine.index == index)


def samples(timeline: Timeline, file: int, line: int) -> dict[str, list[float]]:
    """Return each variable's largest magnitude at a few visits of a line, from first to last.

    Those are visits near checkpoints, so this is quick. A sample with any NaN is NaN.
    """
    index = timeline.program.index[file, line]
    stretches, found = list(timeline.stretches(0, timeline.end, [index])), dict[str, list[float]]()
    count = min(SAMPLES, len(stretches))
    chosen = [stretches[n * (len(stretches) - 1) // max(count - 1, 1)] for n in range(count)]
    is_short, total = len(stretches) < SAMPLES, timeline.visits_of(file, line)
    wanted, seen = {1 + n * (total - 1) // (SAMPLES - 1) for n in range(SAMPLES)}, [0]

    def note(machine: Machine) -> bool:
        if machine.index != index:
            return False
        seen[0] += 1
        is_wanted = machine.counts[index] + 1 in wanted if is_short else seen[0] == 2
        for name, value in machine.frames[-1].named().items() if is_wanted else ():
            if point := point_of(0, value, is_exact=False):
                size = point.mean if point.low == point.high else max(-point.low, point.high)
                found.setdefault(name, []).append(math.nan if point.nans else size)
        return is_wanted and not is_short

    for stretch in chosen:
        seen[0] = 0
        timeline.scan(*stretch, note, keeps=False)
    return found
