"""An op's history: which pass made it, changed it, fused it or removed it."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from pijit.trace.events import FUNCTION, Line, Stage
from pijit_inspector.queries.model import stages, texts
from pijit_inspector.queries.model.described import is_graph_stage
from pijit_inspector.queries.navigation import rewrites
from pijit_inspector.queries.store import progress
from pijit_inspector.queries.store.pairing import Pairing
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace, remembered

FIRST, MADE, CHANGED, MOVED, FUSED = "first seen", "made", "changed", "moved", "fused"
REPLACED, REMOVED, LOWERED = "replaced", "removed", "lowered"
INFERRED = "The dump does not link its stages, so ops are matched by their text and operands."
_REPEATS = ("tiled", "memory")
"""Stages of another compiler that only repeat parts of an earlier one."""


class Event(NamedTuple):
    """One thing that happened to an op."""

    stage: str
    verb: str
    line: Line
    """The op as that stage has it, or as it last was if it is removed."""
    note: str = ""
    is_inferred: bool = False

    def __str__(self) -> str:
        return f"{self.stage}: {self.verb}" + (f", {self.note}" if self.note else "")


@remembered
def whole_stages(trace: Trace, compile: int) -> list[Stage]:
    """List a dump's stages that show all of the program, without those that repeat the last."""
    stored = texts.stored_stages(trace, compile)
    has_own_notation = any(each.notation != "text" for each in stored)
    found: list[Stage] = []
    for stage in stored:
        is_report = stage.notation == "text" and has_own_notation and not stage.changes
        is_same = bool(found) and texts.version_of(stage) == texts.version_of(found[-1])
        is_new = stage.ops is None or not is_same
        if is_new and not (stage.is_part or is_report or stage.name in _REPEATS):
            found.append(stage)
    return found


def follows(old: Stage, new: Stage) -> bool:
    """Tell whether a pass made one stage from another, so that their lines can be paired."""
    return bool(new.previous) and old.notation == new.notation


def fusion_around(lines: Sequence[Line], line: Line) -> str:
    """Name the fusion op that calls the computation in which a line is, if there is one."""
    head = None
    for each in lines:
        head = each if each.kind == FUNCTION else head
        if each.node == line.node:
            break
    callers = (x for x in lines if head and x.op == "fusion" and head.node in x.inputs)
    return next((each.name for each in callers), "")


def is_fusion(line: Line) -> bool:
    """Tell by its name whether an op stands for several, as ``fusion`` and ``FusedConv`` do."""
    return "fus" in line.op.lower()


def is_emptied(pairing: Pairing) -> bool:
    """Tell whether a pass took a function away, or left it only an ``unreachable``."""
    return all(line.op in ("", "unreachable") or line.kind for line in pairing.new)


def replacement(pairing: Pairing, gone: Line) -> Line | None:
    """Find the value that a removed op's users take in its place."""
    for user in (
        each for each in pairing.old if gone.node in each.inputs and each.node is not None
    ):
        after = pairing.successor(user.node or 0)
        if after and len(after.inputs) == len(user.inputs):
            return pairing.new_line(after.inputs[user.inputs.index(gone.node)])
    return None


def _replaced_by(pairing: Pairing, made: Line) -> Line | None:
    """Find the removed op whose users take a new one in its place."""
    for user in (each for each in pairing.new if made.node in each.inputs):
        before = None if user.node is None else pairing.predecessor(user.node)
        if before and len(before.inputs) == len(user.inputs):
            node = before.inputs[user.inputs.index(made.node)]
            return None if pairing.successor(node) else pairing.old_line(node)
    return None


def _blamed(
    trace: Trace, compile: int, old: Stage, new: Stage, shows_it: Callable[[Stage], bool]
) -> tuple[str, str]:
    """Name the pass that made a change between two stages, and say if it may be another."""
    if not new.is_uncertain:
        return new.name, ""
    stored = texts.stored_stages(trace, compile)
    between = stored[stored.index(old) : stored.index(new)]
    parts = [each for each in between if each.is_part and each.changes]
    if part := next(filter(shows_it, parts), None):
        return part.name, ""
    return new.name, "or by an earlier pass that the log does not show whole"


def remover(trace: Trace, compile: int, old: Stage, new: Stage, gone: Line) -> tuple[str, str]:
    """Name the pass that removed an op between two stages, with any doubt about it."""

    def lacks_it(part: Stage) -> bool:
        pairing = rewrites.paired(trace, compile, old.name, part.name)
        row = pairing.old.index(gone)
        return pairing.new_rows[row] is None and row not in pairing.unseen

    return _blamed(trace, compile, old, new, lacks_it)


def _maker(trace: Trace, compile: int, old: Stage, new: Stage, line: Line) -> tuple[str, str]:
    def has_it(part: Stage) -> bool:
        pairing = rewrites.paired(trace, compile, new.name, part.name)
        row = pairing.new_rows[pairing.old.index(line)]
        return row is not None and row not in pairing.changed

    return _blamed(trace, compile, old, new, has_it)


def _change(trace: Trace, compile: int, old: Stage, new: Stage, line: Line) -> Iterator[Event]:
    """Yield what a pass did to an op that it kept, given as the op's new line."""
    pairing = rewrites.paired(trace, compile, old.name, new.name)
    row, before = pairing.new.index(line), pairing.predecessor(line.node or 0)
    if before is None or (row not in pairing.changed and row not in pairing.moved):
        return
    fusion = fusion_around(pairing.new, line)
    if fusion and not fusion_around(pairing.old, before):
        yield Event(new.name, FUSED, line, f"into {fusion}", True)
        return
    stage, doubt = _maker(trace, compile, old, new, line)
    verb = CHANGED if row in pairing.changed else MOVED
    if before.op != line.op:
        verb = FUSED if is_fusion(line) else REPLACED
    yield Event(stage, verb, line, doubt, True)


def _removal(
    trace: Trace, compile: int, old: Stage, new: Stage, line: Line
) -> tuple[Event, Line | None]:
    """Say how an op went, and return the op that its work lives on in, if that is a new one."""
    pairing = rewrites.paired(trace, compile, old.name, new.name)
    stage, doubt = remover(trace, compile, old, new, line)
    if is_emptied(pairing):
        return Event(
            stage, REMOVED, line, " ".join(["with its function", doubt]).strip(), True
        ), None
    other = replacement(pairing, line)
    if other is None or other.node is None:
        return Event(stage, REMOVED, line, doubt, True), None
    if pairing.predecessor(other.node) and not is_fusion(other):
        taken = "an argument" if other.kind else f"{other.name} {other.op}"
        return Event(
            stage, REMOVED, line, f"and its users take {taken} {doubt}".strip(), True
        ), None
    verb = FUSED if is_fusion(other) else REPLACED
    return Event(stage, verb, other, doubt, True), other


def _same_line(lines: Sequence[Line], line: Line) -> Line | None:
    """Find an op with the same source in another form of the program. A like name is best."""
    alike = [x for x in lines if x.op and not x.kind and line.steps and x.steps == line.steps]
    own = line.op.rpartition(".")[2].lower()
    return max(alike, key=lambda each: own.removeprefix("s") in each.op.lower(), default=None)


def _backwards(trace: Trace, compile: int, chain: list[Stage], line: Line) -> Iterator[Event]:
    for new, old in progress.one_by_one("Going back", list(pairwise(reversed(chain)))):
        if not follows(old, new):
            if (before := _same_line(stages.listing(trace, compile, old.name), line)) is None:
                yield Event(new.name, FIRST, line)
                return
            yield Event(new.name, LOWERED, line, "to judge by its source line", True)
        elif before := rewrites.paired(trace, compile, old.name, new.name).predecessor(
            line.node or 0
        ):
            yield from _change(trace, compile, old, new, line)
        else:
            stage, doubt = _maker(trace, compile, old, new, line)
            before = _replaced_by(rewrites.paired(trace, compile, old.name, new.name), line)
            verb = MADE if before is None else FUSED if is_fusion(line) else REPLACED
            yield Event(stage, verb, line, doubt, True)
            if before is None:
                return
        line = before
    yield Event(chain[0].name, FIRST, line)


def _forwards(trace: Trace, compile: int, chain: list[Stage], line: Line) -> Iterator[Event]:
    for old, new in progress.one_by_one("Going on", list(pairwise(chain))):
        if not follows(old, new):
            if after := _same_line(stages.listing(trace, compile, new.name), line):
                yield Event(new.name, LOWERED, after, "to judge by its source line", True)
        elif after := rewrites.paired(trace, compile, old.name, new.name).successor(line.node or 0):
            yield from _change(trace, compile, old, new, after)
        else:
            event, after = _removal(trace, compile, old, new, line)
            yield event
        if after is None:
            return
        line = after


def _in_dump(trace: Trace, compile: int, name: str, line: Line) -> list[Event]:
    stored, chain = texts.stored_stages(trace, compile), whole_stages(trace, compile)
    stage = stages.stored_stage(trace, compile, name)
    if stage is None:
        return []
    earlier = {each.name for each in stored[: stored.index(stage) + 1]}
    place = sum(each.name in earlier for each in chain) - 1
    if stage.is_part:  # Follow the same op in the whole function, before or after.
        for whole in (each for each in (place, place + 1) if 0 <= each < len(chain)):
            pairing = rewrites.paired(trace, compile, chain[whole].name, name)
            if found := pairing.predecessor(line.node or 0):
                return _in_dump(trace, compile, chain[whole].name, found)
    if place < 0 or texts.version_of(chain[place]) != texts.version_of(stage):
        return [Event(name, FIRST, line)]
    before = list(_backwards(trace, compile, chain[: place + 1], line))
    return [*reversed(before), *_forwards(trace, compile, chain[place:], line)]


def _in_own_trace(trace: Trace, compile: int, node: int) -> Iterator[Event]:
    """Follow a node through pijit's passes, which keep its number and record each rewrite."""

    def line_in(stage: str, node: int) -> Line | None:
        lines = stages.listing(trace, compile, stage)
        return next((each for each in lines if each.node == node and " = " in each.text), None)

    for stage in reversed(rewrites.passes(trace, compile)):  # Start from what it replaced.
        old = next((old for old, new in stage.rewrites or () if new == node), None)
        earlier = rewrites.previous_stage(trace, compile, stage.name)
        if old is not None and earlier and line_in(earlier, node) is None:
            node = old
    if line := line_in("captured", node):
        yield Event("captured", MADE, line)
    for stage in (each for each in rewrites.passes(trace, compile) if each.rewrites):
        replaced, now = dict(stage.rewrites or ()), line_in(stage.name, node)
        if line and now is None:
            other = replaced.get(node)
            if other is None or (now := line_in(stage.name, other)) is None:
                yield Event(stage.name, REMOVED, line)
                return
            node = other
            yield Event(stage.name, REPLACED, now)
        elif now and (line is None or now.text != line.text):
            yield Event(stage.name, CHANGED if line else MADE, now)
        line = now
    for name in ("fused", "cpu_fused"):
        if (now := line_in(name, node)) and now.kernel is not None:
            yield Event(name, FUSED, now, f"into kernel {now.kernel}")


def of_line(trace: Trace, compile: int, stage: str, line: Line) -> list[Event]:
    """Return the history of a line of ``stages.listing``, oldest first. It is empty for no op."""
    if line.node is None:
        return []
    if not trace.holds(Part.IR):
        return _in_dump(trace, compile, stage, line) if line.op else []
    is_node = is_graph_stage(trace, compile, stage) or stage.endswith(("fused", "tiled"))
    return list(_in_own_trace(trace, compile, line.node)) if is_node else []
