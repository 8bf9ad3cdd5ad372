"""What the control program hands to the scheduler: instances bound to their memory."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pijit.encoding.footprints import Footprint
from pijit.encoding.instance import HUB, Instance, Use
from pijit.fusion.kernels import Core
from pijit.ir.types import Array
from pijit.simulator.costs import TaskCost
from pijit.tiling.program import Function


@dataclass(eq=False)
class Block:
    """A piece of global memory. Swaps move it from slot to slot, and its history goes with it."""

    name: str
    array: Array
    size: int
    """In bytes. Without values, the array is empty all the same."""
    is_workspace: bool = False
    is_given: bool = False
    """Whether it came with its contents: an input, a constant or a host op's result."""
    history: list[tuple[Launch, Use]] = field(default_factory=list)
    """The accesses that a later instance may have to wait for."""


class Cause(Enum):
    """What a task waited for last, before it was ready."""

    NOTHING = ""
    DATA = "data"
    COPY_OUT = "copy-out"
    STITCH = "stitch"
    CONTROL = "control"
    WINDOW = "window"


class Timing(NamedTuple):
    ready: int
    start: int
    end: int
    cause: Cause
    released_by: int | None
    lane: int | None = None
    queued_behind: int | None = None
    """The task whose end freed the core, if this one had to wait for a core."""
    stall: int = 0
    """Cycles added by waiting for the shared bandwidth."""
    cube: tuple[int, int] | None = None
    """For a wrap, its cube core's lane and when that is free again."""


class Template:
    """An instance in the form that the scheduler's inner loop reads. Equal trips share one."""

    def __init__(self, instance: Instance, cores: Sequence[Core], costs: list[TaskCost]) -> None:
        self.instance, self.costs = instance, costs
        self.operation: list[int] = instance.operation.tolist()
        self.core = [None if each == HUB else cores[each] for each in self.operation]
        self.counts: list[int] = instance.predecessor_counts.tolist()
        starts, links = instance.successor_starts.tolist(), instance.successors.tolist()
        self.successors = [links[start:end] for start, end in pairwise(starts)]
        self.released_early: dict[int, list[int]] = {}
        self.into_hubs: dict[int, list[int]] = {}
        sources = np.repeat(np.arange(len(self.counts)), np.diff(instance.successor_starts))
        for link in np.flatnonzero(instance.on_copy_out).tolist():
            self.released_early.setdefault(int(sources[link]), []).append(links[link])
        for task, early in self.released_early.items():
            self.successors[task] = sorted({*self.successors[task]} - {*early})
        is_into_hub = instance.operation[instance.successors] == HUB
        ends = sources[is_into_hub].tolist(), instance.successors[is_into_hub].tolist()
        for source, hub in zip(*ends, strict=True):
            self.into_hubs.setdefault(hub, []).append(source)
        self.backup = instance.dead_ends.tobytes(), instance.tails.tobytes()
        """The bitmaps before any stitching, which each launch restores for itself."""

    @staticmethod
    def of_one_task(core: Core) -> Template:
        zero, no, none = np.zeros(1, np.int64), np.zeros(1, bool), np.zeros(0, np.int64)
        instance = Instance(zero, zero, zero, np.zeros(2, np.int64), none, none, no, ~no, [])
        return Template(instance, [core], [TaskCost(0, 0)])


def span_of(low: int, high: int) -> Footprint:
    return Footprint(np.array([low]), np.array([high]))


@dataclass(eq=False)
class Launch:
    """One instance of a function, or a single task that the control program then waits for."""

    template: Template
    uses: Sequence[Use]
    blocks: Mapping[int, Block]
    """By slot."""
    trip: tuple[tuple[int, int], ...]
    """For each enclosing loop, its node and the number of the trip."""
    perform: Callable[[Launch, int], TaskCost | None] | None
    """Computes a task's values when it starts. A task that steers says then what it cost."""
    function: Function | None = None
    symbols: Mapping[str, int] = field(default_factory=dict)
    node: int = -1
    """Without a function, the node whose step this is."""
    first: int = 0
    """The number of its first task among all those of the call."""
    stitched: dict[int, list[tuple[Launch, int]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.waiting = self.template.counts[:]
        self.dead_ends, self.tails = map(bytearray, self.template.backup)
        self.done = bytearray(len(self.waiting))
        self.timings: list[Timing | None] = [None] * len(self.waiting)
        self.unfinished = len(self.template.costs)

    def name(self, task: int) -> str:
        operation, index = self.template.operation[task], self.template.instance.index[task]
        if self.function is None:
            what = f"%{self.node}"
        elif operation == HUB:
            what = "a hub"
        else:
            what = f"kernel {self.function.operations[operation].kernel}[{index}]"
        return f"task {self.first + task} ({what})"
