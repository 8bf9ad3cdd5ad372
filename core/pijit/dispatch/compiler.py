"""Handles a cache miss: captures the frame and compiles its graph, or decides not to."""

import builtins
import contextvars
import gc
import threading
import time
import types
import warnings
from collections.abc import Callable, Collection
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar

from msgspec.structs import replace

from pijit.backends.protocol import Backend, CompiledGraph, Executable
from pijit.backends.transaction import CompilerError
from pijit.capture.frame import ENTRY, Capture
from pijit.capture.guards.heap import DynamismProfile
from pijit.capture.model import traps
from pijit.capture.model.breaks import GraphBreak
from pijit.capture.model.sources import ORIGINAL_BUILTINS, SAME_DATA, SAME_SCALAR, GuardFailure
from pijit.capture.tracer import TooManySteps
from pijit.dispatch import budget, debugging, hot_shapes, observer, stack
from pijit.dispatch.break_text import format_break
from pijit.dispatch.budget import Budget, Declined, Unlimited
from pijit.dispatch.cache import CacheEntry, CodeCache, FrameState, ResumePoint
from pijit.dispatch.coverage import TracedLines, is_measuring_coverage
from pijit.dispatch.exits import Handover, WatchedEntry
from pijit.dispatch.floats.runner import FloatRunner
from pijit.dispatch.nesting import Nesting
from pijit.dispatch.options import Options, Stats
from pijit.dispatch.visit_counts import VisitCounts
from pijit.errors import CheckFailed, DeviceError, GraphBreakError, PijitWarning
from pijit.ir.graph import Graph
from pijit.ir.listening import Listener
from pijit.trace import hints
from pijit.utils import locks
from pijit.utils.collector import rare_collections
from pijit.utils.environment import is_set
from pijit.utils.interrupts import raise_if_interrupt

T = TypeVar("T")

MAX_RECOMPILES = 8
"""The limit for each resume point."""
MAX_KINDS = 32
"""The limit for each resume point, with the recompiles that do not count as such."""
_KIND_SOURCES = ("type({})", "{}.flags.c_contiguous", "{}.strides")
MAX_COMPILES = 1024
"""The limit for a function with all its resume points."""
MAX_DEAD_ENTRIES = 64
"""A resume point that has lost this many entries gets new classes too often to gain by compiles."""
_FREE_TO_REBIND = {
    "print",
    "input",
    "open",
    "breakpoint",
    "__import__",
    "exit",
    "quit",
    "help",
    "_",
}


def _rebound_builtins() -> dict[str, Any]:
    """Return the builtins that the program has replaced, and that the compiler itself relies on."""
    current = builtins.__dict__
    changed = {name for name, value in ORIGINAL_BUILTINS.items() if current.get(name) is not value}
    return {name: current[name] for name in changed - _FREE_TO_REBIND if name in current}


def assembled(assemble: Callable[..., T], *args: Any) -> T:
    """Call a method of ``FrameCode`` that assembles code for plain Python to run.

    The call cannot go on without that, so the true builtins are put back meanwhile.
    """
    with locks.COMPILER:
        rebound = _rebound_builtins()
        builtins.__dict__.update({name: ORIGINAL_BUILTINS[name] for name in rebound})
        try:
            return stack.with_recursion_headroom(assemble, *args)
        finally:
            builtins.__dict__.update(rebound)


def _is_new_kind(failures: list[GuardFailure] | None) -> bool:
    """Return whether a recompile is for another class or another order of memory.

    A program has few of those, unlike values, and each is as good a case as the first.
    """
    return any(guard.source.template in _KIND_SOURCES for guard, _ in failures or ())


def _has_too_many(point: ResumePoint, failures: list[GuardFailure]) -> bool:
    needed = [entry for entry in point.entries if not entry.hot_shapes]
    if _is_new_kind(failures):
        return len(needed) >= MAX_KINDS
    return sum(not _is_new_kind(entry.failures) for entry in needed) > MAX_RECOMPILES


def _with_entry(entries: tuple[CacheEntry, ...], new: CacheEntry) -> list[CacheEntry]:
    """Put a new entry first, unless it would take the calls of faster ones for fixed shapes."""

    def keeps_its_calls(entry: CacheEntry) -> bool:
        graph = entry.graph.captured if entry.graph else None
        return not hot_shapes.has_symbolic_inputs(graph) and hot_shapes.is_heavy(graph)

    is_general = hot_shapes.has_symbolic_inputs(new.capture.prelude.graph)
    first = [x for x in entries if is_general and (x.hot_shapes or keeps_its_calls(x))]
    return [*first, new, *(x for x in entries if x not in first)]


def _fitting(frame: FrameState) -> list[CacheEntry]:
    return [entry for entry in frame.point.entries if not frame.failures(entry)]


def _ends_alike(first: Capture, second: Capture) -> bool:
    """Return whether two captures of a frame cover the same stretch of it."""
    return (first.stop_index, first.gave_up) == (second.stop_index, second.gave_up)


def _recompile_limit_message(failure: GuardFailure, count: int) -> str:
    guard, actual = failure
    message = (
        f"it was recompiled {count} times, so other inputs run as plain Python. "
        f"The guard that failed last: {guard}, but it was {actual}"
    )
    label = guard.source.label
    for hint in hints.for_guard(label, guard.expected.label, actual, fixed=[label]):
        message += f". Hint: {hint}"
    return message


class Compiler:
    """Makes the cache entries of one jitted function, and of the callees that break inside it."""

    def __init__(self, name: str, root: types.CodeType, options: Options, nesting: Nesting) -> None:
        self.name, self.root, self.options, self.nesting = name, root, options, nesting
        self.backend: Backend = options.make_backend()
        self.stats = Stats()
        self.breaks: dict[Any, GraphBreak] = {}
        self.entries: list[CacheEntry] = []
        self.copies = 0
        """How many unpickled copies of the function have come to share this compiler."""
        self.budget = Budget() if options.is_for_speed else Unlimited()
        self.is_quiet = False
        """Whether it gives up without a warning, as for code that never asked to be compiled."""
        self.is_explored = False
        """Whether its graphs are captured only to be looked at, and never run."""
        self.why_closed = ""
        self._has_paused = False
        """Whether what it compiles next would have run in a graph, but for a pause."""
        self._warned: set[str] = set()
        self._covered = TracedLines()

    def may_run(self, point: ResumePoint, armed: traps.Traps) -> bool:
        """Return whether a live debugger lets compiled code run here, and sort the entries."""
        if armed.keeps_plain(point.code.decoded) or armed.misses_a_line(point.code.decoded):
            self._has_paused |= point.index != ENTRY or point.code.has_loops
            return False
        point.suit(armed)
        return True

    def compile(self, frame: FrameState, hot: str = "") -> CacheEntry | None:
        """Return an entry that fits the frame, or None if it must run as plain Python.

        With ``hot`` shapes it is an entry for just those, and None means that there is to be none.
        """
        with locks.COMPILER, rare_collections():
            try:
                # In a context of its own, an interrupt cannot leave an np.errstate in force.
                return contextvars.copy_context().run(self._compile, frame, hot)
            except (GraphBreakError, DeviceError, PijitWarning) as error:
                error.__context__ = None  # The cause is not in the compiler's frames.
                raise CompilerError(error.with_traceback(None)) from None
            except Exception as error:
                raise_if_interrupt(error)
                if is_set("PIJIT_STRICT"):
                    raise CompilerError(error) from None
                message = f"internal error, so it runs as plain Python: {type(error).__name__}"
                self._close(frame.point, "internal-error", message, detail=f": {error}")
                return None

    def _compile(self, frame: FrameState, hot: str) -> CacheEntry | None:
        point = frame.point
        if point.is_closed or _rebound_builtins():
            return None
        if hot:
            count = sum(bool(entry.hot_shapes) for entry in point.entries)
            has_room = count < hot_shapes.MOST_HOT_SHAPES and len(self.entries) < MAX_COMPILES // 2
            return self._add_entry(frame, None, hot) if has_room else None
        if len(self.entries) >= MAX_COMPILES:
            message = (
                f"it was compiled {MAX_COMPILES} times in all, so the rest runs as plain Python"
            )
            self._close(point, "recompile-limit", message)
            return None
        self._has_paused &= point.index != ENTRY
        self._has_paused |= bool(point.set_aside)
        if not self._has_paused and not self.budget.allows(point, self.stats.calls):
            self.note_not_worth_it(point, budget.OVERSPENT)
            return None
        self._drop_dead_entries(point)
        if point.dead_count >= MAX_DEAD_ENTRIES:
            message = (
                f"it was compiled for {MAX_DEAD_ENTRIES} classes that no longer exist, so other "
                "inputs run as plain Python. Hint: define each class once, outside any function"
            )
            if self.options.fullgraph:
                raise GraphBreakError(f"{self.name}: {message}")
            self._close(point, "recompile-limit", message)
            return None
        closest: list[GuardFailure] | None = None
        for entry in point.entries:
            failures = frame.failures(entry)
            if not failures:  # Another thread has just compiled it.
                return entry
            if closest is None or len(failures) < len(closest):
                closest = failures
        if closest and _has_too_many(point, closest) and not self._evict(point):
            message = _recompile_limit_message(closest[0], len(point.entries) - 1)
            if self.options.fullgraph:
                raise GraphBreakError(f"{self.name}: {message}")
            self._close(point, "recompile-limit", message)
            return None
        if closest and self.options.dynamic is not False:
            changed = (f.guard for f in closest if f.guard.check in (SAME_SCALAR, SAME_DATA))
            point.changing |= {guard.source.label for guard in changed}
        return self._add_entry(frame, closest)

    def _drop_dead_entries(self, point: ResumePoint) -> None:
        """Drop each entry whose guards name an object that has died."""
        with locks.COMPILER:
            if dead := [x for x in point.entries if x.capture.prelude.weak.have_died()]:
                point.set_entries(x for x in point.entries if x not in dead)
                point.dead_count += len(dead)
                self.entries = [x for x in self.entries if x not in dead]

    def drop(self, cache: CodeCache, dropped: Collection[CacheEntry]) -> None:
        """Drop some entries, so that they are compiled again when they are next needed."""
        with locks.COMPILER:
            for point in cache.points():
                point.set_entries(x for x in point.entries if x not in dropped)
            self.entries = [x for x in self.entries if x not in dropped]

    def _evict(self, point: ResumePoint) -> bool:
        """Drop the oldest entry if it belongs to an earlier copy. Return whether it was."""
        oldest = min((x for x in point.entries if not x.hot_shapes), key=attrgetter("serial"))
        if oldest.copy == self.copies:
            return False
        point.set_entries(x for x in point.entries if x is not oldest)
        self.entries.remove(oldest)
        return True

    def runner(
        self, frame: FrameState, dynamism: DynamismProfile, graph: CompiledGraph, listener: Listener
    ) -> Executable:
        """Return what a new entry calls to run its graph. ``verify`` puts its checks here."""
        return graph.transaction

    def _add_entry(
        self, frame: FrameState, failures: list[GuardFailure] | None, hot: str = ""
    ) -> CacheEntry | None:
        point, watching = frame.point, observer.current
        is_resumed = point.index != ENTRY
        # What follows an exit was part of one graph, and an error now would lose the loop's work.
        is_fullgraph = self.options.fullgraph and not (is_resumed and self.stats.exits)
        dynamism = DynamismProfile(
            point.changing | point.code.varying if is_resumed else point.changing,
            bool(self.options.dynamic),
            {} if hot else point.layouts,
            must_be_whole=is_fullgraph,
            has_rare_arms=not is_fullgraph,
            is_copy=self.copies > 0,
            most_steps=None if self._has_paused else self.budget.most_steps,
        )
        start, armed = time.perf_counter(), traps.armed
        try:
            captured = frame.capture(dynamism, watching.new_step_log if watching else None)
        except TooManySteps:
            self.budget.note_long_capture()
            self.note_not_worth_it(point, budget.LONG_CAPTURE)
            return None
        seconds = time.perf_counter() - start
        stop, prelude = captured.stop, captured.prelude
        if hot and not any(_ends_alike(captured, x.capture) for x in _fitting(frame)):
            return None
        is_refused = is_fullgraph and stop is not None and stop.is_counted
        on_death = partial(self._drop_dead_entries, point)
        try:
            gain = (
                max(budget.gain_of(captured), 0)
                if self._has_paused
                else self.budget.admit(captured)
            )
            self._has_paused &= stop is None
        except Declined as why:
            self._note_declined(frame, captured, dynamism, seconds, str(why))
            return None
        if gain < -budget.TOLERATED_LOSS and not captured.gave_up:
            captured = replace(captured, gave_up=True)
            graph, run = None, prelude.link_guards(None)
            self.note_not_worth_it(point, budget.HOST_OPS_IN_A_LOOP)
        elif prelude.graph is None or is_refused:
            graph, run = None, prelude.link(None, self.nesting, on_death=on_death)
            if captured.visits and not captured.gave_up:
                run = VisitCounts(captured.visits, None).counting_prelude(run)
        else:
            counts = VisitCounts(captured.visits, prelude.graph) if captured.visits else None
            floats = FloatRunner(prelude.graph, captured.numpy_calls, self, counts)
            backend = self.budget.backend_for(self.backend, prelude.graph)
            graph = floats.compile(backend, is_recorded=watching is not None)
            runner = floats.runner(self.runner(frame, dynamism, graph, floats.listener))
            runner = counts.counting(runner) if counts else runner
            if self._watches_shapes(prelude.graph) and not hot:
                runner = hot_shapes.watching_shapes(
                    prelude.graph, runner, budget.compile_cost(captured)
                )
            run = prelude.link(runner, self.nesting, graph.make_shortcut, on_death)
        kept = replace(captured, observer=None, effects=[], examples=(), visits=None)
        if graph is not None and prelude.is_watched:
            run = WatchedEntry(run, kept, graph.make_shortcut).run
        returns = stop is None and not captured.gave_up
        entry = CacheEntry(run, kept, graph, failures, dynamism, seconds, returns, self.copies)
        entry.gain, entry.is_quick, entry.hot_shapes = gain, returns and gain >= 0, hot
        if armed is not None:
            entry.traps = armed.on(captured.lines)
        if is_measuring_coverage():
            frame.capture(dynamism, self._covered.begin_attempt)
            self._covered.report()
        if watching:
            watching.compiled(self, frame, entry, captured)
        if stop is not None and is_fullgraph == self.options.fullgraph:
            self.note_break(stop)
        self.stats.compiles += 1
        if failures is not None:
            self.stats.recompiles += 1
        if graph is not None:
            self.stats.graphs += 1
            self.stats.host_ops += graph.host_ops
        if self.options.dynamic is not False and not hot:
            point.layouts = {**point.layouts, **captured.layouts}
        self.entries.append(entry)
        self.budget.note_entry(entry)
        point.set_entries(_with_entry(point.entries, entry))
        return entry

    def _watches_shapes(self, graph: Graph) -> bool:
        is_wanted = self.options.backend == "native" and self.options.dynamic is None
        return is_wanted and hot_shapes.has_symbolic_inputs(graph)

    def _note_declined(
        self,
        frame: FrameState,
        captured: Capture,
        profile: DynamismProfile,
        seconds: float,
        why: str,
    ) -> None:
        """Report a capture that is not compiled, so that its break can still be looked at."""
        self.stats.compiles += 1
        if watching := observer.current:
            run = captured.prelude.link_guards(None)
            entry = CacheEntry(run, captured, None, None, profile, seconds, returns=False)
            watching.compiled(self, frame, entry, captured)
            self.note_not_worth_it(frame.point, why)
        if captured.stop is not None:
            self.note_break(captured.stop)

    def hides_a_breakpoint(self, frame: FrameState) -> bool:
        """Return whether the frame must run as plain Python for a debugger to stop in it."""
        entry = self.compile(frame)
        if entry is None:
            return False
        with locks.COMPILER:
            if entry.codes is None:
                lines = TracedLines()
                frame.capture(entry.dynamism, lines.begin_attempt)
                entry.codes = lines.codes()
        site = debugging.breakpoint_in(entry.codes)
        if site is not None and (watching := observer.current):
            watching.fell_back(self, debugging.REASON, debugging.AT_BREAKPOINT, site)
        return site is not None

    def reject(self, entry: CacheEntry, frame: FrameState) -> None:
        """Raise, in strict mode, if only a bug can have made a new entry fail its own guards."""
        is_alone = all(t.daemon or t is threading.current_thread() for t in threading.enumerate())
        if is_set("PIJIT_STRICT") and is_alone and not gc.callbacks:
            failed = [str(each.guard) for each in frame.failures(entry)]
            message = f"a new entry of {self.name} fails its own guards: {failed}"
            raise CompilerError(AssertionError(message))

    def note_failure(self, entry: CacheEntry, failure: CheckFailed) -> None:
        if failure.that == traps.NO_STOP:
            self._has_paused = True
        elif watching := observer.current:
            watching.check_failed(self, entry, failure)

    def note_handover(self, entry: CacheEntry, handover: Handover) -> None:
        self._has_paused = handover.watch.is_pausing
        if handover.failure is not None:
            self.note_failure(entry, handover.failure)
        elif handover.plain_trips and handover.point and (watching := observer.current):
            message = "the loop exits here so often that plain Python runs it faster"
            watching.fell_back(self, "frequent-exit", message, handover.point.site)
        if handover.point is not None:
            self.stats.exits += 1
            if watching := observer.current:
                watching.exited(entry, handover.point, *handover.cause)

    def note_not_worth_it(self, point: ResumePoint, message: str) -> None:
        if watching := observer.current:
            watching.fell_back(self, budget.REASON, message, point.site)

    def note_break(self, stop: GraphBreak) -> None:
        """Count a break, or raise ``GraphBreakError`` if the function must be one graph."""
        if stop.is_counted:
            self.breaks.setdefault(stop.key, stop)
            self.stats.breaks = len(self.breaks)
            if self.options.fullgraph:
                raise GraphBreakError(f"{self.name} is not one graph:\n{format_break(stop)}")

    def _close(self, point: ResumePoint, reason: str, message: str, detail: str = "") -> None:
        """Stop compiling here, and warn. ``detail`` may quote the run, so is not recorded."""
        point.is_closed, self.why_closed = True, message
        code = point.code.decoded.code
        if watching := observer.current:
            watching.fell_back(self, reason, message, point.site)
        if reason not in self._warned and not self.is_quiet:
            self._warned.add(reason)
            line = code.co_firstlineno if point.index == ENTRY else point.site.position.line
            text = f"pijit: {code.co_qualname}: {message}{detail}"
            warnings.warn_explicit(text, PijitWarning, code.co_filename, line)
