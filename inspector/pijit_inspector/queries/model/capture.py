"""The steps of a capture: the frame at each one, and how a debugger moves among them."""

import re
from collections.abc import Callable
from typing import NamedTuple

from pijit.trace.events import Break, Span, Step
from pijit_inspector.queries.model.locations import locations_of
from pijit_inspector.queries.model.sites import frames, sites_of, steps_of
from pijit_inspector.queries.store import progress
from pijit_inspector.queries.store.trace import Trace, remembered

_STORES = ("STORE_FAST", "STORE_DEREF", "DELETE_FAST", "DELETE_DEREF")
_WAS_READ, _WAS_WRITTEN = re.compile(r" %\d| v\d"), re.compile(r"%\d+ write$| v[1-9]")


class Moment(NamedTuple):
    """A compile and one of its steps, or one of its locations if it has no steps."""

    compile: int
    step: int


class Slot(NamedTuple):
    """A local or a place on the stack. ``changed`` is by the frame's previous instruction."""

    name: str
    value: str
    changed: bool


class FrameListing(NamedTuple):
    """A frame at one step, as it is shown."""

    calls: list[tuple[str, Span]]
    """Innermost first."""
    stack: list[Slot]
    """Top first."""
    locals: list[Slot]


class CaptureEvent(NamedTuple):
    step: int
    kind: str
    """guard or effect."""
    text: str
    span: Span


def step_at(trace: Trace, at: Moment) -> Step | None:
    steps = steps_of(trace, at.compile)
    return steps[at.step] if 0 <= at.step < len(steps) else None


def span_at(trace: Trace, at: Moment) -> Span | None:
    locations = locations_of(trace, at.compile)
    return locations.span_of(at.step) if 0 <= at.step < locations.count else None


def last_step(trace: Trace, compile: int) -> int:
    if trace.compiles[compile].locations:
        return locations_of(trace, compile).count - 1
    return max(len(steps_of(trace, compile)) - 1, 0)


@remembered
def stop_step(trace: Trace, compile: int) -> int:
    """Return the step at which capture met its break, or else the last step."""
    if stop := trace.compiles[compile].stop:
        step = locations_of(trace, compile).last_at(stop.stack[-1][1])
        if step is not None:
            return step
    return last_step(trace, compile)


def break_at(trace: Trace, at: Moment) -> Break | None:
    return trace.compiles[at.compile].stop if at.step >= stop_step(trace, at.compile) else None


@remembered
def events_of(trace: Trace, compile: int) -> list[CaptureEvent]:
    """Return the guards and side effects in the order in which they arose, each guard once."""
    record = trace.compiles[compile]
    guards = {each.text: each for each in sorted(record.guards, key=lambda each: -each.step)}
    events = [
        CaptureEvent(guards[text].step, "guard", text, guards[text].span)
        for text in dict.fromkeys(each.text for each in record.guards)
    ]
    events += [CaptureEvent(each.step, "effect", each.text, each.span) for each in record.effects]
    return sorted(events, key=lambda event: event.step)


def changed_locals(trace: Trace, before: Step, step: Step) -> list[str]:
    """Return the locals that changed. Gaining a node by being first read is no change."""
    stores = trace.instruction(before.code, before.offset).name.startswith(_STORES)
    slots = zip(trace.codes[step.code].slots, before.slots, step.slots, strict=False)
    return [
        name
        for name, then, now in slots
        if then != now and (stores or _WAS_READ.search(then) or _WAS_WRITTEN.search(now))
    ]


def frame_at(trace: Trace, at: Moment) -> FrameListing | None:
    step = step_at(trace, at)
    if step is None:
        return None
    before = steps_of(trace, at.compile)[sites_of(trace, at.compile).previous_in_frame(at.step)]

    names, changed = trace.codes[step.code].slots, changed_locals(trace, before, step)
    stack = enumerate(step.stack)
    return FrameListing(
        [(trace.codes[code].name, trace.span(code, offset)) for code, offset in frames(step)][::-1],
        [Slot(str(i), value, before.stack[i : i + 1] != (value,)) for i, value in stack][::-1],
        [Slot(n, now, n in changed) for n, now in zip(names, step.slots, strict=False) if now],
    )


def end_of(trace: Trace, compile: int, direction: int) -> Moment:
    return Moment(compile, last_step(trace, compile) if direction > 0 else 0)


# Each move stays inside its compile, and at that end gives the moment that it was given.


def step(trace: Trace, at: Moment, direction: int) -> Moment:
    """Move by one instruction, into inlined calls."""
    moved = Moment(at.compile, at.step + direction)
    return moved if 0 <= moved.step < len(steps_of(trace, at.compile)) else at


def _first_ahead(trace: Trace, at: Moment, direction: int, fits: Callable[[int], bool]) -> Moment:
    end = end_of(trace, at.compile, direction)
    ahead = range(at.step + direction, end.step, direction)
    found = filter(fits, progress.paced("Running", ahead, len(ahead)))
    return Moment(at.compile, next(found, end.step))


def next_line(trace: Trace, at: Moment, direction: int) -> Moment:
    """Move to the start of a source line, passing over inlined calls."""
    sites = sites_of(trace, at.compile)

    def fits(step: int) -> bool:
        if (depth := sites.depth_at(step)) != (own := sites.depth_at(at.step)):
            return depth < own
        before = sites.previous_in_frame(step)
        return before == step or sites.line_at(before) != sites.line_at(step)

    return _first_ahead(trace, at, direction, fits)


def step_out(trace: Trace, at: Moment, direction: int) -> Moment:
    """Move to the caller: after the inlined call, or backwards to the call itself."""
    depth_at = sites_of(trace, at.compile).depth_at
    return _first_ahead(trace, at, direction, lambda step: depth_at(step) < depth_at(at.step))
