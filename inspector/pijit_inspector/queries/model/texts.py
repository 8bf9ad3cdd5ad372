"""The stages that a reader stored as text: their versions, and the lines that they name."""

from collections import defaultdict
from collections.abc import Iterator

from pijit.trace.events import Span, Stage
from pijit_inspector.queries.store import progress
from pijit_inspector.queries.store.notations import Resolver
from pijit_inspector.queries.store.trace import Trace, remembered

NODES_PER_STAGE = 10_000_000
Version = tuple[str, str, str]
"""A stage's notation, and the blobs of its text and of its table. Idle passes share one."""


def version_of(stage: Stage) -> Version:
    return stage.notation, stage.listing, stage.table


def stored_stages(trace: Trace, compile: int) -> list[Stage]:
    graph = trace.graph_of(compile)
    return graph.stages if graph else []


@remembered
def versions(trace: Trace, compile: int) -> dict[Version, int]:
    """Map each different text of a compile to the place of the first stage that has it."""
    found: dict[Version, int] = {}
    for place, stage in enumerate(stored_stages(trace, compile)):
        if stage.notation:
            found.setdefault(version_of(stage), place)
    return found


def place_of(trace: Trace, compile: int, stage: Stage) -> int:
    """Return the place of the stage whose parsed lines this one has. A log's idle passes share."""
    if stage.ops is None:
        return stored_stages(trace, compile).index(stage)
    return versions(trace, compile)[version_of(stage)]


@remembered
def _file_numbers(trace: Trace) -> dict[str, int]:
    return {each.path: each.id for each in trace.files.values()}


@remembered
def resolver(trace: Trace, notation: str, table: str) -> Resolver:
    def source(path: str) -> str:
        file = _file_numbers(trace).get(path, -1)
        return trace.files[file].text if file in trace.found_sources else ""

    return trace.notation(notation).resolver(trace.reader.blob(table, str) if table else "", source)


def _lines_named(trace: Trace, version: Version) -> Iterator[tuple[int, int]]:
    """Yield the file and line of everything that a text refers to, without parsing it."""
    name, listing, table = version
    if not (notation := trace.notation(name)).has_references:
        return
    resolve, files = resolver(trace, name, table), _file_numbers(trace)
    for reference in set(notation.references(trace.reader.blob(listing, str))):
        if located := resolve(reference):
            places = (*located.own, *located.callers)
            yield from ((files[path], line) for path, line in places if path in files)


@remembered
def spans(trace: Trace, compile: int) -> list[Span]:
    """Return a compile's locations: those that its reader listed, then those in its texts."""
    named = {line for each in versions(trace, compile) for line in _lines_named(trace, each)}
    found = (Span(file, line, line) for file, line in sorted(named))
    return [*trace.compiles[compile].locations, *found]


@remembered
def compiles_by_line(trace: Trace) -> dict[tuple[int, int], list[int]]:
    """Map each source line that a dump names to the compiles which name it."""
    found: dict[tuple[int, int], set[int]] = defaultdict(set)
    for each in trace.compiles.values():
        for span in each.locations[1:]:
            found[span.file, span.line].add(each.id)
    texts = [
        (version, compile) for compile in trace.compiles for version in versions(trace, compile)
    ]
    texts.sort(key=lambda each: each[0][2])  # Each table is then read once.
    for version, compile in progress.paced("Finding the source lines", texts, len(texts)):
        for line in _lines_named(trace, version):
            found[line].add(compile)
    return {line: sorted(compiles) for line, compiles in found.items()}
