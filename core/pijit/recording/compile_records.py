"""Puts one compile in a trace: its steps, guards, effects and break, and why it was needed."""

from collections.abc import Callable, Sequence
from functools import cache
from types import CodeType
from typing import Any, NamedTuple

from pijit.capture.codegen.step_log import FrameVisit, StepLog, StepRow
from pijit.capture.frame import ENTRY, Capture
from pijit.capture.model.breaks import GraphBreak
from pijit.capture.model.sources import IS_NOT, GuardFailure, SourceGuard
from pijit.dispatch.cache import CacheEntry, FrameState
from pijit.recording.arguments import arguments
from pijit.recording.locations import Locations, instruction_start
from pijit.trace import events
from pijit.trace.format import CHUNK_SIZE
from pijit.trace.writer import TraceWriter
from pijit.utils.redaction import reveal

_HOT = "Compiled again with fixed sizes, which run faster, since these shapes had much work: {}"


class CompileHead(NamedTuple):
    """The first fields of a ``Compile``."""

    id: int
    function: int
    call: int


def _expected(guard: SourceGuard) -> str:
    return f"not {guard.expected.label}" if guard.check is IS_NOT else guard.expected.label


class CompileRecords:
    """Writes ``Compile`` records. ``number_of`` gives an entry's id, if it is in this trace."""

    def __init__(
        self,
        writer: TraceWriter,
        places: Locations,
        number_of: Callable[[CacheEntry], int | None],
        values: bool,
    ) -> None:
        self.writer, self.places, self._number_of, self._values = writer, places, number_of, values

    def _text(self, text: str) -> str:
        """Return a description as the trace holds it: with values, it shows the run's strings."""
        return reveal(text) if self._values else text

    def add_steps(self, number: int, rows: Sequence[StepRow]) -> None:
        code_of = self.places.code
        for start in range(0, len(rows), CHUNK_SIZE):
            steps, last = [], None
            for visit, offset, stack, slots, nodes in rows[start : start + CHUNK_SIZE]:
                if visit is not last:
                    callers = tuple([(code_of(caller), at) for caller, at in visit.callers])
                    code, last = code_of(visit.code), visit
                if self._values:
                    stack, slots = (*map(reveal, stack),), (*map(reveal, slots),)
                steps.append(events.Step(code, offset, callers, stack, slots, nodes))
            self.writer.extend(number, steps)

    def _failed(self, failures: list[GuardFailure]) -> list[events.FailedGuard]:
        return [
            events.FailedGuard(
                self._text(guard.source.label),
                self._text(_expected(guard)),
                self._text(actual),
                self.places.site(guard.site),
            )
            for guard, actual in failures
        ]

    def _break(self, stop: GraphBreak) -> events.Break:
        stack = [(site.function, self.places.site(site)) for site in stop.stack]
        message, hints = self._text(stop.message), [*map(self._text, stop.hints)]
        return events.Break(stop.reason, message, hints, stack, stop.is_counted, stop.callee)

    def add(
        self,
        head: CompileHead,
        frame: FrameState,
        entry: CacheEntry,
        captured: Capture,
        graph: int | None,
        was_cached: bool,
    ) -> None:
        """Add a compile and its steps. ``was_cached`` says that it predates the recording."""
        log, places, decoded = captured.observer, self.places, frame.point.code.decoded
        assert isinstance(log, StepLog)
        failures, index = None if was_cached else entry.failures, frame.point.index
        missed = () if failures is None else frame.point.entries
        last_step = max(len(log.rows) - 1, 0)  # A loop's body may have been traced twice.
        record = events.Compile(
            *head,
            code=places.code(decoded.code),
            resume_offset=None if index == ENTRY else decoded.instructions[index].offset,
            failed=None if failures is None else self._failed(failures),
            steps=len(log.rows),
            steps_cut=log.is_cut,
            seconds=entry.seconds,
            guards=[
                events.Guard(self._text(str(x)), places.site(x.site), min(x.step, last_step))
                for x in captured.guards.guards
            ],
            effects=[
                events.Effect(self._text(text), places.site(at), n)
                for text, at, n in captured.effects
            ],
            stop=self._break(captured.stop) if captured.stop else None,
            graph=graph,
            generated=self._text(captured.prelude.text),
            breaking_code=places.listing(captured.step, set()) if captured.step else [],
            was_cached=was_cached,
            declined=[
                events.Declined(x.what, self._text(x.message), places.site(x.site))
                for x in captured.declined
            ],
            misses=[
                events.Miss(self._number_of(x), self._failed(frame.failures(x))) for x in missed
            ],
            generated_code=places.generated(captured.prelude.text) if captured.stop else [],
            arguments=arguments(decoded.slots, frame.state) if self._values else [],
            notes=[_HOT.format(self._text(entry.hot_shapes))] if entry.hot_shapes else [],
        )
        self.add_steps(head.id, log.rows)
        self.writer.add(record)

    def add_handmade(
        self, head: CompileHead, root: CodeType, emitted: Sequence[tuple[Any, int]], graph: int
    ) -> None:
        """Add a hand-built graph's compile. Its steps are the instructions that emitted nodes."""
        steps: list[StepRow] = []
        start_of = cache(instruction_start)
        for frames, nodes in emitted:
            *callers, (inner, offset) = [(code, start_of(code, at)) for code, at in frames]
            steps.append((FrameVisit(inner, tuple(callers)), offset, (), (), nodes))
        self.add_steps(head.id, steps)
        code = self.places.code(root)
        self.writer.add(
            events.Compile(
                *head, code, None, None, len(steps), False, 0.0, [], [], None, graph, "", []
            )
        )
