"""A line of a stage in words: its source, its values, its operands and its users."""

from collections.abc import Iterator

from pijit.trace.events import Line
from pijit_inspector.queries.model import stages, values
from pijit_inspector.queries.navigation import rewrites
from pijit_inspector.queries.navigation.rewrites import Showing
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.ui.panes import explanations
from pijit_inspector.ui.widgets import highlight
from pijit_inspector.ui.widgets.notes import Unbroken
from pijit_inspector.ui.widgets.text import Styled, plain
from pijit_inspector.ui.widgets.theme import ASIDE, GOOD, HEADING, WARNING

_MOST_RELATIVES, _MOST_CHARACTERS = 6, 1_000


def of_rewrite(trace: Trace, compile: int, name: str, number: int | None) -> Iterator[Styled]:
    """Describe the selected rewrite of a pass, if there is one."""
    stage = stages.stored_stage(trace, compile, name)
    if stage and stage.rewrites and number is not None:
        place = (f" {number + 1} of {len(stage.rewrites)}: ", WARNING)
        change = rewrites.describe(trace, compile, stage, number)
        yield plain((stage.name, f"bold {WARNING}"), place, highlight.code(change))


def caveats(trace: Trace, showing: Showing, has_changes: bool) -> Iterator[str]:
    """Say in a few words each how a diff might mislead."""
    compile, name, rewrite, against = showing
    if (stage := stages.stored_stage(trace, compile, name)) is None:
        return
    if stage.is_part:
        yield "only a part, such as one loop"
    if not against or rewrite is not None:
        return
    if against != rewrites.previous_stage(trace, compile, name):
        yield from () if has_changes else ["the two have the same ops"]
    elif stage.changes and not has_changes:
        yield "only numbering or metadata changed"
    elif stage.is_uncertain and has_changes:
        yield "earlier passes may share the blame"


def highlighted(line: Line, notation: str) -> Styled:
    return highlight.ir(line.text, notation, "" if line.kind else line.op)


def unindented(text: Styled) -> Styled:
    """Return a line without its indent, and with no more than is worth wrapping."""
    start = len(text.text) - len(text.text.lstrip())
    cut = "…" if len(text.text) > start + _MOST_CHARACTERS else ""
    return plain(text.part(start, start + _MOST_CHARACTERS), cut)


def relatives(title: str, lines: list[Line], notation: str) -> Iterator[Styled]:
    """List the first few of some lines under a heading."""
    if lines:
        yield plain((title, HEADING))
    for line in lines[:_MOST_RELATIVES]:
        yield Unbroken(plain(" ", unindented(highlighted(line, notation))))
    if rest := lines[_MOST_RELATIVES:]:
        yield plain(f" and {len(rest)} more")


def of_line(trace: Trace, compile: int, stage: str, line: Line, text: Styled) -> Iterator[Styled]:
    """Describe a line, whose highlighted form is ``text``."""
    yield from explanations.quoted_steps(trace, compile, line.steps, 3)
    if line.is_inferred:
        yield plain(("This source line is inferred.", f"italic {WARNING}"))
    elif line.reference:
        yield plain(("The dump does not say which line it is from.", ASIDE))
    if line.type:
        yield plain((line.type, "green"))
    if not line.steps and line.node is None:
        yield plain((f"{stage}: ", "bold"), stages.purpose(trace, compile, stage))
        return
    yield unindented(text)
    if line.node is not None and (seen := values.statistics_line(trace, compile, line.node)):
        yield plain((seen, GOOD))
    if line.callers:
        yield plain(("called from", HEADING))
        yield from explanations.quoted_steps(trace, compile, line.callers, 3)
