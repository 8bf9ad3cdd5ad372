"""What a pass changed: as a whole, or one rewrite at a time."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from msgspec.structs import replace as changed

from pijit.trace.events import Line, Stage
from pijit_inspector.queries.model.described import described, is_graph_stage
from pijit_inspector.queries.model.stages import listing, stored_stage
from pijit_inspector.queries.navigation import selection
from pijit_inspector.queries.navigation.selection import Selection
from pijit_inspector.queries.store.aligning import aligned
from pijit_inspector.queries.store.lazy import Lazy
from pijit_inspector.queries.store.pairing import Pairing
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace, remembered
from pijit_inspector.queries.store.words import Columns, changed_words, renames

KEPT, GONE, NEW, REWIRED, MOVED = " ", "-", "+", "*", ">"
_VALUE = re.compile(r"%(\d{1,9})")


class ChangedLine(NamedTuple):
    sign: str
    line: Line
    words: Columns = ()
    """Where it differs from its other version, if it has one."""


class Showing(NamedTuple):
    """What decides the rows that are shown. They are the arguments of ``shown``."""

    compile: int
    stage: str
    rewrite: int | None = None
    against: str = ""
    """The stage that it is compared with, if any."""


class _LinePair(NamedTuple):
    """A line before the pass and after it, and the last rewrite that has a part in the change."""

    before: Line | None
    after: Line | None
    rewrite: int


def passes(trace: Trace, compile: int) -> list[Stage]:
    graph = trace.graph_of(compile)
    return [each for each in graph.stages if each.rewrites is not None] if graph else []


def previous_stage(trace: Trace, compile: int, name: str) -> str | None:
    """Return the name of the stage that a pass started from."""
    if not trace.holds(Part.REWRITES):
        stage = stored_stage(trace, compile, name)
        return stage.previous if stage and stage.previous else None
    names = ["captured", *(each.name for each in passes(trace, compile))]
    return names[names.index(name) - 1] if name in names[1:] else None


def _aligned(old: Sequence[Line], new: Sequence[Line]) -> Iterator[tuple[Line | None, Line | None]]:
    first, second = ([x.text if x.node is None else x.node for x in side] for side in (old, new))
    for before, after, is_equal in aligned(first, second):
        if is_equal:
            yield from ((old[a], new[b]) for a, b in zip(before, after, strict=True))
        else:
            yield from ((old[place], None) for place in before)
            yield from ((None, new[place]) for place in after)


@remembered
def _pairs(trace: Trace, compile: int, name: str) -> list[_LinePair]:
    """Pair the lines before a pass with those after it, and find each change's rewrite."""
    stage, earlier = stored_stage(trace, compile, name), previous_stage(trace, compile, name)
    old, new = (listing(trace, compile, each) for each in (earlier or name, name))
    rewrites = (stage and stage.rewrites) or []
    removing = {node: number for number, (node, _) in enumerate(rewrites)}
    known = {line.node for line in old}
    # A rule numbers its new nodes in order, and makes the replacement last.
    making = sorted((n, i) for i, (_, n) in enumerate(rewrites) if n is not None and n not in known)
    pairs, latest = [], 0
    for before, after in _aligned(old, new):
        if before is not None:
            named = (removing.get(int(node), -1) for node in _VALUE.findall(before.text))
            owner = removing.get(before.node or 0, -1) if before.node is not None else -1
            owner = owner if owner >= 0 else max(named, default=-1)
        elif after and after.node is not None and after.node not in known and making:
            owner = making[min(bisect_left(making, (after.node, 0)), len(making) - 1)][1]
        else:
            owner = -1
        latest = latest if owner < 0 else owner
        pairs.append(_LinePair(before, after, latest))
    return pairs


def _difference(before: Line | None, after: Line | None) -> Iterator[ChangedLine]:
    if before and after and before.node == after.node:
        if before.text == after.text:
            yield ChangedLine(KEPT, after)
        else:
            yield ChangedLine(REWIRED, after, changed_words(before.text, after.text, {})[1])
        return
    yield from (ChangedLine(sign, line) for sign, line in ((GONE, before), (NEW, after)) if line)


@remembered
def paired(trace: Trace, compile: int, old: str, new: str) -> Pairing:
    """Pair the lines of any two stages, where nothing says which node became which."""
    stage = stored_stage(trace, compile, new)
    before, after = described(trace, compile, old), described(trace, compile, new)
    return Pairing(before, after, is_part=bool(stage and stage.is_part))


def _by_text(pairing: Pairing, old: Sequence[Line], new: Sequence[Line]) -> Iterator[ChangedLine]:
    for before, after in pairing.in_order():
        if after is None:
            yield ChangedLine(GONE, old[before or 0])
        elif before is None:
            is_heading = pairing.is_part and new[after].text.startswith(";")  # As in "; Loop:".
            yield ChangedLine(KEPT if is_heading else NEW, new[after])
        elif after in pairing.changed:
            renamed = renames(pairing, pairing.old[before], pairing.new[after])
            words = changed_words(old[before].text, new[after].text, renamed)
            yield ChangedLine(GONE, old[before], words[0])
            yield ChangedLine(NEW, new[after], words[1])
        else:
            yield ChangedLine(MOVED if after in pairing.moved else KEPT, new[after])


@remembered
def between(trace: Trace, compile: int, old: str, new: str) -> list[ChangedLine]:
    """Compare any two stages of a compile. Values that were only renumbered are no change."""
    sides = listing(trace, compile, old), listing(trace, compile, new)
    if is_graph_stage(trace, compile, old) and is_graph_stage(trace, compile, new):
        return [each for pair in _aligned(*sides) for each in _difference(*pair)]
    return list(_by_text(paired(trace, compile, old, new), *sides))


def diff(trace: Trace, compile: int, name: str) -> list[ChangedLine]:
    """Compare a stage with the one that its pass started from."""
    return between(trace, compile, previous_stage(trace, compile, name) or name, name)


def during(trace: Trace, compile: int, name: str, number: int) -> list[ChangedLine]:
    """Return the graph as one rewrite is made: earlier ones are done, and later ones are not."""
    stage = stored_stage(trace, compile, name)
    rewrites = ((stage and stage.rewrites) or [])[: number + 1]
    renamed = {f"%{old}": f"%{new}" for old, new in rewrites if new is not None}
    current = f"%{rewrites[-1][0]}" if rewrites else ""
    changes: list[ChangedLine] = []
    for before, after, owner in _pairs(trace, compile, name):
        if owner < number or (before and after and before.text == after.text):
            if after:
                changes.append(ChangedLine(KEPT, after))
        elif owner == number:
            changes += _difference(before, after)
        elif before:
            text = _VALUE.sub(lambda match: renamed.get(match[0], match[0]), before.text)
            is_rewired = current in renamed and current[1:] in _VALUE.findall(before.text)
            changes.append(ChangedLine(REWIRED if is_rewired else KEPT, changed(before, text=text)))
    return changes


@remembered
def shown(
    trace: Trace, compile: int, name: str, rewrite: int | None, against: str
) -> Sequence[ChangedLine]:
    """Return a stage's lines: during one rewrite, against another stage, or as they are."""
    if rewrite is not None:
        return during(trace, compile, name, rewrite)
    if against:
        return between(trace, compile, against, name)
    lines = listing(trace, compile, name)
    return Lazy(len(lines), lambda row: ChangedLine(KEPT, lines[row]))


def is_rewritten(rows: Sequence[ChangedLine], row: int) -> bool:
    """Tell whether a row is the old version of the next, and not just a line that was removed."""
    if rows[row].sign != GONE or row + 1 == len(rows) or rows[row + 1].sign != NEW:
        return False
    return bool(rows[row].words or rows[row + 1].words)


@remembered
def change_starts(
    trace: Trace, compile: int, name: str, rewrite: int | None, against: str
) -> list[int]:
    """List the rows of ``shown`` at which a run of changes, or a rewritten line, begins."""
    if rewrite is None and not against:
        return []
    rows = shown(trace, compile, name, rewrite, against)
    return [
        row
        for row, (sign, _, words) in enumerate(rows)
        if sign != KEPT
        and (
            not row
            or rows[row - 1].sign == KEPT
            or is_rewritten(rows, row)
            or (sign == REWIRED and words)
        )
    ]


def describe(trace: Trace, compile: int, stage: Stage, number: int) -> str:
    old, new = (stage.rewrites or [])[number]
    before = selection.node_name(trace, compile, old)
    if new is None:
        return f"{before} is removed"
    return f"{before} → {selection.node_name(trace, compile, new)}"


def of_rewrite(trace: Trace, near: Selection, name: str, number: int) -> Selection:
    stage = stored_stage(trace, near.compile, name)
    assert stage is not None and stage.rewrites
    found = selection.of_node(trace, near.at, stage.rewrites[number][0])
    return replace(found or near, stage=name, rewrite=number, task=None, op=None)


def step(
    trace: Trace, near: Selection, name: str, direction: int, whole_pass: bool = False
) -> Selection | None:
    """Select the next rewrite from the stage that is shown, going on into other passes."""
    graph = trace.graph_of(near.compile)
    stages = graph.stages if graph else []
    here = next((n for n, each in enumerate(stages) if each.name == name), -1)
    within = near.rewrite if near.stage == name else None
    count = 0 if whole_pass or here < 0 else len(stages[here].rewrites or ())
    if within is not None and 0 <= within + direction < count:
        return of_rewrite(trace, near, name, within + direction)
    first = here if within is None and count else here + direction
    for place in range(first, len(stages) if direction > 0 else -1, direction):
        if stages[place].changes or (stages[place].changes is None and stages[place].previous):
            return replace(near, stage=stages[place].name, rewrite=None)
        if rewrites := stages[place].rewrites:
            number = 0 if direction > 0 or whole_pass else len(rewrites) - 1
            return of_rewrite(trace, near, stages[place].name, number)
    return None
