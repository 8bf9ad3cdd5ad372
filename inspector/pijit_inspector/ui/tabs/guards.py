"""Which calls reused a compile, why the others did not, and where graphs break."""

from collections.abc import Iterable, Iterator
from functools import partial

from pijit.trace.events import Call
from pijit_inspector.queries.diagnostics import summary
from pijit_inspector.queries.model import capture, findings, stages
from pijit_inspector.queries.model.calls import all_calls, ways_through
from pijit_inspector.queries.model.capture import CaptureEvent, Moment
from pijit_inspector.queries.navigation import breakpoints, selection
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import source_line
from pijit_inspector.queries.store.wording import counted
from pijit_inspector.ui.panes import explanations
from pijit_inspector.ui.panes.source import SourcePane
from pijit_inspector.ui.view import WIDE, View, ViewHost
from pijit_inspector.ui.widgets.board import Area, FixedSize, across, down
from pijit_inspector.ui.widgets.commands import Command
from pijit_inspector.ui.widgets.listing import Listing, ListRow
from pijit_inspector.ui.widgets.notes import Notes
from pijit_inspector.ui.widgets.text import Styled, plain
from pijit_inspector.ui.widgets.theme import BAD, GOOD, QUIET, WARNING

_OUTCOMES = {
    "hit": ("✓ hit  ", GOOD, ""),
    "compile": ("+ miss ", "blue", "compiled"),
    "recompile": ("✗ miss ", "magenta", "recompiled"),
    "plain": ("! plain", BAD, "ran in Python"),
    "failed": ("✗ miss ", BAD, "failed to compile"),
    "unfinished": ("… miss ", WARNING, "has not ended"),
}


class GuardsView(View):
    TITLE = "Guards"
    NEEDS = Part.GUARDS

    def __init__(self, host: ViewHost) -> None:
        super().__init__(host)
        self.active = self.calls = Listing("calls", self._call_moved)
        self.verdict, self.source = Notes("verdict"), SourcePane(self)
        self.checks = Listing("checks", self._guard_moved)
        self.breaks = Listing("breaks", self._break_moved)
        self.breaks.data = lambda: summary.summary_json(self.trace)["breaks"]
        self.checks.data = self.verdict.data = partial(self.stage_json, stages.GUARDS)

    def arrange(self, width: int, height: int) -> Area:
        calls = across((self.calls, 5), (self.verdict, 6))
        breaks = (self.breaks, FixedSize(min(max(self.breaks.count, 1) + 2, height // 4)))
        if width < WIDE:
            return down((calls, 3), (self.checks, 2), breaks)
        return down((calls, 2), (across((self.checks, 5), (self.source, 6)), 3), breaks)

    def commands(self) -> Iterable[Command]:
        if isinstance(pane := self.active, Listing) and pane is not self.source:
            yield Command("enter", "See it in Capture", pane.choose, "see in Capture")
            kind, what = breakpoints.GUARD, "failed guards"
            if pane is self.breaks:
                kind, what = breakpoints.BREAK, "graph breaks"
            yield Command(
                "b",
                f"Breakpoint on {what}",
                lambda: self.host.toggle_breakpoint(kind),
                f"stop at {what}",
            )

    def _compile_label(self, call: Call) -> str:
        """Return the label of a call's compile, in a log that holds only calls that compiled."""
        if self.trace.holds(Part.CALLS) or not call.compiles:
            return ""
        return self.trace.compiles[call.compiles[0]].label

    def _call_row(self, index: int) -> ListRow:
        call = all_calls(self.trace)[index]
        label, colour, result = _OUTCOMES.get(call.outcome, (call.outcome, "", ""))
        name, which = self.trace.functions[call.function].name, self._compile_label(call)
        name = f"{which.removeprefix('compile ')} {name}" if which else f"{name} #{call.number}"
        text = plain(
            (label, f"bold {colour}"),
            f" {name} ",
            (result, QUIET),
        )
        if call.raised:
            text = plain(text, (f" raised {call.raised}", BAD))
        return ListRow(text, self.selection is not None and self.selection.compile in call.compiles)

    def _verdict(self, call: Call) -> Iterator[Styled]:
        """Say why a call reused a compile, made a new one, or ran as plain Python."""
        trace = self.trace
        made = findings.compiled_during(trace, call)
        if call.raised:
            yield plain((f"This call ended by raising {call.raised}.", BAD))
        if call.outcome == "failed":
            yield from (plain((note, BAD)) for each in made for note in each.notes)
        elif call.outcome == "plain":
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
            elif compile.failed is None and compile.notes and trace.holds(Part.BYTECODE):
                yield plain(title)
                yield from map(plain, compile.notes)
            elif compile.failed is None:
                yield plain(title, ": compiled for the first time")
            else:
                yield plain(title, ": compiled again")
                yield from explanations.mismatch_lines(trace, compile)

    def _guards(self) -> list[CaptureEvent]:
        events = capture.events_of(self.trace, self.selection.compile) if self.selection else []
        return [event for event in events if event.kind == "guard"]

    def _draw_calls(self) -> None:
        calls = all_calls(self.trace)
        cursor = self.calls.cursor or 0
        chosen = self.selection
        shown: Call | None = calls[cursor] if calls else None
        if (
            chosen
            and self.moving_pane is not self.calls
            and not (shown and chosen.compile in shown.compiles)
        ):
            cursor = next((way.place for way in ways_through(self.trace, chosen.compile)), cursor)
            shown = calls[cursor] if calls else None
        empty = "No call has ended yet."
        title = f"Calls · {len(calls):,}"
        note = "" if self.trace.holds(Part.CALLS) else "only those that compiled"
        self.calls.show(title, len(calls), self._call_row, cursor, empty=empty, note=note)
        if shown:
            which = self._compile_label(shown) or f"Call {shown.number}"
            title = f"{which} of {self.trace.functions[shown.function].name}"
            self.verdict.show(title, self._verdict(shown))
        else:
            self.verdict.show("Call", (), empty=empty)

    def _draw_guards(self) -> None:
        pane, guards, chosen = self.checks, self._guards(), self.selection
        if chosen is None:
            pane.show_nothing("Guards", self.why_no_graph())
            return

        def row(index: int) -> ListRow:
            guard = guards[index]
            place = self.trace.short_place(guard.span) if guard.span.line else ""
            text = plain((f"{place:<9} ", QUIET), guard.text)
            return ListRow(text, guard.step in chosen.steps)

        lit = [index for index, guard in enumerate(guards) if guard.step in chosen.steps]
        cursor = (
            pane.cursor if self.moving_pane is pane or pane.cursor in lit else next(iter(lit), 0)
        )
        call = self.trace.occasion(chosen.compile)
        title = f"{counted(len(guards), 'guard')} of {self.trace.title(chosen.compile)}, {call}"
        note = "a call reuses this compile only if all of these hold"
        empty = "It assumes nothing." if self.trace.holds(Part.IR) else self.why_no_graph()
        pane.show(title, len(guards), row, cursor, empty=empty, note=note)

    def _break_row(self, index: int) -> ListRow:
        site = findings.break_sites(self.trace)[index]
        text = plain(
            (self.trace.place(site.span), f"bold {WARNING}"),
            f"  ×{len(site.compiles)}  {site.stop.message}  ",
            (source_line(self.trace, site.span).expandtabs().strip(), QUIET),
        )
        return ListRow(text, self.selection is not None and self.selection.compile in site.compiles)

    def draw(self) -> None:
        self._draw_calls()
        self._draw_guards()
        count, empty = len(findings.break_sites(self.trace)), "No line breaks a graph."
        self.breaks.show(
            "Graph breaks", count, self._break_row, self.breaks.cursor or 0, empty=empty
        )
        self.source.draw()

    def _call_moved(self, index: int, activated: bool) -> None:
        call, found = all_calls(self.trace)[index], None
        if call.compiles:
            at = Moment(call.compiles[0], 0)
            for again in reversed(findings.compiled_during(self.trace, call)):
                if again.failed:
                    at = findings.guard_moment(self.trace, again.id, again.failed[0].span)
            found = selection.of_step(self.trace, at)
        self.follow(self.calls, found, "capture" if activated else None)

    def _guard_moved(self, index: int, activated: bool) -> None:
        if self.selection:
            at = Moment(self.selection.compile, self._guards()[index].step)
            self.follow(
                self.checks, selection.of_step(self.trace, at), "capture" if activated else None
            )

    def _break_moved(self, index: int, activated: bool) -> None:
        found = selection.of_stop(self.trace, findings.break_sites(self.trace)[index].compiles[0])
        self.follow(self.breaks, found, "capture" if activated else None)
