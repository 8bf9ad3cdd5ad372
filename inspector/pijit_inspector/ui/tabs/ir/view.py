"""Every stage as text or as a drawing, what each pass changed, and the selected node or tile."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from pijit.trace.events import Line, Span
from pijit_inspector.queries.diagnostics import foreign
from pijit_inspector.queries.diagnostics.causes import Answer
from pijit_inspector.queries.model import capture, stages
from pijit_inspector.queries.navigation import landing, selection
from pijit_inspector.queries.navigation.breakpoints import Breakpoint, op_name
from pijit_inspector.queries.navigation.selection import NOWHERE, Selection
from pijit_inspector.queries.passes import history, runs
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.ui.charts.op_plot import OpPlot
from pijit_inspector.ui.panes import node_values, tiles, visits
from pijit_inspector.ui.panes.source import SourcePane
from pijit_inspector.ui.tabs.ir import node_notes
from pijit_inspector.ui.tabs.ir.drawing import BlockDrawing, ValueDrawing
from pijit_inspector.ui.tabs.ir.history import HistoryPane
from pijit_inspector.ui.tabs.ir.lines import StageLines
from pijit_inspector.ui.tabs.ir.moves import Moves
from pijit_inspector.ui.tabs.ir.travel import Travel
from pijit_inspector.ui.view import WIDE, Content, View, ViewHost
from pijit_inspector.ui.widgets.board import Area, FixedSize, across, down
from pijit_inspector.ui.widgets.commands import Command, two_way
from pijit_inspector.ui.widgets.notes import Notes
from pijit_inspector.ui.widgets.pane import Pane
from pijit_inspector.ui.widgets.text import Styled, plain

if TYPE_CHECKING:
    from pijit_inspector.recompiling.visits.nodes import NodeValues
    from pijit_inspector.ui.tabs.ir.node_array import NodeBrowser

_NO_VISIT = "Go to a visit in the Run view first, with 9."
_WELCOME = "Type / and a source line's number to see what became of it. ? has all keys."
_SOURCE_LINE = re.compile(r"line (\d+) (\d+)")
_WITH_BLOCKS = ("llvm", "mir", "numba")
"""The notations in which most functions have jumps, so that the key deserves a hint."""


def _hinted_if(is_hinted: bool, commands: Iterable[Command]) -> Iterator[Command]:
    return (each if is_hinted else each._replace(hint="") for each in commands)


class IRView(View):
    """Its address may name a stage, or be ``ir:line FILE LINE`` for what became of that line."""

    TITLE = "IR"
    NEEDS = Part.STAGES

    def __init__(self, host: ViewHost) -> None:
        super().__init__(host)
        self.lines = StageLines(self)
        self.moves = Moves(self.lines)
        self.travel = Travel(self, self.lines, self.moves.next_change)
        self.stages, self.drawing = self.travel.stages, ValueDrawing(self.lines)
        self.blocks = BlockDrawing(self.lines, partial(self._show_main, self.lines))
        self.details, self.source = Notes("details"), SourcePane(self)
        self.history = HistoryPane(self, self.travel.to_op)
        self.plot = OpPlot("plot", lambda at: self.travel.to_stage(self.stages.plotted[at].name))
        self.main: Pane = self.lines
        self.active = self.main
        self.extra: Pane | None = None
        """The history or the enlarged plot, while one is open."""
        self._visit: visits.AtVisit | None = None
        self._values: NodeValues | str | None = None
        self._browser: NodeBrowser | None = None
        self.browser: NodeBrowser | None = None
        """The array browser, while it is open."""

    @property
    def stage(self) -> str:
        return self.stages.stage

    @property
    def address(self) -> str:
        return f"{self.name}:{self.stage}"

    def enter(self, detail: str) -> None:
        if asked := _SOURCE_LINE.fullmatch(detail):
            self.travel.to_fate(int(asked[1]), int(asked[2]))
        elif detail == landing.START:
            navigator, compile = self.host.navigator, landing.first_function(self.trace)
            navigator.selection = landing.in_function(self.trace, compile, "captured")
            navigator.stand = navigator.selection
            self.host.message = _WELCOME if any(x.path for x in self.trace.files.values()) else ""
        else:
            self.stages.stage = detail or self.stage

    def arrange(self, width: int, height: int) -> Area:
        main = self.main
        if self.stages.has_sparkline != (width < WIDE):
            self.stages.has_sparkline = width < WIDE
            self.stages.draw()
        if self.browser:
            return down(main, (self.browser, 3)) if width < WIDE else across(main, self.browser)
        if width < WIDE:
            below = self.extra or across((self.stages, FixedSize(30)), self.details)
            return down((main, 1.1 if main is self.lines or self.extra else 3), below)
        plot = self.plot if len(self.stages.plotted) > 1 and self.extra is not self.plot else None
        left = down(self.stages, plot and (plot, FixedSize(8)))
        aside = down((self.details, 1.6 if self.stage == "tiled" else 1), self.source)
        middle = down((main, 1.5), self.extra)
        return across((left, FixedSize(32)), (middle, 3), (aside, 2))

    def commands(self) -> Iterable[Command]:
        if self.browser:
            yield Command("escape", "Close the array browser", self._close_browser, "close")
        if self.active is self.browser:
            return
        if self.extra:
            yield Command("escape", f"Close the {self.extra.name}", self._close_extra, "close")
        if self.active is self.history:
            yield from self.history.commands()
        is_dump, has_passes = not self.trace.holds(Part.IR), len(self.stages.entries) > 1
        hint = "stage" if has_passes else ""
        yield two_way(".", ",", "{Next|Previous} stage", self.stages.move, hint)
        hint = "functions" if is_dump and len(self.trace.compiles) > 1 else ""
        yield Command("f", "Choose a function", self.travel.pick_function, hint)
        if not is_dump:
            hint = "array" if self._values and not self.browser else ""
            title = "Browse the node's value at the Run view's visit"
            yield Command("a", title, self._browse, hint)
        if self.stage == "tiled":
            yield from tiles.task_commands(self)
        elif self.stage not in (stages.BYTECODE, stages.GUARDS):
            yield from _hinted_if(has_passes, self.travel.through_passes())
            hint = "history" if has_passes else ""
            yield Command("H", "History of this op", self._open_history, hint)
        hint = "text" if self.main is self.drawing else "draw"
        yield Command("g", "Draw the data flow", partial(self._swap_in, self.drawing), hint)
        hint = "blocks" if self.lines.notation in _WITH_BLOCKS else ""
        hint = "text" if self.main is self.blocks else hint
        yield Command("G", "Draw the control flow", partial(self._swap_in, self.blocks), hint)
        yield from self.moves.of_relatives()
        yield from _hinted_if(has_passes, self.travel.of_diffs())
        yield Command("p", "Plot the ops along the pipeline", self._toggle_plot)
        if self.main is self.lines:
            yield from self.moves.of_text()
        if self.active is self.main:
            yield Command("b", "Breakpoint on this op", self._stop_at_op)

    def _browse(self) -> None:
        if self._visit is None:
            self.host.show_message(_NO_VISIT)
            return
        from pijit_inspector.ui.tabs.ir.node_array import NodeBrowser

        self.active = self.browser = self._browser = self._browser or NodeBrowser(self.host)
        self.host.redraw()

    def _close_browser(self) -> None:
        self.browser = None
        self._show_main(self.main)

    def _close_extra(self) -> None:
        self.extra = None
        self._show_main(self.main)

    def _show_main(self, pane: Pane) -> None:
        self.active = self.main = pane
        self.host.redraw()

    def _swap_in(self, pane: ValueDrawing | BlockDrawing) -> None:
        """Show a drawing in place of the text, or the text again."""
        if self.main is pane or self.selection is None:
            self._show_main(self.lines if self.main is pane else pane)
        else:
            work = partial(pane.read, self.selection)
            self.host.runner.start(work, lambda _: self._show_main(pane))

    def _toggle_plot(self) -> None:
        def show(compile: int, _: object) -> None:
            self.stages.counted_anyway, self.extra = compile, self.plot
            self._show_main(self.main)

        if self.extra is self.plot or self.selection is None:
            self._close_extra()
        else:
            count = partial(runs.op_counts, self.trace, self.selection.compile)
            self.host.runner.start(count, partial(show, self.selection.compile))

    def _open_history(self) -> None:
        (compile, stage, _, against), line = self.lines.showing, self.lines.line

        def show(events: list[history.Event]) -> None:
            if not (events and line and line.node is not None):
                self.host.show_message("Move the cursor to an op of a graph, for its history.")
                return
            name = f"{line.name} {line.op}".strip()
            name = name or selection.node_name(self.trace, compile, line.node)
            self.history.open(compile, stage, name, events)
            self.active = self.extra = self.history
            self.host.redraw()

        if self.selection is None or line is None:
            show([])
            return
        having = against if against and self.lines.is_on_removed else stage
        self.host.runner.start(partial(history.of_line, self.trace, compile, having, line), show)

    def _asked_line(self, chosen: Selection) -> tuple[int, int] | None:
        """Return the source line whose fate ``w`` is to tell, which may be one with no op."""
        if self.travel.asked and self.travel.asked[0] is chosen:
            return self.travel.asked[1:]
        if not runs.is_log(self.trace):
            return None
        if self.active is self.source:
            return self.source.place
        span = capture.span_at(self.trace, chosen.at)
        return (span.file, span.line) if span and chosen.at.step != NOWHERE else None

    def answers(self) -> list[Answer]:
        """In a dump, say what became of the line in this function, and then in the others."""
        chosen = self.selection
        if not (chosen and (asked := self._asked_line(chosen))):
            return super().answers()
        if not (found := foreign.fates(self.trace, *asked)):
            lines, span = foreign.why_unlinked(self.trace), Span(*asked, asked[1])
            return [Answer("fate", "What became of it?", lines, None, [span], [])]
        own = [each for each in found if each.at and each.at.compile == chosen.compile]
        others = [each for each in found if each not in own]
        return (own or super().answers()) + others

    def content(self, pane: Pane) -> Content:
        """Give the stage on show, whole and with no diff, unless the keys are in a side pane."""
        if pane in (self.stages, self.plot, self.lines, self.drawing, self.blocks):
            return self.stage_content(self.stage, self.lines)
        return super().content(pane)

    def reveal(self, row: int) -> None:
        self.active = self.main = self.lines
        self.lines.go(self.lines.row_of(row))

    def _stop_at_op(self) -> None:
        if name := self.lines.line and op_name(self.lines.line.text):
            self.host.toggle_breakpoint(Breakpoint("op", name))
        else:
            self.host.show_message(
                "Move the cursor to a node of a graph, and press b to stop at its op."
            )

    def _node_details(self, chosen: Selection) -> Iterator[Styled]:
        trace, lines = self.trace, self.lines
        yield from node_notes.of_rewrite(trace, *lines.showing[:3])
        if self._visit:
            yield from node_values.details(self._visit, self._values, lines.kept_line)
        if (line := lines.line) is None or lines.place is None:
            return
        text = lines.marked(lines.place)
        yield from node_notes.of_line(trace, chosen.compile, self.stage, line, text)
        related = {}
        if line.steps or line.node is not None:
            related = {
                "operands": self.moves.relatives(True),
                "used by": self.moves.relatives(False),
            }
        for title, rows in (related | {"inside": self.moves.headers_around()}).items():
            listed = [lines.changes[row].line for row in rows]
            yield from node_notes.relatives(title, listed, lines.notation)

    def _with_value(self, text: Styled, line: Line) -> Styled:
        return node_values.beside(text, self._values, line)

    def _draw_details(self, chosen: Selection) -> None:
        visit = self._visit
        if self.stage == "tiled":
            tiles.show_tile(self, self.details, numbers_first=visit is not None, visit=visit)
        elif self.trace.graph_of(chosen.compile) is None:
            self.details.show("Details", [plain(self.why_no_graph())])
        elif self.main is self.blocks:
            self.details.show("Block", self.blocks.details(chosen), empty="Nothing is selected.")
        else:
            self.details.show("Details", self._node_details(chosen), empty="Nothing is selected.")

    def draw(self) -> None:
        visit = visits.at_visit(self, with_task=self.stage == "tiled")
        self._values = visit.nodes(self.stage) if visit and self.stage != "tiled" else None
        self._visit = visit
        self.stages.draw()
        self.plot.show(self.stages.counts, self.stages.place_in_plot, "No stage is a graph.")
        self.source.draw()
        if (chosen := self.selection) is None:
            for pane in (self.lines, self.drawing, self.blocks):
                pane.show_nothing(self.stage, self.why_no_graph())
            self.details.show("Details", (), empty="Nothing is selected.")
            return
        has_values = self._values and not isinstance(self._values, str)
        label = visit.label() if visit and has_values else ""
        annotate = self._with_value if has_values else None
        self.lines.draw(chosen, self.stages.showing(chosen), label, annotate)
        if isinstance(self.main, ValueDrawing | BlockDrawing):
            self.main.draw(chosen)
        if self.browser:
            self.browser.browse(visit, self.stage, node_values.node_of(self.lines.kept_line))
        self._draw_details(chosen)
