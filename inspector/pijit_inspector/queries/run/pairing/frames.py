"""Puts a real value beside each abstract one, step by step. The abstract ones name the nodes."""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import NamedTuple

from pijit.trace.events import Span, Step
from pijit_inspector.queries.run.pairing.outline import Outline, Place, Placed
from pijit_inspector.queries.run.pairing.tape import Begun, Kept, Tape
from pijit_inspector.queries.run.pairing.trips import aligned
from pijit_inspector.queries.run.timeline import Timeline
from pijit_inspector.queries.store import progress
from pijit_inspector.queries.store.trace import Trace

_ONLY_PUSH = ("LOAD_FAST", "LOAD_CONST", "LOAD_DEREF", "LOAD_GLOBAL", "LOAD_SMALL", "PUSH_NULL")
_ONLY_POP = ("STORE_", "POP_", "DELETE_", "JUMP_", "NOP")
_STORES = ("STORE_FAST", "STORE_DEREF", "STORE_NAME")
_NODE = re.compile(r"\S+ %(\d+)(?: .+)?")
_READ = re.compile(r" %\d| v\d")
_WRITTEN = re.compile(r"%\d+ (write|scatter|place|result|carried)$| v[1-9]")


def node_named(text: str) -> int | None:
    """Return the node whose whole value an abstract value is, as ``f64[3] %4 sub`` is."""
    match = _NODE.fullmatch(text)
    return int(match[1]) if match else None


class Held(NamedTuple):
    """A real value on the stack, with the expression that gave it."""

    kept: Kept
    expression: ast.AST


class RealFrame(NamedTuple):
    """What is known of a frame before one step."""

    begun: Begun | None
    """The visit of the step's statement."""
    stack: list[Held | None]
    variables: dict[str, Kept]


def _is_same(before: str, after: str) -> bool:
    """Tell whether an abstract value is as it was. Gaining a node by being read is no change."""
    is_first_read = not _READ.search(before) and not _WRITTEN.search(after)
    return before == after or (is_first_read and _is_of_one_kind(before, after))


def _is_of_one_kind(unread: str, read: str) -> bool:
    if "[" in unread:  # Its sizes may have become symbols.
        return unread.partition("[")[0] == read.partition("[")[0] != ""
    return read.endswith(f" = {unread}") or unread.startswith("np.")


class Pairing:
    """The real frames of a compile's steps, in the trip or the call around one visit."""

    def __init__(
        self,
        trace: Trace,
        timeline: Timeline,
        compile: int,
        origins: Collection[int],
        visit: tuple[int, int],
    ) -> None:
        """``origins`` are the steps of the graph's loops, and ``visit`` is a time and a depth."""
        self._trace = trace
        self.outline = outline = Outline(trace, timeline.program, compile, origins)
        self.alignment = aligned(timeline, outline, *visit)
        self._tape = tape = Tape(self.alignment, visit[0])
        tape.record(timeline)
        self.is_full = tape.is_full
        self.frames: dict[int, RealFrame] = {}
        self.seen: defaultdict[tuple[str, tuple[int, ...]], dict[Kept, None]] = defaultdict(dict)
        """The real values that each abstract value has stood for, within some rolled loops."""
        self.read: set[tuple[str, tuple[int, ...]]] = set()
        """Those of them that have been on the stack, and not only in a variable."""
        self._entries = self._find_entries()
        last: dict[int, tuple[Placed, RealFrame]] = {}
        steps = progress.paced("Pairing the steps", outline.steps, len(outline.steps))
        for number, placed in enumerate(steps):
            real = self._frame(number, placed, last.get(placed.frame))
            last[placed.frame] = placed, real
            if real.begun or any(real.stack):
                self.frames[number] = real
                self._note(placed, real)

    def _find_entries(self) -> dict[int, Place | None]:
        """Map each step that comes to another statement to that, if it is where it begins."""
        entries: dict[int, Place | None] = {}
        latest: dict[int, Place | None] = {}
        firsts: dict[Place, Span | None] = {}
        starts: Counter[Place] = Counter()
        for number, (step, frame, meaning, path) in enumerate(self.outline.steps):
            if meaning is None or meaning.statement is None:
                continue
            place = None if path is None else (path, meaning.statement)
            if place is not None and place == latest.get(frame):
                continue
            # What follows a ``while`` may have its span, but gives none of its expressions.
            if isinstance(meaning.statement, ast.While) and meaning.gives is None:
                place = None
            is_midway = number == 0 and any("iterator" not in each for each in step.stack)
            entries[number] = None if is_midway or place in firsts else place
            latest[frame], span = place, meaning.instruction.span
            if place is not None:
                starts[place] += firsts.setdefault(place, span) == span
        # Python copies some statements, such as those of a ``finally``, and only one copy runs.
        return {n: x if x and starts[x] == 1 else None for n, x in entries.items()}

    def _frame(self, number: int, now: Placed, last: tuple[Placed, RealFrame] | None) -> RealFrame:
        stack: list[Held | None] = [None] * len(now.step.stack)
        if last:
            stack = self._stack(*last, now.step)
        if number in self._entries or last is None:
            place = self._entries.get(number)
            begun = self._tape.statements.get(place) if place else None
            return RealFrame(begun, stack, begun.variables if begun else {})
        return RealFrame(last[1].begun, stack, self._variables(*last, now.step))

    def _stack(self, placed: Placed, real: RealFrame, step: Step) -> list[Held | None]:
        before, after, meaning = placed.step.stack, step.stack, placed.meaning
        if meaning is None:
            return [None] * len(after)
        name, argument = meaning.instruction.name, meaning.instruction.argument
        pairs = list(zip(before, real.stack, strict=True))
        place = int(argument) if argument.isdecimal() else 0
        if name == "SWAP" and 0 < place <= len(pairs):
            pairs[-1], pairs[-place] = pairs[-place], pairs[-1]
        elif name == "COPY" and 0 < place <= len(pairs):
            pairs.append(pairs[-place])
        elif "FAST_LOAD" in name or not name.startswith((*_ONLY_PUSH, *_ONLY_POP)):
            del pairs[max(min(len(before), len(after)) - 1, 0) :]
        kept = zip(pairs, after, strict=False)
        stack = [held if held and _is_same(text, now) else None for (text, held), now in kept]
        stack += [None] * (len(after) - len(stack))
        if stack and meaning.gives and placed.path is not None and step.offset in meaning.followers:
            value = self._tape.expressions.get((placed.path, meaning.gives))
            stack[-1] = Held(value, meaning.gives) if value else None
        return stack

    def _variables(self, placed: Placed, real: RealFrame, step: Step) -> dict[str, Kept]:
        instruction = placed.meaning.instruction if placed.meaning else None
        is_store = instruction is not None and instruction.name.startswith(_STORES)
        if not real.begun or (placed.step.slots == step.slots and not is_store):
            return real.variables
        slots = zip(self._trace.codes[step.code].slots, placed.step.slots, step.slots, strict=False)
        stale = {name for name, before, after in slots if not _is_same(before, after)}
        if instruction and is_store:
            stale.update(instruction.argument.split(", "))
        variables = {name: kept for name, kept in real.variables.items() if name not in stale}
        top = real.stack[-1] if real.stack else None
        is_followed = placed.meaning and step.offset in placed.meaning.followers
        if instruction and instruction.name in _STORES and is_followed and top:
            variables[instruction.argument] = top.kept
        return variables

    def _note(self, placed: Placed, real: RealFrame) -> None:
        if placed.path is None:
            return
        step, loops = placed.step, self.outline.rolled_around(placed.path)
        for text, held in zip(step.stack, real.stack, strict=True):
            if held:
                self.seen[text, loops][held.kept] = None
                self.read.add((text, loops))
        for name, text in zip(self._trace.codes[step.code].slots, step.slots, strict=False):
            if kept := real.variables.get(name):
                self.seen[text, loops][kept] = None

    def unread(self, number: int) -> list[Held]:
        """Return the values on a step's stack that no node or local stands for yet."""
        if (real := self.frames.get(number)) is None:
            return []
        step = self.outline.steps[number].step
        slots = zip(self._trace.codes[step.code].slots, step.slots, strict=False)
        own = {name for name, text in slots if not text.startswith(("cell ", "<cell"))}
        return [
            held
            for text, held in zip(step.stack, real.stack, strict=True)
            if held and " " not in text and getattr(held.expression, "id", None) not in own
        ]

    def steps_of_visit(self) -> list[int]:
        """Return the steps of the visit's own statement, without those of its inlined calls."""
        time = self.alignment.begun
        return [n for n, each in self.frames.items() if each.begun and each.begun.time == time]

    def trip_numbers(self) -> tuple[int, ...] | None:
        """Return the trip of each rolled loop around the visit, if all are known."""
        earlier = {each.origin: each.unrolled for each in self.outline.loops.values()}
        trips = self.alignment.trips
        known = tuple(earlier[origin] + trip for origin, trip in trips.items() if trip is not None)
        return known if len(known) == len(trips) else None
