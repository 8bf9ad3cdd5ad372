"""This trace and another: the edit to the source, the totals, and then all that differs."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from pijit_inspector.queries.diagnostics import comparison, outline
from pijit_inspector.queries.diagnostics.comparison import Difference
from pijit_inspector.queries.diagnostics.facts import ComparedFact
from pijit_inspector.queries.diagnostics.outline import SourceRow, Total
from pijit_inspector.queries.model.capture import Moment
from pijit_inspector.queries.navigation import selection
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.queries.store.wording import counted
from pijit_inspector.ui.panes.source import SourcePane
from pijit_inspector.ui.view import WIDE, View, ViewHost
from pijit_inspector.ui.widgets import highlight
from pijit_inspector.ui.widgets.board import Area, FixedSize, across, down
from pijit_inspector.ui.widgets.commands import Command
from pijit_inspector.ui.widgets.listing import GUTTER, Listing, ListRow
from pijit_inspector.ui.widgets.notes import Notes, Unbroken
from pijit_inspector.ui.widgets.text import Styled, StyledRun, plain
from pijit_inspector.ui.widgets.theme import BAD, GOOD, HEADING, QUIET

_SAME = "They have the same breaks, guards, graphs, kernels, memory and makespan."
_SIGNS = {"-": BAD, "+": GOOD}
_TOTALS_WIDTH = 54
_MOST_UNFOLDED = 12
"""Rows of one subject, past which the rest are folded. Guards start all folded."""


class _Row(NamedTuple):
    """A difference, or with ``folded`` or ``is_heading`` a line about its group."""

    difference: Difference
    is_heading: bool = False
    folded: int = 0


def _total_line(total: Total) -> Styled:
    hue = QUIET if total.after == total.before else GOOD if total.after < total.before else BAD
    before, after = total.written(total.before), total.written(total.after)
    return Unbroken(plain(f"{total.name:<20}{before:>10} → ", (f"{after:<11}{total.change}", hue)))


class DiffView(View):
    TITLE = "Diff"

    def __init__(self, host: ViewHost) -> None:
        super().__init__(host)
        self.active = self.changes = Listing("changes", self._moved)
        self.edits, self.totals = Listing("edits", self._edit_moved), Notes("totals")
        self.source = SourcePane(self)
        self.changes.data = self.edits.data = self.totals.data = lambda: self._json
        self._json: object = None
        self._found: list[Difference] = []
        self._rows: list[_Row] = []
        self._edits: list[SourceRow] = []
        self._totals: list[Total] = []
        self._unfolded: set[tuple[str, str]] = set()
        self._names, self._unseen, self._is_later = ("", ""), list[str](), False

    def compare(self, other: Trace, is_earlier: bool = False) -> None:
        """Compare with another trace, which is shown as the first if it ``is_earlier``."""
        pair = (other, self.trace) if is_earlier else (self.trace, other)
        self._names = (
            ("before", "after")
            if is_earlier
            else (Path(pair[0].path).name, Path(pair[1].path).name)
        )
        self._found, self._is_later = comparison.differences(*pair), is_earlier
        self._edits, self._totals = list(outline.source_rows(*pair)), outline.totals(*pair)
        self._json = outline.as_json(*pair) | comparison.as_json(self._found)
        self._unseen, self._unfolded = comparison.not_compared(*pair), set()
        self._rows, self.changes.cursor = list(self._listed()), 0

    def _listed(self) -> Iterator[_Row]:
        for (section, subject), group in groupby(self._found, lambda each: each[:2]):
            own = list(group)
            most = 0 if section == "guards" else _MOST_UNFOLDED
            most = len(own) if (section, subject) in self._unfolded else most
            yield _Row(own[0], is_heading=True)
            yield from map(_Row, own[:most])
            if rest := own[most:]:
                yield _Row(rest[0], folded=len(rest))

    def arrange(self, width: int, height: int) -> Area:
        """Lead with the edit and the totals. A low screen then has no room for the source."""
        edits = self.edits if self._edits else None
        most = len(self._totals) + 2 if self._totals else 0
        source = (self.source, FixedSize(max(5, height // 4)))
        if width >= WIDE or not edits:
            tall = min(max(most, len(self._edits) + 2), height * 2 // 5)
            lead = across(edits, (self.totals, FixedSize(_TOTALS_WIDTH) if edits else 1))
            return down((lead, FixedSize(tall)) if most else None, self.changes, source)
        changed = sum(each.before != each.after for each in self._totals)
        return down(
            (edits, FixedSize(min(len(self._edits) + 2, height // 3 + 1))),
            (self.totals, FixedSize(min(changed + 2, height // 2 - 1))) if changed else None,
            self.changes,
        )

    def commands(self) -> Iterable[Command]:
        if self.active is self.changes:
            yield Command("enter", "Go there, or unfold", self.changes.choose, "go there")
        if self._parting() is not None:
            yield Command("p", "Go to where the pipelines first part", self._part, "first parting")

    def _parting(self) -> int | None:
        """Return the row of the first op that differs in a pass, or else in the last graph."""
        ops = [
            number
            for number, (each, is_heading, folded) in enumerate(self._rows)
            if each.places and not (is_heading or folded or each.is_context)
        ]
        in_passes = (n for n in ops if self._rows[n].difference.section == "passes")
        return next(in_passes, ops[0] if ops else None)

    def _part(self) -> None:
        self.changes.move_to(self._parting() or 0, activated=True)

    def _sides(self, each: Difference) -> tuple[ComparedFact | None, ComparedFact | None]:
        """Return this trace's side of a difference, and then the other's."""
        return (each.right, each.left) if self._is_later else (each.left, each.right)

    def _go_to_op(self, each: Difference, compile: int, stage: str) -> None:
        found, (own, theirs) = selection.of_compile(self.trace, compile), self._sides(each)
        if own and own.node is not None:
            found = selection.of_node(self.trace, found.at, own.node) or found
        self.host.jump(found, f"ir:{stage}")
        other = f"has: {theirs.text}" if theirs else "lacks this op."
        self.host.show_message(f"{self._names[not self._is_later]} {other}")

    def _row(self, index: int) -> ListRow:
        each, is_heading, folded = self._rows[index]
        if is_heading:
            return ListRow(plain((f"{each.section}: ", HEADING), (each.subject, "bold")))
        if folded:
            return ListRow(plain((f"  {counted(folded, 'row')} folded; enter shows", QUIET)))

        def side(fact: ComparedFact | None, sign: StyledRun) -> Styled:
            if fact and each.is_context:
                return plain((f"  {fact.text}", QUIET))
            return plain(sign, highlight.code(fact.text)) if fact else plain()

        half = max((self.changes.inner_size[0] - GUTTER - 3) // 2, 10)
        before = side(each.left, ("- ", BAD)).fit(half)
        return ListRow(plain(before, (" │ ", "faint"), side(each.right, ("+ ", GOOD))))

    def _edit_row(self, index: int) -> ListRow:
        sign, text, *_ = self._edits[index]
        if sign == "@":
            return ListRow(plain((text, HEADING)))
        return ListRow(plain((f"{sign} {text.expandtabs(4)}", _SIGNS.get(sign, QUIET))))

    def draw(self) -> None:
        title = plain(("- ", BAD), self._names[0], "   ", ("+ ", GOOD), self._names[1])
        note = counted(sum(not each.is_context for each in self._found), "difference")
        if self._unseen:
            note += f" · not compared: {'; '.join(self._unseen)}"
        self.changes.show(
            title, len(self._rows), self._row, self.changes.cursor or 0, empty=_SAME, note=note
        )
        first = next((n for n, each in enumerate(self._edits) if each.sign in _SIGNS), 0)
        cursor = first if self.edits.cursor is None else self.edits.cursor
        self.edits.show("The edit", len(self._edits), self._edit_row, cursor)
        changed_first = sorted(self._totals, key=lambda each: each.before == each.after)
        self.totals.show(
            "Totals", map(_total_line, changed_first), note="times are of one run each"
        )
        self.source.draw()

    def _edit_moved(self, index: int, activated: bool) -> None:
        row = self._edits[index]
        if (line := row.new if self._is_later else row.old) and self.trace.compiles:
            found = selection.of_source_line(self.trace, Moment(0, 0), *line)
            self.follow(self.edits, found, "capture" if activated else None)

    def _moved(self, index: int, activated: bool) -> None:
        each, _, folded = self._rows[index]
        if activated and folded:
            self._unfolded.add((each.section, each.subject))
            self._rows = list(self._listed())
            self.host.redraw()
        elif activated and each.places:
            self._go_to_op(each, *each.places[self._is_later])
        else:
            own, _ = self._sides(each)
            found = selection.of_step(self.trace, own.at) if own and own.at else None
            self.follow(self.changes, found, "capture" if activated else None)
            if activated and found is None:
                self.host.show_message("This has no place in the trace that is open.")
