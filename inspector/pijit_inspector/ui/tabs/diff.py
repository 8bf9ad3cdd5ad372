"""This trace and another side by side: only what differs."""

from collections.abc import Iterable
from pathlib import Path

from pijit_inspector.queries.diagnostics import comparison
from pijit_inspector.queries.diagnostics.comparison import Difference
from pijit_inspector.queries.diagnostics.facts import ComparedFact
from pijit_inspector.queries.navigation import selection
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.queries.store.wording import counted
from pijit_inspector.ui.panes.source import SourcePane
from pijit_inspector.ui.view import View, ViewHost
from pijit_inspector.ui.widgets import highlight
from pijit_inspector.ui.widgets.board import Area, FixedSize, down
from pijit_inspector.ui.widgets.commands import Command
from pijit_inspector.ui.widgets.listing import GUTTER, Listing, ListRow
from pijit_inspector.ui.widgets.text import Styled, StyledRun, plain
from pijit_inspector.ui.widgets.theme import BAD, GOOD, HEADING

_SAME = "They have the same breaks, guards, graphs, kernels, memory and makespan."


class DiffView(View):
    TITLE = "Diff"

    def __init__(self, host: ViewHost) -> None:
        super().__init__(host)
        self.active = self.changes = Listing("changes", self._moved)
        self.source = SourcePane(self)
        self.changes.data = lambda: comparison.as_json(
            [x for x, is_head in self._rows if not is_head]
        )
        self._rows: list[tuple[Difference, bool]] = []
        """Each with whether it is the heading of its group."""
        self._other, self._unseen = "", list[str]()

    def compare(self, other: Trace) -> None:
        """List the differences from another trace, under a heading for each subject."""
        self._other, self._rows, self.changes.cursor = Path(other.path).name, [], 0
        self._unseen = comparison.not_compared(self.trace, other)
        for each in comparison.differences(self.trace, other):
            if not self._rows or self._rows[-1][0][:2] != each[:2]:
                self._rows.append((each, True))
            self._rows.append((each, False))

    def arrange(self, width: int, height: int) -> Area:
        return down(self.changes, (self.source, FixedSize(max(5, height // 4))))

    def commands(self) -> Iterable[Command]:
        if self.active is self.changes:
            yield Command("enter", "Go to the left side", self.changes.choose, "go there")
        if self._parting() is not None:
            yield Command("p", "Go to where the pipelines first part", self._part, "first parting")

    def _parting(self) -> int | None:
        """Return the row of the first op that differs in a pass, or else in the last graph."""
        ops = [n for n, (each, is_head) in enumerate(self._rows) if each.place and not is_head]
        in_passes = (n for n in ops if self._rows[n][0].section == "passes")
        return next(in_passes, ops[0] if ops else None)

    def _part(self) -> None:
        self.changes.move_to(self._parting() or 0, activated=True)

    def _go_to_op(self, each: Difference, compile: int, stage: str) -> None:
        found = selection.of_compile(self.trace, compile)
        if each.left and each.left.node is not None:
            found = selection.of_node(self.trace, found.at, each.left.node) or found
        self.host.jump(found, f"ir:{stage}")
        other = f"has: {each.right.text}" if each.right else "lacks this op."
        self.host.show_message(f"{self._other} {other}")

    def _row(self, index: int) -> ListRow:
        (section, subject, left, right, _), is_heading = self._rows[index]
        if is_heading:
            return ListRow(plain((f"{section}: ", HEADING), (subject, "bold")))

        def side(fact: ComparedFact | None, sign: StyledRun) -> Styled:
            return plain(sign, highlight.code(fact.text)) if fact else plain()

        half = max((self.changes.inner_size[0] - GUTTER - 3) // 2, 10)
        before = side(left, ("- ", BAD)).fit(half)
        return ListRow(plain(before, (" │ ", "faint"), side(right, ("+ ", GOOD))))

    def draw(self) -> None:
        title = plain(("- ", BAD), Path(self.trace.path).name, "   ", ("+ ", GOOD), self._other)
        note = counted(sum(not is_heading for _, is_heading in self._rows), "difference")
        if self._unseen:
            note += f" · not compared: {'; '.join(self._unseen)}"
        self.changes.show(
            title, len(self._rows), self._row, self.changes.cursor or 0, empty=_SAME, note=note
        )
        self.source.draw()

    def _moved(self, index: int, activated: bool) -> None:
        each = self._rows[index][0]
        if activated and each.place:
            self._go_to_op(each, *each.place)
            return
        left = each.left
        found = selection.of_step(self.trace, left.at) if left and left.at else None
        self.follow(self.changes, found, "capture" if activated else None)
        if activated and found is None:
            self.host.show_message("This has no place in the left trace.")
