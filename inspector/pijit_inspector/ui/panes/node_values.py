"""The values at the Run view's visit in words: beside a node's line, in full, and in a frame."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pijit.trace.events import Line
from pijit_inspector.ui.panes.explanations import fact
from pijit_inspector.ui.panes.visits import AtVisit
from pijit_inspector.ui.widgets.notes import Unbroken
from pijit_inspector.ui.widgets.text import Styled, plain
from pijit_inspector.ui.widgets.theme import ASIDE, GOOD, QUIET, WARNING

if TYPE_CHECKING:
    from pijit_inspector.recompiling.visits.nodes import NodeValues

_COLUMN = 44
"""Where values start, on the lines that are no longer."""


def node_of(line: Line | None) -> int | None:
    """Return the node that a line defines. A kernel's heading or a note only refers to one."""
    is_own = line is not None and line.text.lstrip().startswith(f"%{line.node} = ")
    return line.node if line and is_own else None


def beside(text: Styled, values: NodeValues | str | None, line: Line) -> Styled:
    """Add its node's value to the text of a line. A constant's is there already."""
    node = node_of(line)
    if node is None or values is None or isinstance(values, str) or " = const " in line.text:
        return text
    if not (summary := values.summary(node)):
        return text
    return plain(text, " " * max(_COLUMN - text.width, 2), (summary, GOOD))


def details(visit: AtVisit, values: NodeValues | str | None, line: Line | None) -> Iterator[Styled]:
    """Say what a line's node held, with its first numbers, or why that is not known."""
    if values is None or (node := node_of(line)) is None:
        return
    if isinstance(values, str) or isinstance(visit.values, str):
        yield plain((visit.why_none(str(values)), ASIDE))
        return
    if (array := values.shown(node)) is None:
        if why := values.why_not.get(node):
            yield plain((f"%{node} has no value at {visit.name()}: {why}.", ASIDE))
        return
    from pijit_inspector.queries.run import describing

    begun = visit.values.begun(values.nodes[node].origin)
    if begun is None:
        yield fact(f"%{node} in the trip or call of", visit.label())
    else:
        yield fact(f"%{node} at", visit.label(begun.visit))
    if node in values.in_first_trip:
        yield plain(("in the first rolled trip of its own loop", WARNING))
    if node in values.why_not:
        yield plain(("only the window that it wrote, as the rest is still unwritten", WARNING))
    summary, *numbers = describing.in_full(array if array.ndim else array[()])
    yield plain((summary, GOOD))
    yield from (Unbroken(plain((each, QUIET))) for each in numbers)


def of_frame(visit: AtVisit, step: int) -> tuple[dict[str, str], Styled]:
    """Describe a frame's real values by name or place on the stack, and say whose they are."""
    if isinstance(visit.values, str):
        return {}, plain((visit.why_none(visit.values), ASIDE))
    if not (real := visit.values.frame_texts(step)):
        return {}, plain((visit.why_none("this step is no part of that trip or call"), ASIDE))
    return real, plain((visit.label(), GOOD))
