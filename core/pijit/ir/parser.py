"""Reads the text form of a graph. Values are read from syntax trees, never evaluated."""

import ast
import re
from dataclasses import replace
from typing import Any

from pijit.errors import IRError
from pijit.ir import ops, symbolic
from pijit.ir.graph import NO_ORIGIN, Graph, Node
from pijit.ir.printer import IMPLIED_BY_TYPE
from pijit.ir.types import DTYPES, NOTHING, PYTHON_DTYPES, TensorType

_HEADER = re.compile(r"graph (?P<name>.+) \{")
_NODE = re.compile(
    r"%(?P<id>\d+) = (?P<op>\w+)(?P<operands>(?:,? %\d+)*)(?P<attrs>.*)"
    r" : (?P<type>[^@]+?)(?: @(?P<origin>\d+))?"
)
_TYPE = re.compile(r"(?P<dtype>\w+)(?P<shape>\[.*\])?(?:\{(?P<strides>.*)\})?")


def parse_value(text: str) -> Any:
    return _value(_syntax(text))


def _syntax(text: str) -> ast.expr:
    try:
        return ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise IRError(f"cannot read {text!r}") from None


def _value(tree: ast.expr) -> Any:
    match tree:
        case ast.List(elts=items):
            return tuple(map(_value, items))
        case ast.Constant(value=str() | int() | float() as value):
            return value
        case ast.Name(id="nan" | "inf" as name):
            return float(name)
        case ast.UnaryOp(op=ast.USub(), operand=ast.Name() | ast.Constant(value=float()) as item):
            return -_value(item)
    return symbolic.from_syntax(tree)


_NAMED_TYPES = {str(each): each for each in (NOTHING, *map(TensorType.of_python, PYTHON_DTYPES))}


def parse_type(text: str) -> TensorType:
    if text in _NAMED_TYPES:
        return _NAMED_TYPES[text]
    match = _TYPE.fullmatch(text)
    if not match or match["dtype"] not in DTYPES:
        raise IRError(f"not a type: {text!r}")
    shape = parse_value(match["shape"] or "[]")
    if not all(isinstance(size, int | symbolic.Sym) for size in shape):
        raise IRError(f"not a shape: {match['shape']}")
    result = TensorType.dense(DTYPES[match["dtype"]], shape)
    strides = parse_value(f"[{match['strides']}]") if match["strides"] else result.strides
    if len(strides) != len(shape):
        raise IRError(f"{text} needs one stride for each axis")
    return replace(result, strides=strides, scalar=match["shape"] is None)


def make_node(
    id: int, name: str, inputs: list[Node], attrs: dict[str, Any], type: TensorType, origin: int
) -> Node:
    """A node from its stored form, which leaves out the attributes that the type implies."""
    if name not in ops.OPS:
        raise IRError(f"unknown op {name!r}")
    op = ops.OPS[name]
    implied = {key: getattr(type, key) for key in IMPLIED_BY_TYPE if key in op.attrs}
    return Node(id, op, tuple(inputs), attrs | implied, type, origin)


class _Parser:
    def __init__(self, text: str) -> None:
        numbered = enumerate((line.strip() for line in text.split("\n")), 1)
        self.pending = [(n, line) for n, line in numbered if line and line[0] != "#"][::-1]
        self.line_number = 0
        self.values: dict[int, Node] = {}

    def take(self) -> str:
        if not self.pending:
            raise IRError("the text ends inside a graph")
        self.line_number, line = self.pending.pop()
        return line

    def operands(self, text: str) -> list[Node]:
        try:
            return [self.values[int(number)] for number in re.findall(r"%(\d+)", text)]
        except KeyError as missing:
            raise IRError(f"%{missing} is not defined") from None

    def graph(self) -> Graph:
        header = _HEADER.fullmatch(self.take())
        if not header:
            raise IRError("expected: graph 'name' {")
        nodes = []
        while not (line := self.take()).startswith("return"):
            nodes.append(self.node(line))
        outputs = self.operands(line)
        if self.take() != "}":
            raise IRError("expected: }")
        inputs = tuple(node for node in nodes if node.op in (ops.INPUT, ops.CARRIED))
        body = tuple(node for node in nodes if node.op not in (ops.INPUT, ops.CARRIED))
        return Graph(parse_value(header["name"]), inputs, body, tuple(outputs))

    def node(self, line: str) -> Node:
        match = _NODE.fullmatch(line)
        call = _syntax(f"attrs({match['attrs']})") if match else None
        if not match or not isinstance(call, ast.Call) or call.args:
            raise IRError(f"expected: %id = op operands name=value : type, not {line!r}")
        node = make_node(
            int(match["id"]),
            match["op"],
            self.operands(match["operands"]),
            {str(keyword.arg): _value(keyword.value) for keyword in call.keywords},
            parse_type(match["type"]),
            int(match["origin"] or NO_ORIGIN),
        )
        while self.pending and self.pending[-1][1].startswith("graph "):
            node = replace(node, regions=(*node.regions, self.graph()))
        self.values[node.id] = node
        return node


def parse_graph(text: str) -> Graph:
    parser = _Parser(text)
    try:
        graph = parser.graph()
        if parser.pending:
            raise IRError(f"text after the graph: {parser.take()!r}")
    except IRError as error:
        raise IRError(f"line {parser.line_number}: {error}") from None
    return graph
