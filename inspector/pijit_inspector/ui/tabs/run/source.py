"""The source around the present line, and the keys that act on the line under its cursor."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from pijit.trace.checkpoints import Visit
from pijit_inspector.queries.run.stops import Stop
from pijit_inspector.queries.store.trace import QueryError, Trace, remembered, source_lines
from pijit_inspector.queries.store.wording import counted
from pijit_inspector.ui.charts import time_bars
from pijit_inspector.ui.panes.explanations import marked_source
from pijit_inspector.ui.tabs.run import breakpoints
from pijit_inspector.ui.tabs.run.movement import Mover
from pijit_inspector.ui.widgets.commands import Command, two_way
from pijit_inspector.ui.widgets.listing import BREAKPOINT, GUTTER, Listing, ListRow
from pijit_inspector.ui.widgets.picker import PickerItem, filtering
from pijit_inspector.ui.widgets.text import Styled, plain
from pijit_inspector.ui.widgets.theme import QUIET, WARNING

PRESENT = ("▷", "bold blue")
_CUT = 8
"""The counts of visits are worth this many columns at the end of the longer lines."""


@remembered
def _usual_width(trace: Trace, file: int) -> int:
    """Return a width that three in four of a file's lines fit."""
    widths = sorted(len(line) for line in source_lines(trace, file) if line.strip())
    return widths[len(widths) * 3 // 4] if widths else 0


class RunSource(Listing):
    """One file of the program. Moving its cursor does not move in the run."""

    def __init__(self, mover: Mover) -> None:
        super().__init__("source", self._moved)
        self._mover, self._state, self._host = mover, mover.state, mover.host
        self.file, self.line = 0, 1
        self.gutter_clicked = lambda row: self._toggle_breakpoint(row + 1)

    @property
    def place(self) -> tuple[int, int]:
        return self.file, self.line

    def look_at(self, file: int, line: int) -> None:
        self.file, self.line, self.first_column = file, line, 0

    def _margin(self, line: int, digits: int, count_width: int) -> Styled:
        """Draw a line's number, and if there is room its visits and its share of the run's time."""
        state, visits = self._state, self._state.timeline.visits_of(self.file, line)
        is_present = (self.file, line) == state.scene.frame[1:]
        number = plain(
            (f"{line:>{digits}}", "bold" if is_present else QUIET), PRESENT if is_present else " "
        )
        count = plain((f"{f'{visits:,}×' if visits else '':>{count_width}} ", QUIET), number)
        share = plain(time_bars.margin(state.trace, self.file, line), " ", count)
        room = self.inner_size[0] - GUTTER - _usual_width(state.trace, self.file)
        return share if share.width <= room else count if count.width <= room + _CUT else number

    def draw(self) -> None:
        state, file = self._state, self.file
        scene, count = state.scene, len(source_lines(state.trace, file))
        stopping = {x.line for x in state.stops if (x.kind, x.file) == ("line", file)}
        count_width = len(f"{max(state.timeline.totals, default=0):,}×")

        def row(index: int) -> ListRow:
            line = index + 1
            return ListRow(
                marked_source(state.trace, file, line, None),
                file == scene.frame.file and line in scene.lines,
                BREAKPOINT if line in stopping else (" ", ""),
                self._margin(line, len(str(count)), count_width),
            )

        is_caller = scene.depth < len(state.cursor.frames) - 1
        usual = "the program waits here" if state.is_present else "before this line runs"
        note = plain((state.reason, f"bold {WARNING}")) if state.reason else usual
        self.show(
            f"Source · {state.trace.files[file].path}",
            count,
            row,
            self.line - 1,
            note="inside a call from this line" if is_caller else note,
        )

    def _moved(self, index: int, activated: bool) -> None:
        self.line = index + 1
        if activated:
            self.ask_visit()

    def _with_statement(self, line: int, act: Callable[[int], object]) -> None:
        """Act on the first line of the statement that a line is in, or say why there is none."""
        try:
            first = self._state.timeline.line_at(self.file, line)
        except QueryError as error:
            self._host.show_message(f"{error}.")
        else:
            act(first)

    def _toggle_breakpoint(self, line: int) -> None:
        self._with_statement(line, partial(breakpoints.toggle_line, self._state, self.file))

    def _run_to(self, direction: int) -> None:
        self._with_statement(
            self.line, lambda line: self._mover.run_on(direction, Stop("line", self.file, line))
        )

    def _offer_visits(self, line: int) -> None:
        state, file = self._state, self.file
        total = state.timeline.visits_of(file, line)
        if not total and not self._mover.has_future:
            self._host.show_message(f"Line {line} never ran.")
            return
        past = state.cursor.machine.counts[state.timeline.program.index[file, line]]
        following = past + 1 + ((file, line) == state.cursor.frames[-1][1:])
        usual = {"the next": following, "the one before": past, "the first": 1, "the last": total}

        def choice(number: int, aside: str = "") -> PickerItem:
            go = partial(self._mover.to_visit, Visit(file, line, number))
            return PickerItem(plain(f"Visit {number:,}"), go, aside)

        def offer(typed: str) -> Iterator[PickerItem]:
            digits = re.sub("[,_ ]", "", typed)
            if re.fullmatch("[0-9]{1,18}", digits):
                absent = "run on to it" if self._mover.has_future else "there is none"
                yield choice(int(digits), "" if 0 < int(digits) <= total else absent)
            elif not digits:
                yield from (choice(n, aside) for aside, n in usual.items() if 0 < n <= total)

        title = f"Line {line} has {counted(total, 'visit')}"
        self._host.open_picker(title, "the number of a visit", offer, "Type a whole number.")

    def ask_visit(self) -> None:
        self._with_statement(self.line, self._offer_visits)

    def _ask_file(self) -> None:
        def show(file: int) -> None:
            frame = self._state.scene.frame
            self.look_at(file, frame.line if file == frame.file else 1)

        paths = self._state.trace.files
        items = [
            PickerItem(plain(paths[each.file].path), partial(show, each.file), each.module)
            for each in self._state.timeline.index.files
        ]
        self._host.open_picker("The program's files", "a file", filtering(items), "No file fits.")

    def line_commands(self) -> Iterator[Command]:
        """List the keys that work whichever pane is active."""
        yield Command("v", "Go to any visit of the cursor's line", self.ask_visit, "visit")
        toggle = partial(self._toggle_breakpoint, self.line)
        yield Command("b", "Breakpoint on the cursor's line", toggle, "break")
        edit = partial(breakpoints.edit, self._state, self.file)
        yield Command("B", "List, set and clear the run's breakpoints", edit)
        yield two_way("u", "U", "Run to the cursor's line", self._run_to)
        yield Command("F", "Show another file of the program", self._ask_file)

    def commands(self) -> Iterable[Command]:
        yield Command("enter", "Go to a visit of this line", self.choose)
        yield from super().commands()
