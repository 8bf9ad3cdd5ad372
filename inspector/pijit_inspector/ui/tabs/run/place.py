"""Shows where in the run the view is: in time, and in the stack of calls."""

import os

from pijit.trace.checkpoints import OVERFLOW, WARNING
from pijit_inspector.queries.run.timeline import Timeline
from pijit_inspector.queries.store.trace import source_lines
from pijit_inspector.ui.tabs.run.movement import Mover
from pijit_inspector.ui.tabs.run.state import RunState
from pijit_inspector.ui.widgets.listing import Listing, ListRow
from pijit_inspector.ui.widgets.scrubber import MARKS, Mark, Scrubber
from pijit_inspector.ui.widgets.text import plain
from pijit_inspector.ui.widgets.theme import QUIET


class RunScrubber(Scrubber):
    def __init__(self, mover: Mover) -> None:
        super().__init__("scrubber", mover.to_time)
        self._state = mover.state
        self._spanned: tuple[Timeline, int] | None = None

    def _span(self, timeline: Timeline) -> None:
        kinds = ((x.time, WARNING if x.kind == OVERFLOW else x.kind) for x in timeline.marks)
        marks = [Mark(time, kind) for time, kind in kinds if kind in MARKS]
        self.set_run(timeline.end - 1, marks, timeline.gaps.copy())

    def draw(self) -> None:
        state = self._state
        timeline, visit, trip = state.timeline, state.scene.visit, state.scene.trip
        if self._spanned != (timeline, len(timeline.gaps)):
            self._spanned = timeline, len(timeline.gaps)
            self._span(timeline)
        total = timeline.visits_of(visit.file, visit.line)
        label = plain(
            (os.path.basename(state.trace.files[visit.file].path), "bold"),
            f" · visit {visit.number:,} of {total:,}" if total else "",
            "" if trip is None else f" · trip {trip:,}",
        )
        self.show(label, state.cursor.time)


class StackList(Listing):
    """The running calls, innermost last. Moving its cursor selects a frame."""

    def __init__(self, state: RunState) -> None:
        super().__init__("stack", lambda depth, _: state.stay(depth))
        self._state = state

    def draw(self) -> None:
        trace, frames = self._state.trace, self._state.cursor.frames

        def row(depth: int) -> ListRow:
            name, file, line = frames[depth]
            place = f"  {os.path.basename(trace.files[file].path)}:{line}  "
            text = source_lines(trace, file)[line - 1].strip()
            return ListRow(plain((name, "bold"), (place, QUIET), text))

        self.show("Calls", len(frames), row, self._state.depth)
