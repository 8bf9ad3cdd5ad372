"""Asks for a what-if, and moves the app to the trace that it gives, and back."""

import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from pijit.errors import IRError
from pijit.trace.events import Graph
from pijit_inspector.queries.backend import changes, dumps
from pijit_inspector.queries.backend.changes import Edit, WhatIfChange
from pijit_inspector.queries.model import stages
from pijit_inspector.queries.store import progress
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import QueryError, Trace
from pijit_inspector.ui.shell import editors, place
from pijit_inspector.ui.shell.desk import Desk, DeskHost
from pijit_inspector.ui.widgets.commands import Command
from pijit_inspector.ui.widgets.picker import PickerItem, filtering
from pijit_inspector.ui.widgets.text import plain

if TYPE_CHECKING:
    from pijit_inspector.recompiling.whatif import WhatIfResult

_SUGGESTED = (
    *("device npu-large", "device npu-small", "cores 8", "cube cores 4"),
    *("tiles 32x128", "no fusion", "no stitching"),
)


class _Made(NamedTuple):
    desk: Desk
    baseline: "WhatIfResult"
    outcome: "WhatIfResult"
    swept: "list[WhatIfResult]"


class WhatIfs:
    """The what-if that is shown, if any, and the recorded trace that waits behind it."""

    def __init__(self, app: DeskHost) -> None:
        self._app, self._recorded = app, app.desk
        self.baseline: WhatIfResult | None = None
        """The recorded schedule of the graph that was asked about."""
        self.outcome: WhatIfResult | None = None
        self.swept: list[WhatIfResult] = []
        self._drafts: dict[tuple[int, str], str] = {}
        """Edits that did not compile, by their graph and stage."""

    @property
    def change(self) -> WhatIfChange:
        return self.outcome.change if self.outcome else WhatIfChange()

    @property
    def recorded(self) -> Trace | None:
        """The trace that the what-if is of, while one is shown."""
        return self._recorded.trace if self.outcome else None

    def commands(self) -> Iterator[Command]:
        yield Command("W", "What if: another device, cores, tiles, or a pass off", self.ask)
        yield Command("ctrl+g", "Edit this graph's SSA, and see it compiled", self.edit)
        yield Command("escape", "Leave the what-if for the recorded run", self.leave)

    def _graph(self) -> Graph | None:
        """Return the selected graph, or say why there is none to compile again."""
        app, navigator = self._app, self._app.navigator
        chosen = navigator.selection
        graph = navigator.trace.graph_of(chosen.compile) if chosen else None
        why = navigator.trace.lacks(Part.REPLAY)
        if app.debugger and app.debugger.state == "running":
            why = "Pause the program first."
        if why or graph is None:
            app.show_message(why or "There is no graph here to compile again.")
        return None if why else graph

    def ask(self) -> None:
        if (graph := self._graph()) is None:
            return
        present, recorded = self.change, self._recorded if self.outcome else self._app.desk
        passes = changes.optional_passes(recorded.trace, graph.compile)

        def choice(text: str) -> Iterator[PickerItem]:
            if change := changes.changed(present, text, passes):
                yield PickerItem(plain(text), partial(self.start, graph.id, change))

        sweep = partial(self.start, graph.id, present._replace(tiles=None), sweeps=True)
        fixed = [PickerItem(plain("sweep tile shapes"), sweep)]
        texts = [*_SUGGESTED, *(f"no {name}" for name in passes)]
        fixed += [each for text in texts for each in choice(text)]
        if self.outcome:
            fixed.append(PickerItem(plain("back to as recorded"), self.leave))

        def offer(typed: str) -> list[PickerItem]:
            own = [] if typed.strip() in texts else list(choice(typed))
            return own + list(filtering(fixed)(typed))

        title = f"What if · on top of {present}" if self.outcome else "What if"
        self._app.open_picker(title, changes.FORMS, offer, f"Write one as: {changes.FORMS}")

    def _make(self, graph: int, change: WhatIfChange, sweeps: bool) -> _Made | str:
        from pijit_inspector.recompiling import whatif, whatif_trace

        trace = self._recorded.trace
        try:
            experiment = whatif.Experiment(changes.recorded(trace, graph))
            baseline = progress.awaited("Compiling", partial(experiment.outcome, WhatIfChange()))
            swept = (
                progress.awaited("Trying tiles", partial(experiment.sweep, change))
                if sweeps
                else []
            )
            outcome = whatif.best_of(swept) if swept else None
            outcome = outcome or progress.awaited("Compiling", partial(experiment.outcome, change))
            # The open trace needs no name, so nothing is left behind.
            with tempfile.TemporaryDirectory(prefix="pijit-", ignore_cleanup_errors=True) as folder:
                whatif_trace.write(trace, outcome.change, path := os.path.join(folder, "what-if"))
                desk = Desk.of_path(self._recorded.name, path, simulates=True)
        except QueryError as error:
            return str(error).removeprefix(f"{trace.path}: ")
        desk.trace.path = trace.path
        return _Made(desk, baseline, outcome, swept)

    def start(self, graph: int, change: WhatIfChange, sweeps: bool = False) -> None:
        """Compile the recorded trace with a change, and show that in its place."""
        if self.outcome is None:
            self._recorded = self._app.desk
        is_of_sweep = any(each.change == change for each in self.swept)
        kept = self.swept if is_of_sweep and not sweeps else []
        self._app.runner.start(
            partial(self._make, graph, change, sweeps), partial(self._show, kept)
        )

    def _move_to(self, desk: Desk) -> None:
        """Go to the same line in another trace, whose tasks and tile ops are others."""
        app, here = self._app, place.take(self._app)
        chosen = here.chosen and replace(here.chosen, task=None, tile_op=None)
        view = "timeline" if here.view in ("profile", "run", "diff", "kernels") else here.view
        left = app.desk
        app.move_to(desk, replace(here, view=view, chosen=chosen, run=None, compared_with=None))
        if left is not self._recorded:
            left.close()

    def _show(self, kept: "list[WhatIfResult]", made: _Made | str) -> None:
        if isinstance(made, str):
            self._app.show_message(f"It cannot be compiled: {made}")
            return
        self.baseline, self.outcome, self.swept = made.baseline, made.outcome, made.swept or kept
        if edit := self.change.edit:
            self._drafts.pop((edit.graph, edit.stage), None)
        self._move_to(made.desk)
        if made.swept:
            self._app.visit(None, "timeline")
        gain = made.outcome.against(made.baseline)
        self._app.show_message(f"With {self.change}: {gain}. esc returns to the recorded run.")

    def leave(self) -> None:
        if self.outcome:
            self.baseline, self.outcome, self.swept = None, None, []
            self._move_to(self._recorded)

    def _edited_stage(self, graph: Graph) -> str:
        """Name the stage that the IR view shows, or ``optimized`` for any after that."""
        trace, name = self._app.navigator.trace, self._app.current.address.partition(":")[2]
        passes = changes.optional_passes(trace, graph.compile)
        return name if name in ("captured", *passes) else "optimized"

    def edit(self) -> None:
        if (graph := self._graph()) is None:
            return
        trace, chosen = self._app.navigator.trace, self._app.navigator.selection
        stage = self._edited_stage(graph)
        lines = stages.listing(trace, graph.compile, stage)
        row = (chosen.best_line(lines) if chosen else None) or 0
        text = "".join(f"{each}\n" for each in dumps.dump_lines(trace, stage, graph.id))
        self._edit(Edit(graph.id, stage, text), row + 2, 1)

    def _edit(self, original: Edit, line: int, column: int) -> None:
        from pijit.ir.parser import ParseError
        from pijit.utils.text import decode_text
        from pijit_inspector.recompiling.whatif import edited_graph

        app, key = self._app, (original.graph, original.stage)
        with tempfile.TemporaryDirectory(prefix="pijit-") as folder:
            path = Path(folder, f"{original.stage}.ssa")
            path.write_text(self._drafts.get(key, original.text), "utf-8")
            why = app.run_in_terminal(editors.command(str(path), line, column, waits=True))
            text = decode_text(path.read_bytes()) if path.exists() else original.text
        self._drafts[key] = text
        if text == original.text:
            del self._drafts[key]
            app.show_message(why or "The graph is unchanged.")
            return
        try:
            edited_graph(text)
        except IRError as error:
            at = (error.line, error.column) if isinstance(error, ParseError) else (line, column)
            self._refuse(str(error), partial(self._edit, original, *at), key)
            return
        self.start(original.graph, self.change._replace(edit=original._replace(text=text)))

    def _refuse(self, why: str, again: Callable[[], None], key: tuple[int, str]) -> None:
        rows = [PickerItem(row, again) for row in plain(why).wrap(self._app.picker_room[0])]
        rows.append(PickerItem(plain("throw the edit away"), partial(self._drafts.pop, key, None)))
        prompt = "enter edits it there; esc keeps the edit for later"
        self._app.open_picker("The graph has an error", prompt, lambda _: rows, "")
