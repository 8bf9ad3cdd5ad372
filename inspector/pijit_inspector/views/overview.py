"""What was compiled, what went wrong, and where the compiler's time went."""

from collections import defaultdict
from collections.abc import Iterator

from rich.text import Text
from textual import events, on
from textual.app import ComposeResult
from textual.containers import Container

from pijit.trace.events import Compile, Fallback, Function
from pijit_inspector.queries import capture, findings, selection, summary
from pijit_inspector.queries.capture import Moment
from pijit_inspector.queries.findings import BreakSite, UnrolledLoop
from pijit_inspector.queries.selection import Selection
from pijit_inspector.queries.trace import Trace
from pijit_inspector.queries.wording import counted, duration
from pijit_inspector.views import explanations
from pijit_inspector.views.base import View
from pijit_inspector.views.source import SourcePane
from pijit_inspector.widgets.listing import Listing, Row
from pijit_inspector.widgets.notes import Notes
from pijit_inspector.widgets.paint import BAD, QUIET, WARNING, bar, plain

Item = Fallback | BreakSite | UnrolledLoop | Compile | Function


class Overview(View):
    TITLE = "Overview"
    KEYS = (("↑↓", "move"), ("enter", "go to the cause"), ("tab", "next pane"), ("1-7", "views"))

    def __init__(self, trace: Trace) -> None:
        super().__init__(trace)
        compiles = defaultdict(list)
        for compile in trace.compiles.values():
            compiles[compile.function].append(compile)
        worst_first = (
            trace.fallbacks.values(),
            findings.break_sites(trace),
            findings.recompiles(trace),
            findings.unrolled_loops(trace),
        )
        self.items: dict[str, list[Item]] = {
            "findings": [item for group in worst_first for item in group],
            "functions": [],
        }
        for function in trace.functions.values():
            self.items["functions"] += [function, *compiles[function.id]]
        self.active = "findings" if self.items["findings"] else "functions"

    def compose(self) -> ComposeResult:
        with Container(id="lists"):
            yield Listing("findings")
            yield Listing("functions")
            yield SourcePane(self)
        with Container(id="asides"):
            yield Notes("details")
            yield Listing("times")

    def first_pane(self) -> str:
        return self.active

    def _cause(self, item: Item) -> Selection | None:
        trace = self.trace
        if isinstance(item, BreakSite):
            return selection.of_stop(trace, item.compiles[0])
        if isinstance(item, Compile):
            if item.failed and self.active == "findings":
                at = findings.guard_moment(trace, item.id, item.failed[0].span)
                return selection.of_step(trace, at)
            return selection.of_compile(trace, item.id)
        if isinstance(item, UnrolledLoop):
            at = findings.guard_moment(trace, item.compile, item.declined.span)
            return selection.of_step(trace, at)
        if isinstance(item, Fallback):
            own = [each for each in trace.compiles.values() if each.function == item.function]
            if item.reason == "failed-check" and own:
                line = (item.span.file, item.span.line)
                return selection.of_source_line(trace, Moment(own[-1].id, 0), *line)
            gave_up = (each for each in own if each.stop and each.stop.stack[-1][1] == item.span)
            return next((selection.of_stop(trace, each.id) for each in gave_up), None)
        first = (each.id for each in trace.compiles.values() if each.function == item.id)
        return next((selection.of_compile(trace, each) for each in first), None)

    def _finding_row(self, index: int) -> Row:
        item, trace, lit = self.items["findings"][index], self.trace, False
        if isinstance(item, BreakSite):
            kind, where, what = ("break", WARNING), trace.place(item.span), item.stop.message
            at = self.selection and self.selection.at
            lit = bool(at and at.compile in item.compiles and capture.break_at(trace, at))
        elif isinstance(item, Fallback):
            kind, where, what = ("fallback", BAD), trace.place(item.span), item.message
        elif isinstance(item, UnrolledLoop):
            kind, where = ("unrolled", "cyan"), trace.place(item.declined.span)
            what = item.declined.message
        else:
            assert isinstance(item, Compile)
            kind, where = ("recompile", "magenta"), f"{trace.title(item.id)}, call {item.call}"
            what = "; ".join(map(findings.mismatch, findings.failed_guards(item)))
            lit = self.selection is not None and self.selection.compile == item.id
        return Row(plain((f"{kind[0]:<10}", f"bold {kind[1]}"), (where, "bold"), "  ", what), lit)

    def _function_row(self, index: int) -> Row:
        items, trace = self.items["functions"], self.trace
        item = items[index]
        if isinstance(item, Function):
            about = summary.function_line(trace, item.id)
            return Row(plain((item.name, "bold blue"), (f"  {about}", QUIET)))
        assert isinstance(item, Compile)
        is_last = not any(isinstance(each, Compile) for each in items[index + 1 : index + 2])
        text = plain(
            ("└ " if is_last else "├ ", QUIET),
            f"call {item.call}  ",
            (trace.title(item.id), "" if item.failed is None else "magenta"),
            (f"  {summary.compile_line(trace, item.id)}", QUIET),
        )
        return Row(text, self.selection is not None and self.selection.compile == item.id)

    def _compile_details(self, compile: Compile) -> Iterator[Text]:
        trace, graph = self.trace, self.trace.graph_of(compile.id)
        if compile.failed is not None:
            yield plain(f"Call {compile.call} fitted no earlier compile:")
            yield from explanations.mismatch_lines(trace, compile)
        elif compile.was_cached:
            yield plain("Compiled before the recording began.")
        kinds = [event.kind for event in capture.events_of(trace, compile.id)]
        made = [(compile.steps, "bytecode step"), (kinds.count("guard"), "guard")]
        made += [(len(compile.effects), "side effect")] if compile.effects else []
        if graph:
            made += [(graph.operations, "operation"), (len(graph.kernels), "kernel")]
            made += [(graph.tasks, "simulated task")]
        yield plain(" · ".join(counted(*each) for each in made))
        if compile.stop and self.active == "functions":
            yield from explanations.break_lines(trace, compile.stop)

    def _details(self, item: Item) -> tuple[str, list[Text]]:
        trace = self.trace
        if isinstance(item, BreakSite):
            meaning = "The graph ends here, and Python runs until capture can resume."
            lines = [*explanations.break_lines(trace, item.stop), plain((meaning, QUIET))]
            return "Graph break", lines
        if isinstance(item, Fallback):
            meaning = "From here the call ran as plain Python, at plain Python's speed."
            return "Fallback", [*explanations.fallback_lines(trace, item), plain((meaning, QUIET))]
        if isinstance(item, UnrolledLoop):
            meaning = "Each trip is traced by itself, so the graph grows with the number of trips."
            why = plain((f"Not a graph loop: {item.declined.message}", "bold cyan"))
            source = explanations.quoted(trace, item.declined.span)
            return "Unrolled loop", [why, source, plain((meaning, QUIET))]
        if isinstance(item, Compile):
            return trace.title(item.id), list(self._compile_details(item))
        place = trace.place(trace.codes[item.code].span)
        return item.name, [
            plain(f"Defined at {place}"),
            plain(summary.function_line(trace, item.id)),
        ]

    def _draw_times(self) -> None:
        seconds = list(findings.seconds_by_stage(self.trace, self.trace.compiles).items())
        longest, pane = (
            max((spent for _, spent in seconds), default=0),
            self.query_one("#times", Listing),
        )

        def row(index: int) -> Row:
            stage, spent = seconds[index]
            drawn = bar(spent / (longest or 1), max(pane.size.width - 24, 1))
            return Row(plain(f"{stage:<10}{duration(spent):>9} ", (drawn, "blue")))

        title = f"Compile time · {duration(sum(spent for _, spent in seconds))}"
        pane.show(title, len(seconds), row, empty="Nothing was compiled.")

    def draw(self) -> None:
        found, functions = (self.query_one(f"#{name}", Listing) for name in self.items)
        all_well = "None: no graph breaks, no recompiles and no fallbacks to plain Python."
        empty = all_well if self.trace.functions else summary.NOTHING_JITTED
        count, note = (
            len(self.items["findings"]),
            "" if self.trace.is_complete else summary.INCOMPLETE,
        )
        found.show("Findings", count, self._finding_row, found.cursor or 0, empty=empty, note=note)
        found.styles.height = max(count, 2) + 2
        count, empty = (
            len(self.items["functions"]),
            "Decorate one with @pijit.jit, or use trace -f NAME.",
        )
        title = "Functions and their compiles"
        functions.show(title, count, self._function_row, functions.cursor or 0, empty=empty)
        cursor = self.query_one(f"#{self.active}", Listing).cursor
        details = ("Details", [plain(("Nothing to show.", f"italic {QUIET}"))])
        if cursor is not None:
            details = self._details(self.items[self.active][cursor])
        self.query_one(Notes).show(*details)
        self.query_one(SourcePane).draw()
        self._draw_times()

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if self.items.get(name := event.widget.id or ""):
            self.active = name
            self.draw()

    @on(Listing.Moved, "#findings, #functions")
    def _moved(self, event: Listing.Moved) -> None:
        self.active = event.listing.id or ""
        item = self.items[self.active][event.index]
        cause = self._cause(item)
        if cause is None:
            self.draw()
            if event.chosen:
                self.notify("Nothing was captured here, so there are no steps to show.")
            return
        is_recompile = self.active == "findings" and isinstance(item, Compile)
        self.select(cause, ("guards" if is_recompile else "capture") if event.chosen else None)
