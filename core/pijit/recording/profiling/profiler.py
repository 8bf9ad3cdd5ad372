"""Adds up one recording's samples, and writes them to its trace an interval at a time."""

import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from operator import attrgetter
from types import CodeType
from typing import NamedTuple

from pijit.auto.report import decisions
from pijit.capture.codegen.step_log import StepLog
from pijit.capture.frame import ENTRY, Capture
from pijit.dispatch.cache import CacheEntry, ResumePoint
from pijit.recording.locations import Locations
from pijit.recording.profiling import stacks
from pijit.recording.profiling.graphs import MOST_NANOSECONDS, CompileProfile
from pijit.recording.profiling.layout import Unsupported
from pijit.recording.profiling.sampler import Row, Sampler, frames_of, shared_sampler
from pijit.recording.profiling.stacks import CodeFacts, Codes, Doing, Frame, Role, Scope, Stack
from pijit.trace import events
from pijit.trace.writer import TraceWriter

SHORTEST_INTERVAL, LONGEST_INTERVAL = 50_000_000, 2_000_000_000
"""Nanoseconds between writes. A killed run loses what came after the last."""
INTERVALS_IN_A_RUN = 20
PHASES_IN_A_RUN = 400
"""A phase is this share of the run so far, which is finer than any screen's columns."""
_MOST_THREADS = 4096


class _Sample(NamedTuple):
    """A thread's stack, with the label that it has posted."""

    doing: Doing
    graph: int = 0
    label: int = 0


class _Account(NamedTuple):
    """The fields of a ``Cost`` that say what it is of."""

    stack: Stack
    activity: str
    library: str
    compile: int | None = None
    is_estimate: bool = False


class Profiler:
    """The profile of one recording.

    ``start`` and ``stop`` are called by the program. Between them, the sampler's thread adds up
    rows and calls ``save``, which calls ``write`` under the recorder's lock if that is free.
    """

    def __init__(self, writer: TraceWriter, places: Locations, save: Callable[[], None]) -> None:
        self._writer, self._places, self._save = writer, places, save
        self._sampler: Sampler | None = None
        try:
            self._sampler = shared_sampler()
        except Unsupported as why:
            writer.set_meta("no_profile", str(why))
        self._codes = Codes(self._sampler.code_at if self._sampler else lambda _: None)
        self._compiles: dict[CodeFacts | None, CompileProfile] = {}
        self._scopes: dict[Scope, int] = {}
        self._stacks: dict[Stack, int] = {}
        self._times, self._bytes = Counter[_Sample](), Counter[_Sample]()
        self._phases: list[tuple[int, list[int]]] = []
        self._samples = self._elapsed = self._written_at = self._clock = self._aside = 0
        self._is_running = self._is_in_own_code = False
        self._busy: dict[int, tuple[_Sample, int]] = {}
        """By thread, the samples that share the time since ``_clock``, with their weights."""
        self._used: dict[int, int] = {}
        self._whole_stacks: dict[int, list[Frame]] = {}

    def start(self) -> None:
        if self._sampler:
            self._clock, self._is_running = time.monotonic_ns(), True
            self._sampler.subscribe(self._take)

    def stop(self) -> None:
        was_running, self._is_running = self._is_running, False
        end = time.monotonic_ns()
        if self._sampler:
            self._sampler.unsubscribe(self._take)
        if was_running:
            self._pass_time(end)

    def claim(self, code: CodeType) -> None:
        """Count a jitted function as the user's, even if it is a library's."""
        self._codes.claim(self._codes.facts(code))

    def add_compile(
        self, number: int, point: ResumePoint, entry: CacheEntry, captured: Capture
    ) -> None:
        assert isinstance(captured.observer, StepLog)
        facts, rows = self._codes.facts(point.code.decoded.code), captured.observer.rows
        self._codes.claim(facts)
        is_resumed = point.index != ENTRY and rows
        start = facts.line_at(rows[0][1]) if is_resumed else (facts.scope, facts.scope.line)
        profile = CompileProfile(number, (start,))
        if entry.graph:
            profile.add_graph(entry.graph, self._codes, rows, captured.examples)
        for code in entry.capture.prelude.linked[:1]:
            prelude = self._codes.facts(code)
            prelude.role, self._compiles[prelude] = Role.PRELUDE, profile

    # Adding up

    def _read(self, row: Row, known: dict[tuple[bytes, bool], Doing]) -> _Sample:
        key = row.frames, bool(row.graph)
        if (doing := known.get(key)) is None:
            frames = self._rooted(row.thread, self._codes.frames(frames_of(row)))
            doing = known[key] = stacks.doing(frames, bool(row.graph))
        is_posted = row.graph and doing.activity == events.COMPILED
        return _Sample(doing, row.graph, row.label) if is_posted else _Sample(doing)

    def _rooted(self, thread: int, frames: list[Frame]) -> list[Frame]:
        """Mend the stack of a generator that yielded, and so lost its callers, as it was read."""
        if not frames or not frames[0][0].can_suspend:
            self._whole_stacks[thread] = frames
            return frames
        earlier = self._whole_stacks.get(thread, [])
        return [*itertools.takewhile(lambda frame: frame[0] is not frames[0][0], earlier), *frames]

    def _take(self, ticks: list[Row], allocations: list[Row]) -> None:
        known: dict[tuple[bytes, bool], Doing] = {}
        for now, rows in itertools.groupby(ticks, attrgetter("time")):
            if self._busy:  # The first sample also stands for the time before it.
                self._pass_time(now)
            self._choose_threads({row.thread: (self._read(row, known), row.amount) for row in rows})
            self._samples += 1
        for row in allocations:
            self._bytes[self._read(row, known)] += row.amount
        if len(self._whole_stacks) > _MOST_THREADS:
            self._whole_stacks.clear()
        interval = min(self._elapsed // INTERVALS_IN_A_RUN, LONGEST_INTERVAL)
        if self._is_running and self._elapsed - self._written_at > max(interval, SHORTEST_INTERVAL):
            self._save()

    def _choose_threads(self, threads: dict[int, tuple[_Sample, int]]) -> None:
        """Share the coming time among the threads in the user's code, by the processor they use.

        While none uses any, the time goes to those that did last.
        """
        own = {thread: each for thread, each in threads.items() if each[0].doing.stack}
        was_in_own_code, self._is_in_own_code = self._is_in_own_code, bool(own)
        if was_in_own_code and not own:  # One such sample is most likely torn.
            return
        before, self._used = self._used, {thread: used for thread, (_, used) in threads.items()}
        working = {
            thread: (sample, used - before.get(thread, 0))
            for thread, (sample, used) in own.items()
            if before and used > before.get(thread, 0)
        }
        waiting = {x: (own[x][0], weight) for x, (_, weight) in self._busy.items() if x in own}
        oldest, (sample, _) = next(reversed((own or threads).items()))
        self._busy = working or waiting or {oldest: (sample, 1)}

    def _pass_time(self, now: int) -> None:
        """Charge the time up to ``now`` to the last samples."""
        left, self._clock = max(now - self._clock, 0), max(now, self._clock)
        weights = sum(weight for _, weight in self._busy.values())
        for sample, weight in self._busy.values():
            spent = left * weight // weights
            left, weights = left - spent, weights - weight
            stack, activity = sample.doing[:2]
            if not stack and activity in (events.RECORDING, events.DISPATCH):
                self._aside += spent
                continue
            if not activity:
                continue
            self._times[sample] += spent
            length = self._elapsed // PHASES_IN_A_RUN
            if not self._phases or self._elapsed - self._phases[-1][0] > length:
                self._phases.append((self._elapsed, [0] * len(events.ACTIVITIES)))
            self._phases[-1][1][events.ACTIVITIES.index(activity)] += spent
            self._elapsed += spent

    # Writing

    def _accounts(self, sample: _Sample) -> Iterator[tuple[_Account, float]]:
        """Yield what a sample is charged to, with the share of each."""
        stack, activity, library, prelude, is_stand_in = sample.doing
        if (compile := self._compiles.get(prelude)) is None:
            yield _Account(stack, activity, library), 1.0
            return
        is_graph = activity == events.COMPILED
        shares = compile.shares(sample.graph, sample.label) if is_graph else compile.start
        for inlined, share in shares:
            whole = stacks.extended(stack, inlined, is_stand_in)
            yield _Account(whole, activity, library, compile.number, len(shares) > 1), share

    def _scope_id(self, scope: Scope) -> int:
        if scope not in self._scopes:
            facts = self._codes.of_scope[scope]
            span = self._places.lines(scope.file, facts.code(), scope.line, facts.last_line)
            record = events.Scope(self._writer.new_id(events.Scope), scope.name, span)
            self._scopes[scope] = self._writer.add(record)
        return self._scopes[scope]

    def _stack_id(self, stack: Stack) -> int | None:
        if stack and stack not in self._stacks:
            for depth, (scope, line) in enumerate(stack, 1):
                if stack[:depth] not in self._stacks:
                    fields = self._stacks.get(stack[: depth - 1]), self._scope_id(scope), line
                    record = events.Stack(self._writer.new_id(events.Stack), *fields)
                    self._stacks[stack[:depth]] = self._writer.add(record)
        return self._stacks.get(stack)

    def write(self) -> None:
        """Add what has been sampled since the last time to the trace."""
        if self._sampler is None:
            return
        totals: dict[_Account, list[float]] = defaultdict(lambda: [0.0, 0.0])
        for column, amounts in enumerate((self._times, self._bytes)):
            for sample, amount in amounts.items():
                for account, share in self._accounts(sample) if sample.doing.activity else ():
                    totals[account][column] += amount * share
        for sample, spent in self._times.items():
            if compile := self._compiles.get(sample.doing.prelude):
                compile.note_time(sample.graph, sample.label, spent)
        costs = [
            events.Cost(self._stack_id(of.stack), of.activity, round(spent), round(size), *of[2:])
            for of, (spent, size) in totals.items()
        ]
        work = [done for each in list(self._compiles.values()) if (done := each.new_work())]
        number = self._writer.new_id(events.Interval)
        figures = self._samples, work, self._aside
        self._writer.add(events.Interval(number, costs, self._phases, *figures))
        self._times, self._bytes, self._phases = Counter(), Counter(), []
        self._samples, self._aside, self._written_at = 0, 0, self._elapsed

    def write_decisions(self) -> None:
        """Add what ``python -m pijit`` has done with each function and loop, if it is running."""
        for each in decisions():
            span = self._places.lines(each.file, None, each.line, each.end_line)
            counts = each.is_loop, each.plain, each.compiled
            why = each.reason, each.hint, min(max(each.nanoseconds, 0), MOST_NANOSECONDS)
            number = self._writer.new_id(events.Decision)
            self._writer.add(events.Decision(number, each.name, span, *counts, *why))
