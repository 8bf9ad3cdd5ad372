"""What a trace could not search, so that having no finding is never taken for an all-clear."""

from collections.abc import Iterator

from pijit.trace.events import NAN, NO_ROOM, Values
from pijit_inspector.queries.model import calls, measured, values
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace, remembered, stops
from pijit_inspector.queries.store.wording import abridged, counted, ranges

TITLE = "Not searched"
MOST_OF_A_KIND = 3
_NOT_MADE = (
    "NaNs that are loaded, written as np.nan, hidden by a library, or made by Python's own floats "
    "or in another thread."
)


def _end_of_search(trace: Trace, record: Values) -> str | None:
    if record.is_clean or record.is_deferred:
        return None
    compile = trace.graphs[record.graph].compile
    what = "Values" if "errors_missed" in trace.reader.meta else "NaNs"
    subject = f"{what} in {trace.title(compile)}{trace.on_worker(trace.compiles[compile].function)}"
    call = f"call {record.call}"
    start = f"{calls.trip_name(record.last_trip)} of {call}" if record.last_trip else call
    if record.why_unfinished == NO_ROOM:
        return f"{subject} in {call}: {NO_ROOM}."
    if record.is_cut:
        why = record.why_unfinished or "its budget ended"
        return f"{subject} from {start} on: the search stopped there, as {why}."
    if record.why_unfinished:
        return f"{subject} in the rest of {start}: {record.why_unfinished}."
    goes_past_infinities = "budget" in trace.reader.meta  # The first release did not.
    finds = [x for x in record.firsts if x.kind == NAN or not goes_past_infinities]
    has_found = any(first.reaches_result for first in finds)
    if has_found and calls.last_through(trace, compile) > record.call:
        return f"{subject} after {call}: the search ends at its first find."
    return None


def _values(trace: Trace) -> Iterator[str]:
    simulations = (graph.simulation for graph in trace.graphs.values())
    lacks_values = trace.graphs and not any(each and each.has_values for each in simulations)
    missed = trace.reader.meta.get("errors_missed")
    if missed is not None:
        yield _NOT_MADE
        places = missed.splitlines()[:MOST_OF_A_KIND]
        yield from (f"NaNs and overflows {where}." for where in places)
    if lacks_values:
        what = "NaNs and infinities" if missed is None else "Operands, and division by zero"
        yield f"{what}: this was recorded without --values."
    ends = [*filter(None, (_end_of_search(trace, each) for each in values.kept_calls(trace)))]
    yield from ends[:MOST_OF_A_KIND]
    if rest := ends[MOST_OF_A_KIND:]:
        yield f"NaNs past {counted(len(rest), 'more place')} where the search stopped."
    if trace.values and missed is None:
        yield "NaNs outside graphs: in code that is not jitted, and in some scalar arithmetic."


def _plain_python(trace: Trace) -> Iterator[str]:
    parts = [
        f"{counted(outcomes['plain'], 'call')} of {trace.functions[function].name}"
        for function, outcomes in calls.outcomes_of(trace).items()
        if outcomes["plain"] and not trace.functions[function].is_explored
    ]
    handed_over = {x.stack[-1][1] for each in trace.compiles.values() for x in stops(each)}
    if places := list(dict.fromkeys(sorted(map(trace.place, handed_over)))):
        parts.append(f"what runs at {abridged(places, MOST_OF_A_KIND)}")
    what = "Values" if trace.intervals else "Values and times"
    if parts:
        yield f"{what} in plain Python: {abridged(parts, MOST_OF_A_KIND + 1)}."
    elif trace.compiles and not trace.graphs:
        yield f"{what}: no array work was compiled, and only graphs are searched."


def _graphs(numbers: list[int]) -> str:
    noun = "graph" if len(numbers) == 1 else "graphs"
    return f"{noun} {abridged(ranges(numbers).split(', '), MOST_OF_A_KIND)}"


def _cuts(trace: Trace) -> Iterator[str]:
    untimed = [graph for graph in trace.graphs if measured.latest(trace, graph) is None]
    if untimed and not trace.intervals:
        yield f"The run time of {_graphs(untimed)}: only runs on the native backend are timed."
    by_reason: dict[str, list[int]] = {}
    for graph in trace.graphs.values():
        if graph.tasks_cut and not graph.is_deferred:
            why = graph.simulation.why_cut if graph.simulation else ""
            by_reason.setdefault(why or "it is too long", []).append(graph.id)
    for why, graphs in list(by_reason.items())[:MOST_OF_A_KIND]:
        yield f"The end of the simulated schedule of {_graphs(graphs)}: {why}."
    if cut := [each.id for each in trace.compiles.values() if each.steps_cut]:
        names = abridged(dict.fromkeys(map(trace.title, cut)), MOST_OF_A_KIND)
        yield f"The last steps of capturing {names}: their work has no source line."


def _ending(trace: Trace) -> Iterator[str]:
    if trace.is_complete:
        return
    if ended_by := trace.reader.meta.get("ended_by"):
        yield f"The rest of the program. Incomplete: it ended with {ended_by}."
    elif why := trace.origin.why_incomplete:
        yield f"What the files lack. Incomplete: {why}."
    else:
        yield "The last calls: the recording has not finished, so they may be missing."


@remembered
def of_trace(trace: Trace) -> list[str]:
    """Return a sentence for each thing that was not searched, with the reason."""
    if not trace.holds(Part.CALLS):
        return list(_ending(trace))
    return [*_ending(trace), *_values(trace), *_plain_python(trace), *_cuts(trace)]


def all_well(trace: Trace) -> str:
    """Return what to say of a trace that has functions and no finding."""
    if not trace.holds(Part.CALLS):
        return "Found no graph breaks, recompiles or failed compiles in these files."
    names = abridged(dict.fromkeys(x.name for x in trace.functions.values()), MOST_OF_A_KIND)
    if trace.call_count:
        names = f"{counted(trace.call_count, 'call')} of {names}"
    return f"Found no breaks, recompiles, fallbacks or loops that failed to roll in {names}."
