"""Where two pipelines first part, and how their graphs differ there."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pijit.trace.events import Line, Stage
from pijit_inspector.queries.model import described, texts
from pijit_inspector.queries.passes.runs import has_changed
from pijit_inspector.queries.store.aligning import aligned
from pijit_inspector.queries.store.pairing import Pairing
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace

CONTEXT = 1
_REPEAT = re.compile(r"\.\d+$")


class Side(NamedTuple):
    """One compile of one trace."""

    trace: Trace
    compile: int

    def stages(self) -> list[Stage]:
        """List the stages that are whole graphs."""
        stored = texts.stored_stages(self.trace, self.compile)
        if self.trace.holds(Part.IR):
            return [each for each in stored if described.is_graph_stage(*self, each.name)]
        return [each for each in stored if not each.is_part]


class Parting(NamedTuple):
    """A stage of each side, at which their graphs differ."""

    old: Stage
    new: Stage
    only_in: int | None = None
    """0 or 1, if only that side has this pass. The other's stage is then its latest."""

    @property
    def name(self) -> str:
        return self.new.name if self.only_in == 1 else self.old.name


def compared_ops(
    first: Side, old: Stage, second: Side, new: Stage
) -> list[tuple[Line | None, Line | None, bool]]:
    """Pair the ops that differ between two stages and those beside them, and say which differ.

    None stands for a side that has no such op.
    """
    if old.listing == new.listing:  # They are stored by their content.
        return []
    before, after = described.unlinked(*first, old.name), described.unlinked(*second, new.name)
    if old.ops is None or old.notation != "text":
        before, after = ([line for line in side if line.op] for side in (before, after))
    pairing = Pairing(before, after, by_source=False)
    rows = list(pairing.in_order())
    differing = {
        number
        for number, (a, b) in enumerate(rows)
        if a is None or b is None or b in pairing.changed or b in pairing.moved
    }
    return [
        (None if a is None else before[a], None if b is None else after[b], number in differing)
        for number, (a, b) in enumerate(rows)
        if not differing.isdisjoint(range(number - CONTEXT, number + CONTEXT + 1))
    ]


def _side_by_side(old: list[Stage], new: list[Stage]) -> Iterator[Parting]:
    """Yield the states of two pipelines along their passes, which need not be the same."""
    names = ([_REPEAT.sub("", each.name) for each in side] for side in (old, new))
    for before, after, is_equal in aligned(*names):
        if is_equal:
            yield Parting(old[before.start], new[after.start])
            continue
        for stage in (old[n] for n in before if has_changed(old[n]) and after.start):
            yield Parting(stage, new[after.start - 1], 0)
        for stage in (new[n] for n in after if has_changed(new[n]) and before.stop):
            yield Parting(old[before.stop - 1], stage, 1)


def partings(first: Side, second: Side) -> Iterator[Parting]:
    """Yield each place along two pipelines at which their graphs differ."""
    verdicts: dict[tuple[str, str], bool] = {}
    for each in _side_by_side(first.stages(), second.stages()):
        if (key := (each.old.listing, each.new.listing)) not in verdicts:
            verdicts[key] = bool(compared_ops(first, each.old, second, each.new))
        if verdicts[key]:
            yield each
