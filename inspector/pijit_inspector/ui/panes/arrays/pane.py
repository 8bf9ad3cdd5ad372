"""A pane that shows one array, or its change. ``browser`` adds the keys and the mouse."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pijit_inspector.queries.arrays import elements, text
from pijit_inspector.queries.arrays.elements import Array, Index
from pijit_inspector.queries.arrays.summary import exact_summary
from pijit_inspector.queries.arrays.viewport import Viewport
from pijit_inspector.ui.panes.arrays.outlook import (
    BOTH,
    HISTOGRAM,
    NUMBERS,
    Outlook,
    Room,
    first_that_fits,
)
from pijit_inspector.ui.panes.arrays.subject import Subject
from pijit_inspector.ui.view import ViewHost
from pijit_inspector.ui.widgets.pane import Pane
from pijit_inspector.ui.widgets.text import Styled, plain
from pijit_inspector.ui.widgets.theme import QUIET, WARNING

Previous = Callable[[], Array | None]
_REMEMBERED = 32


class ArrayPane(Pane):
    """``chosen`` is given the index of an element on which the user presses enter or clicks twice.

    An array must not change while it is shown, since threads read it.
    """

    def __init__(self, name: str, host: ViewHost, chosen: Callable[[Index], object]) -> None:
        super().__init__(name)
        self.host, self._chosen = host, chosen
        self.variable, self.array = "", np.empty(0)
        self._values = self._subject_of(self.array)
        self._change: Subject | None = None
        self._previous: Previous | None = None
        self._visit: object = None
        self._wants_change, self._why_no_change = False, ""
        self.outlook = Outlook(Viewport(()), BOTH)
        self._outlooks: dict[tuple[str, Index], Outlook] = {}
        self._rows: list[Styled] = []
        self.data = self._data

    def _subject_of(self, source: elements.Source) -> Subject:
        return Subject(source, self.host.in_background, self.repaint)

    def show(
        self, name: str, array: Array, previous: Previous | None = None, visit: object = None
    ) -> None:
        """Show an array, at the place where one of this name and shape was last looked at.

        ``previous`` gives its earlier value, or None. It runs as a job, and only for a change.
        Nothing is read again while the name, the array object and the ``visit`` are the same.
        """
        self._previous = previous
        if array is self.array and (name, visit) == (self.variable, self._visit):
            return
        self._visit = visit
        self.pause()
        self.variable, self.array, self._change, self._why_no_change = name, array, None, ""
        self._values = self._subject_of(np.asarray(array))
        self.title, self.note = name, ""
        self.empty = f"{text.type_text(self._values.source)} has no elements."
        key = name, np.shape(array)
        outlook = self._outlooks.pop(key, None) or Outlook(Viewport(key[1]), BOTH)
        outlook.mode, self.outlook = self.outlook.mode, outlook
        self._outlooks = dict([*self._outlooks.items(), (key, outlook)][-_REMEMBERED:])
        if self._wants_change and self._values.source.size:
            self.show_change()
        self.repaint()

    def show_nothing(self, why: str, title: str = "") -> None:
        self.pause()
        self.variable, self.array, self._change = "", np.empty(0), None
        self._values = self._subject_of(self.array)
        self.title, self.note, self.empty = title, "", why
        self.repaint()

    def pause(self) -> None:
        """Stop the work in the background. It starts again when the pane is next drawn."""
        for subject in filter(None, (self._values, self._change)):
            subject.pause()

    def on_unmount(self) -> None:
        self.pause()

    @property
    def subject(self) -> Subject:
        return self._change if self._wants_change and self._change else self._values

    @property
    def place(self) -> Viewport:
        return self.outlook.place

    @property
    def mode(self) -> str:
        return self.outlook.mode_for(self.subject)

    @property
    def index(self) -> Index | None:
        """The index of the element under the cursor, or None if there is no element."""
        return self.place.index if self._values.source.size else None

    def go_to(self, index: Sequence[int]) -> None:
        """Move the cursor to an element. Raise a ``ValueError`` if the array has none there."""
        if self.index is None:
            raise ValueError("The array has no elements.")
        self.place.go_to(index)
        self.outlook.bin = None
        self.repaint()

    def show_change(self, then: Callable[[], None] = lambda: None) -> None:
        """Show the change since the earlier value, and call ``then`` if there is one."""
        values = self._values

        def compare(before: Array | None) -> None:
            if values is not self._values:
                return
            try:
                if before is None:
                    raise ValueError("it has no earlier value")
                change = elements.change_since(np.asarray(before), np.asarray(self.array))
            except ValueError as error:
                self._why_no_change = str(error)
                self.host.show_message(f"{self.variable} has no change to show: {error}.")
            else:
                values.pause()
                self._change = self._subject_of(change)
                then()
            self.repaint()

        self._wants_change = True
        if self._change:
            values.pause()
            then()
            self.repaint()
        elif self._previous:
            self.host.runner.start(self._previous, compare)
        else:
            compare(None)

    def toggle_change(self) -> None:
        if self._wants_change and (self._change or self._why_no_change):
            self.pause()
            self._wants_change, self._why_no_change = False, ""
            self.repaint()
        else:
            self.show_change()

    def choose(self) -> None:
        self._chosen(self.place.index)

    def _data(self) -> dict[str, Any]:
        subject = self.subject
        known = exact_summary(subject.source).data()
        return {"name": self.variable, "is_change": subject.is_change, **known}

    # Drawing.

    @property
    def room(self) -> Room:
        return Room(*self.inner_size, bool(self.host.palette.colours))

    def row_count(self) -> int:
        return 0 if self.index is None else self.inner_size[1]

    def _title(self) -> Styled:
        place = self.place
        parts = place.parts(self.outlook.table.window if self.mode == NUMBERS else place.window)
        index = f"[{', '.join(parts)}]" if parts and self.mode != HISTOGRAM else ""
        down, across = place.axes
        is_turned = index and down is not None and across is not None and down > across
        return plain(
            ("change of " if self.subject.is_change else "", WARNING),
            f"{self.variable}{index}{' transposed' if is_turned else ''}",
            (" · no change to show" if self._why_no_change else "", WARNING),
            (" · mask ignored" if isinstance(self.array, np.ma.MaskedArray) else "", WARNING),
        )

    def _readout(self) -> Styled:
        """Give the cursor's index and exact value. In a narrow pane the value comes first."""
        at, subject = self.place.index, self.subject
        value = plain((text.exact_text(elements.element(subject.source, at)), "bold text"))
        where = text.index_text(at)
        if isinstance(subject.source, elements.Change):
            ends = (subject.source.before, subject.source.now)
            before, now = (text.exact_text(elements.element(each, at)) for each in ends)
            choices = [plain(f"{where} {before} → {now}, by ", value), plain(f"{where} by ", value)]
        else:
            choices = [plain(f"{where} = ", value), plain(f"{where.replace(' ', '')}=", value)]
        return first_that_fits([*choices, value], self.inner_size[0] - 4)

    def rows(self, first: int, count: int) -> list[Styled]:
        self._rows = [] if self.index is None else self.outlook.draw(self.subject, self.room)
        if not self._rows:
            return []
        title, kind = self._title(), text.type_text(self._values.source)
        choices = [plain(title, (f"  {kind}", QUIET)), title]
        self.title, self.note = first_that_fits(choices, self.inner_size[0] - 4), self._readout()
        return self._rows[first : first + count]

    def lines(self) -> list[str]:
        """Give what was last drawn. A job asks for this, and must not start background work."""
        drawn = [plain(self.title), *self._rows, plain(self.note)]
        return [line.text.rstrip() for line in drawn]
