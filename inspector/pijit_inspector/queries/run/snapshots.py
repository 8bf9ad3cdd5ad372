"""Keeps snapshots of replays in memory, so that the visits near one that was seen are quick."""

from time import perf_counter
from typing import NamedTuple

from pijit.interpreter.machine import Machine, Snapshot
from pijit.interpreter.saving import snapshot_of

KEPT_BYTES = 256 << 20
_LEAST_SECONDS, _RUN_PER_COST = 0.008, 5
"""A replay runs at least this long between two, and this many times as long as one takes."""
_FIRST_COST = 0.002


class Kept(NamedTuple):
    origin: int
    """The id of the checkpoint that its replay began at."""
    time: int
    snapshot: Snapshot
    size: int


class Snapshots:
    """Those that were used longest ago are dropped. Replays call it from their own threads."""

    def __init__(self) -> None:
        self.is_on = True
        self._kept: dict[tuple[int, int], Kept] = {}
        self._cost = _FIRST_COST

    def times(self, origin: int) -> list[int]:
        return sorted(time for own, time in list(self._kept) if own == origin)

    def before(self, origin: int, time: int) -> Kept | None:
        """Return the latest of a replay's that is not after a time."""
        key = origin, max((each for each in self.times(origin) if each <= time), default=-1)
        if found := self._kept.pop(key, None):
            self._kept[key] = found
        return found

    @property
    def wait(self) -> float:
        """The seconds until a replay should take another."""
        return max(_LEAST_SECONDS, _RUN_PER_COST * self._cost)

    def take(self, origin: int, machine: Machine) -> bool:
        """Keep one of a paused machine, and return whether to wait before trying again."""
        start = perf_counter()
        if (origin, machine.time) in self._kept:
            return True
        found = snapshot_of(machine, KEPT_BYTES // 4)
        if found is None:
            return perf_counter() - start > _FIRST_COST / 20
        self._cost = (self._cost + perf_counter() - start) / 2
        self._kept[origin, machine.time] = Kept(origin, machine.time, *found)
        while sum(each.size for each in list(self._kept.values())) > KEPT_BYTES:
            self._kept.pop(next(iter(self._kept)), None)
        return True
