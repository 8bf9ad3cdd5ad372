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
_HUGE = 1e300


def point_of(visit: int, value: Any, is_exact: bool = True) -> Point | None:
    """Return the range and the mean of a value's finite elements, or None if it has no numbers."""
    if type(value) in (int, float, np.float64) and abs(value) < _HUGE:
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


def size_of(point: Point) -> float:
    """Return a number's value or an array's largest magnitude, or NaN if it has any NaN."""
    if point.nans:
        return math.nan
    return point.mean if point.low == point.high else max(-point.low, point.high)


def _sizes(machine: Machine) -> dict[str, float]:
    points = {name: point_of(0, x, False) for name, x in machine.frames[-1].named().items()}
    return {name: size_of(point) for name, point in points.items() if point}


def _spread(count: int) -> set[int]:
    return {n * (count - 1) // (SAMPLES - 1) for n in range(SAMPLES)}


def samples(timeline: Timeline, file: int, line: int) -> dict[str, list[float]]:
    """Return each variable's largest magnitude at a few visits of a line, from first to last.

    In a long run those are visits near checkpoints, so that this is quick.
    """
    index, total = timeline.program.index[file, line], timeline.visits_of(file, line)
    stretches, sizes = list(timeline.stretches(0, timeline.end, [index])), list[dict[str, float]]()

    def note_spread(machine: Machine) -> None:
        if machine.index == index and machine.counts[index] in wanted:
            sizes.append(_sizes(machine))

    def note_second(machine: Machine) -> bool:
        """Sample a stretch's second visit if it has one, as the first may lack some variables."""
        if machine.index == index:
            seen.append(_sizes(machine))
        return len(seen) == 2

    if len(stretches) < SAMPLES:
        wanted = _spread(total)
        for stretch in stretches:
            timeline.scan(*stretch, note_spread, keeps=False)
    else:
        for place in sorted(_spread(len(stretches))):
            seen: list[dict[str, float]] = []
            timeline.scan(*stretches[place], note_second, keeps=False)
            sizes += seen[-1:]
    names = dict.fromkeys(name for each in sizes for name in each)
    return {name: [each[name] for each in sizes if name in each] for name in names}
