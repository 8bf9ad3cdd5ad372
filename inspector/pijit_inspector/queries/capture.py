"""The steps of a capture: the frame at each one, and how a debugger moves among them."""

from collections import defaultdict
from typing import NamedTuple

from pijit.trace.events import Break, Span, Step
from pijit_inspector.queries.trace import Trace, remembered


class Moment(NamedTuple):
    compile: int
    step: int


class Slot(NamedTuple):
    """A local or a place on the stack. ``changed`` is by the frame's previous instruction."""

    name: str
    value: str
    changed: bool


class Frame(NamedTuple):
    calls: list[tuple[str, Span]]
    """Innermost first."""
    stack: list[Slot]
    """Top first."""
    locals: list[Slot]


class Event(NamedTuple):
    step: int
    kind: str
    """guard or effect."""
    text: str
    span: Span


@remembered
def steps_of(trace: Trace, compile: int) -> list[Step]:
    steps = trace.reader.items(Step, compile)
    trace.require("code", (code for step in steps for code, _ in frames(step)), trace.codes)
    return steps


def frames(step: Step) -> tuple[tuple[int, int], ...]:
    """The code and offset of each frame, outermost first."""
    return (*step.callers, (step.code, step.offset))


def step_at(trace: Trace, at: Moment) -> Step | None:
    steps = steps_of(trace, at.compile)
    return steps[at.step] if 0 <= at.step < len(steps) else None


def span_at(trace: Trace, at: Moment) -> Span | None:
    step = step_at(trace, at)
    return trace.span(step.code, step.offset) if step else None


def last_step(trace: Trace, compile: int) -> int:
    return max(len(steps_of(trace, compile)) - 1, 0)


@remembered
def stop_step(trace: Trace, compile: int) -> int:
    """Where capture met its break, or else the last step."""
    stop, steps = trace.compiles[compile].stop, steps_of(trace, compile)
    for index in reversed(range(len(steps) if stop else 0)):
        if stop and trace.span(steps[index].code, steps[index].offset) == stop.stack[-1][1]:
            return index
    return last_step(trace, compile)


def break_at(trace: Trace, at: Moment) -> Break | None:
    return trace.compiles[at.compile].stop if at.step >= stop_step(trace, at.compile) else None


@remembered
def steps_by_line(trace: Trace, compile: int) -> dict[tuple[int, int], list[int]]:
    """For each file and line, its steps. A line also owns the steps of the calls inlined there."""
    lines = defaultdict(list)
    for index, step in enumerate(steps_of(trace, compile)):
        spans = (trace.span(code, offset) for code, offset in frames(step))
        for line in {(span.file, span.line) for span in spans}:
            lines[line].append(index)
    return dict(lines)


@remembered
def events_of(trace: Trace, compile: int) -> list[Event]:
    """Guards and side effects in the order in which they arose. A repeated guard is shown once."""
    record = trace.compiles[compile]
    guards = {each.text: each for each in sorted(record.guards, key=lambda each: -each.step)}
    events = [
        Event(guards[text].step, "guard", text, guards[text].span)
        for text in dict.fromkeys(each.text for each in record.guards)
    ]
    events += [Event(each.step, "effect", each.text, each.span) for each in record.effects]
    return sorted(events, key=lambda event: event.step)


def previous_in_frame(steps: list[Step], index: int) -> Step:
    step = steps[index]
    for earlier in (steps[each] for each in range(index - 1, -1, -1)):
        if len(earlier.callers) <= len(step.callers):
            return earlier if (earlier.code, earlier.callers) == (step.code, step.callers) else step
    return step


def changed_locals(trace: Trace, before: Step, step: Step) -> list[str]:
    """A load changes none, although capture then knows more about the value."""
    if trace.instruction(before.code, before.offset).name.startswith("LOAD_"):
        return []
    slots = zip(trace.codes[step.code].slots, before.slots, step.slots, strict=False)
    return [name for name, then, now in slots if then != now]


def frame_at(trace: Trace, at: Moment) -> Frame | None:
    step = step_at(trace, at)
    if step is None:
        return None
    before = previous_in_frame(steps_of(trace, at.compile), at.step)

    names, changed = trace.codes[step.code].slots, changed_locals(trace, before, step)
    stack = enumerate(step.stack)
    return Frame(
        [(trace.codes[code].name, trace.span(code, offset)) for code, offset in frames(step)][::-1],
        [Slot(str(i), value, before.stack[i : i + 1] != (value,)) for i, value in stack][::-1],
        [Slot(n, now, n in changed) for n, now in zip(names, step.slots, strict=False) if now],
    )


def _neighbour(trace: Trace, at: Moment, direction: int) -> Moment:
    """The near end of the next or previous compile, if there is one."""
    if (compile := trace.after(at.compile, direction)) is None:
        return at
    return Moment(compile, 0 if direction > 0 else last_step(trace, compile))


def step(trace: Trace, at: Moment, direction: int) -> Moment:
    """One instruction, into inlined calls and on into the next compile."""
    moved = Moment(at.compile, at.step + direction)
    return moved if step_at(trace, moved) else _neighbour(trace, at, direction)


def _run(trace: Trace, at: Moment, direction: int, stop_at_new_line: bool) -> Moment:
    steps, start = steps_of(trace, at.compile), step_at(trace, at)
    end = last_step(trace, at.compile) if direction > 0 else 0
    if start is None or at.step == end:
        return _neighbour(trace, at, direction)
    depth, line = len(start.callers), trace.span(start.code, start.offset).line
    for index in range(at.step + direction, end, direction):
        here = steps[index]
        is_new_line = len(here.callers) == depth and trace.span(here.code, here.offset).line != line
        if len(here.callers) < depth or (stop_at_new_line and is_new_line):
            return Moment(at.compile, index)
    return Moment(at.compile, end)


def next_line(trace: Trace, at: Moment, direction: int) -> Moment:
    """To another source line, passing over inlined calls."""
    return _run(trace, at, direction, stop_at_new_line=True)


def step_out(trace: Trace, at: Moment, direction: int) -> Moment:
    """To the caller: after the inlined call, or backwards to the call itself."""
    return _run(trace, at, direction, stop_at_new_line=False)


def run_on(trace: Trace, at: Moment, direction: int) -> Moment:
    """To the next place where a capture ends, at a break or a return; backwards, to the last."""
    is_ahead = (stop_step(trace, at.compile) - at.step) * direction > 0
    if (compile := at.compile if is_ahead else trace.after(at.compile, direction)) is not None:
        return Moment(compile, stop_step(trace, compile))
    return Moment(at.compile, last_step(trace, at.compile) if direction > 0 else 0)
