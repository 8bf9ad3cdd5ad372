"""The prompt, which evaluates what the user types on the selected frame, and its answers."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from textual.events import Paste

from pijit_inspector.live.messages import Answer
from pijit_inspector.queries.run import describing
from pijit_inspector.queries.run.completing import completions
from pijit_inspector.queries.run.evaluating import Expression
from pijit_inspector.queries.store.trace import QueryError
from pijit_inspector.ui.tabs.run.present import Present
from pijit_inspector.ui.tabs.run.state import RunState
from pijit_inspector.ui.widgets.bar import BarItem, StatusBar
from pijit_inspector.ui.widgets.board import Area, FixedSize, across
from pijit_inspector.ui.widgets.commands import Command
from pijit_inspector.ui.widgets.notes import Notes, Unbroken
from pijit_inspector.ui.widgets.runner import Keystroke
from pijit_inspector.ui.widgets.text import Styled, plain
from pijit_inspector.ui.widgets.text_field import MAX_LENGTH, TextField
from pijit_inspector.ui.widgets.theme import BAD, QUIET

KEPT_LINES = 1_000
_SIGN = plain((" › ", "bold blue"))
_INVITATION = "an expression, such as (p < 0).sum()"


class Answers(Notes):
    """All that has been asked and answered. It scrolls to the start of the newest answer."""

    def __init__(self) -> None:
        super().__init__("answers")
        self._log: list[Styled] = []
        self._newest: list[Styled] = []
        self._follows = False
        self.show("Answers", (), "Press p to evaluate an expression at this visit.")

    def add(self, lines: Iterable[Styled]) -> None:
        self._newest, self._follows = list(lines), True
        self._log = [*self._log, *self._newest][-KEPT_LINES:]
        self.show("Answers", self._log)

    def newest_height(self, width: int) -> int:
        """Return the rows that the newest answer takes in a pane of this width."""
        wrapped = (1 if type(x) is Unbroken else len(list(x.wrap(width - 4))) for x in self._newest)
        return sum(wrapped)

    def picture(self, width: int, height: int) -> list[Styled]:
        if self._follows:
            self.top = self.row_count() - self.newest_height(width)
        return super().picture(width, height)

    def scroll_rows(self, rows: int) -> None:
        self._follows = False
        super().scroll_rows(rows)

    def reveal(self, row: int) -> None:
        self._follows = False
        super().reveal(row)


class Prompt:
    """While it ``is_open`` it takes every key. ``answered`` is given each text and its value."""

    def __init__(
        self, state: RunState, present: Present, answered: Callable[[str, Any], None]
    ) -> None:
        self._state, self._host, self._answered = state, state.host, answered
        self._present = present
        self.answers, self.is_open = Answers(), False
        self.field = TextField(self._refuse)
        sign = StatusBar("prompt", lambda _: [BarItem(_SIGN)], "on_bar")
        self.line: Area = across((sign, FixedSize(_SIGN.width)), self.field)

    def open(self) -> None:
        self.is_open = True
        self.field.start(_INVITATION)

    def close(self) -> None:
        self.is_open, self.answers.note = False, ""
        self.answers.repaint()

    def _refuse(self) -> None:
        self._host.show_message(f"Not inserted: at most {MAX_LENGTH:,} characters fit.")

    def _completions(self) -> tuple[str, list[str]]:
        cursor, depth = self._state.cursor, self._state.depth
        names = cursor.globals(depth) | cursor.variables(depth)
        known = names | self._state.scene.globals | self._state.scene.variables
        return completions(self.field.value[: self.field.cursor_position], known)

    def _complete(self) -> None:
        begun, names = self._completions()
        self.field.type_text(os.path.commonprefix(names)[len(begun) :])  # noqa: RUF071

    def _suggest(self) -> None:
        """List on the edge of the answers what tab could complete."""
        begun, names = self._completions()
        is_begun = begun or self.field.value.endswith(".")
        self.answers.note = "  ".join(names[:40]) if is_begun and names != [begun] else ""
        self.answers.repaint()

    def evaluate(self, text: str) -> None:
        """Work out an expression, and add it to the answers."""
        visit = self._state.scene.visit
        asked = plain(
            ("› ", "bold blue"),
            (text, "bold"),
            (f"  line {visit.line}, visit {visit.number:,}", QUIET),
        )

        def work() -> tuple[list[Styled], Any]:
            try:
                value = self._state.evaluate(Expression(text))
            except QueryError as error:
                return [plain((str(error).removeprefix(f"{text}: "), BAD))], None
            lines = describing.in_full(value)
            return [plain(lines[0]), *(Unbroken(plain(each)) for each in lines[1:])], value

        def show(outcome: tuple[list[Styled], Any]) -> None:
            self.answers.add([asked, *outcome[0]])
            self._answered(text, outcome[1])

        def show_real(answer: Answer, array: Any) -> None:
            first, *rest = answer.lines or [""]
            head = plain((first, BAD if answer.is_error else ""))
            show(([head, *(Unbroken(plain(each)) for each in rest)], array))

        if not self._present.evaluate(text, show_real):
            self._host.runner.start(work, show)

    def _submit(self) -> None:
        text = self.field.value.strip()
        self.field.remember()
        self.field.start(_INVITATION)
        if text:
            self.evaluate(text)
        else:
            self.close()

    def press(self, key: Keystroke) -> None:
        if isinstance(key, Paste):
            self.field.type_text(key.text)
        elif key in ("escape", "ctrl+c"):
            self.close()
        elif key == "enter":
            self._submit()
        elif key == "tab":
            self._complete()
        elif key in ("up", "ctrl+p", "down", "ctrl+n"):
            self.field.recall(1 if key in ("up", "ctrl+p") else -1)
        elif key in ("pageup", "pagedown"):
            self.answers.scroll_rows(self.answers.page * (1 if key == "pagedown" else -1))
        else:
            self.field.press(key)
        if self.is_open:
            self._suggest()

    def commands(self) -> Iterator[Command]:
        """List its keys, for the bottom line."""
        hints = {"enter": "evaluate", "tab": "complete", "up": "history", "escape": "close"}
        for key, hint in hints.items():
            yield Command(key, hint.capitalize(), partial(self.press, key), hint)
