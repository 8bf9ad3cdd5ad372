"""A trace's run as one line of time, to any point of which a replay can go."""

import ast
import bisect
import math
import weakref
from collections.abc import Callable, Collection, Iterator
from itertools import pairwise
from typing import NamedTuple

from pijit.checkpoints.sources import first_line_of
from pijit.interpreter.comparing import differences
from pijit.interpreter.expressions import Observer
from pijit.interpreter.machine import Machine, Snapshot
from pijit.interpreter.placeholders import Lost
from pijit.interpreter.program import Program
from pijit.interpreter.recorded import RecordedRun, index_of
from pijit.interpreter.replay import Replay, Test
from pijit.trace.checkpoints import Checkpoint, Mark, Run, Visit
from pijit_inspector.queries.run.snapshots import Snapshots, SnapshotTaker
from pijit_inspector.queries.store import progress
from pijit_inspector.queries.store.privacy import holds_values
from pijit_inspector.queries.store.trace import QueryError, Trace
from pijit_inspector.queries.store.wording import abridged, byte_size, counted

_EARLIER_STARTS = 4
"""How many checkpoints are tried, besides the first, if the latest does not lead to a visit."""
_ROUNDING = 1e-6


class Unreachable(QueryError):
    """The trace cannot give a visit. ``nearest`` is one that it can, if there is any."""

    def __init__(self, why: str, nearest: Visit | None = None) -> None:
        super().__init__(why + (f". The nearest is visit {nearest.number:,}" if nearest else ""))
        self.why, self.nearest = why, nearest
        self.wanted: Visit | None = None
        """The visit that was asked for, if the run made it."""


class Start(NamedTuple):
    """A checkpoint, with its place in time."""

    checkpoint: Checkpoint
    counts: list[int]
    time: int


class Verdict(NamedTuple):
    """Whether a replay arrived at the next checkpoint with the run's own bits."""

    is_exact: bool
    note: str = ""


class Playback(Replay):
    """A replay that knows where it began."""

    start: Start


def why_absent(trace: Trace) -> str:
    """Say why a trace has no run to go through, or return "" if it has."""
    if trace.source != "pijit":
        return "It was read from another tool's files, which hold no values of a run."
    if trace.workers:
        return "It joins several processes. Open the main process's own trace for its values."
    if index_of(trace.reader) is not None:
        return ""
    if holds_values(trace):
        return (
            "It holds the values of graphs, but no checkpoints of the run. Those come from "
            "`pijit-inspect trace SCRIPT --values`, in this or a later release."
        )
    return (
        "It holds none of the run's values. Record it with `pijit-inspect trace SCRIPT --values`."
    )


_timelines: "weakref.WeakKeyDictionary[Trace, Timeline]" = weakref.WeakKeyDictionary()


def timeline_of(trace: Trace) -> "Timeline":
    """Return a trace's timeline, which is a new one once the trace has more of the run."""
    known = _timelines.get(trace)
    if known is None or known.revision != trace.reader.revision:
        if why := why_absent(trace):
            raise QueryError(f"{trace.path}: {why}")
        index = index_of(trace.reader)
        assert index is not None
        if known is None or known.index != index:
            known = _timelines[trace] = Timeline(trace, index)
        known.revision = trace.reader.revision
    return known


class Timeline:
    """Times go from 0 to just before ``end``. Long work reports its progress."""

    def __init__(self, trace: Trace, index: Run) -> None:
        trace.require("file", (each.file for each in index.files), trace.files)
        self.index, self._files, self._reader = index, trace.files, trace.reader
        self._replays = trace.replays
        self.revision: object = None
        self.recorded = RecordedRun(trace.reader, index)
        self.program = Program(index.files, lambda file: self._files[file].text)
        counts = ((each, self.program.counts(each.visits)) for each in self.recorded.checkpoints)
        self.starts = sorted((Start(x, own, sum(own)) for x, own in counts), key=lambda x: x.time)
        self.totals = self.program.counts(index.visits)
        self.end = sum(self.totals)
        if self.starts and self.starts[-1].time == self.end and self._is_paused(self.starts[-1]):
            self.totals = self._with_next_visit(self.starts[-1])
            self.end += 1
        self.marks: list[Mark] = index.marks
        self.gaps: set[tuple[int, int]] = set()
        """The stretches of time that replays have been found not to reach."""
        self.snapshots = Snapshots()
        self._verdicts: dict[int, Verdict] = {}

    def _is_paused(self, start: Start) -> bool:
        """Tell whether a checkpoint is just before a visit, and not at the program's end."""
        frames = self.recorded.state(start.checkpoint.id).frames
        return bool(frames) and frames[-1].phase != "result"

    def _with_next_visit(self, start: Start) -> list[int]:
        frame = self.recorded.state(start.checkpoint.id).frames[-1]
        next_line = self.program.index.get((frame.file, frame.statement[0]))
        return [count + (place == next_line) for place, count in enumerate(start.counts)]

    # Lines

    def place(self, file: int, line: int) -> str:
        return f"{self._files[file].path}:{line}"

    def line_at(self, file: int, line: int) -> int:
        """Return the line that counts the visits of the statement which a line is part of."""
        if (file, line) in self.program.index:
            return line
        if file not in self.program.files:
            raise QueryError(f"{self._files[file].path} is not one of the program's own modules")
        try:
            statements = self.program.source(file).statements.values()
        except Lost as why:
            raise QueryError(str(why)) from None
        around = [x for x in statements if first_line_of(x) <= line <= last_own_line(x)]
        if around and (file, around[-1].lineno) in self.program.index:
            return around[-1].lineno
        if around and (
            around[-1].lineno in self.program.files[file].unknown
            or not self.program.files[file].has_functions
        ):
            raise QueryError(f"the visits of {self.place(file, line)} were not counted")
        own = (number for each, number in self.program.lines if each == file)
        nearest = min(own, key=lambda number: (abs(number - line), -number), default=None)
        advice = f". The nearest that does is line {nearest}" if nearest else ""
        raise QueryError(f"{self.place(file, line)} runs no statement{advice}")

    def visits_of(self, file: int, line: int) -> int:
        """Return how often a line was visited in all. It is 0 for one that is not counted."""
        place = self.program.index.get((file, line))
        return 0 if place is None else self.totals[place]

    # Replays

    def start_before(self, time: int) -> int:
        """Return the place among ``starts`` of the latest that is not after a time."""
        return bisect.bisect_right(self.starts, time, key=lambda each: each.time) - 1

    def end_of(self, place: int) -> int:
        """Return the time of the checkpoint after the one at a place, or the end."""
        return self.starts[place + 1].time if place + 1 < len(self.starts) else self.end

    def has_gap_between(self, one: int, other: int) -> bool:
        """Tell whether a stretch that no replay reaches is known to lie between two times."""
        low, high = sorted((one, other))
        return any(low < first < high for first, _ in self.gaps.copy())

    def begin(self, start: Start, time: int = -1, observer: Observer | None = None) -> Playback:
        """Return a replay from a checkpoint, or from its latest snapshot up to a time."""
        kept, recorded = self.snapshots.before(start.checkpoint.id, time), self.recorded

        def snapshot() -> Snapshot:
            events = recorded.first_chunk(start.checkpoint), 0
            return Snapshot(
                recorded.state(start.checkpoint.id), recorded.load, start.counts, events
            )

        def waiting(machine: Machine) -> None:
            progress.report("Replaying", min(machine.time, self.end), self.end)

        machine = Machine(self.program, recorded, observer)
        first = (lambda: kept.snapshot) if kept else snapshot
        replay = Playback(machine, first, self._reader.damaged, waiting)
        replay.start = start
        self._replays.add(replay)
        return replay

    def advance(self, replay: Playback, until: int, test: Test | None = None) -> bool:
        """Run a replay on to a time, or until a test holds, and take snapshots on the way."""
        if test is None:
            return self._approach(replay, until, lambda at: until - at.time, lambda at: False)
        keep = SnapshotTaker(self.snapshots, replay.start.checkpoint.id).keep_if_due
        return replay.advance(until, lambda at: keep(at) or test(at))

    def _approach(
        self, replay: Playback, until: int, left: Callable[[Machine], int], test: Test
    ) -> bool:
        """Do the same, given how many visits are at least ``left`` before the test can hold.

        It takes snapshots only near there, and passes over the visits in between at full speed.
        """
        taker = SnapshotTaker(self.snapshots, replay.start.checkpoint.id)
        return replay.advance(until, lambda at: taker.approach(at, left(at)) or test(at))

    def _candidates(self, latest: int) -> list[Start]:
        """Return the latest start, and some earlier ones from which a replay can go all the way."""
        whole = [each for each in self.starts[1:latest] if each.checkpoint.is_whole]
        return [
            self.starts[latest],
            *whole[: -_EARLIER_STARTS - 1 : -1],
            *self.starts[: latest > 0],
        ]

    def replay_at(self, time: int, observer: Observer | None = None) -> Playback:
        """Return a replay that is paused at a time, or raise ``Unreachable``."""
        latest, why, reached = self.start_before(time), "it holds no checkpoint", None
        for start in self._candidates(latest) if latest >= 0 and time < self.end else ():
            replay = self.begin(start, time, observer)
            if self.advance(replay, time):
                return replay
            if reached is None:
                why, reached = replay.why_ended, replay.machine.time
            if not self._may_do_better(replay):
                break
        if reached is not None:
            self.gaps.add((reached, self.end_of(latest)))
        raise Unreachable(self._explained(why))

    def _may_do_better(self, failed: Playback) -> bool:
        """Tell whether a replay may have failed only for what its own checkpoint lacks."""
        return "checkpoint" in failed.why_ended

    def _explained(self, why: str) -> str:
        if self.index.largest_refused and "budget" in why:
            size = byte_size(self.index.largest_refused)
            return f"{why}. Something of {size} was left out, so record with a larger --budget"
        return f"{why}. Record with a larger --budget" if "budget" in why else why

    def windows(
        self, first: int, last: int, lines: Collection[int] | None
    ) -> list[tuple[int, int]]:
        """Cut a stretch of time at its checkpoints and snapshots.

        Those parts are left out in which none of ``lines``, by their places in a count, is visited.
        """
        found = []
        for place in range(max(self.start_before(first), 0), self.start_before(last - 1) + 1):
            start, end = self.starts[place], min(self.end_of(place), last)
            after = self.starts[place + 1].counts if place + 1 < len(self.starts) else self.totals
            if lines is None or any(start.counts[each] != after[each] for each in lines):
                begin = max(start.time, first)
                inner = (x for x in self.snapshots.times(start.checkpoint.id) if begin < x < end)
                edges = [begin, *inner, end]
                found += [pair for pair in pairwise(edges) if pair[0] < pair[1]]
        return found

    def scan(
        self,
        first: int,
        last: int,
        test: Test,
        observer: Observer | None = None,
        keeps: bool = True,
    ) -> Playback | None:
        """Test each visit from a time up to another, and return a replay at the first that holds.

        It passes over what it cannot reach, which is added to ``gaps``. It ``keeps`` snapshots.
        """
        while first < last:
            try:
                replay = self.replay_at(first, observer)
            except Unreachable:
                return None
            if test(replay.machine):
                return replay
            if self.advance(replay, last, test) if keeps else replay.advance(last, test):
                return replay if replay.machine.time < last else None
            first = max(replay.machine.time, first + 1)
        return None

    def stretches(
        self, first: int, last: int, lines: Collection[int] | None
    ) -> Iterator[tuple[int, int]]:
        """Yield the same as ``windows``, but cut only at checkpoints."""
        joined: dict[int, tuple[int, int]] = {}
        for begin, end in self.windows(first, last, lines):
            place = self.start_before(begin)
            joined[place] = joined.get(place, (begin,))[0], end
        yield from joined.values()

    # Visits

    def find(self, visit: Visit) -> Playback:
        """Return a replay that is paused before a visit, or raise ``Unreachable``."""
        total, place = self.visits_of(visit.file, visit.line), self.place(visit.file, visit.line)
        if not 0 < visit.number <= total:
            nearest = (
                self.nearest(Visit(visit.file, visit.line, min(max(visit.number, 1), total)))
                if total
                else None
            )
            ran = (
                f"has {counted(total, 'visit')}, so no visit {visit.number:,}"
                if total
                else "never ran"
            )
            raise Unreachable(f"{place} {ran}", nearest)
        try:
            return self._find(visit)
        except Unreachable as error:
            why = f"the trace cannot give visit {visit.number:,} of {place}: {error.why}"
            failure = Unreachable(why, self.nearest(visit))
            failure.wanted = visit
            raise failure from None

    def _segment_of(self, index: int, number: int) -> int:
        return bisect.bisect_left(self.starts, number, key=lambda each: each.counts[index]) - 1

    def _find(self, visit: Visit) -> Playback:
        index, before = self.program.index[visit.file, visit.line], visit.number - 1
        place = self._segment_of(index, visit.number)
        start, last = self.starts[max(place, 0)], self.end_of(place)
        times = self.snapshots.times(start.checkpoint.id)
        kept = (self.snapshots.before(start.checkpoint.id, each) for each in times)
        first = max(
            (x.time for x in kept if x and x.snapshot.counts[index] <= before), default=start.time
        )

        def is_there(at: Machine) -> bool:
            return at.index == index and at.counts[index] == before

        while first < last:
            replay = self.replay_at(first)
            machine = replay.machine
            if is_there(machine) or self._approach(
                replay, last, lambda at: before - at.counts[index], is_there
            ):
                if is_there(machine):
                    return replay
                break
            first = max(machine.time, first + 1)
        raise Unreachable("a replay takes another path than the run did")

    def nearest(self, visit: Visit) -> Visit | None:
        """Return the nearest visit of the same line that the trace can give."""
        index, seen = self.program.index[visit.file, visit.line], list[int]()

        def note(machine: Machine) -> bool:
            if machine.index == index:
                seen.append(machine.counts[index] + 1)
            return bool(seen) and machine.index == index and seen[-1] >= visit.number

        def least_distance(stretch: tuple[int, int]) -> int:
            place = self.start_before(stretch[0])
            after = self.starts[place + 1].counts if place + 1 < len(self.starts) else self.totals
            return max(
                self.starts[place].counts[index] + 1 - visit.number, visit.number - after[index], 0
            )

        for stretch in sorted(self.stretches(0, self.end, [index]), key=least_distance):
            if any(abs(each - visit.number) <= least_distance(stretch) for each in seen):
                break
            self.scan(*stretch, note)
        number = min(seen, key=lambda each: abs(each - visit.number), default=None)
        return None if number is None else Visit(visit.file, visit.line, number)

    # Checks

    def known_verdict(self, start: Start) -> Verdict | None:
        return self._verdicts.get(start.checkpoint.id)

    def verdict(self, start: Start) -> Verdict:
        """Replay from a checkpoint to the next, and compare the values there with the run's."""
        if start.checkpoint.id not in self._verdicts:
            self._verdicts[start.checkpoint.id] = self._check(start)
        return self._verdicts[start.checkpoint.id]

    def _check(self, start: Start) -> Verdict:
        later = next((each for each in self.starts if each.time > start.time), None)
        if later is None:
            return Verdict(False, "recomputed, and not checked, as no checkpoint follows")
        replayed, real = self.begin(start), self.begin(later)
        taker = SnapshotTaker(self.snapshots, start.checkpoint.id)  # For steps back from anywhere.
        is_paused = replayed.advance(later.time, lambda at: taker.approach(at, None))
        ours, theirs = replayed.machine, real.machine
        if not is_paused and ours.time <= later.time and "had ended" not in replayed.why_ended:
            return Verdict(False, f"recomputed, and not checked, as {replayed.why_ended}")
        if ours.counts != later.counts or (
            is_paused and not real.why_ended and ours.index != theirs.index
        ):
            return Verdict(False, "recomputed, and may be wrong: the run itself took another path")
        found = differences(ours, theirs)
        if not found:
            return Verdict(True)
        names, error = abridged(sorted(found, key=lambda x: -found[x]), 3), max(found.values())
        if error < _ROUNDING:
            note = f"{names} drifted by {error:.0e} up to the next checkpoint"
            return Verdict(False, f"recomputed with NumPy's rounding: {note}")
        size = "" if error == math.inf else f" by {error:.0e}"
        note = f"at the next checkpoint, {names} differed from the run's{size}"
        return Verdict(False, f"recomputed, and may be wrong: {note}")


def last_own_line(statement: ast.stmt) -> int:
    """Return the last line of a simple statement, or of the head of a compound one."""
    if not hasattr(statement, "body") and not hasattr(statement, "cases"):
        return statement.end_lineno or statement.lineno
    heads = (
        x
        for x in ast.iter_child_nodes(statement)
        if isinstance(x, ast.expr | ast.arguments | ast.withitem)
    )
    ends = (getattr(y, "end_lineno", 0) for x in heads for y in ast.walk(x))
    return max(statement.lineno, *ends, 0)
