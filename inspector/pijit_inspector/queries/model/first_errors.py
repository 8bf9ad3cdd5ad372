"""The first NaN and the first overflow, joined with what a search of values says of them."""

from collections.abc import Iterator
from typing import NamedTuple

from pijit.trace.events import NAN, FirstError, Span
from pijit_inspector.queries.model import values, visits
from pijit_inspector.queries.model.values import Spoiled
from pijit_inspector.queries.store.trace import Trace, remembered

NO_VISIT = (
    "Its visit is not known. Lines are counted under pijit-inspect trace, and a line's visit is "
    "given only if no other thread is in its file."
)


class First(NamedTuple):
    """One finding. It has what the recording noted, what the search found, or both."""

    kind: str
    span: Span
    noted: FirstError | None
    searched: Spoiled | None

    @property
    def visit(self) -> int | None:
        return self.noted.visit if self.noted else None

    @property
    def is_harmless(self) -> bool:
        """Whether it is known not to reach the result of its call."""
        return self.searched is not None and self.searched.is_harmless


def _is_the_same(noted: FirstError, searched: Spoiled) -> bool:
    is_on_line = (noted.span.file, noted.span.line) == (searched.span.file, searched.span.line)
    return is_on_line and (noted.kind == NAN) == (searched.first.kind == NAN)


@remembered
def of_trace(trace: Trace) -> list[First]:
    """Return the findings, with the harmless ones last."""
    joined, left = [], list(trace.first_errors.values())
    for searched in values.spoiled(trace):
        if noted := next((each for each in left if _is_the_same(each, searched)), None):
            left.remove(noted)
        joined.append(First(searched.first.kind, searched.span, noted, searched))
    found = [*(First(each.kind, each.span, each, None) for each in left), *joined]
    return sorted(found, key=lambda each: each.is_harmless)


def _when(trace: Trace, noted: FirstError) -> str:
    if noted.visit is None:
        return ""
    total = visits.of_line(trace, (noted.span.file, noted.span.line))
    return f" at visit {noted.visit:,}" + (f" of {total:,}" if total else "")


def message(trace: Trace, first: First) -> str:
    """Say what happened, and when, in one line."""
    if first.searched:
        return first.searched.message(_when(trace, first.noted) if first.noted else "")
    assert first.noted is not None
    noted = first.noted
    inside = f", inside {noted.library}," if noted.library else ""
    subject = f"{noted.operation or 'this line'}{inside}"
    return f"{subject} gives the first {noted.kind}{_when(trace, noted)}"


def explanation(trace: Trace, first: First) -> Iterator[str]:
    """Yield the message, and then the details."""
    yield message(trace, first)
    if first.searched:
        yield from values.details(trace, first.searched)
    elif first.noted:
        yield f"The line ran {'compiled' if first.noted.is_compiled else 'as plain Python'} then."
    if first.noted and first.visit is None:
        yield NO_VISIT
