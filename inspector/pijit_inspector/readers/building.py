"""What every reader fills in, a ``Dump`` and its ``CompileUnit``s, and how that becomes a trace.

A compile numbers the source lines that it names, which are its *locations*. Lines, kernels and
guards carry those numbers, and so one selection links them all.
"""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from pijit.trace import events
from pijit.trace.events import Line, Span, Stage
from pijit.trace.format import NO_OWNER
from pijit.trace.writer import TraceWriter
from pijit_inspector.queries.store.parts import DESCRIPTIONS, Part
from pijit_inspector.readers.io.files import InputFile, Unreadable
from pijit_inspector.readers.timelines import ImportedTimeline

MAX_QUOTED_LINE = 200_000
COUNTS = (
    "functions",
    "calls",
    "compiles",
    "recompiles",
    "graphs",
    "breaks",
    "steps",
    "operations",
    "tasks",
)
_FIXED_BY_FORMAT = (Part.BYTECODE, Part.CALLS, Part.COMPILES, Part.GUARDS, Part.BREAKS)
"""A format has these always or never, so their lack says nothing about the program."""
_SAID_WITH_A_VOWEL = ("LLVM", "MLIR", "XLA", "ONNX")
MOST_DAMAGE_NAMED, MOST_UNKNOWN_NAMED = 3, 5


def _with_article(noun: str) -> str:
    return f"an {noun}" if noun.startswith(_SAID_WITH_A_VOWEL) else f"a {noun}"


class Dump:
    """All that is read from one file, folder or archive.

    ``unknown`` counts what was passed over, ``counts`` has None for what the files do not say,
    and ``holds`` names the parts that they turn out to have.
    """

    def __init__(self, writer: TraceWriter) -> None:
        self.writer = writer
        self.notes: list[str] = []
        self.unknown: Counter[str] = Counter()
        self.counts: dict[str, int | None] = dict.fromkeys(COUNTS)
        self.holds: set[Part] = set()
        self.units: list[CompileUnit] = []
        self.passes: list[events.Pass] = []
        """Those of a log, in its order. Without them, each stage with a diff counts as a pass."""
        self._damage: list[str] = []
        self._files: dict[str, int] = {}
        self._quotes: list[dict[int, str]] = []
        self._functions: dict[tuple[str, Span, object], events.Function] = {}

    def count(self, **counts: int) -> None:
        """Add to the totals that the summary shows."""
        self.counts |= {name: (self.counts[name] or 0) + more for name, more in counts.items()}

    def cut(self, file: InputFile | None, why: str) -> None:
        """Mark the trace incomplete, if the file is damaged or ``why`` is not empty."""
        if why := (file.damage if file else "") or why:
            self._damage.append(f"{file.name.name}: {why}" if file else why)

    @contextlib.contextmanager
    def reading(self, file: InputFile) -> Iterator[None]:
        """Note a file as damaged if the block cannot read it, so that the others still open."""
        try:
            yield
        except Unreadable as error:
            self.cut(file, str(error))

    @property
    def paths(self) -> Iterable[str]:
        return self._files

    def span(self, path: str, line: int, quote: str = "") -> Span:
        """Return the span of a source line, and keep its text if the files quote it."""
        if (file := self._files.setdefault(path, len(self._files))) == len(self._quotes):
            self._quotes.append({})
        if 0 < line <= MAX_QUOTED_LINE and not self._quotes[file].get(line):
            self._quotes[file][line] = quote.partition("\n")[0]
        return Span(file, max(line, 0), max(line, 0))

    @property
    def nowhere(self) -> Span:
        return self.span("", 0)

    def function(self, name: str, span: Span, identity: object) -> events.Function:
        """Return a function's record, written on first use. Its ``Code`` is a name and a place."""
        if (key := (name, span, identity)) not in self._functions:
            code = self.writer.add(events.Code(self.writer.new_id(events.Code), name, span, [], []))
            self._functions[key] = events.Function(len(self._functions), name, code, "")
            self.writer.add(self._functions[key])
        return self._functions[key]

    def _why_empty(self, noun: str, unknown: dict[str, int]) -> str:
        why = f"this {noun} holds nothing to show"
        if self._damage:
            return f"{why}: {self._damage[0].split(': ', 1)[-1]}"
        if unknown:
            kinds = [f"{count:,} × {kind}" for kind, count in unknown.items()]
            return f"{why}: it has only {', '.join(kinds[:MOST_UNKNOWN_NAMED])}"
        return why

    def _why_incomplete(self) -> str:
        damage = list(dict.fromkeys(self._damage))
        if rest := damage[MOST_DAMAGE_NAMED:]:
            damage[MOST_DAMAGE_NAMED:] = [f"and {len(rest):,} more"]
        return "; ".join(damage)

    def _lacks(self, noun: str) -> dict[str, str]:
        lacks = {}
        for part, what in DESCRIPTIONS.items():
            if part in self.holds:
                continue
            if part in _FIXED_BY_FORMAT:
                lacks[part.value] = f"The format of {_with_article(noun)} keeps no {what}."
            else:
                lacks[part.value] = f"There are no {what} in this {noun}."
        return lacks

    def finish(self, noun: str) -> None:
        """Write the compiles, the quoted source and the origin. ``noun`` names the format."""
        # The names may quote a file, whose JSON can hold half a character.
        unknown = {x.encode(errors="replace").decode(): n for x, n in self.unknown.items() if n}
        if not self.units:
            raise Unreadable(self._why_empty(noun, unknown))
        calls = Counter[int]()
        for unit in self.units:
            unit.write(calls)
        self.writer.extend(NO_OWNER, self.passes)
        for (path, file), quotes in zip(self._files.items(), self._quotes, strict=True):
            lines = (quotes.get(number, "") for number in range(1, max(quotes, default=0) + 1))
            self.writer.add(events.SourceFile(file, path, "".join(f"{line}\n" for line in lines)))
        origin = events.Origin(
            id=0,
            title=_with_article(noun),
            counts=self.counts,
            lacks=self._lacks(noun),
            notes=list(dict.fromkeys(self.notes)),
            unknown=unknown,
            why_incomplete=self._why_incomplete(),
            holds=sorted(part.value for part in self.holds),
        )
        self.writer.add(origin)


def _changes(before: Sequence[Line] | str, after: Sequence[Line] | str) -> int:
    """Count the lines that are new or gone, or if there are none, those that have moved."""
    if before == after:
        return 0
    old, new = (
        side.split("\n") if isinstance(side, str) else [line.key or line.text for line in side]
        for side in (before, after)
    )
    had, has = Counter(old), Counter(new)
    moved = (first != second for first, second in zip(old, new, strict=False))
    return max((had - has).total(), (has - had).total()) or sum(moved)


class CompileUnit:
    """One compile, or whatever stands for one: a run, or a file of slices."""

    def __init__(self, dump: Dump, name: str, label: str) -> None:
        self.dump, self.name, self.label, self.id = dump, name, label, len(dump.units)
        self.span: Span | None = None
        self.identity: object = self.id
        """Compiles of one function share it."""
        self.stages: list[Stage] = []
        self.kernels: list[events.Kernel] = []
        self.timeline: ImportedTimeline | None = None
        self.operations = 0
        self.seconds: dict[str, float] = {}
        self.guards: list[events.Guard] = []
        self.stops: list[events.Break] = []
        self.misses: list[events.Miss] | None = None
        self.failure: tuple[str, str, Span] | None = None
        """Its reason, message and place."""
        self.notes: list[str] = []
        self._locations: dict[Span, int] = {}
        self._nodes = 0
        dump.units.append(self)

    def location(self, span: Span) -> int:
        """Return the number of a source span in this compile. 0 stands for no known line."""
        if not span.line:
            return 0
        return self._locations.setdefault(span, len(self._locations) + 1)

    def locations(self, path: str, line: int, quote: str = "") -> tuple[int, ...]:
        """Return what ``Line.steps`` needs to lead to a source line. It is empty for no line."""
        if not path or line <= 0:
            return ()
        return (self.location(self.dump.span(path, line, quote)),)

    def new_node(self) -> int:
        self._nodes += 1
        return self._nodes - 1

    def _unused(self, name: str) -> str:
        """Return the name, with a number after it if a stage already has it."""
        taken = {each.name for each in self.stages} | {"guards", "schedule", "measured"}
        numbered = (f"{name}.{number}" for number in range(2, len(taken) + 2))
        return next(x for x in numbered if x not in taken) if name in taken else name

    def add_stage(
        self,
        name: str,
        lines: Sequence[Line] | str,
        about: str = "",
        role: str = "",
        after: tuple[str, Sequence[Line] | str] | None = None,
        data: object = None,
        notation: str = "",
    ) -> str:
        """Add a stage and return its name, which is numbered if it was taken.

        ``role`` names the stage of pijit's that it stands for, and ``after`` the stage that a pass
        started from, with its lines. Text with a ``notation`` is parsed when it is first shown.
        """
        writer = self.dump.writer
        if not isinstance(lines, str) and any(line.op for line in lines):
            self.dump.holds.add(Part.GRAPHS)
        blobs = writer.blob(lines), "" if data is None else writer.blob(data)
        previous, changes = (after[0], _changes(after[1], lines)) if after else ("", None)
        stage = Stage(self._unused(name), *blobs, None, about, role, previous, changes, notation)
        self.stages.append(stage)
        self.dump.holds.add(Part.STAGES)
        return stage.name

    def cast(self, name: str, role: str) -> None:
        """Let a stage stand for one of pijit's."""
        self.stages = [
            replace(each, role=f"{each.role} {role}".strip()) if each.name == name else each
            for each in self.stages
        ]

    def _write_graph(self) -> int | None:
        if not (self.stages or self.timeline or self.seconds):
            return None
        writer = self.dump.writer
        graph = events.Graph(
            writer.new_id(events.Graph), self.id, self.name, self.operations, 0, self.seconds,
            self.stages, "", [], self.kernels, 0, False, 0, clock="it has no times",
        )  # fmt: skip
        if self.timeline:
            graph = self.timeline.write(writer, graph)
            self.dump.holds.add(Part.TASKS)
        return writer.add(graph)

    def write(self, calls: Counter[int]) -> None:
        """Write this compile's records. ``calls`` counts each function's compiles so far."""
        writer, span = self.dump.writer, self.span or self.dump.nowhere
        function = self.dump.function(self.name, span, self.identity)
        calls[function.id] += 1
        call, failed, outcome = calls[function.id], None, "compile"
        for stop in self.stops:
            self.location(stop.stack[-1][1])
        if self.misses is not None:
            failed, outcome = [x for miss in self.misses for x in miss.failed], "recompile"
            for guard in failed:
                self.location(guard.span)
        record = events.Compile(
            id=self.id,
            function=function.id,
            call=call,
            code=function.code,
            resume_offset=None,
            failed=failed,
            steps=0,
            steps_cut=False,
            seconds=0.0,
            guards=self.guards,
            effects=[],
            stop=next(iter(self.stops), None),
            graph=self._write_graph(),
            generated="",
            breaking_code=[],
            misses=self.misses or [],
            label=self.label,
            notes=self.notes,
            other_stops=self.stops[1:],
            locations=[span, *self._locations],
        )
        writer.add(record)
        if self.failure:
            number, outcome = writer.new_id(events.Fallback), "failed"
            writer.add(events.Fallback(number, function.id, call, *self.failure))
        writer.extend(NO_OWNER, [events.Call(function.id, call, outcome, (self.id,))])
