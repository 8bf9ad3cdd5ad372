"""The source locations of a compile, through which its lines, kernels and tasks are linked.

Lines, kernels and guards name their locations by number. Where capture was recorded, that number
is a capture step. A compile without steps lists its spans instead: see ``texts.spans``.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Protocol

from pijit.trace.events import Span
from pijit_inspector.queries.model import texts
from pijit_inspector.queries.model.sites import SourceLine, sites_of
from pijit_inspector.queries.store.trace import Trace, remembered


class CompileLocations(Protocol):
    """Leads from a compile's location numbers to the source, and back."""

    @property
    def count(self) -> int: ...

    @property
    def lines(self) -> Collection[SourceLine]:
        """The source lines that have a location."""

    def span_of(self, location: int) -> Span: ...

    def lines_of(self, locations: frozenset[int]) -> set[SourceLine]: ...

    def on(self, line: SourceLine) -> list[int]:
        """Return the locations on a line, in order."""

    def called_from(self, line: SourceLine) -> list[int]:
        """Return the locations inside the calls that were inlined at a line."""

    def first_near(self, span: Span) -> int | None:
        """Return the first location at a span, or else the first on its line."""

    def last_at(self, span: Span) -> int | None: ...


class ListedLocations:
    """The locations of a compile that lists its spans."""

    def __init__(self, spans: Sequence[Span]) -> None:
        self._spans, self.count = spans, len(spans)
        self.lines: dict[SourceLine, list[int]] = defaultdict(list)
        for location, span in enumerate(spans):
            self.lines[span.file, span.line].append(location)

    def span_of(self, location: int) -> Span:
        return self._spans[location]

    def lines_of(self, locations: frozenset[int]) -> set[SourceLine]:
        spans = (self._spans[each] for each in locations if 0 <= each < self.count)
        return {(span.file, span.line) for span in spans}

    def on(self, line: SourceLine) -> list[int]:
        return self.lines.get(line, [])

    def called_from(self, line: SourceLine) -> list[int]:
        return []  # A span does not say who called it.

    def _at(self, span: Span) -> list[int]:
        return [each for each in self.on((span.file, span.line)) if self._spans[each] == span]

    def first_near(self, span: Span) -> int | None:
        return min(self._at(span) or self.on((span.file, span.line)), default=None)

    def last_at(self, span: Span) -> int | None:
        return max(self._at(span), default=None)


@remembered
def _listed(trace: Trace, compile: int) -> ListedLocations:
    return ListedLocations(texts.spans(trace, compile))


def locations_of(trace: Trace, compile: int) -> CompileLocations:
    if trace.compiles[compile].locations:
        return _listed(trace, compile)
    return sites_of(trace, compile)
