"""The answers for a selection, a source line or a whole trace, as text and as JSON."""

import re
import textwrap
from collections.abc import Iterator
from typing import Any

from pijit.trace.events import Compile
from pijit_inspector.queries.diagnostics import (
    causes,
    compile_time,
    decisions,
    foreign,
    gaps,
    run_time,
)
from pijit_inspector.queries.diagnostics.causes import Answer
from pijit_inspector.queries.diagnostics.summary import NOTHING_JITTED, compile_line
from pijit_inspector.queries.model import calls, capture, libraries, profile
from pijit_inspector.queries.model.capture import Moment
from pijit_inspector.queries.navigation import selection
from pijit_inspector.queries.navigation.breadcrumb import breadcrumb
from pijit_inspector.queries.navigation.breakpoints import Breakpoint
from pijit_inspector.queries.navigation.selection import Selection
from pijit_inspector.queries.passes import fate, runs
from pijit_inspector.queries.store import progress
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import QueryError, Trace, source_line, source_lines
from pijit_inspector.queries.store.wording import abridged, clipped, counted, duration, nanoseconds

SCREEN_LINES, LINES_PER_FINDING = 23, 3
LEAST_LISTED, MOST_LISTED = 3, 6
MOST_FILES = 20
WIDTH = 80


def _at_users_line(trace: Trace, answer: Answer) -> Answer:
    span = libraries.users_span(trace, answer.at) if answer.at else None
    return answer._replace(spans=list(dict.fromkeys([span, *answer.spans]))) if span else answer


def _for_whole_run(trace: Trace, answer: Answer) -> Answer:
    """Scale a host op's one timed run by its graph's runs, if a profile has counted them."""
    work = profile.work_by_compile(trace).get(answer.at.compile) if answer.at else None
    if not (work and answer.seconds):
        return answer
    seconds = answer.seconds * work.runs
    once = f"{nanoseconds(answer.seconds * 1e9)} in one timed run"
    cost = f"about {duration(seconds)}, from {once} and {counted(work.runs, 'run')} of its graph"
    return answer._replace(seconds=seconds, cost=cost)


def _weight(trace: Trace, answer: Answer) -> float:
    """Return a finding's weight for sorting. A host op was timed once, but costs every call."""
    if answer.seconds is None:
        return float("inf")
    if answer.kind == "host op" and answer.at and not trace.intervals:
        return answer.seconds * calls.count_through(trace, [answer.at.compile])
    return answer.seconds


def by_cost(trace: Trace) -> list[Answer]:
    """Return the findings: wrong results first, and the rest by the time that they cost."""
    hosted = (
        _for_whole_run(trace, _at_users_line(trace, answer))
        for graph in progress.one_by_one("Reading the graphs", [*trace.graphs.values()])
        for answer in decisions.host_ops(trace, graph)
    )
    distinct = {
        (each.question, *each.spans): each
        for each in sorted(hosted, key=lambda x: _weight(trace, x))
    }
    everything = [*causes.grouped(trace), *distinct.values(), *foreign.time_answers(trace)]
    return sorted(everything, key=lambda each: -_weight(trace, each))


def _compiling(trace: Trace) -> list[Answer]:
    if (spent := compile_time.of_trace(trace)) is None:
        return []
    lines = [compile_time.sentence(spent), compile_time.longest_line(trace, spent)]
    question = "How much of the run went to compiling?"
    return [Answer("compile time", question, lines, None, [], [], spent.seconds)]


def of_trace(trace: Trace) -> list[Answer]:
    """Return what was not searched, the findings, and then where the time went."""
    unsearched = gaps.of_trace(trace)
    first = [Answer("not searched", "What was not searched?", unsearched, None, [], [])]
    found = by_cost(trace) or [Answer("none", "What was found?", [all_well(trace)], None, [], [])]
    times = [*_compiling(trace), *run_time.slowest(trace)]
    return [*(first if unsearched else ()), *found, *times]


def _on_line(trace: Trace, file: int, line: int) -> list[Answer]:
    answers = causes.of_trace(trace)
    return [each for each in answers if any((x.file, x.line) == (file, line) for x in each.spans)]


def _otherwise(trace: Trace, chosen: Selection) -> Answer:
    """Say what became of a selection about which there is no finding or decision."""
    if not trace.holds(Part.BYTECODE):
        lines = foreign.fate_lines(trace, chosen)
    elif len(crumbs := breadcrumb(trace, chosen)) > 2:
        lines = [" › ".join(each.text for each in crumbs)]
    else:
        lines = ["Capture works it out itself, so it leaves nothing to run but guards."]
    span = capture.span_at(trace, chosen.at)
    return Answer("fate", "What became of it?", lines, chosen.at, [span] if span else [], [])


def recompiles_of_call(trace: Trace, compile: Compile) -> list[Answer]:
    def call(of: Compile) -> tuple[int, int]:
        return of.function, of.call

    answers = (each for each in causes.of_trace(trace) if each.kind == "recompile")
    return [x for x in answers if x.at and call(trace.compiles[x.at.compile]) == call(compile)]


def of_selection(trace: Trace, chosen: Selection) -> list[Answer]:
    """Return the answers about a selection, the most nearly related first."""
    span = capture.span_at(trace, chosen.at)
    own = recompiles_of_call(trace, trace.compiles[chosen.compile])
    found = sorted(
        _on_line(trace, span.file, span.line) if span else [], key=lambda x: x not in own
    )
    decided = [*decisions.of_selection(trace, chosen), *foreign.slice_answers(trace, chosen)]
    is_low = chosen.task is not None or chosen.op is not None
    answers = (decided + found if is_low else found + decided) or [_otherwise(trace, chosen)]
    share = run_time.of_line(trace, span.file, span.line) if span else []
    answers += [each for each in own if each not in found]
    return answers + share if is_low or found else share + answers


def position(trace: Trace, text: str) -> tuple[int, int]:
    """Return the file and line that ``PATH:LINE`` names, or raise ``QueryError``."""
    if (match := re.fullmatch(r"(?:(.+):)?([0-9]{1,9})", text)) is None:
        raise QueryError(f"{text!r} is not a position: write it as PATH:LINE, such as model.py:12")
    line, wanted = int(match[2]), Breakpoint("line", match[1] or "", int(match[2]))
    named = [each for each in trace.files.values() if each.path]
    files = [each for each in named if not match[1] or wanted.is_on(each.path, line)]
    files = [each for each in files if each.path == match[1]] or files
    files = [each for each in trace.captured_files() if each in files] or files
    if len({each.path for each in files}) != 1:  # Workers may have had other texts of one file.
        known = abridged((each.path for each in files or named), MOST_FILES) or "none"
        problem = "could be in several files" if files else "is in no file of the trace, which has"
        advice = f". {' '.join(trace.origin.notes)}" if runs.is_log(trace) and not named else ""
        raise QueryError(f"{trace.path}: {text} {problem}: {known}{advice}")
    count = len(source_lines(trace, files[0].id)) or line
    if not line or (line > count and trace.has_whole_text(files[0].id)):
        raise QueryError(
            f"{trace.path}: {files[0].path} has {counted(count, 'line')}, so no line {line}"
        )
    return files[0].id, line


def _of_function(trace: Trace, file: int, line: int) -> list[Answer]:
    """Describe the compiles of a function that begins at a line, or at a decorator above."""
    own = {
        compile: span
        for compile, each in trace.compiles.items()
        if (span := trace.codes[each.code].span).file == file and 0 <= line - span.line <= 1
    }
    lines = [f"{trace.occasion(each)}: {compile_line(trace, each)}" for each in own]
    return [
        Answer("fate", f"What became of {trace.title(first)}?", lines, Moment(first, 0), [span], [])
        for first, span in list(own.items())[:1]
    ]


def of_line(trace: Trace, file: int, line: int) -> list[Answer]:
    """Return the answers about a source line. At a ``def`` they cover the whole function."""
    if runs.is_log(trace):
        return foreign.fates(trace, file, line)
    return [*_of_capture(trace, file, line), *run_time.in_profile(trace, file, line)]


def _of_capture(trace: Trace, file: int, line: int) -> list[Answer]:
    found = _on_line(trace, file, line)
    defined = {
        code.id
        for code in trace.codes.values()
        if code.span.file == file and 0 <= line - code.span.line <= 1
    }
    chosen = selection.of_source_line(trace, Moment(0, 0), file, line) if trace.compiles else None
    if chosen is None:
        inside = (
            x
            for x in causes.of_trace(trace)
            if x.at and trace.compiles[x.at.compile].code in defined
        )
        return found or [*inside, *_of_function(trace, file, line)]
    if not trace.holds(Part.BYTECODE):
        told = _otherwise(trace, chosen)
        found += [told] if told.lines != [foreign.NOT_LINKED] else _of_function(trace, file, line)
    decided = decisions.of_selection(trace, chosen)
    if decided and len(trace.graphs) > 1:
        name = run_time.graph_name(trace, chosen.compile)
        decided[0] = decided[0]._replace(question=f"{decided[0].question[:-1]}, in {name}?")
    answers = [*found, *run_time.of_line(trace, file, line), *decided]
    return answers if found or decided else [*answers, _otherwise(trace, chosen)]


def all_well(trace: Trace) -> str:
    if runs.is_log(trace):
        advice = "To see what became of a source line, ask why for its PATH:LINE."
        return " ".join([*(f"{x}." for x in [runs.tally(trace)] if x), advice])
    return trace.lacks(Part.BREAKS) or (gaps.all_well(trace) if trace.functions else NOTHING_JITTED)


def _wrapped(text: str, first: str = "", later: str = "") -> list[str]:
    return textwrap.wrap(
        text,
        WIDTH,
        initial_indent=first,
        subsequent_indent=later,
        break_on_hyphens=False,
        break_long_words=False,
    )


def _gap_lines(trace: Trace) -> Iterator[str]:
    if unsearched := gaps.of_trace(trace):
        yield f"{gaps.TITLE}:"
        yield from (line for each in unsearched for line in _wrapped(each, "- ", "  "))


def _time_lines(trace: Trace, slowest: list[Answer]) -> Iterator[str]:
    for each in _compiling(trace):
        yield from (clipped(line, WIDTH) for line in each.lines)
    for each in slowest:
        yield from (each.question, *(clipped(f"  {line}", WIDTH) for line in each.lines))
        yield from _wrapped(f"({each.cost})", "  ", "  ")


def overall_lines(trace: Trace, verdict: str = "") -> Iterator[str]:
    """Yield the answers for a whole trace, and a verdict on its simulation, cut to fit a screen."""
    answers, slowest = by_cost(trace), list(run_time.slowest(trace))
    before, after = list(_gap_lines(trace)), [*_time_lines(trace, slowest), *_wrapped(verdict)]
    room = SCREEN_LINES - len(before) - len(after) - 2
    most = min(max(room // LINES_PER_FINDING, LEAST_LISTED), MOST_LISTED)
    yield from before
    if not answers:
        yield from _wrapped(all_well(trace))
    for number, each in enumerate(answers[:most], 1):
        if each.kind == "time":
            yield f"{number}. {each.cost} in {trace.occasion(each.at.compile if each.at else 0)}"
            yield from (
                clipped(f"   {line}", WIDTH)
                for line in each.lines[: 3 * MOST_LISTED // len(answers)]
            )
            continue
        place = f" at {trace.place(each.spans[0])}" if each.spans else ""
        what, gist = each.kind, each.lines[:1]
        if each.kind == "recompile":
            what += " of " + each.question.removeprefix("Why did ").removesuffix(" recompile?")
            gist = each.lines[:3]
        yield f"{number}. {what}{place}"[: 2 * WIDTH]
        yield clipped(f"   {'; '.join(gist)}", WIDTH)
        if each.cost:
            yield clipped(f"   cost: {each.cost}", WIDTH)
    if rest := answers[most:]:
        yield f"and {len(rest):,} more, which --json lists"
    yield from after
    if slowest or any(each.spans for each in answers):
        yield "For the causes and what to do, add a position as PATH:LINE."


def _why_unseen(trace: Trace) -> str:
    if any(each.steps_cut for each in trace.compiles.values()):
        return "No recorded step is on this line, but capture's last steps were not recorded."
    if trace.fallbacks or any(each["plain"] for each in calls.outcomes_of(trace).values()):
        return "Capture has not been on this line: it ran as plain Python, or never ran."
    return "Capture has not been on this line: it is outside the jitted code, or never ran."


def line_lines(trace: Trace, file: int, line: int) -> Iterator[str]:
    text = source_lines(trace, file)[line - 1 : line]
    yield f"{trace.files[file].path}:{line}: {''.join(text).expandtabs().strip()}".rstrip()
    answers = of_line(trace, file, line)
    if all(each.kind == "profile" for each in answers):
        yield from (
            [_why_unseen(trace)] if trace.holds(Part.BYTECODE) else foreign.why_unlinked(trace)
        )
    for each in answers:
        yield from ("", each.question, *(f"  {line}" for line in each.lines))
        if each.cost:
            yield f"  cost: {each.cost}"
        yield from (f"  hint: {hint}" for hint in each.hints)


def overall_json(trace: Trace) -> dict[str, Any]:
    return {
        "not_searched": gaps.of_trace(trace),
        "findings": as_json(trace, by_cost(trace)),
        "compile_time": compile_time.as_json(trace),
        "slowest": as_json(trace, list(run_time.slowest(trace))),
    }


def as_json(trace: Trace, answers: list[Answer]) -> list[dict[str, Any]]:
    def of(each: Answer) -> dict[str, Any]:
        span = next(iter(each.spans), None)
        return {
            "kind": each.kind,
            "question": each.question,
            "answer": each.lines,
            "hints": each.hints,
            "file": span and trace.files[span.file].path,
            "line": span and span.line,
            **({"visit": each.first.visit} if each.first else {}),
            **(fate.as_json(each.fate) if each.fate else {}),
            "source": span and source_line(trace, span).strip(),
            "seconds": each.seconds,
            "cost": each.cost,
        }

    return list(map(of, answers))
