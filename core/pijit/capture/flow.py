"""The loops of a function, and what can be reached from where. Exceptions are left aside."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from pijit.capture import cfg
from pijit.capture.instructions import Decoded

_OBSTACLES = {
    "yield": "it is in a generator",
    **dict.fromkeys(["list_append", "set_add", "map_add"], "it is a comprehension"),
}


@dataclass(frozen=True)
class Loop:
    header: int
    body: frozenset[int]
    """The instructions that can lead back to the header. What follows a ``break`` is not one."""
    offsets: frozenset[int]
    stored: frozenset[int]
    """The slots that the body may bind."""
    obstacle: str | None


class Flow:
    def __init__(self, decoded: Decoded) -> None:
        self.instructions = decoded.instructions
        self._reaches: dict[object, frozenset[int]] = {}
        self._ways_on = {i for i, x in enumerate(self.instructions) if x.op in ("return", "yield")}
        targets = enumerate(instr.target for instr in self.instructions)
        edges = self._back_edges() if any(to is not None and to <= at for at, to in targets) else {}
        self.loops = {header: self._loop(header, ends) for header, ends in edges.items()}

    @cached_property
    def successors(self) -> list[list[int]]:
        end, numbered = {len(self.instructions)}, enumerate(self.instructions)
        return [sorted(cfg.successors(instr, index) - end) for index, instr in numbered]

    def _back_edges(self) -> dict[int, list[int]]:
        """For each header, the instructions that go back to it."""
        found: dict[int, list[int]] = {}
        is_open: dict[int, bool] = {}
        for root in (0, *(instr.handler.target for instr in self.instructions if instr.handler)):
            path = [] if root in is_open else [(root, iter(self.successors[root]))]
            while path:
                index, pending = path[-1]
                is_open[index] = (following := next(pending, None)) is not None
                if following is None:
                    path.pop()
                elif following not in is_open:
                    path.append((following, iter(self.successors[following])))
                elif is_open[following]:
                    found.setdefault(following, []).append(index)
        return found

    def _loop(self, header: int, ends: list[int]) -> Loop:
        sources: dict[int, list[int]] = {}
        for index, targets in enumerate(self.successors):
            for target in targets:
                sources.setdefault(target, []).append(index)
        body, pending = {header}, list(ends)
        while pending:
            if (index := pending.pop()) not in body:
                body.add(index)
                pending += sources.get(index, ())
        held = [self.instructions[index] for index in sorted(body)]
        binds = ("store_local", "delete_local", "take_local", "store_cell", "delete_cell")
        return Loop(
            header,
            frozenset(body),
            frozenset(instr.offset for instr in held),
            frozenset(instr.arg for instr in held if instr.op in binds),
            next((_OBSTACLES[instr.op] for instr in held if instr.op in _OBSTACLES), None),
        )

    def reach(
        self, starts: Iterable[int], origin: int, within: frozenset[int] | None = None
    ) -> frozenset[int]:
        """What may run from ``starts``, skipping later trips of the loops around ``origin``."""
        key = (frozenset(starts), origin, within)
        if key not in self._reaches:
            self._reaches[key] = self._reach(*key)
        return self._reaches[key]

    def _reach(
        self, starts: frozenset[int], origin: int, within: frozenset[int] | None
    ) -> frozenset[int]:
        found: set[int] = set()
        pending = [index for index in starts if index >= 0]
        while pending:
            index = pending.pop()
            if index in found or (within is not None and index not in within):
                continue
            found.add(index)
            loop = self.loops.get(index)
            if loop is not None and origin in loop.body:
                pending += {to for inner in loop.body for to in self.successors[inner]} - loop.body
            else:
                pending += self.successors[index]
        return frozenset(found)

    def with_loops(self, indices: frozenset[int]) -> frozenset[int]:
        """Whoever alone reaches a header runs that loop's further trips."""
        return indices.union(*(self.loops[index].body for index in indices & self.loops.keys()))

    def first(self, indices: list[int], origin: int) -> int:
        """One that none of the others leads to."""
        return max(indices, key=lambda index: len(self.reach([index], origin)))

    def only_raises(self, starts: Iterable[int]) -> bool:
        """Whether an exception that nothing here catches is the only way on."""
        found = self.reach(starts := list(starts), -1)
        return min(starts) >= 0 and found.isdisjoint([*self._ways_on, *self.loops])
