"""Which bytes hold what, and when: in the workspaces, and in each memory on a core."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from pijit_inspector.queries.backend import memory, programs
from pijit_inspector.queries.backend.memory import WORKSPACES, Allocation, Chart
from pijit_inspector.queries.model import stages
from pijit_inspector.queries.model.schedule import schedule_of
from pijit_inspector.queries.navigation import selection
from pijit_inspector.queries.navigation.selection import Selection
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.wording import byte_size, counted
from pijit_inspector.ui.charts.memory_map import MemoryMap
from pijit_inspector.ui.panes import explanations, tiles
from pijit_inspector.ui.panes.explanations import fact
from pijit_inspector.ui.panes.source import SourcePane
from pijit_inspector.ui.view import WIDE, Content, View, ViewHost
from pijit_inspector.ui.widgets import highlight
from pijit_inspector.ui.widgets.board import Area, FixedSize, across, down
from pijit_inspector.ui.widgets.commands import Command, two_way
from pijit_inspector.ui.widgets.listing import Listing, ListRow
from pijit_inspector.ui.widgets.notes import Notes
from pijit_inspector.ui.widgets.pane import Pane
from pijit_inspector.ui.widgets.text import Styled, plain
from pijit_inspector.ui.widgets.theme import QUIET

_NOTABLE_REUSE = 1.01


class MemoryView(View):
    TITLE = "Memory"
    NEEDS = Part.MEMORY

    def __init__(self, host: ViewHost) -> None:
        super().__init__(host)
        self.active = self.chart = MemoryMap("chart", self._block_moved)
        self.spaces = Listing("spaces", self._space_moved)
        self.lines = Listing("lines", self._line_moved)
        self.details, self.source = Notes("details"), SourcePane(self)
        self.chart.data = lambda: (
            self.chart.chart and [x._asdict() for x in self.chart.chart.blocks]
        )
        self.space: str | None = None
        """None until the user chooses one."""
        self._names: list[str] = []
        self._is_listed = False

    def arrange(self, width: int, height: int) -> Area:
        if width < WIDE:
            below = across((self.spaces, FixedSize(31)), self.details)
            return down(self.lines if self._is_listed else self.chart, (below, FixedSize(7)))
        about = down((self.spaces, FixedSize(max(len(self._names), 1) + 2)), self.details)
        return down((self.chart, 3), (across(about, self.lines, self.source), 2))

    def commands(self) -> Iterable[Command]:
        yield two_way(".", ",", "{Next|Previous} memory", self.spaces.move, "memory")
        yield from tiles.task_commands(self)
        yield Command("g", "Swap the chart and the list of all buffers", self._swap_panes, "list")

    def content(self, pane: Pane) -> Content:
        if pane is self.spaces:
            pane = self.lines if self._is_listed else self.chart
        return self.stage_content("memory", pane) if pane is self.lines else super().content(pane)

    def _swap_panes(self) -> None:
        self._is_listed = self.active is not self.lines
        self.active = self.lines if self._is_listed else self.chart
        self.host.redraw()

    def _draw_spaces(self, graph: int) -> str:
        """List each memory with its peak, and return the name of the one to chart."""
        compile, summary = self.trace.graphs[graph].compile, schedule_of(self.trace, graph).summary
        shared = memory.workspaces(self.trace, graph)
        peaks = {WORKSPACES: (shared.peak()[1], 0)}
        for name, program in memory.hungriest(self.trace, compile).items():
            peaks[name] = memory.highest(program, name), summary.capacities.get(name, 0)
        self._names, rows = list(peaks), []
        for name, (peak, size) in peaks.items():
            share = (f" {peak / size:>4.0%}", QUIET) if size else ""
            rows.append(ListRow(plain((f"{name:<11}", "bold"), f"{byte_size(peak):>10}", share)))
        space = self.space if self.space in peaks else WORKSPACES
        if self.space is None and not shared.blocks:
            space = self._names[1] if len(self._names) > 1 else WORKSPACES
        note = "% of its capacity" if self.trace.holds(Part.SIMULATION) else ""
        self.spaces.show_rows("Peaks", rows, self._names.index(str(space)), note=note)
        return str(space)

    def _chart(
        self, chosen: Selection, graph: int, space: str
    ) -> tuple[str, Chart | None, int | None]:
        """Return the title and the chart of one memory, and the tile op that is selected."""
        if space == WORKSPACES:
            chart = memory.workspaces(self.trace, graph)
            title = f"Workspaces over {self.trace.occasion(chosen.compile)}, as simulated"
            if self.trace.graphs[graph].tasks_cut:
                title += " until its cut"
            return title, chart if chart.blocks else None, None
        run = programs.run_of(self.trace, chosen)
        if run is None or not memory.highest(run.program, space):
            kernel = memory.hungriest(self.trace, chosen.compile)[space].kernel
            run = programs.run_of(self.trace, chosen, kernel)
        assert run is not None
        task = "" if run.task is None else f"task {run.task} of "
        op = selection.shown_op(self.trace, chosen, run.program.kernel)
        return (
            f"{space} over {task}{schedule_of(self.trace, graph).name(run.program.kernel)}",
            memory.on_core(run, space),
            op,
        )

    def _why_no_workspaces(self, graph: int) -> str:
        summary = schedule_of(self.trace, graph).summary
        if not (self.trace.holds(Part.SIMULATION) and summary.capacities):
            return "The trace does not time its workspaces. Press . for the memories on a core."
        return "There are no workspaces: no value passes between kernels. Press . for more."

    def _draw_chart(self, chosen: Selection, graph: int, space: str) -> None:
        pane = self.chart
        title, chart, op = self._chart(chosen, graph, space)
        pane.use(chart, by_kernel=space == WORKSPACES)
        pane.title, pane.note, pane.empty = title, "", self._why_no_workspaces(graph)
        if chart and chart.blocks:
            blocks, peak = chart.blocks, max(chart.size, 1)
            is_shared = space == WORKSPACES
            pane.lit = {
                n
                for n, x in enumerate(blocks)
                if x.node == chosen.node or (is_shared and x.kernel in chosen.kernels)
            }
            if self.moving_pane is not pane:
                pane.cursor = max(
                    range(len(blocks)), key=lambda n: self._closeness(chosen, blocks[n], op, graph)
                )
            block = blocks[pane.cursor or 0]
            pane.seek(block.start)
            pane.note = f"{counted(len(blocks), 'value')} in {byte_size(chart.size)}"
            if chart.without_reuse() > peak * _NOTABLE_REUSE:
                pane.note += f", {byte_size(chart.without_reuse())} without reuse"
            self.details.show(block.name, self._details(chosen, chart, block))
        else:
            self.details.show("Value", (), empty="This memory holds no values.")
        pane.repaint()

    def _closeness(
        self, chosen: Selection, block: Allocation, op: int | None, graph: int
    ) -> tuple[int, ...]:
        """Rank a block by how well it fits the selection. The highest gets the cursor."""
        tasks = schedule_of(self.trace, graph).tasks
        task = selection.shown_task(self.trace, chosen)
        time = 0 if task is None else tasks[task].start
        gap = max(block.start - time, time - block.end, 0)
        is_op = op is not None and block.op == op
        nearness = -gap if op is None else 0
        return is_op, block.node == chosen.node, block.kernel in chosen.kernels, nearness

    def _details(self, chosen: Selection, chart: Chart, block: Allocation) -> Iterator[Styled]:
        start, end = chart.offsets(block)
        place = fact(" in", block.where), fact(", bytes", f"{start:,} to {end:,}")
        yield plain(byte_size(end - start), *place)
        yield fact(f"live for {chart.unit}s", f"{block.start:,} to {block.end:,}")
        before, after = chart.tenants(block)
        reuse = [fact("reuses", highlight.code(before.name), " ")] if before else []
        reuse += [fact("gives way to", highlight.code(after.name))] if after else []
        yield plain(*reuse) if reuse else plain(("nothing else uses these bytes", QUIET))
        if before and block.start < before.end:
            yield fact("takes them over tile by tile until", f"{chart.unit} {before.end:,}")
        made = None if block.node is None else selection.of_node(self.trace, chosen.at, block.node)
        yield from explanations.quoted_steps(
            self.trace, chosen.compile, made.steps if made else (), 1
        )

    def _draw_lines(self, chosen: Selection) -> None:
        lines = stages.listing(self.trace, chosen.compile, "memory")

        def row(index: int) -> ListRow:
            return ListRow(highlight.code(lines[index].text), chosen.lights(lines[index]))

        cursor = self.lines.cursor if self.moving_pane is self.lines else chosen.best_line(lines)
        self.lines.show("All buffers", len(lines), row, cursor or 0)

    def draw(self) -> None:
        self.source.draw()
        graph = self.trace.graph_of(self.selection.compile) if self.selection else None
        if self.selection and graph:
            self._draw_chart(self.selection, graph.id, self._draw_spaces(graph.id))
            self._draw_lines(self.selection)
            return
        self.chart.use(None)
        self.chart.title, self.chart.note, self.chart.empty = "Memory", "", self.why_no_graph()
        self.chart.repaint()
        self.spaces.show_nothing("Peaks", "No memory is used.")
        self.lines.show_nothing("All buffers", self.why_no_graph())
        self.details.show("Value", (), empty="No values.")

    def _space_moved(self, index: int, activated: bool) -> None:
        self.space = self._names[index]
        self.host.redraw()

    def _block_moved(self, block: Allocation, activated: bool) -> None:
        if (current := self.selection) is None:
            return
        if block.op is not None:
            found = selection.of_tile_op(self.trace, current, block.kernel, block.op)
        else:
            made = (
                None
                if block.node is None
                else selection.of_node(self.trace, current.at, block.node)
            )
            found = replace(
                made or current, kernels=frozenset([block.kernel]), task=block.task, op=None
            )
        self.follow(self.chart, found, "ir:tiled" if activated else None)

    def _line_moved(self, index: int, activated: bool) -> None:
        if current := self.selection:
            found = selection.of_row(self.trace, current.at, "memory", index)
            self.follow(self.lines, found, "ir:tiled" if activated else None)
