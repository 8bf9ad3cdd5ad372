"""An open trace. Records are read and checked at once; long lists are read when asked for."""

import os
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar
from weakref import WeakSet

from pijit.trace import format
from pijit.trace.events import (
    Break,
    Call,
    Code,
    Compile,
    Decision,
    Divergence,
    Exit,
    Fallback,
    FirstError,
    Function,
    Graph,
    Instruction,
    Interval,
    Measurement,
    Origin,
    Scope,
    SourceFile,
    Span,
    Stack,
    Suspicion,
    Values,
    Visits,
    Worker,
)
from pijit.trace.reader import TraceReader
from pijit.trace.tally import Tally, Way
from pijit_inspector.queries.store.caching import Answers
from pijit_inspector.queries.store.notations import Notation, plain_notation
from pijit_inspector.queries.store.parts import DESCRIPTIONS, Part, parts_held
from pijit_inspector.queries.store.stored import Pieces, StoredList

if TYPE_CHECKING:
    from pijit.interpreter.replay import Replay

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")
_RECORDED = Origin(0, "a pijit trace")


class QueryError(Exception):
    """The trace is sound, but it does not hold what was asked for."""


def stops(compile: Compile) -> list[Break]:
    """Return all the breaks of a compile."""
    return [compile.stop, *compile.other_stops] if compile.stop else []


class Trace:
    """An open trace. It raises ``TraceError`` for damage, now or when a later part is read."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        notation: Callable[[str], Notation] = plain_notation,
        values_apart: str | None = None,
    ) -> None:
        self.notation = notation
        self.found_sources: dict[int, str] = {}
        """For each of a dump's files whose real text was found, where that is."""
        self.is_preview = False
        """Whether it is only the start of a long log, which was read for a first screen."""
        self.source_folder: str | None = None
        """The folder that the user gave for those."""
        self.reader = TraceReader(path)
        if values_apart:
            self.reader.supplements.append(TraceReader(values_apart))
        self.path = self.reader.path
        self.answers, self.pieces = Answers(self.reader), Pieces(self.reader)
        self.made_rows: dict[tuple[str, int, int], tuple[int, int, bytes]] = {}
        """The indexes that were made for long lists which the file has none for."""
        self.replays: WeakSet[Replay] = WeakSet()
        """Those of its run. Each has a thread, which closing the trace ends."""
        self.files: dict[int, SourceFile] = {}
        self.codes: dict[int, Code] = {}
        self.functions: dict[int, Function] = {}
        self.compiles: dict[int, Compile] = {}
        self.graphs: dict[int, Graph] = {}
        self.divergences: dict[int, Divergence] = {}
        self.exits: dict[int, Exit] = {}
        self.fallbacks: dict[int, Fallback] = {}
        self.suspicions: dict[int, Suspicion] = {}
        self.measurements: dict[int, Measurement] = {}
        self.values: dict[int, Values] = {}
        self.workers: dict[int, Worker] = {}
        self.scopes: dict[int, Scope] = {}
        self.stacks: dict[int, Stack] = {}
        self.intervals: dict[int, Interval] = {}
        self.decisions: dict[int, Decision] = {}
        self.first_errors: dict[int, FirstError] = {}
        self.visits: dict[int, Visits] = {}
        self._origins: dict[int, Origin] = {}
        self._parts = parts_held(_RECORDED)
        self.call_count, self.is_complete = 0, False
        self.tally: Tally | None = None
        self._positions: dict[int, dict[int, int]] = {}
        self.catch_up()

    def catch_up(self) -> bool:
        """Read what has been written since, and say whether there was anything."""
        tables: dict[Any, dict[int, Any]] = {
            SourceFile: self.files,
            Code: self.codes,
            Function: self.functions,
            Compile: self.compiles,
            Graph: self.graphs,
            Divergence: self.divergences,
            Exit: self.exits,
            Fallback: self.fallbacks,
            Suspicion: self.suspicions,
            Measurement: self.measurements,
            Values: self.values,
            Worker: self.workers,
            Scope: self.scopes,
            Stack: self.stacks,
            Interval: self.intervals,
            Decision: self.decisions,
            FirstError: self.first_errors,
            Visits: self.visits,
            Origin: self._origins,
        }
        with self.reader.news() as has_news:
            if not has_news:
                return False
            for kind, known in tables.items():
                known.update(self.reader.records(kind, max(known, default=-1) + 1))
            self.call_count = self.reader.length(Call)
        self.is_complete = "complete" in self.reader.meta and not self.origin.why_incomplete
        self._parts = parts_held(self.origin)
        self.answers.invalidate()
        self._check_references()
        return True

    @property
    def deferred(self) -> list[Graph]:
        """The graphs that still lack the NPU's stages and schedule."""
        return [each for each in self.graphs.values() if each.is_deferred]

    @property
    def unsearched(self) -> list[Values]:
        """The kept calls that still lack their statistics and their first NaN."""
        return [each for each in self.values.values() if each.is_deferred]

    def supplement(self, reader: TraceReader) -> None:
        """Take over a trace that has what was deferred of some of this one's graphs and calls."""
        self.reader.supplements.append(reader)
        self.graphs.update(reader.records(Graph))
        self.values.update(reader.records(Values))
        self.answers.clear()

    @property
    def origin(self) -> Origin:
        return self._origins.get(0, _RECORDED)

    @property
    def source(self) -> str:
        """The name of the format that the trace was read from, or ``pijit``."""
        return self.reader.meta.get("source", "pijit")

    def holds(self, part: Part) -> bool:
        """Tell whether the trace has that kind of information."""
        return part in self._parts

    def has_whole_text(self, file: int) -> bool:
        """Tell whether a source file has all its lines, and not only those that a dump quotes."""
        return self.holds(Part.SOURCE_TEXT) or file in self.found_sources

    def lacks(self, part: Part) -> str:
        """Return a sentence that says the trace lacks that part, or "" if it holds it."""
        if self.holds(part):
            return ""
        return self.origin.lacks.get(part) or f"It holds no {DESCRIPTIONS[part]}."

    def insist_on(self, part: Part) -> None:
        """Raise ``QueryError`` unless the trace holds that part."""
        if why := self.lacks(part):
            raise QueryError(f"{self.path}: {why}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for replay in list(self.replays):
            replay.close()
        self.reader.close()

    def require(self, kind: str, wanted: Iterable[int | None], known: Container[int]) -> None:
        """Report damage unless all wanted ids are known, so that queries can follow them freely."""
        if missing := [n for n in set(wanted) if n is not None and n not in known]:
            raise self.reader.damaged(f"{kind} {min(missing)} is missing")

    def _check_references(self) -> None:
        compiles, functions = self.compiles.values(), self.functions.values()
        self.require("compile", range(len(compiles)), self.compiles)
        self.require("compile", (graph.compile for graph in self.graphs.values()), self.compiles)
        self.require("compile", (x.compile for c in compiles for x in c.misses), self.compiles)
        self.require("compile", (each.compile for each in self.exits.values()), self.compiles)
        self.require("graph", (each.graph for each in compiles), self.graphs)
        if any(x.graph is not None and self.graphs[x.graph].compile != x.id for x in compiles):
            raise self.reader.damaged("a compile has another compile's graph")
        for runs in (self.measurements.values(), self.values.values()):
            self.require("graph", (each.graph for each in runs), self.graphs)
        for owners in (compiles, self.fallbacks.values(), self.divergences.values()):
            self.require("function", (each.function for each in owners), self.functions)
        self.require("function", (x.function for x in self.suspicions.values()), self.functions)
        for worker in self.workers.values():
            self.require("function", worker.functions, self.functions)
        for users in (compiles, functions):
            self.require("code", (each.code for each in users), self.codes)
        self.require("file", (span.file for span in self._spans() if span), self.files)
        if any(not stop.stack for each in compiles for stop in stops(each)):
            raise self.reader.damaged("a break has no position")
        self._check_profile()

    def _check_profile(self) -> None:
        stacks, intervals = self.stacks.values(), self.intervals.values()
        for places in (self.scopes.values(), self.decisions.values()):
            self.require("file", (each.span.file for each in places), self.files)
        self.require("file", (each.file for each in self.visits.values()), self.files)
        self.require("scope", (each.scope for each in stacks), self.scopes)
        self.require("stack", (each.caller for each in stacks), self.stacks)
        if any(each.caller is not None and each.caller >= each.id for each in stacks):
            raise self.reader.damaged("a stack comes before its caller")
        costs = [cost for each in intervals for cost in each.costs]
        self.require("stack", (each.stack for each in costs), self.stacks)
        self.require("compile", (each.compile for each in costs), self.compiles)
        self.require("compile", (x.compile for each in intervals for x in each.work), self.compiles)

    def _spans(self) -> Iterator[Span | None]:
        yield from (span for compile in self.compiles.values() for span in compile.locations)
        yield from (each.span for each in self.exits.values())
        yield from (fallback.span for fallback in self.fallbacks.values())
        yield from (each.span for each in self.suspicions.values())
        yield from (each.span for each in self.divergences.values())
        yield from (each.span for each in self.first_errors.values())
        for code in self.codes.values():
            yield code.span
            yield from (instruction.span for instruction in code.instructions)
        for compile in self.compiles.values():
            failed = [each for miss in compile.misses for each in miss.failed]
            kept = (compile.guards, compile.effects, compile.declined)
            for group in (*kept, compile.failed or (), failed):
                yield from (each.span for each in group)
            yield from (span for stop in stops(compile) for _, span in stop.stack)

    def captured_files(self) -> list[SourceFile]:
        """Return the source files, without those that only the profile has seen."""
        profiled = {each.span.file for each in self.scopes.values()}
        profiled |= {each.span.file for each in self.decisions.values()}
        profiled -= {span.file for span in self._spans() if span} if profiled else set()
        return [each for each in self.files.values() if each.id not in profiled]

    def listed(self, kind: type[T], owner: int, check: Callable[[list[T]], None]) -> Sequence[T]:
        """Return a stored list. A short one is read now, and a long one as it is used."""
        if (length := self.reader.length(kind, owner)) > format.LONG_LIST:
            return StoredList(self.pieces, kind, owner, length, check)
        check(items := self.reader.items(kind, owner))
        return items

    def check_calls(self, calls: Sequence[Call] | Sequence[Way]) -> None:
        self.require("function", (call.function for call in calls), self.functions)
        self.require("compile", (n for call in calls for n in call.compiles), self.compiles)

    @property
    def calls(self) -> StoredList[Call]:
        """The calls that have ended. ``calls.ways`` answers most questions without reading them."""
        return StoredList(self.pieces, Call, format.NO_OWNER, self.call_count, self.check_calls)

    def position(self, code: int, offset: int) -> int | None:
        """Return the place of an instruction in its code's list."""
        if code not in self._positions:
            instructions = enumerate(self.codes[code].instructions)
            self._positions[code] = {each.offset: place for place, each in instructions}
        return self._positions[code].get(offset)

    def instruction(self, code: int, offset: int) -> Instruction:
        position = self.position(code, offset)
        if position is None:
            return Instruction(offset, "?", "", None, False)
        return self.codes[code].instructions[position]

    def span(self, code: int, offset: int) -> Span:
        """Return an instruction's span, or that of the ``def`` if it has none."""
        span = self.instruction(code, offset).span
        return span if span and span.line else self.codes[code].span

    def place(self, span: Span) -> str:
        path = self.files[span.file].path
        return f"{path}:{span.line}" if path else "an unknown line"

    def file_prefix(self, span: Span) -> str:
        """Return what must precede a line's number: nothing in the first jitted function's file."""
        path, first = self.files[span.file].path, next(iter(self.functions.values()), None)
        if first is None or not self.holds(Part.SOURCE_TEXT):
            return ""
        if path == self.files[self.codes[first.code].span.file].path:
            return ""
        parts = path.replace("\\", "/").split("/")
        return "/".join(parts[-2:] if parts[-1] == "__init__.py" else parts[-1:]) + ":"

    def short_place(self, span: Span) -> str:
        """Name a place, as in ``line 12``, or in another file ``helpers.py:12``."""
        return f"{self.file_prefix(span) or 'line '}{span.line}"

    def occasion(self, compile: int) -> str:
        """Say when a compile was made, as in ``call 3``, or give the label that it has."""
        record = self.compiles[compile]
        return record.label or f"call {record.call}{self.on_worker(record.function)}"

    def worker_of(self, function: int) -> str | None:
        return _worker_names(self).get(function)

    def on_worker(self, function: int) -> str:
        """Return the words that name a function's worker, or "" if there is one process."""
        return f" on {name}" if (name := self.worker_of(function)) else ""

    def graph_of(self, compile: int) -> Graph | None:
        number = self.compiles[compile].graph
        return None if number is None else self.graphs[number]

    def title(self, compile: int) -> str:
        """Name a compile by its function and, for a resume function, where it resumes."""
        record = self.compiles[compile]
        name = self.codes[record.code].name
        if record.resume_offset is None:
            return name
        return f"{name} resumed at {self.short_place(self.span(record.code, record.resume_offset))}"


def remembered(query: Callable[Concatenate[Trace, P], R]) -> Callable[Concatenate[Trace, P], R]:
    """Keep a query's latest answers for as long as its trace is open."""

    @wraps(query)
    def ask(trace: Trace, /, *args: P.args, **kwargs: P.kwargs) -> R:
        key = (query, args, *kwargs.items())
        return trace.answers.recall(key, lambda: query(trace, *args, **kwargs))

    return ask


@remembered
def _worker_names(trace: Trace) -> dict[int, str]:
    return {number: each.name for each in trace.workers.values() for number in each.functions}


@remembered
def source_lines(trace: Trace, file: int) -> list[str]:
    """Return a file's lines. Only a newline ends one, as in Python's own numbering."""
    text = trace.files[file].text
    return text.removesuffix("\n").split("\n") if text else []


def source_line(trace: Trace, span: Span) -> str:
    lines = source_lines(trace, span.file)
    return lines[span.line - 1] if 0 < span.line <= len(lines) else ""
