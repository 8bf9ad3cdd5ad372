"""Opens the editor at the selected line, records the script again, and keeps the run before."""

import os
import shlex
from collections.abc import Callable, Iterator
from functools import partial

from msgspec.structs import replace

from pijit.errors import TraceError
from pijit_inspector.live import recordings
from pijit_inspector.live.recordings import Background, Rerun
from pijit_inspector.queries.diagnostics import outline
from pijit_inspector.queries.model.anchors import anchor_of, best_line
from pijit_inspector.queries.store.trace import QueryError, Trace
from pijit_inspector.readers.opening import finish_deferred
from pijit_inspector.ui.shell import editors, place
from pijit_inspector.ui.shell.desk import Desk, DeskHost
from pijit_inspector.ui.widgets.commands import Command
from pijit_inspector.ui.widgets.picker import PickerItem
from pijit_inspector.ui.widgets.text import plain

_TOLD = (outline.REST, "breaks", "recompiles")
_MOST_SOURCE_BYTES = 16 << 20


def _file_on_disk(trace: Trace, file: int) -> str | None:
    """Find a trace's source file: here, or beside the trace. A dump's must have been found."""
    if trace.source != "pijit":
        return trace.found_sources.get(file)
    return next(filter(os.path.isfile, recordings.places_of(trace, file)), None)


class EditLoop:
    """``before_moving`` is called ahead of a move to the new trace, to leave any what-if."""

    def __init__(
        self, app: DeskHost, rerun: Rerun | None, before_moving: Callable[[], None]
    ) -> None:
        self._app, self._rerun, self._before_moving = app, rerun, before_moving
        self._process: Background | None = None
        self.doing = ""
        """What the process in the background is at, for the title bar."""
        self.earlier: Desk | None = None
        """The run before this one."""
        self._stamps = self._seen = self._source_stamps()

    @property
    def watches(self) -> bool:
        return self._rerun is not None and self._rerun.watches

    def commands(self) -> Iterator[Command]:
        yield Command("ctrl+e", "Open the editor at this line", self.edit, "edit")
        yield Command("ctrl+r", "Run the script again, or stop that", self.ask, "run again")

    def edit(self) -> None:
        app, trace = self._app, self._app.navigator.trace
        if (line := app.current.source_line()) is None or not trace.files[line[0]].path:
            app.show_message("No source line is selected.")
        elif (path := _file_on_disk(trace, line[0])) is None:
            app.show_message(f"There is no {trace.files[line[0]].path} here to edit.")
        else:
            with open(path, encoding="utf-8", errors="replace") as file:  # It may have been edited.
                number = best_line(
                    file.read(_MOST_SOURCE_BYTES).split("\n"), anchor_of(trace, *line)
                )
            why = app.run_in_terminal(editors.command(path, number))
            app.show_message(why or ("" if self.watches else "ctrl+r runs the script again."))

    def ask(self) -> None:
        """Show the whole command, and run it once the user agrees."""
        app = self._app
        if self._process:
            self.stop()
            app.show_message("Stopped.")
            return
        try:
            if app.debugger:
                raise QueryError("it is live; quit, and start debug again")
            rerun = self._rerun or recordings.named_by(app.navigator.trace)
        except QueryError as error:
            app.show_message(f"It cannot be run again: {error}.")
            return
        width, height = app.picker_room
        rows = list(plain((shlex.join(["pijit-inspect", *rerun.words]), "bold")).wrap(width))
        if len(rows) > height and not rerun.is_users:
            app.show_message("It cannot be run again: its command is too long for this screen.")
            return

        def items(typed: str) -> Iterator[PickerItem]:
            is_agreed = typed.strip().lower() in ("y", "yes") or (rerun.is_users and not typed)
            act = (
                partial(self._run, rerun)
                if is_agreed
                else partial(app.show_message, "Nothing was run.")
            )
            return (PickerItem(row, act) for row in rows)

        prompt = "enter runs it" if rerun.is_users else "type y and press enter to run it"
        app.open_picker("Run this command?", prompt, items, "")

    def _source_stamps(self) -> object:
        if self._rerun is None or not self._rerun.watches:
            return None
        script = self._rerun.invocation.script
        return recordings.stamps(recordings.sources_of(self._app.navigator.trace, script))

    def watch(self) -> None:
        """Run again if a file has been saved, and has not changed since the last look."""
        seen, self._seen = self._seen, self._source_stamps()
        if self._rerun and seen == self._seen != self._stamps:
            self._run(self._rerun)

    def _start(self, doing: str, words: list[str], done: Callable[[int, list[str]], None]) -> None:
        self.stop()
        self.doing, self._process = doing, (process := Background(words))

        def ended(result: tuple[int, list[str]]) -> None:
            if process is self._process:
                self.doing, self._process = "", None
                done(*result)

        self._app.in_background(process.wait, ended)
        self._app.redraw()

    def stop(self) -> None:
        if self._process:
            self._process.stop()
        self.doing, self._process = "", None

    def _run(self, rerun: Rerun) -> None:
        self._rerun, self._stamps = rerun._replace(is_users=True), self._source_stamps()
        before = recordings.stamps([rerun.out])

        def done(status: int, output: list[str]) -> None:
            has_trace = recordings.stamps([rerun.out]) not in (before, {})
            if has_trace and (desk := self._opened(rerun.to_open())):
                self._show_run(desk)
            if status or not has_trace:
                self._show_failure(status, output)

        self._start("running again; ctrl+r stops", rerun.words, done)

    def _opened(self, path: str) -> Desk | None:
        try:
            return Desk.of_path(self._app.desk.name, path)
        except TraceError as error:
            self._app.show_message(str(error))
            return None

    def _show_run(self, desk: Desk) -> None:
        app = self._app
        self._before_moving()
        here = place.take(app)
        dropped: Desk | None = app.desk
        if self.earlier is None or app.desk.trace.is_complete:  # A run that failed is no baseline.
            dropped, self.earlier = self.earlier, app.desk
        app.move_to(desk, replace(here, compared_with=None))
        self.earlier.close_views()
        if dropped:
            dropped.close()
        if isinstance(self._stamps, dict) and isinstance(now := self._source_stamps(), dict):
            self._stamps = {path: self._stamps.get(path, now[path]) for path in now}
        if not desk.trace.is_complete:
            return
        totals = (x for x in outline.totals(self.earlier.trace, desk.trace) if x.name in _TOLD)
        told = ", ".join(str(each) for each in reversed([*totals]) if each.before != each.after)
        app.show_message(
            f"{app.message} Ran again; 8 compares: {told or 'all is as before'}.".strip()
        )
        if here.view == "diff":
            self.compare()

    def compare(self) -> None:
        """Compare with the run before, once both have been simulated."""
        assert self.earlier is not None
        app, earlier = self._app, self.earlier.trace

        def simulate() -> None:
            finish_deferred(earlier)
            finish_deferred(app.navigator.trace)

        app.runner.start(simulate, lambda _: app.compare(earlier, is_earlier=True))

    def _show_failure(self, status: int, output: list[str]) -> None:
        width, height = self._app.picker_room
        rows = [row for line in output for row in plain(line.expandtabs()).wrap(width)]
        items = [PickerItem(row, lambda: None) for row in rows[-height:]]
        title = f"The script ended with status {status}"
        self._app.open_picker(title, "esc closes this", lambda _: items, "It printed nothing.")

    def read_the_rest(self) -> None:
        """Replace the start of a long log by all of it, once another process has cached that."""
        app, trace = self._app, self._app.navigator.trace

        def show(desk: Desk | str) -> None:
            if isinstance(desk, str):
                app.show_message(desk)
            else:
                app.move_to(desk, place.take(app) if app.has_pressed else None)

        def whole() -> Desk | str:
            try:
                return Desk.of_path(app.desk.name, trace.path, source=trace.source_folder)
            except TraceError as error:
                return str(error)

        doing = "only its start; reading the rest"
        self._start(doing, ["summary", "--", trace.path], lambda *_: app.runner.start(whole, show))
