"""Counts the trips of a replay's loops, and says which of them a compile's steps stand for."""

import ast
from dataclasses import dataclass
from typing import NamedTuple

from pijit.interpreter.frames import Frame
from pijit.interpreter.machine import Machine
from pijit_inspector.queries.run.pairing.outline import (
    BEFORE,
    ROLLED,
    CapturedLoop,
    Loop,
    Outline,
    Path,
    loops_of,
)
from pijit_inspector.queries.run.timeline import Timeline
from pijit_inspector.queries.store.trace import QueryError

MOST_VISITS = 50_000
"""How far from the visit a trip or a call is followed, each way."""
FEW_VISITS = 64
"""How far it is followed beyond a rolled trip, in case the whole call is that short."""
UNSEEN = -1
Running = tuple[int, Loop, int]
"""One run of a loop: its frame's depth, the loop, and the time at which it began or ``UNSEEN``."""


@dataclass
class _Count:
    began: int
    trip: int
    """From the loop's start, or if that was not seen, from the replay's."""


class TripCounter:
    """Is shown each visit of a replay."""

    def __init__(self) -> None:
        self._frames: list[tuple[Frame, dict[Loop, _Count], ast.stmt]] = []
        self.start = -1
        self.times: dict[int, int] = {}
        """By depth, the time of the latest visit."""

    def see(self, machine: Machine) -> None:
        self.times[len(machine.frames) - 1] = machine.time
        if self.start < 0:
            self.start = machine.time
            for each in machine.frames:
                loops = loops_of(each.source, each.statement, True)
                self._frames.append((each, {x: _Count(UNSEEN, 0) for x in loops}, each.statement))
            return
        frame, depth = machine.frames[-1], len(machine.frames) - 1
        pairs = enumerate(zip(self._frames, machine.frames, strict=False))
        del self._frames[next((n for n, (x, y) in pairs if x[0] is not y), depth + 1) :]
        self._frames += [(x, {}, x.statement) for x in machine.frames[len(self._frames) :]]
        (_, before, previous), statement = self._frames[depth], frame.statement
        counts = {}
        for loop in loops_of(frame.source, statement, True):
            # A generator goes on in the midst of its loops.
            new = _Count(machine.time if loop is statement else UNSEEN, BEFORE)
            counts[loop] = count = before.get(loop, new)
            if isinstance(loop, ast.For):
                count.trip += loop is statement
            else:
                count.trip += previous is loop and statement is not loop
        self._frames[depth] = frame, counts, statement

    def of(self, depth: int, frame: Frame, loop: Loop) -> tuple[Running, int] | None:
        """Return the run of a loop and its present trip."""
        is_seen = depth < len(self._frames) and self._frames[depth][0] is frame
        count = self._frames[depth][1].get(loop) if is_seen else None
        return ((depth, loop, count.began), count.trip) if count else None


class Choice(NamedTuple):
    """Which trips of one run of a loop the steps stand for."""

    rolled: int | None
    first: int | None
    """The one that is the first unrolled trip."""

    def label(self, trip: int, loop: CapturedLoop) -> int | None:
        if trip == self.rolled:
            return ROLLED
        is_unrolled = self.first is not None and BEFORE <= trip - self.first < loop.unrolled
        return trip - (self.first or 0) if is_unrolled else None


def _call_of(frames: list[Frame], depth: int) -> ast.Call | None:
    """Return the call in a frame that has made the next one, if that is an ordinary call."""
    is_called = frames[depth].callee is not None and not frames[depth + 1].scope.is_generator
    return frames[depth].call if is_called else None


class Alignment:
    """Gives the visits of a replay from ``start`` the paths of a compile's steps.

    A rolled body stands for the trip of the chosen visit, or in another loop for its first trip.
    """

    def __init__(self, outline: Outline, machine: Machine, counter: TripCounter, depth: int):
        self.outline, self.start, frames = outline, counter.start, machine.frames
        own = [n for n, each in enumerate(frames[: depth + 1]) if each.scope is outline.scope]
        if not own:
            raise QueryError("this compile is of a function that is not running there")
        self.root = next((n for n in own if self._reaches(frames, n, depth)), own[-1])
        self.entered = frames[self.root].entered
        self.begun = counter.times.get(depth)
        """The time of the visit of the chosen frame, which may be a caller."""
        self.choices: dict[Running, Choice] = {}
        self.bounds: list[Running] = []
        """The loops around the visit, beyond whose chosen trips there is little more to see."""
        self.is_sure = self.begun is not None
        """Whether a start further back could not change the choices."""
        self.trips: dict[int, int | None] = {}
        """By the origin of each rolled loop around the visit, its trip in the graph if known."""
        self._choose(frames, counter)
        self.is_whole = self.is_sure and self.entered > self.start

    def _reaches(self, frames: list[Frame], root: int, depth: int) -> bool:
        """Tell whether capture has inlined the calls from one frame to another's statement."""
        calls = [_call_of(frames, each) for each in range(root, depth)]
        return any(
            statement is frames[depth].statement
            and [each for each in path if isinstance(each, ast.Call)] == calls
            for path, statement in self.outline.statements
        )

    def _choose(self, frames: list[Frame], counter: TripCounter) -> None:
        path: Path = ()
        for depth, frame in list(enumerate(frames))[self.root :]:
            for loop in loops_of(frame.source, frame.statement, self._is_at_head(frames, depth)):
                captured, now = self.outline.loops.get((path, loop)), counter.of(depth, frame, loop)
                if captured is None or now is None:
                    return
                self.choices[now[0]] = choice = self._choice(path, frame, captured, *now)
                if (label := choice.label(now[1], captured)) is None:
                    return
                is_outermost = not any(self.choices[x].rolled is not None for x in self.bounds)
                if is_outermost and (label == ROLLED or captured.is_resumed):
                    self.bounds.append(now[0])
                path = (*path, (loop, label))
            if depth + 1 == len(frames) or (call := _call_of(frames, depth)) is None:
                return
            path = (*path, call)

    @staticmethod
    def _is_at_head(frames: list[Frame], depth: int) -> bool:
        return depth + 1 == len(frames) or isinstance(frames[depth].statement, ast.While)

    def _choice(
        self, path: Path, frame: Frame, captured: CapturedLoop, run: Running, trip: int
    ) -> Choice:
        is_counted = run[2] != UNSEEN
        if captured.origin is not None:
            if is_counted and not captured.is_resumed:
                self.trips[captured.origin] = max(trip - captured.unrolled, 0)
                return Choice(max(trip, captured.unrolled), 0)
            self.trips[captured.origin] = None
            self.is_sure &= is_counted or trip > (0 if captured.is_resumed else captured.unrolled)
            return Choice(trip if trip != BEFORE else None, None)
        if not captured.is_resumed:
            self.is_sure &= is_counted
            return Choice(None, 0 if is_counted else None)
        labels = [
            label
            for label in range(BEFORE, captured.unrolled)
            if any(
                statement is frame.statement and own[: len(path) + 1] == (*path, (run[1], label))
                for own, statement in self.outline.statements
            )
        ]
        self.is_sure &= is_counted or trip > max(labels, default=0)
        # Where several trips have the line, nothing says in which of them the compile began.
        return Choice(None, trip - max(labels, default=0) if len(labels) < 2 else None)

    def is_running(self, frames: list[Frame]) -> bool:
        """Tell whether the compile's own frame is among some."""
        own = frames[self.root] if self.root < len(frames) else None
        return own is not None and own.entered == self.entered and own.scope is self.outline.scope

    def path(self, frames: list[Frame], counter: TripCounter, is_in_own: bool) -> Path | None:
        """Return the innermost frame's path. At a ``for``, it may be ``is_in_own`` loop or not."""
        if not self.is_running(frames):
            return None
        path: Path = ()
        for depth in range(self.root, len(frames)):
            frame, is_last = frames[depth], depth + 1 == len(frames)
            with_own = isinstance(frame.statement, ast.While) or (is_last and is_in_own)
            for loop in loops_of(frame.source, frame.statement, with_own):
                captured, now = self.outline.loops.get((path, loop)), counter.of(depth, frame, loop)
                if (
                    captured is None
                    or now is None
                    or (label := self._label(captured, *now)) is None
                ):
                    return None
                path = (*path, (loop, label))
            if not is_last:
                if (call := _call_of(frames, depth)) is None:
                    return None
                path = (*path, call)
        return path

    def _label(self, captured: CapturedLoop, run: Running, trip: int) -> int | None:
        if run in self.choices:
            return self.choices[run].label(trip, captured)
        if run[2] == UNSEEN or captured.is_resumed:
            return None
        rolled = None if captured.origin is None else captured.unrolled
        return Choice(rolled, 0).label(trip, captured)

    def has_left(self, frames: list[Frame], counter: TripCounter) -> bool:
        """Tell whether a loop around the visit has gone past the trips that the steps stand for."""
        for run in self.bounds:
            depth, loop, _ = run
            now = counter.of(depth, frames[depth], loop) if depth < len(frames) else None
            choice = self.choices[run]
            last = (choice.first or 0) + 1 if choice.rolled is None else choice.rolled
            if now is not None and now[0] == run and now[1] > last:
                return True
        return False


def aligned(timeline: Timeline, outline: Outline, time: int, depth: int) -> Alignment:
    """Look back from a visit until it is clear which trips the steps stand for."""
    earliest = max(time - MOST_VISITS, 0)
    starts = [first for first, _ in timeline.windows(earliest, time + 1, None)]
    found, reach = None, 0
    for start in reversed(starts):
        if time - start < reach and start != starts[0]:
            continue
        counter = TripCounter()
        try:
            replay = timeline.replay_at(start)
        except QueryError:
            break
        try:
            counter.see(replay.machine)
            if not replay.advance(time, counter.see):
                break
            if start < time:
                counter.see(replay.machine)
            found = Alignment(outline, replay.machine, counter, depth)
        finally:
            replay.close()
        if found.is_whole or (found.is_sure and found.bounds and time - start >= FEW_VISITS):
            break
        reach = max(2 * (time - start), FEW_VISITS)
    if found is None:
        raise QueryError("the trace cannot give the visits around it")
    return found
