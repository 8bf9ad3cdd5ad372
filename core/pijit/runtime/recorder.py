"""Turns calls and compiles into trace events. It observes, and never stops the program."""

from __future__ import annotations

import contextlib
import os
import platform
import sqlite3
import threading
import time
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from pijit.capture.breaks import GraphBreak, Site
from pijit.capture.decoder import decode
from pijit.capture.describe import class_name
from pijit.capture.frame import ENTRY, Capture
from pijit.capture.sources import IS_NOT, Failure, failed_guards
from pijit.capture.steplog import LoggedStep, StepLog
from pijit.errors import CheckFailed, DeviceError, PijitWarning
from pijit.ir import ops
from pijit.ir.types import Array
from pijit.native.timing import Measurement
from pijit.runtime.arguments import arguments
from pijit.runtime.cache import Entry, Point, Unit
from pijit.runtime.graph_records import GraphRecords
from pijit.runtime.locations import Locations, instruction_start
from pijit.runtime.measured import MEASURED_RUNS, add_measurement
from pijit.runtime.options import is_set
from pijit.runtime.pipeline import CompiledGraph
from pijit.runtime.watching import Fetcher, input_fetcher
from pijit.trace import events, format
from pijit.trace.writer import TraceWriter

if TYPE_CHECKING:
    from pijit.runtime.compiler import Compiler
    from pijit.runtime.handmade import HandmadeFunction

    Callee = Compiler | HandmadeFunction


FLUSH_SECONDS = 0.25
"""For a reader who follows the trace, calls are committed this often, and more after a lull."""
_BURST_SECONDS = 10


class Listener(Protocol):
    """A debugger. The program waits for as long as ``reached`` takes."""

    def wants(self, compile: int) -> bool:
        """Whether to be told of a call that reuses this compile."""

    def reached(self, compile: int, call: int, is_new: bool, values: list[events.Argument]) -> None:
        """A compile is in the trace and about to run. None of its effects has happened."""


class _Call:
    """The entries that one call runs, with None where it falls back to plain Python."""

    def __init__(self, recorder: Recorder, compiler: Compiler) -> None:
        self.recorder, self.compiler = recorder, compiler
        self.trail: list[Entry | None] = []
        self.outcome = "hit"

    def __enter__(self) -> list[Entry | None]:
        with self.recorder.lock:
            self.recorder.call_counts[self.compiler] += 1
            self.number = self.recorder.call_counts[self.compiler]
        self.recorder.active_calls().append(self)
        return self.trail

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.raised = class_name(kind) if kind else ""
        self.recorder.active_calls().pop()
        self.recorder.leave()
        self.recorder.add_call(self)


class Recorder:
    def __init__(
        self, path: str | os.PathLike[str], values: bool = False, listener: Listener | None = None
    ) -> None:
        versions = {"python": platform.python_version(), "numpy": np.__version__}
        self.writer = TraceWriter(path, {"source": "pijit", **versions})
        self.places = Locations(self.writer)
        self.graphs, self.listener = GraphRecords(self.writer, values), listener
        self.lock = threading.RLock()
        self.call_counts: Counter[Callee] = Counter()
        self._functions: dict[Callee, int] = {}
        self._handmade: dict[HandmadeFunction, int] = {}
        self._fallbacks: set[tuple[Compiler, Site]] = set()
        self._check_sites: dict[Entry, dict[int, Site]] = {}
        self._graph_numbers: dict[int | None, int] = {}
        self._fetchers: dict[Entry, Fetcher] = {}
        self._calls: list[events.Call] = []
        self._threads = threading.local()
        self._is_open, self._process = True, os.getpid()
        self._next_flush = float("-inf")

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """A failure ends the recording with one warning. What was committed stays readable."""
        with self.lock:
            try:
                yield
            except Exception as error:
                if not self._is_open:
                    return
                if is_set("PIJIT_STRICT") and not isinstance(
                    error, OSError | DeviceError | sqlite3.Error
                ):
                    raise
                self._is_open = False
                with contextlib.suppress(sqlite3.Error):
                    self.writer.close(complete=False)
                warnings.warn(
                    f"pijit stopped recording {self.writer.path}: {error}",
                    PijitWarning,
                    stacklevel=1,
                )

    def close(self) -> None:
        with self.guarded():
            self._flush()
            self.writer.close(complete=True)
            self._is_open = False

    def _flush(self) -> None:
        calls, self._calls = self._calls, []
        self.writer.extend(format.NO_OWNER, calls)
        self.writer.commit()
        self._next_flush = (
            min(max(self._next_flush, (now := time.monotonic()) - _BURST_SECONDS), now)
            + FLUSH_SECONDS
        )

    @property
    def _is_due(self) -> bool:
        return len(self._calls) >= format.CHUNK_SIZE or time.monotonic() > self._next_flush

    def active_calls(self) -> list[_Call]:
        calls: list[_Call] = vars(self._threads).setdefault("calls", [])
        return calls

    def call(self, compiler: Compiler) -> _Call:
        return _Call(self, compiler)

    def trail(self) -> list[Entry | None]:
        calls = self.active_calls()
        return calls[-1].trail if calls else []

    def arrive(
        self, compiler: Compiler, unit: Unit, point: Point, function: FunctionType, state: list[Any]
    ) -> None:
        """A call has reached its start or a resume point, and is about to look for an entry."""
        self._threads.frame = function, state
        if not (self._is_open and (self.listener or self.graphs.values)):
            return
        for entry in point.entries:
            if (number := self._number(entry)) is None:
                continue
            is_wanted = self.listener is not None and self.listener.wants(number)
            if self.graphs.is_watching(self._graph_numbers.get(number)):
                with self.guarded():
                    self._watch(compiler, entry, function, state)
            if is_wanted and not failed_guards(entry.capture.guards, function, state):
                with self.guarded():
                    self._flush()
                self._tell(compiler, unit, entry, state, is_new=False)
                return

    def _watch(
        self, compiler: Compiler, entry: Entry, function: FunctionType, state: list[Any]
    ) -> None:
        if entry not in self._fetchers:
            self._fetchers[entry] = input_fetcher(entry.capture.prelude)
        if (inputs := self._fetchers[entry](function, state)) is not None:
            graph = self._graph_numbers[self._number(entry)]
            self.graphs.watch(graph, self._call_number(compiler), inputs)

    def leave(self) -> None:
        """A recording must not keep a call's arguments alive."""
        self._threads.frame = None

    def _number(self, entry: Entry) -> int | None:
        return entry.recorded[1] if entry.recorded and entry.recorded[0] is self else None

    def _tell(
        self, compiler: Compiler, unit: Unit, entry: Entry, state: list[Any], is_new: bool
    ) -> None:
        if self.listener and self._is_open and (number := self._number(entry)) is not None:
            values = arguments(unit.program.decoded.slots, state)
            self.listener.reached(number, self._call_number(compiler), is_new, values)

    def has(self, entry: Entry) -> bool:
        return not self._is_open or (entry.recorded is not None and entry.recorded[0] is self)

    def _function(self, compiler: Callee) -> int:
        if compiler not in self._functions:
            assert compiler.root is not None
            number, code = self.writer.new_id(events.Function), self.places.code(compiler.root)
            record = events.Function(number, compiler.name, code, compiler.options.backend)
            self._functions[compiler] = self.writer.add(record)
        return self._functions[compiler]

    def add_call(self, call: _Call) -> None:
        ran = {
            e.recorded[1]: None for e in call.trail if e and e.recorded and e.recorded[0] is self
        }
        is_plain = any(entry is None or entry.capture.gave_up for entry in call.trail)
        outcome = "plain" if is_plain else call.outcome
        if call.compiler not in self._functions:
            with self.guarded():
                self._function(call.compiler)
        with self.lock:
            if self._is_open:
                self._calls.append(
                    events.Call(
                        self._functions[call.compiler],
                        call.number,
                        outcome,
                        tuple(ran),
                        call.raised,
                    )
                )
        if self._is_due or call.outcome != "hit":
            with self.guarded():
                self._flush()

    def _call_number(self, compiler: Callee) -> int:
        own = (call for call in reversed(self.active_calls()) if call.compiler is compiler)
        return next((call.number for call in own), self.call_counts[compiler])

    def add_fallback(self, compiler: Compiler, reason: str, message: str, site: Site) -> None:
        with self.guarded():
            if (compiler, site) not in self._fallbacks:
                self._fallbacks.add((compiler, site))
                number, function = self.writer.new_id(events.Fallback), self._function(compiler)
                call, span = self._call_number(compiler), self.places.site(site)
                self.writer.add(events.Fallback(number, function, call, reason, message, span))
                self._flush()

    def add_failure(self, compiler: Compiler, entry: Entry, failure: CheckFailed) -> None:
        if site := self._check_sites.get(entry, {}).get(failure.node):
            message = f"a check failed, so Python ran the call. It checks that {failure.that}"
            self.add_fallback(compiler, "failed-check", message, site)

    def _note_checks(self, entry: Entry, log: StepLog) -> None:
        """Where each thing that can fail comes from, since the steps are not kept."""
        sites = self._check_sites[entry] = {}
        for node in entry.graph.optimized.walk() if entry.graph and log.steps else ():
            if node.op in ops.FALLIBLE:
                code, offset = log.steps[min(node.origin, len(log.steps) - 1)].frames[-1]
                instr = next(i for i in decode(code).instructions if i.offset == offset)
                sites[node.id] = Site(code.co_filename, code.co_qualname, instr.position)

    def add_compile(
        self,
        compiler: Compiler,
        unit: Unit,
        point: Point,
        entry: Entry,
        captured: Capture,
        was_cached: bool,
    ) -> None:
        if not self._is_open:
            return
        function, state = self._threads.frame
        with self.guarded():
            log, places, decoded = captured.observer, self.places, unit.program.decoded
            assert isinstance(log, StepLog)
            number, failures = (
                self.writer.new_id(events.Compile),
                None if was_cached else entry.failures,
            )
            last_step = max(len(log.steps) - 1, 0)  # A loop's body may have been traced twice.
            record = events.Compile(
                id=number,
                function=self._function(compiler),
                call=self._call_number(compiler),
                code=places.code(decoded.code),
                resume_offset=None
                if point.index == ENTRY
                else decoded.instructions[point.index].offset,
                failed=None if failures is None else [self._failure(each) for each in failures],
                steps=len(log.steps),
                steps_cut=log.is_cut,
                seconds=entry.seconds,
                guards=[
                    events.Guard(str(g), places.site(g.site), min(g.step, last_step))
                    for g in captured.guards.guards
                ],
                effects=[
                    events.Effect(text, places.site(site), step)
                    for text, site, step in captured.effects
                ],
                stop=self._break(captured.stop) if captured.stop else None,
                graph=self.graphs.add(number, entry.graph, compiler.options, captured.examples)
                if entry.graph
                else None,
                generated=captured.prelude.text,
                breaking_code=places.listing(captured.step, set()) if captured.step else [],
                was_cached=was_cached,
                declined=[
                    events.Declined(what, message, places.site(site))
                    for what, message, site in captured.declined
                ],
                misses=[] if failures is None else self._misses(point, function, state),
                generated_code=places.generated(captured.prelude.text) if captured.stop else [],
                arguments=arguments(decoded.slots, state) if self.graphs.values else [],
            )
            self._note_checks(entry, log)
            self._measure(compiler, entry.graph, record.graph)
            self.writer.extend(number, self._steps(log))
            entry.recorded = (self, self.writer.add(record))
            if record.graph is not None and self.graphs.values:
                self._graph_numbers[number] = record.graph
                self._watch(compiler, entry, function, state)
            if captured.gave_up and (stop := captured.stop):
                self.add_fallback(compiler, stop.reason, stop.message, stop.stack[-1])
            if (
                not was_cached
                and self.active_calls()
                and self.active_calls()[-1].outcome != "recompile"
            ):
                self.active_calls()[-1].outcome = "compile" if failures is None else "recompile"
            self._flush()
        self._tell(compiler, unit, entry, state, is_new=not was_cached)

    def _misses(self, point: Point, function: FunctionType, state: list[Any]) -> list[events.Miss]:
        failures = ((e, failed_guards(e.capture.guards, function, state)) for e in point.entries)
        return [events.Miss(self._number(e), [*map(self._failure, f)]) for e, f in failures]

    def add_handmade_call(self, made: HandmadeFunction, inputs: Sequence[Array]) -> None:
        if not self._is_open:
            return
        with self.guarded():
            self.call_counts[made] += 1
            function, call = self._function(made), self.call_counts[made]
            if is_first := made not in self._handmade:
                self._handmade[made] = self._add_handmade(made, inputs)
            if self.graphs.is_watching(graph := self._graph_numbers.get(self._handmade[made])):
                self.graphs.watch(graph or 0, call, inputs)
            outcome = "compile" if is_first else "hit"
            self._calls.append(events.Call(function, call, outcome, (self._handmade[made],)))
            if is_first or self._is_due:
                self._flush()

    def _add_handmade(self, made: HandmadeFunction, inputs: Sequence[Array]) -> int:
        """A compile with no guards, whose steps are the instructions that emitted nodes."""
        number, log = self.writer.new_id(events.Compile), StepLog()
        for frames, nodes in made.steps:
            exact = tuple((code, instruction_start(code, offset)) for code, offset in frames)
            log.steps.append(LoggedStep(exact, (), (), nodes))
        self.writer.extend(number, self._steps(log))
        record = events.Compile(
            id=number,
            function=self._function(made),
            call=self.call_counts[made],
            code=self.places.code(made.root),
            resume_offset=None,
            failed=None,
            steps=len(log.steps),
            steps_cut=False,
            seconds=0.0,
            guards=[],
            effects=[],
            stop=None,
            graph=self.graphs.add(number, made.graph, made.options, inputs),
            generated="",
            breaking_code=[],
        )
        self._measure(made, made.graph, record.graph)
        self._graph_numbers[number] = record.graph or 0
        return self.writer.add(record)

    def _measure(
        self, callee: Callee, graph: CompiledGraph | None, number: int | None, done: int = 0
    ) -> None:
        """Have a native graph time its next run."""
        measure_next = getattr(graph and graph.run, "measure_next", None)
        if not (graph and (cpu := graph.lowering) and measure_next and number is not None):
            return

        def observe(measured: Measurement) -> None:
            if self._is_open and os.getpid() == self._process:
                with self.guarded():
                    call = self._call_number(callee)
                    add_measurement(self.writer, number, call, cpu.fused, measured)
                    self._flush()
                    self._measure(callee, graph, number, done + 1)

        if done < MEASURED_RUNS:
            measure_next(observe)

    def _steps(self, log: StepLog) -> list[events.Step]:
        steps = []
        for frames, stack, slots, nodes in log.steps:
            *callers, (code, offset) = [(self.places.code(code), offset) for code, offset in frames]
            steps.append(events.Step(code, offset, tuple(callers), stack, slots, nodes))
        return steps

    def _failure(self, failure: Failure) -> events.FailedGuard:
        guard = failure.guard
        expected = "not " * (guard.check is IS_NOT) + guard.expected.label
        return events.FailedGuard(
            guard.source.label, expected, failure.actual, self.places.site(guard.site)
        )

    def _break(self, stop: GraphBreak) -> events.Break:
        stack = [(site.function, self.places.site(site)) for site in stop.stack]
        return events.Break(
            stop.reason, stop.message, list(stop.hints), stack, stop.is_counted, stop.callee
        )
