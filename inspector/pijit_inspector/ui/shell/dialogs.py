"""What the picker offers: commands, search results, breakpoints, and a trace to compare."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from pijit.errors import TraceError
from pijit_inspector.queries.model import capture
from pijit_inspector.queries.navigation import breakpoints, search
from pijit_inspector.queries.navigation.breakpoints import Breakpoint
from pijit_inspector.queries.store import progress
from pijit_inspector.ui.shell.help import TERMS
from pijit_inspector.ui.view import ViewHost
from pijit_inspector.ui.widgets.commands import Command
from pijit_inspector.ui.widgets.listing import BREAKPOINT
from pijit_inspector.ui.widgets.pane import Pane
from pijit_inspector.ui.widgets.picker import PickerItem, filtering
from pijit_inspector.ui.widgets.text import Styled, plain
from pijit_inspector.ui.widgets.theme import QUIET, WARNING

_CONTEXT = 24


def palette(host: ViewHost, commands: Iterable[Command]) -> None:
    """Offer every command, and every term of the glossary."""
    choices = [PickerItem(plain(x.title), x.run, x.key) for each in commands for x in each.both]
    for term, meaning in TERMS.items():
        text = plain(f"{term}: ", (meaning, QUIET))
        choices.append(PickerItem(text, partial(host.show_message, f"{term}: {meaning}")))
    host.open_picker(
        "Commands", "a command, or a term to explain", filtering(choices), "No command fits."
    )


def _excerpt(text: str, wanted: str) -> Styled:
    """Cut a line down to the part around the match, and mark the match."""
    text = text.strip().expandtabs(1)
    start = max(search.find(wanted, text), 0)
    if start > 2 * _CONTEXT:
        text, start = "…" + text[start - _CONTEXT :], _CONTEXT + 1
    return plain(text[:300]).over(f"bold underline {WARNING}", start, start + len(wanted))


def search_for(host: ViewHost, pane: Pane, go: Callable[[search.Match], None]) -> None:
    """Ask for text, and offer its matches in the active pane and then in the whole trace."""
    navigator = host.navigator

    def reveal(row: int) -> None:
        host.jump(navigator.selection)
        pane.reveal(row)

    def offer(wanted: str) -> Iterator[PickerItem]:
        def choice(match: search.Match) -> PickerItem:
            return PickerItem(_excerpt(match.text, wanted), partial(go, match), match.where)

        if not wanted.strip():
            return
        trace, at, known = navigator.trace, navigator.selection and navigator.selection.at, set()
        yield from map(choice, search.by_number(trace, at, wanted) if at else ())
        lines = progress.paced("Searching this pane", pane.lines(), pane.row_count())
        for row, text in enumerate(lines):
            if search.find(wanted, text) >= 0:
                known.add(text := text.strip())
                yield PickerItem(_excerpt(text, wanted), partial(reveal, row), "this pane")
        found = search.matches(trace, at, wanted) if at else ()
        yield from (choice(each) for each in found if each.text.strip() not in known)

    prompt = "source, guards, nodes, tiles, tasks; or a line, task 12, step 40"
    host.open_picker("Search", prompt, offer, "Nothing is found. Lower case matches either case.")


def edit_breakpoints(host: ViewHost) -> None:
    """Offer the breakpoints that are set, those that could be, and one that is typed."""
    navigator, chosen = host.navigator, host.navigator.selection
    trace, active = navigator.trace, navigator.breakpoints
    span = chosen and (capture.span_at(trace, chosen.at) or trace.codes[0].span)
    known = dict.fromkeys(active, "enter clears it")
    known |= {x: about for x, about in breakpoints.candidates(trace, chosen) if x not in active}

    def choice(each: Breakpoint, about: str) -> PickerItem:
        mark = BREAKPOINT if each in active else None
        return PickerItem(plain(str(each)), partial(host.toggle_breakpoint, each), about, mark)

    listed = filtering([choice(*each) for each in known.items()])

    def offer(typed: str) -> list[PickerItem]:
        own = breakpoints.parse(typed, trace.files[span.file].path if span else "")
        found = list(listed(typed))
        if own is None or (own.kind == "line" and not own.subject):
            return found
        others = [each for each in found if each.text.text != str(own)]
        exact = [choice(own, known.get(own, "set it"))]
        return exact + others if own in known or own.kind in ("line", "task") else others + exact

    host.open_picker("Breakpoints", breakpoints.FORMS, offer, f"Write one as: {breakpoints.FORMS}")


def choose_trace(host: ViewHost, use: Callable[[str], None]) -> None:
    """Offer the traces nearby or a typed path, and pass the chosen path to ``use``."""

    def choose(name: str) -> None:
        try:
            use(os.path.expanduser(name))
        except (TraceError, ValueError) as error:
            host.show_message(str(error))

    own = Path(host.navigator.trace.path)
    nearby = sorted({*Path().glob("*.pijit"), *own.parent.glob("*.pijit")} - {own})
    listed = filtering(
        [PickerItem(plain(str(each)), partial(choose, str(each))) for each in nearby]
    )

    def offer(typed: str) -> list[PickerItem]:
        named = [PickerItem(plain(typed), partial(choose, typed))] if typed else []
        is_there = typed and os.path.exists(os.path.expanduser(typed))
        return named if is_there else [*listed(typed), *named]

    host.open_picker(
        "Compare with", "the path of another trace", offer, "Type the path of another trace."
    )
