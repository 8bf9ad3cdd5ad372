"""The keys that lead to another stage or function, or that choose what a stage is compared with.

A stage is read in a job, since parsing and pairing a large one takes long.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from pijit.trace.events import Graph, Line
from pijit_inspector.queries.diagnostics import foreign
from pijit_inspector.queries.diagnostics.causes import Answer
from pijit_inspector.queries.model import stages
from pijit_inspector.queries.model.locations import locations_of
from pijit_inspector.queries.navigation import landing, rewrites, selection
from pijit_inspector.queries.navigation.selection import Selection
from pijit_inspector.queries.passes import runs
from pijit_inspector.queries.store import progress
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.wording import counted
from pijit_inspector.ui.tabs.ir.lines import StageLines
from pijit_inspector.ui.tabs.ir.stage_list import StageList
from pijit_inspector.ui.view import View
from pijit_inspector.ui.widgets.commands import Command, two_way
from pijit_inspector.ui.widgets.picker import PickerItem, filtering
from pijit_inspector.ui.widgets.text import plain

_Landing = tuple[Selection, int | None]


class Travel:
    """``next_change`` moves within the stage, and tells whether it could."""

    def __init__(self, view: View, lines: StageLines, next_change: Callable[[int], bool]) -> None:
        self.view, self.host, self.trace = view, view.host, view.trace
        self.stages, self.lines = StageList(view, self.to_stage), lines
        self._next_change = next_change
        self.asked: tuple[Selection | None, int, int] | None = None
        """The selection that going to a source line left, and that file and line."""

    def through_passes(self) -> Iterator[Command]:
        unit = "rewrite" if self.trace.holds(Part.REWRITES) else "change"
        yield two_way("s", "S", f"{{Next|Previous}} {unit}", self._step, unit)
        title = "{Next|Previous} pass that changes something"
        yield two_way("n", "N", title, partial(self._step, whole_pass=True))
        yield two_way("r", "R", "{After|Before} all the passes", self._leave_passes)

    def of_diffs(self) -> Iterator[Command]:
        yield Command("v", "Show or hide the diff", self._toggle_diff, "diff")
        title = "Mark this stage, to compare the others with; or clear the mark"
        yield Command("m", title, self._mark, "unmark" if self.stages.base else "mark")
        yield Command("M", "Pick a stage to compare this one with", self._pick_base)
        title = "Show or hide the passes that changed nothing"
        yield Command("h", title, self.stages.toggle_idle, "idle")

    def to_stage(self, name: str, then: Callable[[], object] = lambda: None) -> None:
        """Show a stage of the selected compile. In a dump's diff, the cursor goes to a change."""
        if (chosen := self.view.selection) is None:
            return
        near, start = replace(chosen, stage=None, rewrite=None), self.stages.stage
        showing = self.stages.showing(near, name)

        def read() -> _Landing:
            if self.trace.holds(Part.REWRITES):
                rewrites.shown(self.trace, *showing)
                return near, None
            return landing.in_stage(self.trace, near, start, showing)

        def show(found: _Landing) -> None:
            self.stages.choose_stage(name)
            self.lines.wanted = found[1]
            self.host.select(found[0])
            then()

        self.host.runner.start(read, show)

    def _jump(self, stage: str, find: Callable[[], Selection]) -> None:
        """Jump to what ``find`` selects in a stage, which is shown against the one before it."""

        def read() -> Selection:
            found = find()
            against = rewrites.previous_stage(self.trace, found.compile, stage)
            rewrites.shown(self.trace, found.compile, stage, None, against or "")
            return found

        def show(found: Selection) -> None:
            self.stages.base, self.stages.shows_diff = "", True
            self.host.jump(found, f"{self.view.name}:{stage}")

        self.host.runner.start(read, show)

    def to_op(self, compile: int, stage: str, line: Line) -> None:
        start = selection.of_compile(self.trace, compile)
        self._jump(stage, partial(landing.on_line, self.trace, start, line))

    def to_fate(self, file: int, line: int) -> None:
        """Go to the pass that removed a source line's last op, or else to what it became."""

        def show(answers: list[Answer]) -> None:
            fate, at = (answers[0].fate, answers[0].at) if answers else (None, None)
            if fate is None or at is None:
                self.asked = self.view.selection, file, line
                self.host.show_message(f"{foreign.NOT_LINKED} Press w for why.")
                return
            stage, ops, _ = fate.sightings[-1]
            own = locations_of(self.trace, at.compile).on((file, line))
            found = selection.of_steps(self.trace, at.compile, own, at.step)
            found = replace(found, node=ops[-1 if fate.end else 0].node)
            found = replace(found, stage=fate.removed_by or stage.name)
            self.stages.base, self.stages.shows_diff = "", True
            self.host.seek(found)  # The search has made the jump that leads back.
            self.asked = found, file, line
            ending = f"It ends as {counted(len(ops), 'op')}. Press w for all of them."
            self.host.show_message(fate.end or ending)

        self.host.runner.start(partial(foreign.fates, self.trace, file, line), show)

    def _step(self, direction: int, whole_pass: bool = False) -> None:
        chosen, has_rewrites = self.view.selection, self.trace.holds(Part.REWRITES)
        if chosen and not (has_rewrites or whole_pass) and self._next_change(direction):
            return
        start = self.stages.stage
        found = chosen and rewrites.step(self.trace, chosen, start, direction, whole_pass)
        if found is None:
            which = "later" if direction > 0 else "earlier"
            self.host.show_message(f"No {which} pass changes this graph.")
        elif has_rewrites:
            self.host.seek(found)
        elif whole_pass:
            self.to_stage(str(found.stage))
        else:
            self.to_stage(str(found.stage), partial(self._to_nearest_change, direction))

    def _to_nearest_change(self, direction: int) -> None:
        if starts := self.lines.change_starts():
            self.lines.go(starts[0 if direction > 0 else -1])

    def _leave_passes(self, direction: int) -> None:
        """Go to the stage after all the passes, or to the one before them."""
        if (chosen := self.view.selection) is None:
            return
        names = ("fused", "optimized") if direction > 0 else ("captured",)
        found = (stages.stored_stage(self.trace, chosen.compile, name) for name in names)
        if (stage := next(filter(None, found), None)) and self.trace.holds(Part.REWRITES):
            self.host.seek(replace(chosen, stage=stage.name, rewrite=None))
        elif stage:
            self.to_stage(stage.name)

    def _compare(self, base: str, shows_diff: bool, message: str = "") -> None:
        """Show the same stage against another. If that is cancelled, nothing changes."""
        listed, before = self.stages, (self.stages.base, self.stages.shows_diff)
        if (chosen := self.view.selection) is None:
            return
        chosen = replace(chosen, rewrite=None)
        listed.base, listed.shows_diff = base, shows_diff
        showing = listed.showing(chosen)
        listed.base, listed.shows_diff = before

        def show(_: object) -> None:
            listed.base, listed.shows_diff = base, shows_diff
            self.host.select(chosen)
            self.host.show_message(message)

        self.host.runner.start(partial(rewrites.shown, self.trace, *showing), show)

    def _toggle_diff(self) -> None:
        chosen, listed, message = self.view.selection, self.stages, ""
        earlier = chosen and rewrites.previous_stage(self.trace, chosen.compile, listed.stage)
        if not (earlier or listed.base):
            message = "Only a pass has a diff. Press n for the next one that changes something."
        self._compare(listed.base, not listed.shows_diff, message)

    def _mark(self) -> None:
        name = self.stages.stage
        if self.stages.base:
            self._compare("", True, "Each pass is compared with the stage before it again.")
        elif name == stages.SCHEDULE:
            self.host.show_message("The schedule cannot be compared.")
        else:
            self._compare(name, True, "Marked. Go to another stage to compare; m clears the mark.")

    def _pick_base(self) -> None:
        items = [
            PickerItem(plain(x.name), partial(self._compare, x.name, True), x.figure[0])
            for x in self.stages.entries.values()
            if x.name not in (self.stages.stage, stages.SCHEDULE)
            and not (self.stages.hides_idle and x.has_changed is False)
        ]
        title = f"Compare {self.stages.stage} with"
        self.host.open_picker(title, "a stage", filtering(items), "No other stage fits.")

    def _to_function(self, compile: int, stage: str) -> None:
        first = stages.stored_stage(self.trace, compile, stage or "captured")
        if first is None or self.trace.holds(Part.IR):
            address = f"{self.view.name}:{stage}" if stage else None
            self.host.jump(selection.of_compile(self.trace, compile), address)
        else:
            self._jump(first.name, partial(landing.in_function, self.trace, compile, first.name))

    def _about(self, compile: int, graph: Graph | None) -> str:
        if graph is None or not runs.is_log(self.trace):
            ops = counted(graph.operations, "op") if graph else "no graph"
            return f"{self.trace.occasion(compile)} · {ops}"
        if len(graph.stages) == 1:
            return counted(graph.operations, "op")
        passes = counted(sum(bool(each.changes) for each in graph.stages), "pass", "passes")
        return f"{graph.operations:,} → {counted(landing.last_size(graph), 'op')} · {passes}"

    def _functions(self, typed: str) -> Iterator[PickerItem]:
        """Offer the functions of that name, and then those that a pass of that name changed."""
        trace, words, others = self.trace, typed.lower().split(), []
        for compile in progress.paced("Listing", trace.compiles, len(trace.compiles)):
            name, graph = trace.title(compile), trace.graph_of(compile)
            if all(word in name.lower() for word in words):
                go = partial(self._to_function, compile, "")
                yield PickerItem(plain(name), go, self._about(compile, graph))
            elif graph:
                others.append((name, graph))
        for name, graph in progress.paced("Looking at passes", others, len(others)):
            rest = [word for word in words if word not in name.lower()]
            active = (each.name for each in graph.stages if runs.has_changed(each))
            if stage := next((x for x in active if all(w in x.lower() for w in rest)), None):
                go = partial(self._to_function, graph.compile, stage)
                yield PickerItem(plain(name), go, f"changed by {stage}")

    def pick_function(self) -> None:
        title = f"Functions · {len(self.trace.compiles):,}"
        prompt = "part of a name, or of a pass that changed it"
        self.host.open_picker(title, prompt, self._functions, "No function or pass is named so.")
