"""The CPU's kernels: how well each ran, and its instructions beside the lines that they serve."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import cycle

from pijit.trace.events import Line
from pijit_inspector.queries.model import cpu_facts, cpu_kernels, stages
from pijit_inspector.queries.model.cpu_facts import Fact
from pijit_inspector.queries.model.cpu_kernels import Kernel
from pijit_inspector.queries.model.sites import SourceLine
from pijit_inspector.queries.navigation import selection
from pijit_inspector.queries.navigation.breadcrumb import Crumb
from pijit_inspector.queries.navigation.selection import Selection
from pijit_inspector.queries.store.wording import abridged, bar, clipped, counted
from pijit_inspector.ui.panes.source import SourcePane
from pijit_inspector.ui.view import WIDE, View, ViewHost
from pijit_inspector.ui.widgets import highlight
from pijit_inspector.ui.widgets.board import Area, FixedSize, across, down
from pijit_inspector.ui.widgets.commands import Command, two_way
from pijit_inspector.ui.widgets.listing import Listing, ListRow
from pijit_inspector.ui.widgets.notes import Notes
from pijit_inspector.ui.widgets.pane import Pane
from pijit_inspector.ui.widgets.text import Styled, plain
from pijit_inspector.ui.widgets.theme import GOOD, HEADING, HUES, QUIET, WARNING

_TONES = {True: GOOD, False: WARNING, None: ""}
_TOPIC = len("Arithmetic ")
_CELLS = {"Vectors": 13, "Code": 13, "Threads": 10, "Limit": 0}
"""The facts that a kernel's row has, with their widths."""


@dataclass(frozen=True)
class _Facts:
    """Draws a kernel's facts, with their topics in a column."""

    kernel: Kernel

    def __call__(self, width: int, height: int) -> Iterator[Styled]:
        names = abridged(dict.fromkeys(self.kernel.record.ops), 12)
        for topic, _, text, is_good in [*cpu_facts.facts(self.kernel), Fact("Ops", "", names)]:
            lines = plain((text, _TONES[is_good])).wrap(width - _TOPIC) if text else ()
            for number, line in enumerate(lines):
                yield plain((f"{'' if number else topic:<{_TOPIC}}", HEADING), line)


class KernelsView(View):
    TITLE = "Kernels"

    def __init__(self, host: ViewHost) -> None:
        super().__init__(host)
        self.active = self.table = Listing("kernels", self._kernel_moved)
        self.facts, self.source = Notes("facts"), SourcePane(self)
        self.code = Listing("assembly", self._instruction_moved)
        self.table.data = self.facts.data = self.code.data = self._json
        self.shows_code = False
        """Whether a small screen has the source and the assembly, in place of the facts."""
        self._kernels: list[Kernel] = []
        self._kernel: Kernel | None = None
        self._lit: list[int] = []
        self._is_wide = True

    def _json(self) -> object:
        return self.stage_json(stages.CPU_KERNELS)

    def enter(self, detail: str) -> None:
        """Select the kernel that took longest, unless something in a kernel has been chosen."""
        if (chosen := self.selection) and (
            found := cpu_kernels.kernels_of(self.trace, chosen.compile)
        ):
            is_chosen = any(not chosen.steps.isdisjoint(each.record.steps) for each in found)
            if not is_chosen or chosen.steps == {0}:
                self._kernel = found[0]
                self._select(self.table, found[0].record.steps)

    def arrange(self, width: int, height: int) -> Area:
        self._is_wide, rows = width >= WIDE, len(self._kernels) + 2
        if not self._kernels:
            return self.table
        if self._is_wide:
            table = self.table, FixedSize(min(rows, height // 4))
            return down(table, across((down(self.source, (self.facts, 1.3)), 1.5), self.code))
        if self.shows_code:
            return down((self.source, 2), (self.code, 3))
        return down((self.table, FixedSize(min(rows, height // 3))), self.facts)

    def commands(self) -> Iterable[Command]:
        if self._kernels:
            yield two_way(".", ",", "{Next|Previous} kernel", self.table.move, "kernel")
            title = "{Next|Previous} run of the selection's instructions"
            yield two_way("i", "I", title, self._next_lit, "instructions")
        if self._kernels and not self._is_wide:
            hint = "facts" if self.shows_code else "assembly"
            yield Command("g", "Swap the facts and the assembly", self._swap_panes, hint)

    def _swap_panes(self) -> None:
        self.shows_code = not self.shows_code
        self.active = self.source if self.shows_code else self.table
        self.host.redraw()

    def _show_code(self) -> None:
        self.shows_code, self.active = True, self.code
        self.host.redraw()

    def _next_lit(self, direction: int) -> None:
        here, lit = self.code.cursor or 0, set(self._lit)
        starts = [row for row in self._lit if row - 1 not in lit and (row - here) * direction > 0]
        if not starts:
            which = "later" if direction > 0 else "earlier"
            self.host.show_message(f"No {which} instruction of this kernel serves the selection.")
            return
        self._show_code()
        self.code.cursor = starts[0 if direction > 0 else -1]
        self.follow(self.code, self.selection)

    def crumbs(self, crumbs: list[Crumb]) -> list[Crumb]:
        """Put the CPU's kernel in place of the NPU's, whose number is another."""
        kept = [each for each in crumbs if each.view in ("capture", "ir:captured")]
        if self._kernel and self._lit:
            count = counted(len(self._lit), "instruction")
            kept.append(Crumb(f"{count} of {self._kernel.name}", self.name))
        return kept

    def _select(self, pane: Pane, steps: Iterable[int], view: str | None = None) -> None:
        if current := self.selection:
            found = selection.of_line(self.trace, current.at, Line("", tuple(steps)))
            self.follow(pane, found or current, view)

    def _kernel_moved(self, index: int, activated: bool) -> None:
        self._kernel = self._kernels[index]
        self._select(self.table, self._kernel.record.steps)
        if activated:
            self._show_code()

    def _instruction_moved(self, index: int, activated: bool) -> None:
        if self._kernel:
            steps = self._kernel.instructions[index].steps
            self._select(self.code, steps, "capture" if activated and steps else None)

    def _kernel_for(self, chosen: Selection) -> Kernel:
        """Keep to the kernel that is shown, unless only others serve the selection."""
        shown = [self._kernel] if self._kernel in self._kernels and self._kernel else []
        if shown and self.moving_pane in (self.table, self.code):
            return shown[0]
        own = (x for x in shown + self._kernels if not chosen.steps.isdisjoint(x.record.steps))
        return next(own, None) or (shown + self._kernels)[0]

    def _row(self, index: int, chosen: Selection) -> ListRow:
        kernel, room = self._kernels[index], 30 if self._is_wide else 9
        facts = {each.topic: each for each in cpu_facts.facts(kernel)}
        time = facts.get("Time", Fact("", "", "")).brief
        share = bar(kernel.timing.share if kernel.timing else 0, 8) + " " if self._is_wide else ""
        place = cpu_facts.lines_text(self.trace, kernel.lines)
        place = place if self._is_wide else place.partition(":")[2]
        cells = [
            (f"{facts[x].brief:<{n}} ", _TONES[facts[x].is_good])
            for x, n in _CELLS.items()
            if x in facts
        ]
        name = clipped(kernel.name, 16 if self._is_wide or not time else 9)
        text = plain(
            (f"{time:>4} ", "bold"),
            (share, "blue"),
            f"{name:<{16 if self._is_wide else 9}} ",
            (f"{clipped(place, room):<{room}} ", QUIET),
            *cells,
        )
        return ListRow(text, not chosen.steps.isdisjoint(kernel.record.steps))

    def _draw_code(self, kernel: Kernel, chosen: Selection, hues: dict[SourceLine, str]) -> None:
        rows, before = kernel.instructions, self.code.cursor
        self._lit = [n for n, each in enumerate(rows) if not chosen.steps.isdisjoint(each.steps)]
        digits = max((len(str(line)) for _, line in kernel.lines), default=1)

        def row(index: int) -> ListRow:
            text, steps, lines = rows[index]
            number = "" if not lines else str(lines[0][1]) if len(lines) == 1 else "+"
            return ListRow(
                highlight.assembly(text),
                not chosen.steps.isdisjoint(steps),
                margin=plain((f"{number:>{digits}} ", "bold")),
                tint=hues[lines[0]] if len(lines) == 1 else "",
            )

        cursor = before if self.moving_pane is self.code else next(iter(self._lit), 0)
        empty, note = f"{kernel.record.why_scalar}.", "beside each, its source line"
        self.code.show(f"Assembly · {kernel.name}", len(rows), row, cursor, empty=empty, note=note)

    def draw(self) -> None:
        trace, chosen = self.trace, self.selection
        kernels = self._kernels = cpu_kernels.kernels_of(trace, chosen.compile) if chosen else []
        if chosen is None or not kernels:
            self._kernel, self._lit, self.active, why = None, [], self.table, self.why_no_graph()
            if chosen and trace.graph_of(chosen.compile):
                why = cpu_kernels.why_none(trace, chosen.compile)
            self.table.show_nothing("Kernels on the CPU", why)
            return
        kernel = self._kernel = self._kernel_for(chosen)
        self.table.show(
            f"Kernels on the CPU, by share of their time · {trace.title(chosen.compile)}",
            len(kernels),
            lambda index: self._row(index, chosen),
            kernels.index(kernel),
            note=cpu_facts.heading(trace, chosen.compile),
        )
        place = cpu_facts.lines_text(trace, kernel.lines)
        self.facts.show(" · ".join(filter(None, [kernel.name, place])), [_Facts(kernel)])
        self.source.tints = dict(zip(kernel.lines, cycle(HUES)))
        self.source.draw()
        self._draw_code(kernel, chosen, self.source.tints)
