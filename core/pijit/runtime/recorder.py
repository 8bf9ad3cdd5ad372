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
from typing import TYPE_CHECKING, Protocol

import numpy as np

from pijit.capture.breaks import Site
from pijit.capture.describe import class_name
from pijit.capture.frame import Capture
from pijit.capture.steplog import StepLog
from pijit.errors import CheckFailed, DeviceError, PijitWarning
from pijit.ir import ops
from pijit.ir.types import Array
from pijit.native.timing import Measurement
from pijit.runtime.arguments import arguments
from pijit.runtime.cache import Entry, Frame
from pijit.runtime.compile_records import CompileRecords, Head
from pijit.runtime.graph_records import GraphRecords
from pijit.runtime.locations import Locations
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
        self.recorder.add_call(self)


class Recorder:
    def __init__(
        self, path: str | os.PathLike[str], values: bool = False, listener: Listener | None = None
    ) -> None:
        versions = {"python": platform.python_version(), "numpy": np.__version__}
        self.writer = TraceWriter(path, {"source": "pijit", **versions})
        self.places = Locations(self.writer)
        self.graphs, self.listener = GraphRecords(self.writer, values), listener
        self.compiles = CompileRecords(self.writer, self.places, self._number, values)
        self.lock = threading.RLock()
        self.call_counts: Counter[Callee] = Counter()
        self._functions: dict[Callee, int] = {}
        self._handmade: dict[HandmadeFunction, int] = {}
        self._fallbacks: set[tuple[Compiler, Site]] = set()
        self._check_sites: dict[Entry, dict[int, Site | None]] = {}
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
        now = time.monotonic()
        self._next_flush = min(max(self._next_flush, now - _BURST_SECONDS), now) + FLUSH_SECONDS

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

    def arrive(self, compiler: Compiler, frame: Frame) -> None:
        """A call is about to look for an entry."""
        if not (self._is_open and (self.listener or self.graphs.values)):
            return
        for entry in frame.point.entries:
            with self.guarded():
                self._watch(compiler, frame, entry)
            number = self._number(entry)
            is_wanted = self.listener and number is not None and self.listener.wants(number)
            if is_wanted and not frame.failures(entry):
                with self.guarded():
                    self._flush()
                self._tell(compiler, frame, entry, is_new=False)
                return

    def _watch(self, compiler: Compiler, frame: Frame, entry: Entry) -> None:
        """With values, look for a NaN in the graph that this call is about to run."""
        graph = self._graph_numbers.get(self._number(entry))
        if graph is None or not self.graphs.is_watching(graph):
            return
        if entry not in self._fetchers:
            self._fetchers[entry] = input_fetcher(entry.capture.prelude)
        _, _, function, state = frame
        if (inputs := self._fetchers[entry](function, state)) is not None:
            self.graphs.watch(graph, self._call_number(compiler), inputs)

    def _number(self, entry: Entry) -> int | None:
        return entry.recorded[1] if entry.recorded and entry.recorded[0] is self else None

    def _tell(self, compiler: Compiler, frame: Frame, entry: Entry, is_new: bool) -> None:
        if self.listener and self._is_open and (number := self._number(entry)) is not None:
            values = arguments(frame.unit.program.decoded.slots, frame.state)
            self.listener.reached(number, self._call_number(compiler), is_new, values)

    def has(self, entry: Entry) -> bool:
        return not self._is_open or self._number(entry) is not None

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

    def _note_checks(self, entry: Entry, graph: CompiledGraph, log: StepLog) -> None:
        """Where each thing that can fail comes from, since the steps are not kept."""
        fallible = (node for node in graph.optimized.walk() if node.op in ops.FALLIBLE)
        self._check_sites[entry] = {node.id: log.site(node.origin) for node in fallible}

    def _head(self, callee: Callee) -> Head:
        return Head(
            self.writer.new_id(events.Compile), self._function(callee), self._call_number(callee)
        )

    def _add_graph(
        self, callee: Callee, compile: int, graph: CompiledGraph, inputs: Sequence[Array]
    ) -> int:
        self._graph_numbers[compile] = self.graphs.add(compile, graph, callee.options, inputs)
        self._measure(callee, graph, self._graph_numbers[compile])
        return self._graph_numbers[compile]

    def add_compile(
        self, compiler: Compiler, frame: Frame, entry: Entry, captured: Capture, was_cached: bool
    ) -> None:
        if not self._is_open:
            return
        with self.guarded():
            assert isinstance(captured.observer, StepLog)
            head, graph = self._head(compiler), None
            if entry.graph:
                graph = self._add_graph(compiler, head.id, entry.graph, captured.examples)
                self._note_checks(entry, entry.graph, captured.observer)
            self.compiles.add(head, frame, entry, captured, graph, was_cached)
            entry.recorded = (self, head.id)
            self._watch(compiler, frame, entry)
            if captured.gave_up and (stop := captured.stop):
                self.add_fallback(compiler, stop.reason, stop.message, stop.stack[-1])
            for call in () if was_cached else self.active_calls()[-1:]:
                is_again = entry.failures is not None or call.outcome == "recompile"
                call.outcome = "recompile" if is_again else "compile"
            self._flush()
        self._tell(compiler, frame, entry, is_new=not was_cached)

    def add_handmade_call(self, made: HandmadeFunction, inputs: Sequence[Array]) -> None:
        if not self._is_open:
            return
        with self.guarded():
            self.call_counts[made] += 1
            function, call = self._function(made), self.call_counts[made]
            if is_first := made not in self._handmade:
                head = self._head(made)
                graph = self._add_graph(made, head.id, made.graph, inputs)
                self.compiles.add_handmade(head, made.root, made.steps, graph)
                self._handmade[made] = head.id
            if self.graphs.is_watching(graph := self._graph_numbers[self._handmade[made]]):
                self.graphs.watch(graph, call, inputs)
            outcome = "compile" if is_first else "hit"
            self._calls.append(events.Call(function, call, outcome, (self._handmade[made],)))
            if is_first or self._is_due:
                self._flush()

    def _measure(self, callee: Callee, graph: CompiledGraph, number: int, done: int = 0) -> None:
        """Have a native graph time its next run."""
        measure_next = getattr(graph.run, "measure_next", None)
        if measure_next is None or (cpu := graph.lowering) is None:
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
