"""A stage as text, alone or as a diff in which the changed words are marked."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from rich.cells import cell_len

from pijit.trace.events import Line
from pijit_inspector.queries.flow import slices
from pijit_inspector.queries.model import stages
from pijit_inspector.queries.navigation import regions, rewrites, selection
from pijit_inspector.queries.navigation.breakpoints import op_name
from pijit_inspector.queries.navigation.regions import RegionTree
from pijit_inspector.queries.navigation.rewrites import ChangedLine, Showing
from pijit_inspector.queries.navigation.selection import Selection
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.wording import counted, printable
from pijit_inspector.ui.tabs.ir import node_notes
from pijit_inspector.ui.tabs.ir.outline import Outline
from pijit_inspector.ui.view import View
from pijit_inspector.ui.widgets.listing import (
    BREAKPOINT,
    CHANGED,
    CUT_COLUMNS,
    GONE,
    NEW,
    Listing,
    ListRow,
)
from pijit_inspector.ui.widgets.pane import Pane
from pijit_inspector.ui.widgets.text import Styled, joined, plain
from pijit_inspector.ui.widgets.theme import ASIDE, BAD, GOOD, WARNING

CONTEXT_COLUMNS = 16
_MARKS = {
    rewrites.GONE: GONE,
    rewrites.NEW: NEW,
    rewrites.REWIRED: CHANGED,
    rewrites.MOVED: ("↕", "bold magenta"),
}
_WORD_COLOURS = {rewrites.GONE: BAD, rewrites.NEW: GOOD, rewrites.REWIRED: WARNING}
_FOLDED = ("▸", "bold blue")
Annotator = Callable[[Styled, Line], Styled]


def _column(text: str, index: int) -> int:
    return len(text[:index].expandtabs(4))


def select(view: View, pane: Pane, found: Selection | None, activated: bool) -> None:
    """Select what a pane's cursor has come to, but keep the task and the rewrite that are shown."""
    if found and (current := view.selection):
        found = selection.keeping_task(view.trace, current, found)
        found = replace(found, stage=current.stage, rewrite=current.rewrite)
    view.follow(pane, found, "capture" if activated else None)


class StageLines(Listing):
    """Its ``cursor`` counts the rows on show. ``place`` and all other rows count ``changes``."""

    def __init__(self, view: View) -> None:
        super().__init__("lines", self._moved)
        self.view, self.showing = view, Showing(-1, "")
        self.changes: Sequence[ChangedLine] = []
        self.outline = Outline(0, self.regions)
        self.place: int | None = None
        self.wanted: int | None = None
        """The row for the cursor at the next draw, if the selection does not say it exactly."""
        self.notation = ""
        self._annotate: Annotator | None = None
        self._drawn_for: Selection | None = None
        self._kept: Sequence[int] = ()
        """The rows that the stage itself has, and so not those that a diff shows as removed."""

    @property
    def line(self) -> Line | None:
        return None if self.place is None else self.changes[self.place].line

    @property
    def is_on_removed(self) -> bool:
        return self.place is not None and self.changes[self.place].sign == rewrites.GONE

    @property
    def kept_line(self) -> Line | None:
        """The cursor's line, unless the stage has removed it."""
        return None if self.is_on_removed else self.line

    @property
    def stage_row(self) -> int:
        """The cursor's row in the stage's own listing. For a removed line, it is the next."""
        return max(min(bisect_left(self._kept, self.place or 0), len(self._kept) - 1), 0)

    def row_of(self, stage_row: int) -> int:
        return self._kept[min(stage_row, len(self._kept) - 1)] if self._kept else 0

    def regions(self) -> RegionTree:
        return regions.of_changes(self.view.trace, *self.showing)

    def change_starts(self) -> list[int]:
        return rewrites.change_starts(self.view.trace, *self.showing)

    def go(self, row: int) -> None:
        """Move the cursor to a row, which may be hidden."""
        place, self.count = self.outline.place_of(row), len(self.outline.rows)
        self.move_to(place)

    def marked(self, row: int) -> Styled:
        """Highlight a row, with the words that differ from its other version."""
        sign, line, words = self.changes[row]
        text = node_notes.highlighted(line, self.notation)
        for start, end in words:
            style = f"bold strong on_{_WORD_COLOURS[sign]} half"
            text = text.over(style, _column(line.text, start), _column(line.text, end))
        return text

    def _fold_note(self, header: int) -> str:
        region = self.regions().around(header)
        body = region.body if region else range(0)
        note = f"  … {counted(len(body), 'line')}"
        if self.change_starts() and any(self.changes[x].sign != rewrites.KEPT for x in body):
            note += ", with changes"
        return note

    def _row(self, chosen: Selection, stops: set[str], index: int) -> ListRow:
        row = self.outline.rows[index]
        (sign, line, _), text = self.changes[row], self.marked(row)
        if sign != rewrites.GONE:
            text = self._annotate(text, line) if self._annotate else text
        elif not rewrites.is_rewritten(self.changes, row):
            text = text.over(f"strike {BAD}", len(text.text) - len(text.text.lstrip()))
        mark = _MARKS.get(sign, BREAKPOINT if stops and op_name(line.text) in stops else None)
        if row in self.outline.folded:
            text, mark = plain(text, (self._fold_note(row), ASIDE)), _FOLDED
        return ListRow(text, chosen.lights(line), mark)

    def lines(self) -> Iterable[str]:
        if self._annotate or not self.count:
            return super().lines()
        texts = (self.changes[row].line.text.expandtabs(4) for row in self.outline.rows)
        return map(printable, texts)  # Highlighting them all would slow a search.

    def _find_cursor(self, chosen: Selection, is_fresh: bool) -> int:
        """Choose the row for the selection. ``is_fresh`` says that the listing has just changed."""
        trace, stage, changes = self.view.trace, self.showing.stage, self.changes
        is_unmoved = self.view.moving_pane is self or chosen is self._drawn_for
        if self.wanted is not None or (is_unmoved and not is_fresh and self.place is not None):
            return self.wanted if self.wanted is not None else self.place or 0
        graph = trace.graph_of(chosen.compile)
        task = selection.shown_task(trace, chosen) if stage == stages.SCHEDULE else None
        if graph and task is not None:
            return stages.row_of_task(trace, graph, task)
        starts = self.change_starts()
        if self.showing.rewrite is not None and starts and is_fresh:
            gone = (row for row, each in enumerate(changes) if each.sign == rewrites.GONE)
            return next(gone, starts[0])
        if stage == "tiled" and chosen.op is not None:
            rows = stages.tile_op_lines(trace, chosen.compile)
            if found := [rows[k, chosen.op] for k in chosen.kernels if (k, chosen.op) in rows]:
                return self.row_of(found[0])
        if (best := chosen.best_line([each.line for each in changes])) is not None:
            return best
        return next(iter(starts), 0) if is_fresh else self.place or 0

    def _changed_columns(self, row: int) -> tuple[int, int] | None:
        """Return the columns that show what changed in a row, and in its other version."""
        first = row - 1 if row and rewrites.is_rewritten(self.changes, row - 1) else row
        last = first + 1 if rewrites.is_rewritten(self.changes, first) else first
        edges = [
            cell_len(line.text[:edge].expandtabs(4))
            for _, line, words in self.changes[first : last + 1]
            for edge in (words[0] if words else ())
        ]
        if not edges:
            return (0, 0) if self._columns else None
        return max(min(edges) - CONTEXT_COLUMNS, 0), max(edges) + CUT_COLUMNS

    def _notes(self) -> Iterator[Styled]:
        """Yield the remarks for the bottom edge, the weightiest first."""
        trace, (compile, name, rewrite, against) = self.view.trace, self.showing
        if self.outline.slice_name:
            yield plain((self.outline.slice_name, WARNING), f", {slices.LIMITS} · esc")
            return
        starts = self.change_starts()
        caveats = node_notes.caveats(trace, self.showing, bool(starts))
        yield from (plain((each, WARNING)) for each in caveats)
        is_own_pass = against == rewrites.previous_stage(trace, compile, name)
        if starts and rewrite is None and not (is_own_pass and trace.holds(Part.REWRITES)):
            row = self.place or 0
            place = f"change {bisect_right(starts, row):,} of {len(starts):,}"
            is_on_one = self.changes[row].sign != rewrites.KEPT
            yield plain(place if is_on_one else f"i finds {counted(len(starts), 'change')}")
        if (purpose := stages.purpose(trace, compile, name)) != name and purpose:
            yield plain(purpose)

    def _title(self, label: str) -> str:
        trace, (compile, title, rewrite, against) = self.view.trace, self.showing
        is_own_pass = against == rewrites.previous_stage(trace, compile, title)
        if rewrite is None and against and (self.change_starts() or not is_own_pass):
            title += f" against {against}"
        title = " · ".join(filter(None, (title, label, trace.title(compile))))
        graph = trace.compiles[compile].graph
        return title if graph is None else f"{title} (graph {graph})"

    def _load(self, showing: Showing) -> bool:
        """Take up a listing, and tell whether it is another than before."""
        changes = rewrites.shown(self.view.trace, *showing)
        is_fresh = showing != self.showing or len(changes) != len(self.changes)
        self.showing, self.changes = showing, changes
        if is_fresh:
            self.outline, self.first_column = Outline(len(changes), self.regions), 0
            self.notation = stages.notation_of(self.view.trace, *showing[:2])
            self._kept = range(len(changes))
            if showing.against or showing.rewrite is not None:
                self._kept = [n for n, each in enumerate(changes) if each.sign != rewrites.GONE]
        return is_fresh

    def draw(
        self, chosen: Selection, showing: Showing, label: str, annotate: Annotator | None
    ) -> None:
        """Show a listing. ``annotate`` adds values to its rows, and ``label`` says whose."""
        is_fresh, before = self._load(showing), self.place
        row = min(self._find_cursor(chosen, is_fresh), len(self.changes) - 1)
        self.place, self.wanted = row if row >= 0 else None, None
        columns = self._columns
        if self.place is not None and (is_fresh or row != before or self.view.moving_pane is self):
            columns = self._changed_columns(row)
        self._annotate, self._drawn_for = annotate, chosen
        stops = {each.subject for each in self.view.breakpoints if each.kind == "op"}
        cursor = self.outline.place_of(max(row, 0))
        self.show(
            self._title(label),
            len(self.outline.rows),
            partial(self._row, chosen, stops),
            cursor,
            empty="This stage has no lines.",
            note=joined(" · ", self._notes()),
            columns=columns,
        )

    def _moved(self, index: int, activated: bool) -> None:
        self.place = row = self.outline.rows[index]
        if current := self.view.selection:
            trace, stage = self.view.trace, self.showing.stage
            if stage in ("tiled", stages.SCHEDULE) and not self.is_on_removed:
                found = selection.of_row(trace, current.at, stage, self.stage_row)
            else:
                found = selection.of_line(trace, current.at, self.changes[row].line) or current
            select(self.view, self, found, activated)
