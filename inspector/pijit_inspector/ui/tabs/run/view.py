"""The Run view: lays out the panes, and keeps them at the place that ``RunState`` has."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from pijit.trace.checkpoints import Visit
from pijit_inspector.queries.model import capture
from pijit_inspector.queries.navigation.breadcrumb import Crumb
from pijit_inspector.queries.navigation.navigator import RunPlace
from pijit_inspector.queries.run.evaluating import Expression
from pijit_inspector.queries.run.stops import Stop
from pijit_inspector.queries.run.timeline import Unreachable, why_absent
from pijit_inspector.queries.store.trace import QueryError
from pijit_inspector.ui.panes import visits
from pijit_inspector.ui.tabs.run import breakpoints, movement, rerun
from pijit_inspector.ui.tabs.run.browsing import RunBrowser
from pijit_inspector.ui.tabs.run.origin_keys import OriginKeys
from pijit_inspector.ui.tabs.run.place import RunScrubber, StackList
from pijit_inspector.ui.tabs.run.plotting import RunPlot
from pijit_inspector.ui.tabs.run.present import Present
from pijit_inspector.ui.tabs.run.prompt import Prompt
from pijit_inspector.ui.tabs.run.refining import Refiner
from pijit_inspector.ui.tabs.run.source import RunSource
from pijit_inspector.ui.tabs.run.state import RunState
from pijit_inspector.ui.tabs.run.variables import VariableList
from pijit_inspector.ui.view import WIDE, View, ViewHost
from pijit_inspector.ui.widgets import theme
from pijit_inspector.ui.widgets.board import Area, FixedSize, across, down
from pijit_inspector.ui.widgets.commands import Command
from pijit_inspector.ui.widgets.notes import Notes
from pijit_inspector.ui.widgets.pane import Pane
from pijit_inspector.ui.widgets.picker import PickerItem
from pijit_inspector.ui.widgets.runner import Keystroke
from pijit_inspector.ui.widgets.text import plain

if TYPE_CHECKING:
    from pijit_inspector.queries.diagnostics.causes import Answer

_MOST_FRAMES_SHOWN, _LEAST_SOURCE = 5, 5


class RunView(View):
    """Its address may end in ``time TIME DEPTH``, ``visit FILE LINE NUMBER`` or ``frame DEPTH``."""

    TITLE = "Run"

    def __init__(self, host: ViewHost) -> None:
        super().__init__(host)
        self.state = state = RunState(host, self._arrived, self._failed)
        self.present = Present(state, self._tell)
        self.mover = movement.Mover(state, self.present)
        self.refiner = Refiner(host.in_background, self._draw_values)
        state.leaving = self.refiner.stop
        self.scrubber, self.stack = RunScrubber(self.mover), StackList(state)
        self.source, self.plot = RunSource(self.mover), RunPlot(self.mover)
        self.variables = VariableList(state, self.refiner, self._variable_chosen)
        self.browser = RunBrowser(state, lambda _: self._ask(self.browser.element))
        self.prompt = Prompt(state, self.present, self._answered)
        self.notice = Notes("absent")
        self.active = self.source
        self.opened: Pane | None = None
        """The browser, the plot or ``beside``, which on a small screen replaces the variables."""
        self.beside: Pane | None = None
        """A pane that a wide screen shows beside the browser."""
        self.origin = OriginKeys(self)
        self._shows_answers = self._is_wide = self._has_begun = False
        self._unreached: Visit | None = None
        """The visit that the last move could not reach."""
        self._why_not_ready = "Replaying the run. If you cancel that, 9 starts it again."
        self._seen = self.selection and self.selection.at
        """Where the shared selection was when this view last had it."""

    @property
    def address(self) -> str:
        return self.state.address

    # The panes.

    def arrange(self, width: int, height: int) -> Area:
        if not self.state.is_ready:
            return self.notice
        self._is_wide = width >= WIDE
        panes = self._wide_panes() if self._is_wide else self._narrow_panes(width, height - 1)
        typing = (self.prompt.line, FixedSize(1)) if self.prompt.is_open else None
        return down((self.scrubber, FixedSize(1)), panes, typing)

    def _wide_panes(self) -> Area:
        frames = min(len(self.state.cursor.frames), _MOST_FRAMES_SHOWN)
        has_answers = self._shows_answers or self.beside is None
        side = down(
            None if self.beside else (self.stack, FixedSize(frames + 2)),
            self.beside and (self.beside, 2),
            self.prompt.answers if has_answers else None,
        )
        lower = self.plot if self.opened is self.plot else self.browser
        return down(across((self.source, 6), (self.variables, 5)), across((lower, 6), (side, 5)))

    def _narrow_panes(self, width: int, height: int) -> Area:
        if not self._shows_answers:
            if self.opened:
                return down((self.source, 1), (self.opened, 2.8))
            return down(self.source, self.variables)
        answers = self.prompt.answers
        wanted = max(answers.newest_height(width), min(answers.row_count(), 4)) + 2
        if height - wanted < 2 * _LEAST_SOURCE + 1:
            return down(self.source, (answers, FixedSize(min(wanted, height - _LEAST_SOURCE - 1))))
        return down(
            self.source, self.opened or self.variables, (answers, FixedSize(max(wanted, 3)))
        )

    def draw(self) -> None:
        if not self.state.is_ready:
            why = why_absent(self.trace)
            if self.present.can_go_on and not self._has_begun:
                why = "The program is running. Press ctrl+c to pause it."
            if not (why or self._has_begun):
                self._begin()
            self.notice.show("Run", (), empty=why or self._why_not_ready)
            return
        self.refiner.follow(self.state.scene)
        self.scrubber.draw()
        self.source.draw()
        self.stack.draw()
        self._draw_values()

    def _draw_values(self) -> None:
        self.variables.draw()
        self.browser.browse(self.variables.selected)

    def open_pane(self, pane: Pane) -> None:
        """Give a pane the keys, and on a small screen the room."""
        if pane is not self.plot:
            self.plot.stop()
        self.opened = self.active = pane
        self._shows_answers = False
        self.host.redraw()

    def _close_pane(self) -> None:
        if self._shows_answers and not self._is_wide:
            self._shows_answers = False
        elif self.opened:
            self.plot.stop()
            self.opened, self.beside, self.active = None, None, self.variables
        else:
            self.active = self.source
        self.host.redraw()

    def crumbs(self, crumbs: list[Crumb]) -> list[Crumb]:
        """Name the calls on a small screen, and on a wide one what the line was compiled to."""
        if not self.state.is_ready:
            return []
        if self._is_wide and self.state.scene.link and not self.trace.deferred:
            return crumbs
        return [
            Crumb(f"{'▶' * (n == self.state.depth)}{each.name}:{each.line}", f"run:frame {n}")
            for n, each in enumerate(self.state.cursor.frames)
            if abs(n - self.state.depth) <= _MOST_FRAMES_SHOWN
        ]

    def answers(self) -> "list[Answer]":
        from pijit_inspector.queries.diagnostics import why

        if not self.state.is_ready:
            return super().answers()
        return why.of_line(self.trace, self.source.file, self.source.line)

    # Coming and going.

    def _begin(self) -> None:
        self._has_begun = True
        self.state.go(partial(movement.opening, self.trace))

    def resume(
        self,
        visit: Visit | None,
        depth: int,
        stops: Iterable[Stop],
        pins: Iterable[str],
        then: Callable[[], object],
    ) -> None:
        """Take up where an earlier session was, and call ``then`` once it is there."""
        self._has_begun = True
        self.state.stops += [each for each in stops if each not in self.state.stops]
        self.state.pinned = list(map(Expression, pins))
        self.state.go(partial(movement.near, self.trace, visit), depth=depth, then=then)

    def enter(self, detail: str) -> None:
        if why_absent(self.trace):
            return
        kind, *words = detail.split() or [""]
        numbers = list(map(int, words))
        if kind == "visit":
            self._has_begun = True
            self.state.go(lambda _: Visit(*numbers))
        elif kind == "pause":
            self._has_begun = True
            self.state.go(self.present.arrival)
        elif kind == "time":
            self.state.go(lambda _: numbers[0], depth=numbers[1])
        elif kind == "frame":
            self.state.stay(numbers[0])
        elif (time := visits.time_of_selection(self.host.navigator)) is not None:
            self.state.go(lambda _: time)
        elif self.state.is_ready:
            self._look_at_selection()
        else:
            self._begin()

    def _look_at_selection(self) -> bool:
        """Put the source's cursor on a line that was selected in another view, if one was."""
        chosen, seen = self.selection, self._seen
        self._seen = chosen and chosen.at
        span = capture.span_at(self.trace, chosen.at) if chosen and chosen.at != seen else None
        navigator, scene = self.host.navigator, self.state.scene
        file, line = navigator.noted_line or ((span.file, span.line) if span else (-1, 0))
        navigator.noted_line = None
        is_present = file == scene.frame.file and line in scene.lines
        if is_present or file not in self.state.timeline.program.files:
            return False
        self.source.look_at(file, line)
        self.active = self.source
        self.host.show_message(f"Press enter to go to a visit of line {line}.")
        return True

    def leave(self) -> None:
        self.prompt.close()

    def close(self) -> None:
        self.refiner.stop()
        self.plot.stop()

    def _arrived(self) -> None:
        scene, is_first = self.state.scene, not self.source.count
        self.source.look_at(*scene.frame[1:])
        self.variables.answer, self._unreached = {}, None
        if scene.link or not is_first:  # Merely opening a trace chooses no visit of plain code.
            place = RunPlace(scene.cursor.time, scene.depth, scene.visit, scene.link)
            self.host.navigator.run_place = place
        if self.opened is self.plot:
            self.plot.draw()
        if is_first:
            self.active = self.source
        if is_first and not self.host.debugger and self._look_at_selection():
            self.host.redraw()
            return
        chosen = scene.link or self.selection
        self._seen = chosen and chosen.at
        self.host.seek(scene.link)
        if len(self.state.reason) > self.source.inner_size[0] - 4 > 0:
            self.host.show_message(f"{self.state.reason}.")

    def _tell(self, text: str) -> None:
        self.prompt.answers.add([plain((text, theme.WARNING))])
        self._shows_answers = True
        self.host.redraw()

    def _failed(self, error: QueryError) -> None:
        """Say why a move could not be made, and offer the nearest visit if there is one."""
        why = f"{error.why if isinstance(error, Unreachable) else error}."
        wanted = error.wanted if isinstance(error, Unreachable) else None
        self._unreached = None if self.host.debugger else wanted
        if self._unreached:
            why += " Press x to run the script again, up to that visit."
        if not self.state.is_ready:
            self._why_not_ready = f"It cannot be shown: {why} Press 9 to go to another visit."
        else:
            self.prompt.answers.add([plain((f"Not moved: {why}", theme.WARNING))])
            self._shows_answers = True
        self.host.redraw()
        if isinstance(error, Unreachable) and (visit := error.nearest):
            go = partial(self.mover.to_visit, visit)
            items = [PickerItem(plain(f"Go to visit {visit.number:,} of line {visit.line}"), go)]
            if self._unreached:
                items.append(PickerItem(plain("Run the script again"), self._rerun, "x"))
            self.host.open_picker(
                "The nearest that the trace has",
                "",
                lambda typed: items[-1:] if typed == "x" else items,
                "",
            )

    def _rerun(self) -> None:
        rerun.offer(self.host, self._unreached or self.state.scene.visit)

    # What is done with a value.

    def _variable_chosen(self, is_opened: bool) -> None:
        self.browser.browse(self.variables.selected)
        if is_opened:
            self.open_pane(self.browser)

    def _open_prompt(self) -> None:
        self._shows_answers = True
        self.prompt.open()

    def _ask(self, text: str) -> None:
        """Open the prompt with a text in it."""
        self._open_prompt()
        self.prompt.field.type_text(text)

    def _answered(self, text: str, value: Any) -> None:
        if value is not None:
            self.variables.answer = {text: value}
            self.variables.select(text)
        self.host.redraw()

    def _on_subject(self, act: Callable[[Expression], object]) -> None:
        """Act on the element under the browser's cursor if it has the keys, or else on the row."""
        entry = self.variables.selected
        text = self.browser.element if self.active is self.browser else entry and entry.path
        try:
            if text:
                act(Expression(text))
            else:
                self.host.show_message("Select a variable first, or evaluate something with p.")
        except QueryError as error:
            self.host.show_message(f"{error}.")

    def _plot(self, expression: Expression) -> None:
        self.plot.start(expression)
        self.open_pane(self.plot)

    def _watch(self, expression: Expression) -> None:
        stop = breakpoints.parsed(self.state, f"watch {expression.text}", self.source.file)
        breakpoints.toggle(self.state, stop)

    # The keys.

    def takes(self, key: Keystroke) -> bool:
        if not self.prompt.is_open or key == "ctrl+q":
            return False
        self.prompt.press(key)
        return True

    def _value_commands(self) -> Iterator[Command]:
        yield Command("p", "Evaluate an expression at this visit", self._open_prompt, "prompt")
        yield from self.origin.commands()
        plot, pin, watch = (
            partial(self._on_subject, act)
            for act in (self._plot, self.state.toggle_pin, self._watch)
        )
        yield Command("h", "Plot the variable or element over the run", plot, "history")
        yield Command("P", "Pin the variable, element or answer, or unpin it", pin, "pin")
        yield Command("W", "Watch the variable or element: stop where it changes", watch, "watch")

    def commands(self) -> Iterable[Command]:
        if self._unreached or (self.state.is_ready and not self.host.debugger):
            yield Command("x", "Run the script again under debug, up to this visit", self._rerun)
        if not self.state.is_ready:
            return
        moving = list(self.mover.commands())
        values = list(self._value_commands())
        every = [*moving[:3], *values[:2], *self.source.line_commands(), *moving[3:], *values[2:]]
        if self.prompt.is_open:
            yield from self.prompt.commands()
        is_open = self.opened or (self._shows_answers and not self._is_wide)
        yield Command("escape", "Close the pane", self._close_pane, "close" if is_open else "")
        # The bottom line has room for the hints of the view or of a chart, but not for both.
        is_hinted = not self.prompt.is_open and self.active not in (self.browser, self.opened)
        kept = ("h", "W") if self._is_wide and self.active is self.browser else ()
        yield from (x if is_hinted or x.keys in kept else x._replace(hint="") for x in every)
