"""The array browser: the keys, the jumps and the mouse of a pane that shows one array."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
from textual import events

from pijit_inspector.queries.arrays import elements, search
from pijit_inspector.queries.arrays.elements import Index, Source
from pijit_inspector.queries.arrays.summary import Summary, exact_summary, largest_change
from pijit_inspector.ui.charts import heat
from pijit_inspector.ui.panes.arrays import dialogs
from pijit_inspector.ui.panes.arrays.outlook import HISTOGRAM, MAP, MODES, NUMBERS
from pijit_inspector.ui.panes.arrays.pane import ArrayPane
from pijit_inspector.ui.widgets.commands import Command, two_way
from pijit_inspector.ui.widgets.pane import WHEEL_ROWS

_DOWN, _ACROSS = 0, 1


class ArrayBrowser(ArrayPane):
    """Shows any 2-D slice of an array as a heat map and as numbers, with a cursor."""

    companions: Callable[[], dialogs.Values] | None = None
    """Gives the other values that are saved with the array in an ``.npz`` file."""
    _stepped = 0
    """Which of the axes that are not shown is stepped along, counted from the last."""
    _is_dragging_map = _has_dragged = False

    def _move(self, side: int, distance: int, pans: bool = False) -> None:
        side = _ACROSS if self.place.axes[_DOWN] is None else side
        self.place.step(self.place.axes[side], distance, pans)
        self.repaint()

    def _arrow(self, side: int, direction: int) -> None:
        """Move by an element, or where there is only the map by one of its cells."""
        if self.mode == HISTOGRAM:
            self.outlook.step_bin(direction)
            self.repaint()
            return
        axis = self.outlook.map_axes(self.room)[side]
        self._move(side, direction * (len(axis.span) // axis.groups if self.mode == MAP else 1))

    def _pan(self, side: int, direction: int) -> None:
        side = _ACROSS if self.place.axes[_DOWN] is None else side
        self._move(side, direction * max(len(self.place.window[side]) // 4, 1), pans=True)

    def _to_corner(self, direction: int) -> None:
        self.place.put([size - 1 if direction > 0 else 0 for size in self.place.sizes])
        self.repaint()

    def _fit(self) -> None:
        self.place.fit()
        self.repaint()

    def _next_mode(self, direction: int) -> None:
        outlook = self.outlook
        outlook.mode, outlook.bin = (
            MODES[(MODES.index(outlook.mode) + direction) % len(MODES)],
            None,
        )
        self.repaint()

    def _toggle_log(self) -> None:
        self.outlook.is_log, self.outlook.bin = not self.outlook.is_log, None
        self.repaint()

    def _toggle_local(self) -> None:
        self.outlook.is_local = not self.outlook.is_local
        self.repaint()

    @property
    def _stepped_axis(self) -> int:
        others = self.place.others
        return others[-1 - self._stepped % len(others)]

    def _step_slice(self, direction: int) -> None:
        self.place.step(self._stepped_axis, direction)
        self.repaint()

    def _next_stepped_axis(self) -> None:
        self._stepped += 1
        self.host.show_message(f"The keys , and . now step along axis {self._stepped_axis}.")

    # Jumps.

    def _jump(self, find: Callable[[Source], Index | None], nothing: str) -> None:
        """Search as a job, which shows its progress and which escape cancels."""
        subject = self.subject

        def arrive(index: Index | None) -> None:
            if subject is self.subject and index is not None:
                self.go_to(index)
            elif subject is self.subject:
                self.host.show_message(nothing)

        self.host.runner.start(partial(find, subject.source), arrive)

    def _jump_by_summary(self, pick: Callable[[Summary], Index | None], nothing: str) -> None:
        subject = self.subject

        def arrive(exact: Summary) -> None:
            subject.settle(exact)
            if subject is self.subject:
                self._jump(lambda _: pick(exact), nothing)

        if subject.summary.is_exact:
            arrive(subject.summary)
        else:
            self.host.runner.start(partial(exact_summary, subject.source), arrive)

    def _to_extreme(self, direction: int) -> None:
        self._jump_by_summary(
            lambda known: known.high_at if direction > 0 else known.low_at, "No element is finite."
        )

    def _to_spoiled(self, is_nan: bool) -> None:
        """Go to the first NaN or infinity, or from one to the next."""
        find, word = (search.next_nan, "NaN") if is_nan else (search.next_infinity, "infinity")
        here, known = self.place.index, self.subject.summary
        if find(np.array([elements.element(self.subject.source, here)])) is not None:
            self._jump(lambda source: find(source, here), f"This is the last {word}.")
        elif known.is_exact:
            first = known.first_nan if is_nan else known.first_infinity
            self._jump(lambda _: first, f"There is no {word}.")
        else:
            self._jump(find, f"There is no {word}.")

    def _to_largest_change(self) -> None:
        self.show_change(partial(self._jump_by_summary, largest_change, "No element has changed."))

    def _save(self) -> None:
        dialogs.ask_file(self.host, self.variable, self.array, self.companions)

    def _number_commands(self) -> Iterator[Command]:
        modes = "{Next|Previous} mode: map and numbers, map, numbers, histogram"
        yield two_way("m", "M", modes, self._next_mode, "mode")
        if self.mode not in (NUMBERS, HISTOGRAM):
            yield two_way("+ =", "- _", "Zoom {in|out}", self.zoom, "zoom")
            yield Command("f", "Fit the whole slice", self._fit)
            yield Command("L", "Scale to what is in view, or to the array", self._toggle_local)
        yield two_way("}", "{", "To the {maximum|minimum}", self._to_extreme, "min max")
        for key, word, hint in (("!", "NaN", "NaN"), ("I", "infinity", "")):
            title = f"To the first {word}, or from one to the next"
            yield Command(key, title, partial(self._to_spoiled, word == "NaN"), hint)
        yield Command("l", "Switch between a linear and a log scale", self._toggle_log)

    def commands(self) -> Iterable[Command]:
        if self.index is not None:
            yield from self._element_commands()
        if self.variable:
            yield Command("E", "Save the array as .npy or .npz", self._save, "save")

    def _element_commands(self) -> Iterator[Command]:
        asked = self.host, self.variable, self.place, self.repaint
        yield Command("enter", "Choose this element", self.choose)
        if elements.is_numeric(self.subject.source.dtype) and self.subject.source.size > 1:
            yield from self._number_commands()
        if self.place.others:
            title = f"{{Next|Previous}} slice along axis {self._stepped_axis}"
            yield two_way(".", ",", title, self._step_slice, "slice")
        if len(self.place.others) > 1:
            yield Command("A", "Step along another axis", self._next_stepped_axis)
        if len(self.place.shape) > 1:
            yield Command("a", "Choose the axes to show", partial(dialogs.ask_axes, *asked))
        yield Command("@", "Type an index or a slice", partial(dialogs.ask_index, *asked), "index")
        yield Command("d", "Show the change, or the values", self.toggle_change, "change")
        yield Command("D", "To the largest change", self._to_largest_change)
        yield two_way("down j", "up k", "Move {down|up}", partial(self._arrow, _DOWN))
        yield two_way("right", "left", "Move {right|left}", partial(self._arrow, _ACROSS))
        yield two_way("shift+down J", "shift+up K", "Pan {down|up}", partial(self._pan, _DOWN))
        yield two_way("shift+right", "shift+left", "Pan {right|left}", partial(self._pan, _ACROSS))
        page = max(self.page - 1, 1)
        yield two_way(
            "pagedown", "pageup", "A page {down|up}", lambda x: self._move(_DOWN, x * page)
        )
        yield two_way("end", "home", "To the slice's {end|start}", self._to_corner)

    # The mouse.

    def zoom(self, direction: int) -> None:
        self.place.zoom(direction, [axis.room for axis in self.outlook.map_axes(self.room)])
        self.repaint()

    def _is_map_at(self, x: int) -> bool:
        return self.mode != HISTOGRAM and x < self.outlook.table_start(self.subject, self.room)

    def _point_at(self, x: int, y: int) -> None:
        """Move the cursor into a cell of the map, unless it is there."""
        room = self.room
        rows, columns = self.outlook.map_axes(room)
        tall = heat.values_per_cell(room.has_colour)
        spans = rows.elements(y * tall, tall), columns.elements(x)
        places = zip(self.place.cursor, spans, strict=True)
        self.place.put([at if at in span else span[len(span) // 2] for at, span in places])

    def clicked(self, x: int, row: int, times: int) -> None:
        if self._has_dragged:
            return
        if self.mode == HISTOGRAM:
            self.outlook.click_bin(x)
        elif row == self.inner_size[1] - 1 > 0:
            return
        elif times > 1:  # The first click has moved the cursor, and perhaps the numbers.
            self.choose()
        elif self._is_map_at(x):
            self._point_at(x, row)
        else:
            start = self.outlook.table_start(self.subject, self.room)
            self.place.put(self.outlook.table.cursor_at(x - start, row) or self.place.cursor)
        self.repaint()

    def wheel(self, direction: int, x: int) -> None:
        """Over the map, zoom about the mouse. Over the numbers, scroll."""
        if self.index is None or self.mode == HISTOGRAM:
            return
        if self._is_map_at(x):
            self._point_at(x, self.app.mouse_position.y - self.region.y - self.FIRST_ROW)
            self.zoom(-direction)
        else:
            down, across = self.place.axes
            self.place.step(across if down is None else down, direction * WHEEL_ROWS)
            self.repaint()

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._is_dragging_map = self.index is not None and self._is_map_at(event.x - 1)
        self._has_dragged, self._slack = False, [0.0, 0.0]

    def dragged(self, columns: int, rows: int) -> None:
        """Pull the map along. What is less than an element is kept for the next move."""
        if not (self._is_dragging_map and (rows or columns)) or self.index is None:
            return
        self._has_dragged, room = True, self.room
        dots = rows * heat.values_per_cell(room.has_colour), columns
        for side, axis in enumerate(self.outlook.map_axes(room)):
            wanted = self._slack[side] - dots[side] * len(axis.span) / axis.dots
            self._slack[side] = wanted - round(wanted)
            self.place.slide(self.place.axes[side], round(wanted))
        self.repaint()
