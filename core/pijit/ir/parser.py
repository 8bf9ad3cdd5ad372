"""Reads the text form of a graph. Values are read from syntax trees, never evaluated."""

import ast
import re
from dataclasses import replace
from functools import lru_cache
from typing import Any

from pijit.errors import IRError
from pijit.ir import ops, symbolic
from pijit.ir.graph import NO_ORIGIN, Graph, Node
from pijit.ir.stored import brief, check_layout, check_size, make_node
from pijit.ir.types import DTYPES, NOTHING, PYTHON_DTYPES, UNBOUNDED, TensorType

_HEADER = re.compile(r"graph (?P<name>.+) \{")
_NODE = re.compile(r"%(?P<id>\d{1,10}) = (?P<op>\w+)(?P<operands>(?:,? %\d{1,10})*+)(?P<attrs>.*)")
_OPERAND = re.compile(r"%(\d{1,11})")
_TYPE_AND_ORIGIN = re.compile(r"(?P<type>[^@]+?)(?: @(?P<origin>\d{1,10}))?")
_TYPE = re.compile(r"(?P<dtype>\w+)(?P<shape>\[[^{]*\])?(?:\{(?P<strides>.*)\})?")
MAX_LINE_LENGTH = 1 << 24
"""A constant's values are all on its line."""


def parse_value(text: str) -> Any:
    return _value(_syntax(text))


def _syntax(text: str) -> ast.expr:
    if len(text) > MAX_LINE_LENGTH:
        raise IRError(f"a line may have at most {MAX_LINE_LENGTH:,} characters")
    try:
        return ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise IRError(f"cannot read {brief(text)}") from None


def _value(tree: ast.expr) -> Any:
    match tree:
        case ast.List(elts=items):
            return tuple(map(_value, items))
        case ast.Constant(value=int(value)) if value.bit_length() > 256:
            raise IRError("a number is too large")
        case ast.Constant(value=str() | int() | float() as value):
            return value
        case ast.Name(id="nan" | "inf" as name):
            return float(name)
        case ast.UnaryOp(op=ast.USub(), operand=ast.Name() | ast.Constant(value=float()) as item):
            return -_value(item)
    return symbolic.from_syntax(tree)


_NAMED_TYPES = {str(each): each for each in (NOTHING, *map(TensorType.of_python, PYTHON_DTYPES))}


@lru_cache(1024)
def parse_type(text: str) -> TensorType:
    if text in _NAMED_TYPES:
        return _NAMED_TYPES[text]
    match = _TYPE.fullmatch(text)
    if not match or match["dtype"] not in DTYPES:
        raise IRError(f"not a type: {brief(text)}")
    shape = (UNBOUNDED,) if match["shape"] == "[*]" else parse_value(match["shape"] or "[]")
    check_layout(shape)
    result = TensorType.dense(DTYPES[match["dtype"]], shape)
    strides = parse_value(f"[{match['strides']}]") if match["strides"] else result.strides
    check_layout(shape, strides)
    if len(strides) != len(shape):
        raise IRError(f"{brief(text)} needs one stride for each axis")
    return TensorType(result.dtype, result.shape, strides, match["shape"] is None)


class ParseError(IRError):
    """A fault in a graph's text. Its line and its column count from 1."""

    def __init__(self, line: int, column: int, cause: str) -> None:
        super().__init__(f"line {line}, column {column}: {cause}")
        self.line, self.column, self.cause = line, column, cause


class _GraphParser:
    """Reads a graph line by line. ``pending`` has the lines to come, last first."""

    def __init__(self, text: str) -> None:
        self._rows = text.split("\n")
        numbered = enumerate((line.strip() for line in self._rows), 1)
        self.pending = [(n, line) for n, line in numbered if line and line[0] != "#"][::-1]
        self.line_number = self.place = 0
        """The second is where in the stripped line the part is that is being read."""
        self.values: dict[int, Node] = {}

    def take(self) -> str:
        if not self.pending:
            raise IRError("the text ends inside a graph")
        (self.line_number, line), self.place = self.pending.pop(), 0
        return line

    @property
    def column(self) -> int:
        row = self._rows[self.line_number - 1]
        return len(row) - len(row.lstrip()) + self.place + 1

    def operands(self, line: str, start: int, end: int) -> list[Node]:
        found = []
        for match in _OPERAND.finditer(line, start, end):
            if (number := int(match[1])) not in self.values:
                self.place = match.start()
                raise IRError(f"%{number} is not defined")
            found.append(self.values[number])
        return found

    def graph(self, depth: int = 0) -> Graph:
        check_size(len(self.values), depth)
        header = _HEADER.fullmatch(self.take())
        if not header:
            raise IRError("expected: graph 'name' {")
        nodes = []
        while not (line := self.take()).startswith("return"):
            nodes.append(self.node(line, depth))
        outputs = self.operands(line, 0, len(line))
        if self.take() != "}":
            raise IRError("expected: }")
        inputs = tuple(node for node in nodes if node.op in (ops.INPUT, ops.CARRIED))
        body = tuple(node for node in nodes if node.op not in (ops.INPUT, ops.CARRIED))
        if not isinstance(name := parse_value(header["name"]), str):
            raise IRError("a graph's name must be in quotes")
        return Graph(name, inputs, body, tuple(outputs))

    def node(self, line: str, depth: int) -> Node:
        check_size(len(self.values) + 1, depth)
        head, _, tail = line.rpartition(" : ")
        match, end = _NODE.fullmatch(head), _TYPE_AND_ORIGIN.fullmatch(tail)
        self.place = match.start("attrs") + 1 if match else 0
        call = _syntax(f"attrs({match['attrs']})") if match else None
        if not (match and end) or not isinstance(call, ast.Call) or call.args:
            raise IRError(f"expected: %id = op operands name=value : type, not {brief(line)}")
        attrs = {str(keyword.arg): _value(keyword.value) for keyword in call.keywords}
        operands = self.operands(line, *match.span("operands"))
        self.place = len(line) - len(tail)
        type = parse_type(end["type"])
        self.place = match.start("op")
        origin = int(end["origin"] or NO_ORIGIN)
        node = make_node(int(match["id"]), match["op"], operands, attrs, type, origin)
        while self.pending and self.pending[-1][1].startswith("graph "):
            node = replace(node, regions=(*node.regions, self.graph(depth + 1)))
        self.values[node.id] = node
        return node


def parse_graph(text: str) -> Graph:
    """Read a graph from ``printer``'s text. A ``ParseError`` names the place at fault."""
    parser = _GraphParser(text)
    try:
        graph = parser.graph()
        if parser.pending:
            raise IRError(f"text after the graph: {brief(parser.take())}")
    except IRError as error:
        raise ParseError(parser.line_number, parser.column, str(error)) from None
    return graph
