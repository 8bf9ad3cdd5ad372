"""Which calls reused a compile, why the others did not, and where graphs break."""

from collections.abc import Iterator

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.containers import Horizontal

from pijit.trace.events import Call
from pijit_inspector.queries import capture, findings, selection
from pijit_inspector.queries.capture import Event, Moment
from pijit_inspector.queries.trace import source_line
from pijit_inspector.queries.wording import counted
from pijit_inspector.views import explanations
from pijit_inspector.views.base import View
from pijit_inspector.widgets.listing import Listing, Row
from pijit_inspector.widgets.notes import Notes
from pijit_inspector.widgets.paint import BAD, GOOD, QUIET, WARNING, plain

_OUTCOMES = {
    "hit": ("✓ hit  ", GOOD, ""),
    "compile": ("+ miss ", "blue", "compiled"),
    "recompile": ("✗ miss ", "magenta", "recompiled"),
    "plain": ("! plain", BAD, "ran in Python"),
}


class GuardsView(View):
    TITLE = "Guards"
    KEYS = (("↑↓", "move"), ("enter", "see in Capture"), ("tab", "next pane"), ("[ ]", "compile"))

    def compose(self) -> ComposeResult:
        with Horizontal():
            yield Listing("calls")
            yield Notes("verdict")
        yield Listing("checks")
        yield Listing("breaks")

    def first_pane(self) -> str:
        return "calls"

    def _call_row(self, index: int) -> Row:
        call = self.trace.calls[index]
        label, colour, result = _OUTCOMES.get(call.outcome, (call.outcome, "", ""))
        name = self.trace.functions[call.function].name
        text = plain((label, f"bold {colour}"), f" {name} #{call.number} ", (result, QUIET))
        return Row(text, self.selection is not None and self.selection.compile in call.compiles)

    def _verdict(self, call: Call) -> Iterator[Text]:
        trace = self.trace
        made = findings.compiled_during(trace, call)
        if call.outcome == "plain":
            yield plain("Some or all of this call ran as plain Python.")
            for fallback in trace.fallbacks.values():
                if fallback.function == call.function and fallback.call <= call.number:
                    yield from explanations.fallback_lines(trace, fallback)
            if call.compiles and (stop := trace.compiles[call.compiles[-1]].stop):
                yield from explanations.break_lines(trace, stop)
        elif not made:
            yield plain("Every guard held, so nothing was compiled.")
        chosen = self.selection and self.selection.compile
        for number in sorted(call.compiles, key=lambda number: number != chosen):
            compile, title = trace.compiles[number], (trace.title(number), "bold blue")
            if compile not in made:
                yield plain(title, (f": reused from call {compile.call}", QUIET))
            elif compile.failed is None:
                yield plain(title, ": compiled for the first time")
            else:
                yield plain(title, ": compiled again")
                yield from explanations.mismatch_lines(trace, compile)

    def _guards(self) -> list[Event]:
        events = capture.events_of(self.trace, self.selection.compile) if self.selection else []
        return [event for event in events if event.kind == "guard"]

    def _draw_calls(self) -> None:
        pane, calls = self.query_one("#calls", Listing), self.trace.calls
        cursor = pane.cursor or 0
        if self.selection and calls and calls[cursor].compiles:
            chosen = self.selection.compile
            if chosen not in calls[cursor].compiles:
                cursor = next(
                    (i for i, call in enumerate(calls) if chosen in call.compiles), cursor
                )
        empty = "No call was recorded to its end."
        pane.show(f"Calls · {len(calls):,}", len(calls), self._call_row, cursor, empty=empty)
        if calls:
            call = calls[cursor]
            title = f"Call {call.number} of {self.trace.functions[call.function].name}"
            self.query_one(Notes).show(title, self._verdict(call))
        else:
            self.query_one(Notes).show("Call", [plain((empty, f"italic {QUIET}"))])

    def _draw_guards(self) -> None:
        pane, guards, chosen = self.query_one("#checks", Listing), self._guards(), self.selection
        if chosen is None:
            pane.show("Guards", 0, pane.row, empty=self.why_no_graph())
            return

        def row(index: int) -> Row:
            guard = guards[index]
            text = plain((f"line {guard.span.line:<4} ", QUIET), guard.text)
            return Row(text, guard.step in chosen.steps)

        lit = [index for index, guard in enumerate(guards) if guard.step in chosen.steps]
        cursor = pane.cursor if pane.has_focus or pane.cursor in lit else next(iter(lit), 0)
        call = self.trace.compiles[chosen.compile].call
        title = (
            f"{counted(len(guards), 'guard')} of {self.trace.title(chosen.compile)}, call {call}"
        )
        note = "a call reuses this compile only if all of these hold"
        pane.show(title, len(guards), row, cursor, empty="It assumes nothing.", note=note)

    def _draw_breaks(self) -> None:
        pane, sites = self.query_one("#breaks", Listing), findings.break_sites(self.trace)

        def row(index: int) -> Row:
            site = sites[index]
            text = plain(
                (self.trace.place(site.span), f"bold {WARNING}"),
                f"  ×{len(site.compiles)}  {site.stop.message}  ",
                (source_line(self.trace, site.span).expandtabs().strip(), QUIET),
            )
            return Row(text, self.selection is not None and self.selection.compile in site.compiles)

        pane.styles.height = max(len(sites), 1) + 2
        pane.show("Graph breaks", len(sites), row, pane.cursor, empty="No line breaks a graph.")

    def draw(self) -> None:
        self._draw_calls()
        self._draw_guards()
        self._draw_breaks()

    @on(Listing.Moved, "#calls")
    def _call_moved(self, event: Listing.Moved) -> None:
        call = self.trace.calls[event.index]
        if not call.compiles:
            self.draw()
            return
        again = [each for each in findings.compiled_during(self.trace, call) if each.failed]
        at = Moment(call.compiles[0], 0)
        if again and again[0].failed:
            at = findings.guard_moment(self.trace, again[0].id, again[0].failed[0].span)
        self.select(selection.of_step(self.trace, at), "capture" if event.chosen else None)

    @on(Listing.Moved, "#checks")
    def _guard_moved(self, event: Listing.Moved) -> None:
        if self.selection and event.index < len(guards := self._guards()):
            at = Moment(self.selection.compile, guards[event.index].step)
            self.select(selection.of_step(self.trace, at), "capture" if event.chosen else None)

    @on(Listing.Moved, "#breaks")
    def _break_moved(self, event: Listing.Moved) -> None:
        first = findings.break_sites(self.trace)[event.index].compiles[0]
        self.select(selection.of_stop(self.trace, first), "capture" if event.chosen else None)
