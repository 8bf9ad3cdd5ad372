"""Where a compile's steps are. A site is an instruction within particular inlined calls."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import chain

from pijit.trace.columns import NOTHING, WIDTH
from pijit.trace.events import Span, Step
from pijit.trace.step_index import StepIndexMaker
from pijit_inspector.queries.store.indexes import index_of
from pijit_inspector.queries.store.trace import Trace, remembered

SourceLine = tuple[int, int]
"""A file and a line."""


def frames(step: Step) -> tuple[tuple[int, int], ...]:
    """Return the code and offset of each frame of a step, outermost first."""
    return (*step.callers, (step.code, step.offset))


@remembered
def steps_of(trace: Trace, compile: int) -> Sequence[Step]:
    def check(steps: list[Step]) -> None:
        callers = {step.callers for step in steps}
        trace.require("code", (code for each in callers for code, _ in each), trace.codes)
        trace.require("code", (step.code for step in steps), trace.codes)

    return trace.listed(Step, compile, check)


class SiteIndex:
    """Leads from steps to sites and back. It is the ``CompileLocations`` of a capture.

    ``of`` has each step's site, and the other lists have something for each site.
    """

    def __init__(self, trace: Trace, compile: int) -> None:
        steps = steps_of(trace, compile)
        self._index = index = index_of(trace, Step, compile, steps, StepIndexMaker())
        self.code = index.column("site.code")[:]
        count = len(self.code)
        self.offset = index.column("site.offset", length=count)[:]
        self.caller = index.column("site.caller", range(NOTHING, count), count)[:]
        self.of = index.column("site", range(count), len(steps))[:]
        self.visits = index.groups("visits", count, range(len(steps)))
        trace.reader.bytes_decoded += len(steps) * WIDTH // 4
        trace.require("code", self.code, trace.codes)
        self._asked, self._instructions = frozenset[int](), set[tuple[int, int]]()
        self.depth: list[int] = []
        self.at_instruction: dict[tuple[int, int], list[int]] = {}
        for site, caller in enumerate(self.caller):
            if caller >= site:
                raise index.damaged("a call is inlined into itself")
            self.depth.append(0 if caller == NOTHING else self.depth[caller] + 1)
            self.at_instruction.setdefault((self.code[site], self.offset[site]), []).append(site)
        self._spans = {each: trace.span(*each) for each in self.at_instruction}
        self.on_line: dict[SourceLine, list[int]] = {}
        for instruction, span in self._spans.items():
            self.on_line.setdefault((span.file, span.line), []).extend(
                self.at_instruction[instruction]
            )

    def span(self, site: int) -> Span:
        return self._spans[self.code[site], self.offset[site]]

    @property
    def count(self) -> int:
        """The number of steps."""
        return len(self.of)

    @property
    def lines(self) -> Collection[SourceLine]:
        return self.on_line

    def span_of(self, location: int) -> Span:
        return self.span(self.of[location])

    def lines_of(self, locations: frozenset[int]) -> set[SourceLine]:
        spans = (self._spans[each] for each in self.instructions(locations))
        return {(span.file, span.line) for span in spans}

    def on(self, line: SourceLine) -> list[int]:
        return self.steps(self.on_line.get(line, ()))

    def called_from(self, line: SourceLine) -> list[int]:
        own = self.on_line.get(line, ())
        return self.steps(self.with_callees(own).difference(own))

    def first_near(self, span: Span) -> int | None:
        sites = self._at(span) or self.with_callees(self.on_line.get((span.file, span.line), ()))
        return min((step for site in sites for step in self.visits[site][:1]), default=None)

    def last_at(self, span: Span) -> int | None:
        ends = (step for site in self._at(span) for step in self.visits[site][-1:])
        return max(ends, default=None)

    def depth_at(self, step: int) -> int:
        return self.depth[self.of[step]]

    def line_at(self, step: int) -> int:
        return self.span_of(step).line

    def previous_outside_calls(self, step: int) -> int | None:
        """Return the latest earlier step that is no deeper in inlined calls."""
        of, depths, depth = self.of, self.depth, self.depth_at(step)
        return next((n for n in range(step - 1, -1, -1) if depths[of[n]] <= depth), None)

    def previous_in_frame(self, step: int) -> int:
        """Return the frame's previous step, or the step itself if it is the frame's first."""
        if (earlier := self.previous_outside_calls(step)) is None:
            return step
        frames = {(self.code[site], self.caller[site]) for site in self.among((earlier, step))}
        return earlier if len(frames) == 1 else step

    def _at(self, span: Span) -> list[int]:
        return [x for x in self.on_line.get((span.file, span.line), ()) if self.span(x) == span]

    def steps(self, sites: Iterable[int]) -> list[int]:
        return sorted(chain.from_iterable(self.visits[site][:] for site in sites))

    def around(self, sites: Iterable[int], step: int) -> list[int]:
        """Return each site's last step before ``step``, and its first from there on."""
        found: list[int] = []
        for visits in (self.visits[site] for site in sites):
            place = bisect_left(visits, step)
            found += visits[max(place - 1, 0) : place + 1]
        return sorted(found)

    def with_callees(self, sites: Collection[int]) -> set[int]:
        found = set(sites)
        for site in range(min(found, default=len(self.caller)), len(self.caller)):
            if self.caller[site] in found:
                found.add(site)
        return found

    def among(self, steps: Iterable[int]) -> set[int]:
        """Return the sites of those steps that exist."""
        of, count = self.of, len(self.of)
        return {of[step] for step in steps if 0 <= step < count}

    def instructions(self, steps: frozenset[int]) -> set[tuple[int, int]]:
        """Return the steps' codes and offsets. The last answer is kept, as it may be large."""
        if steps is not self._asked:
            self._asked = steps
            self._instructions = {(self.code[x], self.offset[x]) for x in self.among(steps)}
        return self._instructions

    @cached_property
    def making(self) -> frozenset[int]:
        """The steps after which the graph has more nodes."""
        return frozenset(self._index.column("making"))


@remembered
def sites_of(trace: Trace, compile: int) -> SiteIndex:
    return SiteIndex(trace, compile)
