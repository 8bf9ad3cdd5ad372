"""The Timeline's panes in a what-if: the recorded schedule, and a sweep of tile shapes."""

from pijit.trace.events import Graph
from pijit_inspector.queries.navigation.selection import Selection
from pijit_inspector.queries.store.wording import bar
from pijit_inspector.ui.charts.swimlanes import Swimlanes
from pijit_inspector.ui.view import View
from pijit_inspector.ui.widgets.listing import Listing, ListRow
from pijit_inspector.ui.widgets.text import plain
from pijit_inspector.ui.widgets.theme import GOOD


class WhatIfPanes:
    def __init__(self, view: View) -> None:
        self._host = view.host
        self.recorded = Swimlanes("recorded", "cycle", self._picked)
        self.sweep = Listing("sweep", self._moved)
        self.sweep.data = lambda: [each.as_json() for each in view.host.what_ifs.swept]

    def is_about(self, graph: Graph | None) -> bool:
        """Tell whether the what-if that is shown was asked about this graph."""
        baseline = self._host.what_ifs.baseline
        return bool(baseline and graph and baseline.schedule.graph.id == graph.id)

    def _picked(self, task: int, activated: bool) -> None:
        self._host.show_message("That is the recorded run. Press esc to go back to it.")

    def draw(self, chosen: Selection) -> None:
        baseline, lanes = self._host.what_ifs.baseline, self.recorded
        assert baseline is not None
        lanes.use(baseline.schedule)
        lanes.title = f"As recorded · {baseline}"
        kernels = enumerate(baseline.schedule.graph.kernels)
        lanes.kernels = {n for n, each in kernels if not chosen.steps.isdisjoint(each.steps)}
        if self._host.what_ifs.swept:
            self._draw_sweep()

    def _draw_sweep(self) -> None:
        from pijit_inspector.recompiling.whatif import advice, best_of, tiles_name

        swept, change = self._host.what_ifs.swept, self._host.what_ifs.change
        best, longest = best_of(swept), max(each.cycles for each in swept)

        def row(index: int) -> ListRow:
            each, width = swept[index], max(self.sweep.inner_size[0] - 44, 4)
            drawn = (bar(each.cycles / max(longest, 1), width), GOOD if each is best else "blue")
            mark = (" best" if each is best else "", GOOD)
            text = plain(f"{tiles_name(each):<25}{each.cycles:>10,} ", drawn, mark)
            return ListRow(text, each.change == change)

        shown = next((n for n, each in enumerate(swept) if each.change == change), 0)
        cursor = shown if self.sweep.cursor is None else self.sweep.cursor
        self.sweep.show(
            "Cycles by tile shape; enter shows one", len(swept), row, cursor, note=advice(swept)
        )

    def _moved(self, index: int, activated: bool) -> None:
        chosen = self._host.what_ifs.swept[index]
        if activated:
            self._host.what_ifs.start(chosen.schedule.graph.id, chosen.change)
