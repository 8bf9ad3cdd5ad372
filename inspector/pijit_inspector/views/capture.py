"""The debugger: one capture step beside its source, its frame, and what it has built so far."""

from bisect import bisect_right
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal

from pijit.trace.events import Code, Compile, Instruction
from pijit_inspector.queries import capture, selection, stages
from pijit_inspector.queries.capture import Event, Moment, Slot
from pijit_inspector.queries.selection import Selection
from pijit_inspector.views import explanations
from pijit_inspector.views.base import STEP_KEYS, View
from pijit_inspector.views.source import SourcePane
from pijit_inspector.widgets import paint
from pijit_inspector.widgets.listing import Listing, Row
from pijit_inspector.widgets.notes import Notes
from pijit_inspector.widgets.paint import CHANGED, NEW, QUIET, WARNING, plain

_PANES = {"bytecode": "Bytecode", "frame": "Frame", "graph": "Graph so far", "events": "Guards"}


def _instruction_row(instruction: Instruction, was_run: bool = True, lit: bool = False) -> Row:
    text = plain(
        ("┌" if instruction.starts_block else "│", QUIET),
        (f"{instruction.offset:>3} ", QUIET),
        (f"{instruction.name:<13} ", "blue" if was_run else QUIET),
        (instruction.argument, "" if was_run else QUIET),
    )
    return Row(text, lit)


def _slot_rows(title: str, slots: list[Slot]) -> list[Row]:
    width = min(max((len(slot.name) for slot in slots), default=0), 12)
    rows = [Row(plain((title, "bold magenta"), ("" if slots else " empty", QUIET)))]
    for slot in slots:
        name = (f" {slot.name:<{width}} ", f"bold {WARNING}" if slot.changed else "")
        rows.append(
            Row(plain(name, paint.code(slot.value)), mark=CHANGED if slot.changed else None)
        )
    return rows


class CaptureView(View):
    TITLE = "Capture"
    KEYS = (*STEP_KEYS, ("g", "generated code"), ("[ ]", "compile"), ("z", "maximise"))
    BINDINGS: ClassVar[list[BindingType]] = [("g", "generated")]

    _code: Code | None = None
    _is_flipped = False
    _is_at_break = False

    def compose(self) -> ComposeResult:
        with Horizontal(id="program"):
            yield SourcePane(self)
            yield Listing("bytecode")
        yield Notes("stop")
        with Horizontal(id="state"):
            yield Listing("frame")
            with Horizontal(id="built"):
                yield Listing("graph")
                yield Listing("events")
            yield Listing("generated")

    def first_pane(self) -> str:
        return "source"

    def pane(self, name: str) -> Listing:
        return self.query_one(f"#{name}", Listing)

    def _draw_bytecode(self, chosen: Selection) -> None:
        trace, step = self.trace, capture.step_at(self.trace, chosen.at)
        self._code = code = trace.codes[step.code if step else trace.compiles[chosen.compile].code]
        visits = stages.visited(trace, chosen.compile)[code.id]

        def row(index: int) -> Row:
            steps = visits.get(code.instructions[index].offset, ())
            return _instruction_row(
                code.instructions[index], bool(steps), not chosen.steps.isdisjoint(steps)
            )

        cursor = trace.position(code.id, step.offset) if step else None
        self.pane("bytecode").show(f"Bytecode · {code.name}", len(code.instructions), row, cursor)

    def _draw_frame(self, chosen: Selection) -> None:
        title, rows, frame = "Frame", [], capture.frame_at(self.trace, chosen.at)
        if frame:
            title += f" · {frame.calls[0][0]}"
            for name, span in frame.calls[1:]:
                rows.append(Row(plain(("inlined into ", QUIET), name, (f":{span.line}", QUIET))))
            rows += _slot_rows("Stack", frame.stack) + _slot_rows("Locals", frame.locals)
        empty = "Capture stopped before the first instruction."
        self.pane("frame").show(title, len(rows), rows.__getitem__, empty=empty)

    def _draw_graph(self, chosen: Selection) -> None:
        lines, pane = stages.built_by(self.trace, chosen.at), self.pane("graph")

        def row(index: int) -> Row:
            is_new = chosen.at.step in lines[index].steps
            text = paint.code(lines[index].text.removeprefix(" "))
            return Row(text, chosen.lights(lines[index]), NEW if is_new else None)

        has_graph = self.trace.graph_of(chosen.compile) is not None
        empty = "No array work yet. Press s or n." if has_graph else self.why_no_graph()
        cursor = chosen.best_line(lines)
        cursor = len(lines) - 1 if cursor is None else cursor
        pane.show("Graph so far", len(lines), row, cursor, empty=empty)

    def _events(self, chosen: Selection) -> list[Event]:
        events = capture.events_of(self.trace, chosen.compile)
        if chosen.at.step == capture.last_step(self.trace, chosen.compile):
            return events
        return events[: bisect_right(events, chosen.at.step, key=lambda event: event.step)]

    def _draw_events(self, chosen: Selection) -> None:
        events = self._events(chosen)

        def row(index: int) -> Row:
            event, is_effect = events[index], events[index].kind == "effect"
            text = plain((f" {event.kind:<6} ", "bold magenta" if is_effect else QUIET), event.text)
            return Row(
                text, event.step in chosen.steps, NEW if event.step == chosen.at.step else None
            )

        title, empty = "Guards and side effects", "Nothing assumed or changed yet."
        self.pane("events").show(title, len(events), row, len(events) - 1, empty=empty)

    def _draw_generated(self, compile: Compile) -> None:
        lines = paint.python(compile.generated)
        rows = [Row(paint.untabbed(line)) for line in lines]
        if compile.breaking_code:
            heading = "# Then this bytecode runs the breaking instruction, and says where to resume"
            rows += [Row(plain()), Row(plain((heading, f"italic {QUIET}")))]
            rows += map(_instruction_row, compile.breaking_code)
        # The guards come first, and have a pane of their own.
        last_guard = max(
            (i for i, line in enumerate(lines) if "return MISS" in line.plain), default=-1
        )
        cursor, empty = min(last_guard + 1, len(rows) - 1), "No code was generated."
        self.pane("generated").show(
            "Generated code", len(rows), rows.__getitem__, cursor, empty=empty
        )

    def _arrange(self, is_at_break: bool) -> bool:
        """Generated code takes the graph's place at a break, and ``g`` swaps the two."""
        if is_at_break != self._is_at_break:
            self._is_at_break, self._is_flipped = is_at_break, False
        shows_generated = is_at_break != self._is_flipped
        hidden = {"graph", "events"} if shows_generated else {"generated"}
        if (focused := self.screen.focused) and focused.id in hidden | (
            {"stop"} if not is_at_break else set()
        ):
            self.screen.minimize()
            self.pane("source").focus()
        self.set_class(is_at_break, "at-break")
        self.set_class(shows_generated, "shows-generated")
        return shows_generated

    def draw(self) -> None:
        self.query_one(SourcePane).draw()
        if (chosen := self.selection) is None:
            for name, title in _PANES.items():
                self.pane(name).show(title, 0, self.pane(name).row, empty="Nothing was captured.")
            return
        compile, stop = self.trace.compiles[chosen.compile], capture.break_at(self.trace, chosen.at)
        if stop:
            title = "Graph break" if stop.counted else "Python runs this instruction"
            notes = self.query_one(Notes)
            notes.show(title, explanations.break_lines(self.trace, stop, with_source=False))
        self._draw_bytecode(chosen)
        self._draw_frame(chosen)
        self._draw_graph(chosen)
        self._draw_events(chosen)
        if self._arrange(stop is not None):
            self._draw_generated(compile)

    def action_generated(self) -> None:
        self._is_flipped = not self._is_flipped
        self.draw()

    @on(Listing.Moved, "#bytecode")
    def _instruction_moved(self, event: Listing.Moved) -> None:
        if self.selection and self._code and event.index == event.listing.cursor:
            offset = self._code.instructions[event.index].offset
            found = selection.of_instruction(self.trace, self.selection.at, self._code.id, offset)
            self.select(found, "ir" if event.chosen else None)

    # These two lists end at the current step, so only enter travels back to a row's step.
    @on(Listing.Moved, "#graph")
    def _node_chosen(self, event: Listing.Moved) -> None:
        if (
            self.selection
            and event.chosen
            and event.index < len(lines := stages.built_by(self.trace, self.selection.at))
        ):
            self.select(selection.of_line(self.trace, self.selection.at, lines[event.index]))

    @on(Listing.Moved, "#events")
    def _event_chosen(self, event: Listing.Moved) -> None:
        if (
            self.selection
            and event.chosen
            and event.index < len(events := self._events(self.selection))
        ):
            at = Moment(self.selection.compile, events[event.index].step)
            self.select(selection.of_step(self.trace, at))
