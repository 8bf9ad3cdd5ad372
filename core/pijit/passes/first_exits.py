"""Turns a graph's value tests into exits, so that a run stops where it first has an error."""

from typing import NamedTuple

import numpy as np

from pijit.ir import ops
from pijit.ir.graph import Graph, Node
from pijit.ir.types import INT64, NOTHING
from pijit.passes.driver import REMOVE, Rewriter, Verdict
from pijit.passes.float_tests import NO_ERROR


class FirstExits(NamedTuple):
    """A graph that exits at a failed test. The exit's first operand is that test's number."""

    graph: Graph
    number: int
    """That of all the new exits."""
    tests: list[tuple[int, int]]
    """For each test, the step that it is of, and the id of the ``if`` that holds its exit."""


def _is_test(node: Node) -> bool:
    return node.op is ops.CHECK and node.attrs["that"] == NO_ERROR


class _Converter:
    """The rewrite rule. Tests share an exit until another region or Python comes next."""

    def __init__(self, graph: Graph) -> None:
        numbers = (node.attrs["number"] for node in graph.walk() if node.op in ops.EXITS)
        self.number, self.tests = max(numbers, default=-1) + 1, list[tuple[int, int]]()
        self._waiting: list[Node] = []
        self._lasts: set[int | None] = set()
        for region in graph.with_regions():
            last = None
            for node in region.nodes:
                if node.regions or node.op in ops.EXITS or node.op in (ops.HOST, ops.DRAW):
                    self._lasts.add(last)
                last = node.id if _is_test(node) else last
            self._lasts.add(last)

    def __call__(self, node: Node, rewriter: Rewriter) -> Verdict | None:
        if not _is_test(node):
            return None
        self._waiting.append(node)
        if node.id in self._lasts:
            self._add_exit(rewriter)
        return REMOVE

    def _add_exit(self, rewriter: Rewriter) -> None:
        def number(value: int) -> Node:
            return rewriter.emit(ops.CONST, **ops.const_attrs(np.array(value, INT64)))

        first = none = number(-1)
        for place, test in reversed(list(enumerate(self._waiting, len(self.tests)))):
            first = rewriter.emit(ops.OPS["where"], test.inputs[0], first, number(place))
        attrs = {"number": self.number, "integers": (), "why": "a value test has failed"}
        leave = rewriter.make(ops.EXIT, (first,), attrs, NOTHING)
        branch = rewriter.emit(ops.IF, rewriter.emit(ops.OPS["ne"], first, none), type=NOTHING)
        branch.regions = Graph("then", (), (leave,), ()), Graph("else", (), (), ())
        self.tests += ((test.origin, branch.id) for test in self._waiting)
        self._waiting.clear()


def exit_at_first_failure(tested: Graph) -> FirstExits:
    """Return a graph from ``add_value_tests`` with exits in place of those checks."""
    converter = _Converter(tested)
    return FirstExits(
        Rewriter(tested).rewrite(tested, converter), converter.number, converter.tests
    )
