"""Turns calls and compiles into trace events. It observes, and never stops the program."""

from __future__ import annotations

import contextlib
import functools
import os
import platform
import sqlite3
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Concatenate, ParamSpec, Protocol

import numpy as np

from pijit.auto import visits
from pijit.backends.protocol import CompiledGraph
from pijit.capture.codegen.step_log import StepLog, StepRow
from pijit.capture.frame import Capture
from pijit.capture.model.breaks import Site
from pijit.capture.model.describe import class_name
from pijit.capture.model.exits import ExitPoint
from pijit.dispatch import pauses, stack
from pijit.dispatch.cache import CacheEntry, FrameState
from pijit.dispatch.exits import IN_PYTHON
from pijit.dispatch.observer import FirstError, FunctionInfo
from pijit.emitter.builder import EmitSite
from pijit.errors import CheckFailed, DeviceError, warn_and_go_on
from pijit.ir import ops
from pijit.ir.float_errors import INVALID, OVERFLOW
from pijit.ir.graph import Graph
from pijit.ir.types import Array
from pijit.native.runtime.timing import RunTimes
from pijit.recording.arguments import arguments
from pijit.recording.call_log import ActiveCall, CallLog, FunctionLog
from pijit.recording.compile_records import CompileHead, CompileRecords
from pijit.recording.exit_counts import ExitCounts
from pijit.recording.graph_records import GraphRecords
from pijit.recording.kept_calls import KeptCalls
from pijit.recording.locations import Locations
from pijit.recording.measured import MEASURED_RUNS, add_measurement
from pijit.recording.profiling.profiler import Profiler
from pijit.recording.trips import first_trips
from pijit.trace import events, format
from pijit.trace.writer import TraceWriter
from pijit.utils import locks
from pijit.utils.environment import is_set
from pijit.utils.interrupts import raise_if_interrupt

if TYPE_CHECKING:
    from pijit.recording.values.keeper import Keeper

FLUSH_SECONDS = 0.25
"""Calls are committed this often, and more often after a lull, for a reader who is following."""
EAGER_FLUSH_SECONDS = 0.01
"""The same for a worker process, which may be ended by a signal right after its last call."""
P = ParamSpec("P")


class DebugListener(Protocol):
    """A live debugger. The program waits for as long as ``reached`` takes."""

    @property
    def is_listening(self) -> bool:
        """Whether it may want to hear of any compile or call now."""

    def wants(self, compile: int) -> bool:
        """Return whether to be told of a call that reuses this compile."""

    def reached(self, compile: int, call: int, is_new: bool, values: list[events.Argument]) -> None:
        """Hear that a compile is in the trace and about to run, before any of its effects."""


def _guarded(
    method: Callable[Concatenate[Recorder, P], None],
) -> Callable[Concatenate[Recorder, P], None]:
    """Run a method within ``Recorder.guarded``, and not at all once the recording has ended."""

    def attempt(self: Recorder, /, *args: P.args, **kwargs: P.kwargs) -> None:
        with self.guarded():
            if self._is_open:
                method(self, *args, **kwargs)

    @functools.wraps(method)
    def run(self: Recorder, /, *args: P.args, **kwargs: P.kwargs) -> None:
        if self._is_open:
            stack.with_recursion_headroom(functools.partial(attempt, self, *args, **kwargs))

    return run


class Recorder:
    """The ``Observer`` that writes one trace. ``eager`` has it commit calls more often."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        values: bool = False,
        listener: DebugListener | None = None,
        eager: bool = False,
        budget: int = format.DEFAULT_BUDGET,
    ) -> None:
        self._start, self._own_seconds, self._is_timing_itself = time.perf_counter(), 0.0, False
        versions = {"python": platform.python_version(), "numpy": np.__version__}
        holds = {"values": "yes", "budget": str(budget)} if values else {}
        self.budget = budget
        """The bytes that all values may take. Graphs' inputs and tiles get a quarter at most."""
        self.listener = listener
        interval = EAGER_FLUSH_SECONDS if eager else FLUSH_SECONDS
        self.log = CallLog(interval, self.flush, self._arrive)
        self.keeps_values = values
        self.lock = locks.new_lock()
        """Held for all work in SQLite."""
        self._functions: dict[int, tuple[weakref.ref[FunctionInfo], FunctionLog]] = {}
        """Keyed by id, since a weak dictionary's callback can swallow an interrupt."""
        self.keepers: dict[Graph, KeptCalls] = {}
        self._owners: dict[Graph, FunctionLog] = {}
        """The function of each graph that has a keeper."""
        self.wanted_errors, self._missed = INVALID | OVERFLOW, list[str]()
        self._is_open, self._process = True, os.getpid()
        self.writer = TraceWriter(
            path, {"source": "pijit", **versions, **holds, "errors_missed": ""}
        )
        try:
            self.places = Locations(self.writer)
            self.graphs = GraphRecords(self.writer, values, True, budget // 4)
            self._exits = ExitCounts(self.writer, self.places)
            self.compiles = CompileRecords(self.writer, self.places, self._compile_id, values)
            self.profiler = Profiler(self.writer, self.places, self._save_profile)
        except BaseException:  # The traceback would otherwise keep the file locked.
            self.writer.abandon()
            raise

    @property
    def value_bytes(self) -> int:
        """The bytes of the budget that graphs' inputs and tiles have taken so far."""
        return self.graphs.room.used

    @contextlib.contextmanager
    def _timed_apart(self) -> Iterator[None]:
        """Count the block's time as the recorder's own, and not the program's."""
        if self._is_timing_itself:
            yield
            return
        start, self._is_timing_itself = time.perf_counter(), True
        try:
            yield
        finally:
            self._is_timing_itself = False
            self._own_seconds += time.perf_counter() - start

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """Hold the lock, and end the recording with one warning if the block fails."""
        with self.lock, self._timed_apart():
            try:
                try:
                    yield
                except Exception as error:
                    raise_if_interrupt(error)
                    is_own_fault = not isinstance(error, OSError | DeviceError | sqlite3.Error)
                    if self._is_open and is_own_fault and is_set("PIJIT_STRICT"):
                        raise
                    self._give_up(str(error) or class_name(type(error)))
            except BaseException:
                if self.writer.is_in_mid_record:
                    self._give_up("it was interrupted as it wrote")
                raise

    def _give_up(self, why: str) -> None:
        if self._is_open:
            self._is_open = False
            self.keepers.clear()
            with contextlib.suppress(sqlite3.Error):
                self.writer.close(complete=False)
            warn_and_go_on(f"pijit stopped recording {self.writer.path}: {why}")

    def _save_profile(self) -> None:
        """Commit the profile's news, on the sampler's thread. If the lock is held they can wait."""
        if self.lock.acquire(blocking=False):
            try:
                with self.guarded():
                    if self._is_open and not self.writer.is_in_mid_record:
                        self.profiler.write()
                        self.writer.commit()
            finally:
                self.lock.release()

    def close(self, error: BaseException | None = None) -> None:
        """Finish the trace. If an ``error`` ended the program, the trace is marked incomplete."""
        stack.with_recursion_headroom(self.profiler.stop)
        if self.keeper:
            self.keeper.finish(error)
        self._finish(error)

    @_guarded
    def _finish(self, error: BaseException | None) -> None:
        self.profiler.write()
        self.profiler.write_decisions()
        for file, (lines, calls) in visits.totals().items():
            if (number := self.places.id_of(file)) is not None:
                fields = number, list(lines.items()), list(calls.items())
                self.writer.add(events.Visits(self.writer.new_id(events.Visits), *fields))
        crashed = error is not None and not isinstance(error, SystemExit)
        if crashed:
            self.writer.set_meta("ended_by", class_name(type(error)))
        seconds = time.perf_counter() - self._start - self._own_seconds
        self.writer.set_meta("program_seconds", f"{seconds:.6f}")
        self._commit()
        self.writer.close(complete=not crashed)
        self._is_open = False
        self.keepers.clear()

    def detach(self) -> None:
        """Stop recording without touching the file, as a forked child must."""
        self._is_open = False
        self.profiler.stop()
        if self.keeper:
            self.keeper.stop()

    @property
    def keeper(self) -> Keeper | None:
        """What takes the checkpoints, if the recording is of a whole script with its values."""
        return self.log.keeper

    @keeper.setter
    def keeper(self, keeper: Keeper) -> None:
        self.log.keeper = keeper

    @property
    def is_open(self) -> bool:
        return self._is_open

    def _commit(self) -> None:
        self._exits.write()
        self.writer.extend(format.NO_OWNER, self.log.take())
        self.writer.commit()

    def flush(self) -> None:
        _guarded_commit(self)
        if not self._is_open:
            self.log.take()

    # Calls

    def _log_of(self, function: FunctionInfo) -> FunctionLog:
        """Return what is known of a function, after putting it in the trace if it is new."""
        if id(function) not in self._functions:
            self._add_function(function)
            self._remember(function, format.NO_OWNER)  # In case the recording has ended.
        return self._functions[id(function)][1]

    def _remember(self, function: FunctionInfo, number: int) -> None:
        forget = functools.partial(self._functions.pop, id(function))
        row = weakref.ref(function, forget), FunctionLog(number)
        self._functions.setdefault(id(function), row)

    @_guarded
    def _add_function(self, function: FunctionInfo) -> None:
        if id(function) not in self._functions:
            code, number = self.places.code(function.root), self.writer.new_id(events.Function)
            backend, is_explored = function.options.backend, getattr(function, "is_explored", False)
            self.writer.add(events.Function(number, function.name, code, backend, is_explored))
            self.profiler.claim(function.root)
            self._remember(function, number)
            self.writer.commit()

    def begin_call(self, function: FunctionInfo) -> ActiveCall:
        row = self._functions.get(id(function))
        known = row[1] if row else self._log_of(function)
        call = ActiveCall()
        call.log, call.function, call.function_log, call.outcome = self.log, function, known, "hit"
        call.number = known.latest = next(known.numbers)
        self.log.active.calls.append(call)
        return call

    def current_call(self, function: FunctionInfo) -> ActiveCall:
        if self.log.active.calls:
            return self.log.active.calls[-1]
        unlisted = ActiveCall()  # The recording began in the middle of the call.
        unlisted.log, unlisted.function = self.log, function
        return unlisted

    def _call_number(self, function: FunctionInfo) -> int:
        return self.log.call_number(self._log_of(function))

    def _compile_id(self, entry: CacheEntry) -> int | None:
        """Return an entry's id in the trace, or None if it is not there yet."""
        return self.log.compile_ids.get(entry.serial)

    def _arrive(self, function: FunctionInfo, frame: FrameState) -> None:
        """Look at a call before it runs, and record the entry that it fits if that is new here."""
        if not self._is_open:
            return
        version, entries = frame.point.version, frame.point.entries
        is_watched = self.listener is not None and self.listener.is_listening
        if is_watched:
            self._look_at_call(function, frame)
        unrecorded = [entry for entry in entries if entry.serial not in self.log.compile_ids]
        if not unrecorded and not is_watched:
            self.log.settled.add(version)
        for entry in unrecorded:
            if stack.with_recursion_headroom(entry.fits, frame.function, frame.state):
                stack.with_recursion_headroom(self._add_earlier_compile, function, frame, entry)
                break

    def _look_at_call(self, function: FunctionInfo, frame: FrameState) -> None:
        for entry in frame.point.entries:
            number = self._compile_id(entry)
            is_wanted = self.listener and number is not None and self.listener.wants(number)
            if is_wanted and not frame.failures(entry):
                self.flush()
                self._tell_debugger(function, frame, entry, is_new=False)
                break

    def _add_earlier_compile(
        self, function: FunctionInfo, frame: FrameState, entry: CacheEntry
    ) -> None:
        """Record an entry from before the recording began, by capturing its frame again."""
        with locks.COMPILER, self.guarded():
            if self._is_open and self._compile_id(entry) is None:  # Another thread may be first.
                again = frame.capture(entry.dynamism, self.new_step_log)
                self._add_compile(function, frame, entry, again, was_cached=True)
                self._tell_debugger(function, frame, entry, is_new=False)

    def wait_for_debugger(self, wait: Callable[[], None]) -> None:
        """Leave a pause out of the program's time, and out of its profile."""
        with self._timed_apart():
            wait()

    def _tell_debugger(
        self, function: FunctionInfo, frame: FrameState, entry: CacheEntry, is_new: bool
    ) -> None:
        listener, number = self.listener, self._compile_id(entry)
        if listener and listener.is_listening and self._is_open and number is not None:
            values = arguments(frame.point.code.decoded.slots, frame.state)
            listener.reached(number, self._call_number(function), is_new, values)

    # Findings

    @_guarded
    def add_divergence(
        self, function: FunctionInfo, stage: str, subject: str, site: Site, values: tuple[str, str]
    ) -> None:
        owner, span = self._log_of(function).id, self.places.site(site)
        number = self.writer.new_id(events.Divergence)
        shown = values if self.keeps_values else ("", "")
        self.writer.add(events.Divergence(number, owner, stage, subject, span, *shown))
        self._commit()

    @_guarded
    def fell_back(self, function: FunctionInfo, reason: str, message: str, site: Site) -> None:
        if site not in (known := self._log_of(function)).fallbacks:
            known.fallbacks.add(site)
            call, span = self._call_number(function), self.places.site(site)
            number = self.writer.new_id(events.Fallback)
            self.writer.add(events.Fallback(number, known.id, call, reason, message, span))
            self._commit()

    @_guarded
    def suspected(self, function: FunctionInfo, message: str, site: Site) -> None:
        if (message, site) not in (known := self._log_of(function)).suspicions:
            known.suspicions.add((message, site))
            call, span = self._call_number(function), self.places.site(site)
            number = self.writer.new_id(events.Suspicion)
            self.writer.add(events.Suspicion(number, known.id, call, message, span))
            self._commit()

    def first_error(self, found: FirstError) -> None:
        if found.error & self.wanted_errors:
            self.wanted_errors &= ~found.error
            self._add_first_error(found)

    @_guarded
    def _add_first_error(self, found: FirstError) -> None:
        kind = events.NAN if found.error == INVALID else events.OVERFLOW
        file, line = found.site.file, found.site.position.line
        span, number = (
            self.places.lines(file, None, line, line),
            self.writer.new_id(events.FirstError),
        )
        details = found.visit, found.is_compiled, found.operation, found.library
        self.writer.add(events.FirstError(number, kind, span, *details))
        if self.keeper and found.visit is not None:
            self.keeper.marks.add_first_error(found.error == INVALID, file, line, found.visit)
        self._commit()

    @_guarded
    def graph_ran(
        self,
        graph: Graph,
        inputs: Sequence[Array],
        errors: int,
        ending: Sequence[Array] | CheckFailed,
    ) -> None:
        if keeper := self.keepers.get(graph):
            if keeper.hear(self.log.call_number(self._owners[graph]), inputs, errors, ending):
                self._commit()
            if keeper.is_done:
                del self.keepers[graph], self._owners[graph]

    def errors_missed(self, where: str) -> None:
        if where not in self._missed:
            self._missed.append(where)
            self._save_missed()

    @_guarded
    def _save_missed(self) -> None:
        self.writer.set_meta("errors_missed", "\n".join(self._missed))

    def check_failed(self, function: FunctionInfo, entry: CacheEntry, failure: CheckFailed) -> None:
        sites = self._log_of(function).check_sites.get(entry.serial, {})
        if site := sites.get(failure.node):
            message = f"a check failed, so Python ran the call. It checks that {failure.that}"
            self.fell_back(function, "failed-check", message, site)

    def exited(self, entry: CacheEntry, point: ExitPoint, reason: str, message: str) -> None:
        if self._is_open and (number := self._compile_id(entry)) is not None:
            self._exits.add(number, point, reason, message, 1)
            if self.keeper and reason != pauses.REASON:
                self.keeper.marks.add_exit(point.site.file, point.site.position.line, message)
            if self.log.is_due():
                self.flush()

    # Compiles

    def _begin_compile(
        self,
        function: FunctionInfo,
        graph: CompiledGraph | None,
        captured: Graph | None,
        inputs: Sequence[Array],
        rows: Sequence[StepRow] = (),
    ) -> tuple[CompileHead, int | None]:
        """Record a compile's graph, and return the compile's first fields and the graph's id.

        The long work comes before any id is taken, so that an interrupt in it does no harm.
        """
        owner = self._log_of(function).id
        call = self._call_number(function) or 1  # A promoted region compiles before its first call.
        prepared = None
        if graph:
            firsts = first_trips(graph.captured, rows)
            prepared = self.graphs.study(graph, function.options, inputs, first_trips=firsts)
        head = CompileHead(self.writer.new_id(events.Compile), owner, call)
        if graph is None or captured is None or prepared is None:
            return head, None
        number = self.graphs.add(head.id, prepared)
        if prepared.kept:
            prepared.kept.begin(number, call)
            self._owners[captured], self.keepers[captured] = self._log_of(function), prepared.kept
        self._measure(function, graph, number)
        return head, number

    def new_step_log(self) -> StepLog:
        return StepLog(self.keeps_values)

    def compiled(
        self, function: FunctionInfo, frame: FrameState, entry: CacheEntry, captured: Capture
    ) -> None:
        self._add_compile(function, frame, entry, captured, was_cached=False)
        if self.keeper:
            self.keeper.pace.note_compile()
        self._tell_debugger(function, frame, entry, is_new=True)

    @_guarded
    def _add_compile(
        self,
        function: FunctionInfo,
        frame: FrameState,
        entry: CacheEntry,
        captured: Capture,
        was_cached: bool,
    ) -> None:
        log = captured.observer
        assert isinstance(log, StepLog)
        graphs = entry.graph, entry.capture.prelude.graph
        head, graph = self._begin_compile(function, *graphs, captured.examples, log.rows)
        if entry.graph:
            fallible = (node for node in entry.graph.optimized.walk() if node.op in ops.FALLIBLE)
            sites = {node.id: log.site(node.origin) for node in fallible}
            self._log_of(function).check_sites[entry.serial] = sites
        self.compiles.add(head, frame, entry, captured, graph, was_cached)
        self.log.compile_ids[entry.serial] = head.id
        self.profiler.add_compile(head.id, frame.point, entry, captured)
        for point in entry.capture.prelude.exits.values():
            if point.why:
                self._exits.add(head.id, point, IN_PYTHON, point.why, 0)
        if not was_cached and self.log.active.calls:
            call = self.log.active.calls[-1]
            is_again = entry.failures is not None or call.outcome == "recompile"
            call.outcome = "recompile" if is_again else "compile"
        if captured.gave_up and (stop := captured.stop):
            self.fell_back(function, stop.reason, stop.message, stop.stack[-1])
        self._commit()

    @_guarded
    def handmade_called(
        self,
        function: FunctionInfo,
        graph: CompiledGraph,
        sites: Sequence[EmitSite],
        inputs: Sequence[Array],
    ) -> None:
        known, outcome = self._log_of(function), "hit"
        call = known.latest = next(known.numbers)
        if known.only_compile is None:
            head, number = self._begin_compile(function, graph, graph.captured, inputs)
            assert number is not None
            self.compiles.add_handmade(head, function.root, sites, number)
            known.only_compile, outcome = head.id, "compile"
        self.log.held.append(events.Call(known.id, call, outcome, (known.only_compile,)))
        if self.log.is_due() or self.writer.is_in_mid_record:
            self._commit()

    def _measure(
        self, function: FunctionInfo, graph: CompiledGraph, number: int, done: int = 0
    ) -> None:
        """Have a native graph time its next run, until ``MEASURED_RUNS`` are done."""
        if graph.native is None or graph.lowering is None or done == MEASURED_RUNS:
            return
        cpu = graph.lowering

        @_guarded
        def add(self: Recorder, times: RunTimes) -> None:
            add_measurement(self.writer, number, self._call_number(function), cpu, times)
            self._commit()
            self._measure(function, graph, number, done + 1)

        def add_unless_forked(times: RunTimes) -> None:
            if os.getpid() == self._process:
                add(self, times)

        graph.native.measure_next(add_unless_forked)


_guarded_commit = _guarded(Recorder._commit)
