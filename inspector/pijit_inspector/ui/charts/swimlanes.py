"""Tasks against time, with one lane for each core or thread."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from functools import partial
from itertools import groupby
from typing import Any, TypeVar

from rich.cells import cell_len

from pijit_inspector.queries.model.schedule import Schedule
from pijit_inspector.queries.model.timetable import TaskBar
from pijit_inspector.queries.store.wording import byte_size, clipped, nanoseconds, printable
from pijit_inspector.ui.charts.time_pane import LABEL_WIDTH, PLAYHEAD, TimePane, labelled
from pijit_inspector.ui.widgets.text import Styled, StyledRun, cells_of, plain
from pijit_inspector.ui.widgets.theme import QUIET, kernel_colour

T = TypeVar("T")
_MAX_CACHED = 1024
CHOSEN = "strong"
MAX_LANE_HEIGHT, MAX_LABEL_WIDTH = 3, 26
# The glyph that fills a task, and the narrower one that parts it from the next.
_WHOLE, _TOP, _BODY = ("▆", "▖"), ("▄", "▖"), ("█", "▌")


def _on_bar(style: str) -> str:
    """Return the style for text on a bar of this style."""
    colour, _, is_dim = style.partition(" ")
    return f"text on_{colour} half" if is_dim else f"page on_{colour}"


def _fitted(name: str, width: int) -> str:
    """Cut a name to a width, with one character for each cell."""
    return "".join(c if cell_len(c) == 1 else "·" for c in printable(clipped(name, width)))


def _label(cells: list[StyledRun], kernels: list[int | None], schedule: Schedule) -> None:
    """Name each kernel once in a lane, at the first place where its bar has room."""
    named: set[int | None] = {None}
    for start, kernel in enumerate(kernels):
        if kernel in named or kernel is None:
            continue
        label = schedule.name(kernel, short=True)
        under = slice(start, start + len(label))
        if kernels[under] != [kernel] * len(label):
            continue
        is_apart = not (start and cells[start - 1][0].isalnum())
        is_bare = all(glyph in "▆█" and style != CHOSEN for glyph, style in cells[under])
        if is_apart and is_bare:
            cells[under] = cells_of(label, _on_bar(cells[start][1]))
            named.add(kernel)


def _left_out(schedule: Schedule, rows: list[tuple[int, bool]]) -> str:
    """Say which lanes have no row. Empty if all have one."""
    hidden = len(schedule.lanes) - sum(is_labelled for _, is_labelled in rows)
    if not hidden:
        return ""
    busy = schedule.busy_lanes
    above = bisect_left(busy, rows[0][0]) if rows else 0
    below = len(busy) - bisect_right(busy, rows[-1][0]) if rows else 0
    counts = {"busy above": above, "busy below": below, "idle": hidden - above - below}
    parts = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    return f"lanes not shown: {parts}"


class Swimlanes(TimePane):
    """A schedule's lanes. ``picked`` is called with a task that was clicked, and whether twice."""

    def __init__(self, name: str, unit: str, picked: Callable[[int, bool], object]) -> None:
        super().__init__(name)
        self.unit, self.picked = unit, picked
        self.schedule: Schedule | None = None
        self.chosen: int | None = None
        self.kernels: Collection[int] = ()
        self.linked: dict[int, str] = {}
        """A mark for each task that the chosen one needs, or that needs it."""
        self.hides_future = self.shows_path = False
        self._cache: dict[Hashable, Any] = {}

    def use(self, schedule: Schedule | None) -> None:
        if schedule is not self.schedule:
            self.schedule, self.chosen, self._cache, self.linked = schedule, None, {}, {}
            if schedule and schedule.graph.clock:
                self._adapt_to(schedule)
            self.reset_axis(schedule.length if schedule else 1)

    def _adapt_to(self, schedule: Schedule) -> None:
        """Take on the time unit and the longer lane names of another tool's schedule."""
        graph = schedule.graph
        if graph.unit == "ns":
            self.unit, self.format_tick = "time", lambda count: nanoseconds(count) if count else "0"
        else:
            self.unit, self.format_tick = graph.unit, "{:,}".format
        longest = max(map(len, graph.lanes), default=0) + 2
        self.margin = min(max(longest, LABEL_WIDTH), MAX_LABEL_WIDTH)

    @property
    def extras(self) -> list[str]:
        """The rows under the lanes."""
        if self.schedule is None:
            return []
        wanted = {"trip": self.schedule.trips, "memory": self.schedule.summary.memory}
        return [name for name, data in wanted.items() if data]

    def height_within(self, most: int) -> int:
        """Return the height for whole lanes, the axis and the frame, aiming at ``most``."""
        if self.schedule is None:
            return 4
        fixed = 3 + len(self.extras)
        rows = self._rows_within(self.schedule, max(most - fixed, 2))
        return len(rows) + bool(_left_out(self.schedule, rows)) + fixed

    def _rows(self, schedule: Schedule) -> list[tuple[int, bool]]:
        return self._rows_within(schedule, max(self.inner_size[1] - 1 - len(self.extras), 1))

    def _rows_within(self, schedule: Schedule, room: int) -> list[tuple[int, bool]]:
        """List each row's lane and whether it is labelled. Idle cores are the first left out."""
        lanes: Sequence[int] = range(len(schedule.lanes))
        if len(lanes) > room:
            room = max(room - 1, 1)  # One row says which lanes are left out.
            lanes = schedule.busy_lanes
        if len(lanes) > room:
            place = 0 if self.chosen is None else bisect_left(lanes, schedule.lane_of(self.chosen))
            lanes = lanes[max(0, min(place - room // 2, len(lanes) - room)) :][:room]
        busy = sum(bool(schedule.lanes[lane]) for lane in lanes)
        tall = min(1 + (room - len(lanes)) // max(busy, 1), MAX_LANE_HEIGHT)
        heights = {lane: tall if schedule.lanes[lane] else 1 for lane in lanes}
        return [(lane, row == heights[lane] - 1) for lane in lanes for row in range(heights[lane])]

    def _cached(self, key: Hashable, make: Callable[[], T]) -> T:
        """Make a row, or reuse it while what it shows stays. Most keys change one lane or none."""
        if (key := (key, self.left, self.span, self.columns)) not in self._cache:
            if len(self._cache) > _MAX_CACHED:
                self._cache.clear()
            self._cache[key] = make()
        made: T = self._cache[key]
        return made

    def _bars(self, schedule: Schedule, lane: int) -> list[TaskBar | None]:
        edges = self._cached("edges", lambda: list(map(self.time_at, range(self.columns + 1))))
        bars = list(self._cached(lane, lambda: schedule.bars(lane, edges)))
        if self.chosen is not None and schedule.lane_of(self.chosen) == lane:
            chosen = schedule.bar(self.chosen)
            if 0 <= (column := self.column(chosen.start)) < len(bars):
                bars[column] = chosen  # However short it is, it must be seen.
        return bars

    def _style(self, schedule: Schedule, task: int, kernel: int) -> str:
        colour = kernel_colour(kernel)
        if task == self.chosen and not self.hides_future:
            return CHOSEN
        if self.shows_path:
            return colour if schedule.is_critical(task) else "faint"
        lit, inside = self.kernels, schedule.graph.kernels[kernel].inside
        is_lit = not lit or kernel in lit or (inside and any(each in lit for each in inside))
        return colour if is_lit else f"{colour} dim"

    def _lane(
        self, schedule: Schedule, lane: int, is_top: bool, is_labelled: bool
    ) -> list[StyledRun]:
        bars, cells = self._bars(schedule, lane), list[StyledRun]()
        body, end = _BODY if not is_top else _WHOLE if is_labelled else _TOP
        for bar, run in groupby(bars):
            width = len(list(run))
            if bar is None:
                cells += [(" ", "")] * width
                continue
            task, kernel = bar.task, bar.kernel
            style, start = self._style(schedule, task, kernel), len(cells)
            if self.hides_future and bar.start > self.time:
                cells += [("·", style)] * width
                continue
            cells += [(body, style)] * (width - 1) + [(end if width > 2 else body, style)]
            mark = f"◆{task}" if task == self.chosen else self.linked.get(task)
            if self.hides_future or not mark:
                mark = ""
            elif width <= len(mark):
                mark = mark[0]
            if name := schedule.graph.kernels[kernel].name:
                mark = _fitted(f"{mark[:1]}{name}", width - 1) if width > 3 else mark
            if mark and is_labelled:
                cells[start : start + len(mark)] = cells_of(mark, f"bold {_on_bar(style)}")
        playhead = self.column(self.time)
        is_name = (
            schedule.graph.clock and 0 <= playhead < len(cells) and cells[playhead][0].isalnum()
        )
        if 0 <= playhead < len(cells) and CHOSEN not in cells[playhead][1] and not is_name:
            cells[playhead] = ("│", PLAYHEAD)
        if is_labelled and not schedule.graph.clock:
            _label(cells, [bar and bar.kernel for bar in bars], schedule)
        return cells

    def _trips(self, schedule: Schedule) -> list[StyledRun]:
        """Mark where each trip of a loop starts, with its number where that fits."""
        cells = [(" ", QUIET)] * self.columns
        trips, starts = schedule.trips, schedule.starts

        def column_of(task: int) -> int:
            return self.column(starts[task])

        place = bisect_left(trips, 0, key=column_of)
        while place < len(trips) and 0 <= (column := column_of(trips[place])) < len(cells):
            label = f"╵{'.'.join(map(str, schedule.tasks[trips[place]].trip))}"
            if column <= len(cells) - len(label):
                cells[column : column + len(label)] = cells_of(label, QUIET)
            place = bisect_left(trips, column + len(label) + 1, place + 1, key=column_of)
        return cells

    def row_count(self) -> int:
        if self.schedule is None:
            return 0
        rows = self._rows(self.schedule)
        return 1 + len(rows) + bool(_left_out(self.schedule, rows)) + len(self.extras)

    def _lane_row(self, schedule: Schedule, lane: int, is_top: bool, is_labelled: bool) -> Styled:
        is_chosen = self.chosen is not None and schedule.lane_of(self.chosen) == lane
        busy = "".join(f"{share:>4.0%}" for share in schedule.summary.utilisation[lane:][:1])
        title, room = schedule.graph.lanes[lane], self.margin - 2
        title = title if len(title) <= room else f"{title[: room - 9]}…{title[-8:]}"
        name = f"{'▶' if is_chosen else ' '}{title:<7}{busy}" if is_labelled else ""
        style = "bold" if is_chosen else "" if schedule.lanes[lane] else QUIET
        return labelled((name, style), self._lane(schedule, lane, is_top, is_labelled), self.margin)

    def _memory_row(self, schedule: Schedule) -> Styled:
        peak = schedule.most_memory(0, math.inf)
        size = byte_size(peak).replace("iB", "").replace(" ", "")
        if len(size) > 4 and "." in size:  # The label has no room for a fraction.
            size = f"{float(size[:-1]):.0f}{size[-1]}"
        return labelled((f" memory{size:>5}", QUIET), self.levels(schedule.most_memory, peak))

    def rows(self, first: int, count: int) -> list[Styled]:
        if (schedule := self.schedule) is None:
            return []
        lines, above = [self.axis(self.unit)], None
        playhead = self.time if self.hides_future else self.column(self.time)
        look = (playhead, self.hides_future, self.shows_path, frozenset(self.kernels))
        marks: dict[int, list[tuple[int, str]]] = defaultdict(list)
        for task, mark in (*self.linked.items(), (self.chosen, "◆")):
            if task is not None:
                marks[schedule.lane_of(task)].append((task, mark))
        rows = self._rows(schedule)
        for lane, is_labelled in rows:
            row = (lane, above != lane, is_labelled)
            lines.append(
                self._cached((row, look, *marks[lane]), partial(self._lane_row, schedule, *row))
            )
            above = lane
        if left_out := _left_out(schedule, rows):
            lines.append(plain((f" ⋮ {left_out}", QUIET)))
        if "trip" in self.extras:
            lines.append(
                self._cached("trip", lambda: labelled((" trip", QUIET), self._trips(schedule)))
            )
        if "memory" in self.extras:
            lines.append(self._cached("memory", partial(self._memory_row, schedule)))
        return lines[first : first + count]

    def clicked(self, x: int, row: int, times: int) -> None:
        if (schedule := self.schedule) and 0 < row <= len(rows := self._rows(schedule)):
            task = schedule.nearest(rows[row - 1][0], self.time_at(x - self.margin + 0.5))
            if task is not None:
                self.picked(task, times > 1)
