"""A run's sampled time and memory: by activity, line and function, as a call tree and over time."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pijit.trace.events import (
    ACTIVITIES,
    COMPILED,
    COMPILING,
    LIBRARY,
    PLAIN,
    RECORDING,
    Cost,
    Span,
    Work,
)
from pijit_inspector.queries.model.sites import SourceLine
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace, remembered


@dataclass
class Spent:
    """A sum of costs."""

    activities: Counter[str] = field(default_factory=Counter)
    """The nanoseconds of each."""
    libraries: Counter[str] = field(default_factory=Counter)
    compiles: Counter[int] = field(default_factory=Counter)
    """The nanoseconds in each compile's guards and graph."""
    bytes: int = 0
    """Of the arrays that the program allocated. Those of the compiler are left out."""
    estimated: int = 0
    """The nanoseconds that are shares of kernels, by estimated work."""

    def add(self, cost: Cost) -> None:
        self.activities[cost.activity] += cost.nanoseconds
        if cost.activity == LIBRARY:
            self.libraries[cost.library] += cost.nanoseconds
        if cost.compile is not None:
            self.compiles[cost.compile] += cost.nanoseconds
        if cost.activity not in (COMPILING, RECORDING):
            self.bytes += cost.bytes
        if cost.is_estimate:
            self.estimated += cost.nanoseconds

    def of(self, *activities: str) -> float:
        """Return the seconds of some activities."""
        return sum(self.activities[each] for each in activities) / 1e9

    @property
    def seconds(self) -> float:
        return self.activities.total() / 1e9

    @property
    def is_estimate(self) -> bool:
        return self.estimated > self.activities.total() / 10

    @property
    def chief_activity(self) -> str:
        return max(ACTIVITIES, key=self.activities.__getitem__)

    @property
    def is_compiled(self) -> bool:
        """Whether the program's own work here was mostly done by compiled code."""
        return self.of(COMPILED) > self.of(PLAIN, LIBRARY)


class Tallies(NamedTuple):
    """What was spent in a place itself, and that with all that it called."""

    own: Spent
    whole: Spent


CallKey = tuple[int, int | None]
"""A scope that was called, or with a line the time of that line itself."""


@dataclass
class CallNode:
    """The whole run, a function as it was reached through the user's calls, or one of its lines."""

    whole: Spent = field(default_factory=Spent)
    callees: dict[CallKey, "CallNode"] = field(default_factory=dict)


class RunProfile(NamedTuple):
    total: Spent
    outside: Spent
    """The time in which no thread was in the user's code."""
    lines: dict[SourceLine, Tallies]
    """By their own time, longest first."""
    scopes: dict[int, Tallies]
    tree: CallNode
    samples: int

    def share(self, seconds: float) -> float:
        return seconds / self.total.seconds if self.total.seconds else 0.0


def why_absent(trace: Trace) -> str:
    """Return a sentence that says why a trace has no profile, or "" if it has one."""
    if trace.intervals:
        return ""
    if trace.source != "pijit" or not trace.holds(Part.CALLS):
        return f"There is no profile in {trace.origin.title}: only a recording by pijit has one."
    if why := trace.reader.meta.get("no_profile"):
        return f"This trace has no profile: {why}."
    if not trace.is_complete:
        return "This trace has no profile yet: no sample has been written."
    return "This trace has no profile: an older pijit recorded it. Record the run again."


def frames(trace: Trace, stack: int | None) -> list[tuple[int, int]]:
    """Return a stack's scopes and lines, outermost first."""
    found = []
    while stack is not None:
        record = trace.stacks[stack]
        found.append((record.scope, record.line))
        stack = record.caller
    return found[::-1]


@remembered
def costs(trace: Trace) -> list[Cost]:
    """Return the costs of the whole run, with those of one kind and stack added up."""
    sums: dict[tuple[int | None, str, str, int | None, bool], list[int]] = {}
    for interval in trace.intervals.values():
        for each in interval.costs:
            key = each.stack, each.activity, each.library, each.compile, each.is_estimate
            amounts = sums.setdefault(key, [0, 0])
            amounts[0] += each.nanoseconds
            amounts[1] += each.bytes
    return [
        Cost(stack, activity, spent, size, library, compile, is_estimate)
        for (stack, activity, library, compile, is_estimate), (spent, size) in sums.items()
    ]


@remembered
def with_frames(trace: Trace) -> list[tuple[list[tuple[int, int]], Cost]]:
    """Return each of the run's costs after its stack's frames."""
    return [(frames(trace, cost.stack), cost) for cost in costs(trace)]


def _new_tallies() -> Tallies:
    return Tallies(Spent(), Spent())


@remembered
def of_trace(trace: Trace) -> RunProfile:
    """Return the profile, which is empty if the trace has none."""
    tree, outside = CallNode(), Spent()
    lines = defaultdict[SourceLine, Tallies](_new_tallies)
    scopes = defaultdict[int, Tallies](_new_tallies)
    for stack, cost in with_frames(trace):
        tree.whole.add(cost)
        if not stack:
            outside.add(cost)
            continue
        places = [(trace.scopes[scope].span.file, line) for scope, line in stack]
        lines[places[-1]].own.add(cost)
        scopes[stack[-1][0]].own.add(cost)
        for place in set(places):
            lines[place].whole.add(cost)
        for scope in {scope for scope, _ in stack}:
            scopes[scope].whole.add(cost)
        node = tree
        keys: list[CallKey] = [(scope, None) for scope, _ in stack]
        for key in (*keys, stack[-1]):
            node = node.callees.get(key) or node.callees.setdefault(key, CallNode())
            node.whole.add(cost)
    by_time = dict(sorted(lines.items(), key=lambda each: (-each[1].own.seconds, each[0])))
    samples = sum(each.samples for each in trace.intervals.values())
    return RunProfile(tree.whole, outside, by_time, dict(scopes), tree, samples)


@remembered
def hot_lines(trace: Trace) -> list[tuple[SourceLine, Spent]]:
    """Return each line that took time or memory itself, the longest first."""
    lines = of_trace(trace).lines.items()
    return [(line, each.own) for line, each in lines if each.own.seconds or each.own.bytes]


def of_lines(trace: Trace, span: Span) -> Tallies:
    """Return what was spent on the lines of a span."""
    found = _new_tallies()
    for stack, cost in with_frames(trace):
        inside = [
            span.line <= line <= span.end_line and trace.scopes[scope].span.file == span.file
            for scope, line in stack
        ]
        if any(inside):
            found.whole.add(cost)
            if inside[-1]:
                found.own.add(cost)
    return found


def before_first_run(trace: Trace, scope: int, compiles: Collection[int]) -> Spent:
    """Return what was spent under a scope, up to the interval in which some compiles first ran."""
    stacks, spent = set[int | None](), Spent()
    for stack in trace.stacks.values():
        if stack.scope == scope or stack.caller in stacks:
            stacks.add(stack.id)
    for interval in trace.intervals.values():
        for cost in interval.costs:
            if cost.stack in stacks:
                spent.add(cost)
        if any(each.compile in compiles for each in interval.work):
            break
    return spent


@remembered
def work_by_compile(trace: Trace) -> dict[int, Work]:
    """Return all that each compile's machine code did."""
    sums: dict[int, tuple[int, int, int]] = defaultdict(lambda: (0, 0, 0))
    for each in (work for interval in trace.intervals.values() for work in interval.work):
        runs, trips, plain = sums[each.compile]
        sums[each.compile] = runs + each.runs, trips + each.trips, plain + each.plain_nanoseconds
    return {compile: Work(compile, *amounts) for compile, amounts in sums.items()}


def aside_seconds(trace: Trace) -> float:
    """Return pijit's own time before and after the program, as in capturing code to explore it."""
    return sum(each.aside for each in trace.intervals.values()) / 1e9


def _phases(trace: Trace) -> Iterator[tuple[int, list[int]]]:
    return (each for interval in trace.intervals.values() for each in interval.phases)


@remembered
def wall_nanoseconds(trace: Trace) -> int:
    """Return the length of the run, or of the longest process in a merged trace."""
    return max((start + sum(parts) for start, parts in _phases(trace)), default=0)


@remembered
def timeline(trace: Trace, columns: int) -> list[dict[str, float]]:
    """Cut the wall time into columns, and return each activity's share of each."""
    width = max(wall_nanoseconds(trace), 1) / columns
    found = [defaultdict[str, float](float) for _ in range(columns)]
    for start, parts in _phases(trace):
        end = start + sum(parts)
        for column in range(int(start / width), min(int(end / width) + 1, columns)):
            overlap = min(end, (column + 1) * width) - max(start, column * width)
            for activity, part in zip(ACTIVITIES, parts, strict=False):
                if part and overlap > 0:
                    found[column][activity] += overlap * part / (end - start)
    return [{name: x / sum(each.values()) for name, x in each.items()} for each in found]


def hottest_path(trace: Trace, line: SourceLine) -> list[tuple[int, int]]:
    """Return the frames through which a line took the most time, or none if it took none."""
    times = Counter[tuple[tuple[int, int], ...]]()
    for stack, cost in with_frames(trace):
        places = [(trace.scopes[scope].span.file, number) for scope, number in stack]
        if line in places:
            times[tuple(stack[: places.index(line) + 1])] += cost.nanoseconds
    return list(max(times, key=times.__getitem__, default=()))


class FlameBox(NamedTuple):
    """A node of the call tree, with its stretch of the width as shares of the root's time."""

    path: tuple[CallKey, ...]
    spent: Spent
    depth: int
    start: float
    width: float


def flame(root: CallNode, path: tuple[CallKey, ...], narrowest: float) -> list[FlameBox]:
    """Lay out the tree under the node at ``path``, level by level and the longest callee first."""
    laid, total = [(root, FlameBox(path, root.whole, 0, 0.0, 1.0))], root.whole.seconds
    for node, box in laid:  # It grows meanwhile.
        start = box.start
        for key, callee in sorted(node.callees.items(), key=lambda each: -each[1].whole.seconds):
            if total and (width := callee.whole.seconds / total) >= narrowest:
                own = FlameBox((*box.path, key), callee.whole, box.depth + 1, start, width)
                laid.append((callee, own))
                start += width
    return [box for _, box in laid]
