"""Makes the tapes of stretches of a run, and keeps the last few."""

import ast
import copy
from collections import ChainMap
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from pijit.interpreter.expressions import ExpressionCompiler
from pijit.interpreter.frames import Frame
from pijit.interpreter.machine import Machine
from pijit.interpreter.placeholders import Lost, Outside
from pijit.utils.muting import muted
from pijit_inspector.queries.run.origins.notes import Notes
from pijit_inspector.queries.run.origins.records import Seen
from pijit_inspector.queries.run.origins.tape import Tape
from pijit_inspector.queries.run.timeline import Playback, Timeline, Unreachable
from pijit_inspector.queries.store.trace import QueryError

_EARLIER_STARTS = 8
MOST_BYTES = 192 << 20
"""A tape that outgrows this begins again, and those that are kept are about twice this in all."""


@dataclass(eq=False)
class Question:
    """An expression that the user has typed, for a frame at the end of a stretch."""

    text: str
    tree: ast.expr
    depth: int
    recalled: dict[str, Any] = field(default_factory=dict)
    """The values of those of its variables that the checkpoint left out."""


@dataclass(frozen=True)
class Stretch:
    """All that is needed to make the same tape again."""

    start: int
    """The place of the checkpoint that its replay begins at."""
    first: int
    last: int
    question: Question | None = None


@dataclass(eq=False)
class Reel:
    """The notes of a stretch, and what the program had at its end."""

    stretch: Stretch
    notes: Notes
    roots: dict[Hashable, Any]
    counts: list[int]
    """The visits of each line before the stretch."""
    answer: Seen | None = None


def _is_recursing(machine: Machine) -> bool:
    return len({each.scope for each in machine.frames}) < len(machine.frames)


def _evaluate(machine: Machine, tape: Tape, question: Question) -> Seen:
    frame = machine.frames[question.depth]
    source, nodes = copy.copy(frame.source), list(ast.walk(question.tree))
    parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
    parents[question.tree] = frame.statement
    source.owners = ChainMap(dict.fromkeys(nodes, frame.scope), source.owners)  # type: ignore[assignment]
    source.parents = ChainMap(parents, source.parents)  # type: ignore[assignment]
    frame.source = source
    frame.globals.setdefault("np", machine.library.get("numpy"))
    evaluate = ExpressionCompiler(source, True).expression(question.tree)
    machine.frames = machine.frames[: question.depth + 1]
    try:
        with muted():
            machine.detached(lambda: evaluate(frame))
    except Outside as outside:
        raise QueryError(f"{question.text} is not known: {outside.placeholder.why}") from None
    except (Lost, Exception) as error:
        raise QueryError(f"{question.text}: {error}") from None
    return tape.value_of(frame, question.tree)


def _put_back(frame: Frame, recalled: dict[str, Any]) -> None:
    for name, value in recalled.items():
        if name in frame.scope.locals or name in frame.cells:
            frame.set(name, value)
        else:
            frame.globals[name] = value


class Reels:
    """Any method may raise ``Unreachable``."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self._kept: list[Reel] = []

    def of(self, stretch: Stretch) -> Reel:
        """Return the reel of a stretch that has had one."""
        found = next((each for each in self._kept if each.stretch == stretch), None)
        return self._keep(found or self._record(stretch, True))

    def before(self, time: int) -> Reel:
        """Return the reel of a short stretch that ends at a time."""
        own = (x for x in self._kept if x.stretch.question is None and x.stretch.last == time)
        found = next(own, None)
        return self._keep(found) if found else self.around(time - 1, time)

    def around(self, first: int, last: int) -> Reel:
        """Return a reel that has all from one time to another, or to the program's end."""
        place = self._start_for(first)
        for earlier in range(place, max(place - _EARLIER_STARTS, 0), -1):
            try:
                return self._keep(self._record(Stretch(earlier, first, last), False))
            except Unreachable as error:  # A replay cannot finish some statements that it resumes.
                if "under way" not in error.why:
                    raise
        return self._keep(self._record(Stretch(0, first, last), False))

    def asking(self, time: int, question: Question) -> Reel:
        """Return a reel that has only a question and its answer."""
        return self._keep(self._record(Stretch(self._start_for(time), time, time, question), True))

    def _keep(self, reel: Reel) -> Reel:
        self._kept = [*(each for each in self._kept if each is not reel), reel]
        while sum(each.notes.size for each in self._kept[:-1]) > MOST_BYTES or len(self._kept) > 16:
            del self._kept[0]
        return reel

    def _start_for(self, time: int) -> int:
        """Return the place of a checkpoint that leads to a time, and leave snapshots on the way."""
        replay = self.timeline.replay_at(time)
        replay.close()
        return next(n for n, each in enumerate(self.timeline.starts) if each is replay.start)

    def _begin(self, stretch: Stretch, tape: Tape) -> Playback:
        """Return an observed replay from as near before a stretch as one can start."""
        timeline = self.timeline
        replay = timeline.begin(timeline.starts[stretch.start], stretch.first, tape)
        # A frame's visit is told from its line's count, which a recursive call has moved on.
        for earlier in reversed(timeline.starts[: stretch.start + 1]):
            if stretch.question or not _is_recursing(replay.machine):
                break
            replay = timeline.begin(earlier, -1, tape)
            if earlier.checkpoint.follows_gap:
                break
        return replay

    def _record(self, stretch: Stretch, is_exact: bool) -> Reel:
        """Tape a stretch. Unless it ``is_exact``, the tape may begin a little before it."""
        first, last, question = stretch.first, stretch.last, stretch.question
        tape, counts = Tape(), list[int]()
        replay = self._begin(stretch, tape)
        machine, began = replay.machine, replay.machine.time

        def visiting(machine: Machine) -> None:
            is_full = tape.notes.size > MOST_BYTES and machine.time <= first
            if tape.first < 0 or is_full or (is_exact and machine.time == first):
                if question and machine.time == last:
                    _put_back(machine.frames[question.depth], question.recalled)
                tape.begin(machine)
                counts[:] = machine.counts
            tape.visiting(machine)

        try:
            if not replay.why_ended:
                visiting(machine)
            if not replay.advance(last, visiting) and last < self.timeline.end:
                raise Unreachable(replay.why_ended)
            if not replay.why_ended and machine.time > began:
                visiting(machine)
            taped = Stretch(stretch.start, tape.first, last, question)
            reel = Reel(taped, tape.notes, tape.roots(machine), counts)
            reel.answer = _evaluate(machine, tape, question) if question else None
            return reel
        finally:
            replay.close()
            machine.observer = None
