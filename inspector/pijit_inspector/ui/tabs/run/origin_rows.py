"""Draws the branches of an origin."""

import os
from collections.abc import Iterator

from pijit_inspector.queries.arrays.text import short_text
from pijit_inspector.queries.run.origins.lines import Line, source_of
from pijit_inspector.queries.run.origins.tree import Branch
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.ui.widgets.text import Styled, plain, spread
from pijit_inspector.ui.widgets.theme import ASIDE, BAD, QUIET, WARNING

CAUSE = ("↳", f"bold {WARNING}")
_DEEPEST = 8


def _places(trace: Trace, line: Line | None, file: int) -> list[Styled]:
    """Write where a number was made, and then shorter forms of that."""
    visit = line.step.visit if line else None
    if visit is None:
        return []
    name = os.path.basename(trace.files[visit.file].path)
    place = f"line {visit.line}" if visit.file == file else f"{name}:{visit.line}"
    texts = [f"{place}, visit {visit.number:,}"] * bool(visit.number) + [place]
    return [plain((each, QUIET)) for each in texts]


def heading(trace: Trace, branch: Branch, indent: int, width: int, file: int) -> Styled:
    """Write a branch's number, and where it was made. ``file`` needs no naming."""
    value = short_text(branch.operand.value, 6)
    is_leaf = branch.line is not None and not branch.children
    fold = "· " if is_leaf else "▾ " if branch.is_open and not branch.is_brief else "▸ "
    style = f"bold {BAD}" if value in ("nan", "inf", "-inf") else "bold"
    name = "" if indent or branch.parent is None else "bold"
    text = plain("  " * min(indent, _DEEPEST), (fold, QUIET), (branch.operand.label, name))
    return spread(plain(text, " = ", (value, style)), _places(trace, branch.line, file), width)


def details(branch: Branch, indent: int, width: int) -> Iterator[Styled]:
    """Write an open branch's source, and what else there is to say of it."""
    if branch.line is None or not branch.is_open:
        return
    margin = "  " * (min(indent, _DEEPEST) + 1)
    remarks = branch.line.doubts if branch.is_brief else branch.line.remarks
    texts = [plain((each, ASIDE)) for each in remarks]
    if (source := source_of(branch.line.step)) not in ("", branch.operand.text):
        texts.insert(0, plain((source, "cyan")))
    for text in texts:
        parts = [text] if branch.is_brief else text.wrap(max(width - len(margin), 10))
        yield from (plain(margin, each) for each in parts)
