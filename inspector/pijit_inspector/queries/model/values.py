"""What a recording with values saw: each op's statistics, and the first NaN or infinity."""

from collections.abc import Iterator
from typing import NamedTuple

from pijit.trace.events import NAN, NO_ROOM, NonFinite, Span, Statistic, Values
from pijit_inspector.queries.model import calls, capture, libraries
from pijit_inspector.queries.model.capture import Moment
from pijit_inspector.queries.store.trace import Trace, remembered
from pijit_inspector.queries.store.wording import counted


class Spoiled(NamedTuple):
    """The first NaN or infinity of a call, placed at the user's source line."""

    first: NonFinite
    record: Values
    at: Moment
    span: Span
    function: str

    @property
    def is_harmless(self) -> bool:
        """Whether it is known not to reach the result. A search that stopped short cannot tell."""
        return not (self.first.reaches_result or self.record.is_cut or self.record.why_unfinished)

    def message(self, when: str = "") -> str:
        first, call = self.first, f"call {self.record.call} of {self.function}{when}"
        if first.op.startswith("input "):
            return f"{first.op.removeprefix('input ')} already holds a {first.kind} in {call}"
        text = f"{first.op} gives the first {first.kind} in {call}"
        if first.reaches_result:
            return text
        if not self.is_harmless:
            return f"{text}, and the search stopped short of its result"
        return f"{text}, which does not reach its result"


@remembered
def kept_calls(trace: Trace) -> list[Values]:
    """Return each graph's calls up to the first whose NaN reaches a result.

    A recording may keep later ones, as it does not see the results of a call that Python took over.
    """
    found, ended = [], set[int]()
    for record in trace.values.values():
        if record.graph not in ended:
            found.append(record)
            if any(first.kind == NAN and first.reaches_result for first in record.firsts):
                ended.add(record.graph)
    return found


def latest(trace: Trace, graph: int) -> Values | None:
    """Return the last call of a graph whose inputs were kept."""
    own = (each for each in reversed(kept_calls(trace)) if each.graph == graph)
    return next((each for each in own if has_inputs(each)), None)


def has_inputs(record: Values) -> bool:
    """Tell whether a call's inputs were kept. A record that only ends a search has none."""
    return all(each.data for each in record.inputs) and bool(record.inputs or not record.is_cut)


@remembered
def spoiled(trace: Trace) -> list[Spoiled]:
    """Return each first NaN or infinity as it arose, with the harmless ones last.

    One that comes in as an argument is left out once an earlier one can explain it.
    """
    found: dict[tuple[Span, str, bool], Spoiled] = {}
    for record in kept_calls(trace):
        compile = trace.compiles[trace.graphs[record.graph].compile]
        for first in record.firsts:
            if first.op.startswith("input ") and not all(x.is_harmless for x in found.values()):
                continue
            at = Moment(compile.id, max(0, min(first.step, capture.last_step(trace, compile.id))))
            span = libraries.users_span(trace, at) or trace.codes[compile.code].span
            each = Spoiled(first, record, at, span, trace.functions[compile.function].name)
            found.setdefault((span, first.kind, first.reaches_result), each)
    return sorted(found.values(), key=lambda each: each.is_harmless)


def details(trace: Trace, found: Spoiled) -> Iterator[str]:
    """Yield the element, its operands and the op's statistics."""
    first = found.first
    element = f"element {list(first.index)}" if first.index else "the result"
    operands = f", from {' and '.join(first.operands)}" if first.operands else ""
    when = f", in {calls.trip_name(first.trip)}" if first.trip else ""
    if first.trip is None and first.visit:  # The first release recorded no trip.
        when = f", after the op had run {counted(first.visit, 'time')}"
    yield f"{element} is {first.value}{operands}{when}"
    if (inner := capture.span_at(trace, found.at)) and inner != found.span:
        yield f"inside a library, at {trace.place(inner)}"
    if seen := _statistics(trace, found.record.id).get(first.node):
        yield f"%{first.node} {_described(trace, found.record, seen)}"


@remembered
def _statistics(trace: Trace, record: int) -> dict[int, Statistic]:
    listed: list[Statistic] = trace.reader.blob(trace.values[record].statistics, list[Statistic])
    return {each.node: each for each in listed}


def _extent(trace: Trace, record: Values, seen: Statistic) -> str:
    """Say which call and which trips a node's statistics cover."""
    text = f"in {calls.run_name(trace, trace.graphs[record.graph].compile, record.call)}"
    if record.is_cut or record.why_unfinished:
        text += " until the search stopped"
    if seen.times > 1:
        text += f", over {seen.times:,} trips"
    return text


def _described(trace: Trace, record: Values, seen: Statistic) -> str:
    parts = [counted(seen.count, "value")]
    if seen.low is not None and seen.high is not None:
        parts.append(f"from {seen.low:.6g} to {seen.high:.6g}")
    if seen.mean is not None:
        parts.append(f"mean {seen.mean:.6g}")
    if seen.nans:
        parts.append(f"{seen.nans:,} NaN")
    if seen.infinities:
        parts.append(f"{seen.infinities:,} infinite")
    return f"{_extent(trace, record, seen)}: {', '.join(parts)}"


def statistics_line(trace: Trace, compile: int, node: int) -> str | None:
    """Describe a node's values in the latest kept call in which it ran."""
    graph = trace.compiles[compile].graph
    for record in reversed(kept_calls(trace)):
        if record.graph == graph and (seen := _statistics(trace, record.id).get(node)):
            return _described(trace, record, seen)
    for record in kept_calls(trace):
        if record.graph == graph and record.why_unfinished == NO_ROOM:
            return f"no statistics of call {record.call}: {NO_ROOM}"
    return None
