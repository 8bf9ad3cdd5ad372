"""Gives a compile's SSA as the editor's disassembly. An address is a compile and a row of it."""

from collections.abc import Iterator, Sequence

from pijit.trace.events import Line
from pijit_inspector.dap.arguments import Disassemble
from pijit_inspector.dap.sources import Sources
from pijit_inspector.dap.wire import Json
from pijit_inspector.queries.model import stages
from pijit_inspector.queries.model.locations import locations_of
from pijit_inspector.queries.run import scene
from pijit_inspector.queries.run.cursor import Cursor
from pijit_inspector.queries.store.trace import QueryError, Trace

STAGE = "optimized"
_ROOM = 1 << 24
"""Between the first rows of two compiles. An editor also asks for rows before the first."""


def _address(compile: int, row: int) -> str:
    return f"{max((compile + 1) * _ROOM + row, 0):#010x}"


def _lines(trace: Trace, compile: int) -> Sequence[Line]:
    return stages.listing(trace, compile, STAGE) if compile in trace.compiles else ()


def pointer(trace: Trace, cursor: Cursor, depth: int) -> str | None:
    """Return the address of the first op that a frame's line became, if it was compiled."""
    if (link := scene.link_at(trace, cursor, depth)) is None:
        return None
    lit = (row for row, line in enumerate(_lines(trace, link.compile)) if link.lights(line))
    return next((_address(link.compile, row) for row in lit), None)


def instructions(
    trace: Trace, sources: Sources, asked: Disassemble, first_line: int
) -> Iterator[Json]:
    """Yield just as many as were asked for, with fillers outside the listing."""
    try:
        address = int(asked.memory_reference, 0) + asked.offset
    except ValueError:
        raise QueryError(f"{asked.memory_reference!r} is not an address") from None
    compile = (address + _ROOM // 2) // _ROOM - 1
    first, lines = (
        address - (compile + 1) * _ROOM + asked.instruction_offset,
        _lines(trace, compile),
    )
    for row in range(first, first + asked.instruction_count):
        found: Json = {"address": _address(compile, row)}
        if not 0 <= row < len(lines):
            yield found | {"instruction": "", "presentationHint": "invalid"}
            continue
        found |= {"instruction": lines[row].text, "symbol": trace.title(compile)}
        if steps := lines[row].steps:
            span = locations_of(trace, compile).span_of(steps[0])
            found |= {"location": sources.described(span.file), "line": span.line - 1 + first_line}
        yield found
