"""The stages and passes of the selected compile, one of which the IR view shows."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from pijit.trace.events import Stage
from pijit_inspector.queries.model import stages, texts
from pijit_inspector.queries.navigation import rewrites
from pijit_inspector.queries.navigation.breakpoints import Breakpoint
from pijit_inspector.queries.navigation.rewrites import Showing
from pijit_inspector.queries.navigation.selection import Selection
from pijit_inspector.queries.passes import runs
from pijit_inspector.ui.charts import op_plot
from pijit_inspector.ui.view import View
from pijit_inspector.ui.widgets.commands import Command
from pijit_inspector.ui.widgets.listing import BREAKPOINT, CHANGED, GUTTER, Listing, ListRow
from pijit_inspector.ui.widgets.text import Styled, StyledRun, plain
from pijit_inspector.ui.widgets.theme import GOOD, QUIET, WARNING

MOST_COUNTED = 2_000
"""The stages of a graph with more ops are counted only on request, unless its reader did so."""
SPARKLINE_WIDTH = 14
_MARKED = ("◆", "bold magenta")


class StageEntry(NamedTuple):
    name: str
    stored: Stage | None
    ops: int | None
    growth: int | None
    """For a pass, the change in ``ops``."""

    @property
    def has_changed(self) -> bool | None:
        return runs.has_changed(self.stored) if self.stored else None

    @property
    def figure(self) -> StyledRun:
        """What stands beside its name: its ops, or how many a pass added."""
        if self.stored and self.stored.is_part:
            return "part", QUIET
        if self.growth is None:
            return "" if self.ops is None else f"{self.ops:,}", QUIET
        return f"{self.growth:+,}" if self.growth else "", WARNING if self.growth > 0 else GOOD


class StageList(Listing):
    """It also holds which stage is shown, and against which. ``go`` goes to a stage by name."""

    def __init__(self, view: View, go: Callable[[str], None]) -> None:
        super().__init__("stages", self._moved)
        self.view, self._go, self.gutter_clicked = view, go, self._toggle
        self.stage, self.hides_idle, self.shows_diff = "captured", True, True
        self.base = ""
        """The stage that the user has marked, to compare the others with."""
        self.has_sparkline = False
        self.counted_anyway: int | None = None
        """A compile that is too large to count unasked, but was asked for."""
        self.entries: dict[str, StageEntry] = {}
        self.plotted: list[StageEntry] = []
        """The stages that have a count, but for idle passes."""
        self.place_in_plot = -1
        self._listed: list[StageEntry] = []
        self._stand_in_for: str | None = None
        """The stage that the user chose, while the selected compile does not have it."""

    def showing(self, chosen: Selection, stage: str = "") -> Showing:
        """Return what the rows of a stage would be, by default those of the one that is shown."""
        stage, against = stage or self.stage, ""
        if self.shows_diff and stage not in (self.base, stages.SCHEDULE):
            has_base = self.base in stages.stages_of(self.view.trace, chosen.compile)
            earlier = rewrites.previous_stage(self.view.trace, chosen.compile, stage)
            against = self.base if has_base else earlier or ""
        rewrite = chosen.rewrite if chosen.stage == stage else None
        return Showing(chosen.compile, stage, rewrite, against)

    def choose_stage(self, name: str) -> None:
        self.stage, self._stand_in_for = name, None

    def _row(self, index: int) -> ListRow:
        entry = self._listed[index]
        mark = BREAKPOINT if Breakpoint("pass", entry.name) in self.view.breakpoints else None
        mark = _MARKED if entry.name == self.base else mark
        if entry.has_changed:
            name, mark = plain(f" {entry.name}"), mark or CHANGED
        elif entry.has_changed is None and not (entry.stored and entry.stored.previous):
            name = plain((entry.name, "bold"))
        else:
            name = plain((f" {entry.name}", QUIET))
            mark = mark or (("?", QUIET) if entry.has_changed is None else None)
        figure = plain(" ", entry.figure) if entry.figure[0] else Styled()
        room = max(self.inner_size[0] - GUTTER - figure.width, 4)
        return ListRow(plain(name.fit(room), figure), mark=mark)

    def lines(self) -> Iterable[str]:
        return (f"{each.name} {each.figure[0]}".rstrip() for each in self._listed)

    def _entries(self, compile: int) -> dict[str, StageEntry]:
        trace, graph = self.view.trace, self.view.trace.graph_of(compile)
        stored = {each.name: each for each in texts.stored_stages(trace, compile)}
        is_quick = graph and (graph.operations <= MOST_COUNTED or runs.is_log(trace))
        is_counted = is_quick or compile == self.counted_anyway
        counts = runs.op_counts(trace, compile) if is_counted else {}
        entries, last = {}, None
        for name in stages.stages_of(trace, compile):
            stage, ops, growth = stored.get(name), counts.get(name), None
            if stage and stage.notation == "text" and not ops:  # It is a report, and no graph.
                ops = None
            if stage and ops is not None:
                before = last if stage.rewrites is not None else counts.get(stage.previous)
                growth, last = None if before is None else ops - before, ops
            entries[name] = StageEntry(name, stage, ops, growth)
        return entries

    def _settle_on_stage(self, chosen: Selection) -> None:
        if chosen.stage:
            self.stage = chosen.stage
        elif self._stand_in_for in self.entries and self.stage == stages.BYTECODE:
            self.choose_stage(str(self._stand_in_for))
        if self.entries and self.stage not in self.entries:
            self._stand_in_for = self.stage  # It comes back with a compile that has it.
            first = stages.stored_stage(self.view.trace, chosen.compile, "captured")
            self.stage = first.name if first else next(iter(self.entries))

    def _plan_plot(self) -> None:
        """List the counts. An idle pass, or one over a part, stands at the count before it."""
        self.plotted, self.place_in_plot = [], -1
        for each in self.entries.values():
            if each.ops is not None and (each.has_changed is not False or not self.plotted):
                self.plotted.append(each)
            is_part = each.stored is not None and each.stored.is_part
            if each.name == self.stage and (each.ops is not None or is_part):
                self.place_in_plot = len(self.plotted) - 1

    @property
    def counts(self) -> list[int]:
        return [each.ops or 0 for each in self.plotted]

    def draw(self) -> None:
        chosen = self.view.selection
        self.entries = self._entries(chosen.compile) if chosen else {}
        if chosen:
            self._settle_on_stage(chosen)
        self._plan_plot()
        kept = (self.stage, self.base, next(iter(self.entries), ""))
        idle = {x.name for x in self.entries.values() if x.has_changed is False}.difference(kept)
        hidden = idle if self.hides_idle else ()
        self._listed = [each for each in self.entries.values() if each.name not in hidden]
        note = f"h {'shows' if hidden else 'hides'} {len(idle):,} idle" if idle else ""
        cursor = next((n for n, x in enumerate(self._listed) if x.name == self.stage), None)
        title = plain("Stages")
        if self.has_sparkline and len(self.plotted) > 1:
            line = op_plot.sparkline(self.counts, self.place_in_plot, SPARKLINE_WIDTH)
            title = plain("Stages ", line)
        self.show(title, len(self._listed), self._row, cursor, empty="None.", note=note)

    def toggle_idle(self) -> None:
        self.hides_idle = not self.hides_idle
        self.view.host.redraw()

    def _moved(self, index: int, activated: bool) -> None:
        names = [each.name for each in self._listed]
        # The cursor waits for the stage, since reading that can be cancelled.
        self.cursor = names.index(self.stage) if self.stage in names else index
        if names[index] != self.stage:
            self._go(names[index])

    def _toggle(self, row: int) -> None:
        if (entry := self._listed[row]).stored:
            self.view.host.toggle_breakpoint(Breakpoint("pass", entry.name))
        else:
            self.view.host.show_message(f"{entry.name} is not a pass.")

    def commands(self) -> Iterable[Command]:
        yield from super().commands()
        if (row := self.cursor) is not None:
            yield Command("b", "Breakpoint on this pass", lambda: self._toggle(row), "breakpoint")
