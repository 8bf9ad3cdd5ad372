"""Gives source lines to a stage that was printed without the table for its references.

LLVM prints that table only with a whole module, and numbers it anew in every print. So a reference
takes its meaning from the same instruction in the stage before, or else in the stage after, and so
on as far as a stage that has a table.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from pijit.trace.events import Line
from pijit_inspector.queries.model import texts
from pijit_inspector.queries.model.parsing import parsed
from pijit_inspector.queries.store import progress
from pijit_inspector.queries.store.pairing import Pairing
from pijit_inspector.queries.store.trace import Trace, remembered

_Meaning = tuple[tuple[int, ...], tuple[int, ...]]


def _learned(lines: list[Line], known: Sequence[Line], partners: list[int | None]) -> list[Line]:
    """Resolve each reference as most of the partners of the lines that have it do."""
    votes: dict[str, Counter[_Meaning]] = defaultdict(Counter)
    for line, row in zip(lines, partners, strict=True):
        if line.reference and row is not None and known[row].steps and known[row].op == line.op:
            votes[line.reference][known[row].steps, known[row].callers] += 1
    meanings = {reference: each.most_common(1)[0][0] for reference, each in votes.items()}
    return [
        replace(line, steps=found[0], callers=found[1], reference="", is_inferred=True)
        if (found := meanings.get(line.reference))
        else line
        for line in lines
    ]


def _stretch(trace: Trace, compile: int, place: int) -> tuple[int, ...]:
    """Return the places of the texts around one, as far as the nearest with tables."""
    stages = texts.stored_stages(trace, compile)
    notation = stages[place].notation
    places = [n for (own, _, _), n in texts.versions(trace, compile).items() if own == notation]
    first = max((n for n in places if n < place and stages[n].table), default=places[0])
    last = min((n for n in places if n > place and stages[n].table), default=places[-1])
    return tuple(n for n in places if first <= n <= last)


@remembered
def _inferred(trace: Trace, compile: int, places: tuple[int, ...]) -> dict[int, list[Line]]:
    stages = texts.stored_stages(trace, compile)
    lines = {place: parsed(trace, compile, place) for place in places}
    pairings: list[tuple[int, int, Pairing]] = []
    earlier = places[0]
    for place in progress.one_by_one("Inferring source lines", places[1:]):
        pairing = Pairing(lines[earlier], lines[place], by_source=False)
        lines[place] = _learned(lines[place], lines[earlier], pairing.old_rows)
        pairings.append((earlier, place, pairing))
        earlier = earlier if stages[place].is_part else place
    for earlier, place, pairing in reversed(pairings):
        lines[earlier] = _learned(lines[earlier], lines[place], pairing.new_rows)
    for earlier, place, pairing in pairings:  # What came from later stages reaches the parts.
        lines[place] = _learned(lines[place], lines[earlier], pairing.old_rows)
    return lines


def linked(trace: Trace, compile: int, place: int) -> list[Line]:
    """Return the lines of a stage that is stored as text, with all the source that can be found."""
    stages, lines = texts.stored_stages(trace, compile), parsed(trace, compile, place)
    if stages[place].table or not any(line.reference for line in lines):
        return lines
    places = _stretch(trace, compile, place)
    if not (stages[places[0]].table or stages[places[-1]].table):
        return lines
    return _inferred(trace, compile, places)[place]
