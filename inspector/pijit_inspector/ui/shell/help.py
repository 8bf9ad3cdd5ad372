"""The help screen that ``?`` opens: the keys, the marks and the glossary."""

import tomllib
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from importlib.resources import files

from pijit_inspector.ui.widgets import text_field
from pijit_inspector.ui.widgets.commands import Command
from pijit_inspector.ui.widgets.notes import Picture
from pijit_inspector.ui.widgets.text import Styled, plain
from pijit_inspector.ui.widgets.theme import HEADING

MARKS = {
    "▶ ◆": "the cursor; the selected task or value in a chart",
    "┃": "something that the selection came from or became",
    "+ * -": "made, changed and removed, by this step or this pass",
    "↕ ▸": "in the IR, a line that a pass moved; a folded region",
    "● ▷": "a breakpoint; the line that c continues from",
    "! × ▲ ◇ ○ ┄": "along a run: a NaN, an exception, a warning, an exit, output, and a gap",
    "◇ ┌": "the line that breaks the graph; the start of a bytecode block",
    "< >": "in the Timeline, a task that the selected one needs, or that needs it",
    "~": "in the Profile, a line's estimated share of a kernel's time",
    "%3 @12": "node 3 of the graph; made by capture step 12",
    "%T3": "tile 3 of its kernel",
}
GLOSSARY: dict[str, dict[str, str]] = tomllib.loads(
    files("pijit_inspector.ui.shell").joinpath("glossary.toml").read_text("utf-8")
)
"""The meaning of each term, by topic. docs/glossary.md is made from the same file."""
TERMS = {term: meaning for terms in GLOSSARY.values() for term, meaning in terms.items()}
_KEY_WIDTH = 17
_TWO_COLUMNS = 130


def _either(first: str, second: str) -> str:
    """Join two titles. "Zoom in" and "Zoom out" become "Zoom in or out"."""
    if len(first.split()) != len(second.split()):
        return f"{first}, or {second[:1].lower()}{second[1:]}"
    words = zip(first.split(), second.split(), strict=True)
    return " ".join(a if a == b else f"{a} or {b.lower()}" for a, b in words)


def _keys(commands: Iterable[Command]) -> dict[str, str]:
    """Return what each key does. A command shares its row with its opposite."""
    rows = {}
    for command in commands:
        if not command.keys:
            continue
        if command.opposite is None:
            rows[command.label] = command.title
        elif command.opposite.title.endswith(", backwards"):
            rows[command.label] = f"{command.title}; with shift, backwards"
        else:
            rows[command.label] = _either(*(way.title for way in command.in_order))
    return rows


def _section(title: str, rows: Mapping[str, str], width: int) -> Iterator[Styled]:
    yield plain((title, HEADING))
    for keys, meaning in rows.items():
        for line in plain(meaning).wrap(max(width - _KEY_WIDTH, 10)):
            yield plain((f" {keys}".ljust(_KEY_WIDTH), "bold blue"), line)
            keys = ""
    yield plain()


def _page(keys: Mapping[str, Mapping[str, str]], width: int, height: int) -> Iterator[Styled]:
    """Yield the lines of the help. On a wide screen the keys are beside the marks and terms."""
    column = width // 2 - 1 if width >= _TWO_COLUMNS else width
    left = [line for title, rows in keys.items() if rows for line in _section(title, rows, column)]
    right = list(_section("Marks", MARKS, column))
    for topic, terms in GLOSSARY.items():
        right += _section(f"Terms: {topic}", terms, column)
    if column == width:
        yield from left + right
        return
    for y in range(max(len(left), len(right))):
        yield plain(plain(*left[y : y + 1]).fit(column + 2), *right[y : y + 1])


def page(commands: Mapping[str, Iterable[Command]]) -> Picture:
    """Return the help screen for these commands, which are grouped under their headings."""
    keys = {title: _keys(listed) for title, listed in commands.items()}
    return partial(_page, {**keys, "In a text field": text_field.KEYS})
