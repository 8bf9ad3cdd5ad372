"""Gives each capture step a path: the inlined calls and the trips of loops that it is in."""

import ast
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from pijit.checkpoints.scopes import Scope
from pijit.checkpoints.sources import Source
from pijit.interpreter.placeholders import Lost
from pijit.interpreter.program import Program
from pijit.trace.events import Step
from pijit_inspector.queries.model.sites import steps_of
from pijit_inspector.queries.run.pairing.syntax import Meaning, Syntax
from pijit_inspector.queries.store import progress
from pijit_inspector.queries.store.trace import Trace

ROLLED = -2
"""In place of a trip's number, the body that stands for all the later trips."""
BEFORE = -1
"""The trip of a loop that has begun none. The test of a ``while`` is part of the trip before it."""
Loop = ast.For | ast.While
Path = tuple[ast.AST | tuple[Loop, int], ...]
"""Calls, and loops with their trips, from the compile's own function inwards."""
Place = tuple[Path, ast.AST]
"""A statement or an expression, at one time that it runs."""


@dataclass
class CapturedLoop:
    """How capture went through one run of a loop."""

    is_resumed: bool
    """Whether the compile starts inside it, so that its trips are not numbered as the run's."""
    unrolled: int = 0
    """The trips that have steps of their own."""
    origin: int | None = None
    """The step at which its rolled body begins, if it has one."""


class Placed(NamedTuple):
    """A step, with its path if it has one."""

    step: Step
    frame: int
    """The step with which its frame began."""
    meaning: Meaning | None
    path: Path | None


@dataclass
class _Frame:
    first: int
    code: int
    path: Path | None
    """That of the call which made it."""
    trips: dict[Loop, int] = field(default_factory=dict)
    statement: ast.stmt | None = None
    call: Path | None = None
    """The path of a frame that its latest step makes."""
    is_testing_first: bool = False
    """Whether it is in a test with which a rolled body begins, and so before that trip."""


@lru_cache(4096)
def _around(source: Source, statement: ast.stmt) -> tuple[Loop, ...]:
    return tuple(source.loops_around(statement))


def loops_of(source: Source, statement: ast.stmt, with_own: bool) -> tuple[Loop, ...]:
    """Return the loops around a statement, outermost first, and perhaps itself if it is one."""
    own = (statement,) if with_own and isinstance(statement, Loop) else ()
    return _around(source, statement) + own


class Outline:
    """The places of a compile's steps. ``origins`` are the steps of its graph's loops."""

    def __init__(
        self, trace: Trace, program: Program, compile: int, origins: Collection[int]
    ) -> None:
        self._trace, self._program, self._origins = trace, program, origins
        self._syntax: dict[int, Syntax] = {}
        self._meanings: dict[int, tuple[Source, dict[int, Meaning]] | None] = {}
        self.is_resumed = trace.compiles[compile].resume_offset is not None
        self.loops: dict[tuple[Path, Loop], CapturedLoop] = {}
        self.steps: list[Placed] = []
        self.scope: Scope | None = None
        """That of the compile's own function."""
        steps, frames = steps_of(trace, compile), list[_Frame]()
        for number, step in enumerate(progress.paced("Reading the steps", steps, len(steps))):
            depth = len(step.callers)
            del frames[depth + 1 :]
            if len(frames) > depth and frames[depth].code != step.code:
                del frames[depth]
            while len(frames) <= depth:
                frames.append(_Frame(number, step.code, frames[-1].call if frames else ()))
            self.steps.append(self._placed(number, step, frames[depth]))
        placed = [(x.path, x.meaning) for x in self.steps if x.path is not None and x.meaning]
        self.statements = {(path, x.statement) for path, x in placed if x.statement}
        counts = Counter((path, x.gives) for path, x in placed if x.gives)
        self.expressions = {place for place, count in counts.items() if count == 1}
        """Those that only one step gives."""

    def rolled_around(self, path: Path | None) -> tuple[int, ...]:
        """Return the origins of the rolled loops that a path is in, outermost first."""
        steps = [(n, x) for n, x in enumerate(path or ()) if isinstance(x, tuple)]
        loops = [self.loops[(path or ())[:n], loop] for n, (loop, trip) in steps if trip == ROLLED]
        return tuple(each.origin for each in loops if each.origin is not None)

    def _code(self, number: int) -> tuple[Source, dict[int, Meaning]] | None:
        if number not in self._meanings:
            code, self._meanings[number] = self._trace.codes[number], None
            file = code.span.file
            is_anonymous = code.name.endswith(">") and not code.name.endswith("<module>")
            if file in self._program.files and not is_anonymous:
                try:
                    source = self._program.source(file)
                except Lost:
                    return None
                if file not in self._syntax:
                    self._syntax[file] = Syntax(source, self._trace.files[file].text)
                self._meanings[number] = source, self._syntax[file].meanings(code)
        return self._meanings[number]

    def _placed(self, number: int, step: Step, frame: _Frame) -> Placed:
        known, frame.call = self._code(step.code), None
        meaning = known[1].get(step.offset) if known else None
        if known is None or meaning is None or meaning.statement is None or frame.path is None:
            return Placed(step, frame.first, meaning, None)
        source, statement = known[0], meaning.statement
        if not step.callers and not isinstance(statement, ast.FunctionDef):
            self.scope = self.scope or source.owners[statement]
        is_head = isinstance(statement, ast.While) or meaning.gives is statement
        loops = loops_of(source, statement, is_head or meaning.binds_item)
        is_past_loop = statement in frame.trips and statement not in loops
        frame.trips = {x: n for x, n in frame.trips.items() if x in loops or x is statement}
        path = frame.path
        for loop in loops:
            path = (*path, (loop, self._trip(number, frame, meaning, path, loop)))
        frame.is_testing_first &= isinstance(statement, ast.While)
        frame.statement = statement
        if is_past_loop or frame.is_testing_first:
            return Placed(step, frame.first, meaning, None)
        if isinstance(meaning.gives, ast.Call):
            frame.call = (*path, meaning.gives)
        return Placed(step, frame.first, meaning, path)

    def _trip(self, number: int, frame: _Frame, meaning: Meaning, path: Path, loop: Loop) -> int:
        """Return the trip of a loop that a step is in, which may be one that it begins."""
        is_new, is_at_head = loop not in frame.trips, meaning.statement is loop
        if is_new:
            is_resumed = self.is_resumed and frame.path == () and frame.statement is None
            self.loops[path, loop] = CapturedLoop(is_resumed)
        captured, trip = self.loops[path, loop], frame.trips.get(loop, BEFORE)
        name = meaning.instruction.name
        if isinstance(loop, ast.For):
            begins = meaning.gives is loop or is_new
            may_roll = meaning.gives is loop
        else:
            begins = not is_at_head and (is_new or frame.statement is loop)
            may_roll = (begins or is_at_head) and name.startswith(("LOAD", "PUSH", "NOP"))
        if trip != ROLLED and may_roll and number in self._origins and not self._is_taken(number):
            trip, captured.origin = ROLLED, number
            frame.is_testing_first = is_at_head and isinstance(loop, ast.While)
        elif trip != ROLLED and begins:
            trip = captured.unrolled
            captured.unrolled += 1
        frame.trips[loop] = trip
        return trip

    def _is_taken(self, origin: int) -> bool:
        return any(each.origin == origin for each in self.loops.values())
