"""Makes linked lines of SSA text in any ``Syntax``. Regions are found from indentation alone.

A row that is no statement belongs to the last statement that is indented no further. So an op gets
the operands and the source that are on its later rows, or after its closing bracket.
"""

import re
import zlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from pijit.trace.events import BLOCK, Line
from pijit_inspector.queries.store import progress
from pijit_inspector.queries.store.notations import (
    Notation,
    Place,
    Resolver,
    SourceTexts,
    TextListing,
)
from pijit_inspector.readers.ssa.syntax import Statement, Syntax

MAX_COLUMNS = 4_000
"""Of a longer row, which is mostly a constant, only the two ends are parsed."""
_TOP = -1


@dataclass
class _Node:
    row: int
    indent: int
    statement: Statement
    scopes: tuple[int, ...]
    """The rows of the statements that enclose it, innermost first. Blocks are no scopes."""
    reference: str = ""
    parameters: list[str] = field(default_factory=list)
    inputs: dict[int, None] = field(default_factory=dict)


@dataclass
class _Row:
    text: str
    parsed: str
    depth: int | None = None
    owner: _Node | None = None


class _Parser:
    def __init__(self, syntax: Syntax, listing: TextListing) -> None:
        self._syntax, self._listing = syntax, listing
        self._rows: list[_Row] = []
        self._open: list[_Node] = []
        self._nodes: dict[int, _Node] = {}
        self._defined: dict[tuple[int, str], list[tuple[int, int]]] = defaultdict(list)
        """By scope and name: the row of each definition, and its place among the row's names."""

    def _define(self, scope: int, node: _Node, names: Iterable[str], first: int) -> None:
        for place, name in enumerate(names, first):
            self._defined[scope, name].append((node.row, place))

    def _begin(self, statement: Statement, indent: int) -> _Node:
        # A label is indented like the op that it is in.
        indent += statement.kind == BLOCK
        while self._open and self._open[-1].indent >= indent:
            self._open.pop()
        scopes: tuple[int, ...] = (_TOP,)
        if self._open:
            around = self._open[-1]
            is_block = around.statement.kind == BLOCK
            scopes = around.scopes if is_block else (around.row, *around.scopes)
        node = self._nodes[len(self._rows)] = _Node(len(self._rows), indent, statement, scopes)
        self._define(scopes[0], node, statement.defined, 0)
        self._open.append(node)
        return node

    def _read(self, text: str) -> None:
        half = MAX_COLUMNS // 2
        row = _Row(text, text if len(text) <= MAX_COLUMNS else f"{text[:half]} {text[-half:]}")
        if (indent := self._syntax.indent(row.parsed)) is not None:
            if statement := self._syntax.statement(row.parsed):
                row.owner, row.depth = self._begin(statement, indent), len(self._open) - 1
            else:
                while self._open and self._open[-1].indent > indent:
                    self._open.pop()
                row.owner, row.depth = self._open[-1] if self._open else None, len(self._open)
        if node := row.owner:
            names = self._syntax.parameters(row.parsed)
            first = len(node.statement.defined) + len(node.parameters)
            self._define(node.row, node, names, first)
            node.parameters += names
            node.reference = node.reference or self._syntax.reference(row.parsed)
        self._rows.append(row)

    def _definition(self, name: str, node: _Node, row: int) -> tuple[int, int] | None:
        """Find the last definition before a row in the nearest scope, or else the first after."""
        later = None
        for scope in (node.row, *node.scopes) if row != node.row else node.scopes:
            if found := self._defined.get((scope, name)):
                if place := bisect_left(found, (row if scope == node.row else node.row, 0)):
                    return found[place - 1]
                later = later or found[0]
        return later

    def _link(self, number: int, row: _Row, node: _Node) -> tuple[str, dict[int, None]]:
        """Add a row's operands to its node. Return its key, and the blocks that it names."""
        syntax, order, targets = self._syntax, dict[str, int](), dict[int, None]()
        statement, is_head = node.statement, number == node.row

        def blanked(match: re.Match[str]) -> str:
            if not (name := match[1]):
                return match[0]
            found = None if name in node.parameters else self._definition(name, node, number)
            if found and self._nodes[found[0]].statement.kind == BLOCK and not found[1]:
                targets[found[0]] = None
            elif found:
                node.inputs[found[0]] = None
            is_known = found or name in node.parameters or syntax.has_only_local_names
            if not (is_known and syntax.INCIDENTAL.search(name)):
                return match[0]
            place = order.setdefault(name, len(order))
            return f"%'{place}'{found[1]}" if found and found[1] else f"%'{place}"

        body = syntax.essence(statement.body if is_head else row.parsed, self._listing.resolve)
        key = syntax.VALUE.sub(blanked, body).strip()
        if is_head:
            names = ("%" if syntax.INCIDENTAL.search(x) else x for x in statement.defined)
            key = f"{' '.join(names)} = {key}"
        if row.parsed != row.text:
            middle = row.text[MAX_COLUMNS // 4 : -MAX_COLUMNS // 4].partition('"')[2] or row.text
            key += f" {zlib.crc32(middle.partition('>')[0].encode(errors='replace'))}"
        return key or " ", targets if syntax.jumps(statement.op) else {}

    def _numbers(self, places: Iterable[Place]) -> tuple[int, ...]:
        return tuple(filter(None, map(self._listing.locations.get, places)))

    def _line(self, number: int, depth: int, key: str, targets: Iterable[int]) -> Line:
        row, first = self._rows[number], self._listing.first_node
        blocks = tuple(first + each for each in targets)
        if (node := self._nodes.get(number)) is None:
            return Line(row.text, key=key, depth=depth, targets=blocks)
        located = self._listing.resolve(node.reference) if node.reference else None
        statement = node.statement
        return Line(
            row.text,
            self._numbers(located.own) if located else (),
            first + number,
            op=statement.op,
            name=next(iter(statement.defined), ""),
            type=statement.type,
            inputs=tuple(first + each for each in node.inputs if each != number),
            key=key,
            depth=depth,
            kind=statement.kind,
            targets=blocks,
            callers=self._numbers(located.callers) if located else (),
            reference="" if located else node.reference,
            is_inferred=bool(located and located.own and located.is_inferred),
        )

    def _key(self, row: _Row) -> str:
        """Return the key of a row that belongs to no statement, such as a comment."""
        text = self._syntax.essence(row.parsed, self._listing.resolve)
        if self._syntax.has_only_local_names:
            text = self._syntax.VALUE.sub(lambda match: "%" if match[1] else match[0], text)
        return (text.strip() or " ") if row.parsed == row.text else row.text

    def lines(self) -> list[Line]:
        texts = self._listing.text.split("\n") if self._listing.text else []
        for text in progress.paced("Parsing", texts, len(texts)):
            self._read(text)
        linked = [
            self._link(number, row, row.owner) if row.owner else (self._key(row), {})
            for number, row in progress.paced("Linking", enumerate(self._rows), len(texts))
        ]
        lines, depth = [], 0
        for number in reversed(range(len(texts))):  # A comment is as deep as the row after it.
            own = self._rows[number].depth
            depth = depth if own is None else own
            lines.append(self._line(number, depth, *linked[number]))
        return lines[::-1]


class SsaNotation(Notation):
    """The notation of the stages that are written in one syntax."""

    has_references = True

    def __init__(self, syntax: Syntax) -> None:
        self.syntax = syntax

    def lines(self, listing: TextListing) -> list[Line]:
        return _Parser(self.syntax, listing).lines()

    def references(self, text: str) -> Iterable[str]:
        return self.syntax.references(text)

    def resolver(self, table: str, sources: SourceTexts) -> Resolver:
        return self.syntax.resolver(table, sources)
