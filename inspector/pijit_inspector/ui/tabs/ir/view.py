"""Every stage as text or as a drawing, what each pass changed, and the selected node or tile."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from pijit.trace.events import Line
from pijit_inspector.queries.backend import drawings, dumps
from pijit_inspector.queries.model import stages
from pijit_inspector.queries.navigation import regions, rewrites, selection, uses
from pijit_inspector.queries.navigation.breakpoints import Breakpoint, op_name
from pijit_inspector.queries.navigation.rewrites import ChangedLine
from pijit_inspector.queries.navigation.selection import Selection
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.wording import counted
from pijit_inspector.ui.charts.diagram import Diagram
from pijit_inspector.ui.panes import node_values, tiles, visits
from pijit_inspector.ui.panes.source import SourcePane
from pijit_inspector.ui.tabs.ir import node_notes
from pijit_inspector.ui.tabs.ir.stage_list import StageList
from pijit_inspector.ui.view import WIDE, View, ViewHost
from pijit_inspector.ui.widgets import highlight
from pijit_inspector.ui.widgets.board import Area, FixedSize, across, down
from pijit_inspector.ui.widgets.commands import Command, two_way
from pijit_inspector.ui.widgets.listing import BREAKPOINT, CHANGED, GONE, NEW, Listing, ListRow
from pijit_inspector.ui.widgets.notes import Notes
from pijit_inspector.ui.widgets.pane import Pane
from pijit_inspector.ui.widgets.picker import PickerItem, filtering
from pijit_inspector.ui.widgets.text import Styled, plain
from pijit_inspector.ui.widgets.theme import BAD

if TYPE_CHECKING:
    from pijit_inspector.recompiling.visits.nodes import NodeValues
    from pijit_inspector.ui.tabs.ir.node_array import NodeBrowser

_NO_VISIT = "Go to a visit in the Run view first, with 9."
_MARKS = {rewrites.GONE: GONE, rewrites.NEW: NEW, rewrites.REWIRED: CHANGED}


class IRView(View):
    TITLE = "IR"
    NEEDS = Part.STAGES

    def __init__(self, host: ViewHost) -> None:
        super().__init__(host)
        self.stages = StageList(self)
        self.active = self.lines = Listing("lines", self._line_moved)
        self.drawing, self.details = Diagram("drawing", self._box_moved), Notes("details")
        self.source = SourcePane(self)
        self.lines.data = self.drawing.data = self._stage_json
        self.is_drawn, self.shows_diff = False, True
        self._changes: Sequence[ChangedLine] = []
        self._shown: object = None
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
        self.stages.stage = detail or self.stage

    def _stage_json(self) -> object:
        if self.selection is None or not stages.stages_of(self.trace, self.selection.compile):
            return None
        graph = self.trace.compiles[self.selection.compile].graph
        return dumps.dump_json(self.trace, self.stage, graph)

    def arrange(self, width: int, height: int) -> Area:
        main = self.drawing if self.is_drawn else self.lines
        if self.browser:
            return down(main, (self.browser, 3)) if width < WIDE else across(main, self.browser)
        if width < WIDE:
            below = across((self.stages, FixedSize(27)), self.details)
            return down((main, 3 if self.is_drawn else 1.1), below)
        aside = down((self.details, 1.6 if self.stage == "tiled" else 1), self.source)
        return across((self.stages, FixedSize(29)), (main, 3), (aside, 2))

    def commands(self) -> Iterable[Command]:
        if self.browser:
            yield Command("escape", "Close the array browser", self._close_browser, "close")
        if self.active is self.browser:
            return
        yield two_way(".", ",", "{Next|Previous} stage", self.stages.move, "stage")
        hint = "array" if self._values and not self.browser else ""
        yield Command("a", "Browse the node's value at the Run view's visit", self._browse, hint)
        if self.stage == "tiled":
            yield from tiles.task_commands(self)
        elif self.stage not in (stages.BYTECODE, stages.GUARDS):
            yield two_way("s", "S", "{Next|Previous} rewrite", self._step, "rewrite")
            yield two_way(
                "n",
                "N",
                "{Next|Previous} pass that changes something",
                partial(self._step, whole_pass=True),
            )
            yield two_way("r", "R", "{After|Before} all the passes", self._leave_passes)
        yield Command(
            "g",
            "Swap the text and the drawn graph",
            self._swap_panes,
            "text" if self.is_drawn else "draw",
        )
        yield Command(
            "d",
            "Go to the definition of an operand",
            partial(self._go_to_relative, True),
            "definition",
        )
        yield Command(
            "u", "Go to a use of this value", partial(self._go_to_relative, False), "uses"
        )
        yield Command(
            "v", "Show or hide the diff with the previous pass", self._toggle_diff, "diff"
        )
        yield Command(
            "h",
            "Hide or show the passes that changed nothing",
            self.stages.toggle_idle,
            "hide idle",
        )
        if not self.is_drawn:
            title = "{Next|Previous} region: a function, loop or branch"
            yield two_way("}", "{", title, self._next_region)
            yield Command("^", "Out to the head of this region", self._leave_region)
        if self.active in (self.lines, self.drawing):
            yield Command("b", "Breakpoint on this op", self._stop_at_op)

    def _browse(self) -> None:
        if self._visit is None:
            self.host.show_message(_NO_VISIT)
            return
        from pijit_inspector.ui.tabs.ir.node_array import NodeBrowser

        self.active = self.browser = self._browser = self._browser or NodeBrowser(self.host)
        self.host.redraw()

    def _close_browser(self) -> None:
        self.browser, self.active = None, self.drawing if self.is_drawn else self.lines
        self.host.redraw()

    def _swap_panes(self) -> None:
        self.is_drawn = not self.is_drawn
        self.active = self.drawing if self.is_drawn else self.lines
        self.host.redraw()

    def file_name(self, pane: Pane) -> tuple[str, str]:
        """Offer to save the listing as SSA, and hide the diff first so that it is a graph."""
        if pane is not self.lines:
            return super().file_name(pane)
        self.shows_diff = False
        self.host.select(self.selection and replace(self.selection, rewrite=None))
        return self.stage, ".ssa"

    def reveal(self, row: int) -> None:
        self.is_drawn, self.active = False, self.lines
        self.lines.move_to(row)

    def _toggle_diff(self) -> None:
        self.shows_diff = not self.shows_diff
        if (chosen := self.selection) and not rewrites.previous_stage(
            self.trace, chosen.compile, self.stage
        ):
            self.host.show_message(
                "Only a pass has a diff. Press n for the next one that changes something."
            )
        self.host.select(chosen and replace(chosen, rewrite=None))

    def _step(self, direction: int, whole_pass: bool = False) -> None:
        chosen = self.selection
        if found := chosen and rewrites.step(self.trace, chosen, self.stage, direction, whole_pass):
            self.host.seek(found)
        else:
            self.host.show_message(
                f"No {'later' if direction > 0 else 'earlier'} pass changes this graph."
            )

    def _leave_passes(self, direction: int) -> None:
        """Go to the stage after all the passes, or to the one before them."""
        if (chosen := self.selection) is None:
            return
        names = ("fused", "optimized") if direction > 0 else ("captured",)
        found = (stages.stored_stage(self.trace, chosen.compile, name) for name in names)
        if stage := next(filter(None, found), None):
            self.host.seek(replace(chosen, stage=stage.name, rewrite=None))

    @property
    def _line(self) -> Line | None:
        return None if self.lines.cursor is None else self._changes[self.lines.cursor].line

    @property
    def _kept_line(self) -> Line | None:
        """The cursor's line, unless the stage has removed it."""
        row = self.lines.cursor
        return None if row is None or self._changes[row].sign == rewrites.GONE else self._line

    def _stop_at_op(self) -> None:
        if name := self._line and op_name(self._line.text):
            self.host.toggle_breakpoint(Breakpoint("op", name))
        else:
            self.host.show_message(
                "Move the cursor to a node of a graph, and press b to stop at its op."
            )

    def _relatives(self, are_definitions: bool) -> list[int]:
        """List the rows that define the operands of the cursor's line, or else that use it."""
        if self.selection is None or self.lines.cursor is None or self.stage == stages.SCHEDULE:
            return []
        found = uses.of_changes(self.trace, *self._listing_key(self.selection))
        return (found.definitions if are_definitions else found.users)(self.lines.cursor)

    def _go_to_relative(self, to_definition: bool) -> None:
        def go(row: int) -> None:
            self.host.jump(self.selection)
            self.lines.move_to(row)

        rows = self._relatives(to_definition)
        if len(rows) == 1:
            go(rows[0])
        elif rows:
            texts = (highlight.code(self._changes[row].line.text.strip()) for row in rows)
            choices = [
                PickerItem(text, partial(go, row)) for text, row in zip(texts, rows, strict=True)
            ]
            self.host.open_picker(
                "Operands" if to_definition else "Uses",
                "narrow the list",
                filtering(choices),
                "None fits.",
            )
        else:
            self.host.show_message(
                "This line has no operands." if to_definition else "Nothing uses this line's value."
            )

    def _next_region(self, direction: int) -> None:
        row = None
        if self.selection and self.lines.cursor is not None:
            tree = regions.of_changes(self.trace, *self._listing_key(self.selection))
            row = tree.next_header(self.lines.cursor, direction)
        if row is None:
            which = "later" if direction > 0 else "earlier"
            self.host.show_message(f"This listing has no {which} region.")
        else:
            self.lines.move_to(row)

    def _headers_around(self) -> list[int]:
        """List the rows that head the regions around the cursor, innermost first."""
        row, line = self.lines.cursor, self._line
        if self.selection is None or row is None or not (line and line.depth):
            return []
        tree = regions.of_changes(self.trace, *self._listing_key(self.selection))
        headers, region = [], tree.around(row)
        while region:
            if region.header != row:
                headers.append(region.header)
            region = tree.parent(region)
        return headers

    def _leave_region(self) -> None:
        if headers := self._headers_around():
            self.host.jump(self.selection)
            self.lines.move_to(headers[0])
        else:
            self.host.show_message("This line is in no region.")

    def _listing_key(self, chosen: Selection) -> tuple[int, str, int | None, bool]:
        """Return what decides the rows: the compile, stage, rewrite, and whether as a diff."""
        rewrite = chosen.rewrite if chosen.stage == self.stage else None
        return chosen.compile, self.stage, rewrite, self.shows_diff

    def _changed_rows(self, chosen: Selection) -> list[int]:
        if rewrites.previous_stage(self.trace, chosen.compile, self.stage) is None:
            return []
        return [row for row, each in enumerate(self._changes) if each.sign != rewrites.KEPT]

    def _cursor(self, chosen: Selection, is_fresh: bool) -> int:
        """Choose the row for the selection. ``is_fresh`` says that the listing has just changed."""
        changes, before = self._changes, self.lines.cursor
        if self.moving_pane is self.lines and before is not None:
            return before
        graph = self.trace.graph_of(chosen.compile)
        task = selection.shown_task(self.trace, chosen) if self.stage == stages.SCHEDULE else None
        if graph and task is not None:
            return stages.row_of_task(self.trace, graph, task)
        changed = self._changed_rows(chosen)
        if chosen.rewrite is not None and chosen.stage == self.stage and changed and is_fresh:
            return next((row for row in changed if changes[row].sign == rewrites.GONE), changed[0])
        if self.stage == "tiled" and chosen.op is not None:
            rows = stages.tile_op_lines(self.trace, chosen.compile)
            if found := [rows[k, chosen.op] for k in chosen.kernels if (k, chosen.op) in rows]:
                return found[0]
        best = chosen.best_line([each.line for each in changes])
        if best is not None:
            return best
        return next(iter(changed), 0) if is_fresh else before or 0

    def _draw_lines(self, chosen: Selection) -> None:
        trace, key = self.trace, self._listing_key(chosen)
        self._changes = changes = rewrites.shown(trace, *key)
        is_fresh, self._shown = key != self._shown, key
        stops = {each.subject for each in self.breakpoints if each.kind == "op"}

        def row(index: int) -> ListRow:
            sign, line, _ = changes[index]
            text = highlight.code(line.text)
            if sign == rewrites.GONE:
                text = text.over(f"strike {BAD}", len(line.text) - len(line.text.lstrip()))
            else:
                text = node_values.beside(text, self._values, line)
            mark = BREAKPOINT if stops and op_name(line.text) in stops else None
            return ListRow(text, chosen.lights(line), _MARKS.get(sign, mark))

        graph = trace.compiles[chosen.compile].graph
        earlier = rewrites.previous_stage(trace, *key[:2])
        title = self.stage
        if key[2] is None and self._changed_rows(chosen):
            title += f" against {earlier}"
        if self._visit and self._values and not isinstance(self._values, str):
            title += f" · {self._visit.label()}"
        title += f" · {trace.title(chosen.compile)}"
        if graph is not None:
            title += f" (graph {graph})"
        if is_fresh:
            self.lines.first_column = 0
        note, empty = stages.purpose(trace, chosen.compile, self.stage), "This stage has no lines."
        self.lines.show(
            title, len(changes), row, self._cursor(chosen, is_fresh), empty=empty, note=note
        )

    def _draw_graph(self, chosen: Selection) -> None:
        trace, compile = self.trace, chosen.compile
        stage = drawings.drawn_stage(trace, compile, self.stage)
        order = drawings.node_order(trace, compile, stage)
        lines = stages.listing(trace, compile, stage)
        lit = {x.node for x in lines if x.node is not None and chosen.lights(x)}.intersection(order)
        cursor = chosen.node if chosen.node in order else max(lit, key=order.index, default=None)
        drawing = drawings.of_stage(trace, compile, stage, cursor)
        note = ""
        if trace.holds(Part.IR) and not stage.endswith("fused"):
            note = "kernels are drawn from the fused stage on"
        if drawing.left_out:
            note = f"near the selection; {counted(drawing.left_out, 'other')} not drawn"
        title = f"{stage} · {trace.title(compile)}"
        empty = "This stage is no graph. Press g for its text."
        if trace.holds(Part.IR):
            empty = self.why_no_graph()
        self.drawing.show(title, drawing, cursor, lit, order, empty=empty, note=note)

    def _node_details(self, chosen: Selection) -> Iterator[Styled]:
        yield from node_notes.of_rewrite(self.trace, *self._listing_key(chosen)[:3])
        if self._visit:
            yield from node_values.details(self._visit, self._values, self._kept_line)
        if (line := self._line) is not None:
            is_node = bool(line.steps) or line.node is not None
            rows = (self._relatives(way) if is_node else [] for way in (True, False))
            sides = ([self._changes[row].line for row in each] for each in rows)
            yield from node_notes.of_line(self.trace, chosen.compile, self.stage, line, *sides)
            yield from node_notes.of_regions(
                [self._changes[row].line for row in self._headers_around()]
            )

    def draw(self) -> None:
        visit = visits.at_visit(self, with_task=self.stage == "tiled")
        self._values = visit.nodes(self.stage) if visit and self.stage != "tiled" else None
        self._visit = visit
        self.stages.draw()
        self.source.draw()
        if (chosen := self.selection) is None:
            self.lines.show_nothing(self.stage, self.why_no_graph())
            self.drawing.show_nothing(self.stage, self.why_no_graph())
            self.details.show("Details", (), empty="Nothing is selected.")
            return
        self._draw_lines(chosen)
        if self.is_drawn:
            self._draw_graph(chosen)
        if self.browser:
            self.browser.browse(visit, self.stage, node_values.node_of(self._kept_line))
        if self.stage == "tiled":
            tiles.show_tile(self, self.details, numbers_first=visit is not None, visit=visit)
        elif self.trace.graph_of(chosen.compile) is None:
            self.details.show("Details", [plain(self.why_no_graph())])
        else:
            self.details.show("Details", self._node_details(chosen), empty="Nothing is selected.")

    def _select(self, pane: Listing | Diagram, found: Selection | None, activated: bool) -> None:
        """Select what was found, but keep the task and the rewrite that are shown."""
        if found and (current := self.selection):
            found = selection.keeping_task(self.trace, current, found)
            found = replace(found, stage=current.stage, rewrite=current.rewrite)
        self.follow(pane, found, "capture" if activated else None)

    def _line_moved(self, index: int, activated: bool) -> None:
        if current := self.selection:
            is_diff = rewrites.previous_stage(self.trace, current.compile, self.stage) is not None
            if self.stage in ("tiled", stages.SCHEDULE) and not is_diff:
                found = selection.of_row(self.trace, current.at, self.stage, index)
            else:
                found = (
                    selection.of_line(self.trace, current.at, self._changes[index].line) or current
                )
            self._select(self.lines, found, activated)

    def _box_moved(self, node: int, activated: bool) -> None:
        if current := self.selection:
            found = selection.of_node(self.trace, current.at, node) or current
            self._select(self.drawing, replace(found, node=node), activated)
