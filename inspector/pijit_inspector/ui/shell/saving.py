"""Copies or saves what the user is looking at, as text, SSA or JSON."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

from pijit_inspector.exports import kinds
from pijit_inspector.exports.destination import Destination, WriteError
from pijit_inspector.queries.store import privacy, progress
from pijit_inspector.queries.store.lazy import json_pieces
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.queries.store.wording import counted, printable
from pijit_inspector.ui.view import Content, ViewHost
from pijit_inspector.ui.widgets.picker import PickerItem

MOST_COPIED = 100_000


def _lines(content: Content, activity: str) -> Iterator[str]:
    """Yield the lines, safe to print, and report progress under the title ``activity``."""
    lines = progress.paced(activity, content.lines(), content.length)
    return (f"{printable(line.expandtabs(4))}\n" for line in lines)


def _as_text(content: Content, has_values: bool) -> Iterator[str]:
    yield from _lines(content._replace(lines=content.file_lines or content.lines), "Saving")
    if has_values:
        yield f"# {privacy.NOTICE}\n"
    yield f"{kinds.SAVED_MARK}\n"


def _as_json(content: Content, has_values: bool) -> tuple[kinds.OutputKind, Iterator[str]]:
    data = content.data() if content.data else None
    if not data:
        data = {"title": content.title, "lines": [line[:-1] for line in _lines(content, "Saving")]}
    elif not isinstance(data, dict):
        data = {"items": data}
    if data.keys() >= {"stage", "graphs"}:
        kind = kinds.JSON_DUMP
    else:
        kind, data = kinds.JSON_PANE, kinds.SAVED_KEY | data
    if has_values:
        data = privacy.with_notice(data)
    return kind, chain(json_pieces(data), ["\n"])


def _form(content: Content, is_json: bool) -> str:
    return "as JSON" if is_json else "as SSA" if content.suffix == ".ssa" else "as text"


def _what(content: Content, is_json: bool) -> str:
    size = "" if is_json else f" ({counted(content.length, 'line')})"
    return f"{content.title} {_form(content, is_json)}{size}"


def _holds_values(traces: Sequence[Trace]) -> bool:
    return any(map(privacy.holds_values, traces))


def copy(host: ViewHost, content: Content, is_json: bool) -> None:
    def text() -> str:
        if is_json:
            return "".join(_as_json(content, _holds_values(host.traces))[1])
        return "".join(_lines(content, "Copying"))

    if content.length > MOST_COPIED:
        host.show_message(f"Over {MOST_COPIED:,} lines are too many to copy. Press e to save them.")
    elif not content.length:
        host.show_message(f"{content.title} is empty, so nothing was copied.")
    else:
        host.runner.start(text, partial(host.outbox.copy, what=_what(content, is_json)))


def _save(host: ViewHost, content: Content, name: str) -> str:
    """Save the content, and say what happened."""
    has_values, is_json = _holds_values(host.traces), name.endswith(".json")
    if is_json:
        kind, pieces = _as_json(content, has_values)
    else:
        kind, pieces = kinds.TEXT_PANE, _as_text(content, has_values)

    def write(path: str) -> None:
        inputs = [each.path for each in host.traces]
        with Destination(path, kind, inputs, has_values, may_be_stream=False).open() as file:
            file.writelines(piece.encode(errors="backslashreplace") for piece in pieces)

    try:
        saved = host.outbox.save(name, _what(content, is_json), write)
    except WriteError as error:
        return f"{error}."
    return f"{saved} It holds data from the run." if has_values else saved


def ask(host: ViewHost, content: Content) -> None:
    """Ask for a file name, and save the content there."""

    def offer(typed: str) -> Iterator[PickerItem]:
        name = typed.strip() or content.stem
        is_whole = "." in typed.rpartition("/")[2]
        for each in [name] if is_whole else [name + content.suffix, f"{name}.json"]:
            work = partial(_save, host, content, each)
            run = partial(host.runner.start, work, host.show_message)
            yield PickerItem(host.outbox.offer(each), run, _form(content, each.endswith(".json")))

    host.open_picker(f"Save {content.title}", "a file name; .json gives JSON", offer, "")
