"""What was compiled, what went wrong, and where the compiler's time went."""

import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from pijit.trace.events import Compile, Function
from pijit.trace.tally import Way
from pijit_inspector.queries.diagnostics import compile_time, gaps, overview, summary
from pijit_inspector.queries.model import capture, findings
from pijit_inspector.queries.model.findings import BreakSite
from pijit_inspector.queries.model.first_errors import First
from pijit_inspector.queries.navigation import selection
from pijit_inspector.queries.navigation.breadcrumb import Crumb, breadcrumb
from pijit_inspector.queries.navigation.selection import Selection
from pijit_inspector.queries.run.presence import has_run
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.wording import bar, duration
from pijit_inspector.ui.panes.explanations import fact
from pijit_inspector.ui.panes.source import SourcePane
from pijit_inspector.ui.tabs.overview.notes import calls_name, details, outcome_of
from pijit_inspector.ui.view import WIDE, View, ViewHost
from pijit_inspector.ui.widgets.board import Area, FixedSize, across, down
from pijit_inspector.ui.widgets.commands import Command
from pijit_inspector.ui.widgets.listing import Listing, ListRow
from pijit_inspector.ui.widgets.notes import Notes
from pijit_inspector.ui.widgets.pane import Pane
from pijit_inspector.ui.widgets.text import Styled, plain
from pijit_inspector.ui.widgets.theme import BAD, QUIET, WARNING

if TYPE_CHECKING:
    from pijit_inspector.queries.diagnostics.causes import Answer

_ROOM_FOR_PATHS = 110
_KINDS = {
    "break": WARNING,
    "recompile": "magenta",
    "exit": "cyan",
    "unrolled": "cyan",
    "workers": WARNING,
    "plain": "blue",
}


class OverviewView(View):
    TITLE = "Overview"

    def __init__(self, host: ViewHost) -> None:
        super().__init__(host)
        self.findings = Listing("findings", self._finding_moved)
        self.functions = Listing("functions", self._branch_moved)
        self.details, self.times, self.source = Notes("details"), Notes("times"), SourcePane(self)
        self.unsearched = Notes("unsearched")
        self.findings.data = self.functions.data = lambda: summary.summary_json(self.trace)
        self.active = self.findings if overview.findings_of(self.trace) else self.functions
        self._explained = self.active
        self._preview: tuple[Selection | None, Selection | None] | None = None
        """The shared selection when the view first showed, and the cause of the first finding."""

    @property
    def selection(self) -> Selection | None:
        """The first finding's cause, until the user selects something."""
        shared = self.host.navigator.selection
        before, cause = self._preview or (None, None)
        return cause if cause and before == shared else shared

    def crumbs(self, crumbs: list[Crumb]) -> list[Crumb]:
        chosen = self.selection
        is_shared = chosen is self.host.navigator.selection
        return crumbs if chosen is None or is_shared else breadcrumb(self.trace, chosen)

    def arrange(self, width: int, height: int) -> Area:
        found = (self.findings, FixedSize(min((self.findings.count or 2) + 2, height // 4 + 1)))
        unsearched = (self.unsearched, 3) if gaps.of_trace(self.trace) else None
        if width < WIDE:
            details = (self.details, FixedSize(height * (7 if self.findings.count else 4) // 20))
            times = (self.times, FixedSize(32))
            if not unsearched:
                return down(found, details, across(self.functions, times))
            rest = (across(unsearched, times), FixedSize(height // 4))
            pair = (details, self.functions) if self.findings.count else (self.functions, details)
            return down(found, *pair, rest)
        functions = (self.functions, FixedSize(min((self.functions.count or 1) + 2, height // 4)))
        below = across(unsearched, (self.times, 2))
        middle = across((self.source, 4), (self.details, 3))
        return down(found, middle, functions, (below, FixedSize(min(8, height // 4))))

    def commands(self) -> Iterable[Command]:
        if isinstance(pane := self.active, Listing) and pane is not self.source:
            yield Command("enter", "Go to the cause", pane.choose, "go to the cause")

    def answers(self) -> "list[Answer]":
        """Explain the finding under the cursor, or else all of them by their cost."""
        from pijit_inspector.queries.diagnostics import why

        if self.active is self.source:
            return super().answers()
        found = overview.findings_of(self.trace)
        if self.active is not self.findings or not found:
            return why.of_trace(self.trace)
        finding = found[self.findings.cursor or 0]
        if isinstance(finding.subject, Compile):
            return why.recompiles_of_call(self.trace, finding.subject)
        return [
            x
            for x in why.by_cost(self.trace)
            if x.kind == finding.kind and self.trace.place(x.spans[0]) == finding.where
        ]

    def _finding_row(self, index: int) -> ListRow:
        kind, where, what, item, price = overview.findings_of(self.trace)[index]
        at, lit = self.selection and self.selection.at, False
        if at and isinstance(item, BreakSite):
            lit = at.compile in item.compiles and capture.break_at(self.trace, at) is not None
        elif at and isinstance(item, Compile):
            lit = at.compile == item.id
        named = (f"{kind:<10}", f"bold {_KINDS.get(kind, BAD)}")
        if self.findings.inner_size[0] < _ROOM_FOR_PATHS:
            where = os.path.basename(where)
        cost = "" if price is None else f"{duration(price.seconds):>8}  "
        return ListRow(plain(named, cost, (where, "bold"), "  ", what), lit)

    def _branch_row(self, index: int) -> ListRow:
        trace = self.trace
        stem, item = overview.tree(self.trace)[index]
        if isinstance(item, Function):
            calls = summary.function_line(trace, item.id)
            return ListRow(
                plain((item.name, "bold blue"), trace.on_worker(item.id), (f"  {calls}", QUIET))
            )
        if isinstance(item, Way):
            word, colour, _ = outcome_of(item)
            raised = (f", raised {item.raised}" if item.raised else "", BAD)
            return ListRow(plain((stem, QUIET), calls_name(item), (f"  {word}", colour), raised))
        about = (f"  {summary.compile_line(trace, item.id)}", QUIET)
        is_chosen = self.selection is not None and self.selection.compile == item.id
        name = item.label or trace.title(item.id)
        return ListRow(plain((stem, QUIET), name, about), is_chosen)

    def _draw_times(self) -> None:
        seconds = findings.seconds_by_stage(self.trace, self.trace.compiles)

        def bars(width: int, height: int) -> Iterator[Styled]:
            for stage, spent in seconds.items():
                drawn = bar(spent / (max(seconds.values()) or 1), max(width - 20, 1))
                yield plain(f"{stage:<10}{duration(spent):>9} ", (drawn, "blue"))

        title = f"Compile time · {duration(sum(seconds.values()))}"
        if not self.trace.holds(Part.BYTECODE) and not seconds:
            self.times.show("Compile time", (), empty="The dump holds no compile times.")
        else:
            spent, note = compile_time.of_trace(self.trace), ""
            if any(each.was_cached for each in self.trace.compiles.values()):
                note = "some before the recording"
            elif spent and spent.share and spent.run_seconds:
                note = f"{spent.share:.0%} of a {duration(spent.run_seconds)} run"
            self.times.show(title, [bars], empty="Nothing was compiled.", note=note)

    def draw(self) -> None:
        trace, found, tree = self.trace, overview.findings_of(self.trace), overview.tree(self.trace)
        if self._preview is None and found:
            self._preview = self.host.navigator.selection, overview.cause(trace, found[0])
        self.unsearched.show(gaps.TITLE, [plain(each) for each in gaps.of_trace(trace)])
        all_well, spent = gaps.all_well(trace), compile_time.of_trace(trace)
        if spent and spent.dominates:
            all_well = f"{compile_time.sentence(spent)} {all_well}"
        self.findings.show(
            "Findings",
            len(found),
            self._finding_row,
            self.findings.cursor or 0,
            empty=trace.lacks(Part.BREAKS)
            or (all_well if trace.functions else self.why_no_graph()),
            note=summary.incomplete(trace),
        )
        title = "Functions, calls and compiles"
        empty = "Decorate one with @pijit.jit, or use trace -f NAME."
        if not trace.holds(Part.CALLS):
            title = f"In {trace.origin.title}"
        self.functions.show(
            title, len(tree), self._branch_row, self.functions.cursor or 0, empty=empty
        )
        if self.active in (self.findings, self.functions):
            self._explained = self.active
        rows, pane = (
            (found, self.findings)
            if self._explained is self.findings and found
            else (tree, self.functions)
        )
        if pane.cursor is None:
            self.details.show("Details", (), empty="Nothing to explain.")
        else:
            title, lines = details(trace, rows[pane.cursor].subject, pane is self.findings)
            if rows is found and (price := found[pane.cursor].price) is not None:
                lines.append(fact("Cost:", price.words(trace)))
            self.details.show(title, lines)
        self.source.draw()
        self._draw_times()

    def follow(self, pane: Pane, found: Selection | None, view: str | None = None) -> None:
        self._preview = None, None
        super().follow(pane, found, view)

    def _finding_moved(self, index: int, activated: bool) -> None:
        finding = overview.findings_of(self.trace)[index]
        view = {"recompile": "guards", "diverges": "ir"}.get(finding.kind, "capture")
        cause = overview.cause(self.trace, finding)
        first = finding.subject
        if activated and isinstance(first, First) and first.visit and has_run(self.trace):
            self.host.jump(cause, f"run:visit {first.span.file} {first.span.line} {first.visit}")
            return
        self.follow(self.findings, cause, view if activated else None)
        if activated and cause is None:
            self.host.show_message("Nothing was captured here, so there are no steps to show.")

    def _branch_moved(self, index: int, activated: bool) -> None:
        compile = overview.tree(self.trace)[index].first_compile(self.trace)
        found = None if compile is None else selection.of_compile(self.trace, compile)
        views = {Part.BYTECODE: "capture", Part.GRAPHS: "ir", Part.TASKS: "timeline"}
        view = next((views[part] for part in views if self.trace.holds(part)), "ir")
        self.follow(self.functions, found, view if activated else None)
        if activated and found is None:
            self.host.show_message("Nothing was captured here, so there are no steps to show.")
