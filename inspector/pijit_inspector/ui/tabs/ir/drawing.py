"""A stage drawn as a graph: of its values, or of its blocks."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from pijit.trace.events import Line
from pijit_inspector.queries.backend import drawings
from pijit_inspector.queries.backend.drawings import Drawing
from pijit_inspector.queries.flow import blocks
from pijit_inspector.queries.flow.blocks import ControlFlow
from pijit_inspector.queries.model import stages
from pijit_inspector.queries.navigation import selection
from pijit_inspector.queries.navigation.selection import Selection
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.wording import abridged, counted
from pijit_inspector.ui.charts.diagram import Diagram
from pijit_inspector.ui.panes import explanations
from pijit_inspector.ui.tabs.ir import node_notes
from pijit_inspector.ui.tabs.ir.lines import StageLines, select
from pijit_inspector.ui.widgets.text import Styled, plain
from pijit_inspector.ui.widgets.theme import WARNING

MOST_NAMED = 8


def _cut_note(drawing: Drawing) -> str:
    return f"near the selection; {counted(drawing.left_out, 'other')} not drawn"


class ValueDrawing(Diagram):
    """The data-flow graph. Of a listing with several functions, it has the cursor's."""

    def __init__(self, lines: StageLines) -> None:
        super().__init__("drawing", self._moved)
        self._text, self.view = lines, lines.view

    def read(self, chosen: Selection) -> tuple[str, Line | None, list[int]]:
        """Return the stage to draw, the head of the function to draw, and its nodes in order."""
        trace, compile = self.view.trace, chosen.compile
        stage = drawings.drawn_stage(trace, compile, self._text.showing.stage)
        lines = stages.listing(trace, compile, stage)[self._text.stage_row :: -1]
        near = next((each.node for each in lines if each.node is not None), None)
        head = drawings.function_of(trace, compile, stage, near)
        return stage, head, drawings.node_order(trace, compile, stage, head)

    def draw(self, chosen: Selection) -> None:
        trace, compile = self.view.trace, chosen.compile
        stage, head, order = self.read(chosen)
        lines = stages.listing(trace, compile, stage)
        lit = {x.node for x in lines if x.node is not None and chosen.lights(x)}.intersection(order)
        last_lit = next((each for each in reversed(order) if each in lit), None)
        cursor = chosen.node if chosen.node in order else last_lit
        drawing = drawings.of_stage(trace, compile, stage, head, cursor)
        note, empty = "", "This stage is no graph. Press g for its text."
        if trace.holds(Part.IR):
            note = "" if stage.endswith("fused") else "kernels are drawn from the fused stage on"
            empty = self.view.why_no_graph()
        note = _cut_note(drawing) if drawing.left_out else note
        title = f"{stage} · {(head and head.name) or trace.title(compile)}"
        self.show(title, drawing, cursor, lit, order, empty=empty, note=note)

    def _moved(self, node: int, activated: bool) -> None:
        if current := self.view.selection:
            found = selection.of_node(self.view.trace, current.at, node) or current
            select(self.view, self, replace(found, node=node), activated)


class BlockDrawing(Diagram):
    """The control-flow graph around the text's cursor. ``close`` goes back to the text."""

    def __init__(self, lines: StageLines, close: Callable[[], None]) -> None:
        super().__init__("blocks", self._moved)
        self._text, self.view, self._back_to_text = lines, lines.view, close

    def read(self, chosen: Selection) -> ControlFlow | None:
        stage = self._text.showing.stage
        return blocks.at_row(self.view.trace, chosen.compile, stage, self._text.stage_row)

    def draw(self, chosen: Selection) -> None:
        trace, stage = self.view.trace, self._text.showing.stage
        if (flow := self.read(chosen)) is None:
            why = "Nothing here jumps from one block to another. Press G for the text."
            if trace.holds(Part.IR) and stage != "llvm":
                why = "Only the llvm stage has blocks. Press . to go on, or G for the text."
            self.show_nothing(f"{stage} · {trace.title(chosen.compile)}", why)
            return
        block = flow.block_at(self._text.stage_row)
        drawing = flow.drawing(block)
        sizes = f"{counted(len(flow.blocks), 'block')}, {counted(len(flow.loops), 'loop')}"
        title = f"{stage} · {sizes} · {flow.function or trace.title(chosen.compile)}"
        notes = ["┃ dominates ▶", "↻ heads a loop"]
        if drawing.left_out:
            notes.insert(0, _cut_note(drawing))
        if flow.is_guessed:
            notes.insert(0, "edges are inferred")
        lit = set(flow.dominators(block))
        self.show(title, drawing, block, lit, flow.blocks, note=" · ".join(notes))

    def details(self, chosen: Selection) -> Iterator[Styled]:
        """Describe the selected block: its loops, neighbours, dominators, source and ops."""
        if (flow := self.read(chosen)) is None:
            return
        trace, block = self.view.trace, flow.block_at(self._text.stage_row)

        def listed(name: str, rows: Iterable[int]) -> Iterator[Styled]:
            if names := abridged(map(flow.name, rows), MOST_NAMED):
                yield explanations.fact(name, (names, "cyan"))

        ops = [flow.lines[row] for row in flow.ops(block)]
        yield from explanations.quoted_steps(
            trace, chosen.compile, (step for each in ops for step in each.steps), 1
        )
        if block not in flow.reached:
            yield plain(("No path from the entry leads here.", WARNING))
        for loop in flow.loops_around(block):
            about = f"L{loop.number}: {counted(len(loop.blocks), 'block')}"
            yield explanations.fact("in loop", f"{about}, headed by {flow.name(loop.head)}")
        yield from listed("dominated by", flow.dominators(block))
        yield from listed("comes from", flow.graph.pred[block])
        yield from listed("goes to", flow.graph.succ[block])
        yield from node_notes.relatives("ops", ops, self._text.notation)

    def _moved(self, block: int, activated: bool) -> None:
        chosen = self.view.selection
        if flow := chosen and self.read(chosen):
            sourced = (row for row in flow.ops(block) if flow.lines[row].steps)
            self._text.go(self._text.row_of(next(sourced, block)))
        if activated:
            self._back_to_text()
