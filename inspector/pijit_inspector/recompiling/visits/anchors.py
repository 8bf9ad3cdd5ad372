"""Finds the nodes and the symbols whose values a replay has seen."""

import ast
import re
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from pijit.ir import ops
from pijit.ir.graph import Graph, Node
from pijit.ir.types import PYTHON_DTYPES, Array
from pijit_inspector.queries.run.pairing.frames import Pairing, node_named
from pijit_inspector.recompiling.visits.nodes import Mismatch

_SYMBOL = re.compile(r"int ([a-z]\d+)")
_EITHER = re.compile(r"py\.\w+ or (\w+ %\d+)")
"""A number that is Python's in some trips, and NumPy's and that node's in the others."""


class Anchors(NamedTuple):
    values: dict[int, Array]
    """By node."""
    symbols: dict[str, int]
    guesses: dict[int, Array]
    """Inputs that are known only by their names, as ``self.u`` is."""


def _as_value_of(node: Node, value: Any) -> Array | None:
    """Return a real value as an array, if it is of a node's type."""
    type_ = node.type
    if value is None or type_.is_log:
        return None
    if type(value) in PYTHON_DTYPES:
        if type_.shape or not np.can_cast(PYTHON_DTYPES[type(value)], type_.dtype, "same_kind"):
            return None
        try:
            return np.array(value, type_.dtype)
        except OverflowError:
            return None
    array = np.asarray(value)
    sizes = zip(type_.shape, array.shape, strict=False)
    fits = all(size == real for size, real in sizes if isinstance(size, int))
    return array if fits and (array.dtype, array.ndim) == (type_.dtype, type_.rank) else None


def _checked(node: Node, value: Any) -> Array | None:
    """Do the same, but raise ``Mismatch`` for an array that the compile was not made for."""
    array = _as_value_of(node, value)
    if array is None and isinstance(value, np.ndarray) and not node.type.is_log:
        raise Mismatch(node)
    return array


def _the_one(arrays: list[Array | None]) -> Array | None:
    """Return the value that all of some have, or None if they differ."""
    first = arrays[0] if arrays else None
    if first is None:
        return None
    is_one = all(
        each is first or (each is not None and np.array_equal(each, first, equal_nan=True))
        for each in arrays
    )
    return first if is_one else None


def _ends_like(name: str, expression: ast.AST) -> bool:
    match expression:
        case ast.Name(id=word) | ast.Attribute(attr=word):
            return name == word or name.endswith((f".{word}", f"[{word!r}]"))
        case ast.Subscript(slice=ast.Constant(value=key)):
            return name.endswith(f"[{key!r}]")
    return isinstance(expression, ast.Subscript) and name.endswith("]")


def _guess(pairing: Pairing, node: Node, others: list[Node]) -> Array | None:
    """Find an input among the operands of the step that first read it."""
    for held in pairing.unread(node.origin):
        value = _as_value_of(node, held.kept.value)
        alike = [x for x in others if _ends_like(x.attrs["name"], held.expression)]
        rivals = [
            _as_value_of(node, each.kept.value)
            for each in pairing.unread(node.origin)
            if _ends_like(node.attrs["name"], each.expression)
        ]
        if value is not None and alike == [node]:
            return _the_one([each for each in rivals if each is not None])
    return None


class NodeNames:
    """Finds the node that an abstract value stands for."""

    def __init__(self, graph: Graph) -> None:
        self._nodes = {node.id: node for node in graph.walk()}
        self._inputs = {node.attrs["name"]: node for node in graph.inputs}
        self._storages = graph.storages()
        self._carried: defaultdict[int, dict[Node, Node]] = defaultdict(dict)
        for loop in (node for node in graph.walk() if node.op in ops.LOOPS):
            self._carried[loop.origin].update(zip(loop.inputs, loop.regions[0].inputs, strict=True))

    def find(self, text: str, loops: tuple[int, ...]) -> Node | None:
        """``loops`` are the origins of the rolled loops around the value's step."""
        if (number := node_named(text)) is None:
            return self._inputs.get(text.partition(" ")[2].rpartition(" = ")[0])
        return self.within(self._nodes[number], loops) if number in self._nodes else None

    def may_be_filler(self, text: str) -> bool:
        """Tell whether a region gives the node. On a path that never reads it, it is anything."""
        node = self._nodes.get(number) if (number := node_named(text)) is not None else None
        if node is None or self._storages[node].op is ops.INPUT:
            return False
        return node.op is ops.CARRIED or (node.op is ops.RESULT and bool(node.inputs[0].regions))

    def within(self, node: Node, loops: tuple[int, ...]) -> Node:
        """Return what carries a storage that loops write to. Their steps name its first version."""
        for origin in loops:
            node = self._carried[origin].get(node, node)
        return node


def anchors_of(pairing: Pairing, graph: Graph) -> Anchors:
    """Read off the nodes of a captured graph that the abstract values of its steps name."""
    names = NodeNames(graph)
    seen: defaultdict[int, list[Array | None]] = defaultdict(list)
    symbols: dict[str, int] = {}
    for (text, loops), kept in pairing.seen.items():
        either = _EITHER.fullmatch(text)
        name = either[1] if either else text
        if (text, loops) not in pairing.read and names.may_be_filler(name):
            continue
        if node := names.find(name, loops):
            real = (x.value for x in kept if not either or isinstance(x.value, np.generic))
            seen[node.id] += [_checked(node, each) for each in real]
        elif match := _SYMBOL.fullmatch(text):
            numbers = {each.value for each in kept if type(each.value) is int}
            symbols |= {match[1]: numbers.pop()} if len(numbers) == 1 else {}
    values = {id: value for id, each in seen.items() if (value := _the_one(each)) is not None}
    guesses: dict[int, Array] = {}
    for node in graph.inputs:
        others = [each for each in graph.inputs if each.origin == node.origin]
        if (value := _guess(pairing, node, others)) is not None:
            loops = pairing.outline.rolled_around(pairing.outline.steps[node.origin].path)
            own = names.within(node, loops)
            guesses |= {} if own.id in seen else {own.id: value}
    return Anchors(values, symbols, guesses)
