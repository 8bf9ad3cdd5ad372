"""Replays a trip or a call, and keeps the variables and the expressions that a compile has read."""

import ast
import weakref
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pijit.interpreter.frames import Frame
from pijit.interpreter.machine import Machine
from pijit.interpreter.placeholders import Placeholder
from pijit.trace.checkpoints import Visit
from pijit_inspector.queries.arrays.elements import Array
from pijit_inspector.queries.run import describing
from pijit_inspector.queries.run.pairing.outline import Path, Place
from pijit_inspector.queries.run.pairing.trips import (
    FEW_VISITS,
    MOST_VISITS,
    Alignment,
    TripCounter,
)
from pijit_inspector.queries.run.timeline import Timeline

MOST_BYTES = 256 << 20
"""Of the copies of arrays."""
_LONGEST_SUMMED = 20_000
_NUMBERS = (bool, int, float, complex, np.number, np.bool_)


@dataclass(eq=False)
class Kept:
    """A value as it was at one time. Of all but arrays and numbers, only a text is kept."""

    value: Any
    words: str = ""

    @cached_property
    def text(self) -> str:
        return self.words or describing.one_line(self.value)


class Begun(NamedTuple):
    """A visit of a statement, with its frame's variables."""

    time: int
    visit: Visit
    variables: dict[str, Kept]


class _Copy(NamedTuple):
    original: "weakref.ref[Array]"
    kept: Kept
    writes: int


def _is_unchanged(array: Array, copy: Array) -> bool:
    if (array.shape, array.dtype) != (copy.shape, copy.dtype):
        return False
    if array.itemsize in (1, 2, 4, 8):
        return bool((array.view(f"u{array.itemsize}") == copy.view(f"u{array.itemsize}")).all())
    return array.tobytes() == copy.tobytes()


class Tape:
    """The ``Observer`` of a replay. A place that is met twice has None, being neither time."""

    def __init__(self, alignment: Alignment, time: int) -> None:
        self.alignment, self.time, self._outline = alignment, time, alignment.outline
        self.statements: dict[Place, Begun | None] = {}
        self.expressions: dict[Place, Kept | None] = {}
        self.is_full = False
        """Whether an array was left out for want of room."""
        self._counter, self._room, self._last_wanted = TripCounter(), MOST_BYTES, time
        self._own = {statement for _, statement in self._outline.statements}
        self._copies: dict[int, _Copy] = {}
        self._texts: dict[int, tuple[Any, Kept]] = {}
        self._writes = 0
        """How often an array may have changed."""
        self._path: tuple[object, Path | None] = None, None

    def record(self, timeline: Timeline) -> None:
        replay = timeline.replay_at(self.alignment.start, self)
        try:
            self._visit(replay.machine)
            replay.advance(self.time + MOST_VISITS, self._visit)
        finally:
            replay.close()
        self._copies, self._texts, self._path, self._counter = {}, {}, (None, None), TripCounter()

    def _keep(self, value: Any) -> Kept | None:
        if type(value) is np.ndarray and value.dtype.kind in "biufc":
            return self._copy(value)
        if type(value) in _NUMBERS or issubclass(type(value), _NUMBERS[-2:]):
            return Kept(value)
        if type(value) is Placeholder or not describing.is_data(value):
            return None
        if id(value) not in self._texts:
            is_long = type(value) in (list, tuple) and len(value) > _LONGEST_SUMMED
            words = describing.brief(value) if is_long else describing.one_line(value)
            self._texts[id(value)] = value, Kept(None, words)
        return self._texts[id(value)][1]

    def _copy(self, array: Array) -> Kept | None:
        known = self._copies.get(id(array))
        is_known = known is not None and known.original() is array
        if known and is_known and known.writes == self._writes:
            return known.kept
        if known and is_known and _is_unchanged(array, known.kept.value):
            kept = known.kept
        elif array.nbytes > self._room:
            self.is_full = True
            return None
        else:
            kept, self._room = Kept(array.copy("K")), self._room - array.nbytes
        self._copies[id(array)] = _Copy(weakref.ref(array), kept, self._writes)
        return kept

    def _note_write(self) -> None:
        self._writes += 1
        self._texts.clear()

    def _visit(self, machine: Machine) -> bool:
        """Keep the variables before a statement, and tell whether there is no more to see."""
        counter, alignment, frames = self._counter, self.alignment, machine.frames
        counter.see(machine)
        frame, begun = frames[-1], None
        paths = {alignment.path(frames, counter, True)}
        if frame.phase == "start":
            paths.add(alignment.path(frames, counter, False))
        for path in paths:
            if path is not None and (place := (path, frame.statement)) in self._outline.statements:
                begun = begun or Begun(machine.time, machine.visit, self._variables(frame))
                self.statements[place] = None if place in self.statements else begun
                self._last_wanted = max(machine.time, self.time)
        if machine.time <= self.time:
            return False
        if not alignment.is_running(frames):
            return True
        is_away = frames[alignment.root].statement not in self._own
        is_idle = machine.time - self._last_wanted > FEW_VISITS
        return is_idle and (is_away or alignment.has_left(frames, counter))

    def _variables(self, frame: Frame) -> dict[str, Kept]:
        kept = ((name, self._keep(value)) for name, value in frame.named().items())
        return {name: each for name, each in kept if each}

    def _note(self, path: Path | None, node: ast.AST, value: Any) -> None:
        if path is not None and (place := (path, node)) in self._outline.expressions:
            self.expressions[place] = None if place in self.expressions else self._keep(value)

    def evaluated(self, frame: Frame, node: ast.AST, value: Any) -> None:
        # NumPy may put the result of an operator in the memory of a temporary operand.
        if isinstance(node, ast.AugAssign | ast.Call | ast.BinOp | ast.UnaryOp):
            self._note_write()
        frames = frame.machine.frames
        if frames and frames[-1] is frame:  # Lambdas and comprehensions are not on the stack.
            if self._path[0] != (now := (frame, frame.statement, frame.machine.time)):
                self._path = now, self.alignment.path(frames, self._counter, False)
            self._note(self._path[1], node, value)

    def iterated(self, frame: Frame, loop: ast.AST, items: Any, item: Any) -> None:
        self._note_write()
        if isinstance(loop, ast.For):
            self._note(self.alignment.path(frame.machine.frames, self._counter, True), loop, item)

    def storing(self, frame: Frame, target: ast.expr, owner: Any, key: Any, value: Any) -> None:
        if owner is not None:
            self._note_write()

    def calling(self, frame: Frame, node: ast.Call, callee: Any) -> None:
        self._note_write()

    def receiving(self, frame: Frame, node: ast.AST, cause: Placeholder) -> None:
        self._note_write()

    def overwriting(self, frame: Frame, array: Any) -> None:
        self._note_write()
