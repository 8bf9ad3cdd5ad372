"""Notes, as a frame is traced, which lines are visited in which region of the graph."""

from collections.abc import Sequence
from typing import NamedTuple

from pijit.auto.visits import Line
from pijit.capture.bytecode.statements import Ticks
from pijit.emitter.building.graph_builder import GraphBuilder
from pijit.emitter.building.tensor import Region, Tensor
from pijit.ir.graph import Node


class LoggedTick(NamedTuple):
    """What each run of a region adds to a line's visits, at one step."""

    region: Region
    step: int
    line: Line
    amount: int


class Condition(NamedTuple):
    """When an arm is taken. The graph has no ``if`` for a branch whose arms compute nothing."""

    test: Node | None
    """None if no one node has its value."""
    holds: bool
    after: Node | None
    """The last node of the region around it before the branch, if that has one."""


class VisitLog:
    """The ticks of one attempt, in order. It also has those of trips that were traced in vain."""

    def __init__(self, emitter: GraphBuilder) -> None:
        self._emitter, self.top = emitter, emitter.top
        self.ticks: list[LoggedTick] = []
        self.conditions: dict[Region, Condition] = {}
        self.exits: dict[int, int] = {}
        """By the number of each exit, how many ticks come before it."""

    def add(self, ticks: Ticks, step: int, region: Region | None = None) -> None:
        self.ticks += (LoggedTick(region or self._emitter.region, step, *each) for each in ticks)

    def add_arms(self, test: Tensor, arms: Sequence[Region]) -> None:
        """Note the arms of a branch that starts here, of which the first is for a true test."""
        emitter = self._emitter
        node = test.storage.latest if not test.view and emitter.is_settled(test) else None
        after = emitter.region.nodes[-1] if emitter.region.nodes else None
        for arm, holds in zip(arms, (True, False), strict=False):
            self.conditions[arm] = Condition(node, holds, after)

    def add_if(self, test: Tensor, ticks: Ticks, step: int) -> None:
        """Add ticks that happen here only if a test holds."""
        arm = Region(self._emitter.region)
        self.add_arms(test, [arm])
        self.add(ticks, step, arm)
