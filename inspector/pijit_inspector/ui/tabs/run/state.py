"""Where the Run view is in the run. Every move goes through ``RunState.go``."""

from collections.abc import Callable
from typing import Any, TypeVar

from pijit.trace.checkpoints import Visit
from pijit_inspector.queries.run.cursor import Cursor, Hit, nearest_time
from pijit_inspector.queries.run.evaluating import Expression
from pijit_inspector.queries.run.scene import Scene, changes_since, scene_at
from pijit_inspector.queries.run.stops import Stop
from pijit_inspector.queries.run.timeline import Timeline, Unreachable, timeline_of
from pijit_inspector.queries.store import progress
from pijit_inspector.queries.store.trace import QueryError
from pijit_inspector.ui.view import ViewHost

T = TypeVar("T")
Target = Hit | Visit | int
"""A time with the reason for stopping there, a visit, or a time."""
Find = Callable[[Cursor], Target | None]
"""Looks from a cursor, which it must not move, for a place to go to."""


def _seek(cursor: Cursor, target: Target, now: int) -> None:
    """Go to a target. If it is in a gap, raise ``Unreachable`` with the visit past that."""
    if isinstance(target, Visit):
        cursor.seek_visit(target)
        return
    time = target.time if isinstance(target, Hit) else target
    try:
        cursor.seek(time)
    except Unreachable as error:
        cursor.seek(nearest_time(cursor.timeline, time, 1 if time > now else -1))
        nearest = None if cursor.time == now else cursor.visit
        raise Unreachable(f"the trace cannot give that visit: {error.why}", nearest) from None


def _reason(target: Target, start: Cursor, end: Cursor) -> str:
    """Say why a move stopped, and whether its search had to leave something out."""
    reason = target.reason if isinstance(target, Hit) else ""
    has_passed_gap = end.timeline.has_gap_between(start.time, end.time)
    if isinstance(target, Visit) or start.time < 0 or not has_passed_gap:
        return reason
    return f"{reason or 'Stopped'}, past visits that the trace cannot give"


class RunState:
    """The scene on show, the breakpoints and the pinned expressions.

    Two cursors take turns: a move takes the spare one to the new place. So the values on show never
    change, and a move that fails or is cancelled leaves them as they were.

    ``arrived`` is called after each move, and ``failed`` with why one could not be made.
    """

    def __init__(
        self, host: ViewHost, arrived: Callable[[], None], failed: Callable[[QueryError], None]
    ) -> None:
        self.host, self.trace = host, host.navigator.trace
        self._arrived, self._failed = arrived, failed
        self.stops: list[Stop] = host.debugger.stops if host.debugger else []
        self.pinned: list[Expression] = []
        self.reason = ""
        """Why the last move stopped where it did."""
        self.leaving: Callable[[], object] = lambda: None
        """It is called before each move."""
        self._scene: Scene | None = None
        self._spare: Cursor | None = None

    @property
    def is_ready(self) -> bool:
        """Whether it has come to a first place. Until then there is no scene and no cursor."""
        return self._scene is not None

    @property
    def scene(self) -> Scene:
        assert self._scene is not None
        return self._scene

    @property
    def cursor(self) -> Cursor:
        """The cursor on show. It is another object after each move."""
        return self.scene.cursor

    @property
    def timeline(self) -> Timeline:
        return self.cursor.timeline

    @property
    def is_present(self) -> bool:
        """Whether a live program waits at the visit on show, with real frames."""
        return self.host.debugger is not None and self.host.debugger.present == self.scene.visit

    @property
    def depth(self) -> int:
        """The place of the selected frame among the cursor's."""
        return self.scene.depth

    @property
    def address(self) -> str:
        return f"run:time {self.cursor.time} {self.depth}" if self.is_ready else "run"

    def _cursors(self) -> tuple[Cursor, Cursor]:
        """Return a cursor at the present place and a spare one, on all the run that there is."""
        timeline = timeline_of(self.trace)
        if self._scene and self.timeline is timeline:
            here = self.cursor
        else:
            here = Cursor(timeline)
            if self._scene:
                here.seek_visit(self.cursor.visit)
        if self._spare is None or self._spare.timeline is not timeline:
            self._spare = here.twin()
        return here, self._spare

    def run(self, work: Callable[[], T], done: Callable[[T], object]) -> None:
        """Do work as a job that holds the keys. A ``QueryError`` is passed to ``failed``."""

        def attempt() -> T | QueryError:
            try:
                return work()
            except QueryError as error:
                return error

        def finish(outcome: T | QueryError) -> None:
            if isinstance(outcome, QueryError):
                self._failed(outcome)
            else:
                done(outcome)

        self.host.runner.start(attempt, finish)

    def go(
        self,
        find: Find,
        nowhere: Callable[[], object] = lambda: None,
        *,
        depth: int = -1,
        is_jump: bool = False,
        then: Callable[[], object] | None = None,
    ) -> None:
        """Go to the place that ``find`` gives, or call ``nowhere`` if it gives none.

        The user can go back from a move that ``is_jump``. ``then`` is called once it is there.
        """

        def travel() -> tuple[Scene, str] | None:
            here, spare = self._cursors()
            here.scout = spare
            try:
                target = find(here)
            finally:
                here.scout = None
            if target is None:
                return None
            _seek(spare, target, here.time)
            scene = scene_at(self.trace, spare, min(depth, len(spare.frames) - 1), self.pinned)
            if self._scene:
                scene.changed = changes_since(self._scene, scene)
            return scene, _reason(target, here, spare)

        def arrive(found: tuple[Scene, str] | None) -> None:
            if found is None:
                self.host.redraw()
                nowhere()
                self._mention_gaps()
                return
            if is_jump and self._scene:
                self.host.navigator.remember(self.address)
            self._spare = self._scene.cursor if self._scene else None
            self._scene, self.reason = found
            self._arrived()
            if then:
                then()

        self.leaving()
        self.run(travel, arrive)

    def _mention_gaps(self) -> None:
        """Qualify the message of a search that found nothing, if it could not look everywhere."""
        if self._scene and self.timeline.gaps and self.host.message:
            outcome = self.host.message.partition(". ")[0].rstrip(".")
            self.host.show_message(f"{outcome}, but the gaps (┄) were not searched.")

    def stay(self, depth: int) -> None:
        """Look again at the present visit, in the frame at a depth."""
        self.go(lambda cursor: Hit(cursor.time, self.reason), depth=depth)

    def toggle_pin(self, expression: Expression) -> None:
        others = [each for each in self.pinned if each.text != expression.text]
        self.pinned = others if len(others) < len(self.pinned) else [*others, expression]
        self.stay(self.depth)

    def evaluate(self, expression: Expression) -> Any:
        """Return an expression's value in the selected frame. Call it in a job.

        It is worked out in a replay of its own, so nothing that it does reaches the run's values.
        """
        own = self.cursor.twin()
        own.seek(self.cursor.time)
        own.recalled_for(expression, depth := self.depth)
        return progress.awaited("Evaluating", lambda: own.evaluate(expression, depth))
