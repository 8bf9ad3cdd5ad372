"""Cuts a graph's assembly into functions and blocks, and finds the rows that serve each op."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from pijit.native.llvm import places
from pijit.native.llvm.places import NodePlace, Place

Steps = tuple[int, ...]
Rows = tuple[int, int, Steps]
"""The first of some rows of the listing, their number, and the capture steps that they serve."""
CONTROL = "steps"
"""The function that holds the control program's steps."""
_FUNCTION = re.compile(r'"?_?([a-z][\w.]*)"?:')
_CALL = re.compile(r'\t(?:call|jmp|b)\w*\t"?_?([a-z][\w.]*)')
_KERNEL = re.compile(r"kernel\d+")


class _Run(NamedTuple):
    """Rows that follow one another and have one place."""

    first: int
    length: int
    place: Place | None
    callees: tuple[str, ...]


_Block = list[_Run]
"""The rows from one label to the next."""


class Assembly:
    """The ``lines`` of a listing. Only labels and instructions are in its blocks."""

    def __init__(self, text: str) -> None:
        placed = list(places.lines_of_assembly(text))
        self.lines = [line for line, _ in placed]
        self.headers: dict[str, int] = {}
        self._functions: dict[str, list[_Block]] = {}
        blocks: list[_Block] = []
        for rows in self._blocks():
            if match := _FUNCTION.fullmatch(self.lines[rows[0]]):
                self.headers[match[1]] = rows[0]
                blocks = self._functions[match[1]] = []
            if len(rows) > 1:  # Otherwise it is the label of some data.
                blocks.append(
                    self._runs(rows, [place for _, place in map(placed.__getitem__, rows)])
                )
        self._owners: dict[NodePlace | int, set[int]] = defaultdict(set)
        for number, block in enumerate(self._functions.get(CONTROL, ())):
            for place in filter(None, (run.place for run in block)):
                self._owners[place if isinstance(place, NodePlace) else place.kernel].add(number)

    def _blocks(self) -> Iterator[list[int]]:
        rows: list[int] = []
        for row, line in enumerate(self.lines):
            if line.endswith(":"):
                yield from [rows] if rows else ()
                rows = [row]
            elif rows and places.is_instruction(line):
                rows.append(row)
        yield from [rows] if rows else ()

    def _runs(self, rows: list[int], own: list[Place | None]) -> _Block:
        runs = []
        for (_, place), group in groupby(enumerate(rows), lambda x: (x[1] - x[0], own[x[0]])):
            run = [row for _, row in group]
            calls = filter(None, (_CALL.match(self.lines[row]) for row in run))
            runs.append(_Run(run[0], len(run), place, tuple(call[1] for call in calls)))
        return runs

    def of_function(self, name: str, steps_of: Callable[[Place], Steps]) -> list[Rows]:
        """Return the rows of a function, and then those of the helpers that it calls."""
        return self._with_helpers(self._functions.get(name, ()), steps_of)

    def of_control(
        self, owners: Iterable[NodePlace | int], steps_of: Callable[[Place], Steps]
    ) -> list[Rows]:
        """Return the control program's blocks that serve any of these nodes and kernels."""
        numbers = {number for owner in owners for number in self._owners.get(owner, ())}
        return self._with_helpers((self._functions[CONTROL][n] for n in sorted(numbers)), steps_of)

    def _with_helpers(
        self, blocks: Iterable[_Block], steps_of: Callable[[Place], Steps]
    ) -> list[Rows]:
        """A helper, such as ``exp``, serves the steps of all the instructions that call it."""
        rows, helpers = list[Rows](), dict[str, set[int]]()

        def call(run: _Run, steps: Steps) -> None:
            for name in run.callees:
                if name not in self._functions or _KERNEL.fullmatch(name):
                    continue
                if name not in helpers or not helpers[name].issuperset(steps):
                    helpers.setdefault(name, set()).update(steps)
                    for inner in (each for block in self._functions[name] for each in block):
                        call(inner, steps)

        for run in (run for block in blocks for run in block):
            rows.append((run.first, run.length, steps_of(run.place) if run.place else ()))
            call(run, rows[-1][2])
        for name, steps in helpers.items():
            runs = (run for block in self._functions[name] for run in block)
            rows += [(run.first, run.length, tuple(sorted(steps))) for run in runs]
        return rows
