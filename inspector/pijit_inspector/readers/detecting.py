"""Finds the formats that there are readers for, and tells which kind a file is from its content."""

import importlib
import pkgutil
import re
from functools import cache

from pijit.trace.format import APPLICATION_ID
from pijit_inspector.queries.store.notations import Notation
from pijit_inspector.readers.io.archives import is_archive
from pijit_inspector.readers.io.files import InputFile
from pijit_inspector.readers.io.pasted import as_printed
from pijit_inspector.readers.kinds import ARCHIVE, PRINTED, SNAPSHOT, TRACE, DumpFormat, FileKind

_FORMATS = f"{__package__}.formats"
MOST_SEARCHED = 256 << 20
"""Characters of other output that may come before a log."""
_JSON_START = re.compile(r'\s*(?:\{\s*["}]|\[\s*[\[{\]])')


@cache
def formats() -> dict[str, DumpFormat]:
    """Return each format by its package's name, which is also the ``source`` of its traces."""
    packages = pkgutil.iter_modules(importlib.import_module(_FORMATS).__path__)
    names = (each.name for each in packages if each.ispkg)
    found = {name: importlib.import_module(f"{_FORMATS}.{name}").FORMAT for name in names}
    return dict(sorted(found.items(), key=lambda each: each[1].rank))


@cache
def notation(name: str) -> Notation:
    """Load the notation that some format declares by that name. Any other is plain text."""
    for source, format in formats().items():
        if where := format.notations.get(name):
            found: Notation = pkgutil.resolve_name(f"{_FORMATS}.{source}.{where}")
            return found
    return Notation()


def _first(text: str, is_json: bool) -> FileKind | None:
    kinds = (PRINTED, SNAPSHOT, *(kind for each in formats().values() for kind in each.kinds))
    return next((kind for kind in kinds if kind.matches(text, is_json)), None)


def kind_of(file: InputFile) -> FileKind | None:
    """Return a file's kind. JSON may have its telling key anywhere, so all of it is searched."""
    start = file.start
    if start[:16] == b"SQLite format 3\0" and start[68:72] == APPLICATION_ID.to_bytes(4):
        return TRACE
    if is_archive(start):
        return ARCHIVE
    head = file.head()
    if not _JSON_START.match(head):
        return _first(as_printed(head), is_json=False)
    if found := _first(head, is_json=True):
        return found
    before = ""
    for block in file.blocks():
        if found := _first(before[-200:] + block, is_json=True):
            return found
        before = block
    return None


def log_kind(file: InputFile) -> FileKind | None:
    """Return the kind of a log that starts far into a file, after a build's other output."""
    logs = [kind for each in formats().values() for kind in each.kinds if kind.mark]
    before, searched = "", 0
    for block in file.blocks(is_counted=False):
        text = before[-1000:] + block
        marked = (kind for kind in logs if kind.mark in text and kind.matches(text, False))
        if (found := next(marked, None)) or (searched := searched + len(block)) > MOST_SEARCHED:
            return found
        before = block
    return None
