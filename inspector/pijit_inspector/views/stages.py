"""The views that show a stage's linked listing: IR, Memory and Encoding."""

from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container

from pijit.trace.events import Line
from pijit_inspector.queries import selection, stages
from pijit_inspector.queries.wording import counted
from pijit_inspector.views.base import Keys, View
from pijit_inspector.views.source import SourcePane
from pijit_inspector.widgets import paint
from pijit_inspector.widgets.listing import Listing, Row
from pijit_inspector.widgets.paint import CHANGED, QUIET, WARNING, plain


class StageView(View):
    KEYS: ClassVar[Keys] = (
        ("↑↓", "select"),
        ("←→", "scroll"),
        ("enter", "see in Capture"),
        ("[ ]", "compile"),
        ("z", "maximise"),
    )
    stage: str
    _drawn: tuple[int, str] | None = None

    def compose(self) -> ComposeResult:
        with Container(classes="beside-source"):
            yield Listing("lines")
            yield SourcePane(self)

    def first_pane(self) -> str:
        return "lines"

    def lines(self) -> list[Line]:
        return (
            stages.listing(self.trace, self.selection.compile, self.stage) if self.selection else []
        )

    def draw(self, keep_cursor: bool = False) -> None:
        pane, chosen, lines = self.query_one("#lines", Listing), self.selection, self.lines()
        self.query_one(SourcePane).draw()
        if chosen is None or not lines:
            pane.show(self.stage, 0, pane.row, empty=self.why_no_graph())
            return
        cursor = pane.cursor if keep_cursor else chosen.best_line(lines)
        if cursor is None:
            cursor = pane.cursor if self._drawn == (chosen.compile, self.stage) else 0
        self._drawn = (chosen.compile, self.stage)
        graph = self.trace.compiles[chosen.compile].graph
        owner = self.trace.title(chosen.compile) + ("" if graph is None else f" (graph {graph})")
        stage = stages.stored_stage(self.trace, chosen.compile, self.stage)
        replacements = {new for _, new in (stage and stage.rewrites) or () if new is not None}

        def row(index: int) -> Row:
            line = lines[index]
            mark = CHANGED if line.node in replacements else None
            return Row(paint.code(line.text), chosen.lights(line), mark)

        pane.show(
            f"{self.stage} · {owner}",
            len(lines),
            row,
            cursor,
            note=stages.purpose(self.trace, chosen.compile, self.stage),
        )

    @on(Listing.Moved, "#lines")
    def _line_moved(self, event: Listing.Moved) -> None:
        if self.selection and event.index < len(lines := self.lines()):
            found = selection.of_line(self.trace, self.selection.at, lines[event.index])
            if self.announce(found, "capture" if event.chosen else None):
                self.draw(keep_cursor=True)


class MemoryView(StageView):
    TITLE = "Memory"
    stage = "memory"


class EncodingView(StageView):
    TITLE = "Encoding"
    stage = "encoded"


class IRView(StageView):
    TITLE = "IR"
    KEYS = ((", .", "stage"), *StageView.KEYS)
    BINDINGS: ClassVar[list[BindingType]] = [("comma", "stage(-1)"), ("full_stop", "stage(1)")]
    stage = "captured"

    def compose(self) -> ComposeResult:
        yield Listing("stages")
        yield from super().compose()

    def _names(self) -> list[str]:
        return stages.stages_of(self.trace, self.selection.compile) if self.selection else []

    def _stage_row(self, compile: int, name: str) -> Row:
        stage = stages.stored_stage(self.trace, compile, name)
        if stage is None or stage.rewrites is None:
            return Row(plain((name, "bold")))
        if not stage.rewrites:
            return Row(plain((f" {name}", QUIET)))
        return Row(plain(f" {name} ", (str(len(stage.rewrites)), WARNING)), mark=CHANGED)

    def draw(self, keep_cursor: bool = False) -> None:
        names, compile = self._names(), self.selection.compile if self.selection else 0
        if names and self.stage not in names:
            self.stage = "captured" if "captured" in names else names[0]
        stage = stages.stored_stage(self.trace, compile, self.stage) if names else None
        self.query_one("#stages", Listing).show(
            "Stages",
            len(names),
            lambda index: self._stage_row(compile, names[index]),
            names.index(self.stage) if names else None,
            empty="None.",
            note=counted(len(stage.rewrites), "rewrite") if stage and stage.rewrites else "",
        )
        super().draw(keep_cursor)

    def action_stage(self, direction: int) -> None:
        self.query_one("#stages", Listing).action_move(direction)

    @on(Listing.Moved, "#stages")
    def _stage_moved(self, event: Listing.Moved) -> None:
        if event.index < len(names := self._names()):
            self.stage = names[event.index]
            self.draw()
        if event.chosen:
            self.query_one("#lines").focus()
