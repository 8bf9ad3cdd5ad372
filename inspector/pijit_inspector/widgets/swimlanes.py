"""Tasks against time, with one lane for each core."""

import math
from dataclasses import dataclass
from itertools import groupby

from rich.text import Text
from textual import events
from textual.geometry import Size
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from pijit_inspector.queries.schedule import Schedule
from pijit_inspector.widgets.paint import QUIET, plain

LABEL_WIDTH = 13
_LEVELS = " ▁▂▃▄▅▆▇█"
_COLOURS = ("blue", "green", "magenta", "yellow", "cyan", "red")
CHOSEN = "bright_white"
MAX_LANE_HEIGHT = 4
ROWS_LEFT_FOR_OTHERS = 14
# The glyph that fills a task, and the narrower one that parts it from the next.
_WHOLE, _TOP, _BODY = "▆▖", "▄▖", "█▌"
Cell = tuple[str, str]


def kernel_colour(kernel: int) -> str:
    return _COLOURS[kernel % len(_COLOURS)]


def _size(count: int) -> str:
    """At most four characters."""
    for unit in "BKMGT":
        if count < 1000:
            return f"{count}{unit}"
        count = round(count / 1024)
    return "huge"


def _round_step(at_least: float) -> int:
    power = 10 ** math.floor(math.log10(max(at_least, 1)))
    return int(next(power * factor for factor in (1, 2, 5, 10) if power * factor >= at_least))


def _label(cells: list[Cell], kernels: list[int | None], schedule: Schedule) -> None:
    """Name each kernel once in a lane, at the first place where its bar has room."""
    named: set[int | None] = {None}
    for start, kernel in enumerate(kernels):
        label = "" if kernel is None else schedule.name(kernel, short=True)
        under = slice(start, start + len(label))
        has_room = kernel not in named and kernels[under] == [kernel] * len(label)
        if has_room and all(glyph in "▆█" and style != CHOSEN for glyph, style in cells[under]):
            cells[under] = [(letter, f"reverse {cells[start][1]}") for letter in label]
            named.add(kernel)


class Swimlanes(Widget, can_focus=True):
    """Shows ``span`` cycles from ``left``. The playhead is at ``time``."""

    ALLOW_SELECT = False

    @dataclass
    class Picked(Message):
        task: int

    def __init__(self, id: str) -> None:
        super().__init__(id=id, classes="pane")
        self.schedule: Schedule | None = None
        self.empty = ""
        self.left, self.span, self.time = 0.0, 1.0, 0.0
        self.chosen: int | None = None
        self.kernels: frozenset[int] = frozenset()
        self.hides_future = self.shows_path = False

    @property
    def extras(self) -> list[str]:
        """The rows under the lanes."""
        if self.schedule is None:
            return []
        return ["trip"] * bool(self.schedule.trips) + ["memory"] * bool(
            self.schedule.summary.memory
        )

    @property
    def columns(self) -> int:
        return max(self.size.width - LABEL_WIDTH, 1)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        """Whole lanes and the axis, and no more."""
        lanes = len(self.schedule.lanes) if self.schedule else 1
        room = max(viewport.height - ROWS_LEFT_FOR_OTHERS - len(self.extras), 2)
        return (lanes * min(room // lanes, MAX_LANE_HEIGHT) or room) + 1 + len(self.extras)

    def set_window(self, left: float, span: float) -> None:
        length = self.schedule.length if self.schedule else 1
        self.span = min(max(span, self.columns), length)
        self.left = max(0, min(left, length - self.span))
        self.refresh()

    def zoom(self, factor: float) -> None:
        """The playhead keeps its place on the screen."""
        share = (self.time - self.left) / self.span
        anchor, share = (self.time, share) if 0 <= share <= 1 else (self.left + self.span / 2, 0.5)
        self.set_window(self.left, self.span / factor)
        self.set_window(anchor - share * self.span, self.span)

    def seek(self, time: float) -> None:
        self.time = time
        if not self.left <= time < self.left + self.span:
            self.set_window(time - self.span / 4, self.span)
        self.refresh()

    def _rows(self, schedule: Schedule) -> list[tuple[int, bool]]:
        """The lane of each row and whether it is labelled. Idle cores go first if room is short."""
        room, lanes = (
            max(self.size.height - 1 - len(self.extras), 1),
            list(range(len(schedule.lanes))),
        )
        if len(lanes) > room:
            lanes = [lane for lane in lanes if schedule.lanes[lane]]
        if len(lanes) > room and self.chosen is not None:
            place = lanes.index(schedule.lane_of(self.chosen))
            lanes = lanes[max(0, min(place - room // 2, len(lanes) - room)) :]
        height = max(1, min(room // max(len(lanes), 1), MAX_LANE_HEIGHT))
        return [(lane, row == height - 1) for lane in lanes for row in range(height)]

    def _column(self, time: float) -> int:
        column = math.floor((time - self.left) / self.span * self.columns)
        return column - (time == self.left + self.span)

    def _tasks(self, schedule: Schedule, lane: int) -> list[int | None]:
        width = self.span / self.columns
        edges = [self.left + column * width for column in range(self.columns)]
        tasks = [schedule.task_during(lane, edge, edge + width) for edge in edges]
        if self.chosen is not None and schedule.lane_of(self.chosen) == lane:
            column = self._column(schedule.tasks[self.chosen].start)
            if 0 <= column < len(tasks):
                tasks[column] = self.chosen  # However short it is, it must be seen.
        return tasks

    def _task_cells(self, schedule: Schedule, task: int, width: int, shape: str) -> list[Cell]:
        kernel = schedule.kernel_of(task)
        body, end, style = shape[0], shape[1], kernel_colour(kernel)
        if self.hides_future and schedule.tasks[task].start > self.time:
            return [("·", style)] * width
        if task == self.chosen and not self.hides_future:
            style = CHOSEN
        elif self.shows_path:
            style = style if task in schedule.critical else QUIET
        elif self.kernels and self.kernels.isdisjoint(
            [kernel, *schedule.graph.kernels[kernel].inside]
        ):
            style += " dim"
        return [(body, style)] * (width - 1) + [(end if width > 2 else body, style)]

    def _lane(self, schedule: Schedule, lane: int, is_top: bool, is_labelled: bool) -> list[Cell]:
        tasks, cells = self._tasks(schedule, lane), []
        shape = _BODY if not is_top else _WHOLE if is_labelled else _TOP
        for task, run in groupby(tasks):
            width = len(list(run))
            if task is None:
                cells += [(" ", "")] * width
            else:
                cells += self._task_cells(schedule, task, width, shape)
        if (
            is_labelled
            and not self.hides_future
            and self.chosen is not None
            and self.chosen in tasks
        ):
            start, name = tasks.index(self.chosen), f"◆{self.chosen}"
            name = name if tasks.count(self.chosen) > len(name) else name[0]
            cells[start : start + len(name)] = [(letter, f"reverse {CHOSEN}") for letter in name]
        playhead = self._column(self.time)
        if 0 <= playhead < len(cells) and CHOSEN not in cells[playhead][1]:
            cells[playhead] = ("│", "bold bright_white")
        if is_labelled:
            _label(
                cells,
                [None if task is None else schedule.kernel_of(task) for task in tasks],
                schedule,
            )
        return cells

    def _axis(self) -> list[Cell]:
        cells, step = [(" ", QUIET)] * self.columns, _round_step(self.span / self.columns * 12)
        for tick in range(math.ceil(self.left / step) * step, int(self.left + self.span), step):
            label, column = f"╷{tick:,}", self._column(tick)
            if column >= 0 and column + len(label) <= len(cells):
                cells[column : column + len(label)] = [(letter, QUIET) for letter in label]
        if 0 <= (playhead := self._column(self.time)) < len(cells):
            cells[playhead] = ("▼", "bold bright_white")
        return cells

    def _trips(self, schedule: Schedule) -> list[Cell]:
        """A mark where each trip starts, with its number where that fits."""
        cells, free_from = [(" ", QUIET)] * self.columns, 0
        for task in (schedule.tasks[number] for number in schedule.trips):
            label, column = f"╵{'.'.join(map(str, task.trip))}", self._column(task.start)
            if free_from <= column <= len(cells) - len(label):
                cells[column : column + len(label)] = [(letter, QUIET) for letter in label]
                free_from = column + len(label) + 1
        return cells

    def _memory(self, schedule: Schedule) -> list[Cell]:
        width, peak = self.span / self.columns, schedule.most_memory(0, math.inf)
        edges = (self.left + column * width for column in range(self.columns))
        shares = (max(schedule.most_memory(edge, edge + width), 0) / max(peak, 1) for edge in edges)
        return [(_LEVELS[math.ceil(share * (len(_LEVELS) - 1))], QUIET) for share in shares]

    def _line(self, y: int) -> Text:
        schedule = self.schedule
        if schedule is None:
            lines = plain((self.empty, f"italic {QUIET}")).wrap(self.app.console, self.columns)
            return plain(" ", lines[y] if y < len(lines) else "")
        rows = self._rows(schedule)
        if y > len(rows) + len(self.extras):
            return Text()
        if y > len(rows):
            name = self.extras[y - len(rows) - 1]
            peak = _size(schedule.most_memory(0, math.inf)) * (name == "memory")
            label = (f" {name:<7}{peak:>4}", QUIET)
            cells = self._trips(schedule) if name == "trip" else self._memory(schedule)
        elif y:
            lane, is_labelled = rows[y - 1]
            is_top = y == 1 or rows[y - 2][0] != lane
            is_chosen = self.chosen is not None and schedule.lane_of(self.chosen) == lane
            busy = "".join(f"{share:>4.0%}" for share in schedule.summary.utilisation[lane:][:1])
            name = f"{'▶' if is_chosen else ' '}{schedule.graph.lanes[lane]:<7}{busy}" * is_labelled
            label = (name, "bold" if is_chosen else "" if schedule.lanes[lane] else QUIET)
            cells = self._lane(schedule, lane, is_top, is_labelled)
        else:
            label, cells = (" cycle", QUIET), self._axis()
        runs = groupby(cells, key=lambda cell: cell[1])
        return plain(
            (label[0][:LABEL_WIDTH].ljust(LABEL_WIDTH), label[1]),
            *(("".join(glyph for glyph, _ in run), style) for style, run in runs),
        )

    def render_line(self, y: int) -> Strip:
        strip = Strip(self._line(y).render(self.app.console))
        return strip.adjust_cell_length(self.size.width).apply_style(self.rich_style)

    def on_click(self, event: events.Click) -> None:
        offset, schedule = event.get_content_offset(self), self.schedule
        if offset is None or schedule is None or not 0 < offset.y <= len(self._rows(schedule)):
            return
        time = self.left + (offset.x - LABEL_WIDTH + 0.5) * self.span / self.columns
        if (task := schedule.nearest(self._rows(schedule)[offset.y - 1][0], time)) is not None:
            self.post_message(self.Picked(task))
