"""Saves a pane to a file, as text or JSON."""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from pijit.trace.format import is_trace
from pijit_inspector.queries import progress
from pijit_inspector.queries.lazy import json_pieces
from pijit_inspector.queries.wording import counted, printable
from pijit_inspector.views.base import Host
from pijit_inspector.widgets.pane import Pane
from pijit_inspector.widgets.picker import Choice
from pijit_inspector.widgets.text import plain
from pijit_inspector.widgets.theme import WARNING

_SAVED = (".ssa", ".txt", ".json")


def lines_of(pane: Pane, what: str) -> Iterator[str]:
    lines = progress.paced(what, pane.lines(), pane.row_count())
    return (f"{printable(line.expandtabs(4))}\n" for line in lines)


def _json_of(pane: Pane) -> Iterator[str]:
    if not (data := pane.data() if pane.data else None):
        lines = [line[:-1] for line in lines_of(pane, "Saving")]
        data = {"title": plain(pane.title).text, "lines": lines}
    yield from json_pieces(data)
    yield "\n"


def _write(path: Path, pieces: Iterable[str]) -> int:
    """If it is cancelled or fails, what was there stays. Gives the number of lines."""
    draft, lines = path.with_name(f".{path.name}.{os.getpid()}"), 0
    try:
        with draft.open("w", encoding="utf-8") as file:
            for piece in pieces:
                file.write(piece)
                lines += piece.count("\n")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    return lines


def _save(pane: Pane, name: str) -> str:
    """Says what happened."""
    try:
        path = Path(name).expanduser().resolve()
        is_ours = path.is_file() and path.suffix in _SAVED and not is_trace(path)
        if (existed := path.exists()) and not is_ours:
            return f"{name} exists and is no {', '.join(_SAVED)} file, so it was left alone."
        lines = _write(path, _json_of(pane) if name.endswith(".json") else lines_of(pane, "Saving"))
    except (OSError, RuntimeError, ValueError) as error:
        return f"Cannot write {name}: {(getattr(error, 'strerror', None) or str(error)).lower()}."
    return f"Saved {counted(lines, 'line')} {'over' if existed else 'to'} {name}."


def exists(name: str) -> bool:
    try:
        return Path(name).expanduser().exists()
    except (OSError, RuntimeError, ValueError):
        return False


def ask(host: Host, pane: Pane, stem: str, suffix: str) -> None:
    def offer(typed: str) -> Iterator[Choice]:
        name = typed.strip() or stem
        for each in [name] if "." in name.rpartition("/")[2] else [name + suffix, f"{name}.json"]:
            kind = (
                "as JSON" if each.endswith(".json") else "as SSA" if suffix == ".ssa" else "as text"
            )
            verb = ("Overwrite ", f"bold {WARNING}") if exists(each) else "Save to "
            yield Choice(
                plain(verb, each),
                partial(host.runner.start, partial(_save, pane, each), host.tell),
                kind,
            )

    host.ask("Save this pane", "a file name; .json gives JSON", offer, "")
