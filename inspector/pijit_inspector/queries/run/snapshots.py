"""Keeps snapshots of replays in memory, so that the visits near one that was seen are quick."""

import math
from time import perf_counter
from typing import NamedTuple

from pijit.interpreter.machine import Machine, Snapshot
from pijit.interpreter.saving import snapshot_of

KEPT_BYTES = 256 << 20
_LEAST_SECONDS, _RUN_PER_COST = 0.008, 5
"""A replay runs at least this long between two, and this many times as long as one takes."""
_FIRST_COST, _SECONDS_BETWEEN_LOOKS = 0.002, 0.0005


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
        if (origin, machine.time) in self._kept or not self.is_on:
            return True
        found = snapshot_of(machine, KEPT_BYTES // 4)
        if found is None:
            return perf_counter() - start > _FIRST_COST / 20
        self._cost = (self._cost + perf_counter() - start) / 2
        self._kept[origin, machine.time] = Kept(origin, machine.time, *found)
        while sum(each.size for each in list(self._kept.values())) > KEPT_BYTES:
            self._kept.pop(next(iter(self._kept)), None)
        return True


class SnapshotTaker:
    """Takes the snapshots of one stretch of a replay, from a test that it is part of."""

    def __init__(self, snapshots: Snapshots, origin: int) -> None:
        self._snapshots, self._origin = snapshots, origin
        self._asked = perf_counter()
        self._due, self._left = self._asked + snapshots.wait, math.inf

    def keep_if_due(self, machine: Machine) -> bool:
        """Return whether to stop, which is never."""
        if perf_counter() >= self._due and self._snapshots.take(self._origin, machine):
            self._due = perf_counter() + self._snapshots.wait
        return False

    def approach(self, machine: Machine, left: int | None) -> bool:
        """Do the same each time that what is ``left`` has shrunk to a third, and set the stride."""
        now, due = perf_counter(), self._due
        is_quick, self._asked = now - self._asked < _SECONDS_BETWEEN_LOOKS, now
        stride = 2 * machine.stride + 1 if is_quick else machine.stride // 2
        self._left = left if left is not None and self._left == math.inf else self._left
        if left is None or 3 * left <= self._left:
            self.keep_if_due(machine)
            self._left = self._left if due == self._due or left is None else left
        machine.stride = max(stride if left is None else min(stride, left), 1)
        return False
