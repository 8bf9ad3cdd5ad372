"""What differs between two traces. Paths, line and node numbers and real times are left out."""

import re
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, zip_longest
from typing import Any, NamedTuple

from pijit.trace.events import Compile, Graph, Span
from pijit_inspector.queries import capture, memory, stages
from pijit_inspector.queries.aligning import aligned
from pijit_inspector.queries.calls import outcomes_of
from pijit_inspector.queries.capture import Moment
from pijit_inspector.queries.schedule import extent, schedule_of
from pijit_inspector.queries.trace import Trace, source_line, stops
from pijit_inspector.queries.wording import abridged, counted

SECTIONS = ("calls", "breaks", "guards", "graphs", "kernels", "memory", "makespan")
MOST_SHOWN = 4
_NUMBERING = re.compile(r"%\d+ = | @\d+$|%\d+(, )? ?")
_NAMED_PLACE = re.compile(r"\bline \d+|\b0x[0-9a-f]{6,}|\b\d{12,}\b")


class Fact(NamedTuple):
    text: str
    at: Moment | None = None


class Difference(NamedTuple):
    section: str
    subject: str
    left: Fact | None
    right: Fact | None


Facts = dict[tuple[str, str], list[Fact]]


def _quoted(trace: Trace, span: Span) -> str:
    return source_line(trace, span).partition("  #")[0].expandtabs().strip()


def _subjects(trace: Trace) -> Iterator[tuple[str, Compile]]:
    """A name for each compile that an edit elsewhere leaves alone."""
    resumes: dict[tuple[str, str], list[int | None]] = {}
    seen: Counter[str] = Counter()
    for compile in trace.compiles.values():
        function, code = trace.functions[compile.function].name, trace.codes[compile.code].name
        points = resumes.setdefault((function, code), [None])
        points += [compile.resume_offset] * (compile.resume_offset not in points)
        name = function + f" > {code}" * (code != function)
        name += f" after break {points.index(compile.resume_offset)}" * (
            compile.resume_offset is not None
        )
        seen[name] += 1
        yield name + f", compile {seen[name]}" * (seen[name] > 1), compile


def _of_graph(trace: Trace, graph: Graph) -> Iterator[tuple[str, Fact]]:
    compile = graph.compile
    for line in stages.listing(trace, compile, "optimized"):
        if line.node is not None:
            at = Moment(compile, line.steps[0]) if line.steps else None
            yield "graphs", Fact(_NUMBERING.sub("", line.text).strip(), at)
    yield "graphs", Fact(f"wiring {_wiring(trace, compile)}")
    for kernel in graph.kernels:
        ops = ", ".join(op for op in kernel.ops if op != "const")
        at = Moment(compile, kernel.steps[0]) if kernel.steps else None
        yield "kernels", Fact(f"{kernel.core} [{'×'.join(map(str, kernel.grid))}] {ops}", at)
    if graph.simulation:
        yield "memory", Fact(f"workspaces {graph.simulation.workspace_bytes:,} bytes")
    for name, program in memory.hungriest(trace, compile).items():
        yield "memory", Fact(f"{name} {memory.highest(program, name):,} bytes")
    cut = " (cut short)" * graph.tasks_cut
    yield (
        "makespan",
        Fact(
            f"{counted(graph.makespan, 'cycle')}, "
            f"{counted(graph.tasks, 'task')} on {graph.device}{cut}"
        ),
    )


def _of_dumped_graph(trace: Trace, graph: Graph) -> Iterator[tuple[str, Fact]]:
    compile, schedule = graph.compile, schedule_of(trace, graph.id)
    stage = "optimized" if stages.stored_stage(trace, compile, "optimized") else "captured"
    for line in stages.listing(trace, compile, stage):
        if line.op:
            at = Moment(compile, line.steps[0] if line.steps else 0)
            yield "graphs", Fact((line.key or line.text).strip(), at)
    for name, program in memory.hungriest(trace, compile).items():
        yield "memory", Fact(f"{name} {memory.highest(program, name):,} bytes")
    if graph.seconds:  # Its slices time the compiler, and depend on what was cached.
        return
    for kernel in sorted(range(len(graph.kernels)), key=schedule.name):
        tasks = counted(len(schedule.by_kernel[kernel]), "task")
        yield "kernels", Fact(f"{schedule.name(kernel)}: {tasks}")
    if graph.tasks and graph.device:
        yield "makespan", Fact(extent(graph))


def _wiring(trace: Trace, compile: int) -> str:
    """Stands for which op feeds which, so that swapping two operands is a difference too."""
    numbers: dict[str, int] = {}
    texts = (line.text for line in stages.listing(trace, compile, "optimized"))
    order = [
        numbers.setdefault(name, len(numbers))
        for text in texts
        for name in re.findall(r"%\d+", text)
    ]
    return f"{zlib.crc32(repr(order).encode()):08x}"


def _of_compile(trace: Trace, compile: Compile) -> Iterator[tuple[str, Fact]]:
    start = Moment(compile.id, 0)
    yield "calls", Fact("recompiled" if compile.failed is not None else "compiled", start)
    for stop in (each for each in stops(compile) if each.counted):
        at = Moment(compile.id, capture.stop_step(trace, compile.id))
        yield "breaks", Fact(f"{stop.reason} at: {_quoted(trace, stop.stack[-1][1])}", at)
    for declined in compile.declined:
        yield (
            "breaks",
            Fact(
                f"{declined.what} not in the graph: {_NAMED_PLACE.sub('…', declined.message)}",
                start,
            ),
        )
    guards = (each for each in capture.events_of(trace, compile.id) if each.kind == "guard")
    for each in sorted(guards, key=lambda guard: guard.text):
        yield "guards", Fact(_NAMED_PLACE.sub("…", each.text), Moment(compile.id, each.step))
    if graph := trace.graph_of(compile.id):
        yield from (_of_dumped_graph if trace.is_foreign else _of_graph)(trace, graph)


def _facts(trace: Trace) -> Facts:
    facts: Facts = {}
    for function in () if trace.lacks("calls") else trace.functions.values():
        outcomes = sorted(outcomes_of(trace)[function.id].items())
        calls = ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes)
        facts.setdefault(("calls", f"calls of {function.name}"), []).append(
            Fact(f"{calls} on {function.backend}")
        )
    for each in trace.fallbacks.values():
        fact = Fact(f"fallback ({each.reason}) at: {_quoted(trace, each.span)}")
        facts.setdefault(("breaks", trace.functions[each.function].name), []).append(fact)
    for subject, compile in _subjects(trace):
        for section, fact in _of_compile(trace, compile):
            facts.setdefault((section, subject), []).append(fact)
    return facts


def _changed(old: list[Fact], new: list[Fact]) -> list[tuple[Fact | None, Fact | None]]:
    runs = (
        zip_longest(old[a.start : a.stop], new[b.start : b.stop])
        for a, b, is_equal in aligned([x.text for x in old], [x.text for x in new])
        if not is_equal
    )
    pairs = [pair for run in runs for pair in run]
    plain = [pair for pair in pairs if not any(x and x.text.startswith("wiring ") for x in pair)]
    if pairs and not plain:
        return [(Fact("the same ops", old[0].at), Fact("the same ops, with other operands"))]
    stripped = (
        tuple(None if x and x.text.startswith("wiring ") else x for x in pair) for pair in pairs
    )
    return [(left, right) for left, right in stripped if left or right]


def differences(first: Trace, second: Trace) -> list[Difference]:
    """Of a compile that only one of them has, only its break and its makespan are listed."""
    old, new, found = _facts(first), _facts(second), []
    for section, subject in sorted(old | new, key=lambda key: SECTIONS.index(key[0])):
        is_shared = ("calls", subject) in old and ("calls", subject) in new
        if is_shared or section in ("calls", "breaks", "makespan"):
            pairs = _changed(old.get((section, subject), []), new.get((section, subject), []))
            found += [Difference(section, subject, *pair) for pair in pairs]
    return found


def difference_lines(found: list[Difference]) -> Iterator[str]:
    """Compiles that differ in the same way share their lines."""
    alike: dict[object, tuple[list[str], list[Difference]]] = {}
    for (section, subject), group in groupby(found, lambda each: each[:2]):
        rows = list(group)
        key = (section, *(side and side.text for each in rows for side in each[2:]))
        alike.setdefault(key, ([], rows))[0].append(subject)
    for subjects, rows in alike.values():
        yield f"{rows[0].section}: {abridged(subjects, 1)}"
        yield from (f"  - {each.left.text}" for each in rows[:MOST_SHOWN] if each.left)
        yield from (f"  + {each.right.text}" for each in rows[:MOST_SHOWN] if each.right)
        yield from [f"  and {len(rows) - MOST_SHOWN:,} more, which --json lists"] * (
            len(rows) > MOST_SHOWN
        )


def as_json(found: list[Difference]) -> dict[str, Any]:
    rows = [
        {
            "section": section,
            "subject": subject,
            "before": left and left.text,
            "after": right and right.text,
        }
        for section, subject, left, right in found
    ]
    return {"same": not found, "differences": rows}
