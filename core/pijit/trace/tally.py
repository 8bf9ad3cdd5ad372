"""Counts the calls that went each way, so that no question about them needs to read them all."""

from collections.abc import Container, Iterable, Sequence
from typing import Any

from msgspec import Struct

from pijit.trace.columns import fields
from pijit.trace.events import Call

MOST_RUNS = 4


class Way(Struct, array_like=True):
    """Calls of one function that went alike. One that made a compile has a way to itself."""

    function: int
    outcome: str
    compiles: tuple[int, ...]
    raised: str
    is_alone: bool
    place: int
    """Of the first of them, in the list of calls."""
    count: int
    runs: list[tuple[int, int]]
    """The first and last number of consecutive calls. After ``MOST_RUNS``, no more are noted."""

    @property
    def number(self) -> int:
        return min(first for first, _ in self.runs)


class Tally:
    def __init__(self, ways: Iterable[Way] = ()) -> None:
        self.ways = list(ways)
        self.count = sum(way.count for way in self.ways)
        self._shared = {
            (way.function, way.outcome, way.compiles, way.raised): way
            for way in self.ways
            if not way.is_alone
        }

    def add(self, calls: Sequence[Any], compiling: Container[tuple[int, int]]) -> None:
        """``compiling`` has the function and the number of each call that made a compile."""
        keys = fields(Call, calls, "function", "outcome", "compiles", "raised")
        shared, place = self._shared, self.count
        for key, number in zip(keys, fields(Call, calls, "number"), strict=True):
            is_alone = (key[0], number) in compiling
            if is_alone or (way := shared.get(key)) is None:
                function, outcome, compiles, raised = key
                way = Way(
                    function, outcome, compiles, raised, is_alone, place, 1, [(number, number)]
                )
                self.ways.append(way)
                if not is_alone:
                    shared[key] = way
            else:
                way.count += 1
                if len(runs := way.runs) < MOST_RUNS:
                    if runs[-1][1] + 1 == number:
                        runs[-1] = runs[-1][0], number
                    else:
                        runs.append((number, number))
            place += 1
        self.count = place
