"""Takes a recording's checkpoints, and writes them with its events and marks.

Plain code asks for one through ``hooks``, and a compiled loop at its safepoints. They go by the
clock, since they change no result.
"""

import ast
import contextlib
import itertools
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from threading import get_ident
from time import perf_counter
from types import CodeType, FrameType, FunctionType
from typing import Any, Protocol

import numpy.random  # noqa: F401 (the first checkpoint must have its global state)

from pijit.auto import visits
from pijit.auto.visits import Line
from pijit.capture.model.exits import ExitPoint
from pijit.checkpoints.heap import TooLarge
from pijit.dispatch import pauses, stack
from pijit.ir.exits import NEVER
from pijit.recording.locations import Locations
from pijit.recording.values.hooks import Hooks
from pijit.recording.values.journal import Journal
from pijit.recording.values.marks import Marks, words_of
from pijit.recording.values.modules import UsersModule, UsersModules
from pijit.recording.values.outside import LATER_LOOKS, Listener, OpenCall
from pijit.recording.values.pace import Pace
from pijit.recording.values.shelf import Shelf
from pijit.recording.values.stacks import outwards, users_frames
from pijit.recording.values.states import Plan
from pijit.trace import checkpoints as rows
from pijit.trace import format
from pijit.trace.checkpoints import Checkpoint, Command, Run
from pijit.trace.writer import TraceWriter
from pijit.utils.interrupts import DeferredInterrupt

_WARNINGS: Any = warnings
MOST_FOR_A_PAUSE = 2 << 30
_SHARE_OF_THE_BUDGET = 0.93
"""The rest is for SQLite's own pages."""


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
    """Records the values of the thread that makes it, from the next module that is loaded.

    With ``apart`` they go to that file, and the trace stays free of them.
    """

    def __init__(
        self, store: Store, command: Callable[[int], Command], apart: TraceWriter | None = None
    ) -> None:
        self._store, self._command, self._apart = store, command, apart
        self.modules, self.pace = UsersModules(), Pace()
        self.marks = Marks(self.modules)
        self.thread: int | None = get_ident()
        """It is None while the keeper itself is at work, and once it has stopped."""
        self.open_call: OpenCall | None = None
        self.own_thread: int | None = self.thread
        self._process = os.getpid()
        self._shelf = Shelf(self._room, self.marks.precedes_nan)
        self._journal = Journal(self.modules, self._shelf, self._room, self._hurry)
        self._hooks = Hooks(self)
        self._numbers, self._was_refused = itertools.count(), False
        self._sleepers: list[Listener] = []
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
            self.thread = self.own_thread

    def _guarded(self, do: Callable[..., Any], *args: Any) -> None:
        with self._store.guarded():
            do(*args)

    def stop(self) -> None:
        self.thread = self.own_thread = pauses.current = visits.on_probed = None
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
        self._hooks.add_module(module)

    # What the hooks of lines, and dispatch, call

    def at_line(self, frame: FrameType, line: Line) -> None:
        self._work(self._checkpoint, frame, line)

    def at_callback(self, frame: Any, code: CodeType, variables: Any, counted: int) -> None:
        self._work(self._journal.add_callback, self.open_call, frame, code, variables, counted)

    def at_compiled_entry(self, function: FunctionType, arguments: Sequence[Any]) -> None:
        """Hear, during a library's call, that dispatch is about to run a function."""
        code = function.__code__
        variables = dict(zip(code.co_varnames, arguments, strict=False))
        variables |= zip(code.co_freevars, function.__closure__ or (), strict=True)
        self.at_callback(sys._getframe(), code, variables, 0)

    def at_handler(self, error: BaseException, frame: FrameType) -> None:
        self._work(self._note_exception, error, frame)

    def _note_exception(self, error: BaseException, handling: FrameType | None = None) -> None:
        call = self.open_call
        running = set(map(id, outwards(handling.f_back if handling else None)))
        while self.open_call is not None and self.open_call.caller not in running:
            self.open_call = self.open_call.outer
        if place := self.marks.add_exception(error):
            raiser = call.listener if call and call is not self.open_call else None
            key = raiser.key if raiser and (raiser.module, raiser.line) == place else None
            self._journal.add_exception(error, words_of(error), place[0].visit(place[1]), key)

    def _warned(self, message: Any) -> None:
        self._work(self.marks.add_warning, message.message, sys._getframe())
        self._show_warning(message)

    # What listeners and compiled loops call

    def fell_asleep(self, listener: Listener) -> None:
        self._sleepers.append(listener)

    def add_event(
        self, kind: str, listener: Listener, value: Any = None, changes: Any = ()
    ) -> None:
        visit = listener.module.visit(listener.line)
        self._work(self._journal.add, kind, visit, listener.key, value, changes)

    def _hurry(self, is_gap: bool) -> None:
        """Make a checkpoint due now, as a replay cannot get past the latest events."""
        if self.pace.can_afford_more():
            self.pace.due = 0
            if is_gap:
                self._hooks.note_gap()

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

    def checkpoint_now(self, frame: FrameType, line: Line, follows_gap: bool = False) -> bool:
        """Take a checkpoint in a hook of a line if there can be one there, and write it at once.

        The budget grows if it must, as each step of a debugger would otherwise be a long replay.
        Return False if it follows a gap, and has had to be put off to the next line that can.
        """
        follows_gap |= self._hooks.follows_gap
        while True:
            self._hooks.follows_gap, self._was_refused = follows_gap, False
            self._work(self._checkpoint, frame, line, None, None, True)
            if not self._was_refused or self._store.budget >= MOST_FOR_A_PAUSE:
                break
            wanted = max(2 * self._store.budget, 3 * self._journal.largest_refused)
            self._store.budget = min(wanted, MOST_FOR_A_PAUSE)
        if self._hooks.follows_gap:
            self._hooks.note_gap()
        self.write_now()
        return not self._hooks.follows_gap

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
        start, number = perf_counter(), self._hooks.number_of(line) if line else None
        frames = users_frames(frame, self.modules.source_of, number)
        was_compiled = line is None and after is None
        if not frames or not frames[-1].can_resume(number):
            self.pace.try_later(start, was_compiled)
            return
        plan = Plan(frames, self.modules, after, self._open_calls())
        is_wanted = is_forced or self._hooks.follows_gap or self.pace.is_overdue()
        if plan.last_lost is not None and not is_wanted:
            self.pace.try_later(start, was_compiled)
            return
        self._keep(plan, result, line, start, not frames[-1].is_whole, is_forced)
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
        self,
        plan: Plan,
        result: Any,
        line: Line | None,
        start: float,
        is_compiled: bool,
        is_pause: bool = False,
    ) -> None:
        self._journal.shelve()
        counts = self._visits(line)
        clock = self.pace.advance(start, sum(map(sum, counts)), is_compiled)
        try:
            state = plan.state(self._journal.new_encoder(), result)
        except TooLarge as error:
            self._journal.note_refusal(error)
            self._was_refused = True
        else:
            head = Checkpoint(
                next(self._numbers),
                counts,
                self._shelf.next_chunk,
                self._hooks.follows_gap or self._hooks.follows_import,
                plan.last_lost is None,
            )
            self._shelf.add_checkpoint(head, state, clock, is_pause)
        self._hooks.note_checkpoint(plan.last_lost)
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
        start, writer = perf_counter(), self._apart or self._store.writer
        self._journal.shelve()
        self.modules.loaded()
        files = [each.described() for each in self.modules.by_path.values()]
        stored, command = self._shelf.write(writer), self._command(files[0].file) if files else None
        counts, refused = self._visits(line), self._journal.largest_refused
        index = Run(files, counts, *stored, self.marks.all(), command, refused)
        writer.put_row(rows.INDEX, format.NO_OWNER, 1, writer.packed(index))
        if self._apart:
            self._store.writer.commit()  # It has the files that the index names.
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
            if self._apart:
                self._apart.close(complete=True)

        self._work(end)
        self.stop()
