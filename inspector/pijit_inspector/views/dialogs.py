"""What the picker offers: commands, search results, breakpoints, and a file to save to."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from pijit.errors import TraceError
from pijit.trace.format import is_trace
from pijit_inspector.queries import breakpoints, capture, search
from pijit_inspector.queries.breakpoints import Breakpoint
from pijit_inspector.queries.trace import Trace
from pijit_inspector.queries.wording import counted, printable
from pijit_inspector.recompiling.opening import opened
from pijit_inspector.views.base import Host
from pijit_inspector.views.help import TERMS
from pijit_inspector.widgets.commands import Command
from pijit_inspector.widgets.listing import BREAKPOINT
from pijit_inspector.widgets.pane import Pane
from pijit_inspector.widgets.picker import MAX_CHOICES, Choice, among
from pijit_inspector.widgets.text import Styled, plain
from pijit_inspector.widgets.theme import QUIET, WARNING

_CONTEXT = 24
_SAVED = (".ssa", ".txt", ".json")


def palette(host: Host, commands: Iterable[Command]) -> None:
    choices = [Choice(plain(x.title), x.run, x.key) for each in commands for x in each.both]
    for term, meaning in TERMS.items():
        text = plain(f"{term}: ", (meaning, QUIET))
        choices.append(Choice(text, partial(host.tell, f"{term}: {meaning}")))
    host.ask("Commands", "a command, or a term to explain", among(choices), "No command fits.")


def _found(text: str, wanted: str) -> Styled:
    text = text.strip().expandtabs(1)
    start = max(search.find(wanted, text), 0)
    if start > 2 * _CONTEXT:
        text, start = "…" + text[start - _CONTEXT :], _CONTEXT + 1
    return plain(text[:300]).over(f"bold underline {WARNING}", start, start + len(wanted))


def search_for(host: Host, pane: Pane, go: Callable[[search.Match], None]) -> None:
    """In the pane that has the keys, and then in the whole trace."""
    lines, navigator = list(pane.lines()), host.navigator

    def reveal(row: int) -> None:
        host.jump(navigator.selection)
        pane.reveal(row)

    def offer(wanted: str) -> Iterator[Choice]:
        if not wanted.strip():
            return
        rows = (row for row, text in enumerate(lines) if search.find(wanted, text) >= 0)
        here = {row: lines[row].strip() for row in islice(rows, MAX_CHOICES)}
        yield from (
            Choice(_found(text, wanted), partial(reveal, row), "this pane")
            for row, text in here.items()
        )
        known = set(here.values())
        for match in (
            search.matches(navigator.trace, navigator.selection.at, wanted)
            if navigator.selection
            else ()
        ):
            if match.text.strip() not in known:
                yield Choice(_found(match.text, wanted), partial(go, match), match.where)

    prompt = "source, guards, nodes, tiles, records, tasks"
    host.ask("Search", prompt, offer, "Nothing is found. Lower case matches either case.")


def edit_breakpoints(host: Host) -> None:
    navigator, chosen = host.navigator, host.navigator.selection
    trace, active = navigator.trace, navigator.breakpoints
    span = chosen and (capture.span_at(trace, chosen.at) or trace.codes[0].span)
    known = dict.fromkeys(active, "enter clears it")
    known |= {x: about for x, about in breakpoints.candidates(trace, chosen) if x not in active}

    def choice(each: Breakpoint, about: str) -> Choice:
        mark = BREAKPOINT if each in active else None
        return Choice(plain(str(each)), partial(host.toggle, each), about, mark)

    listed = among([choice(*each) for each in known.items()])

    def offer(typed: str) -> list[Choice]:
        own, found = (
            breakpoints.parse(typed, trace.files[span.file].path if span else ""),
            list(listed(typed)),
        )
        if own is None or (own.kind == "line" and not own.subject):
            return found
        others = [each for each in found if each.text.text != str(own)]
        exact = [choice(own, known.get(own, "set it"))]
        return exact + others if own in known or own.kind in ("line", "task") else others + exact

    host.ask("Breakpoints", breakpoints.FORMS, offer, f"Write one as: {breakpoints.FORMS}")


def pane_text(pane: Pane) -> str:
    return "".join(f"{printable(line.expandtabs(4))}\n" for line in pane.lines())


def _save(host: Host, pane: Pane, name: str) -> None:
    text = pane_text(pane)
    if name.endswith(".json"):
        data = pane.data() if pane.data else None
        text = (
            json.dumps(
                data or {"title": plain(pane.title).text, "lines": text.splitlines()}, indent=2
            )
            + "\n"
        )
    try:
        path = Path(name).expanduser()
        is_ours = path.is_file() and path.suffix in _SAVED and not is_trace(path)
        if (existed := path.exists()) and not is_ours:
            host.tell(f"{name} exists and is no {', '.join(_SAVED)} file, so it was left alone.")
            return
        path.write_text(text, encoding="utf-8")
    except (OSError, RuntimeError, ValueError) as error:
        host.tell(
            f"Cannot write {name}: {(getattr(error, 'strerror', None) or str(error)).lower()}."
        )
    else:
        host.tell(
            f"Saved {counted(text.count(chr(10)), 'line')} {'over' if existed else 'to'} {name}."
        )


def _exists(name: str) -> bool:
    try:
        return Path(name).expanduser().exists()
    except (OSError, RuntimeError, ValueError):
        return False


def save(host: Host, pane: Pane, stem: str, suffix: str) -> None:
    def offer(typed: str) -> Iterator[Choice]:
        name = typed.strip() or stem
        for each in [name] if "." in name.rpartition("/")[2] else [name + suffix, f"{name}.json"]:
            kind = (
                "as JSON" if each.endswith(".json") else "as SSA" if suffix == ".ssa" else "as text"
            )
            verb = ("Overwrite ", f"bold {WARNING}") if _exists(each) else "Save to "
            yield Choice(plain(verb, each), partial(_save, host, pane, each), kind)

    host.ask("Save this pane", "a file name; .json gives JSON", offer, "")


def choose_trace(host: Host, use: Callable[[Trace], None]) -> None:
    def choose(name: str) -> None:
        try:
            with opened(os.path.expanduser(name)) as other:
                use(other)
        except (TraceError, ValueError) as error:
            host.tell(str(error))

    own = Path(host.navigator.trace.path)
    nearby = sorted({*Path().glob("*.pijit"), *own.parent.glob("*.pijit")} - {own})
    listed = among([Choice(plain(str(each)), partial(choose, str(each))) for each in nearby])

    def offer(typed: str) -> list[Choice]:
        named = [Choice(plain(typed), partial(choose, typed))] if typed else []
        return named if _exists(typed) and typed else [*listed(typed), *named]

    host.ask("Compare with", "the path of another trace", offer, "Type the path of another trace.")
