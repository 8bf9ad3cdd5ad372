"""A function's control-flow graph: its basic blocks, their dominators, and its loops."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

from pijit.trace.events import BLOCK, Line
from pijit_inspector.queries.backend import drawings
from pijit_inspector.queries.backend.drawings import Box, Drawing, Item
from pijit_inspector.queries.model import described, stages
from pijit_inspector.queries.store import progress
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace, remembered
from pijit_inspector.queries.store.wording import counted

OUTSIDE = -1
"""The scope of the rows that are in no function."""


class NaturalLoop(NamedTuple):
    """A head, and the blocks that can come back to it and that it dominates."""

    number: int
    head: int
    blocks: frozenset[int]


class _Scopes:
    """The blocks and jumps of each function or region. All of them are named by their rows."""

    def __init__(self, lines: Sequence[Line]) -> None:
        self.lines = lines
        self.parents: list[int] = []
        self.starts: dict[int, list[int]] = defaultdict(list)
        self.ops: dict[int, list[int]] = defaultdict(list)
        """The ops that are directly in each block."""
        self.jumps: dict[int, dict[tuple[int, int], None]] = defaultdict(dict)
        around: list[int] = []
        for row, line in enumerate(lines):
            while around and lines[around[-1]].depth >= line.depth:
                around.pop()
            self.parents.append(around[-1] if around else OUTSIDE)
            if line.node is None:
                continue
            starts = self.starts[self.parents[row]]
            if line.kind == BLOCK or not (starts or line.kind):  # An entry may have no label.
                starts.append(row)
            if not line.kind:
                self.ops[starts[-1]].append(row)
            if line.kind != BLOCK:
                around.append(row)
        labels = {line.node: row for row, line in enumerate(lines) if line.kind == BLOCK}
        for row, line in enumerate(lines):
            for target in (labels[each] for each in line.targets if each in labels):
                scope = self.parents[target]
                self.jumps[scope][self.block_at(scope, row), target] = None

    def block_at(self, scope: int, row: int) -> int:
        starts = self.starts[scope]
        return starts[max(bisect_right(starts, row) - 1, 0)]

    def with_jumps(self, row: int) -> int | None:
        """Return the innermost scope at a row that has jumps. Outside functions, the nearest."""
        outwards = [row]
        while outwards[-1] != OUTSIDE:
            outwards.append(self.parents[outwards[-1]])
        if (found := next((x for x in outwards if x in self.jumps), None)) is not None:
            return found
        if self.starts.get(outwards[-2]):
            return None
        return min(self.jumps, key=lambda scope: abs(scope - row), default=None)


class ControlFlow:
    """The blocks of one function. ``falls_through`` says that a block may end with no jump."""

    def __init__(self, scopes: _Scopes, scope: int, falls_through: bool) -> None:
        import networkx

        self._scopes, self._scope, starts = scopes, scope, scopes.starts[scope]
        self.lines, self.is_guessed = scopes.lines, falls_through
        self.function = "" if scope == OUTSIDE else self.lines[scope].name
        self.graph: networkx.DiGraph[int] = networkx.DiGraph()
        self.graph.add_nodes_from(starts)
        self.graph.add_edges_from(scopes.jumps[scope])
        for block, following in pairwise(starts if falls_through else ()):
            returns = any("return" in each.text for each in self.lines[block:following])
            if not (self.graph.out_degree(block) or returns):
                self.graph.add_edge(block, following)
        found = networkx.immediate_dominators(self.graph, starts[0])
        self._dominator = {block: above for block, above in found.items() if block != above}
        reached = list(networkx.dfs_postorder_nodes(self.graph, starts[0]))[::-1]
        self._places = {x: n for n, x in enumerate(dict.fromkeys([*reached, *starts]))}
        """In this order only the edges that close a cycle lead back."""
        self.blocks, self.reached = list(self._places), frozenset(reached)
        self.loops = list(self._find_loops())
        by_size = sorted(self.loops, key=lambda loop: -len(loop.blocks))
        self._innermost = {block: loop for loop in by_size for block in loop.blocks}
        edges = ((self._places[a], self._places[b]) for a, b in self.graph.edges if a != b)
        self._whole = Drawing(
            tuple(map(self._box, self._places)), tuple(drawings.edge_between(*x) for x in edges)
        )
        self._links = drawings.links_of(self._whole)

    def _find_loops(self) -> Iterator[NaturalLoop]:
        import networkx

        number = 0
        for head in progress.paced("Finding loops", sorted(self.reached), len(self.reached)):
            if latches := {x for x in self.graph.pred[head] if self._dominates(head, x)}:
                backwards = networkx.restricted_view(self.graph.reverse(copy=False), [head], [])
                layers = networkx.bfs_layers(backwards, list(latches - {head}))
                inside = self.reached.intersection(chain.from_iterable(layers))
                number += 1
                yield NaturalLoop(number, head, inside | {head})

    def _dominates(self, above: int, block: int) -> bool:
        """Climb the dominators only as far as ``above``, as each comes before its blocks."""
        while block in self._dominator and self._places[block] > self._places[above]:
            block = self._dominator[block]
        return block == above

    def block_at(self, row: int) -> int:
        return self._scopes.block_at(self._scope, row)

    def ops(self, block: int) -> list[int]:
        return self._scopes.ops.get(block, [])

    def name(self, block: int) -> str:
        line = self.lines[block]
        return line.name if line.kind == BLOCK else "entry"

    def dominators(self, block: int) -> list[int]:
        """List the blocks that every path to a block goes through, the nearest first."""
        found = []
        while block in self._dominator:
            found.append(block := self._dominator[block])
        return found

    def loops_around(self, block: int) -> list[NaturalLoop]:
        """List the loops that hold a block, innermost first."""
        holding = (each for each in self.loops if block in each.blocks)
        return sorted(holding, key=lambda loop: len(loop.blocks))

    def _box(self, block: int) -> Box:
        loop, text = self._innermost.get(block), self.name(block)[:24]
        if loop:
            text += f" {'↻' if loop.head == block else 'in'} L{loop.number}"
        item = Item(block, text, counted(len(self.ops(block)), "op"))
        return Box((item,), "", loop and loop.number)

    def drawing(self, block: int) -> Drawing:
        """Return the drawing, with a colour for each loop. A large one is cut around a block."""
        return drawings.around(self._whole, self._links, block)


@remembered
def _scopes(trace: Trace, compile: int, stage: str) -> _Scopes:
    has_blocks = stage == "llvm" if trace.holds(Part.IR) else stage != stages.SCHEDULE
    return _Scopes(described.described(trace, compile, stage) if has_blocks else ())


@remembered
def _of_scope(trace: Trace, compile: int, stage: str, scope: int) -> ControlFlow:
    stored = stages.stored_stage(trace, compile, stage)
    is_plain_text = stored is not None and stored.notation == "text"
    return ControlFlow(_scopes(trace, compile, stage), scope, is_plain_text)


def at_row(trace: Trace, compile: int, stage: str, row: int) -> ControlFlow | None:
    """Return the control flow around a row of a stage, or None if nothing there jumps."""
    scopes = _scopes(trace, compile, stage)
    scope = scopes.with_jumps(row) if row < len(scopes.lines) else None
    return None if scope is None else _of_scope(trace, compile, stage, scope)
