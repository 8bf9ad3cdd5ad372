"""What differs between two traces, and what was not compared."""

import re
from collections.abc import Iterator
from itertools import groupby, zip_longest
from typing import Any, NamedTuple

from pijit.trace.events import Graph, Line, Stage
from pijit_inspector.queries.diagnostics.facts import (
    ComparedFact,
    facts_of,
    last_graph,
    subjects,
)
from pijit_inspector.queries.model.capture import Moment
from pijit_inspector.queries.model.schedule import lasting, schedule_of
from pijit_inspector.queries.passes import parting
from pijit_inspector.queries.passes.parting import Side
from pijit_inspector.queries.store import progress
from pijit_inspector.queries.store.aligning import aligned
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.queries.store.wording import abridged

SECTIONS = (
    "calls",
    "breaks",
    "graphs",
    "passes",
    "kernels",
    "memory",
    "makespan",
    "times",
    "guards",
)
MOST_SHOWN = 4
_NUMBERING = re.compile(r" @\d+$")


class Difference(NamedTuple):
    section: str
    subject: str
    left: ComparedFact | None
    right: ComparedFact | None
    places: tuple[tuple[int, str], ...] = ()
    """For ops, the compile and the stage of each trace in which they were compared."""
    is_context: bool = False
    """Whether it is no difference, but an op beside one."""


def _changed(
    old: list[ComparedFact], new: list[ComparedFact]
) -> list[tuple[ComparedFact | None, ComparedFact | None]]:
    """Return the facts that differ, in pairs. None stands for a side that has none."""
    runs = (
        zip_longest(old[a.start : a.stop], new[b.start : b.stop])
        for a, b, is_equal in aligned([x.text for x in old], [x.text for x in new])
        if not is_equal
    )
    return [pair for run in runs for pair in run]


def _renamed(first: Trace, second: Trace) -> dict[str, str]:
    """Map new function names to old, in order, if as many have come as have gone."""
    old, new = (dict.fromkeys(x.name for x in each.functions.values()) for each in (first, second))
    gone, come = [x for x in old if x not in new], [x for x in new if x not in old]
    return dict(zip(come, gone, strict=True)) if len(gone) == len(come) else {}


def _graph_pairs(first: Trace, second: Trace) -> list[tuple[str, Graph, Graph]]:
    """Pair up the graphs of two traces, if both are pijit's or neither is."""
    if first.holds(Part.IR) != second.holds(Part.IR):
        return []
    others = dict(subjects(second, _renamed(first, second)))
    return [
        (subject, old, new)
        for subject, compile in subjects(first, {})
        if subject in others
        and (old := first.graph_of(compile.id))
        and (new := second.graph_of(others[subject].id))
    ]


def _dumped_pairs(first: Trace, second: Trace) -> list[tuple[str, Graph, Graph]]:
    return [] if first.holds(Part.IR) else _graph_pairs(first, second)


def _of_stages(
    section: str, subject: str, first: Side, old: Stage, second: Side, new: Stage
) -> Iterator[Difference]:
    def fact(line: Line | None, side: Side, stage: Stage) -> ComparedFact | None:
        at = Moment(side.compile, line.steps[0] if line and line.steps else 0)
        if line is None:
            return None
        text = line.text.strip()
        text = _NUMBERING.sub("", text) if side.trace.holds(Part.IR) else text
        return ComparedFact(text, at, stage.name, line.node)

    places = (first.compile, old.name), (second.compile, new.name)
    for left, right, differs in parting.compared_ops(first, old, second, new):
        facts = fact(left, first, old), fact(right, second, new)
        yield Difference(section, subject, *facts, places, not differs)


def _of_passes(first: Side, second: Side, subject: str) -> Iterator[Difference]:
    """Yield the changes in the last graph and in the first that differs, and name the others."""
    old, new = (last_graph(*each) for each in (first, second))
    is_own = first.trace.holds(Part.IR)
    if old and new:
        yield from _of_stages("graphs", subject, first, old, second, new)
    found = [each for each in parting.partings(first, second) if each[:2] != (old, new)]
    if not found or (is_own and found[0].name == "captured"):  # The programs differ, then.
        return
    start = found[0]
    where = f"{subject}, first in {start.name}"
    if start.only_in is not None:
        where += f", which only the {('first', 'second')[start.only_in]} has"
    yield from _of_stages("passes", where, first, start.old, second, start.new)
    if (later := [each.name for each in found[1:]]) and not is_own:
        also = ComparedFact(f"also differ: {abridged(later, 8)}")
        yield Difference("passes", f"{subject}, later", None, also)


def _of_times(
    first: Trace, second: Trace, subject: str, old: Graph, new: Graph
) -> Iterator[Difference]:
    """Yield how the total time of each name's slices changed, the largest change first."""

    def totals(trace: Trace, graph: Graph) -> dict[str, int]:
        schedule = schedule_of(trace, graph.id)
        return {schedule.name(n): time for n, time in enumerate(schedule.times_by_kernel())}

    if old.seconds or not (old.tasks and new.tasks) or old.unit != new.unit:
        return
    before, after = totals(first, old), totals(second, new)
    changed = (name for name in before if after.get(name, before[name]) != before[name])
    for name in sorted(changed, key=lambda name: -abs(after[name] - before[name])):
        share = f" ({after[name] / before[name] - 1:+.1%})" if before[name] else ""
        yield Difference(
            "times",
            subject,
            ComparedFact(f"{name}: {lasting(old, before[name])}"),
            ComparedFact(f"{name}: {lasting(new, after[name])}{share}"),
        )


def differences(first: Trace, second: Trace) -> list[Difference]:
    """Return what differs. Of a compile that only one has, only breaks and makespan count."""
    renamed = _renamed(first, second)
    found = [
        Difference("calls", "name", ComparedFact(old), ComparedFact(new))
        for new, old in renamed.items()
    ]
    old, new = facts_of(first, {}), facts_of(second, renamed)
    for section, subject in old | new:
        is_shared = ("calls", subject) in old and ("calls", subject) in new
        if is_shared or section in ("calls", "breaks", "makespan"):
            pairs = _changed(old.get((section, subject), []), new.get((section, subject), []))
            found += [Difference(section, subject, *pair) for pair in pairs]
    pairs_of_graphs = _graph_pairs(first, second)
    for subject, left, right in progress.one_by_one("Comparing the stages", pairs_of_graphs):
        found += _of_passes(Side(first, left.compile), Side(second, right.compile), subject)
        if not first.holds(Part.IR):
            found += _of_times(first, second, subject, left, right)
    return sorted(found, key=lambda each: SECTIONS.index(each.section))


def not_compared(first: Trace, second: Trace) -> list[str]:
    """Return what two dumps hold that could differ without being reported."""
    pairs = [pair[1:] for pair in _dumped_pairs(first, second)]
    graphs = [graph for pair in pairs for graph in pair]
    named = ([{each.name for each in graph.stages} for graph in pair] for pair in pairs)
    unpaired = sorted({name for old, new in named for name in old ^ new})
    parts = {
        f"stages that only one has ({abridged(unpaired, 3)})": bool(unpaired),
        "text that is no operation, such as generated code": any(x.stages for x in graphs),
        "the compiler's own times": any(x.seconds for x in graphs),
        "each slice's start and arguments": any(x.tasks and not x.seconds for x in graphs),
    }
    return [part for part, applies in parts.items() if applies]


def difference_lines(found: list[Difference]) -> Iterator[str]:
    """Yield the differences as text. Compiles that differ alike share their lines."""
    alike: dict[object, tuple[list[str], list[Difference]]] = {}
    for (section, subject), group in groupby(found, lambda each: each[:2]):
        rows = list(group)
        key = (section, *(side and side.text for each in rows for side in each[2:4]))
        alike.setdefault(key, ([], rows))[0].append(subject)
    for names, rows in alike.values():
        yield f"{rows[0].section}: {abridged(names, 1)}"
        changed = [number for number, each in enumerate(rows) if not each.is_context]
        shown = rows[: changed[MOST_SHOWN]] if changed[MOST_SHOWN:] else rows
        for is_context, group in groupby(shown, lambda each: each.is_context):
            own = list(group)
            if not is_context:
                yield from (f"  - {each.left.text}" for each in own if each.left)
            yield from (f"  {' ' if is_context else '+'} {x.right.text}" for x in own if x.right)
        if rest := changed[MOST_SHOWN:]:
            yield f"  and {len(rest):,} more, which --json lists"


def as_json(found: list[Difference]) -> dict[str, Any]:
    rows = [
        {
            "section": section,
            "subject": subject,
            "before": left and left.text,
            "after": right and right.text,
        }
        for section, subject, left, right, _, is_context in found
        if not is_context
    ]
    return {"same": not found, "differences": rows}
