"""The legend that ``D`` opens: what the notation under the cursor means, and then the rest's."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from importlib.resources import files
from string import Formatter
from typing import NamedTuple

import msgspec
from msgspec import Struct

from pijit_inspector.ui.charts.diagram import Diagram
from pijit_inspector.ui.charts.memory_map import MemoryMap
from pijit_inspector.ui.shell.help import TERMS
from pijit_inspector.ui.widgets import highlight
from pijit_inspector.ui.widgets.listing import Listing
from pijit_inspector.ui.widgets.notes import Notes
from pijit_inspector.ui.widgets.pane import Pane
from pijit_inspector.ui.widgets.text import Styled, plain
from pijit_inspector.ui.widgets.theme import HEADING

TITLE = "Definitions"
_LONGEST_ROW, _WIDEST_TOKEN = 400, 18
_WITHOUT_TERMS = ("source", "python", "output", "variables", "assembly")
"""These panes hold the program's own words, which only happen to be terms."""


class _Form(Struct, frozen=True):
    pattern: str
    parts: tuple[tuple[str, str], ...]
    is_own: bool = False
    panes: tuple[str, ...] = ()


class _Notation(Struct):
    form: list[_Form]
    symbol: list[_Form]


class Entry(NamedTuple):
    token: str
    meaning: str
    kind: str
    """It is the same for all the tokens that are explained in the same way."""


@cache
def _notation() -> _Notation:
    text = files("pijit_inspector.ui.shell").joinpath("notation.toml").read_text("utf-8")
    return msgspec.convert(tomllib.loads(text), _Notation)


def _entries(form: _Form, match: re.Match[str]) -> Iterator[tuple[int, Entry]]:
    """Yield each part of a form that has matched, with the column at which the form starts."""
    groups = {name: text for name, text in match.groupdict().items() if text is not None}
    for token, meaning in form.parts:
        named = {name for _, name, _, _ in Formatter().parse(token) if name and name != "0"}
        if named <= groups.keys():
            filled = (each.format(match[0], **groups).strip() for each in (token, meaning))
            yield match.start(), Entry(next(filled), next(filled), meaning)


def _terms(text: str) -> Iterator[tuple[int, Entry]]:
    for term, meaning in TERMS.items():
        words = "|".join(re.escape(each) for each in term.split(", "))
        if match := re.search(rf"(?<![\w.])(?:{words})(?:s|es|ed)?(?![\w=])", text):
            yield match.start(), Entry(term, meaning, meaning)


def explain(text: str, pane: str, is_own: bool) -> list[Entry]:
    """Explain one line of a pane from left to right, the notation first and then the terms.

    ``is_own`` tells whether pijit wrote the trace.
    """
    found: list[tuple[int, Entry]] = []
    rest = text = text[:_LONGEST_ROW]
    is_code = pane in _WITHOUT_TERMS
    for form in _notation().form:
        fits = pane in form.panes if form.panes else not is_code or pane == "variables"
        if fits and (is_own or not form.is_own):
            found += (x for match in re.finditer(form.pattern, rest) for x in _entries(form, match))
            rest = re.sub(form.pattern, lambda match: " " * len(match[0]), rest)
    for form in _notation().symbol if is_own and not is_code else ():
        found += (x for match in re.finditer(form.pattern, text) for x in _entries(form, match))
    terms = [] if is_code else list(_terms(text))
    return [x for group in (found, terms) for _, x in sorted(group, key=lambda each: each[0])]


def _under_cursor(pane: Pane) -> str:
    if isinstance(pane, Listing) and pane.cursor is not None:
        row = pane.row(pane.cursor)
        return plain(row.margin, row.text).text.strip()
    if isinstance(pane, Diagram):
        items = (item for box in pane.drawing.boxes for item in box.items)
        return next((f"{x.text} {x.aside}".strip() for x in items if x.key == pane.cursor), "")
    if isinstance(pane, MemoryMap) and pane.chart and pane.cursor is not None:
        return f"{(block := pane.chart.blocks[pane.cursor]).name} in {block.where}"
    return ""


def _table(entries: Sequence[Entry], width: int, height: int) -> Iterator[Styled]:
    """Yield the tokens beside their meanings. A long token has a line of its own."""
    column = min(max(plain(each.token).width for each in entries), _WIDEST_TOKEN) + 2
    for each in entries:
        token = plain((each.token, "bold blue"))
        if token.width + 2 > column:
            yield from token.wrap(width)
            token = Styled()
        for line in plain(each.meaning).wrap(max(width - column, 10)):
            yield plain(token.fit(column), line)
            token = Styled()


def _new(entries: Iterable[Entry], seen: set[str]) -> list[Entry]:
    """Keep the first entry of each kind that is not in ``seen``, and add those kinds to it."""
    kept = []
    for each in entries:
        if each.kind not in seen:
            seen.add(each.kind)
            kept.append(each)
    return kept


def show(page: Notes, active: Pane, others: Iterable[Pane], is_own: bool) -> None:
    """Fill the page for the active pane's cursor, and then for all else that the panes show."""
    row = _under_cursor(active)
    own = list(dict.fromkeys(explain(row, str(active.name), is_own)))
    seen = {each.kind for each in own}
    parts: list[Styled | partial[Iterator[Styled]]] = []
    if own:
        parts += [highlight.code(row[:_LONGEST_ROW]), plain(), partial(_table, own), plain()]
    for pane in dict.fromkeys([active, *others]):
        lines = [each.text for each in pane.picture(*pane.outer_size)]
        found = (x for line in lines for x in explain(line, str(pane.name), is_own))
        if entries := _new(found, seen):
            title = plain(pane.title).text.partition(" · ")[0] or str(pane.name)
            parts += [plain((f"In the pane {title}", HEADING)), partial(_table, entries), plain()]
    page.data = None
    empty = "Nothing here has a notation of its own. Press ? for the keys and the marks."
    page.show(TITLE, parts[:-1], empty=empty, note="↑↓ scroll · esc close")
