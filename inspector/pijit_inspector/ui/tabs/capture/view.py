"""The debugger: one capture step beside its source, its frame, and what it has built so far."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping

from pijit.trace.events import Compile
from pijit_inspector.queries.model import capture, stages
from pijit_inspector.queries.model.capture import CaptureEvent, Moment, Slot
from pijit_inspector.queries.navigation import selection
from pijit_inspector.queries.navigation.breakpoints import Breakpoint, op_name
from pijit_inspector.queries.navigation.selection import Selection
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.ui.panes import explanations, node_values, visits
from pijit_inspector.ui.panes.source import SourcePane
from pijit_inspector.ui.tabs.capture import generated
from pijit_inspector.ui.tabs.capture.bytecode import BytecodePane
from pijit_inspector.ui.view import WIDE, View, ViewHost
from pijit_inspector.ui.widgets import highlight
from pijit_inspector.ui.widgets.board import Area, FixedSize, across, down
from pijit_inspector.ui.widgets.commands import Command
from pijit_inspector.ui.widgets.listing import BREAKPOINT, CHANGED, NEW, Listing, ListRow
from pijit_inspector.ui.widgets.notes import Notes, Unbroken
from pijit_inspector.ui.widgets.text import Styled, plain
from pijit_inspector.ui.widgets.theme import GOOD, HEADING, QUIET, WARNING

_MOVED_BACK = "The graph ends here already, since Python needs what this makes to run that line."
_NOTE_WIDTH = 30
"""It fits the Frame pane at any size."""
_NO_VALUES = "The trace holds no values. Record it with --values, or use pijit-inspect debug."


def _slot_rows(
    title: str, slots: list[Slot], are_locals: bool, real: Mapping[str, str]
) -> list[tuple[ListRow, str]]:
    """List a group of the frame's values, each row with the name to watch it by, if any."""
    width = min(max((plain(slot.name).width for slot in slots), default=0), 12)
    rows = [(ListRow(plain((title, HEADING), ("" if slots else " empty", QUIET))), "")]
    for slot in slots:
        name = (
            f" {slot.name}{' ' * (width - plain(slot.name).width)} ",
            f"bold {WARNING}" if slot.changed else "",
        )
        row = ListRow(
            plain(name, highlight.code(slot.value)), mark=CHANGED if slot.changed else None
        )
        rows.append((row, slot.name if are_locals else ""))
        if value := real.get(slot.name):
            rows.append((ListRow(plain(("   = ", QUIET), (value, GOOD))), rows[-1][1]))
    return rows


class CaptureView(View):
    TITLE = "Capture"
    NEEDS = Part.BYTECODE

    def __init__(self, host: ViewHost) -> None:
        super().__init__(host)
        self.active = self.source = SourcePane(self, leads_to="ir")
        self.bytecode, self.frame = BytecodePane(self), Listing("frame")
        self.graph = Listing("graph", self._node_moved)
        self.events = Listing("events", self._event_moved)
        self.stop, self.values = Notes("stop"), Notes("values")
        self.python, self.generated = Listing("python"), Listing("generated")
        self.resume = Listing("resume", self._resume_moved)
        self.stop.accent = WARNING
        self.graph.data = lambda: self.stage_json("captured")
        self._is_at_break = self._shows_generated = False
        self._wants_values: bool | None = None
        self._shows_values = False
        self._watchable: list[str] = []
        self._resumed: list[int] = []

    def arrange(self, width: int, height: int) -> Area:
        is_wide = width >= WIDE
        has_values = bool(
            self.selection and self.host.navigator.turn_of(self.selection.compile).values
        )
        self._shows_values = (
            (is_wide and has_values) if self._wants_values is None else self._wants_values
        )
        values = (self.values, 4) if self._shows_values else None
        stop = (
            (self.stop, FixedSize(min(self.stop.height_at(width), height // 3)))
            if self._is_at_break
            else None
        )
        if self._shows_generated and self._is_at_break:
            code = across(down(self.bytecode, self.resume), self.generated)
            if not is_wide:
                return down((across(self.source, values and self.values), 1), (code, 3))
            top = across((self.source, 5), (self.frame, 3), values)
            return down((top, 2), stop, (across(code, self.python), 5))
        if self._is_at_break and not is_wide:
            below = across((self.frame, 3), values or (self.graph, 4))
            return down((self.source, 2), stop, (below, 2 if values else 1))
        built = (
            across(self.graph, self.events) if is_wide else down((self.graph, 7), (self.events, 5))
        )
        made = self.python if self._shows_generated else built
        if is_wide:
            share = 7.5 if self._is_at_break else 5
            top = across((self.source, share), (self.bytecode, 3), (self.frame, 3.4))
            below = across((made, 8), (self.values, 3.4) if values else None)
            return down((top, 2 if self._is_at_break else 1), stop, below)
        top = across((self.source, 5), (self.bytecode, 3))
        return down((top, 9), (across((self.frame, 3), values or (made, 4)), 11))

    def commands(self) -> Iterable[Command]:
        if self.active is self.frame:
            yield Command("b", "Watch this local", self._watch, "watch")
        elif self.active is self.graph:
            yield Command("b", "Breakpoint on this op", self._stop_at_op, "breakpoint")
        hint = "graph" if self._shows_generated else "generated"
        yield Command("g", "Swap the graph and the generated code", self._swap_panes, hint)
        yield Command("v", "Show or hide the real arguments", self._toggle_values, "values")

    def _swap_panes(self) -> None:
        self._shows_generated = not self._shows_generated
        self.host.redraw()

    def _toggle_values(self) -> None:
        self._wants_values = not self._shows_values
        self.host.redraw()

    def _watch(self) -> None:
        if self.frame.cursor is not None and (name := self._watchable[self.frame.cursor]):
            self.host.toggle_breakpoint(Breakpoint("watch", name))
        else:
            self.host.show_message("Move the cursor to a local, and press b to watch it.")

    def _stop_at_op(self) -> None:
        row = self.graph.cursor
        if row is not None and (name := op_name(self.graph.row(row).text.text)):
            self.host.toggle_breakpoint(Breakpoint("op", name))

    def _draw_frame(self, chosen: Selection, visit: visits.AtVisit | None) -> None:
        real, about = node_values.of_frame(visit, chosen.at.step) if visit else ({}, None)
        title, rows, frame = "Frame", [], capture.frame_at(self.trace, chosen.at)
        if frame:
            title += f" · {frame.calls[0][0]}"
            for name, span in frame.calls[1:]:
                place = f":{span.line}"
                if self.trace.file_prefix(span):
                    place = f" at {self.trace.short_place(span)}"
                caller = plain(("inlined into ", QUIET), name, (place, QUIET))
                rows.append((ListRow(caller), ""))
            rows += [(ListRow(line), "") for line in about.wrap(_NOTE_WIDTH)] if about else []
            known = {slot.name: slot for slot in frame.locals}
            names = [each.subject for each in self.breakpoints if each.kind == "watch"]
            if watched := [known.get(name, Slot(name, "not bound here", False)) for name in names]:
                rows += _slot_rows("Watched", watched, True, real)
            rows += _slot_rows("Stack", frame.stack, False, real)
            rows += _slot_rows("Locals", frame.locals, True, real)
        cursor = self.frame.cursor if self.active is self.frame else None
        before = self._watchable
        self._watchable = [name for _, name in rows]
        if cursor is not None and before[cursor] in filter(None, self._watchable):
            cursor = len(rows) - 1 - self._watchable[::-1].index(before[cursor])
        empty = "Capture stopped before the first instruction."
        captured = self.trace.compiles[chosen.compile].call
        is_reused = not self.host.navigator.turn_of(chosen.compile).is_new
        note = (
            plain((f"as captured in call {captured}; see v", WARNING))
            if is_reused and not real
            else ""
        )
        self.frame.show_rows(title, [row for row, _ in rows], cursor, empty=empty, note=note)

    def _draw_graph(self, chosen: Selection, visit: visits.AtVisit | None) -> None:
        values = visit.nodes("captured") if visit else None
        lines = stages.built_by(self.trace, chosen.at)
        stops = {each.subject for each in self.breakpoints if each.kind == "op"}

        def row(index: int) -> ListRow:
            line = lines[index]
            mark = NEW if chosen.at.step in line.steps else None
            if stops and op_name(line.text) in stops:
                mark = BREAKPOINT
            text = node_values.beside(highlight.code(line.text.removeprefix(" ")), values, line)
            return ListRow(text, chosen.lights(line), mark)

        has_graph = self.trace.graph_of(chosen.compile) is not None
        empty = "No array work yet. Press s or n." if has_graph else self.why_no_graph()
        cursor = chosen.best_line(lines)
        cursor = len(lines) - 1 if cursor is None else cursor
        note = visit.label() if visit and values and not isinstance(values, str) else ""
        self.graph.show("Graph so far", len(lines), row, cursor, empty=empty, note=note)

    def _events(self, chosen: Selection) -> list[CaptureEvent]:
        """List the guards and side effects that capture has met up to the selected step."""
        events = capture.events_of(self.trace, chosen.compile)
        if chosen.at.step == capture.last_step(self.trace, chosen.compile):
            return events
        return events[: bisect_right(events, chosen.at.step, key=lambda event: event.step)]

    def _draw_events(self, chosen: Selection) -> None:
        events = self._events(chosen)

        def row(index: int) -> ListRow:
            event = events[index]
            text = plain(
                (f" {event.kind:<6} ", HEADING if event.kind == "effect" else QUIET), event.text
            )
            return ListRow(
                text, event.step in chosen.steps, NEW if event.step == chosen.at.step else None
            )

        title, empty = "Guards and side effects", "Nothing assumed or changed yet."
        self.events.show(title, len(events), row, len(events) - 1, empty=empty)

    def _draw_generated(self, compile: Compile) -> None:
        rows, cursor = generated.python_rows(compile)
        self.python.show_rows("Generated Python", rows, cursor, empty="No code was generated.")
        code, empty = list(generated.bytecode_rows(compile)), "The rest runs as plain Python."
        self.generated.show_rows("Generated bytecode", code, 0, empty=empty)
        resume = generated.resume_rows(self.trace, compile)
        self._resumed = [number for _, number in resume]
        empty = "No call has resumed after this break."
        self.resume.show_rows("Resume bytecode", [row for row, _ in resume], 0, empty=empty)

    def _draw_values(self, compile: int) -> None:
        _, call, _, arguments = self.host.navigator.turn_of(compile)

        def lines() -> Iterator[Styled]:
            for each in arguments:
                yield Unbroken(plain((f"{each.name} ", "bold"), highlight.code(each.summary)))
                yield from (Unbroken(plain(f"  {line}")) for line in each.contents)

        where = "Arguments" if self.trace.compiles[compile].resume_offset is None else "On resuming"
        self.values.show(f"{where} · call {call}", lines(), empty=_NO_VALUES)

    def draw(self) -> None:
        visit = visits.at_visit(self)
        chosen = self.selection
        stop = capture.break_at(self.trace, chosen.at) if chosen else None
        if self.moving_pane is not self.bytecode and (stop is not None) != self._is_at_break:
            self._is_at_break, self._shows_generated = stop is not None, False
        self.source.draw()
        self.bytecode.draw(
            "Original" if self._shows_generated and self._is_at_break else "Bytecode"
        )
        if chosen is None:
            for pane in (self.frame, self.graph, self.events, self.python):
                pane.show_nothing(str(pane.name).title(), "Nothing was captured.")
            self.values.show("Arguments", (), empty="Nothing was captured.")
            return
        if stop:
            title = "Graph break" if stop.counted else "Python runs this instruction"
            is_earlier = capture.span_at(self.trace, chosen.at) != stop.stack[-1][1]
            lines = list(explanations.break_lines(self.trace, stop, with_source=is_earlier))
            if is_earlier:
                lines.insert(2, plain((_MOVED_BACK, QUIET)))
            self.stop.show(title, lines)
        self._draw_frame(chosen, visit)
        self._draw_graph(chosen, visit)
        self._draw_events(chosen)
        self._draw_values(chosen.compile)
        if self._shows_generated:
            self._draw_generated(self.trace.compiles[chosen.compile])

    # These lists depend on the current step, so only enter moves the selection to a row's step.
    def _node_moved(self, index: int, activated: bool) -> None:
        if activated and (current := self.selection):
            line = stages.built_by(self.trace, current.at)[index]
            self.host.jump(selection.of_line(self.trace, current.at, line))

    def _event_moved(self, index: int, activated: bool) -> None:
        if activated and (current := self.selection):
            at = Moment(current.compile, self._events(current)[index].step)
            self.host.jump(selection.of_step(self.trace, at))

    def _resume_moved(self, index: int, activated: bool) -> None:
        if activated:
            self.host.jump(selection.of_compile(self.trace, self._resumed[index]))
