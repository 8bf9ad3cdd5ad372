"""Hooks the user's lines, so that plain code asks for a checkpoint at the places that suit one.

Those are the start of each trip and each call, the first visits of other lines, and the first line
that a replay could not reach from the last checkpoint.
"""

import ast
import sys
from threading import get_ident
from time import perf_counter
from types import CodeType, FrameType
from typing import Any, Protocol

from pijit.auto.visits import Line
from pijit.checkpoints.sources import first_statement
from pijit.recording.values.callbacks import variables_in
from pijit.recording.values.modules import UsersModule
from pijit.recording.values.outside import OpenCall
from pijit.recording.values.pace import Pace
from pijit.recording.values.stacks import UsersFrame, is_starting

_FIRST_VISITS = 3


class Asked(Protocol):
    """The keeper, as the hooks see it."""

    pace: Pace
    own_thread: int | None
    open_call: OpenCall | None

    def at_line(self, frame: FrameType, line: Line) -> None: ...
    def at_callback(self, frame: Any, code: CodeType, variables: Any, counted: int) -> None: ...
    def at_handler(self, error: BaseException, frame: FrameType) -> None: ...


class Hooks:
    def __init__(self, keeper: Asked) -> None:
        self._keeper, self._pace = keeper, keeper.pace
        self._owners: dict[Line, tuple[UsersModule, int]] = {}
        self._firsts: dict[Line, ast.stmt] = {}
        self._imports: set[Line] = set()
        self.follows_gap = self.follows_import = False
        """Why no replay from the last checkpoint can reach the next."""

    def number_of(self, line: Line) -> int:
        return self._owners[line][1]

    def add_module(self, module: UsersModule) -> None:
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

    def note_gap(self) -> None:
        """Ask for a checkpoint at the next line, whichever that is."""
        self.follows_gap = True
        for line in self._owners:
            line.watch(self._after_gap)

    def note_checkpoint(self, lost: UsersFrame | None) -> None:
        """Hear that one was taken. ``lost`` is its innermost frame that no replay can resume."""
        self.follows_gap = False
        if lost is None:
            self.follows_import = False
            return
        for line, (module, number) in self._owners.items():
            if module.file == lost.source.file and (number, lost.scope) in lost.source.starts:
                line.watch(self._after_lost_frame)

    def _at_trip(self, line: Line, frame: FrameType) -> None:
        if perf_counter() >= self._pace.due:
            self._keeper.at_line(frame, line)

    def _at_entry(self, line: Line, frame: FrameType) -> None:
        keeper = self._keeper
        if get_ident() != keeper.own_thread:
            module, number = self._owners[line]
            module.share(number, frame.f_code.co_name)
            return
        if keeper.open_call is not None and is_starting(frame, self._firsts[line]):
            keeper.at_callback(frame.f_back, frame.f_code, variables_in(frame), 1)
        self._at_trip(line, frame)

    def _at_first_visits(self, line: Line, frame: FrameType) -> None:
        if line.visits > _FIRST_VISITS:
            line.unwatch(self._at_first_visits)
        pace = self._pace
        is_wanted = (
            self.follows_gap
            or self.follows_import
            or pace.is_worth_a_look()
            or perf_counter() >= pace.due
        )
        if is_wanted and not (line in self._imports and pace.has_begun):
            self._keeper.at_line(frame, line)

    def _at_import(self, line: Line, frame: FrameType) -> None:
        """Have a checkpoint follow the imports, as a replay cannot know what a library's give."""
        line.unwatch(self._at_import)
        self.follows_import = True

    def _at_handler(self, line: Line, frame: FrameType) -> None:
        if (error := sys.exception()) is not None:
            self._keeper.at_handler(error, frame)

    def _after_lost_frame(self, line: Line, frame: FrameType) -> None:
        """Take a checkpoint where a replay from the last one has to stop."""
        for each in self._owners:
            each.unwatch(self._after_lost_frame)
        if self._pace.can_afford_more():
            self.follows_gap = True
            self._keeper.at_line(frame, line)

    def _after_gap(self, line: Line, frame: FrameType) -> None:
        line.unwatch(self._after_gap)
        if self.follows_gap:
            self._keeper.at_line(frame, line)
