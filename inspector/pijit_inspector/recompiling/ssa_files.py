"""Reads the graphs in SSA text, as ``dump`` or the inspector wrote it and a user then edited it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pijit.errors import IRError
from pijit.ir import printer
from pijit.ir.graph import Graph
from pijit.ir.parser import ParseError, parse_graph
from pijit.ir.serialize import graph_from_json
from pijit.ir.verifier import verify
from pijit.trace.events import Replay
from pijit_inspector.queries.backend import reloading
from pijit_inspector.queries.store.aligning import aligned

HEADING = re.compile(r"# (?:graph \d+|no graph): .*, stage (\w+)")
_NAMED_NODE = re.compile(r"%(\d+) = .*? : .*?: ")
_Rows = list[tuple[int, str]]
"""Lines of a file, each with its number."""


class TextGraph(NamedTuple):
    graph: Graph
    replay: Replay | None = None


def _parsed(rows: _Rows) -> Graph:
    """Parse and verify a graph. An error names its line and column in the file."""
    try:
        graph = parse_graph("\n".join(text for _, text in rows))
    except ParseError as error:
        line = rows[min(error.line, len(rows)) - 1][0] if rows else 1
        raise ParseError(line, error.column, error.cause) from None
    try:
        verify(graph)
    except IRError as error:
        *_, last = [None, *_NAMED_NODE.finditer(str(error))]  # The innermost is at fault.
        start, cause = (
            (f"%{last[1]} = ", str(error)[last.end() :]) if last else ("return", str(error))
        )
        line, text = next((x for x in reversed(rows) if x[1].lstrip().startswith(start)), rows[0])
        raise ParseError(line, len(text) - len(text.lstrip()) + 1, cause) from None
    return graph


def _edits(rows: _Rows, checksums: list[int], stage: str) -> Iterator[tuple[int, str, str]]:
    """Yield the number, node and text of each line that is not as it was written."""
    for old, new, is_equal in aligned(checksums, [reloading.checksum(text) for _, text in rows]):
        if is_equal:
            continue
        for number, text in rows[new.start : new.stop] or rows[new.start - 1 : new.start] or rows:
            match = reloading.NODE.fullmatch(text)
            if stage != "fused" or match is None or len(new) < len(old):
                what = (
                    "only a node's line may be changed or added"
                    if stage == "fused"
                    else "no line may change"
                )
                raise ParseError(
                    number, 1, f"in {stage} {what}; edit optimized, or the JSON of {stage}"
                )
            yield number, f"%{match[2]}", text[: match.end(1)]


def _of_listing(rows: _Rows, comment: tuple[int, str], stage: str) -> TextGraph:
    """Return the graph that a listing was made from, with any edits to its nodes."""
    try:
        basis = reloading.basis_of(comment[1])
    except ValueError as error:
        raise ParseError(comment[0], 1, str(error)) from None
    code = [each for each in rows if reloading.is_code(each[1])]
    numbers = {match[2]: n for n, text in code if (match := reloading.NODE.fullmatch(text))}
    lines = printer.lines(graph_from_json(basis.graph))
    own = [(numbers.get(str(node and node.id), comment[0]), text) for text, node in lines]
    for number, name, text in reversed(list(_edits(code, basis.checksums, stage))):
        # A new node goes before its first user, which has been put in already.
        named = re.compile(rf"{name}\b").search
        place = next((n for n, (_, each) in enumerate(own) if named(each)), None)
        if place is not None:
            is_old = own[place][1].lstrip().startswith(f"{name} = ")
            own[place : place + is_old] = [(number, text)]
    return TextGraph(_parsed(own), basis.replay)


def _of_part(rows: _Rows, stage: str) -> TextGraph:
    comment = next((each for each in rows if each[1].startswith(reloading.MARK)), None)
    if comment and stage in reloading.DERIVED_STAGES:
        return _of_listing(rows, comment, stage)
    if stage in reloading.DERIVED_STAGES:
        raise IRError(f"this listing of {stage} lacks its last line: write it with dump -o")
    return TextGraph(_parsed(rows))


def read(text: str) -> tuple[str, list[TextGraph]]:
    """Return the stage of a text, and its graphs. Each starts at a heading, if there are any."""
    stage, parts = "captured", [_Rows()]
    for number, row in enumerate(text.split("\n"), 1):
        if heading := HEADING.fullmatch(row.rstrip()):
            stage = heading[1]
            parts.append([])
        parts[-1].append((number, row))
    if stage not in reloading.DERIVED_STAGES and f"\n{reloading.MARK}" in text:
        stage = "tiled" if " = TILE_" in text else "fused"  # Its heading was edited away.
    return stage, [_of_part(rows, stage) for rows in parts[1:] or parts]
