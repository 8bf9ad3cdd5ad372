"""Finds a function's loops, and what can be reached from where. Exceptions are left aside."""

from collections.abc import Iterable
from functools import cached_property, reduce
from operator import or_

from msgspec import Struct

from pijit.capture.bytecode import cfg
from pijit.capture.bytecode.instructions import Decoded, Instr

_ADDS = ("list_append", "set_add", "map_add")


class NaturalLoop(Struct, frozen=True):
    """A loop with one way in, its ``header``. Instructions are given by their indices."""

    header: int
    body: frozenset[int]
    """The instructions that can lead back to the header. What follows a ``break`` is not one."""
    offsets: frozenset[int]
    stored: frozenset[int]
    """The slots that the body may bind."""
    obstacle: str | None
    """Why it cannot become a graph loop, if it cannot."""
    is_comprehension: bool


class FlowGraph:
    """The control-flow graph of a function's instructions."""

    def __init__(self, decoded: Decoded) -> None:
        self.instructions = decoded.instructions
        self._reaches: dict[object, _Reach] = {}
        targets = enumerate(instr.target for instr in self.instructions)
        edges = self._back_edges() if any(to is not None and to <= at for at, to in targets) else {}
        self.loops = {header: self._loop(header, ends) for header, ends in edges.items()}

    @cached_property
    def successors(self) -> list[list[int]]:
        end, numbered = {len(self.instructions)}, enumerate(self.instructions)
        return [sorted(cfg.successors(instr, index) - end) for index, instr in numbered]

    @cached_property
    def levels(self) -> dict[int, int]:
        """By its header, the depth of the nest that each loop is the outside of."""
        levels: dict[int, int] = {}
        for loop in sorted(self.loops.values(), key=lambda each: len(each.body)):
            inner = (levels[header] for header in levels if header in loop.body)
            levels[loop.header] = 1 + max(inner, default=0)
        return levels

    def is_in_loop(self, index: int) -> bool:
        return any(index in loop.body for loop in self.loops.values())

    def is_in_try(self, instr: Instr | None) -> bool:
        """Return whether an instruction's handler is an ``except`` or a ``finally`` block."""
        if instr is None or instr.handler is None:
            return False
        first, second = self.instructions[instr.handler.target : instr.handler.target + 2]
        return first.op == "push_exc_info" and second.op != "with_except"

    def is_protected(self, instr: Instr | None) -> bool:
        """Return whether an instruction is in the body of a ``try`` or of a ``with``."""
        handler = instr.handler if instr else None
        return handler is not None and self.instructions[handler.target].op == "push_exc_info"

    @cached_property
    def block_ends(self) -> dict[int, int]:
        """By the instruction that follows the body of a ``try`` or ``with``, the body's last."""
        if not any(instr.handler for instr in self.instructions):
            return {}
        ends = {}
        for index, earlier in self._predecessors.items():
            handlers = {self.instructions[each].handler for each in earlier}
            is_left = len(handlers) == 1 and self.instructions[index].handler not in handlers
            if is_left and self.is_protected(self.instructions[earlier[0]]):
                ends[index] = earlier[0]
        return ends

    @cached_property
    def try_starts(self) -> frozenset[int]:
        """The first instruction of each ``try`` block."""
        firsts: dict[object, int] = {}
        for index, instr in enumerate(self.instructions):
            if self.is_in_try(instr):
                firsts.setdefault(instr.handler, index)
        return frozenset(firsts.values())

    def _back_edges(self) -> dict[int, list[int]]:
        """Return, for each loop's header, the instructions that go back to it."""
        found: dict[int, list[int]] = {}
        is_open: dict[int, bool] = {}
        for root in (0, *(instr.handler.target for instr in self.instructions if instr.handler)):
            path = [] if root in is_open else [(root, iter(self.successors[root]))]
            while path:
                index, pending = path[-1]
                following = next(pending, None)
                is_open[index] = following is not None
                if following is None:
                    path.pop()
                elif following not in is_open:
                    path.append((following, iter(self.successors[following])))
                elif is_open[following]:
                    found.setdefault(following, []).append(index)
        return found

    @cached_property
    def _predecessors(self) -> dict[int, list[int]]:
        predecessors: dict[int, list[int]] = {}
        for index, targets in enumerate(self.successors):
            for target in targets:
                predecessors.setdefault(target, []).append(index)
        return predecessors

    def _loop(self, header: int, ends: list[int]) -> NaturalLoop:
        body, pending = {header}, list(ends)
        while pending:
            if (index := pending.pop()) not in body:
                body.add(index)
                pending += self._predecessors.get(index, ())
        instrs = [self.instructions[index] for index in sorted(body)]
        binds = ("store_local", "delete_local", "take_local", "store_cell", "delete_cell")
        return NaturalLoop(
            header,
            frozenset(body),
            frozenset(instr.offset for instr in instrs),
            frozenset(instr.arg for instr in instrs if instr.op in binds),
            "it is in a generator" if any(instr.op == "yield" for instr in instrs) else None,
            any(self.instructions[end - 1].op in _ADDS for end in ends),
        )

    def reach(
        self, starts: Iterable[int], origin: int, within: frozenset[int] | None = None
    ) -> int:
        """Return a bit for each instruction that may run from ``starts``.

        Later trips of the loops around ``origin`` are skipped.
        """
        around = tuple(header for header, loop in self.loops.items() if origin in loop.body)
        if (around, within) not in self._reaches:
            self._reaches[around, within] = _Reach(self, around, within)
        return reduce(or_, map(self._reaches[around, within].of, starts), 0)

    @cached_property
    def leaders(self) -> set[int]:
        """The instructions at which a straight run may be entered."""
        ways = enumerate(self.successors)
        return {to for at, targets in ways if targets != [at + 1] for to in targets}

    def with_loops(self, bits: int) -> frozenset[int]:
        """Return the instructions in ``bits``, plus the body of each loop whose header is one."""
        first = max((bits & -bits).bit_length() - 1, 0)
        indices = {n for n, bit in enumerate(f"{bits >> first:b}"[::-1], first) if bit == "1"}
        return frozenset(indices).union(*(self.loops[n].body for n in indices if n in self.loops))

    def first(self, indices: list[int], origin: int) -> int:
        """Return one of the instructions that none of the others leads to."""
        return max(indices, key=lambda index: self.reach([index], origin).bit_count())

    @cached_property
    def _normal_ends(self) -> int:
        """A bit for each return, yield and loop header."""
        ends = (i for i, x in enumerate(self.instructions) if x.op in ("return", "yield"))
        return sum(1 << index for index in {*ends, *self.loops})

    def only_raises(self, starts: Iterable[int]) -> bool:
        """Return whether every path from ``starts`` ends in a ``raise``."""
        starts = list(starts)
        return min(starts) >= 0 and not self.reach(starts, -1) & self._normal_ends


class _Reach:
    """What each instruction can reach. Computed at once, as thousands of branches may ask."""

    def __init__(
        self, flow: FlowGraph, skipped: Iterable[int], within: frozenset[int] | None
    ) -> None:
        self._flow = flow
        self._within = range(len(flow.instructions)) if within is None else within
        self._exits = {
            loop.header: [*{to for inner in loop.body for to in flow.successors[inner]} - loop.body]
            for loop in map(flow.loops.__getitem__, skipped)
        }
        leaders = sorted((n for n in self._within if n in flow.leaders), reverse=True)
        self._known = dict.fromkeys(leaders, 0)
        is_settled = False
        while not is_settled:
            is_settled = True
            for leader in leaders:
                if (bits := self.of(leader)) != self._known[leader]:
                    self._known[leader], is_settled = bits, False

    def of(self, start: int) -> int:
        bits, index = 0, start
        while index in self._within:
            following = self._exits.get(index, self._flow.successors[index])
            index += 1
            if following != [index] or index in self._known:
                bits = reduce(or_, (self._known.get(each, 0) for each in following), 0)
                break
        if index == start:
            return 0
        return bits | ((1 << index) - (1 << start))  # The second has the bits of the straight run.
