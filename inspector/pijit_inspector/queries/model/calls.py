"""A trace's calls, counted so that few have to be read however many there are.

A *way* is a group of calls of one function that had the same outcome and ran the same compiles.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from pijit.trace.events import Call, Compile
from pijit.trace.format import MAX_LENGTH, NO_OWNER
from pijit.trace.indexing import TALLY
from pijit.trace.tally import Tally, Way
from pijit_inspector.queries.store import progress
from pijit_inspector.queries.store.lazy import Lazy
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace, remembered


def _stored_tally(trace: Trace) -> Tally:
    """Return the stored tally, or an empty one if it is ahead of the calls known here."""
    reader = trace.reader
    _, count, body = reader.row(TALLY, NO_OWNER, 0) or (0, 0, None)
    if not 0 < count <= trace.call_count:
        return Tally()
    tally = Tally(reader.decoded(reader.expanded(body), list[Way]))
    trace.check_calls(tally.ways)
    is_sound = (x.runs and 0 <= x.place < count and 0 < x.count < MAX_LENGTH for x in tally.ways)
    if tally.count != count or not all(is_sound):
        raise reader.damaged("the tally of its calls does not add up")
    return tally


def tally_of(trace: Trace) -> Tally:
    """Return the tally as far as it has got. ``ways`` brings it up to date."""
    if trace.tally is None:
        trace.tally = _stored_tally(trace)
    return trace.tally


@remembered
def made_by(trace: Trace) -> dict[tuple[int, int], list[Compile]]:
    """Map a function and the number of a call to the compiles that the call made."""
    made: dict[tuple[int, int], list[Compile]] = {}
    for compile in trace.compiles.values():
        made.setdefault((compile.function, compile.call), []).append(compile)
    return made


@remembered
def compiles_by_function(trace: Trace) -> dict[int, list[Compile]]:
    made: dict[int, list[Compile]] = {number: [] for number in trace.functions}
    for compile in trace.compiles.values():
        made[compile.function].append(compile)
    return made


@remembered
def ways(trace: Trace) -> list[Way]:
    """Return the ways of the calls that have ended, in the order of their first calls."""
    tally = tally_of(trace)
    while tally.count < trace.call_count:
        tally.add(next(trace.calls.batches(tally.count)), made_by(trace).keys())
        progress.report(f"Counting {trace.call_count:,} calls", tally.count, trace.call_count)
    return tally.ways


@remembered
def unfinished(trace: Trace) -> list[Call]:
    """Return the calls that have made a compile and are still going."""
    if trace.is_complete or not trace.holds(Part.CALLS):
        return []
    ended = {(way.function, way.number) for way in ways(trace) if way.is_alone}
    going = (each for each in made_by(trace).items() if each[0] not in ended)
    return [Call(*key, "unfinished", tuple(each.id for each in made)) for key, made in going]


@remembered
def all_calls(trace: Trace) -> Sequence[Call]:
    """Return the calls that have ended, and then the unfinished ones."""
    ended, going = trace.calls, unfinished(trace)
    count = len(ended)
    return Lazy(count + len(going), lambda n: ended[n] if n < count else going[n - count])


@remembered
def all_ways(trace: Trace) -> list[Way]:
    going = enumerate(unfinished(trace), trace.call_count)
    return ways(trace) + [
        Way(x.function, x.outcome, x.compiles, x.raised, True, place, 1, [(x.number, x.number)])
        for place, x in going
    ]


@remembered
def _by_compile(trace: Trace) -> dict[int, list[Way]]:
    found = defaultdict(list)
    for way in all_ways(trace):
        for compile in set(way.compiles):
            found[compile].append(way)
    return found


def ways_through(trace: Trace, compile: int) -> list[Way]:
    return _by_compile(trace).get(compile, [])


def count_through(trace: Trace, compiles: Iterable[int]) -> int:
    """Count the calls that have ended and ran any of these compiles."""
    counts = {x.place: x.count for each in compiles for x in ways_through(trace, each)}
    return sum(count for place, count in counts.items() if place < trace.call_count)


def last_through(trace: Trace, compile: int) -> int:
    """Return a lower bound on the number of the last call that ran a compile."""
    ways = ways_through(trace, compile)
    return max((max(way.runs[-1][1], way.number + way.count - 1) for way in ways), default=0)


def trip_name(trip: Iterable[int]) -> str:
    """Name a trip: ``trip 3.0`` is a loop's first, in the fourth of the loop around it."""
    return f"trip {'.'.join(map(str, trip))}"


def run_name(trace: Trace, compile: int, call: int) -> str:
    """Name a run, as in ``call 3``. A resumed part or a callee may run often in one call."""
    record = trace.compiles[compile]
    own, root = trace.codes[record.code], trace.codes[trace.functions[record.function].code]
    is_whole = record.resume_offset is None and (own.name, own.span) == (root.name, root.span)
    return f"call {call}" if is_whole else f"one run in call {call}"


@remembered
def outcomes_of(trace: Trace) -> dict[int, Counter[str]]:
    """Count, for each function, how many calls had each outcome."""
    counts: dict[int, Counter[str]] = {number: Counter() for number in trace.functions}
    for way in ways(trace):
        counts[way.function][way.outcome] += way.count
    return counts
