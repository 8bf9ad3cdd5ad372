"""Stays at one visit of the run, and gives its frames and their variables."""

import contextlib
from collections import ChainMap
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from pijit.interpreter.frames import Frame
from pijit.interpreter.machine import Machine
from pijit.interpreter.objects import is_special
from pijit.interpreter.replay import Test
from pijit.trace.checkpoints import NO_ROOM, Visit
from pijit_inspector.queries.run.evaluating import EvaluationError, Expression
from pijit_inspector.queries.run.recalling import UNBOUND, Recaller, is_left_out
from pijit_inspector.queries.run.timeline import Playback, Start, Timeline, Unreachable, Verdict

_FEW_VISITS = 64


class FrameView(NamedTuple):
    """A running function or module."""

    name: str
    file: int
    line: int
    """The line that it is about to run, or that has called the next frame."""


class Hit(NamedTuple):
    """A time to stop at, and why."""

    time: int
    reason: str


def scope_of(frame: Frame) -> Mapping[str, Any]:
    """Return all that a frame's code can name, but for the builtins."""
    return ChainMap(frame.named(), frame.globals) if frame.scope.parent else frame.globals


def nearest_time(timeline: Timeline, time: int, direction: int = 0) -> int:
    """Return a time if a replay reaches it, or else an edge of the gap that it is in.

    That is the nearer edge, or with a direction the one that way, if there is one.
    """
    time = min(max(time, 0), timeline.end - 1)
    with contextlib.suppress(Unreachable):
        return timeline.replay_at(time).machine.time
    edges = {x.time for x in timeline.starts} | {first - 1 for first, _ in timeline.gaps.copy()}
    for each in sorted(edges, key=lambda x: ((x - time) * direction < 0, abs(x - time))):
        with contextlib.suppress(Unreachable):
            return timeline.replay_at(each).machine.time
    raise Unreachable("the trace can give no visit of the run")


class Cursor:
    """A place in the run. The values that it gives are a replay's own, and change as it moves.

    A ``depth`` counts frames from the outermost, and -1 is the innermost. If a move fails or is
    cancelled, the cursor stays where it was.
    """

    def __init__(self, timeline: Timeline) -> None:
        self.timeline, self.time = timeline, -1
        self._replay: Playback | None = None
        self._recaller = Recaller(timeline)
        self._recalled: dict[int, dict[str, Any]] = {}
        self.visit = Visit(0, 0, 0)
        self.frames: list[FrameView] = []
        """Outermost first."""
        self.scout: Cursor | None = None
        """Another cursor, which a search from this one may take along to what it finds."""

    def twin(self) -> "Cursor":
        """Return a cursor that is nowhere yet, and shares the values that this one recalls."""
        made = Cursor(self.timeline)
        made._recaller = self._recaller
        return made

    def go(self, replay: Playback) -> None:
        """Take over a paused replay, as a search returns one."""
        if self._replay is not None and self._replay is not replay:
            self._replay.close()
        machine, self._replay, self._recalled = replay.machine, replay, {}
        self.time, self.visit = machine.time, machine.visit
        frames = machine.frames
        self.frames = [
            FrameView(x.scope.qualname, x.source.file, x.statement.lineno) for x in frames
        ]

    def seek(self, time: int) -> None:
        """Go to a time, or raise ``Unreachable``."""
        timeline, own = self.timeline, self._replay
        if own is not None and not own.why_ended and self.time <= time < timeline.end:
            start = timeline.starts[timeline.start_before(time)]
            kept = timeline.snapshots.times(start.checkpoint.id)
            is_best = time - self.time < _FEW_VISITS or not any(self.time < x <= time for x in kept)
            if is_best and own.start is start and timeline.advance(own, time):
                self.go(own)
                return
        self.go(timeline.replay_at(time))

    def run_until(self, end: int, test: Test) -> int:
        """Run on until a test holds, or up to a time. Return the first time that has not failed it.

        If the replay cannot get that far, the cursor stays where it was.
        """
        machine = self.machine
        assert self._replay is not None
        if self.timeline.advance(self._replay, end, test):
            self.go(self._replay)
        return machine.time

    def seek_visit(self, visit: Visit) -> None:
        """Go to a visit, or raise ``Unreachable``."""
        self.go(self.timeline.find(visit))

    def seek_near(self, time: int) -> None:
        """Go to a time, or else to the nearest that the trace can give."""
        self.seek(nearest_time(self.timeline, time))

    @property
    def machine(self) -> Machine:
        """The paused machine. It is made again if it has been used up or changed."""
        if self._replay is None or self._replay.why_ended or self._replay.machine.time != self.time:
            recalled, self._replay = self._recalled, None
            self.seek(self.time)
            self._recalled = recalled
        assert self._replay is not None
        return self._replay.machine

    def _own(self, depth: int) -> int:
        return depth % len(self.frames)

    def visit_of(self, depth: int) -> Visit:
        """Return the visit that a frame is at. Its number is 0 on a line that is not counted."""
        if self._own(depth) == len(self.frames) - 1:
            return self.visit
        _, file, line = self.frames[depth]
        index = self.timeline.program.index.get((file, line))
        return Visit(file, line, 0 if index is None else self.machine.counts[index])

    def depths_seen_from(self, depth: int) -> set[int]:
        """Return the depth of a frame, and that of its module if the module is running."""
        frames = self.machine.frames
        modules = (n for n, x in enumerate(frames) if x.variables is frames[depth].globals)
        return {self._own(depth), *modules}

    def variables(self, depth: int = -1) -> dict[str, Any]:
        """Return a frame's own variables, in the order in which its code first binds them."""
        frame = self.machine.frames[depth]
        named = frame.named() | self._recalled.get(self._own(depth), {})
        order = [*frame.scope.locals, *named]
        bound = (x for x in order if named.get(x, UNBOUND) is not UNBOUND and not is_special(x))
        return {name: named[name] for name in bound}

    def globals(self, depth: int = -1) -> dict[str, Any]:
        """Return the variables of a frame's module."""
        frames = self.machine.frames
        own = next((n for n, x in enumerate(frames) if x.variables is frames[depth].globals), None)
        named = frames[depth].globals if own is None else self.variables(own)
        return {name: value for name, value in named.items() if not is_special(name)}

    def left_out(self, depth: int = -1) -> list[str]:
        """List the variables of a frame that the checkpoint lacks, and ``recall`` may find."""
        return [name for name, value in self.variables(depth).items() if is_left_out(value)]

    def recall(
        self, depth: int = -1, names: Iterable[str] | None = None, is_thorough: bool = True
    ) -> None:
        """Find some of those, or all. Unless it ``is_thorough``, it makes only short replays."""
        lacking = self.left_out(depth)
        wanted = lacking if names is None else [name for name in lacking if name in set(names)]
        if wanted and self._replay is not None:
            found = self._recaller.values(self._replay, self._own(depth), wanted, is_thorough)
            self._recalled.setdefault(self._own(depth), {}).update(found)

    def recall_known(self, depth: int = -1) -> None:
        """Fill in the variables and globals of a frame that take no replay to recall."""
        for each in self.depths_seen_from(depth):
            lacking = self.left_out(each)
            assert self._replay is not None
            found = self._recaller.settled(self._replay, each, lacking)
            self._recalled.setdefault(each, {}).update(found)

    def recalled_for(self, expression: Expression, depth: int = -1) -> Mapping[str, Any]:
        """Return all that a frame can name, once what an expression needs has been recalled."""
        for each in self.depths_seen_from(depth):
            self.recall(each, expression.names)
        return ChainMap(self.variables(depth), self.globals(depth))

    def evaluate(self, expression: Expression, depth: int = -1) -> Any:
        """Return an expression's value in a frame, or raise ``EvaluationError``."""
        variables, machine = self.recalled_for(expression, depth), self.machine
        try:
            return expression.value(machine, variables)
        except EvaluationError as error:
            if NO_ROOM not in str(error):
                raise
            whole = self.timeline.begin(self.timeline.starts[0], self.time)
            if not self.timeline.advance(whole, self.time):
                raise
            return expression.value(whole.machine, scope_of(whole.machine.frames[depth]))
        finally:
            if expression.may_write(variables):
                self._replay = None

    @property
    def known_verdict(self) -> Verdict | None:
        """The ``verdict``, if it takes no work."""
        start = self.start
        return Verdict(True) if start.time == self.time else self.timeline.known_verdict(start)

    @property
    def start(self) -> Start:
        """The checkpoint from which the values here were replayed."""
        if self._replay:
            return self._replay.start
        return self.timeline.starts[self.timeline.start_before(self.time)]

    def verdict(self) -> Verdict:
        """Say whether the values here are the real run's own, bit for bit."""
        return self.known_verdict or self.timeline.verdict(self.start)


def cursor_at(timeline: Timeline, file: int, line: int, visit: int | None) -> Cursor:
    """Return a cursor at a visit of a line, by default its last."""
    cursor = Cursor(timeline)
    cursor.seek_visit(Visit(file, line, timeline.visits_of(file, line) if visit is None else visit))
    return cursor
