"""Works out, while the user reads, what a move had no time for."""

import contextlib
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from pijit_inspector.queries.arrays import elements
from pijit_inspector.queries.arrays.summary import Summary, exact_summary
from pijit_inspector.queries.run import history
from pijit_inspector.queries.run.cursor import Cursor
from pijit_inspector.queries.run.recalling import is_left_out
from pijit_inspector.queries.run.scene import Scene, named_in
from pijit_inspector.queries.run.timeline import Start, Timeline, Verdict
from pijit_inspector.queries.store import progress
from pijit_inspector.queries.store.trace import QueryError
from pijit_inspector.ui.widgets.latest import InBackground, LatestJob

QUIET_SECONDS = 0.12
"""It waits this long after a move, so as not to slow a key that is held down."""
Samples = dict[str, list[float]]
Apply = Callable[[], object]
"""Puts what a thread has found in its place, in turn with the keys."""


class Refiner:
    """Recalls variables, checks the replay, samples histories and prepares the way back.

    Each stage uses replays of its own. ``changed`` is called after each.
    """

    def __init__(self, in_background: InBackground, changed: Callable[[], None]) -> None:
        self._job, self._changed = LatestJob(in_background), changed
        self.is_busy = False
        self.verdict: Verdict | None = None
        self.summaries: dict[str, Summary] = {}
        """Those of the arrays that are too large to read while drawing."""
        self.samples: Samples = {}
        self._sampled: dict[tuple[int, int], Samples] = {}
        self._function: object = None
        self._timeline: Timeline | None = None
        self._scene: Scene | None = None

    def follow(self, scene: Scene) -> None:
        """Start on a scene, unless it is under way or done. One that was stopped starts again."""
        if scene is self._scene:
            return
        self._scene = scene
        if scene.cursor.timeline is not self._timeline:
            self._timeline, self._sampled = scene.cursor.timeline, {}
        # Until this line has its own, those of the function's last line keep the rows steady.
        kept = self.samples if scene.frame[:2] == self._function else {}
        self.samples, self._function = self._sampled.get(scene.frame[1:], kept), scene.frame[:2]
        self.verdict, self.summaries, self.is_busy = scene.cursor.known_verdict, {}, True
        self._next(self._stages(scene, scene.cursor.time))

    def stop(self) -> None:
        if self.is_busy:
            self._job.cancel()
            self._scene, self.is_busy = None, False

    def _next(self, stages: Iterator[Callable[[], Apply | None]]) -> None:
        if (stage := next(stages, None)) is None:
            self.is_busy = False
            self._changed()
            return

        def work() -> Apply | None:
            with contextlib.suppress(QueryError):  # What cannot be reached stays unknown.
                return stage()
            return None

        def done(apply: Apply | None) -> None:
            if apply:
                apply()
                self._changed()
            self._next(stages)

        self._job.start(work, done)

    def _stages(self, scene: Scene, now: int) -> Iterator[Callable[[], Apply | None]]:
        own, timeline = scene.cursor.twin(), scene.cursor.timeline
        yield _wait
        place = timeline.start_before(now)
        begin, end = timeline.starts[place].time, timeline.end_of(place)
        way_back = [partial(_prepare_way_back, timeline, begin)] if begin > 1 else []
        if now - begin < (end - begin) // 4:
            yield from way_back
        if any(map(is_left_out, scene.values.values())):
            yield partial(_recall, scene, own, now, is_thorough=False)
        yield partial(self._summarise, scene)
        if self.verdict is None:
            yield partial(self._check, timeline, scene.cursor.start)
        line = scene.frame[1:]
        if line not in self._sampled and timeline.visits_of(*line) > 1:
            yield partial(self._sample, timeline, line)
        yield from way_back
        if any(map(is_left_out, scene.values.values())):
            yield partial(_recall, scene, own, now, is_thorough=True)
            yield partial(self._summarise, scene)

    def _summarise(self, scene: Scene) -> Apply:
        found = {
            name: exact_summary(np.asarray(value))
            for name, value in scene.values.items()
            if isinstance(value, np.ndarray)
            and value.size > elements.BLOCK
            and name not in self.summaries
        }
        return partial(self.summaries.update, found)

    def _check(self, timeline: Timeline, start: Start) -> Apply:
        return partial(setattr, self, "verdict", timeline.verdict(start))

    def _sample(self, timeline: Timeline, line: tuple[int, int]) -> Apply:
        found = history.samples(timeline, *line)

        def apply() -> None:
            self.samples = self._sampled[line] = found

        return apply


def _wait() -> None:
    time.sleep(QUIET_SECONDS)
    progress.report("Waiting", 1, 1)


def _prepare_way_back(timeline: Timeline, checkpoint: int) -> None:
    """Replay up to a checkpoint's time, which leaves snapshots for the steps back over it."""
    timeline.replay_at(checkpoint - 1)


def _recall(scene: Scene, own: Cursor, now: int, is_thorough: bool) -> Apply:
    if own.time != now:
        own.seek(now)
    for depth in sorted(own.depths_seen_from(scene.depth), reverse=True):
        own.recall(depth, is_thorough=is_thorough)
    variables, globals = named_in(own, scene.depth)

    def apply() -> None:
        for shown, found in ((scene.variables, variables), (scene.globals, globals)):
            for name in [name for name, value in shown.items() if is_left_out(value)]:
                if name in found:
                    shown[name] = found[name]
                else:
                    del shown[name]

    return apply
