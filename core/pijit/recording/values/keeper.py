"""Decides when a recording takes a checkpoint, and holds its events until they are written.

Plain code asks at the start of each trip and each call, and at the first visits of other lines. A
compiled loop asks at its safepoints. Checkpoints go by the clock, since they change no result.
"""

import ast
import contextlib
import itertools
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from threading import get_ident
from time import perf_counter
from types import CodeType, FrameType, FunctionType, TracebackType
from typing import Any, Protocol

import numpy.random  # noqa: F401 (the first checkpoint must have its global state)

from pijit.auto import visits
from pijit.auto.visits import Line
from pijit.capture.model.exits import ExitPoint
from pijit.checkpoints import pure
from pijit.checkpoints.heap import Dropped, TooLarge
from pijit.checkpoints.sources import first_statement
from pijit.dispatch import pauses, stack
from pijit.ir.exits import NEVER
from pijit.recording.locations import Locations
from pijit.recording.values.callbacks import (
    Callback,
    CallbackEncoder,
    Reach,
    caller_of,
    variables_in,
)
from pijit.recording.values.marks import Marks
from pijit.recording.values.modules import UsersModule, UsersModules
from pijit.recording.values.outside import LATER_LOOKS, Listener, OpenCall
from pijit.recording.values.pace import Pace
from pijit.recording.values.shelf import Shelf
from pijit.recording.values.stacks import is_starting, outwards, users_frames
from pijit.recording.values.states import Plan, RealEncoder
from pijit.trace import checkpoints as rows
from pijit.trace import format
from pijit.trace.checkpoints import Checkpoint, Command, Event, Run, Visit
from pijit.trace.writer import TraceWriter
from pijit.utils.classes import mro
from pijit.utils.interrupts import DeferredInterrupt

_WARNINGS: Any = warnings
_FIRST_VISITS = 3
_SHARE_OF_THE_BUDGET, _SHARE_OF_ONE_STATE = 0.93, 0.8
"""The rest of the budget is for SQLite's own pages."""
_CHUNKS_IN_THE_BUDGET = 16


class Store(Protocol):
    """The recorder, as its keeper sees it."""

    writer: TraceWriter
    places: Locations
    budget: int

    @property
    def value_bytes(self) -> int: ...
    @property
    def is_open(self) -> bool: ...
    def guarded(self) -> contextlib.AbstractContextManager[None]: ...


class Keeper:
    """Records the values of the thread that makes it, from the next module that is loaded."""

    def __init__(self, store: Store, command: Callable[[int], Command]) -> None:
        self._store, self._command = store, command
        self.modules, self.pace = UsersModules(), Pace()
        self.marks = Marks(self.modules)
        self.mark = self.marks.add
        self.thread: int | None = get_ident()
        """It is None while the keeper itself is at work, and once it has stopped."""
        self.open_call: OpenCall | None = None
        self._own_thread: int | None = self.thread
        self._process = os.getpid()
        self._shelf = Shelf(self._room, self.marks.precedes_nan)
        self._events: list[Event] = []
        self._after: Visit | None = None
        self._event_bytes = self._largest_refused = 0
        self._numbers = itertools.count()
        self._owners: dict[Line, tuple[UsersModule, int]] = {}
        self._firsts: dict[Line, ast.stmt] = {}
        self._sleepers: list[Listener] = []
        self._follows_gap = self._follows_import = False
        self._imports: set[Line] = set()
        self._show_warning, _WARNINGS._showwarnmsg = _WARNINGS._showwarnmsg, self._warned
        visits.on_probed, pauses.current = self._add_module, self

    def _room(self) -> int:
        return int(_SHARE_OF_THE_BUDGET * self._store.budget) - self._store.value_bytes

    def _work(self, do: Callable[..., Any], *args: Any) -> None:
        """Do some of the keeper's own work, during which it hears nothing of the program."""
        if get_ident() != self.thread or not self._store.is_open:
            return
        self.thread = None
        try:
            stack.with_recursion_headroom(self._guarded, do, *args)
        finally:
            self.thread = self._own_thread

    def _guarded(self, do: Callable[..., Any], *args: Any) -> None:
        with self._store.guarded():
            do(*args)

    def stop(self) -> None:
        self.thread = self._own_thread = pauses.current = visits.on_probed = None
        if _WARNINGS._showwarnmsg == self._warned:
            _WARNINGS._showwarnmsg = self._show_warning

    # Modules

    def _add_module(self, path: str, text: bytes) -> None:
        if path not in self.modules.by_path and os.getpid() == self._process:
            thread, self.thread = self.thread, get_ident()  # Any thread may import.
            self._work(self._watch_module, path, text)
            self.thread = thread

    def _watch_module(self, path: str, text: bytes) -> None:
        module = UsersModule(path, self._store.places.lines(path, None, 1, 1).file, text)
        self.modules.add(module)
        for probe in module.counted.probes.values():
            if probe.key in module.source.probed:  # The decorator that -f adds is in no source.
                Listener(self, module, probe)
        for (number, scope), statement in module.source.starts.items():
            if (line := module.lines.get(number)) is None:
                continue
            self._owners[line], parent = (module, number), module.source.parents[statement]
            is_first = first_statement(getattr(parent, "body", [])) is statement
            if is_first and parent is scope.node and scope.parent and not scope.is_class:
                self._firsts[line] = statement
                line.watch(self._at_entry)
            elif is_first and isinstance(parent, ast.ExceptHandler):
                line.watch(self._at_handler)
            elif is_first and isinstance(parent, ast.For | ast.While):
                line.watch(self._at_trip)
            else:
                line.watch(self._at_first_visits)
            if isinstance(statement, ast.Import | ast.ImportFrom):
                self._imports.add(line)
                line.watch(self._at_import)

    # Hooks of lines

    def _at_trip(self, line: Line, frame: FrameType) -> None:
        if perf_counter() >= self.pace.due:
            self._work(self._checkpoint, frame, line)

    def _at_entry(self, line: Line, frame: FrameType) -> None:
        if get_ident() != self._own_thread:
            module, number = self._owners[line]
            module.share(number, frame.f_code.co_name)
            return
        if self.open_call is not None and is_starting(frame, self._firsts[line]):
            self._work(self._note_callback, frame.f_back, frame.f_code, variables_in(frame), 1)
        self._at_trip(line, frame)

    def at_compiled_entry(self, function: FunctionType, arguments: Sequence[Any]) -> None:
        """Hear, during a library's call, that dispatch is about to run a function."""
        code = function.__code__
        variables = dict(zip(code.co_varnames, arguments, strict=False))
        variables |= zip(code.co_freevars, function.__closure__ or (), strict=True)
        self._work(self._note_callback, sys._getframe(), code, variables, 0)

    def _note_callback(
        self, frame: FrameType, code: CodeType, variables: Any, counted: int
    ) -> None:
        """Add an event if the open call makes this one. ``counted`` visits of it have begun."""
        call, caller, modules = self.open_call, caller_of(frame, self.modules), self.modules
        if call is None or caller is None or id(caller) != call.caller:
            return
        time, scope = modules.time() - counted, modules.scope_of(code)
        if time == call.called_back_at or not call.listener.is_on_line(caller.f_lineno):
            return
        call.called_back_at, call.reach = time, call.reach or Reach(modules)
        if scope is None or scope.is_generator or isinstance(scope.node, ast.Lambda):
            call.gap = call.gap or "ran your generator" * bool(scope and scope.is_generator)
            return
        path_to, listener = partial(call.reach.path_to, frame=caller), call.listener
        encoder = CallbackEncoder(modules, self._shelf.keep, self._allowance(), path_to)
        module = modules.by_path[code.co_filename]
        callback = Callback(module.file, scope, variables)
        if not self._events and (first := first_statement(scope.node.body)):
            latest = module.visit(first.lineno)  # The caller's visit is that of all its callbacks.
            self._after = Visit(latest.file, latest.line, max(latest.number - counted, 0))
        self._add_event(
            "call", listener.module.visit(listener.line), listener.key, callback, (), encoder
        )

    def _at_first_visits(self, line: Line, frame: FrameType) -> None:
        if line.visits > _FIRST_VISITS:
            line.unwatch(self._at_first_visits)
        pace = self.pace
        is_wanted = (
            self._follows_gap
            or self._follows_import
            or pace.is_worth_a_look()
            or perf_counter() >= pace.due
        )
        if is_wanted and not (line in self._imports and pace.has_begun):
            self._work(self._checkpoint, frame, line)

    def _at_import(self, line: Line, frame: FrameType) -> None:
        """Have a checkpoint follow the imports, as a replay cannot know what a library's give."""
        line.unwatch(self._at_import)
        self._follows_import = True

    def _after_lost_frame(self, line: Line, frame: FrameType) -> None:
        """Take a checkpoint where a replay from the last one has to stop."""
        for each in self._owners:
            each.unwatch(self._after_lost_frame)
        if self.pace.can_afford_more():
            self._follows_gap = True
            self._work(self._checkpoint, frame, line)

    def _after_gap(self, line: Line, frame: FrameType) -> None:
        line.unwatch(self._after_gap)
        if self._follows_gap:
            self._work(self._checkpoint, frame, line)

    def _at_handler(self, line: Line, frame: FrameType) -> None:
        if (error := sys.exception()) is not None:
            self._work(self._note_exception, error, frame)

    def _note_exception(self, error: BaseException, handling: FrameType | None = None) -> None:
        entry: TracebackType | None = BaseException.__traceback__.__get__(error)  # type: ignore[union-attr]
        call, place = self.open_call, None
        running = set(map(id, outwards(handling.f_back if handling else None)))
        while self.open_call is not None and self.open_call.caller not in running:
            self.open_call = self.open_call.outer
        while entry is not None:
            place = (
                self.modules.place_of(entry.tb_frame.f_code.co_filename, entry.tb_lineno) or place
            )
            entry = entry.tb_next
        if place is None:
            return
        names = [each.__name__ for each in mro(type(error))]
        words = next((each for each in error.args if type(each) is str), "")[:200]
        self.mark(rows.EXCEPTION, *place, f"{names[0]}: {words}" if words else names[0])
        listed = next(
            each
            for each in mro(type(error))
            if each.__module__ == "builtins"
            and pure.name_of(each)
            and not each.__name__.startswith(("Unicode", "ExceptionGroup", "BaseExceptionGroup"))
        )
        raiser = call.listener if call and call is not self.open_call else None
        key = raiser.key if raiser and (raiser.module, raiser.line) == place else None
        self._add_event("raise", place[0].visit(place[1]), key, (listed(words), names), ())

    def _warned(self, message: Any) -> None:
        def note(frame: FrameType) -> None:
            places = (
                self.modules.place_of(x.f_code.co_filename, x.f_lineno) for x in outwards(frame)
            )
            if place := next(filter(None, places), None):
                words = next((x for x in message.message.args if type(x) is str), "")[:200]
                self.mark(rows.WARNING, *place, f"{message.category.__name__}: {words}")

        self._work(note, sys._getframe())
        self._show_warning(message)

    # What listeners and compiled loops call

    def fell_asleep(self, listener: Listener) -> None:
        self._sleepers.append(listener)

    def add_event(
        self, kind: str, listener: Listener, value: Any = None, changes: Any = ()
    ) -> None:
        self._work(
            self._add_event,
            kind,
            listener.module.visit(listener.line),
            listener.key,
            value,
            changes,
        )

    def _add_event(
        self,
        kind: str,
        visit: Visit,
        key: Any,
        value: Any,
        changes: Any,
        encoder: RealEncoder | None = None,
    ) -> None:
        encoder = encoder or self._new_encoder()
        refs = encoder.add(value), [(path, encoder.add(each)) for path, each in changes]
        try:
            self._events.append(Event(kind, visit, key, *refs, encoder.finish()))
        except TooLarge as error:
            self._largest_refused = max(self._largest_refused, error.size)
            why = "it came from outside, and did not fit the budget"
            is_gap = changes or kind == "call"
            kind, value = (
                ("gap", "does more than fits the budget") if is_gap else (kind, Dropped(why))
            )
            self._add_event(kind, visit, key, value, ())
            return
        self._event_bytes += encoder.size
        is_large = self._event_bytes * _CHUNKS_IN_THE_BUDGET > self._room()
        if is_large or len(self._events) >= format.CHUNK_SIZE:
            self._shelve_events()
        if (is_large or kind == "gap") and self.pace.can_afford_more():
            self._follows_gap, self.pace.due = kind == "gap" or self._follows_gap, 0
            for line in self._owners if kind == "gap" else ():
                line.watch(self._after_gap)

    def _shelve_events(self) -> None:
        if self._events:
            self._shelf.add_events(self._events, self._after or self._events[0].visit)
        self._events, self._event_bytes, self._after = [], 0, None

    def after_step(self, listener: Listener, frame: FrameType, value: Any) -> None:
        """Take a checkpoint at a break, as a loop around one may have no other place."""
        is_due = perf_counter() >= self.pace.due
        if is_due and listener.module.source.can_resume(listener.node, has_run_code=False):
            self._work(self._checkpoint, frame, None, listener.node, value)

    @property
    def asks_early(self) -> bool:
        return self.pace.is_racing

    def safepoints_to_wait(self, point: ExitPoint, passed: int) -> int:
        if get_ident() != self.thread or point.raises_at is not None or not point.depth:
            return NEVER
        return self.pace.safepoints_to_wait(passed, is_outermost=point.depth == 1)

    def at_safepoint(self) -> None:
        if perf_counter() >= self.pace.due:
            self._work(self._checkpoint, sys._getframe(1), None)

    # Checkpoints

    def _allowance(self) -> int:
        return int(_SHARE_OF_ONE_STATE * self._room())

    def _new_encoder(self) -> RealEncoder:
        return RealEncoder(self.modules, self._shelf.keep, self._allowance())

    def checkpoint_now(self, frame: FrameType, line: Line, follows_gap: bool = False) -> None:
        """Take a checkpoint in a hook of a line, or after a gap as soon as can be, and write it."""
        self._follows_gap |= follows_gap
        self._work(self._checkpoint, frame, line, None, None, True)
        for each in self._owners if self._follows_gap else ():
            each.watch(self._after_gap)
        self.write_now()

    def write_now(self) -> None:
        """Write the run so far, with the visit that has just been counted."""
        self._work(self._write)

    @contextlib.contextmanager
    def set_aside(self) -> Iterator[None]:
        """Leave a debugger's own running of the user's code out of the record and the counts."""
        visits.settle_all()
        lines = [line for file in visits.files.values() for line in file.lines.values()]
        counts = [line.visits for line in lines]
        before = self.thread, self.open_call
        self.thread = self.open_call = None
        try:
            yield
        finally:
            visits.settle_all()
            for line, count in zip(lines, counts, strict=True):
                line.add(count - line.visits)
            self.thread, self.open_call = before

    def _checkpoint(
        self,
        frame: FrameType,
        line: Line | None,
        after: Any = None,
        result: Any = None,
        is_forced: bool = False,
    ) -> None:
        """Take one at a frame. ``line`` has just counted the visit that it is about to begin."""
        start, number = perf_counter(), self._owners[line][1] if line else None
        frames = users_frames(frame, self.modules.source_of, number)
        is_possible = frames and frames[-1].can_resume(number)
        plan = (
            Plan(frames, self.modules, after, self._open_calls())
            if frames and is_possible
            else None
        )
        is_wanted = is_forced or self._follows_gap or self.pace.is_overdue()
        if plan is None or not (plan.last_lost is None or is_wanted):
            self.pace.try_later(start, was_compiled=line is None and after is None)
            return
        self._keep(plan, result, line, start, is_compiled=not frames[-1].is_whole)  # type: ignore[index]
        if self.pace.is_time_to_write():
            self._write(line)

    def _open_calls(self) -> list[ast.Call]:
        call, found = self.open_call, list[ast.Call]()
        while call is not None:
            found.append(call.listener.node)
            call = call.outer
        return found

    def _visits(self, line: Line | None) -> list[list[int]]:
        if line is not None:
            line.add(-1)
        try:
            return self.modules.visits()
        finally:
            if line is not None:
                line.add(1)

    def _keep(
        self, plan: Plan, result: Any, line: Line | None, start: float, is_compiled: bool
    ) -> None:
        self._shelve_events()
        counts = self._visits(line)
        clock = self.pace.advance(start, sum(map(sum, counts)), is_compiled)
        try:
            state = plan.state(self._new_encoder(), result)
        except TooLarge as error:
            self._largest_refused = max(self._largest_refused, error.size)
        else:
            head = Checkpoint(
                next(self._numbers),
                counts,
                self._shelf.next_chunk,
                self._follows_gap or self._follows_import,
                plan.last_lost is None,
            )
            self._shelf.add_checkpoint(head, state, clock)
        self._follows_gap, self._follows_import = (
            False,
            self._follows_import and bool(plan.last_lost),
        )
        if lost := plan.last_lost:
            for line, (module, number) in self._owners.items():
                if module.file == lost.source.file and (number, lost.scope) in lost.source.starts:
                    line.watch(self._after_lost_frame)
        for listener in self._sleepers:
            listener.wake(LATER_LOOKS)
        self._sleepers.clear()
        self.pace.plan_next(start, self._shelf.least_gap)

    def _write(self, line: Line | None = None) -> None:
        """Bring the trace up to date. An interrupt waits, as it would end the recording."""
        interrupts = DeferredInterrupt()
        interrupts.hold_signals()
        try:
            self._write_rows(line)
        finally:
            interrupts.release_signals()
        if interrupts.interrupt is not None:
            raise interrupts.take_interrupt()

    def _write_rows(self, line: Line | None) -> None:
        start, writer = perf_counter(), self._store.writer
        self._shelve_events()
        self.modules.loaded()
        files = [each.described() for each in self.modules.by_path.values()]
        stored, command = self._shelf.write(writer), self._command(files[0].file) if files else None
        index = Run(
            files, self._visits(line), *stored, self.marks.all(), command, self._largest_refused
        )
        writer.put_row(rows.INDEX, format.NO_OWNER, 1, writer.packed(index))
        writer.commit()
        self.pace.wrote(start)

    def finish(self, error: BaseException | None) -> None:
        """Keep the modules as the program left them, and write all that is still held."""

        def end() -> None:
            if error is not None:
                self._note_exception(error)
            if self.pace.has_begun:
                self._keep(Plan([], self.modules, None), None, None, perf_counter(), False)
                self._write()

        self._work(end)
        self.stop()
